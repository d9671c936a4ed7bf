"""The training losses over rows of classes."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._types import Array, ArrayLike, Reduction
from ._bounds import (
    TRAINING_RESULTS,
    Bound,
    Call,
    Exemption,
    bound_of,
    finite,
    summing,
    training_bounds,
)
from ._common import (
    Float64,
    as_float64,
    holds_floats,
    reduce,
    reference_op,
    require,
    require_mean_weights,
    safe_divide,
    sample_weights,
    sigmoid,
    unless_masked,
    weighted,
    write_out,
)
from ._labels import (
    Labels,
    class_weights,
    first_position,
    mean_denominator,
    read_labels,
    row_factors,
)
from ._softmax import (
    GIVEN,
    LogitErrors,
    SoftmaxBounds,
    classes_last,
    on_axis,
    row_sum,
    softmax_and_log,
    weighted_nll,
)

__all__ = ["cross_entropy", "nll_loss"]


def _require_probabilities(q: Float64, used: Any, validate: bool) -> None:
    require(q.shape[-1] > 1, "target holds probabilities of one class, expected two or more")
    total = q.sum(-1)
    right = ~used | ((q >= 0).all(-1) & (total <= 1.05))
    if validate and not right.all():
        at = first_position(~right)
        found = f"that is not probabilities: it sums to {total[at]:.7g}"
        raise ValueError(f"target has a row at position {at} {found}")


def row_shares(sample_weight: ArrayLike | None, rows: Float64) -> Float64:
    return sample_weights(sample_weight, rows.shape[:-1])[..., None]


def unlabelled(share: Float64) -> Labels:
    return Labels(one_hot=False, not_ignored=share != 0, bad=False)


def training_results(
    rows: Labels, share: Float64, counts: Any, losses: Any, derivatives: list[Any],
    axis: int, reduction: str, out_grad: ArrayLike | None, validate: bool, is_flat: Any = False,
) -> Any:  # fmt: skip
    """The loss, with any derivatives. A row adds ``share * counts`` to a mean's denominator.

    Where the loss ``is_flat``, a derivative is 0 whatever its factor holds.
    """
    require_mean_weights(np.where(rows.not_ignored, share, 0.0), reduction, validate)
    terms = np.where(rows.not_ignored, share * counts, 0.0)
    denominator = mean_denominator(terms, reduction, validate)
    loss = reduce(rows.mask(share * losses)[..., 0], reduction, denominator)
    upstream = row_factors(out_grad, share, reduction)
    divisor = denominator if reduction == "mean" else 1
    scaled = (safe_divide(share * upstream * each, divisor) for each in derivatives)
    masked = (unless_masked(upstream, rows.mask(np.where(is_flat, 0.0, each))) for each in scaled)
    return (loss, *(np.moveaxis(each, -1, axis) for each in masked)) if derivatives else loss


def row_bounds(
    call: Call, rows: Labels, share: Float64, counts: Any, loss: Bound, derivatives: list[Bound]
) -> list[Bound]:
    """As `training_results`, for the bounds."""
    upstream = row_factors(call.array("out_grad"), share, call.reduction)
    share, axis = np.where(rows.not_ignored, share, 0.0), call.arguments.get("axis", -1)
    loss, *derivatives = training_bounds(call, share, upstream, loss, derivatives, counts)
    return [loss, *(on_axis(each, axis) for each in derivatives)]


def capped(x: Float64, softcap: float | None) -> tuple[Any, Any]:
    """The logits under a soft cap, and their slope."""
    if softcap is None:
        return x, 1.0
    require(0 < softcap < np.inf, f"softcap is {softcap}, expected a finite number above 0")
    t = x / softcap
    return np.where(x == -np.inf, x, softcap * np.tanh(t)), 4 * sigmoid(2 * t) * sigmoid(-2 * t)


def through_cap(grad: Bound, x: Float64, softcap: float | None, computed: LogitErrors) -> Bound:
    """The slope's exponential has the rounded argument ``2 * x / softcap``."""
    if not softcap:
        return grad
    slope: Float64 = capped(x, softcap)[1]
    more = 4 * np.fmin(abs(x) / softcap, 375) + 4 * computed.strict / softcap
    usual = np.fmax(grad.textbook, grad.size) * slope + 2 * grad.size  # 1 - tanh**2
    return replace(grad * slope, ulps=grad.ulps + more, textbook=usual)


def _read_target(
    target: ArrayLike, x: Float64, w: Any, share: Float64, ignore_index: int | None,
    smoothing: float, axis: int, validate: bool,
) -> tuple[Any, Labels, Any]:  # fmt: skip
    """The smoothed and weighted target, its rows, and what each adds to a mean's denominator."""
    z = as_float64(target)
    if z.shape == x.shape and (holds_floats(target) or len(w) > 1):
        q, rows, counts = classes_last(z, axis), unlabelled(share), 1.0
        _require_probabilities(q, rows.not_ignored[..., 0], validate)
    else:
        rows = read_labels("target", target, x, axis, ignore_index, validate, share)
        q, counts = rows.one_hot, rows.gather(w) + rows.bad
        if smoothing == 0:  # a row reads its own class's weight alone
            w = np.where(q, w, 0.0)
    return weighted((1 - smoothing) * q + smoothing / x.shape[axis], w), rows, counts


@reference_op
def cross_entropy(
    logits: ArrayLike, target: ArrayLike,
    *, weight: ArrayLike | None = None, ignore_index: int | None = -100,
    label_smoothing: float = 0.0, softcap: float | None = None, z_loss: float = 0.0, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    x = as_float64(logits)
    last, cap_slope = capped(classes_last(x, axis), softcap)
    p, log_p = softmax_and_log(last)
    w, share = class_weights("weight", weight, x.shape[axis]), row_shares(sample_weight, last)
    require(0 <= label_smoothing <= 1, f"label_smoothing is {label_smoothing}, expected 0 to 1")
    require(0 <= z_loss < np.inf, f"z_loss is {z_loss}, expected a finite number of at least 0")
    is_plain = softcap is None and z_loss == 0
    require(is_plain or not return_hess, "return_hess is True, expected no softcap or z_loss")
    weighted_q, rows, counts = _read_target(
        target, x, w, share, ignore_index, label_smoothing, axis, validate
    )
    losses = row_sum(weighted_nll(weighted_q, log_p, last, last))
    # At the label, sum(weighted_q) * p - weighted_q would cancel when p is nearly 1.
    at_label = weighted_q * np.expm1(log_p) + row_sum(np.where(rows.one_hot, 0.0, weighted_q)) * p
    slope = np.where(rows.one_hot, at_label, row_sum(weighted_q) * p - weighted_q)
    if z_loss:
        log_sum = last.max(-1, keepdims=True) - log_p.max(-1, keepdims=True)
        losses = losses + z_loss * log_sum * log_sum
        slope = slope + weighted(p, 2 * z_loss * log_sum)
    derivatives = [slope * cap_slope] if return_grad or return_hess else []
    if return_hess:
        derivatives.append(row_sum(weighted_q) * p * abs(np.expm1(log_p)))
    results = training_results(
        rows, share, counts, losses, derivatives, axis, reduction, out_grad, validate
    )
    return write_out(results, out)


def cross_entropy_bounds(
    call: Call, x: Float64, target: ArrayLike, computed: LogitErrors = GIVEN
) -> list[Bound]:
    axis, cap = call.arguments.get("axis", -1), call.softcap
    given = classes_last(x, axis)
    last = capped(given, cap)[0]
    softmax = SoftmaxBounds(last, cap or 0, computed)
    w, share = (
        class_weights("weight", call.weight, x.shape[axis]),
        row_shares(call.sample_weight, last),
    )
    q, rows, counts = _read_target(
        target, x, w, share, call.ignore_index, call.label_smoothing, axis, False
    )
    whole = Bound(abs(q)).sum(-1)
    of_p = replace(softmax.of_p, textbook=softmax.of_p.textbook + softmax.p * summing(len(w)))
    loss, grad = (softmax.of_log_p * q).sum(-1), of_p * whole.size + Bound(abs(q))
    if rows.one_hot is not False and call.label_smoothing == 0 and call.z_loss == 0:
        at_label = replace(softmax.of_rest, textbook=softmax.of_rest.textbook + 1)
        grad = (at_label * rows.one_hot + softmax.of_p * ~rows.one_hot) * whole.size
    if call.z_loss:
        size = finite(abs(last.max(-1, keepdims=True))) - softmax.log_p.max(-1, keepdims=True)
        size = size + bool(cap or computed is not GIVEN)  # its error is then an absolute one
        log_sum = Bound(size, softmax.of_log_p.ulps.max(-1, keepdims=True), softmax.log_sum_terms)
        loss += replace(log_sum, textbook=2 * log_sum.textbook) * (call.z_loss * size)
        loss = loss.unless({Exemption.OVERFLOW: call.overflows(call.z_loss * size * size)})
        grad += (softmax.of_p * size + Bound(textbook=softmax.p * log_sum.textbook)) * (
            2 * call.z_loss
        )
        grad = grad.unless({Exemption.OVERFLOW: call.overflows(loss.size) | np.isinf(loss.size)})
    grad = through_cap(grad, given, cap, computed)
    ulps = softmax.of_p.ulps + softmax.of_rest.ulps - softmax.ulps
    hess = Bound(softmax.p * softmax.of_rest.size, ulps, of_p.textbook) * whole.size
    return row_bounds(call, rows, share, counts, loss, [grad, hess])


@bound_of(cross_entropy, *TRAINING_RESULTS)
def _cross_entropy_bounds(call: Call, want: Any) -> list[Bound]:
    return cross_entropy_bounds(call, call.array("logits"), call.target)


@reference_op
def nll_loss(
    log_probs: ArrayLike, target: ArrayLike,
    *, weight: ArrayLike | None = None, ignore_index: int | None = -100, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    x = as_float64(log_probs)
    last = classes_last(x, axis)
    share = row_shares(sample_weight, last)
    rows = read_labels("target", target, x, axis, ignore_index, validate, share)
    w = rows.gather(class_weights("weight", weight, x.shape[axis]))
    losses = weighted(w, -rows.gather(last))
    derivatives = [np.where(np.isnan(losses), np.nan, -w)] if return_grad else []
    is_flat = ~rows.one_hot & ~np.isnan(losses)
    results = training_results(
        rows, share, w + rows.bad, losses, derivatives, axis, reduction, out_grad, validate, is_flat
    )
    return write_out(results, out)


@bound_of(nll_loss, *TRAINING_RESULTS)
def _nll_bounds(call: Call, want: Any) -> list[Bound]:
    x = call.array("log_probs")
    last = classes_last(x, call.axis)
    share = row_shares(call.sample_weight, last)
    rows = read_labels("target", call.target, x, call.axis, call.ignore_index, False, share)
    w = rows.gather(call.array("weight")) + rows.bad
    loss, grad = Bound(abs(rows.gather(last))) * w, Bound(1.0 * rows.one_hot) * w
    return row_bounds(call, rows, share, w, loss, [grad])
