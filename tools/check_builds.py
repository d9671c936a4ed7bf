"""Compiles the sources with clang and for arm64, with warnings as errors."""

import os
from pathlib import Path

import setup


def main() -> None:
    os.environ["CFLAGS"] = "-Werror"
    for compiler in ("clang", "aarch64-linux-gnu-gcc"):
        os.environ["CC"] = compiler
        objects = setup.build_all(setup.cpu_units(), Path("build") / compiler)
        print(f"{compiler}: {len(objects)} objects")


if __name__ == "__main__":
    main()
