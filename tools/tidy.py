"""Runs clang-tidy on each source file, with the flags that the build gives it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import setup

# One build per instruction set, and both precisions among them, reach every header.
VARIANTS = {"host", "avx512_32", "avx2_64", "generic_32", "cuda", "cuda_32"}
# The CUDA sources are read as the emulator compiles them.
AS_EMULATED = ["c++", "-x", "c++", "-std=c++17", "-Itools/cuda_emulator", "-Icsrc"]


def analyzer_budget(unit: setup.Unit) -> list[str]:
    """Steps for each function. The default takes many minutes over the hundreds of CUDA kernels."""
    steps = 2_000 if unit.variant.startswith("cuda_32") else 30_000
    return ["-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={steps}"]


def is_clean(unit: setup.Unit) -> bool:
    only_for_gcc = setup.GCC_KERNEL_FLAGS + setup.GCC_X86_FLAGS
    flags = [flag for flag in unit.command[1:] if flag not in only_for_gcc]
    flags += analyzer_budget(unit)
    tidy = Path(sys.executable).with_name("clang-tidy")
    done = subprocess.run([tidy, "--quiet", unit.source, "--", *flags], capture_output=True)
    if done.returncode:
        print(f"{unit.source} ({unit.variant}):\n{done.stdout.decode()}{done.stderr.decode()}")
    return done.returncode == 0


def main() -> int:
    units = setup.cpu_units() + [u for u in setup.gpu_units(AS_EMULATED) if u.variant != "host"]
    units += [setup.Unit(path, "host", AS_EMULATED) for path in Path("tools").rglob("*.cpp")]
    units += [setup.Unit(path, "host", ["cc"]) for path in Path("benchmarks").glob("*.c")]
    units = [unit for unit in units if unit.variant.partition(".")[0] in VARIANTS]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(is_clean, units)).count(False)


if __name__ == "__main__":
    sys.exit(main())
