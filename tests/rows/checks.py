"""Holds each softmax function to its documented bound, and makes the data for that."""

import numpy as np
import pytest

from tests.oracle import assert_all_expected, check_call, expected_of
from tests.support import compute_type, inf, nan
from tools.accuracy.row_inputs import factors, labels_for, logits, probabilities_for

# Each function that takes labels, with classes on axis 1: the labels' name, and a call that
# writes the full-size result to `out`.
WITH_LABELS = {
    "cross_entropy": (
        "target",
        lambda f, x, labels, out, **k: f(x, labels, axis=1, return_grad=True, out=(None, out), **k),
    ),
    "cross_entropy_with_softmax": (
        "label",
        lambda f, x, labels, out, **k: f(x, labels, axis=1, out=(out, None), **k),
    ),
    "cross_entropy_with_softmax_grad": (
        "label",
        lambda f, x, labels, out, **k: f(labels, x, 1.0, axis=1, out=out, **k),
    ),
    "softmax_cross_entropy_loss": (
        "labels",
        lambda f, x, labels, out, **k: f(x, labels, return_log_prob=True, out=(None, out), **k),
    ),
    "softmax_cross_entropy_loss_grad": (
        "labels",
        lambda f, x, labels, out, **k: f(x, labels, None, 1.0, out=out, **k),
    ),
}
every_function_with_labels = pytest.mark.parametrize("name", WITH_LABELS)


def fused(ops, x, target, **options):
    return ops.cross_entropy(x, target, return_grad=True, **options)


def onnx_pair(ops, x, labels, weight=None, reduction="mean", ignore_index=-100, out_grad=1.0):
    options = {"reduction": reduction, "ignore_index": ignore_index}
    loss, log_prob = ops.softmax_cross_entropy_loss(
        x, labels, weight, return_log_prob=True, **options
    )
    return loss, ops.softmax_cross_entropy_loss_grad(log_prob, labels, weight, out_grad, **options)


def paddle_pair(ops, x, label, loss_grad=1.0, **options):
    p, loss = ops.cross_entropy_with_softmax(x, label, **options)
    return loss, ops.cross_entropy_with_softmax_grad(label, p, loss_grad, **options)


def special_rows(classes, dtype):
    rows = []
    for at in (0, classes // 2, classes - 1):
        x = logits((6, classes), dtype)
        other = (at + classes // 3) % classes
        x[0, at] = inf
        x[1, at] = nan
        x[2, [at, other]] = inf
        x[3, np.arange(classes) != at] = -inf
        x[4, max(0, at - classes // 3) : at + classes // 3] = -inf
        x[5], x[5, at] = -inf, nan if at else -inf
        rows.append(x)
    return np.concatenate(rows)


def check_softmax(ops, x, axis=-1):
    g = np.random.default_rng(4).normal(size=x.shape).astype(x.dtype)
    for name in ("softmax", "log_softmax"):
        (y,) = check_call(ops, name, x, axis)
        check_call(ops, f"{name}_grad", y.astype(x.dtype), g, axis)


def check_paddle(ops, x, label, axis=-1, **options):
    p, loss = check_call(ops, "cross_entropy_with_softmax", x, label, axis=axis, **options)
    y, g = p.astype(x.dtype), factors(loss.shape, x.dtype)
    check_call(ops, "cross_entropy_with_softmax_grad", label, y, g, axis=axis, **options)


def check_onnx(ops, x, labels, weights=None, reduction="mean", ignore_index=-100):
    name, arguments = "softmax_cross_entropy_loss", (x, labels, weights, reduction, ignore_index)
    check_call(ops, name, *arguments)
    loss, log_prob = check_call(ops, name, *arguments, return_log_prob=True)
    y, g = log_prob.astype(x.dtype), factors(loss.shape, x.dtype)
    check_call(ops, f"{name}_grad", y, labels, weights, g, reduction, ignore_index)


def check_training(ops, x, target, axis=-1, reduction="mean", loss_alone=False, **options):
    options |= {"axis": axis, "reduction": reduction}
    expected = expected_of("cross_entropy", x, target, return_grad=True, **options)
    assert_all_expected(fused(ops, x, target, **options), "cross_entropy", expected)
    if loss_alone:
        loss = ops.cross_entropy(x, target, **options | {"out_grad": None})
        assert_all_expected(loss, "cross_entropy", expected[:1])


def check_family(ops, x, axis=-1):
    """Every function, on each kind of label."""
    labels, q = labels_for(x, axis, ignored=0.15), probabilities_for(x, axis)
    weight = factors(x.shape[axis], compute_type(x.dtype))
    each_row = {"reduction": "none", "out_grad": factors(labels.shape, weight.dtype, seed=5)}
    check_softmax(ops, x, axis)
    check_paddle(ops, x, labels, axis)
    check_paddle(ops, x, q, axis, soft_label=True)
    if x.ndim > 1:
        check_onnx(ops, np.moveaxis(x, axis, 1), labels, weight, "none")
    check_training(ops, x, labels, axis, loss_alone=True)
    check_training(ops, x, labels, axis, weight=weight, label_smoothing=0.125, **each_row)
    if x.shape[axis] > 1:
        check_training(ops, x, q, axis, weight=weight, **each_row)
