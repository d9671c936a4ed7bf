"""Regression losses."""

import numpy as np

from ._common import Float64, require, weighted
from ._pointwise import Terms, pointwise_loss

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
