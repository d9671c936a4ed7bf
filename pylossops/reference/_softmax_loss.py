"""Softmax and its cross-entropy losses. The helpers work with the classes on the last axis."""

from typing import Any, NamedTuple

import numpy as np

from .._types import Array, ArrayLike, OutPair, Reduction
from ._common import (
    Float64,
    as_float64,
    broadcast,
    holds_floats,
    on_host,
    reduce,
    reference_op,
    require,
    require_mean_weights,
    safe_divide,
    sample_weights,
    sigmoid,
    unless_masked,
    weighted,
    with_shape,
    write_out,
)

__all__ = [
    "cross_entropy",
    "cross_entropy_with_softmax",
    "cross_entropy_with_softmax_grad",
    "kl_div_with_logits",
    "log_softmax",
    "log_softmax_grad",
    "nll_loss",
    "softmax",
    "softmax_cross_entropy_loss",
    "softmax_cross_entropy_loss_grad",
    "softmax_grad",
]  # fmt: skip


def _rows(array: Float64, axis: int) -> Float64:
    """Classes last and contiguous, since only then does NumPy sum them pairwise."""
    require(-array.ndim <= axis < array.ndim, f"axis is {axis}, expected one of {array.ndim} axes")
    require(array.shape[axis] > 0, f"the shape is {array.shape}, expected at least one class")
    return np.ascontiguousarray(np.moveaxis(array, axis, -1))


def _row_sum(terms: Any) -> Any:
    return np.sum(terms, -1, keepdims=True)


def _softmax_and_log(x: Float64) -> tuple[Any, Any]:
    """The largest term is exactly 1, so the others are summed apart from it."""
    top = x.max(-1, keepdims=True)
    largest = np.arange(x.shape[-1]) == x.argmax(-1, keepdims=True)
    shifted = np.where(largest & (top > -np.inf), 0.0, x - top)
    others = _row_sum(np.where(largest, 0.0, np.exp(shifted)))
    return np.exp(shifted) / (1 + others), shifted - np.log1p(others)


def _weighted_nll(weight: Any, log_p: Any, x: Any, rows: Float64) -> Any:
    """``-weight * log_p`` for logits ``x`` of ``rows``, even where ``x - max`` overflows."""
    half_gap = rows.max(-1, keepdims=True) / 2 - x / 2
    overflowed = np.isinf(log_p) & np.isfinite(half_gap)
    return np.where(overflowed, 2 * (weight * half_gap), weighted(weight, -log_p))


def _log_slope(q: Any, p: Float64) -> Any:
    """Of ``-q * log(p)``, where a target of 0 removes the pole."""
    return np.where((q == 0) & (p == 0), 0.0, -q / p)


def _first(wrong: Any) -> tuple[int, ...]:
    return tuple(int(i) for i in np.argwhere(wrong)[0])


class _Labels(NamedTuple):
    one_hot: Any  # True at each row's class
    not_ignored: Any  # for each row
    bad: Any  # for each row, whether its label is neither ignored nor a class

    def gather(self, values: Any) -> Any:
        return _row_sum(np.where(self.one_hot, values, 0.0))

    def mask(self, values: Any) -> Any:
        return np.where(self.not_ignored, np.where(self.bad, np.nan, values), 0.0)


def _classify_labels(
    name: str, given: ArrayLike, classes: int, ignore_index: int | None, validate: bool,
    used: Any = True,
) -> tuple[Any, Any]:  # fmt: skip
    """For each label, whether it is not ignored, and whether it is also not certainly a class."""
    host = on_host(given)  # which widens a bfloat16 tensor
    dtype = "bfloat16" if str(getattr(given, "dtype", "")) == "torch.bfloat16" else host.dtype.name
    label, exact = as_float64(host), {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24}
    first = exact.get(dtype, classes)  # whole numbers beyond it are rounded
    rounded = (classes > first + 1) & (label >= first) & (label - label // first < classes)
    not_ignored = np.asarray(
        used & (rounded | (label != (np.nan if ignore_index is None else ignore_index)))
    )
    bad = not_ignored & (rounded | ~((label >= 0) & (label < classes) & (label == np.floor(label))))
    if validate and bad.any():
        at = _first(bad)
        advice = ": pass integers" if rounded[at] else ""
        raise ValueError(f"{name} is {label[at]:.17g} at position {at}, expected a class{advice}")
    return not_ignored, bad


def _labels(
    name: str, given: ArrayLike, x: Float64, axis: int, ignore_index: int | None, validate: bool,
    share: Float64 | None = None,
) -> _Labels:  # fmt: skip
    label = as_float64(given)
    before, after = x.shape[:axis], x.shape[axis:][1:]
    fits = label.shape in ((*before, *after), (*before, 1, *after))
    require(fits, f"{name} has shape {label.shape}, expected {(*before, *after)}")
    classes = np.arange(x.shape[axis])
    used = True if share is None else share.reshape(label.shape) != 0
    not_ignored, bad = _classify_labels(name, given, len(classes), ignore_index, validate, used)
    column = (*before, *after, 1)
    not_ignored, bad = np.reshape(not_ignored, column), np.reshape(bad, column)
    return _Labels(not_ignored & ~bad & (label.reshape(column) == classes), not_ignored, bad)


def _class_weights(name: str, given: ArrayLike | None, classes: int) -> Float64:
    return np.ones(classes) if given is None else with_shape(name, given, (classes,))


def _row_factors(out_grad: ArrayLike, rows: Float64, reduction: str) -> Float64:
    require(reduction in ("none", "sum", "mean"), f"reduction is {reduction!r}")
    shape = rows.shape[:-1] if reduction == "none" else ()
    return broadcast("out_grad", out_grad, shape)[..., None]


@reference_op
def softmax(
    x: ArrayLike, axis: int = -1, *, out: Array | None = None, device: str | None = None
) -> Array:
    p, _ = _softmax_and_log(_rows(as_float64(x), axis))
    return write_out(np.moveaxis(p, -1, axis), out)


@reference_op
def softmax_grad(
    y: ArrayLike, out_grad: ArrayLike, axis: int = -1,
    *, out: Array | None = None, device: str | None = None,
) -> Array:  # fmt: skip
    y = as_float64(y)
    p, g = _rows(y, axis), _rows(broadcast("out_grad", out_grad, y.shape), axis)
    return write_out(np.moveaxis(p * (g - _row_sum(g * p)), -1, axis), out)


@reference_op
def log_softmax(
    x: ArrayLike, axis: int = -1, *, out: Array | None = None, device: str | None = None
) -> Array:
    _, log_p = _softmax_and_log(_rows(as_float64(x), axis))
    return write_out(np.moveaxis(log_p, -1, axis), out)


@reference_op
def log_softmax_grad(
    y: ArrayLike, out_grad: ArrayLike, axis: int = -1,
    *, out: Array | None = None, device: str | None = None,
) -> Array:  # fmt: skip
    y = as_float64(y)
    log_p, g = _rows(y, axis), _rows(broadcast("out_grad", out_grad, y.shape), axis)
    return write_out(np.moveaxis(g - np.exp(log_p) * _row_sum(g), -1, axis), out)


@reference_op
def cross_entropy_with_softmax(
    logits: ArrayLike, label: ArrayLike, soft_label: bool = False, use_softmax: bool = True,
    numeric_stable_mode: bool = True, ignore_index: int | None = -100, axis: int = -1,
    *, out: OutPair | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]:  # fmt: skip
    x = as_float64(logits)
    rows = _rows(x, axis)
    p, log_p = _softmax_and_log(rows) if use_softmax else (rows.copy(), np.log(rows))
    if soft_label:
        q = _rows(with_shape("label", label, x.shape), axis)
        loss = _row_sum(_weighted_nll(q, log_p, rows, rows) if use_softmax else weighted(q, -log_p))
    else:
        labels = _labels("label", label, x, axis, ignore_index, validate)
        loss = labels.mask(labels.gather(-log_p))
    p, loss = write_out((np.moveaxis(p, -1, axis), np.moveaxis(loss, -1, axis)), out)
    return p, loss


@reference_op
def cross_entropy_with_softmax_grad(
    label: ArrayLike, softmax: ArrayLike, loss_grad: ArrayLike, soft_label: bool = False,
    use_softmax: bool = True, numeric_stable_mode: bool = True, ignore_index: int | None = -100,
    axis: int = -1,
    *, out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    y = as_float64(softmax)
    p = _rows(y, axis)
    loss_shape = (*y.shape[:axis], 1, *y.shape[axis:][1:])
    g = _rows(broadcast("loss_grad", loss_grad, loss_shape), axis)
    if soft_label:
        q = _rows(with_shape("label", label, y.shape), axis)
        grad = g * (_row_sum(q) * p - q if use_softmax else _log_slope(q, p))
    else:
        labels = _labels("label", label, y, axis, ignore_index, validate)
        slope = p - labels.one_hot if use_softmax else _log_slope(1.0 * labels.one_hot, p)
        grad = labels.mask(g * slope)
    return write_out(np.moveaxis(grad, -1, axis), out)


@reference_op
def softmax_cross_entropy_loss(
    scores: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None,
    reduction: Reduction = "mean", ignore_index: int | None = None,
    *, return_log_prob: bool = False, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array:  # fmt: skip
    x = as_float64(scores)
    last = _rows(x, 1)
    _, log_p = _softmax_and_log(last)
    rows = _labels("labels", labels, x, 1, ignore_index, validate)
    w = rows.gather(_class_weights("weights", weights, x.shape[1]))
    losses = rows.mask(_weighted_nll(w, rows.gather(log_p), rows.gather(last), last))
    loss = reduce(losses[..., 0], reduction, np.sum(w + rows.bad))
    return write_out((loss, np.moveaxis(log_p, -1, 1)) if return_log_prob else loss, out)


@reference_op
def softmax_cross_entropy_loss_grad(
    log_prob: ArrayLike, labels: ArrayLike, weights: ArrayLike | None, out_grad: ArrayLike,
    reduction: Reduction = "mean", ignore_index: int | None = None,
    *, out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    y = as_float64(log_prob)
    log_p = _rows(y, 1)
    rows = _labels("labels", labels, y, 1, ignore_index, validate)
    w = rows.gather(_class_weights("weights", weights, y.shape[1]))
    slope = w * np.where(rows.one_hot, np.expm1(log_p), np.exp(log_p))
    grad = slope * _row_factors(out_grad, log_p, reduction)
    grad = rows.mask(safe_divide(grad, np.sum(w + rows.bad) if reduction == "mean" else 1))
    return write_out(np.moveaxis(grad, -1, 1), out)


def _require_probabilities(q: Float64, used: Any, validate: bool) -> None:
    require(q.shape[-1] > 1, "target holds probabilities of one class, expected two or more")
    total = q.sum(-1)
    right = ~used | ((q >= 0).all(-1) & (total <= 1.05))
    if validate and not right.all():
        at = _first(~right)
        found = f"that is not probabilities: it sums to {total[at]:.7g}"
        raise ValueError(f"target has a row at position {at} {found}")


def _row_shares(sample_weight: ArrayLike | None, rows: Float64) -> Float64:
    return sample_weights(sample_weight, rows.shape[:-1])[..., None]


def _unlabelled(share: Float64) -> _Labels:
    return _Labels(one_hot=False, not_ignored=share != 0, bad=False)


def _training_results(
    rows: _Labels, share: Float64, counts: Any, losses: Any, derivatives: list[Any],
    axis: int, reduction: str, out_grad: ArrayLike | None, validate: bool, is_flat: Any = False,
) -> Any:  # fmt: skip
    """The loss, with any derivatives. A row adds ``share * counts`` to a mean's denominator.

    Where the loss ``is_flat``, a derivative is 0 whatever its factor holds.
    """
    require_mean_weights(np.where(rows.not_ignored, share, 0.0), reduction, validate)
    denominator = np.sum(np.where(rows.not_ignored, share * counts, 0.0))
    loss = reduce(rows.mask(share * losses)[..., 0], reduction, denominator)
    upstream = _row_factors(out_grad, share, reduction)
    divisor = denominator if reduction == "mean" else 1
    scaled = (safe_divide(share * upstream * each, divisor) for each in derivatives)
    masked = (unless_masked(upstream, rows.mask(np.where(is_flat, 0.0, each))) for each in scaled)
    return (loss, *(np.moveaxis(each, -1, axis) for each in masked)) if derivatives else loss


def _capped(x: Float64, softcap: float | None) -> tuple[Any, Any]:
    """The logits under a soft cap, and their slope."""
    if softcap is None:
        return x, 1.0
    require(0 < softcap < np.inf, f"softcap is {softcap}, expected a finite number above 0")
    t = x / softcap
    return np.where(x == -np.inf, x, softcap * np.tanh(t)), 4 * sigmoid(2 * t) * sigmoid(-2 * t)


@reference_op
def cross_entropy(
    logits: ArrayLike, target: ArrayLike,
    *, weight: ArrayLike | None = None, ignore_index: int | None = -100,
    label_smoothing: float = 0.0, softcap: float | None = None, z_loss: float = 0.0, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    x, z = as_float64(logits), as_float64(target)
    last, cap_slope = _capped(_rows(x, axis), softcap)
    p, log_p = _softmax_and_log(last)
    w, share = _class_weights("weight", weight, x.shape[axis]), _row_shares(sample_weight, last)
    require(0 <= label_smoothing <= 1, f"label_smoothing is {label_smoothing}, expected 0 to 1")
    require(0 <= z_loss < np.inf, f"z_loss is {z_loss}, expected a finite number of at least 0")
    is_plain = softcap is None and z_loss == 0
    require(is_plain or not return_hess, "return_hess is True, expected no softcap or z_loss")
    if z.shape == x.shape and (holds_floats(target) or len(w) > 1):
        q, rows, counts = _rows(z, axis), _unlabelled(share), 1.0
        _require_probabilities(q, rows.not_ignored[..., 0], validate)
    else:
        rows = _labels("target", target, x, axis, ignore_index, validate, share)
        q, counts = rows.one_hot, rows.gather(w) + rows.bad
        if label_smoothing == 0:  # a row reads its own class's weight alone
            w = np.where(q, w, 0.0)
    weighted_q = weighted((1 - label_smoothing) * q + label_smoothing / x.shape[axis], w)
    losses = _row_sum(_weighted_nll(weighted_q, log_p, last, last))
    # At the label, sum(weighted_q) * p - weighted_q would cancel when p is nearly 1.
    at_label = weighted_q * np.expm1(log_p) + _row_sum(np.where(rows.one_hot, 0.0, weighted_q)) * p
    slope = np.where(rows.one_hot, at_label, _row_sum(weighted_q) * p - weighted_q)
    if z_loss:
        log_sum = last.max(-1, keepdims=True) - log_p.max(-1, keepdims=True)
        losses = losses + z_loss * log_sum * log_sum
        slope = slope + weighted(p, 2 * z_loss * log_sum)
    derivatives = [slope * cap_slope] if return_grad or return_hess else []
    if return_hess:
        derivatives.append(_row_sum(weighted_q) * p * abs(np.expm1(log_p)))
    results = _training_results(
        rows, share, counts, losses, derivatives, axis, reduction, out_grad, validate
    )
    return write_out(results, out)


@reference_op
def nll_loss(
    log_probs: ArrayLike, target: ArrayLike,
    *, weight: ArrayLike | None = None, ignore_index: int | None = -100, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    x = as_float64(log_probs)
    last = _rows(x, axis)
    share = _row_shares(sample_weight, last)
    rows = _labels("target", target, x, axis, ignore_index, validate, share)
    w = rows.gather(_class_weights("weight", weight, x.shape[axis]))
    losses = weighted(w, -rows.gather(last))
    derivatives = [np.where(np.isnan(losses), np.nan, -w)] if return_grad else []
    is_flat = ~rows.one_hot & ~np.isnan(losses)
    results = _training_results(
        rows, share, w + rows.bad, losses, derivatives, axis, reduction, out_grad, validate, is_flat
    )
    return write_out(results, out)


def _softened(x: Float64, temperature: float) -> tuple[Any, Any]:
    """The softmax of ``x / temperature``, and ``temperature / 2`` times its log, which is finite.

    The maximum goes first, so that the division does not round a large offset.
    """
    top = x.max(-1, keepdims=True)
    half_gap = np.where((x == top) & (top == np.inf), top, x / 2 - top / 2)
    p, log_p = _softmax_and_log(half_gap / temperature * 2)
    return p, np.where(np.isinf(log_p), half_gap, temperature / 2 * log_p)


@reference_op
def kl_div_with_logits(
    logits: ArrayLike, teacher_logits: ArrayLike,
    *, temperature: float = 1.0, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    x = as_float64(logits)
    teacher = with_shape("teacher_logits", teacher_logits, x.shape)
    in_range = 0 < temperature < np.inf
    require(in_range, f"temperature is {temperature}, expected a finite number above 0")
    (p, of_p), (q, of_q) = (_softened(_rows(each, axis), temperature) for each in (x, teacher))
    share = _row_shares(sample_weight, p)
    terms = np.where(q == 0, 0.0, q * (of_q - of_p))
    losses = 2 * (temperature * np.maximum(_row_sum(terms), 0.0))
    rows, derivatives = _unlabelled(share), [temperature * (p - q)] if return_grad else []
    results = _training_results(
        rows, share, 1.0, losses, derivatives, axis, reduction, out_grad, validate
    )
    return write_out(results, out)
