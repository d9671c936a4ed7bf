"""What the pooling functions refuse, and what the gradient does with validate=False."""

import itertools
import re

import numpy as np
import pytest

import pylossops
from pylossops import reference
from tests.pooling.checks import (
    SLIDING,
    STEM,
    assert_identical,
    every_dtype,
    every_geometry,
    scatter,
    tied_case,
    upstream,
)
from tests.support import each_value

FORWARD, GRAD = "max_pool_with_argmax_v2", "max_pool_grad_with_argmax_v2"
X, G, INDEX = np.zeros((2, 3, 4, 6), "f4"), np.ones((2, 3, 2, 3), "f4"), np.zeros((2, 3, 2, 3), int)
LARGEST = 2**63 - 1


def refusal(name, culprit, error=ValueError):
    """`culprit` is a pattern for the argument, or arguments, that the message may start with."""
    return pytest.raises(error, match=rf"{name}\(\): ({culprit})\b")


def bad_index(value, position):
    return refusal(GRAD, re.escape(f"argmax is {value} at position {position}, expected"))


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_a_bad_index_is_named(ops, index_type):
    limits, grad = np.iinfo(index_type), np.ones((1, 1, 1, 1), "f4")
    values = [4, -1, limits.min, limits.max, *([2**32, -(2**32)] if limits.bits == 64 else [])]
    for each, value, geometry in itertools.product((ops, reference), values, ((), (2,))):
        argmax = np.full(grad.shape, value, index_type)
        with bad_index(value, (0, 0, 0, 0)):
            each.max_pool_grad_with_argmax_v2((1, 1, 2, 2), grad, argmax, *geometry)


@every_geometry
def test_a_bad_index_is_found_in_any_column(ops, geometry):
    case = tied_case((2, 4, 37), "f4", geometry)
    for column in range(case.y.shape[-1]):
        argmax, at = case.argmax.copy(), (column % 2, column // 2 % 2, column)
        argmax[at] = value = -1 if column % 3 else 4 * 37
        for given in (geometry, ()):
            with bad_index(value, at):
                ops.max_pool_grad_with_argmax_v2(case.x, case.grad, argmax, *given)


def test_an_index_just_outside_the_plane_is_bad_though_padding_covers_it(ops):
    case = tied_case((3, 3), "f4", SLIDING)
    for at, value in [((0, 0), -1), ((0, 1), -2), ((2, 2), 9), ((2, 1), 10)]:
        argmax = case.argmax.copy()
        argmax[at] = value
        with bad_index(value, at):
            ops.max_pool_grad_with_argmax_v2(case.x, case.grad, argmax, *SLIDING)


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_first_bad_index_is_named(ops, order):
    shape = (7, 9, 20, 30) if ops.device else (70, 9, 40, 30)  # enough for several threads
    grad, argmax = np.ones(shape, "f4", order), np.zeros(shape, ">i4", order)
    argmax[4, 8, 17, 29], argmax[5, 0, 0, 0], argmax[-1, 0, 0, 0] = -5, -6, -7
    for geometry in (SLIDING, ()):
        with bad_index(-5, (4, 8, 17, 29)):
            ops.max_pool_grad_with_argmax_v2(shape, grad, argmax, *geometry)


@pytest.mark.parametrize("over", range(3), ids=["x", "grad", "argmax"])
def test_an_input_given_as_out_survives_a_bad_last_index(ops, over):
    case = tied_case((5, 9, 37), "i8", SLIDING)
    before = [case.x, case.grad, case.argmax.copy()]
    before[2][-1, -1, -1] = 333
    for geometry in (SLIDING, ()):
        inputs = [array.copy() for array in before]
        with bad_index(333, (4, 8, 36)):
            ops.max_pool_grad_with_argmax_v2(*inputs, *geometry, out=inputs[over])
        for got, want in zip(inputs, before, strict=True):
            assert_identical(got, want)


@each_value
@every_dtype
def test_an_unvalidated_bad_index_is_skipped(ops, dtype):
    rng = np.random.default_rng(0)
    for index_type, geometry in itertools.product((np.int32, np.int64), (STEM, (2,))):
        case, limits = tied_case((3, 6, 38), dtype, STEM, index_type), np.iinfo(index_type)
        bad = np.array([-1, -228, 228, 229, 456, limits.min, limits.max, limits.min + 5])
        argmax = np.where(
            rng.random(case.y.shape) < 0.3, rng.choice(bad, case.y.shape), case.argmax
        )
        argmax, grad = argmax.astype(index_type), upstream(argmax.shape, dtype, any_order=True)
        for given in (geometry, ()):
            dx = ops.max_pool_grad_with_argmax_v2(case.x, grad, argmax, *given, validate=False)
            assert_identical(dx, scatter(case.x.shape, grad, argmax), f"{case.about} {given}")


ANY = r"\w+"
BAD_GEOMETRY = [  # for a plane of 4 x 6, with the arguments that may be blamed
    ((0,), "kernel_size"),
    (((2, -1),), "kernel_size"),
    ((2, 0), "strides"),
    ((2, (-2, 2)), "strides"),
    ((2, 2, -1), "pads"),
    ((2, 2, 0, 0), "dilation"),
    ((2, 2, 0, (1, -LARGEST - 1)), "dilation"),
    ((2, 2, 2), "pads"),
    ((3, 2, (0, 2)), "pads"),
    ((2, 1, 3, 4), "pads"),
    ((2, 2, LARGEST), ANY),
    ((5,), ANY),  # no window fits
    (((2, 7),), ANY),
    ((3, 1, 0, 2), ANY),
    ((6, 2, 0, 1, True), ANY),
    ((LARGEST,), ANY),
    ((2, 1, 0, LARGEST), ANY),
    ((2**32 + 1, 1, 0, 2**32), ANY),  # these three dilated kernels are small when they wrap
    ((2**62 + 1, 1, 0, 4), ANY),
    ((LARGEST, 1, 0, LARGEST), ANY),
    (((2, 1), 1, (3, 0), (5, 1)), ANY),  # of five windows, only the third is all padding
    (((1, 2), 1, (0, 4), (1, 7)), ANY),
    ((2, 1, 2**60, 2**61), ANY),
]


def test_bad_geometry(ops):
    for each, (geometry, culprit) in itertools.product((ops, reference), BAD_GEOMETRY):
        for x in (X, X[:0]):
            with refusal(FORWARD, culprit):
                each.max_pool_with_argmax_v2(x, *geometry)
        with refusal(GRAD, culprit):
            each.max_pool_grad_with_argmax_v2(X, G, INDEX, *geometry)


def test_geometry_beyond_64_bits():
    with refusal(FORWARD, "kernel_size"):
        pylossops.max_pool_with_argmax_v2(X, 2**64 + 2)
    with refusal(GRAD, "strides"):
        pylossops.max_pool_grad_with_argmax_v2(X, G, INDEX, 2, (2, 2**64 + 2))


def test_a_window_of_only_padding(ops):
    for each, x in itertools.product((ops, reference), (np.full((1, 1, 1, 1), 5.0), X[..., :0])):
        geometry = (1, 2), 1, (0, 1), (1, 2 if x.size else 1)
        with pytest.raises(ValueError, match=rf"{FORWARD}\(\): "):
            each.max_pool_with_argmax_v2(x, *geometry)
        grad = np.ones((*x.shape[:-1], 1))
        with pytest.raises(ValueError, match=rf"{GRAD}\(\): "):
            each.max_pool_grad_with_argmax_v2(x, grad, 0 * grad.astype(int), *geometry)


BAD_SHAPES = [  # the function, its arguments and options, and the arguments that may be blamed
    (FORWARD, (1.0, 1), {}, "x"),
    (FORWARD, (X[0, 0, 0], 1), {}, "x"),
    (FORWARD, (X[None], 1), {}, "x"),
    (FORWARD, (X[:, :, :0], 1), {}, ANY),
    (
        FORWARD,
        (np.broadcast_to(np.int8(0), (2**16, 2**15 + 1)), 1, 2**15),
        {"argmax_type": "int32"},
        "x|argmax_type",
    ),
    (GRAD, ((), G, INDEX), {}, "x"),
    (GRAD, ((6,), G[0, 0, 0], INDEX[0, 0, 0]), {}, "x|grad"),
    (GRAD, (X[None], G[None], INDEX[None]), {}, "x|grad"),
    (GRAD, ((1,) * 100, G, INDEX), {}, "x"),
    (GRAD, ([2, 3, 4, 6], G, INDEX), {}, "x|grad"),  # a list is an array
    (GRAD, ((2, 3, -4, -6), G, INDEX), {}, "x"),
    (GRAD, ((2, 3, 2**32, 2**32), G, INDEX), {}, ANY),
    (GRAD, ((2, 3, 2**31, 2**31), G, INDEX), {}, ANY),
    (GRAD, ((2, 3, 4, 2**64), G, INDEX), {}, "x"),
    (GRAD, (X[0], G, INDEX), {}, "x|grad|argmax"),
    (GRAD, (X[:1], G[0], INDEX[0]), {}, "x|grad|argmax"),
    (GRAD, (X, G[:1], INDEX[:1]), {}, "x|grad|argmax"),
    (GRAD, (X, G.reshape(3, 2, 2, 3), INDEX.reshape(3, 2, 2, 3)), {}, "x|grad|argmax"),
    (GRAD, (X, G[:1], INDEX), {}, "grad|argmax"),
    (GRAD, (X, G, INDEX[..., :1]), {}, "grad|argmax"),
    (GRAD, (X, 1.0, INDEX), {}, "x|grad|argmax"),
    (GRAD, (X, G, INDEX, 2, 1), {}, "grad|argmax"),
    (GRAD, (X, G.swapaxes(2, 3), INDEX.swapaxes(2, 3), 2), {}, "grad|argmax"),
    (GRAD, (X[:, :, :0], G, INDEX), {}, "x|argmax"),
    (GRAD, (X, G, INDEX), {"strides": 2}, "strides|kernel_size"),
    (GRAD, (X, G, INDEX), {"pads": (0, 1)}, "pads|kernel_size"),
    (GRAD, (X, G, INDEX), {"dilation": 2}, "dilation|kernel_size"),
    (GRAD, (X, G, INDEX), {"ceil_mode": True}, "ceil_mode|kernel_size"),
]


def test_bad_shapes(ops):
    for each, (name, arguments, options, culprit) in itertools.product(
        (ops, reference), BAD_SHAPES
    ):
        with refusal(name, culprit):
            getattr(each, name)(*arguments, **options)


BAD_TYPES = [
    (FORWARD, (X > 0, 2), {}, "x"),
    (FORWARD, (X.astype(complex), 2), {}, "x"),
    (FORWARD, (np.ma.array(X), 2), {}, "x"),
    (FORWARD, (X, None), {}, "kernel_size"),
    (FORWARD, (X, 2.0), {}, "kernel_size"),
    (FORWARD, (X, True), {}, "kernel_size"),
    (FORWARD, (X, "22"), {}, "kernel_size"),
    (FORWARD, (X, 2, (2, None)), {}, "strides"),
    (FORWARD, (X, 2), {"pads": "same"}, "pads"),
    (FORWARD, (X, 2), {"dilation": [1, 1.5]}, "dilation"),
    (FORWARD, (X, 2), {"ceil_mode": "yes"}, "ceil_mode"),
    *[
        (FORWARD, (X, 2), {"argmax_type": wrong}, "argmax_type")
        for wrong in (np.int16, np.uint32, np.dtype("f4"), "uint64", int, None, 32, [])
    ],
    (FORWARD, (X, 2), {"out": G.copy()}, "out"),
    (FORWARD, (X, 2), {"out": (G.astype("f8"), None)}, "out"),
    (FORWARD, (X, 2), {"out": (None, INDEX.astype("i4"))}, "out"),
    (GRAD, ((2, 3, 4, 6.0), G, INDEX), {}, "x"),
    (GRAD, (X, G > 0, INDEX), {}, "grad"),
    (GRAD, (None, G, INDEX), {}, "x"),
    (GRAD, (X, None, INDEX), {}, "grad"),
    *[(GRAD, (X, G, INDEX.astype(wrong)), {}, "argmax") for wrong in ("i2", "u4", "u8", "f4", "?")],
    (GRAD, (X, G, INDEX, 2.0), {}, "kernel_size"),
    (GRAD, (X, G, INDEX), {"out": X.astype("f8")}, "out"),
]


def test_bad_types(ops):
    for name, arguments, options, culprit in BAD_TYPES:
        with refusal(name, culprit, TypeError):
            getattr(ops, name)(*arguments, **options)


def test_geometry_that_is_not_a_pair():
    for kernel_size in [(), (2,), [2, 2, 2], (1, 1, 2, 2)]:
        with refusal(FORWARD, "kernel_size", (TypeError, ValueError)):
            pylossops.max_pool_with_argmax_v2(X, kernel_size)


def test_an_x_without_a_shape():
    with refusal(GRAD, "x"):
        pylossops.max_pool_grad_with_argmax_v2([[1], [2, 3]], G, INDEX)


def test_bad_out_leaves_the_input_alone(ops):
    x = np.arange(24).reshape(4, 6)
    for out in [(x, None), (x[:2, :3], x[1:3, :3]), (x[:2, :3],)]:
        with refusal(FORWARD, "out"):
            ops.max_pool_with_argmax_v2(x, 2, out=out)
    with refusal(GRAD, "out"):
        ops.max_pool_grad_with_argmax_v2((4, 5), x, x % 20, out=x)
    assert x.ravel().tolist() == list(range(24))


def test_a_result_that_cannot_be_allocated():
    with pytest.raises(MemoryError, match=GRAD):
        pylossops.max_pool_grad_with_argmax_v2((2**28, 2**28), G[0, 0], INDEX[0, 0])
