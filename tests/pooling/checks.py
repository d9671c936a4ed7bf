"""What the pooling tests share: data, the expected results, and one check of both ops."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import pytest

from pylossops import reference
from tests.support import FLOATS, INTEGERS, compute_type

DTYPES = FLOATS + INTEGERS
every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


class Geometry(NamedTuple):
    """In the order of both functions' arguments."""

    kernel_size: Any
    strides: Any = None
    pads: Any = 0
    dilation: Any = 1
    ceil_mode: bool = False


HALVING, STEM, SLIDING = Geometry(2), Geometry(3, 2, 1), Geometry(3, 1, 1)
GENERAL = Geometry((2, 4), (1, 3), (1, 2), (2, 1), True)
GEOMETRIES = {"2x2/2": HALVING, "3x3/2": STEM, "3x3/1": SLIDING, "general": GENERAL}
every_geometry = pytest.mark.parametrize("geometry", GEOMETRIES.values(), ids=GEOMETRIES)


def tied(shape, dtype="f4", seed=0):
    """So few different values that most windows have a tie."""
    low = 0 if np.dtype(dtype).kind == "u" else -3
    return np.random.default_rng(seed).integers(low, low + 5, shape, "i1").astype(dtype)


def random_bits(shape, dtype, rng):
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return rng.integers(0, 256, size, "u1").view(dtype).reshape(shape)


def upstream(shape, dtype, any_order=False):
    """Integers whose sums wrap, and floats whose sums round unless they are for `any_order`."""
    rng = np.random.default_rng(1)
    if dtype in INTEGERS:
        return random_bits(shape, dtype, rng)
    return (rng.integers(-99, 100, shape) if any_order else rng.normal(0, 9, shape)).astype(dtype)


def scatter(shape, grad, argmax):
    """The documented gradient, bit for bit. Indices outside the plane are skipped."""
    size, planes = math.prod(shape[-2:]), math.prod(shape[:-2])
    first = size * np.arange(planes).reshape(*shape[:-2], 1, 1)
    inside = (argmax >= 0) & (argmax < size)
    dx = np.zeros(planes * size, grad.dtype if grad.dtype in INTEGERS else compute_type(grad.dtype))
    with np.errstate(all="ignore"):
        np.add.at(dx, (first + argmax)[inside], grad[inside].astype(dx.dtype))
        return dx.astype(grad.dtype).reshape(shape)


def assert_identical(got, want, about=""):
    """`assert_same_bits`, which says where and in which case."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype), (about, got.shape, got.dtype)
    if got.tobytes() != want.tobytes():
        bits = f"u{got.itemsize}"
        wrong = np.argwhere(got.view(bits) != want.view(bits))
        at = tuple(wrong[0].tolist())
        pytest.fail(
            f"{about}: {len(wrong)} of {got.size} are wrong; at {at}: {got[at]!r}"
            f" ({got.view(bits)[at]:#x}), wanted {want[at]!r} ({want.view(bits)[at]:#x})"
        )


class Case:
    """An input and its expected results, which back ends can share."""

    def __init__(self, x, geometry, index_type=np.int64):
        self.x, self.geometry, self.index_type = x, geometry, index_type
        self.y, self.argmax = reference.max_pool_with_argmax_v2(x, *geometry, index_type)
        self.about = f"{x.dtype} {x.shape} at strides {x.strides}, {self.argmax.dtype}, {geometry}"
        self.grad = upstream(self.y.shape, self.y.dtype)
        self.dx = scatter(x.shape, self.grad, self.argmax)

    def forward(self, ops, x=None, **options):
        x = self.x if x is None else x
        return ops.max_pool_with_argmax_v2(x, *self.geometry, self.index_type, **options)

    def check_forward(self, ops, x=None):
        y, argmax = self.forward(ops, x)
        assert_identical(argmax, self.argmax, f"argmax of {self.about}")
        assert_identical(y, self.y, f"y of {self.about}")

    def gradients(self, ops):
        """(geometry, grad, dx) with the geometry, and without it, when a GPU picks the order."""
        yield self.geometry, self.grad, self.dx
        if ops.device is None:
            yield (), self.grad, self.dx
        else:
            whole = upstream(self.y.shape, self.y.dtype, any_order=True)
            yield (), whole, scatter(self.x.shape, whole, self.argmax)

    def check(self, ops):
        self.check_forward(ops)
        for geometry, grad, want in self.gradients(ops):
            dx = ops.max_pool_grad_with_argmax_v2(self.x.shape, grad, self.argmax, *geometry)
            assert_identical(dx, want, f"dx {'with' if geometry else 'without'} {self.about}")


@functools.cache
def tied_case(shape, dtype, geometry, index_type=np.int64):
    return Case(tied(shape, dtype, seed=shape[-1]), geometry, index_type)
