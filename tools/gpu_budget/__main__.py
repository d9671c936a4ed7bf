"""Prints static estimates for the rows of the GPU benchmark, and fails if one is over budget."""

import argparse
import functools
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pylossops
import setup
from benchmarks.gpu_rows import ROWS
from benchmarks.report import header, line
from tools import cuda_emulator
from tools.cuda_emulator.launches import build_name

from .budgets import excesses, per_byte_budget
from .measure import Estimate, Kernels, estimate
from .sass import kernels_in

TITLES = (
    "Work",
    "Kernel",
    "Launches",
    "Blocks",
    "Registers",
    "Instructions a byte",
    "Budget",
    "Passes",
)


@functools.cache
def machine_code() -> Kernels:
    """For an H100."""
    os.environ.update(PYLOSSOPS_CUDA="1", PYLOSSOPS_CUDA_ARCHS="90")
    units = setup.build_kept_kernels()
    cubins = [next(unit.folder(setup.OBJECTS).glob("*.cubin")) for unit in units]
    with ThreadPoolExecutor() as pool:
        return dict(zip(map(build_name, units), pool.map(kernels_in, cubins), strict=True))


def estimate_row(number: int) -> Estimate:
    return estimate(ROWS[number], machine_code())


def main() -> str | None:
    parser = argparse.ArgumentParser(prog="python -m tools.gpu_budget", description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", help="a regular expression that picks rows"
    )
    pattern = parser.parse_args().pattern
    numbers = [number for number, row in enumerate(ROWS) if re.search(pattern, row.name)]
    if not numbers:
        parser.error(f"no row matches {pattern!r}")
    machine_code()
    cuda_emulator.library()
    pylossops.set_num_threads(1)  # the processes already fill the CPUs
    print(f"Static estimates for an H100. They are not speeds.\n\n{header(*TITLES)}")
    failures = []
    with ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
        for number, found in zip(numbers, pool.map(estimate_row, numbers), strict=True):
            row, kernel = ROWS[number], re.findall(r"::(\w+)", found.kernel)[0]
            counts = map(str, (found.launches, found.blocks, found.registers))
            figures = f"{found.per_byte:.1f}", f"{per_byte_budget(row):g}", f"{found.passes:.1f}"
            print(line(row.name, f"`{kernel}`", *counts, *figures), flush=True)
            failures += [f"{row.name}: {excess}" for excess in excesses(row, found)]
    return "\n".join(["Over budget:", *failures]) if failures else None


if __name__ == "__main__":
    sys.exit(main())
