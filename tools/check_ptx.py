"""Reads the kernels' PTX for what only a GPU could otherwise show:
dense kernels move 16 bytes at a time, no array has fallen out of registers, and float32 kernels do
no stray float64 arithmetic. Functions that kernels call, as to divide a sum, are not read.
"""

import re
import sys

import setup

VECTOR_LOAD = re.compile(r"ld\.global\S*\.(v4\.[a-z]32|v2\.[a-z]64)")
VECTOR_KERNELS = re.compile("map_dense|packed_share|run_tiled_rows")
# Sums and counts are added in float64 on purpose. A constant that escaped K() would multiply.
STRAY_FLOAT64 = re.compile(r"\b(mul|fma|div|sqrt|rcp)(\.\w+)*\.f64")
FLOATING_ATOMIC = re.compile(r"\b(atom|red)\.\S*\.b?f(16|32|64)")
ADDS_IN_ANY_ORDER = "scatter_gradients"


def faults_in(ptx: str, is_float32: bool) -> list[str]:
    faults = []
    kernels = [text.partition("\n.func")[0] for text in ptx.split(".entry ")[1:]]
    for kernel in kernels:
        name = kernel.partition("(")[0]
        if VECTOR_KERNELS.search(name) and not VECTOR_LOAD.search(kernel):
            faults.append(f"{name}: no 16-byte load")
        if stray := is_float32 and STRAY_FLOAT64.search(kernel):
            faults.append(f"{name}: {stray[0]}")
        if "__local_depot" in kernel:
            faults.append(f"{name}: local memory")
        if ADDS_IN_ANY_ORDER not in name and (atomic := FLOATING_ATOMIC.search(kernel)):
            faults.append(f"{name}: {atomic[0]}")
    return faults if kernels else ["no kernels"]


def check(unit: setup.Unit) -> list[str]:
    ptx = "".join(path.read_text() for path in unit.folder(setup.OBJECTS).glob("*.ptx"))
    print(f"{unit.source} ({unit.variant}): {ptx.count('.entry ')} kernels")
    return faults_in(ptx, unit.variant.startswith("cuda_32"))


def main() -> str | None:
    return "\n".join(fault for unit in setup.build_kept_kernels() for fault in check(unit)) or None


if __name__ == "__main__":
    sys.exit(main())
