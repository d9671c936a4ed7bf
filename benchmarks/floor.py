"""Builds floor.c, and runs it on a copy of our thread pool, which soon stops spinning."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pylossops

from .harness import FLOORS, Work

SOURCES = Path(__file__).parent.parent / "csrc"
LINE_BYTES, CHUNK_LINES = 64, 2048


class _Move(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("to", "first", "second")),
        *((name, ctypes.c_int64) for name in ("lines", "chunks")),
        ("streams", ctypes.c_bool),
    )


@functools.cache
def _library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as directory:
        built = f"{directory}/floor.so"
        flags = ["-O3", "-march=native", "-pthread", "-shared", "-fPIC", f"-I{SOURCES}"]
        pool = [SOURCES / "cpu/thread_pool.c", SOURCES / "system/posix.c"]
        files = [Path(__file__).with_suffix(".c"), *pool]
        subprocess.run(["cc", *flags, *files, "-o", built], check=True)
        return ctypes.CDLL(built)


def _floor(arrays: tuple[Any, ...], streams: bool) -> Work:
    skipped = -arrays[0].ctypes.data % LINE_BYTES
    lines = (arrays[0].nbytes - skipped) // LINE_BYTES
    chunks = ctypes.c_int64(max(lines // CHUNK_LINES, 1))
    library = _library()
    library.set_thread_limit(pylossops.get_num_threads())
    threads = library.threads_for(chunks)
    pointers = [None if a is None else a.ctypes.data + skipped for a in arrays]
    job = _Move(*pointers, lines, chunks, streams)
    job.arrays = arrays  # which must outlive it
    return functools.partial(
        library.parallel_for, chunks, threads, library.move_chunk, ctypes.byref(job)
    )


def floors(to: Any, first: Any, second: Any = None) -> dict[str, Work]:
    """With plain and with streaming stores. There are none if the arrays differ in size."""
    arrays = (to, first, second)
    if any(a is not None and a.nbytes != first.nbytes for a in arrays):
        return {}
    return {name: _floor(arrays, bool(streams)) for streams, name in enumerate(FLOORS)}
