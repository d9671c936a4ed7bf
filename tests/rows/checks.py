"""Holds each softmax function to its documented bound, and makes the data for that."""

import functools

import numpy as np
import pytest

from pylossops import reference
from tests.support import assert_accurate, compute_type, inf, nan

REDUCTIONS = ["none", "sum", "mean"]
every_reduction = pytest.mark.parametrize("reduction", REDUCTIONS)


class Through:
    """Stands for `ops`, and sends each call to `call(name, *arguments, **options)`."""

    def __init__(self, call):
        self.call = call

    def __getattr__(self, name):
        return functools.partial(self.call, name)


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


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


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


def logits(shape, dtype="f4", deviation=3):
    return np.random.default_rng(0).normal(0, deviation, shape).astype(dtype)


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


def labels_for(x, axis=-1, ignored=0.0):
    rng = np.random.default_rng(1)
    shape = np.delete(x.shape, axis)
    return np.where(rng.random(shape) < ignored, -100, rng.integers(0, x.shape[axis], shape))


def probabilities_for(x, axis=-1):
    """Masked classes get none."""
    q = np.random.default_rng(2).uniform(0.01, 1, x.shape) ** 2 * (x.astype("f8") != -np.inf)
    q = np.where(q.any(axis, keepdims=True), q, 1.0)
    return (q / q.sum(axis, keepdims=True)).astype(x.dtype)


def factors(shape, dtype, seed=3):
    return np.random.default_rng(seed).uniform(0.5, 2, shape).astype(dtype)


def bound(x, axis=-1):
    """8 ULP, and twice the spread of the row's finite logits, with the class axis kept."""
    limit = 709 if x.itemsize == 8 else 88
    x = x.astype("f8")
    finite = {"axis": axis, "keepdims": True, "where": np.isfinite(x)}
    with np.errstate(over="ignore"):
        spread = x.max(initial=-np.inf, **finite) - x.min(initial=np.inf, **finite)
    return 8 + 2 * np.clip(spread, 0, limit)


def loss_bound(x, axis, reduction):
    return bound(x, axis).squeeze(axis) if reduction == "none" else bound(x, axis).max(initial=8)


def total(array, axis):
    return array.astype("f8").sum(axis, keepdims=True)


def compare(ops, name, arguments, options, *bounds):
    """One call against the reference. Each bound is a result's dtype, ULP and, if any, scale."""
    got, want = (as_tuple(getattr(f, name)(*arguments, **options)) for f in (ops, reference))
    for result, wanted, (dtype, ulps, *scale) in zip(got, want, bounds, strict=True):
        assert result.dtype == dtype, name
        assert_accurate(result, wanted, ulps, np.nan_to_num(scale[0]) if scale else None)
    return want


def softmax_grad_terms(y, g, axis=-1):
    p, size = y.astype("f8"), abs(g.astype("f8"))
    return p * (size + total(size * p, axis))


def log_softmax_grad_terms(y, g, axis=-1):
    size = abs(g.astype("f8"))
    return size + np.exp(y.astype("f8")) * total(size, axis)


def check_softmax(ops, x, axis=-1):
    g = np.random.default_rng(4).normal(size=x.shape).astype(x.dtype)

    y = compare(ops, "softmax", (x, axis), {}, (x.dtype, bound(x, axis)))[0].astype(x.dtype)
    terms = softmax_grad_terms(y, g, axis)
    compare(ops, "softmax_grad", (y, g, axis), {}, (x.dtype, 8, terms))

    y = compare(ops, "log_softmax", (x, axis), {}, (x.dtype, bound(x, axis)))[0].astype(x.dtype)
    terms = log_softmax_grad_terms(y, g, axis)
    compare(ops, "log_softmax_grad", (y, g, axis), {}, (x.dtype, 8, terms))


def check_paddle(ops, x, label, axis=-1, soft_label=False, use_softmax=True, **options):
    options |= {"axis": axis, "soft_label": soft_label, "use_softmax": use_softmax}
    each = (x.dtype, bound(x, axis) if use_softmax else 8)
    p, loss = compare(ops, "cross_entropy_with_softmax", (x, label), options, each, each)
    y, g = p.astype(x.dtype), factors(loss.shape, x.dtype)
    each = (x.dtype, 8)
    if soft_label and use_softmax:
        each += (g.astype("f8") * (total(label, axis) * y.astype("f8") + label.astype("f8")),)
    compare(ops, "cross_entropy_with_softmax_grad", (label, y, g), options, each)


def check_onnx(ops, x, labels, weights=None, reduction="mean", ignore_index=-100):
    name, arguments = "softmax_cross_entropy_loss", (x, labels, weights, reduction, ignore_index)
    bounds = (x.dtype, loss_bound(x, 1, reduction)), (x.dtype, bound(x, 1))
    compare(ops, name, arguments, {}, bounds[0])
    loss, log_prob = compare(ops, name, arguments, {"return_log_prob": True}, *bounds)
    y, g = log_prob.astype(x.dtype), factors(loss.shape, x.dtype)
    compare(ops, f"{name}_grad", (y, labels, weights, g, reduction, ignore_index), {}, (x.dtype, 8))


def gradient_terms(x, target, axis, reduction, options):
    """The summed magnitudes of the two terms of cross_entropy's gradient."""
    p = np.moveaxis(reference.softmax(x, axis), axis, -1)
    classes, smoothing = p.shape[-1], options.get("label_smoothing", 0)
    weight, out_grad = (options.get(name) for name in ("weight", "out_grad"))
    weight, out_grad = (np.asarray(1 if a is None else a).astype("f8") for a in (weight, out_grad))
    if target.shape == x.shape and target.dtype.kind not in "biu":
        q, kept, count = np.moveaxis(target, axis, -1).astype("f8"), True, p.size / classes
    else:
        target = target.reshape(*p.shape[:-1], 1)
        kept = target != options.get("ignore_index", -100)
        q = kept & (target == np.arange(classes))
        count = np.sum(q * weight)
    shares = weight * ((1 - smoothing) * q + smoothing / classes)
    terms = kept * out_grad[..., None] * (total(shares, -1) * p + shares)
    return np.moveaxis(terms / count if reduction == "mean" and count else terms, -1, axis)


def check_training(ops, x, target, axis=-1, reduction="mean", loss_alone=False, **options):
    loss = (compute_type(x.dtype), loss_bound(x, axis, reduction))
    grad = (x.dtype, bound(x, axis))
    if options.get("label_smoothing") or (target.shape == x.shape and target.dtype == x.dtype):
        grad += (gradient_terms(x, target, axis, reduction, options),)
    options |= {"axis": axis, "reduction": reduction}
    compare(ops, "cross_entropy", (x, target), {**options, "return_grad": True}, loss, grad)
    if loss_alone:
        compare(ops, "cross_entropy", (x, target), {**options, "out_grad": None}, loss)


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
