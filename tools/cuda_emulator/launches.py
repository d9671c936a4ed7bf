"""Has the emulator hand over each launch that the planners make, instead of running it."""

import contextlib
import ctypes
import functools
import gc
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import setup
from tools import cuda_emulator

from .symbols import functions_in, loaded_functions

H100_MULTIPROCESSORS = 132
_Handler = ctypes.CFUNCTYPE(None, *[ctypes.c_long] * 6)


@dataclass(frozen=True)
class Launch:
    build: str
    name: str
    blocks: int
    threads: int
    shared_bytes: int
    parameters: bytes


def build_name(unit: setup.Unit) -> str:
    return f"{unit.source.stem}.{unit.variant}"


@functools.cache
def _kernel_names(library: str) -> dict[int, tuple[str, str]]:
    """The build and the name at each address. Builds share names, but are linked in order."""
    builds = defaultdict(list)
    with contextlib.chdir(cuda_emulator.ROOT):
        units = cuda_emulator.units()
    for unit in units:
        folder = unit.folder(cuda_emulator.ROOT / cuda_emulator.BUILD)
        for _, name in functions_in(folder / "unit.o"):
            builds[name].append(build_name(unit))
    functions = loaded_functions(library, library)
    return {at: (builds[name].pop(0), name) for at, name in functions if builds[name]}


@contextlib.contextmanager
def intercepting(
    multiprocessors: int, handle: Callable[[Launch], None]
) -> Iterator[cuda_emulator.Controls]:
    """For use while the emulator is in place of the GPU."""
    names, errors = _kernel_names(cuda_emulator.library()), []

    def receive(kernel: int, blocks: int, threads: int, shared: int, plan: int, size: int) -> None:
        try:
            handle(Launch(*names[kernel], blocks, threads, shared, ctypes.string_at(plan, size)))
        except Exception as error:  # it cannot pass through C
            errors.append(error)

    handler = _Handler(receive)
    emulator = cuda_emulator.Controls(cuda_emulator.library())
    emulator.intercept(ctypes.cast(handler, ctypes.c_void_p).value)
    before = emulator.set_multiprocessors(multiprocessors)
    gc.disable()  # freeing a GPU array during a launch would wait for the emulator's lock
    try:
        yield emulator
    finally:
        emulator.synchronize()
        gc.enable()
        emulator.set_multiprocessors(before)
        emulator.intercept(0)
    if errors:
        raise errors[0]
