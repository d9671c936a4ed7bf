"""Connectionist temporal classification, as the forward and backward recursions on logarithms.

These run in long double, since the gradient's error grows with the size of the logarithms.
"""

from typing import Any

import numpy as np

from .._types import Array, ArrayLike, Reduction
from ._bounds import TRAINING_RESULTS, Bound, Call, Exemption, bound_of, finite, training_bounds
from ._common import (
    as_float64,
    broadcast,
    reduce,
    reference_op,
    require,
    require_mean_weights,
    safe_divide,
    sample_weights,
    unless_masked,
    write_out,
)
from ._labels import classify_labels
from ._softmax import softmax_and_log

__all__ = ["ctc_loss"]


def _refuse(name: str, values: Any, bad: Any, expected: str) -> None:
    for at in np.argwhere(bad)[:1].tolist():
        found = f"{values[tuple(at)]:.17g} at position {tuple(at)}"
        raise ValueError(f"{name} is {found}, expected {expected}")


def _lengths(name: str, given: ArrayLike, count: int, most: int, checked: Any) -> Any:
    """A length for each sequence, with -1 for a bad one."""
    lengths = as_float64(given)
    require(
        lengths.shape in ((), (count,)), f"{name} has shape {lengths.shape}, expected {(count,)}"
    )
    lengths = np.broadcast_to(lengths, count)
    good = (lengths >= 0) & (lengths <= most) & (lengths == np.floor(lengths))
    _refuse(name, lengths, checked & ~good, f"a whole number from 0 to {most}")
    return np.where(good, lengths, -1).astype(int)


def _unpadded(labels: Any) -> Any:
    """The length of each target without the negative entries at its end."""
    return np.asarray(labels.shape[-1] - np.cumprod(labels[..., ::-1] < 0, -1).sum(-1))


def _spans(labels: Any, given: ArrayLike | None, count: int, checked: Any) -> tuple[Any, Any]:
    """Where each padded target starts among the flattened labels, and its length."""
    width = labels.shape[-1]
    if given is None:
        given = _unpadded(labels)
    return width * np.arange(count), _lengths("target_lengths", given, count, width, checked)


def _joined_spans(size: int, given: ArrayLike, count: int, validate: bool) -> tuple[Any, Any]:
    """The same for targets that lie end to end, where a bad length hides all later starts."""
    lengths = _lengths("target_lengths", given, count, size, validate)
    adds_up = not validate or lengths.sum() == size
    require(adds_up, f"target_lengths adds up to {lengths.sum()}, expected {size}")
    ends = np.cumsum(lengths)
    return ends - lengths, np.where(np.cumsum((lengths < 0) | (ends > size)), -1, lengths)


def _arrivals(scores: Any, states: Any) -> Any:
    """For each frame and one more, the log-probability of reaching each state before it emits."""
    may_skip = np.flatnonzero(states[2:] != states[:-2]) + 2  # the blank between two labels
    table = np.full((len(scores) + 1, len(states)), -np.inf, np.longdouble)
    table[0, :2] = 0
    for frame, score in enumerate(scores):
        before, after = table[frame] + score, table[frame + 1]
        after[0], after[1:] = before[0], np.logaddexp(before[1:], before[:-1])
        after[may_skip] = np.logaddexp(after[may_skip], before[may_skip - 2])
    return table


def _sequence(x: Any, target: Any, blank: int, use_softmax: bool) -> tuple[Any, Any]:
    """The loss and gradient of one sequence's used frames."""
    if len(target) > len(x):
        return np.inf, 0.0
    states = np.full(2 * len(target) + 1, blank)
    states[1::2] = target
    x = x.astype(np.longdouble)
    grad, log_p = softmax_and_log(x) if use_softmax else (np.zeros_like(x), x)
    scores = log_p[:, states]
    if not (scores < 1e250).all() or np.isnan(grad).any():
        return np.nan, np.nan
    alpha = _arrivals(scores, states)
    loss = np.float64(0 - alpha[-1, -1])
    if loss == np.inf:
        return loss, 0.0
    beta = _arrivals(scores[::-1, ::-1], states[::-1])[:-1][::-1, ::-1]
    occupancy, _ = softmax_and_log(alpha[:-1] + scores + beta)
    np.subtract.at(grad.T, states, occupancy.T)
    return loss, grad


@reference_op
def ctc_loss(
    logits: ArrayLike, targets: ArrayLike,
    input_lengths: ArrayLike | None = None, target_lengths: ArrayLike | None = None,
    *, blank: int = 0, use_softmax: bool = True, zero_infinity: bool = False,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    x, labels = as_float64(logits), as_float64(targets)
    shape, items = x.shape, x.shape[1:-1]
    is_batch = x.ndim in (2, 3) and shape[-1] > 0
    require(is_batch, f"logits has shape {shape}, expected (T, N, C) or (T, C), with a class")
    x = x if items else x[:, None]
    frames, count, classes = x.shape
    require(-classes <= blank < classes, f"blank is {blank}, expected one of {classes} classes")
    blank %= classes
    share = sample_weights(sample_weight, items).reshape(count)
    require_mean_weights(share, reduction, validate)
    checked = validate & (share != 0)

    input_lengths = frames if input_lengths is None else input_lengths
    ends = _lengths("input_lengths", input_lengths, count, frames, checked)
    if items and labels.ndim == 1 and target_lengths is not None:
        starts, sizes = _joined_spans(labels.size, target_lengths, count, validate)
    else:
        is_padded = labels.ndim > 0 and labels.shape[:-1] == items
        require(is_padded, f"targets has shape {labels.shape}, expected a row for each sequence")
        starts, sizes = _spans(labels, target_lengths, count, checked)
    is_bad = classify_labels("targets", targets, classes, None, False)[1] | (labels == blank)

    losses, grad = np.zeros(count), np.zeros(x.shape)
    factors = share / np.maximum(sizes, 1) if reduction == "mean" else share
    reduced = reduce(np.zeros(items), reduction, 1).shape
    upstream = broadcast("out_grad", out_grad if return_grad else None, reduced)
    upstream = np.broadcast_to(upstream, items).reshape(count)
    scales = safe_divide(upstream * factors, share.sum() if reduction == "mean" else 1)
    for n in np.flatnonzero(share):
        own = np.zeros(labels.shape, bool)
        own.flat[starts[n] : starts[n] + max(sizes[n], 0)] = True
        _refuse("targets", labels, validate & own & is_bad, "a class other than the blank")
        used = slice(ends[n] if ends[n] >= 0 else frames)
        loss, slope = np.nan, np.nan
        if ends[n] >= 0 and sizes[n] >= 0 and not is_bad[own].any():
            loss, slope = _sequence(x[used, n], labels[own], blank, use_softmax)
        losses[n] = factors[n] * (0 if zero_infinity and loss == np.inf else loss)
        is_flat = loss == np.inf or (not use_softmax and slope == 0)  # whatever the upstream holds
        grad[used, n] = unless_masked(upstream[n], np.where(is_flat, 0, scales[n] * slope))
    loss = reduce(losses.reshape(items), reduction, share.sum())
    return write_out((loss, grad.reshape(shape)) if return_grad else loss, out)


_LARGEST_EXACT_LOSS = 1e15  # beyond it, the gradient is only a difference of two probabilities


@bound_of(ctc_loss, *TRAINING_RESULTS)
def _ctc_bounds(call: Call, want: Any) -> list[Bound]:
    x = call.array("logits")
    items, plain = (
        x.shape[1:-1],
        {"reduction": "none", "sample_weight": None, "zero_infinity": False},
    )
    if call.reduction == "none" and call.sample_weight is None and not call.zero_infinity:
        losses = want[0] if call.return_grad else want
    else:
        losses = call.reference(**plain, return_grad=False, validate=False)

    def per_sequence(values: Any) -> Any:
        return np.broadcast_to(values.reshape(()) if values.size == 1 else values, items)[..., None]

    frames = np.clip(finite(per_sequence(call.array("input_lengths", len(x)))), 0, len(x))
    is_used = np.arange(len(x)).reshape(-1, *[1] * (x.ndim - 1)) < frames
    size = finite(abs(as_float64(losses)))[..., None]
    # The logarithms on the way to a loss hold each frame's largest score, even if those cancel.
    scores = np.sum(finite(abs(x.max(-1, keepdims=True))) * is_used, 0)
    logs = size + (0 if call.use_softmax else scores)
    own_error = logs * float(np.finfo(np.longdouble).eps) * np.sqrt(frames)  # the reference's
    own_error *= not call.has_exact_results
    usual = (size + frames) * (1 + np.sqrt(frames) / 4) + scores
    unit = 1e-7 if call.real == np.float64 else 1
    loss = Bound(size, 0, usual, absolute=unit * (1e-6 * size + 2e-7 * frames) + own_error)
    error = np.where(logs > _LARGEST_EXACT_LOSS, 2, unit * 1e-4 + own_error)
    grad = Bound(ulps=0, textbook=usual, absolute=error) * (
        is_used & np.isfinite(losses)[..., None]
    )
    share, upstream = (per_sequence(call.array(name)) for name in ("sample_weight", "out_grad"))
    loss = loss.unless({Exemption.OVERFLOW: call.overflows(logs, abs(share))})
    if call.reduction == "mean":
        lengths = (
            _unpadded(call.array("targets"))
            if call.target_lengths is None
            else call.array("target_lengths")
        )
        loss, grad = (each * (1 / np.fmax(per_sequence(lengths), 1)) for each in (loss, grad))
    if call.zero_infinity:  # a loss that overflows counts as impossible
        loss = loss.unless({Exemption.NO_PROMISE: call.overflows(size)})
    loss, grad = training_bounds(call, share, upstream, loss, [grad])
    not_finite = ~np.isfinite(share * upstream) | (
        call.reduction == "mean" and np.isnan(share).any()
    )
    if call.return_grad and not call.use_softmax and not_finite.any():
        # A posterior that is 0, or has underflowed, gives 0 or NaN beside such a factor.
        slope = call.reference(**plain, out_grad=None, validate=False)[1]
        vanishes = not_finite & is_used & (abs(slope) < np.finfo(call.real).eps)
        grad = grad.unless({Exemption.NO_PROMISE: vanishes})
    return [loss, grad]
