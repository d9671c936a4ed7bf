"""Shows that a test reaches the GPU schedule that it aims at, whatever the size of the GPU.

The planners look at the number of multiprocessors. The emulator runs kernels with one, so a call is
also planned for an H100, which is quick, as no kernel runs. On other back ends nothing is planned.
"""

import contextlib
import inspect
import re
import struct

import numpy as np

import pylossops
from tests.oracle import Through
from tests.support import as_tuple
from tools import cuda_emulator
from tools.cuda_emulator.launches import H100_MULTIPROCESSORS, intercepting


def is_emulated():
    return pylossops.cuda._library.endswith(f"{cuda_emulator.BUILD}/kernels.so")


def multiprocessors():
    """For shapes that have to grow with the GPU. A real one is taken for an H100."""
    return 1 if is_emulated() else H100_MULTIPROCESSORS


def planned_counts():
    return (1, H100_MULTIPROCESSORS) if is_emulated() else ()


def planned(count, name, *arguments, **options):
    """The launches of a call with `count` multiprocessors, but for those that merge sums."""
    function, launches = getattr(pylossops, name), []
    if "validate" in inspect.signature(function).parameters:
        options["validate"] = False  # it would read what no kernel has written
    if any(isinstance(each, np.ndarray) for each in as_tuple(options.get("out"))):
        del options["out"]  # it would receive the same
    with intercepting(count, launches.append):
        function(*arguments, **options, device="cuda")
    return [launch for launch in launches if "merge_parts" not in launch.name]


def schedule_of(launch):
    """How a launch shares out its work, apart from the number of blocks."""
    kernel = re.findall(r"::(\w+)", launch.name)[0]
    found = {"kernel": kernel, "threads": launch.threads, "shared_bytes": launch.shared_bytes}
    if kernel == "run_along_rows":  # the last fields of an along_plan
        team_bits, split_bits = struct.unpack("<2i8x", launch.parameters[-16:])
        is_packed = "packed_share" in launch.name
        found |= {"packed": is_packed, "team": 1 << team_bits, "parts": 1 << split_bits}
    if kernel in ("run_across_rows", "run_tiled_rows"):  # and of an across_plan
        slice_bits, tile_rows, _, padding, _ = struct.unpack("<5i", launch.parameters[-20:])
        run, is_short = re.findall(r"(\d+), (true|false)>\(", launch.name)[0]
        found |= {"run": int(run), "one_run": is_short == "true", "slices": 1 << slice_bits}
        found |= {"tile_rows": tile_rows, "padded": padding != 0}
    return found


def assert_among(schedules, wanted):
    """A wanted field is a value, or a range of them."""

    def has(schedule, field, value):
        return schedule.get(field) in (value if isinstance(value, range) else [value])

    is_met = any(all(has(each, *pair) for pair in wanted.items()) for each in schedules)
    assert is_met, f"{wanted} is not among {schedules}"


@contextlib.contextmanager
def reaching(ops, *wanted):
    """Stands for `ops`. Each call must have the same schedules with either number of
    multiprocessors, and among all of them must be one with the fields of each of `wanted`."""
    reached = []

    def call(name, *arguments, **options):
        small, large = (
            list(map(schedule_of, planned(count, name, *arguments, **options)))
            for count in planned_counts()
        )
        assert small == large, f"{name} has {small} in the emulator, and {large} on an H100"
        reached.extend(each for each in small if each not in reached)
        return getattr(ops, name)(*arguments, **options)

    yield Through(call) if is_emulated() else ops
    for each in wanted if is_emulated() else ():
        assert_among(reached, each)


def tiled(**fields):
    return {"kernel": "run_tiled_rows", **fields}


def across(**fields):
    return {"kernel": "run_across_rows", **fields}


def along(**fields):
    return {"kernel": "run_along_rows", "packed": True, "parts": 1, **fields}
