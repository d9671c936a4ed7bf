"""The Dice and Tversky losses of a softmax. Arrays here are ``(groups, positions, classes)``."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._types import Array, ArrayLike, Reduction
from ._bounds import TRAINING_RESULTS, Bound, Call, Exemption, bound_of, finite
from ._common import Float64, as_float64, reference_op, require, sample_weights, write_out
from ._items import item_bounds, reduced_items, scaled_by, times_factor
from ._labels import Labels, class_weights, read_labels
from ._softmax import SoftmaxBounds, classes_last, row_sum, softmax_and_log
from ._tempered import times_bound

__all__ = ["softmax_dice_loss"]


class _Groups(NamedTuple):
    x: Float64
    labels: Labels
    share: Float64  # of each item, in the shape of the unreduced loss
    shape: tuple[int, ...]  # of the logits, with their classes last

    def of_items(self, values: Any) -> Any:
        return np.reshape(values, (len(self.x), 1, self.x.shape[-1]))

    def total(self, terms: Any) -> Any:
        """Last and contiguous, since only then does NumPy sum pairwise."""
        return self.of_items(np.ascontiguousarray(self.labels.mask(terms).swapaxes(1, 2)).sum(-1))


def _read_groups(
    logits: ArrayLike, target: ArrayLike, batch: bool, weight: ArrayLike | None,
    ignore_index: int | None, axis: int, sample_weight: ArrayLike | None, validate: bool,
) -> _Groups:  # fmt: skip
    x = as_float64(logits)
    last = classes_last(x, axis)
    require(axis % x.ndim, "logits has its classes on axis 0, expected the batch there")
    samples, *positions, classes = last.shape
    sizes = (1, samples * math.prod(positions)) if batch else (samples, math.prod(positions))
    labels = read_labels("target", target, x, axis, ignore_index, validate)
    labels = Labels(*(each.reshape(*sizes, each.shape[-1]) for each in labels))
    items = (classes,) if batch else (samples, classes)
    share = sample_weights(sample_weight, items) * class_weights("weight", weight, classes)
    share = np.where(labels.not_ignored.any(1), share, 0.0).reshape(items)
    return _Groups(last.reshape(*sizes, classes), labels, share, last.shape)


@reference_op
def softmax_dice_loss(
    logits: ArrayLike, target: ArrayLike,
    *, smooth: float = 1.0, alpha: float = 0.5, beta: float = 0.5, batch: bool = False,
    weight: ArrayLike | None = None, ignore_index: int | None = -100, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    for name, value in {"smooth": smooth, "alpha": alpha, "beta": beta}.items():
        require(0 <= value < np.inf, f"{name} is {value}, expected a finite number of at least 0")
    groups = _read_groups(
        logits, target, batch, weight, ignore_index, axis, sample_weight, validate
    )
    (p, log_p), t = softmax_and_log(groups.x), groups.labels.one_hot
    rest = -np.expm1(log_p)
    floored = np.maximum(p, 1e-305 * (groups.x > -np.inf) * (smooth == 0))  # p may have underflowed
    hits = 2 * groups.total(floored * t) + smooth
    misses = 2 * groups.total(np.where(t, beta * rest, alpha * floored))
    size = np.where(hits + misses == 0, np.inf, hits + misses)
    losses = (misses / size).reshape(groups.share.shape)
    loss, factor = reduced_items(losses, groups.share, reduction, out_grad, validate)
    if not return_grad:
        return write_out(loss, out)
    slope = 2 * np.where(t, -(beta * hits + misses) / size, alpha * hits / size) / size
    v = times_factor(groups.of_items(factor), slope)
    others = row_sum(np.where(t, 0.0, p * v))
    grad = p * np.where(t, v * rest - others, v - others - groups.labels.gather(p * v))
    grad = np.where((v == 0).all(-1, keepdims=True), 0.0, groups.labels.mask(grad))
    return write_out((loss, np.moveaxis(grad.reshape(groups.shape), -1, axis)), out)


@bound_of(softmax_dice_loss, *TRAINING_RESULTS)
def _dice_bounds(call: Call, want: Any) -> list[Bound]:
    """A slope is a sum over the square of another, so it has three times their relative error."""
    groups = _read_groups(
        call.array("logits"), call.target, call.batch, call.weight, call.ignore_index, call.axis,
        call.sample_weight, False,
    )  # fmt: skip
    softmax, (t, counts, _) = SoftmaxBounds(groups.x), groups.labels
    hits = (softmax.of_p * (2 * t)).sum(1) + Bound(call.smooth)
    misses = (softmax.of_rest * (call.beta * t) + softmax.of_p * (call.alpha * counts * ~t)).sum(
        1
    ) * 2
    whole, positions = hits + misses, counts.sum(1, keepdims=True)
    ulps, rounding = np.fmax(hits.ulps, misses.ulps), finite(whole.textbook / whole.size)
    is_exact = (t.sum(1, keepdims=True) == 0) & (call.smooth == 0)  # hits is 0
    flushes = np.where(
        is_exact, 1, 1 + finite(positions * (call.alpha + call.beta + 1) / whole.size)
    )
    underflows = {Exemption.NO_PROMISE: ~is_exact & (whole.size < 1e3 * np.finfo(call.real).tiny)}
    loss = Bound(finite(misses.size / whole.size), 2 * ulps, 2 * rounding, flushes, 0, underflows)
    loss, factor = item_bounds(
        call, groups.share, loss.map(lambda a: a.reshape(groups.share.shape))
    )

    own = np.where(t, call.beta * hits.size + misses.size, call.alpha * hits.size)
    usual = 3 * rounding * (t + hits.size / whole.size * (1 + call.alpha + call.beta))
    slope = Bound(own / whole.size, 3 * ulps, usual, flushes, 0, underflows)
    v = scaled_by(factor.map(groups.of_items), slope * finite(2 / whole.size))
    v = v.unless({Exemption.OVERFLOW: call.overflows(v.size)})
    terms = times_bound(softmax.of_p, v)
    others = (terms * ~t).sum(-1)
    at_label = times_bound(softmax.of_rest, v) + replace(others, textbook=others.textbook + v.size)
    grad = times_bound(softmax.of_p, at_label * t + (v + terms.sum(-1)) * ~t)
    exempt = {why: np.any(where, -1, keepdims=True) for why, where in v.exempt.items()}
    grad = replace(grad, flushes=row_sum(v.flushes), exempt=exempt) * counts
    return [loss, grad.map(lambda a: np.moveaxis(a.reshape(groups.shape), -1, call.axis))]
