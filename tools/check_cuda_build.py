"""Compiles and links every CUDA source into a folder, and loads the result. No GPU is needed."""

import argparse
import ctypes
import sys
from pathlib import Path

import setup


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    nvcc = setup.find_nvcc()
    if not nvcc:
        return "nvcc was not found"
    print(setup.output_of(nvcc, "--version").splitlines()[-1], *setup.gpu_targets(nvcc), flush=True)
    library = folder.resolve() / "kernels.so"
    setup.build_cuda_library(nvcc, library, folder)
    ctypes.CDLL(str(library))  # fails on a symbol that the link left undefined
    print(f"{library} was built and loaded")
    return None


if __name__ == "__main__":
    sys.exit(main())
