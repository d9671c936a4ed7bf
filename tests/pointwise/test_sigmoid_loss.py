import functools

import mpmath
import numpy as np
import pytest

from pylossops import reference
from pylossops.testing import gradcheck
from tests.support import (
    FLOATS,
    INTEGERS,
    assert_accurate,
    assert_printed,
    assert_same_bits,
    both_precisions,
    compute_type,
    every_float,
    exactly,
    f32,
    inf,
    nan,
)

MODES = ["standard", "paddle_op", "paddle_op_2023"]
every_mode = pytest.mark.parametrize("mode", MODES)


def loss_and_grad(ops, x, z, w=None, out_grad=1.0, **options):
    return (
        ops.sigmoid_cross_entropy_with_logits(x, z, w, **options),
        ops.sigmoid_cross_entropy_with_logits_grad(x, z, w, out_grad, **options),
    )


def fused(ops, x, z, **options):
    return ops.binary_cross_entropy_with_logits(x, z, return_grad=True, **options)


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


@pytest.mark.parametrize(("given", "wanted"), KNOWN.values(), ids=KNOWN)
def test_known_values(ops, given, wanted):
    x, z, w, mode = given
    pairs = [loss_and_grad(each, f32(x), z, w, pos_weight_mode=mode) for each in (ops, reference)]
    if mode == "standard":
        pairs.append(fused(ops, f32(x), z, pos_weight=w, reduction="none", validate=False))
    for loss, grad in pairs:
        assert_printed(f32(loss), wanted[0])
        assert_printed(f32(grad), wanted[1])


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


def test_the_named_target_is_not_one_that_a_weight_masks(ops):
    x, z = np.zeros((300, 3), "f4"), np.zeros((300, 3))
    z[:, 0] = z[200, 2] = -1
    for out in (None, (None, x)):
        with pytest.raises(ValueError, match=r"target is -1 at position \(200, 2\)"):
            fused(ops, x, z, weight=[0, 1, 1], out=out)


def test_a_resized_mask_is_taken_as_it_is(ops):
    loss, grad = fused(ops, f32([2]), f32([1 + 2**-23]))
    assert_printed(loss, 0.126927773)
    assert_printed(grad, [-0.119203041])


@both_precisions
@pytest.mark.parametrize("ignore_index", [-100, 1.01, -0.01])
def test_targets_may_overshoot_by_a_hundredth(ops, dtype, ignore_index):
    x, z = np.array([-1, 1, 0], dtype), np.array([1.01, -0.01, 1], dtype)
    got, want = (fused(f, x, z, ignore_index=ignore_index) for f in (ops, reference))
    assert_accurate(got[0], want[0])
    assert_accurate(got[1], want[1])


def test_an_infinite_pos_weight_gives_an_infinite_gradient(ops):
    assert ops.sigmoid_cross_entropy_with_logits_grad(f32([0]), [1], inf, 1.0) == -inf


def test_label_is_not_truncated_before_the_ignore_test(ops):
    loss = ops.sigmoid_cross_entropy_with_logits(f32([1] * 3), [0.3, 0, 9e-6], ignore_index=0)
    assert_printed(loss, [1.01326168, 0, 0])


@pytest.mark.parametrize("ignore_index", [0, 1, -5e-6])
def test_an_ordinary_label_can_be_the_ignored_one(ops, ignore_index):
    got, want = (
        fused(f, f32([1, 2, 3]), [0, 1, 1], ignore_index=ignore_index) for f in (ops, reference)
    )
    assert_accurate(got[0], want[0])
    assert_accurate(got[1], want[1])


def test_large_results_are_streamed_at_any_alignment(cpu_ops):
    ops = cpu_ops
    x, z = (np.tile(a, 2**13 + 1) for a in batch(1025, "f4"))
    want = np.tile(ops.sigmoid_cross_entropy_with_logits(x[:1025], z[:1025]), 2**13 + 1)
    for out in (None, np.empty(x.size + 1, "f4")[1:]):
        assert_same_bits(ops.sigmoid_cross_entropy_with_logits(x, z, out=out), want)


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


@pytest.mark.parametrize("bad", [255, -1, nan, inf, 1.0101, -0.0101])
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_bad_target_is_named_and_the_logits_survive(ops, bad, reduction):
    x, z = (a.T for a in batch((300, 70), "f4"))
    z[41, 207] = z[42, 3] = bad  # the second is earlier in memory
    before = x.copy()
    for out in (None, (None, x)):
        with pytest.raises(ValueError, match=rf"target is {bad} at position \(41, 207\), expected"):
            fused(ops, x, z, out=out, reduction=reduction)
        assert_same_bits(x, before)


def test_unvalidated_targets_are_taken_as_they_are(ops):
    loss, grad = fused(ops, f32([0, 0]), [255, -1], validate=False)
    assert_printed(loss, 0.693147181)
    assert_printed(grad, [-127.25, 0.75])


# Against mpmath


def sp(t):
    return max(t, 0) + mpmath.log1p(mpmath.exp(-abs(t))) if abs(t) < 1e4 else max(t, 0)


def sigmoid(t):
    return 1 / (1 + mpmath.exp(-t)) if abs(t) < 1e4 else mpmath.mpf(t > 0)


TERMS = {
    "standard": (
        lambda x, z, w: [w * z * sp(-x), (1 - z) * sp(x)],
        lambda x, z, w: [(1 - z) * sigmoid(x), -w * z * sigmoid(-x)],
    ),
    "paddle_op": (
        lambda x, z, w: [(1 - z) * x, w * sp(-x)],
        lambda x, z, w: [1 - z, -w * sigmoid(-x)],
    ),
    "paddle_op_2023": (
        lambda x, z, w: [max(x, 0), -x * z, w * sp(-abs(x))],
        lambda x, z, w: [w * sigmoid(x), -z],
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
    wanted = [
        (
            exactly(lambda *a, terms=terms: sum(terms(*a)), x, z, w),
            exactly(lambda *a, terms=terms: sum(map(abs, terms(*a))), x, z, w),
        )
        for terms in TERMS[mode]
    ]
    return (x, z, w if weighted else None), wanted


@every_float
@pytest.mark.parametrize(("mode", "weighted"), [("standard", False), *((m, True) for m in MODES)])
def test_whole_range(ops, dtype, mode, weighted):
    # For "standard" on 0/1 labels the terms have one sign, so `scale` allows nothing more.
    given, wanted = whole_range(dtype, mode, weighted)
    got = loss_and_grad(ops, *given, pos_weight_mode=mode)
    if mode == "standard":
        x, z, w = given
        got += fused(ops, x, z, pos_weight=w, reduction="none", validate=False)
    for result, (want, scale) in zip(got, wanted * 2, strict=False):
        assert_accurate(result, want, scale=scale)


@every_mode
def test_reference_against_mpmath(mode):
    given, wanted = whole_range(np.dtype("f8"), mode, True)
    got = loss_and_grad(reference, *given, pos_weight_mode=mode)
    for result, (want, scale) in zip(got, wanted, strict=True):
        assert_accurate(result, want, scale=scale)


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
    whole = loss_and_grad(ops, x, z)
    for length in [*range(70), 255, 256, 257, 511, 512, 513, 1023, 1025]:
        start = length % 5
        part = slice(start, start + length)
        guarded = np.full(length + 2, 7, dtype)
        ops.sigmoid_cross_entropy_with_logits(x[part], z[part], out=guarded[1:-1])
        assert guarded[0] == guarded[-1] == 7
        assert_same_bits(guarded[1:-1], whole[0][part])
        for got, want in zip(*(fused(f, x[part], z[part]) for f in (ops, reference)), strict=True):
            assert_accurate(got, want)


@every_float
@pytest.mark.parametrize("label_dtype", [np.dtype(bool), *INTEGERS, *FLOATS], ids=str)
def test_labels_of_any_dtype(ops, dtype, label_dtype):
    x, z = batch(1237, dtype)
    for got, want in zip(fused(ops, x, z.astype(label_dtype)), fused(ops, x, z), strict=True):
        assert_same_bits(got, want)


@every_float
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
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
        loss, grad = fused(ops, x, z, **options)
        want_loss, want_grad = fused(reference, x, z, **options)
        assert (loss.dtype, grad.dtype) == (compute_type(dtype), dtype)
        assert_accurate(loss, want_loss)
        terms = 4 / (z != -100).sum() if reduction == "mean" else 4
        assert_accurate(grad, want_grad, scale=terms if options["label_smoothing"] else None)
        options["out_grad"] = None
        assert_same_bits(ops.binary_cross_entropy_with_logits(x, z, **options), loss)


@pytest.mark.parametrize("ignored_at", [[], [0], [40_000], [69_999], range(0, 70_000, 3)], ids=str)
def test_denominator_wherever_the_ignored_labels_are(ops, ignored_at):
    x, z = batch(70_000, "f4")
    z[list(ignored_at)] = -100
    got, want = (
        (*loss_and_grad(each, x, z, normalize=True), *fused(each, x, z))
        for each in (ops, reference)
    )
    for pair in zip(got, want, strict=True):
        assert_accurate(*pair)
    assert_same_bits(ops.sigmoid_cross_entropy_with_logits_(x.copy(), z, normalize=True), got[0])
    loss, grad = fused(ops, x, z, out=(None, x))
    assert grad is x
    assert_same_bits(loss, got[2])
    assert_same_bits(grad, got[3])


# Against finite differences

SOFT_BATCH = np.linspace(-6, 6, 12).reshape(4, 3), np.resize([0, 1, 0.3, -100, 1], (4, 3))


def check_paddle_gradient(ops, mode):
    x, z = SOFT_BATCH
    options = {"normalize": True, "pos_weight_mode": mode}
    gradcheck(
        lambda x: ops.sigmoid_cross_entropy_with_logits(x, z, [4, 1, 0.5], **options),
        lambda x, g: ops.sigmoid_cross_entropy_with_logits_grad(x, z, [4, 1, 0.5], g, **options),
        x,
    )


@pytest.mark.parametrize("mode", MODES[:2])
def test_gradient_is_the_derivative(ops, mode):
    check_paddle_gradient(ops, mode)


def test_the_2023_gradient_is_not_the_derivative(ops):
    with pytest.raises(AssertionError, match="finite differences"):
        check_paddle_gradient(ops, "paddle_op_2023")


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_training_gradient_is_the_derivative(ops, reduction):
    x, z = SOFT_BATCH
    options = {"weight": [1, 2, 3], "pos_weight": 3, "label_smoothing": 0.1, "reduction": reduction}
    gradcheck(
        lambda x: ops.binary_cross_entropy_with_logits(x, z, **options),
        lambda x, g: fused(ops, x, z, out_grad=g, **options)[1],
        x,
    )
