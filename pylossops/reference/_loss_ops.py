"""Paddle's and ONNX's softmax losses, whose gradients start from a saved result."""

from typing import Any

import numpy as np

from .._types import Array, ArrayLike, OutPair, Reduction
from ._bounds import Bound, Call, Exemption, bound_of, fast_exp, finite, training_bounds
from ._common import (
    Float64,
    as_float64,
    broadcast,
    reduce,
    reference_op,
    safe_divide,
    weighted,
    with_shape,
    write_out,
)
from ._labels import class_weights, mean_denominator, read_labels, row_factors
from ._softmax import SoftmaxBounds, classes_last, on_axis, row_sum, softmax_and_log, weighted_nll

__all__ = [
    "cross_entropy_with_softmax",
    "cross_entropy_with_softmax_grad",
    "softmax_cross_entropy_loss",
    "softmax_cross_entropy_loss_grad",
]


def _log_slope(q: Any, p: Float64) -> Any:
    """Of ``-q * log(p)``, where a target of 0 removes the pole."""
    return np.where((q == 0) & (p == 0), 0.0, -q / p)


@reference_op
def cross_entropy_with_softmax(
    logits: ArrayLike, label: ArrayLike, soft_label: bool = False, use_softmax: bool = True,
    numeric_stable_mode: bool = True, ignore_index: int | None = -100, axis: int = -1,
    *, out: OutPair | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]:  # fmt: skip
    x = as_float64(logits)
    rows = classes_last(x, axis)
    p, log_p = softmax_and_log(rows) if use_softmax else (rows.copy(), np.log(rows))
    if soft_label:
        q = classes_last(with_shape("label", label, x.shape), axis)
        loss = row_sum(weighted_nll(q, log_p, rows, rows) if use_softmax else weighted(q, -log_p))
    else:
        labels = read_labels("label", label, x, axis, ignore_index, validate)
        loss = labels.mask(labels.gather(-log_p))
    p, loss = write_out((np.moveaxis(p, -1, axis), np.moveaxis(loss, -1, axis)), out)
    return p, loss


def _paddle_target(call: Call, x: Float64) -> Any:
    if call.soft_label:
        return classes_last(call.array("label"), call.axis)
    return read_labels("label", call.label, x, call.axis, call.ignore_index, False).one_hot


@bound_of(cross_entropy_with_softmax, "the softmax", "the loss")
def _paddle_bounds(call: Call, want: Any) -> list[Bound]:
    x = call.array("logits")
    rows = classes_last(x, call.axis)
    if call.use_softmax:
        softmax = SoftmaxBounds(rows)
        of_p, of_log_p = softmax.of_p, softmax.of_log_p
    else:
        of_p, of_log_p = Bound(abs(rows)), Bound(abs(np.log(rows)))
    loss = (of_log_p * _paddle_target(call, x)).sum(-1)
    return [on_axis(each, call.axis) for each in (of_p, loss)]


@reference_op
def cross_entropy_with_softmax_grad(
    label: ArrayLike, softmax: ArrayLike, loss_grad: ArrayLike, soft_label: bool = False,
    use_softmax: bool = True, numeric_stable_mode: bool = True, ignore_index: int | None = -100,
    axis: int = -1,
    *, out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    y = as_float64(softmax)
    p = classes_last(y, axis)
    loss_shape = (*y.shape[:axis], 1, *y.shape[axis:][1:])
    g = classes_last(broadcast("loss_grad", loss_grad, loss_shape), axis)
    if soft_label:
        q = classes_last(with_shape("label", label, y.shape), axis)
        grad = g * (row_sum(q) * p - q if use_softmax else _log_slope(q, p))
    else:
        labels = read_labels("label", label, y, axis, ignore_index, validate)
        slope = p - labels.one_hot if use_softmax else _log_slope(1.0 * labels.one_hot, p)
        grad = labels.mask(g * slope)
    return write_out(np.moveaxis(grad, -1, axis), out)


@bound_of(cross_entropy_with_softmax_grad, "the gradient", main="softmax")
def _paddle_grad_bound(call: Call, want: Any) -> list[Bound]:
    y = call.array("softmax")
    p, q = abs(classes_last(y, call.axis)), abs(1.0 * _paddle_target(call, y))
    overflows: Any = False
    if not call.use_softmax:
        slope = Bound(finite(q / p))
        overflows = np.moveaxis(call.overflows(q / p), -1, call.axis)
    elif call.soft_label:
        slope = Bound(q).sum(-1) * p + Bound(q)
    else:
        slope = Bound(abs(p - q), textbook=p + q)
    upstream = call.array("loss_grad")
    exempt = {Exemption.INFINITE_UPSTREAM: np.isinf(upstream), Exemption.OVERFLOW: overflows}
    return [(on_axis(slope, call.axis) * upstream).unless(exempt)]


@reference_op
def softmax_cross_entropy_loss(
    scores: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None,
    reduction: Reduction = "mean", ignore_index: int | None = None,
    *, return_log_prob: bool = False, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array:  # fmt: skip
    x = as_float64(scores)
    last = classes_last(x, 1)
    _, log_p = softmax_and_log(last)
    rows = read_labels("labels", labels, x, 1, ignore_index, validate)
    w = rows.gather(class_weights("weights", weights, x.shape[1]))
    losses = rows.mask(weighted_nll(w, rows.gather(log_p), rows.gather(last), last))
    loss = reduce(losses[..., 0], reduction, mean_denominator(w + rows.bad, reduction, validate))
    return write_out((loss, np.moveaxis(log_p, -1, 1)) if return_log_prob else loss, out)


def _onnx_bounds(call: Call, x: Float64, of_log_p: Bound, slopes: Any = None) -> list[Bound]:
    """`slopes` bounds the gradient of an unweighted row, given its one-hot label."""
    rows = read_labels("labels", call.labels, x, 1, call.ignore_index, False)
    w = rows.gather(call.array("weights")) + rows.bad
    upstream = row_factors(call.array("out_grad"), w, call.reduction)
    derivatives = [slopes(rows.one_hot) * w] if slopes else []
    of_loss = (of_log_p * rows.one_hot).sum(-1) * w
    loss, *grad = training_bounds(call, 1.0 * rows.not_ignored, upstream, of_loss, derivatives, w)
    return [loss, *(on_axis(each, 1) for each in grad)]


@bound_of(softmax_cross_entropy_loss, "the loss", "log_prob")
def _onnx_loss_bounds(call: Call, want: Any) -> list[Bound]:
    x = call.array("scores")
    of_log_p = SoftmaxBounds(classes_last(x, 1)).of_log_p
    return [*_onnx_bounds(call, x, of_log_p), on_axis(of_log_p, 1)]


@reference_op
def softmax_cross_entropy_loss_grad(
    log_prob: ArrayLike, labels: ArrayLike, weights: ArrayLike | None, out_grad: ArrayLike,
    reduction: Reduction = "mean", ignore_index: int | None = None,
    *, out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    y = as_float64(log_prob)
    log_p = classes_last(y, 1)
    rows = read_labels("labels", labels, y, 1, ignore_index, validate)
    w = rows.gather(class_weights("weights", weights, y.shape[1]))
    slope = w * np.where(rows.one_hot, np.expm1(log_p), np.exp(log_p))
    grad = slope * row_factors(out_grad, log_p, reduction)
    denominator = mean_denominator(w + rows.bad, reduction, validate)
    grad = rows.mask(safe_divide(grad, denominator if reduction == "mean" else 1))
    return write_out(np.moveaxis(grad, -1, 1), out)


@bound_of(softmax_cross_entropy_loss_grad, "the gradient")
def _onnx_grad_bound(call: Call, want: Any) -> list[Bound]:
    y = call.array("log_prob")
    log_p = classes_last(y, 1)

    def slopes(one_hot: Any) -> Bound:
        size = np.where(one_hot, abs(np.expm1(log_p)), np.exp(log_p))
        return Bound(size, textbook=np.exp(log_p) * fast_exp(log_p) + one_hot)

    return _onnx_bounds(call, y, Bound(), slopes)[1:]
