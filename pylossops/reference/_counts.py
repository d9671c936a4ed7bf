"""Losses for counts and amounts, whose prediction is the log of the mean."""

from typing import Any

import numpy as np

from ._bounds import ULPS, Bound, fast_exp, finite
from ._common import Float64, require, times_exp, weighted
from ._pointwise import Terms, allow, pointwise_loss

__all__ = ["gamma_loss", "poisson_loss", "tweedie_loss"]


def _is_count(target: Float64) -> Any:
    return (target >= 0) & np.isfinite(target)


def _exponential_and(term: Any, exponential: Any, x: Any) -> Bound:
    """For their sum or difference, where `x` is the exponential's argument."""
    return Bound(finite(abs(term))) + Bound(exponential, textbook=exponential * fast_exp(x))


@pointwise_loss
def poisson_loss(prediction: Float64, target: Float64) -> Terms:
    x = np.minimum(prediction, 1000)  # beyond overflow
    scale = np.where(x > 600, 2.0**16, 1.0)  # either term may overflow before their difference
    mean, t = times_exp(1 / scale, x), target / scale
    return Terms(
        scale * (mean - weighted(t, x)), scale * (mean - t), scale * mean, _is_count(target)
    )


allow(poisson_loss, lambda x, t: [_exponential_and(each, np.exp(x), x) for each in (t * x, t, 0)])


@pointwise_loss
def gamma_loss(prediction: Float64, target: Float64) -> Terms:
    ratio = times_exp(target, -prediction)
    valid = _is_count(target) & (target != 0)
    return Terms(np.maximum(prediction, -np.finfo(float).max) + ratio, 1 - ratio, ratio, valid)


allow(
    gamma_loss,
    lambda x, t: [_exponential_and(each, abs(times_exp(t, -x)), x) for each in (x, 1, 0)],
)


@pointwise_loss
def tweedie_loss(prediction: Float64, target: Float64, *, power: float = 1.5) -> Terms:
    require(1 < power < 2, f"power is {power}, expected a value above 1 and below 2")
    x, up, down = prediction, 2 - power, power - 1
    rising = (times_exp(1.0, up * x, constant) for constant in (1 / up, 1, up))
    falling = (times_exp(target, -down * x, constant) for constant in (1 / down, -1, down))
    loss, grad, hess = map(np.add, rising, falling)
    return Terms(loss, grad, hess, _is_count(target))


def _tweedie_bounds(x: Float64, t: Float64, power: float) -> list[Bound]:
    """The arguments of both exponentials are rounded."""
    up, down = 2 - power, power - 1
    ulps = ULPS + 2 * np.fmin(max(up, down) * abs(x), 1500)
    rising, falling = np.exp(up * x), abs(times_exp(t, -down * x))
    return [Bound(rising * up**n + falling * down**n, ulps) for n in (-1, 0, 1)]


allow(tweedie_loss, _tweedie_bounds)
