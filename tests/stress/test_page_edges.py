"""Arrays beside an unmapped page, where touching one byte too many ends the process.

After a crash, the last line that `pytest -s` prints is the call.
"""

import ctypes
import functools
import itertools
import mmap

import numpy as np
import pytest

from tests.stress.every_call import (
    ACTIVATIONS,
    Operands,
    activations,
    bits,
    calls_without_out,
    every_call,
    outputs_like,
    pooling,
)
from tests.support import FLOATS, FULL, INTEGERS, LAYOUTS, size

ROOM = 2**28  # for one array; only the pages that it uses cost memory
libc = ctypes.CDLL(None)
libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


@functools.cache
def fenced_memory(_slot):
    whole = np.frombuffer(mmap.mmap(-1, ROOM + 2 * mmap.PAGESIZE, mmap.MAP_PRIVATE), "u1")
    for offset in (0, mmap.PAGESIZE + ROOM):
        assert libc.mprotect(whole.ctypes.data + offset, mmap.PAGESIZE, 0) == 0
    return whole[mmap.PAGESIZE : -mmap.PAGESIZE]


def beside_fence(at_end, slots, array):
    """A copy with the same strides, whose last or first byte is next to the fence."""
    reaches = [stride * (n - 1) for stride, n in zip(array.strides, array.shape, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    after = sum(reach for reach in reaches if reach > 0) + array.itemsize
    offset = ROOM - after if at_end else before
    moved = np.ndarray(array.shape, array.dtype, fenced_memory(next(slots)), offset, array.strides)
    moved[...] = array
    return moved


def check(calls, layout="dense"):
    def laid_out(array):
        return LAYOUTS[layout](array) if array.ndim else array.copy()

    for call in calls:
        print(call, layout)
        blank = outputs_like(call())
        call = call.with_arrays(laid_out)
        want = bits(call(out=tuple(map(laid_out, blank))))
        for at_end in (True, False):
            move = functools.partial(beside_fence, at_end, itertools.count())
            got = call.with_arrays(move)(out=tuple(move(laid_out(out)) for out in blank))
            assert bits(got) == want, f"{call} {layout}"


@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("layout", ["dense", "reversed", "spread"])
def test_the_next_byte_is_out_of_bounds(at_end, layout, tmp_path):
    array = beside_fence(at_end, itertools.count(), LAYOUTS[layout](np.ones((3, 5), "f4")))
    addresses = [array[i:, j:].ctypes.data for i, j in np.ndindex(array.shape)]
    inside, step = (max(addresses) + 3, 1) if at_end else (min(addresses), -1)
    with open(tmp_path / "bytes", "wb") as file:  # the system refuses where a kernel would crash
        assert libc.write(file.fileno(), ctypes.c_void_p(inside), 1) == 1
        assert libc.write(file.fileno(), ctypes.c_void_p(inside + step), 1) == -1


@pytest.mark.usefixtures("cpu_ops")
class TestEveryTail:
    """The longest step of a kernel is two vectors of 16. Rows past 128 have their own kernels."""

    @pytest.mark.parametrize("dtype", FLOATS, ids=str)
    def test_of_a_row(self, dtype):
        widths = size([*range(1, 33), *range(129, 145)], [*range(1, 194), *range(1008, 1041)])
        for width, rows in itertools.product(widths, size([1], [1, 3, 16, 17])):
            check(every_call(rows, width, dtype))

    def test_of_the_rows(self):
        for rows in range(2, size(34, 130)):
            for dtype in size([FLOATS[rows % 3 + 1]], FLOATS):
                check(every_call(rows, 1 + rows % 11, dtype))

    @pytest.mark.parametrize("layout", sorted(set(LAYOUTS) - {"dense", "padded", "unaligned"}))
    def test_of_other_layouts(self, layout):
        for width in size([5, 35, 131], [*range(1, 66), *range(129, 162)]):
            for dtype in size(["f4"], FLOATS):
                check(every_call(9 + width % 16, width, dtype), layout)

    def test_of_the_inputs_of_calls_without_out(self):
        for width, at_end in itertools.product(range(1, 18), (True, False)):
            for call in calls_without_out(1 + width % 5, width, FLOATS[width % 4]):
                move = functools.partial(beside_fence, at_end, itertools.count())
                assert bits(call.with_arrays(move)()) == bits(call()), str(call)

    def test_of_each_activation(self):
        for width, dtype in itertools.product(size([19], range(1, 66)), FLOATS):
            check(activations(Operands(1, width, dtype), ACTIVATIONS))

    def test_of_pooled_integers(self):
        for width, dtype in itertools.product(size([7, 37], range(1, 130)), INTEGERS):
            operands = Operands(3, width, "f8")
            operands.planes = abs(30 * operands.planes).astype(dtype)
            check(pooling(operands))


@pytest.mark.usefixtures("cpu_ops")
def test_sizes_that_are_shared_by_threads_or_streamed():
    for rows, width in [(2, 40_001), *([(8209, 1031), (400_003, 11), (3, 2**20 + 3)] * FULL)]:
        check(every_call(rows, width))
