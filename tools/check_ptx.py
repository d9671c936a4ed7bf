"""Reads the kernels' PTX for what only a GPU could otherwise show:
dense kernels move 16 bytes at a time, and float32 kernels do no stray float64 arithmetic.
"""

import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import setup

VECTOR_LOAD = re.compile(r"ld\.global\S*\.(v4\.[a-z]32|v2\.[a-z]64)")
# Sums and counts are added in float64 on purpose. A constant that escaped K() would multiply.
STRAY_FLOAT64 = re.compile(r"\b(mul|fma|div|sqrt|rcp)(\.\w+)*\.f64")
FLOATING_ATOMIC = re.compile(r"\b(atom|red)\.\S*\.b?f(16|32|64)")
VECTOR_KERNELS = ("map_dense", "softmax_rowsI[df]", r"softmax_rowsI\d+b?float16")
DIVIDES_SUMS = ("merge_parts",)


def faults_in(ptx: str, is_float32: bool) -> list[str]:
    faults = []
    kernels = ptx.split(".entry ")[1:]
    for kernel in kernels:
        name = kernel.partition("(")[0]
        if any(re.search(p, name) for p in VECTOR_KERNELS) and not VECTOR_LOAD.search(kernel):
            faults.append(f"{name}: no 16-byte load")
        stray = is_float32 and STRAY_FLOAT64.search(kernel)
        if stray and not any(part in name for part in DIVIDES_SUMS):
            faults.append(f"{name}: {stray[0]}")
        if atomic := FLOATING_ATOMIC.search(kernel):
            faults.append(f"{name}: {atomic[0]}")
    return faults if kernels else ["no kernels"]


def check(unit: setup.Unit) -> list[str]:
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "kernels.ptx")
        setup.run([*unit.command, "-arch=sm_90", "-ptx", str(unit.source), "-o", str(output)])
        ptx = output.read_text()
    print(f"{unit.source} ({unit.variant}): {ptx.count('.entry ')} kernels")
    return faults_in(ptx, unit.variant == "cuda_32")


def main() -> str | None:
    nvcc = setup.find_nvcc()
    if not nvcc:
        return "nvcc was not found"
    units = [u for u in setup.gpu_units([nvcc, *setup.NVCC_FLAGS]) if "kernels" in u.source.parts]
    with ThreadPoolExecutor() as pool:
        return "\n".join(fault for faults in pool.map(check, units) for fault in faults) or None


if __name__ == "__main__":
    sys.exit(main())
