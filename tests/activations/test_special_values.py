"""Kinks, special values and extreme products, which must be the same on every back end."""

import itertools

import ml_dtypes
import mpmath
import numpy as np
import pytest

from pylossops import reference
from tests.activations.table import DEFAULT_OPS, GRADIENTS, OPS, ordinary, whole_range
from tests.oracle import expected_of
from tests.support import (
    assert_accurate,
    assert_printed,
    assert_same_bits,
    both_precisions,
    cast,
    every_float,
    exactly,
    f32,
    for_each,
    inf,
    nan,
)

FORWARD = [op for op in DEFAULT_OPS if op.order == 0]


# Inputs that other libraries got wrong


def check_known_faults(ops):
    def check(got, want):
        assert_printed(f32(got), want)

    check(ops.elu(f32([-1]), -1.5), [0.948180838])
    check(ops.elu_grad(f32([-1]), f32([0.948180838]), [1], -1.5), [-0.551819162])
    check(ops.elu_double_grad(f32([-2, 200]), 3, 1), [[0.406005850, 0], [0.135335283, 1]])
    check(ops.silu_grad(f32([-100, 100]), 1), [0, 1])
    check(ops.tanh_shrink(f32([-1e-4])), [-3.3333331e-13])
    check(ops.elu(f32([-1e-4])), [-9.9994998e-5])
    check(ops.relu(f32([nan, -1, 2])), [nan, 0, 2])
    check(ops.leaky_relu_grad(f32([0]), 1), [0.01])
    check(ops.hardshrink(f32([0.5])), [0])


def test_known_faults(ops):
    check_known_faults(ops)


# Special values


def check_known_values(ops, dtype):
    def check(op):
        x = np.array(list(op.row.known), dtype)
        values, slopes = np.array(list(op.row.known.values()), "f8").T
        grad = op.at_order(1)
        assert_accurate(op(ops, x)[0], values)
        main = grad.main_operand(x)
        if op.row.name == "selu" and x.itemsize == 2:  # its floor is no 16-bit number
            main = grad.main_operand(x.astype("f4"))
        assert_accurate(grad(ops, main, np.full(x.shape, -2))[0], -2 * slopes)

    for_each(FORWARD, check)


@every_float
def test_infinities_domain_ends_and_kinks(ops, dtype):
    check_known_values(ops, dtype)


def test_the_reference_has_the_known_values():
    check_known_faults(reference)
    check_known_values(reference, "f8")


@every_float
def test_odd_functions_keep_the_sign_of_zero(ops, dtype):
    zeros = np.array([0.0, -0.0], dtype)
    odd = [op for op in FORWARD if op.row.odd]
    for_each(odd, lambda op: assert_same_bits(op(ops, zeros)[0], zeros))


@every_float
def test_nan_in_gives_nan_out(ops, dtype):
    def check(op):
        x = np.array([nan, -nan], dtype)
        assert np.isnan(op(ops, *op.operands(x))).all()

    for_each([op for op in OPS if op.order == 0 or not op.row.piecewise_linear], check)


@both_precisions
def test_special_upstream_gradients(ops, dtype):
    def check(op):
        x = ordinary(op, dtype, 9)
        for special, i in itertools.product([nan, inf, -inf, 0], range(1, len(op.arrays))):
            arrays = op.operands(x)
            arrays[i][...] = special
            # With an infinity, whether a sum of terms is NaN depends on how it is factored.
            if op.order < 3 or not np.isinf(special):
                op.check(ops, *arrays)

    for_each(GRADIENTS, check)


@every_float
def test_a_flat_piece_gives_zero_whatever_comes_from_upstream(ops, dtype):
    def check(op):
        main = op.main_operand(whole_range(op, dtype))
        (slope,) = op(reference, main, 1.0, **op.attributes(dtype))
        for special in (nan, inf, -inf):
            (got,) = op(ops, main, np.full(main.shape, special, dtype))
            np.testing.assert_array_equal(got == 0, slope == 0)

    for_each([op for op in GRADIENTS if op.row.piecewise_linear], check)


def test_nan_fails_the_comparison_that_selects_a_piece(ops):
    def check(op):
        want = [np.float32(0.01) if op.row.name == "leaky_relu" else 0]
        for each in (ops, reference):
            assert_printed(f32(op(each, f32([nan]), 1.0)[0]), want)

    for_each([op for op in DEFAULT_OPS if op.order > 0 and op.row.piecewise_linear], check)


def test_a_zero_slope_removes_an_infinite_input(ops):
    x = f32([-inf, inf, nan])
    assert_printed(ops.leaky_relu(x, 0), [0, inf, nan])
    assert_printed(ops.hardsigmoid(x, 0, 0.25), [0.25, 0.25, nan])


def test_attributes_are_converted_to_the_compute_type(ops):
    tenth = f32([0.1])  # above float64's 0.1
    assert ops.hardshrink(tenth, 0.1) == ops.thresholded_relu_grad(tenth, 1.0, 0.1) == 0
    assert ops.hardshrink(tenth.astype("f8"), 0.1) == tenth
    tenth = np.array([0.1], ml_dtypes.bfloat16)  # above float32's
    assert ops.hardshrink(tenth, 0.1) == tenth


@both_precisions
def test_huge_angles_and_multiples_of_a_right_angle(ops, dtype):
    info = np.finfo(dtype)
    turns = np.round(2 ** np.arange(0, info.nmant + 8, 0.5))
    huge = 1.7 * 2 ** np.linspace(10, info.maxexp - 1, 40)
    # The second is, for its dtype, the number nearest to a multiple of pi/2.
    ends = [info.max, 16367173 * 2.0**72 if dtype == "f4" else 6381956970095103 * 2.0**797]
    x = np.concatenate([turns * (np.pi / 2), huge, ends]).astype(dtype)
    x[::2] *= -1
    sin, cos = exactly(mpmath.sin, x), exactly(mpmath.cos, x)
    wanted = {"sin": sin, "cos": cos, "tan": sin / cos}
    wanted |= {"sin_grad": cos, "cos_grad": -sin, "tan_grad": 1 / cos**2}
    for_each(
        [op for op in DEFAULT_OPS if op.name in wanted],
        lambda op: assert_accurate(op(ops, x, *[1.0] * op.order)[0], wanted[op.name]),
    )


# Products that leave the range on the way to a representable value


def extreme(dtype):
    """A number whose square overflows, and whose reciprocal's square underflows."""
    return 1e25 if dtype == "f4" else 1e200


@both_precisions
def test_log_double_grad_does_not_square_x(ops, dtype):
    sizes = [1 / extreme(dtype), 0.7, extreme(dtype)]
    x, d, v = np.array(list(itertools.product(sizes, repeat=3)), dtype).T
    want = exactly(lambda x, d, v: -d * v / x**2, x, d, v), exactly(lambda x, v: v / x, x, v)
    for each in (ops, reference):
        for got, right in zip(each.log_double_grad(x, d, v), want, strict=True):
            assert_accurate(cast(got, dtype), right)


@both_precisions
def test_a_small_factor_rescues_a_product_of_upstream_gradients(ops, dtype):
    big = extreme(dtype)
    small, upstream = np.array([1 / big], dtype), np.array([big], dtype)
    saturated = np.array([0, 0.5], dtype)
    cases = [
        ("tanh_double_grad", small, upstream, upstream),
        ("tanh_double_grad", small, small, upstream),
        ("tanh_double_grad", small, upstream, small),
        ("tanh_double_grad", saturated, upstream, upstream),
        ("sigmoid_double_grad", saturated, upstream, upstream),
        ("log_double_grad", small**0.6, upstream, small),
        ("log_double_grad", upstream**0.6, small, upstream),
        ("elu_double_grad", np.log(small), upstream, upstream),
        ("elu_double_grad", np.log(small), small, upstream),
        ("elu_double_grad", np.log(small), upstream, small),
    ]
    by_name = {op.name: op for op in DEFAULT_OPS}
    for_each(cases, lambda case: by_name[case[0]].check(ops, *case[1:]))


@both_precisions
def test_triple_gradients_of_extreme_operands(ops, dtype):
    def check(op):
        sizes = [1 / extreme(dtype), 0.7, extreme(dtype)]
        grid = itertools.product([1 / extreme(dtype), 0.3], *[sizes] * 4)
        arrays = np.array(list(grid), dtype).T
        sizes = [each.bound.size for each in expected_of(op.name, *arrays)]
        fits = np.max(sizes, 0) < np.finfo(dtype).max  # a term that overflows leaves no bound
        op.check(ops, *arrays[:, fits])

    for_each([op for op in OPS if op.order == 3], check)


def test_one_subnormal_alone(ops):
    least = np.float32(2.0**-149)
    for x in (least, least[None], np.broadcast_to(least, 3)):
        assert_accurate(ops.log(x), np.full(x.shape, -149 * np.log(2)))


@pytest.mark.parametrize(("dtype", "tiny", "huge"), [("f4", 2e-38, 3e38), ("f8", 3e-308, 1.7e308)])
def test_a_logarithms_constant_takes_no_gradient_out_of_range(ops, dtype, tiny, huge):
    x, g = np.array([tiny, 10], dtype), np.array([tiny, huge], dtype)
    assert_accurate(ops.log2_grad(x, g), np.float64(g) / x / np.log(2))
    assert_accurate(ops.log10_grad(x, g), np.float64(g) / x / np.log(10))
