"""SwiGLU, of two arrays and of the halves of one."""

import mpmath
import numpy as np
import pytest

from pylossops import reference
from tests.oracle import assert_exact
from tests.support import (
    assert_printed,
    assert_same_bits,
    each_value,
    every_float,
    every_layout,
    exactly,
    f32,
    inf,
    nan,
)


def operands(shape, dtype):
    return np.random.default_rng(0).normal(0, 8, (3, *shape)).astype(dtype)


def sigmoid(x):
    return 1 / (1 + mpmath.exp(-x))


def silu_slope(x):
    return sigmoid(x) * (1 + x * sigmoid(-x))


@every_float
def test_against_mpmath(ops, dtype):
    x, y, g = operands((3, 37), dtype)
    silu, slope = exactly(lambda x: x * sigmoid(x), x), exactly(silu_slope, x)
    wide_y, wide_g = y.astype("f8"), g.astype("f8")
    for each in (ops, reference):
        assert_exact(each.swiglu(x, y), silu * wide_y, "swiglu", x, y)
        want = slope * wide_y * wide_g, silu * wide_g
        assert_exact(each.swiglu_grad(x, y, g), want, "swiglu_grad", x, y, g)


def test_special_values(ops):
    x, y = f32([-inf, inf, nan, 1, -100]), f32([2, 2, 2, nan, 2.0**100])
    for each in (ops, reference):
        assert_printed(f32(each.swiglu(x, y)), [0, inf, nan, nan, -4.71575654e-12])
        x_grad, y_grad = each.swiglu_grad(x, y, 2.0**40)
        assert_printed(f32(x_grad), [0, 2.0**41, nan, nan, -0.99 * 4.71575654e-12 * 2**40])
        assert_printed(f32(y_grad[:3]), [0, inf, nan])


@each_value
@every_float
@every_layout
@pytest.mark.parametrize("shape", [(1,), (5, 19), (2, 3, 600), (0, 4), (3, 0)], ids=str)
def test_halves_are_the_two_arrays(ops, layout, dtype, shape):
    x, y, g = operands(shape, dtype)
    both = layout(np.concatenate([x, y], -1))
    assert_same_bits(ops.swiglu(both), ops.swiglu(x, y))
    grad, none = ops.swiglu_grad(both, None, g)
    assert none is None
    assert_same_bits(grad, np.concatenate(ops.swiglu_grad(x, y, g), -1))


def test_results_may_overwrite_the_halves(ops):
    x, _, g = operands((5, 1200), "f4")
    g = g[:, :600]
    for half in (np.s_[:, :600], np.s_[:, 600:], np.s_[:, 300:900]):
        copy = x.copy()
        assert_same_bits(ops.swiglu(copy, out=copy[half]), ops.swiglu(x))
    for each in (ops, reference):
        copy = x.copy()
        assert each.swiglu_grad(copy, None, g, out=(copy, None))[0] is copy
        assert_same_bits(copy, f32(each.swiglu_grad(x, None, g)[0]))


@each_value
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones(3), None, 1.0), r"x has shape \(3,\), expected a last axis of even size"),
        ((1.0, None, 1.0), r"x has shape \(\), expected a last axis of even size"),
        ((np.ones((2, 2)), np.ones(2), 1.0), r"y has shape \(2,\), expected \(2, 2\)"),
        ((np.ones(4), None, np.ones(4)), r"out_grad has shape \(4,\), expected .* \(2,\)"),
    ],
)
def test_bad_shapes(ops, arguments, message):
    for each in (ops, reference):
        with pytest.raises(ValueError, match=rf"swiglu_grad\(\): .*{message}"):
            each.swiglu_grad(*arguments)
        if "out_grad" not in message:
            with pytest.raises(ValueError, match=rf"swiglu\(\): .*{message}"):
                each.swiglu(*arguments[:2])


def test_without_y_there_is_no_second_destination(ops):
    with pytest.raises(ValueError, match="out has 2 items, expected 1"):
        ops.swiglu_grad(np.ones(4), None, 1.0, out=(None, np.ones(2)))
