"""Prints the peak memory of the linear loss and of its unfused peers. It needs Linux and glibc.

A figure is the most that resident memory grows during a call, so operands do not count. As malloc
moves that by a few MB, ours is also given as allocated, which tracemalloc knows exactly.
"""

import ctypes
import gc
import re
import tracemalloc
from functools import partial
from pathlib import Path

import pylossops

from .harness import OURS, Work
from .linear import CLASSES, ROWS, WIDTH, contest, operands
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


def allocated_bytes(work: Work) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def report(rows: int, form: str, peak: int, result_bytes: int) -> None:
    sizes = (f"{size / 1e6:.1f} MB" for size in (peak, peak - result_bytes))
    print(line(str(rows), form, *sizes), flush=True)


def main() -> None:
    print(f"Mean loss and gradients, float32, {WIDTH} features, {CLASSES} classes\n")
    print(header("Rows", "Form", "Peak beyond operands", "Beyond operands and results"))
    for rows in (ROWS, 2048, 8192):
        each = contest(rows)
        results = 4 * WIDTH * (rows + CLASSES)
        peaks = {OURS: peak_bytes(each.ours), f"{OURS}, as allocated": allocated_bytes(each.ours)}
        if rows == ROWS:
            peaks |= {name: peak_bytes(work) for name, work in each.peers().items()}
        for name, peak in peaks.items():
            report(rows, name, peak, results)
    rows, arrays = 4096, operands(4096)
    outputs = partial(pylossops.linear_token_log_probs, *arrays)
    gradients = partial(pylossops.linear_token_log_probs_grad, *arrays, 1.0, 0.01)
    report(rows, "`linear_token_log_probs`", peak_bytes(outputs), 8 * rows)
    report(rows, "Its gradients", peak_bytes(gradients), 4 * WIDTH * (rows + CLASSES))


if __name__ == "__main__":
    main()
