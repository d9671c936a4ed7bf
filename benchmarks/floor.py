"""Builds and calls floor.c."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pylossops

from .harness import Work


@functools.cache
def _library() -> ctypes.CDLL | None:
    with tempfile.TemporaryDirectory() as directory:
        built = f"{directory}/floor.so"
        flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC", "-o", built]
        failed = subprocess.run(["cc", *flags, Path(__file__).with_suffix(".c")]).returncode
        return None if failed else ctypes.CDLL(built)


def floor(to: Any, first: Any, second: Any = None) -> Work | None:
    """Moves arrays of one size. None if they differ, or the compiler has no OpenMP."""
    arrays = (to, first, second)
    library = _library()
    if library is None or any(a is not None and a.nbytes != first.nbytes for a in arrays):
        return None
    pointers = [None if a is None else a.ctypes.data_as(ctypes.c_void_p) for a in arrays]
    size, threads = ctypes.c_int64(first.nbytes), pylossops.get_num_threads()
    return lambda: library.move_bytes(*pointers, size, threads)
