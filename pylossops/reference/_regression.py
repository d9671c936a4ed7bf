"""Regression losses."""

from typing import Any

import numpy as np

from ._bounds import Bound, Call, finite
from ._common import Float64, require, weighted
from ._pointwise import Terms, allow, pointwise_loss

__all__ = ["huber_loss", "l1_loss", "log_cosh_loss", "mse_loss", "pinball_loss", "smooth_l1_loss"]


@pointwise_loss
def mse_loss(prediction: Float64, target: Float64) -> Terms:
    d = prediction - target
    return Terms(d**2, 2 * d, 2.0)


@pointwise_loss
def l1_loss(prediction: Float64, target: Float64) -> Terms:
    d = prediction - target
    return Terms(abs(d), np.sign(d), 0.0, is_linear=True)


@pointwise_loss
def huber_loss(prediction: Float64, target: Float64, *, delta: float = 1.0) -> Terms:
    require(delta > 0, f"delta is {delta}, expected a value above 0")
    d = prediction - target
    inside = abs(d) <= delta
    loss = np.where(inside, d / 2 * d, delta * (abs(d) - delta / 2))
    return Terms(loss, np.clip(d, -delta, delta), 1.0 * inside)


@pointwise_loss
def smooth_l1_loss(prediction: Float64, target: Float64, *, beta: float = 1.0) -> Terms:
    require(beta >= 0, f"beta is {beta}, expected 0 or more")
    d = prediction - target
    inside = (abs(d) <= beta) & (beta > 0)
    slope = np.where(inside, d / beta, np.sign(d))
    loss = np.where(inside, d / 2 * slope, abs(d) - beta / 2)
    return Terms(loss, slope, np.where(inside, np.divide(1, beta), 0))


@pointwise_loss
def log_cosh_loss(prediction: Float64, target: Float64) -> Terms:
    d = prediction - target
    loss = np.where(abs(d) < 20, np.log1p(2 * np.sinh(d / 2) ** 2), abs(d) - np.log(2))
    return Terms(loss, np.tanh(d), np.cosh(d) ** -2)


@pointwise_loss
def pinball_loss(prediction: Float64, target: Float64, *, quantile: float = 0.5) -> Terms:
    require(0 <= quantile <= 1, f"quantile is {quantile}, expected 0 to 1")
    d = prediction - target
    slope = np.sign(d) * np.where(d > 0, 1 - quantile, quantile)
    return Terms(weighted(slope, d), slope, 0.0, is_linear=True)


def _from_rounded_difference(call: Call) -> Any:
    """That rounding may carry it over a kink, and an exponential magnifies it."""
    x, t = call.array("prediction"), call.array("target")
    if call.real != np.float64 and x.shape == t.shape:  # float64 holds this sum well enough
        x = np.where(np.isfinite(t), t + call.rounded(x - t), x)
    return call.reference(prediction=x, target=t)


def _log_cosh_bounds(x: Float64, t: Float64) -> list[Bound]:
    """The usual formula is ``d + softplus(-2 * d) - log(2)``."""
    return [Bound(textbook=3 * finite(abs(x - t)) + 2), Bound(textbook=2), Bound(textbook=2)]


def _huber_bounds(x: Float64, t: Float64, delta: float = 1, beta: float = 1) -> list[Bound]:
    """Autodiff of the usual formula adds the straight part's slope and takes it off again."""
    return [Bound(), Bound(textbook=finite(delta)), Bound()]


for _loss in (mse_loss, l1_loss, pinball_loss):
    allow(_loss, exact=_from_rounded_difference)
for _loss in (huber_loss, smooth_l1_loss):
    allow(_loss, _huber_bounds, _from_rounded_difference)
allow(log_cosh_loss, _log_cosh_bounds, _from_rounded_difference)
