"""Prints the peak memory of the linear loss and of its unfused peers. It needs Linux and glibc.

A figure is the most that resident memory grows during a call, so operands do not count.
"""

import ctypes
import gc
import re
from pathlib import Path

import pylossops

from .harness import OURS, Work
from .linear import CLASSES, ROWS, WIDTH, contest
from .report import header, line


def peak_resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def peak_bytes(work: Work) -> int:
    work()  # compiles, and starts threads
    gc.collect()
    pylossops.empty_cache()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from the present size
    before = peak_resident_bytes()
    work()
    return peak_resident_bytes() - before


def main() -> None:
    print(f"Mean loss and gradients, float32, {WIDTH} features, {CLASSES} classes\n")
    print(header("Rows", "Form", "Peak beyond operands", "Beyond operands and results"))
    for rows in (ROWS, 2048, 8192):
        each = contest(rows)
        results = 4 * WIDTH * (rows + CLASSES)
        for name, work in {OURS: each.ours, **(each.peers() if rows == ROWS else {})}.items():
            peak = peak_bytes(work)
            sizes = (f"{size / 1e6:.0f} MB" for size in (peak, peak - results))
            print(line(str(rows), name, *sizes), flush=True)


if __name__ == "__main__":
    main()
