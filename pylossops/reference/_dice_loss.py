"""The soft Dice loss."""

from typing import Any

import numpy as np

from .._types import Array, ArrayLike, Reduction
from ._bounds import TRAINING_RESULTS, Bound, Call, bound_of, fast_exp, summing, training_bounds
from ._common import (
    as_float64,
    broadcast,
    reduce,
    reference_op,
    require,
    require_mean_weights,
    safe_divide,
    sample_weights,
    sigmoid,
    unless_masked,
    with_shape,
    write_out,
)
from ._pointwise import is_binary, not_ignored

__all__ = ["dice_loss"]


def _summed_axes(axis: int | tuple[int, ...] | None, shape: tuple[int, ...]) -> tuple[int, ...]:
    ndim = len(shape)
    if axis is None:
        axis = tuple(range(1, ndim)) or 0
    given = tuple(axis) if isinstance(axis, tuple | list) else (axis,)
    require(all(-ndim <= a < ndim for a in given), f"axis is {axis}, expected among {ndim} axes")
    axes = tuple(sorted({a % ndim for a in given}))
    require(0 < len(axes) == len(given), f"axis is {axis}, expected one or more different axes")
    require(all(shape[a] for a in axes), f"the shape is {shape}, expected elements along axis")
    return axes


@reference_op
def dice_loss(
    logits: ArrayLike, target: ArrayLike,
    *, smooth: float = 1.0, ignore_index: float | None = -100,
    axis: int | tuple[int, ...] | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    x = as_float64(logits)
    t, axes = with_shape("target", target, x.shape), _summed_axes(axis, x.shape)
    require(0 <= smooth < np.inf, f"smooth is {smooth}, expected a finite number of at least 0")
    items = tuple(n for a, n in enumerate(x.shape) if a not in axes)
    share = np.expand_dims(sample_weights(sample_weight, items), axes)
    used = not_ignored(t, ignore_index) & (share != 0)
    require(not validate or ~used | is_binary(t), "target has a value outside [0, 1]")
    share = np.where(used.any(axes, keepdims=True), share, 0.0)
    require_mean_weights(share, reduction, validate)

    def total(terms: Any) -> Any:
        """Last and contiguous, since only then does NumPy sum pairwise."""
        last = np.moveaxis(np.where(used, terms, 0.0), axes, range(len(items), x.ndim))
        return np.ascontiguousarray(last).sum(tuple(range(-len(axes), 0))).reshape(share.shape)

    # In float64, the gradient's many roundings would take up most of the kernels' bound.
    x, t = x.astype(np.longdouble), np.clip(t, 0, 1).astype(np.longdouble)
    p, rest = sigmoid(x), sigmoid(-x)
    size = total(p + t) + smooth
    # 1 - overlap / size would cancel for a nearly perfect prediction.
    losses = total(p * (1 - t) + rest * t) / size
    losses = share * np.where(size == 0, total(x > -np.inf) > 0, losses)  # p may have underflowed
    loss = reduce(as_float64(losses).reshape(items), reduction, share.sum())
    if not return_grad:
        return write_out(loss, out)
    upstream = np.expand_dims(
        np.broadcast_to(broadcast("out_grad", out_grad, loss.shape), items), axes
    )
    slope = ((2 * total(p * t) + smooth) / size - 2 * t) * (p * rest / size)
    grad = safe_divide(share * upstream * slope, share.sum() if reduction == "mean" else 1)
    grad = unless_masked(upstream, grad)
    return write_out((loss, np.where(used & (size != 0), as_float64(grad), 0.0)), out)


@bound_of(dice_loss, *TRAINING_RESULTS)
def _dice_bounds(call: Call, want: Any) -> list[Bound]:
    x, t = call.array("logits"), call.array("target")
    axes = _summed_axes(call.axis, x.shape)
    items = tuple(n for a, n in enumerate(x.shape) if a not in axes)
    share, upstream = (
        np.expand_dims(np.broadcast_to(call.array(name), items), axes)
        for name in ("sample_weight", "out_grad")
    )
    used = not_ignored(t, call.ignore_index)
    p, rest, t = (np.where(used, each, 0.0) for each in (sigmoid(x), sigmoid(-x), np.clip(t, 0, 1)))

    def total(terms: Any) -> Any:
        return np.sum(terms, axes, keepdims=True)

    size, count = total(p + t) + call.smooth, total(used)
    slope = ((2 * total(p * t) + call.smooth) / size + 2 * t) * p / size
    # A flushed term counts against the denominator, which is at least `smooth`.
    flushes = np.maximum(count, 1) / min(call.smooth or 1, 1)
    # The usual formulas are 1 - overlap / size, and p * (1 - p).
    rounding = 1 + summing(count) + total(p * fast_exp(np.minimum(x, 0))) / size
    loss = Bound(total(p * (1 - t) + rest * t) / size, textbook=2 * rounding, flushes=flushes)
    usual = slope * (3 * rounding + fast_exp(np.minimum(x, 0)))
    grad = Bound(slope * rest, textbook=usual, flushes=flushes)
    return training_bounds(call, np.where(count > 0, share, 0.0), upstream, loss, [grad])
