"""Reads the kernels' PTX for what only a GPU could otherwise show:
dense kernels move 16 bytes at a time, no array has fallen out of registers, and float32 kernels do
no stray float64 arithmetic. Functions that kernels call for rare lanes are not read.
"""

import re
import sys

import setup

VECTOR_LOAD = re.compile(r"ld\.global\S*\.(v4\.[a-z]32|v2\.[a-z]64)")
# Sums and counts are added in float64 on purpose. A constant that escaped K() would multiply.
STRAY_FLOAT64 = re.compile(r"\b(mul|fma|div|sqrt|rcp)(\.\w+)*\.f64")
FLOATING_ATOMIC = re.compile(r"\b(atom|red)\.\S*\.b?f(16|32|64)")
VECTOR_KERNELS = ("map_dense", "run_rowsI[df]", r"run_rowsI\d+b?float16")
DIVIDES_SUMS = ("merge_parts",)
ADDS_IN_ANY_ORDER = "scatter_gradients"


def faults_in(ptx: str, is_float32: bool) -> list[str]:
    faults = []
    kernels = [text.partition("\n.func")[0] for text in ptx.split(".entry ")[1:]]
    for kernel in kernels:
        name = kernel.partition("(")[0]
        if any(re.search(p, name) for p in VECTOR_KERNELS) and not VECTOR_LOAD.search(kernel):
            faults.append(f"{name}: no 16-byte load")
        stray = is_float32 and STRAY_FLOAT64.search(kernel)
        if stray and not any(part in name for part in DIVIDES_SUMS):
            faults.append(f"{name}: {stray[0]}")
        if "__local_depot" in kernel:
            faults.append(f"{name}: local memory")
        if ADDS_IN_ANY_ORDER not in name and (atomic := FLOATING_ATOMIC.search(kernel)):
            faults.append(f"{name}: {atomic[0]}")
    return faults if kernels else ["no kernels"]


def check(unit: setup.Unit) -> list[str]:
    ptx = "".join(path.read_text() for path in unit.folder(setup.OBJECTS).glob("*.ptx"))
    print(f"{unit.source} ({unit.variant}): {ptx.count('.entry ')} kernels")
    return faults_in(ptx, unit.variant == "cuda_32")


def main() -> str | None:
    nvcc = setup.find_nvcc()
    if not nvcc:
        return "nvcc was not found"
    command = setup.nvcc_command(nvcc)
    units = setup.gpu_units(command if "--keep" in command else [*command, "--keep"])
    units = [unit for unit in units if "kernels" in unit.source.parts]
    setup.build_all(units, setup.OBJECTS)
    return "\n".join(fault for unit in units for fault in check(unit)) or None


if __name__ == "__main__":
    sys.exit(main())
