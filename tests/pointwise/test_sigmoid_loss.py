"""Paddle's sigmoid cross-entropy, and what only the binary training loss has."""

import functools
from functools import partial

import mpmath
import numpy as np
import pytest

from pylossops import reference
from pylossops.testing import gradcheck
from tests.oracle import Through, assert_exact, check_call, checked
from tests.pointwise.checks import fused, loss_and_grad
from tests.support import (
    FLOATS,
    INTEGERS,
    REDUCTIONS,
    assert_accurate,
    assert_all_same_bits,
    assert_printed,
    assert_same_bits,
    both_precisions,
    compute_type,
    every_float,
    every_reduction,
    exactly,
    f32,
    inf,
    nan,
)

MODES = ["standard", "paddle_op", "paddle_op_2023"]
every_mode = pytest.mark.parametrize("mode", MODES)


def check_fused(ops, x, z, **options):
    return check_call(ops, "binary_cross_entropy_with_logits", x, z, return_grad=True, **options)


def batch(shape, dtype, ignored=0.0):
    rng = np.random.default_rng(0)
    z = np.where(rng.random(shape) < ignored, -100, rng.integers(0, 2, shape))
    return rng.normal(0, 5, shape).astype(dtype), z.astype(dtype)


# Inputs that other libraries got wrong

KNOWN = {
    "infinite logits": (
        ([-inf, inf, inf, -inf], [0, 1, 0, 0.25], None, "standard"),
        ([0, 0, inf, inf], [0, 0, 1, -0.25]),
    ),
    "pos_weight": (
        ([-10, 2, 2], [1, 1, 0], 4, "standard"),
        ([40.0001816, 0.507712044, 2.12692801], [-3.99981841, -0.476811688, 0.880797078]),
    ),
    "paddle_op": (
        ([-10, 2, 2], [1, 1, 0], 4, "paddle_op"),
        ([40.0001816, 0.507712044, 2.50771204], [-3.99981841, -0.476811688, 0.523188312]),
    ),
    "paddle_op_2023": (
        ([-10, 2, 2], [1, 1, 0], 4, "paddle_op_2023"),
        ([10.0001816, 0.507712044, 2.50771204], [-0.999818409, 2.52318831, 3.52318831]),
    ),
    "a weight of 1": (([-200], [1], 1, "standard"), ([200], [-1])),
    "logit 0": (([0, 0], [0, 1], None, "standard"), ([0.693147181] * 2, [0.5, -0.5])),
    "a weight of 0": (([-inf, inf, nan], [1, 1, 1], 0, "standard"), ([0, 0, nan], [0, 0, nan])),
    "an infinite weight": (([2], [0], inf, "standard"), ([2.12692801], [0.880797078])),
    "NaN": (([nan, 1, 1], [0, nan, 0], [1, 1, nan], "standard"), ([nan] * 3, [nan] * 3)),
}


def test_known_values(ops):
    for (x, z, w, mode), wanted in KNOWN.values():
        pairs = [loss_and_grad(a, f32(x), z, w, pos_weight_mode=mode) for a in (ops, reference)]
        if mode == "standard":
            pairs.append(fused(ops, f32(x), z, pos_weight=w, reduction="none", validate=False))
        for pair in pairs:
            assert_printed(f32(pair), wanted)


@pytest.mark.parametrize("in_place", [False, True])
def test_zero_weight_masks_an_element_that_still_counts(ops, in_place):
    for each in (ops, reference):
        x, z = f32([1, 1, inf, -inf, nan]), [0, -1, 0, nan, 255]
        options = {"weight": [1, 0, 0, 0, -0.0], "out": (None, x) if in_place else None}
        loss, grad = fused(each, x, z, **options)
        assert_printed(f32(loss), 0.656630844 * 2 / 5)
        assert_printed(f32(grad), [0.365529289 * 2 / 5, 0, 0, 0, 0])
    loss, grad = fused(ops, f32([nan]), [7], weight=0, out_grad=nan, reduction="none")
    assert_same_bits(np.append(loss, grad), f32([0, 0]))


def test_a_resized_mask_is_taken_as_it_is(ops):
    loss, grad = fused(ops, f32([2]), f32([1 + 2**-23]))
    assert_printed(loss, 0.126927773)
    assert_printed(grad, [-0.119203041])


@both_precisions
def test_targets_may_overshoot_by_a_hundredth(ops, dtype):
    x, z = np.array([-1, 1, 0], dtype), np.array([1.01, -0.01, 1], dtype)
    for ignore_index in (-100, 1.01, -0.01):
        check_fused(ops, x, z, ignore_index=ignore_index)
    for bad in (1.0101, -0.0101):
        with pytest.raises(ValueError, match=rf"target is {bad} at position \(2,\), expected"):
            fused(ops, x, [0, 1, bad])


def test_an_infinite_pos_weight_gives_an_infinite_gradient(ops):
    assert ops.sigmoid_cross_entropy_with_logits_grad(f32([0]), [1], inf, 1.0) == -inf


def test_label_is_not_truncated_before_the_ignore_test(ops):
    loss = ops.sigmoid_cross_entropy_with_logits(f32([1] * 3), [0.3, 0, 9e-6], ignore_index=0)
    assert_printed(loss, [1.01326168, 0, 0])


def test_an_ordinary_label_can_be_the_ignored_one(ops):
    for ignore_index in (0, 1, -5e-6):
        check_fused(ops, f32([1, 2, 3]), [0, 1, 1], ignore_index=ignore_index)


def test_ignore_index_nan_and_none(ops):
    x, z = f32([1, 1]), [nan, -100]
    assert_printed(ops.sigmoid_cross_entropy_with_logits(x, z, None, False, nan), [0, 101.313262])
    assert_printed(
        ops.sigmoid_cross_entropy_with_logits(x, z, ignore_index=None), [nan, 101.313262]
    )


@every_mode
def test_ignored_elements_are_zero_whatever_they_hold(ops, mode):
    x, z = f32([nan, inf, -inf, 1]), np.full(4, -100)
    for normalize in (False, True):
        for result in loss_and_grad(ops, x, z, nan, x, normalize=normalize, pos_weight_mode=mode):
            assert_same_bits(result, f32([0] * 4))
    loss, grad = fused(ops, x, z, weight=x, out_grad=nan)
    assert_same_bits(loss, np.float32(0))
    assert_same_bits(grad, f32([0] * 4))


def test_unvalidated_targets_are_taken_as_they_are(ops):
    loss, grad = fused(ops, f32([0, 0]), [255, -1], validate=False)
    assert_printed(loss, 0.693147181)
    assert_printed(grad, [-127.25, 0.75])


# Against mpmath


def sp(t):
    return max(t, 0) + mpmath.log1p(mpmath.exp(-abs(t))) if abs(t) < 1e4 else max(t, 0)


def sigmoid(t):
    return 1 / (1 + mpmath.exp(-t)) if abs(t) < 1e4 else mpmath.mpf(t > 0)


FORMULAS = {  # the loss and its gradient
    "standard": (
        lambda x, z, w: w * z * sp(-x) + (1 - z) * sp(x),
        lambda x, z, w: (1 - z) * sigmoid(x) - w * z * sigmoid(-x),
    ),
    "paddle_op": (
        lambda x, z, w: (1 - z) * x + w * sp(-x),
        lambda x, z, w: 1 - z - w * sigmoid(-x),
    ),
    "paddle_op_2023": (
        lambda x, z, w: max(x, 0) - x * z + w * sp(-abs(x)),
        lambda x, z, w: w * sigmoid(x) - z,
    ),
}


@functools.cache
def whole_range(dtype, mode, weighted):
    rng = np.random.default_rng(1)
    top = {"float16": 15, "float64": 1020}.get(dtype.name, 124)
    sizes = [2 ** rng.uniform(-top, top, 300), rng.uniform(0, 20, 600), rng.uniform(0, 750, 300)]
    x = (np.concatenate(sizes) * rng.choice([-1, 1], 1200)).astype(dtype)
    z = rng.choice([0, 1, 0, 1, 0.3, 1e-6, 0.999999, 1.5, -0.5], 1200).astype(compute_type(dtype))
    w = rng.uniform(0.01, 4, 1200).astype(z.dtype) if weighted else np.ones_like(z)
    return (x, z, w if weighted else None), [exactly(each, x, z, w) for each in FORMULAS[mode]]


@every_float
@pytest.mark.parametrize(("mode", "weighted"), [("standard", False), *((m, True) for m in MODES)])
def test_whole_range(ops, dtype, mode, weighted):
    (x, z, w), want = whole_range(dtype, mode, weighted)
    name, options = "sigmoid_cross_entropy_with_logits", {"pos_weight_mode": mode}
    found = [loss_and_grad(each, x, z, w, **options) for each in (ops, reference)]
    if mode == "standard":
        found.append(fused(ops, x, z, pos_weight=w, reduction="none", validate=False))
    for loss, grad in found:
        assert_exact(loss, want[0], name, x, z, w, **options)
        assert_exact(grad, want[1], f"{name}_grad", x, z, w, 1.0, **options)


@both_precisions
def test_slight_smoothing_does_not_cancel(ops, dtype):
    x, smoothing = np.array([30, -30], dtype), float(dtype.type(1e-7))
    loss, _ = fused(ops, x, [1, 0], label_smoothing=smoothing, reduction="none")
    assert_accurate(
        loss, exactly(lambda e: (1 - e / 2) * sp(-30) + e / 2 * sp(30), [smoothing] * 2)
    )


@both_precisions
def test_long_sums_do_not_drift(ops, dtype):
    x = np.broadcast_to(np.array([0.1, -7.3, 1e-3], dtype), (700_001, 3))
    want = exactly(sp, x[0]).sum()
    z = np.broadcast_to(False, x.shape)
    assert_accurate(ops.binary_cross_entropy_with_logits(x, z), want / 3)
    assert_accurate(ops.binary_cross_entropy_with_logits(x, z, reduction="sum"), want * 700_001)


@both_precisions
def test_mean_does_not_overflow_on_the_way(ops, dtype):
    x = np.full(50_000, np.finfo(dtype).max * 0.9, dtype)
    assert_accurate(ops.binary_cross_entropy_with_logits(x, np.zeros(x.shape)), x[0])
    assert ops.binary_cross_entropy_with_logits(x, np.zeros(x.shape), reduction="sum") == inf


# Against the reference


@every_float
def test_every_tail_length(ops, dtype):
    x, z = batch(1100, dtype, ignored=0.1)
    for length in [*range(70), 255, 256, 257, 511, 512, 513, 1023, 1025]:
        check_fused(ops, *(each[length % 5 :][:length] for each in (x, z)))


@every_float
def test_labels_of_any_dtype(ops, dtype):
    x, z = batch(1237, dtype)
    for other in (bool, *INTEGERS, *FLOATS):
        assert_all_same_bits(fused(ops, x, z.astype(other)), fused(ops, x, z))


@every_float
@every_reduction
def test_training_loss_options(ops, dtype, reduction):
    rng = np.random.default_rng(2)
    x, z = batch((6, 37, 11), dtype, ignored=0.2)
    shapes = [None, (), (11,), (37, 1), (6, 1, 11), (37, 11), x.shape]

    def draw(shape):
        return None if shape is None else f32(rng.uniform(0.5, 2, shape))

    for _ in range(12):
        weight, pos_weight, out_grad = (draw(shapes[i]) for i in rng.integers(0, len(shapes), 3))
        options = {
            "weight": weight,
            "pos_weight": pos_weight,
            "out_grad": out_grad if reduction == "none" else draw(()),
            "label_smoothing": rng.choice([0, 0, 0.125, 1]),
            "reduction": reduction,
        }
        loss, _ = checked(
            ops, "binary_cross_entropy_with_logits", x, z, return_grad=True, **options
        )
        options["out_grad"] = None
        assert_same_bits(ops.binary_cross_entropy_with_logits(x, z, **options), loss)


@pytest.mark.parametrize("ignored_at", [[], [0], [40_000], [69_999], range(0, 70_000, 3)], ids=str)
def test_denominator_wherever_the_ignored_labels_are(ops, ignored_at):
    x, z = batch(70_000, "f4")
    z[list(ignored_at)] = -100
    loss, _ = loss_and_grad(Through(partial(checked, ops)), x, z, normalize=True)
    assert_same_bits(ops.sigmoid_cross_entropy_with_logits_(x.copy(), z, normalize=True), loss)
    want = checked(ops, "binary_cross_entropy_with_logits", x, z, return_grad=True)
    assert_all_same_bits(fused(ops, x, z, out=(None, x)), want)


def test_each_gradient_is_the_derivative_but_for_that_of_2023(ops):
    x, z = np.linspace(-6, 6, 12).reshape(4, 3), np.resize([0, 1, 0.3, -100, 1], (4, 3))

    def check(pair, **options):
        gradcheck(
            lambda x: pair(ops, x, z, **options)[0],
            lambda x, g: pair(ops, x, z, out_grad=g, **options)[1],
            x,
        )

    for mode, reduction in zip(MODES[:2], REDUCTIONS[::2], strict=True):
        check(loss_and_grad, w=[4, 1, 0.5], normalize=True, pos_weight_mode=mode)
        check(fused, weight=[1, 2, 3], pos_weight=3, label_smoothing=0.1, reduction=reduction)
    with pytest.raises(AssertionError, match="finite differences"):
        check(loss_and_grad, w=[4, 1, 0.5], pos_weight_mode="paddle_op_2023")
