"""`softmax_dice_loss`, and the focal loss's known values. Its other tests are in tests/rows/."""

import mpmath
import numpy as np
import pytest

from pylossops import reference
from tests.oracle import assert_exact, check_call, checked
from tests.support import (
    assert_all_same_bits,
    assert_printed,
    assert_same_at_any_thread_count,
    assert_same_bits,
    both_precisions,
    cases_of,
    each_value,
    every_float,
    every_reduction,
    exactly,
    f32,
    inf,
    nan,
)
from tools.accuracy.row_inputs import factors, logits

DICE = "softmax_dice_loss"
EACH = {"reduction": "none", "return_grad": True}


def problem(shape, dtype="f4", axis=1, ignored=0.1):
    rng = np.random.default_rng(1)
    labels = rng.integers(0, shape[axis], np.delete(shape, axis))
    return logits(shape, dtype), np.where(rng.random(labels.shape) < ignored, -100, labels)


KNOWN = {
    "an ignored pixel": ([0, 1, 1, 255], {"ignore_index": 255, "smooth": 0}, [0.6, 0.428571429]),
    "an absent class": ([0, 0], {}, [0.25, 0.5]),
    "which error alpha weighs": (
        [0, 1, 1], {"alpha": 0.25, "beta": 0.75, "smooth": 0}, [0.555555556, 0.466666667],
    ),
}  # fmt: skip


@cases_of(("labels", "options", "want"), KNOWN)
def test_known_values(ops, labels, options, want):
    x = np.zeros((1, len(labels), 2), "f4")
    for each in (ops, reference):
        loss, grad = each.softmax_dice_loss(x, [labels], **options, **EACH)
        assert_printed(f32(loss), [want])
        if labels == [0, 0]:
            assert_printed(f32(grad), [[[-0.140625, 0.140625]] * 2])


def test_known_values_of_the_focal_loss(ops):
    for each in (ops, reference):
        loss, grad = each.softmax_focal_loss(f32([20, 0]), 0, gamma=0.5, return_grad=True)
        np.testing.assert_allclose(
            [loss, *grad], [9.35762295e-14, -1.40364344e-13, 1.40364344e-13], 2e-6
        )
        loss, grad = each.softmax_focal_loss(f32([0, 1, -inf]), 0, return_grad=True)
        assert_printed(f32([loss, *grad]), [0.701868303, -0.768234723, 0.768234723, 0])


def test_the_focal_loss_without_focus_is_the_cross_entropy(ops):
    x, labels = problem((3, 5, 40))
    options = {"axis": 1, "weight": factors(5, "f4"), "return_grad": True}
    assert_all_same_bits(
        ops.softmax_focal_loss(x, labels, gamma=0, **options),
        ops.cross_entropy(x, labels, **options),
    )


@mpmath.workdps(200)
def exact_dice(x, labels, upstream, alpha, beta):
    """The formula as it is written, and its gradient by differences."""

    def losses(x):
        e = np.frompyfunc(mpmath.exp, 1, 1)(x)
        p, t = e / e.sum(1, keepdims=True), labels[:, None] == np.arange(x.shape[1])
        tp, fp, fn = ((a * b).sum(0) for a, b in [(p, t), (p, ~t), (1 - p, t)])
        return 1 - (2 * tp + 1) / (2 * tp + 2 * alpha * fp + 2 * beta * fn + 1)

    x, step = np.frompyfunc(mpmath.mpf, 1, 1)(x.astype("f8")), mpmath.mpf(10) ** -80
    moved = (losses(x + step * unit.reshape(x.shape)) for unit in np.eye(x.size))
    values = [*losses(x), *((each - losses(x)) @ upstream / step for each in moved)]
    wide = exactly(lambda i: values[int(i)], np.arange(len(values)))
    return wide[None, : x.shape[1]], wide[x.shape[1] :].reshape(1, *x.shape)


@both_precisions
@pytest.mark.parametrize("lead", [0, 12, 40], ids=["unsure", "right", "nearly perfect"])
def test_against_mpmath(ops, dtype, lead):
    labels, upstream = np.array([0, 1, 1, 2, 0]), np.array([1, -2, 0.5, 3])
    x = (logits((5, 4), "f8") + lead * (labels[:, None] == np.arange(4))).astype(dtype)
    options = {"alpha": 0.25, "beta": 1.5, "out_grad": upstream, **EACH}
    want = exact_dice(x, labels, upstream, 0.25, 1.5)
    for each in (ops, reference):
        got = each.softmax_dice_loss(x[None], labels[None], **options)
        assert_exact(got, want, DICE, x[None], labels[None], **options)


SHAPES = {
    "one position": ((3, 4), 1),
    "one class": ((2, 1, 70), 1),
    "a few panels": ((3, 5, 7, 91), 1),
    "channels last": ((3, 7, 91, 5), -1),
    "more than a few classes last": ((2, 150, 21), -1),
    "a middle axis": ((2, 9, 19, 33), 2),
    "many classes": ((2, 37, 700), -1),
    "several chunks": ((2, 3, 160, 161), 1),
}


@each_value
@every_float
@cases_of(("shape", "axis"), SHAPES)
@pytest.mark.parametrize("batch", [False, True])
def test_shapes(ops, dtype, shape, axis, batch):
    x, labels = problem(shape, dtype, axis)
    for options in ({"smooth": 0, "alpha": 0.3, "beta": 0.7}, {"return_grad": False}):
        check_call(ops, DICE, x, labels, axis=axis, batch=batch, **EACH | options)
    check_call(ops, DICE, x, np.expand_dims(labels, axis), axis=axis, batch=batch, return_grad=True)


@every_reduction
def test_weights(ops, reduction):
    x, labels = problem((4, 4, 50))
    labels[2] = -100
    weight, by_sample = np.array([0, 1, 2, 0.5]), np.array([[1], [0], [5], [3]])
    options = {"axis": 1, "reduction": reduction, "return_grad": True, "out_grad": 3.0}
    for weights in ({"weight": weight}, {"sample_weight": by_sample}):
        check_call(ops, DICE, x, labels, **options | weights)
    both = checked(ops, DICE, x, labels, weight=weight, sample_weight=by_sample, **options)
    assert_all_same_bits(
        both, ops.softmax_dice_loss(x, labels, sample_weight=weight * by_sample, **options)
    )


def test_sums_in_16_bits(cpu_ops):
    x, labels = np.zeros((1, 2**20, 2), "f2"), np.zeros((1, 2**20), "u1")
    got = checked(cpu_ops, DICE, x, labels, reduction="none")
    assert_same_bits(got, cpu_ops.softmax_dice_loss(f32(x), labels, reduction="none"))


def test_special_values(ops):
    """An ignored position may hold anything, and NaN or a bad label spoils only its own sample."""
    x, labels = problem((5, 3, 40))
    labels[:, 0], x[:, :, 0], x[0, 2], labels[0] = -100, nan, -inf, np.minimum(labels[0], 1)
    labels[1:, 1], labels[:, 0] = 1, -100
    x[1, 0, 1], x[2, 1, 1], labels[3, 1] = inf, nan, 7
    loss, grad = checked(ops, DICE, x, labels, axis=1, smooth=0, validate=False, **EACH)
    assert np.isnan(loss).all(1).tolist() == [False, False, True, True, False]
    assert loss[0, 2] == 0  # a denominator of 0
    assert not grad[:, :, 0].any()


def test_an_absent_class_whose_probabilities_underflow(ops):
    x = f32([[[200, 0], [300, 0]]])
    assert ops.softmax_dice_loss(x, [[0, 0]], smooth=0, reduction="none").tolist() == [[0, 1]]


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 3, 0)])
@every_reduction
def test_nothing_to_sum(ops, shape, reduction):
    for batch in (False, True):
        check_call(
            ops, DICE, *problem(shape), axis=1, batch=batch, reduction=reduction, return_grad=True
        )


@pytest.mark.parametrize("axis", [1, -1])
def test_a_sample_has_the_same_bits_in_any_batch(cpu_ops, axis):
    x, labels = problem((3, 6, 9001) if axis == 1 else (3, 9001, 6), axis=axis)
    assert_same_at_any_thread_count(lambda: cpu_ops.softmax_dice_loss(x, labels, axis=axis, **EACH))
    whole = cpu_ops.softmax_dice_loss(x, labels, axis=axis, **EACH)
    alone = cpu_ops.softmax_dice_loss(x[1:2], labels[1:2], axis=axis, **EACH)
    assert_all_same_bits(alone, [each[1:2] for each in whole])


REFUSED = {
    "a bad label": (
        {"target": [[0, 3]] * 2},
        r"target is 3 at position \(0, 1\), expected a class",
    ),
    "a one-hot target": ({"target": np.ones((2, 2, 3))}, "target has shape .*: a label for each"),
    "no batch": ({"axis": 0}, "expected the batch there"),
    "alpha": ({"alpha": -1}, "alpha is -1"),
    "beta": ({"beta": nan}, "beta is nan"),
    "smooth": ({"smooth": inf}, "smooth is inf"),
    "too few weights": ({"weight": [1, 1]}, r"weight has shape \(2,\), expected \(3,\)"),
    "a negative weight": ({"weight": [1, -1, 1]}, ": weight holds -1"),
    "tiny weights": (
        {"weight": [1e-30] * 3, "sample_weight": 1e-30},
        "weight times sample_weight averages",
    ),
    "weights for samples": ({"sample_weight": [1, 2]}, r"w\[:, None\]"),
}


@each_value
@cases_of(("options", "message"), REFUSED)
def test_bad_arguments(ops, options, message):
    x = logits((2, 2, 3))
    with pytest.raises(ValueError, match=rf"^{DICE}\(\).*{message}"):
        ops.softmax_dice_loss(
            x, **{"target": [[0, 1]] * 2} | options, return_grad=True, out=(None, x)
        )
    assert_same_bits(x, logits((2, 2, 3)))
