"""Builds csrc/cuda/ with the host compiler, against the emulator in this folder."""

import contextlib
import ctypes
import functools
import os
import shlex
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pylossops
import setup
from pylossops import _lossops

from .symbols import listed_static_shared, loaded_functions, short_name

ROOT = Path(__file__).parent.parent.parent
HERE = Path("tools/cuda_emulator")
BUILD = Path("build/emulator")
CXX = shlex.split(os.environ.get("CXX", "c++"))
FLAGS = [
    *("-x", "c++", "-std=c++17", "-O1", "-fPIC", "-fvisibility=hidden", "-ffp-contract=off"),
    *("-Wall", "-Wno-unused-function", "-fno-strict-aliasing", f"-I{HERE}", "-Icsrc"),
    *shlex.split(os.environ.get("CFLAGS", "")),
]
# A misaligned access stops the process, as it stops a GPU, and so does an index that overflows.
# Trapping needs no run-time library.
CHECKS = [
    "-fsanitize=alignment,bounds,shift,signed-integer-overflow",
    "-fsanitize-undefined-trap-on-error",
]


def units() -> list[setup.Unit]:
    own = [setup.Unit(source, "host", CXX + FLAGS) for source in sorted(HERE.glob("*.cpp"))]
    return setup.gpu_units(CXX + FLAGS + CHECKS) + own


def _link(objects: list[str], library: Path) -> str:
    if not library.exists() or any(os.path.getmtime(o) > library.stat().st_mtime for o in objects):
        setup.run([*CXX, "-shared", "-pthread", *objects, "-o", str(library)])
    return str(library.resolve())


@functools.cache
def library() -> str:
    import fcntl  # the tests import this module on Windows too, where they do without the emulator

    (ROOT / BUILD).mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(ROOT), open(BUILD / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # the tests may run in several processes
        return _link(setup.build_all(units(), BUILD), BUILD / "kernels.so")


def faulty_library(directory: Path, file: str, right: str, wrong: str) -> str:
    """The library with one mistake put into a copy of one source file."""
    library()
    with contextlib.chdir(ROOT):
        shutil.copytree("csrc/cuda", directory / "cuda")
        source = directory / "cuda" / file
        assert source.read_text().count(right) == 1
        source.write_text(source.read_text().replace(right, wrong))
        objects = []
        for unit in units():
            if unit.source.name == "bfloat16_sums.cu":  # it has the fewest kernels to build
                command = [*CXX, f"-I{directory}", *unit.command[len(CXX) :], "-O0", "-w"]
                copy = directory / unit.source.relative_to("csrc")
                objects.append(setup.Unit(copy, unit.variant, command).build(directory))
            else:
                objects.append(unit.build(BUILD))
        return _link(objects, directory / "faulty.so")


def fresh_library(directory: Path) -> str:
    """A copy, which loads with its own state: as in a process that has not yet used CUDA."""
    return str(shutil.copy(library(), directory / "fresh.so"))


class Controls:
    """The emulator_* functions of runtime.cpp."""

    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(self.library, f"emulator_{name}")
        function.restype = ctypes.c_long
        return lambda *values: function(*map(ctypes.c_long, values))


@functools.cache
def _load(path: str) -> Controls:
    controls, sizes = Controls(path), listed_static_shared()
    for address, name in loaded_functions(path, library()):
        if size := sizes.get(short_name(name)):
            controls.set_static_shared_bytes(address, size)
    return controls


@contextlib.contextmanager
def in_place_of_the_gpu(path: str | None = None) -> Iterator[Controls]:
    """`path` may be that of a fresh_library."""
    real = pylossops.cuda._library
    _lossops.forget_gpu()
    pylossops.cuda._library = path or library()
    try:
        yield _load(pylossops.cuda._library)
    finally:
        pylossops.empty_cache()
        _lossops.forget_gpu()
        pylossops.cuda._library = real
