"""What CTC, its alignment and RNN-T share: lengths, targets, weights and the error bound."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._types import ArrayLike
from ._bounds import Bound, Call, Exemption, finite, training_bounds
from ._common import Float64, as_float64, require, sample_weights
from ._items import reduced_items, times_factor
from ._labels import classify_labels

LARGEST_EXACT_LOSS = 1e15  # beyond it, the gradient is only a difference of two probabilities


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


class Batch(NamedTuple):
    x: Float64  # with the frames first, and the sequences and classes last
    items: tuple[int, ...]  # the shape of the unreduced loss
    blank: int
    share: Float64
    ends: Any  # each sequence's frames, and none for one without a weight
    sizes: Any  # of the targets
    targets: list[Any]  # None for a sequence with a bad length or label
    width: int  # of padded targets, or else that of the longest


def read_batch(
    x: Float64, items: tuple[int, ...], targets: ArrayLike, input_lengths: ArrayLike | None,
    target_lengths: ArrayLike | None, blank: int, sample_weight: ArrayLike | None, validate: bool,
) -> Batch:  # fmt: skip
    labels, frames, count, classes = as_float64(targets), len(x), math.prod(items), x.shape[-1]
    require(-classes <= blank < classes, f"blank is {blank}, expected one of {classes} classes")
    blank %= classes
    share = sample_weights(sample_weight, items).reshape(count)
    checked = validate & (share != 0)
    input_lengths = frames if input_lengths is None else input_lengths
    ends = _lengths("input_lengths", input_lengths, count, frames, checked)
    if items and labels.ndim == 1 and target_lengths is not None:
        starts, sizes = _joined_spans(labels.size, target_lengths, count, validate)
        lengths = as_float64(target_lengths)
        width = int(lengths.max(initial=0, where=lengths <= labels.size))
    else:
        is_padded = labels.ndim > 0 and labels.shape[:-1] == items
        require(is_padded, f"targets has shape {labels.shape}, expected a row for each sequence")
        (starts, sizes), width = _spans(labels, target_lengths, count, checked), labels.shape[-1]
    is_bad = classify_labels("targets", targets, classes, None, False)[1] | (labels == blank)
    found = []
    for n in range(count):
        own = np.zeros(labels.shape, bool)
        own.flat[starts[n] : starts[n] + max(sizes[n], 0)] = True
        _refuse("targets", labels, checked[n] & own & is_bad, "a class other than the blank")
        is_good = ends[n] >= 0 and sizes[n] >= 0 and not is_bad[own].any()
        found.append(labels[own].astype(int) if is_good else None)
    ends = np.where(ends < 0, frames, ends) * (share != 0)
    return Batch(x if items else x[..., None, :], items, blank, share, ends, sizes, found, width)


def sequence_results(
    batch: Batch, of_one: Callable[[Any, Any], tuple[Any, Any]], divisors: Any, use_softmax: bool,
    zero_infinity: bool, reduction: str, out_grad: ArrayLike | None, validate: bool,
) -> tuple[Any, Float64]:  # fmt: skip
    """From each sequence's loss and gradient, which a mean first divides by its divisor."""
    losses, slopes = np.zeros(len(batch.share)), np.zeros(batch.x.shape)
    is_flat = np.ones(batch.x.shape, bool)  # whatever the upstream gradient holds
    for n in np.flatnonzero(batch.share):
        at, target = np.s_[: batch.ends[n], ..., n, :], batch.targets[n]
        losses[n], slopes[at] = (np.nan, np.nan) if target is None else of_one(batch.x[at], target)
        is_padding = (slopes[at] == 0).all(-1, keepdims=True) & (batch.x.ndim > 3)
        is_flat[at] = (losses[n] == np.inf) | (is_padding if use_softmax else slopes[at] == 0)
    losses = np.where(zero_infinity & (losses == np.inf), 0, losses)
    divisors = divisors if reduction == "mean" else 1
    loss, factor = reduced_items(
        (losses / divisors).reshape(batch.items), batch.share.reshape(batch.items), reduction,
        out_grad, validate,
    )  # fmt: skip
    grad = np.where(is_flat, 0, times_factor((factor.reshape(-1) / divisors)[:, None], slopes))
    return loss, grad if batch.items else grad[..., 0, :]


def path_errors(call: Call, size: Any, steps: Any, logs: Any, scores: Any) -> tuple[Bound, Bound]:
    """Of a loss of that size that sums over paths, and of a probability on the way.

    The logarithms that matter hold up to `logs` beside the loss, and in the usual formula `scores`.
    """
    logs = size + logs
    own_error = logs * float(np.finfo(np.longdouble).eps) * np.sqrt(steps)  # the reference's
    own_error *= not call.has_exact_results
    usual = (size + steps) * (1 + np.sqrt(steps) / 4) + scores
    unit = 1e-7 if call.real == np.float64 else 1
    loss = Bound(size, 0, usual, absolute=unit * (1e-6 * size + 2e-7 * steps) + own_error)
    error = np.where(logs > LARGEST_EXACT_LOSS, 2, unit * 1e-4 + own_error)
    return loss, Bound(ulps=0, textbook=usual, absolute=error)


def sequence_bounds(call: Call, want: Any, x: Float64, items: tuple[int, ...]) -> list[Bound]:
    """`x` has its axes in the order of a `Batch`. RNN-T's has one more, after the frames."""
    plain = {"reduction": "none", "sample_weight": None, "zero_infinity": False, "validate": False}
    if call.reduction == "none" and call.sample_weight is None and not call.zero_infinity:
        losses = want[0] if call.return_grad else want
    else:
        losses = call.reference(**plain, return_grad=False)

    def per_sequence(values: Any) -> Any:
        return np.broadcast_to(values.reshape(()) if values.size == 1 else values, items)[..., None]

    is_rnnt = x.ndim - len(items) > 2
    frames = np.clip(finite(per_sequence(call.array("input_lengths", len(x)))), 0, len(x))
    given = call.target_lengths
    lengths = per_sequence(_unpadded(call.array("targets")) if given is None else as_float64(given))
    is_used = np.arange(len(x)).reshape(-1, *[1] * (x.ndim - 1)) < frames
    steps = frames + (np.clip(finite(lengths), 0, x.shape[1]) if is_rnnt else 0)
    size = finite(abs(as_float64(losses)))[..., None]
    # The logarithms on the way to a loss hold each step's largest score, even if those cancel.
    largest = finite(abs(x.max(-1, keepdims=True))) * is_used
    scores = largest.max(1).sum(0) + largest.max(0, initial=0).sum(0) if is_rnnt else largest.sum(0)
    logs = 0 if call.use_softmax else scores
    loss, grad = path_errors(call, size, steps, logs, scores)
    grad *= is_used & np.isfinite(losses)[..., None]
    share, upstream = (per_sequence(call.array(name)) for name in ("sample_weight", "out_grad"))
    loss = loss.unless({Exemption.OVERFLOW: call.overflows(size + logs, abs(share))})
    if call.reduction == "mean" and not is_rnnt:
        loss, grad = (each * (1 / np.fmax(lengths, 1)) for each in (loss, grad))
    if call.zero_infinity:  # a loss that overflows counts as impossible
        loss = loss.unless({Exemption.NO_PROMISE: call.overflows(size)})
    loss, grad = training_bounds(call, share, upstream, loss, [grad])
    not_finite = ~np.isfinite(share * upstream) | (
        call.reduction == "mean" and np.isnan(share).any()
    )
    if call.return_grad and (is_rnnt or not call.use_softmax) and not_finite.any():
        # A posterior that is 0, or has underflowed, gives 0 or NaN beside such a factor. In RNN-T
        # it multiplies a whole node's gradient.
        slope = 0 if is_rnnt else call.reference(**plain, out_grad=None)[1]
        vanishes = not_finite & is_used & (abs(slope) < np.finfo(call.real).eps)
        grad = grad.unless({Exemption.NO_PROMISE: vanishes})
    return [loss, grad]
