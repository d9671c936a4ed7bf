"""Weights and reductions for the losses whose items are images or sequences."""

from typing import Any

import numpy as np

from .._types import ArrayLike
from ._bounds import Bound, Call, training_bounds
from ._common import Float64, broadcast, reduce, require_mean_weights, safe_divide, unless_masked


def reduced_items(
    losses: Any, share: Float64, reduction: str, out_grad: ArrayLike | None, validate: bool
) -> tuple[Any, Float64]:
    """The call's loss, and its slope in each item's. `share` is 0 for an item that is ignored."""
    require_mean_weights(share, reduction, validate)
    loss = reduce(times_factor(share, losses), reduction, share.sum())
    upstream = broadcast("out_grad", out_grad, np.shape(loss))
    factor = safe_divide(share * upstream, share.sum() if reduction == "mean" else 1)
    return loss, unless_masked(upstream, unless_masked(share, factor))


def times_factor(factor: Any, slope: Any) -> Float64:
    """A factor of 0 removes even a NaN."""
    return unless_masked(factor, factor * slope)


def item_bounds(call: Call, share: Float64, loss: Bound) -> list[Bound]:
    """Those of both results of `reduced_items`."""
    upstream = np.broadcast_to(call.array("out_grad"), share.shape)
    bounds = training_bounds(call, share, upstream, loss, [Bound(np.ones(share.shape))])
    return [bounds[0], bounds[1].map(lambda values: np.broadcast_to(values, share.shape))]


def scaled_by(factor: Bound, slope: Bound) -> Bound:
    """For `times_factor`, with a factor from `item_bounds`."""
    product = (slope * factor.size).unless(factor.exempt)
    textbook = np.fmax(product.textbook, product.size) + slope.size * factor.textbook
    flushes = product.flushes + factor.flushes * np.fmax(slope.size, 1)
    ulps = np.fmax(slope.ulps, factor.ulps)
    return Bound(product.size, ulps, textbook, flushes, product.absolute, product.exempt)
