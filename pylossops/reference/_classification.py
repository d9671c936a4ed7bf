"""The binary losses beside sigmoid cross-entropy."""

import numpy as np

from ._common import Float64, require, sigmoid, softplus, weighted
from ._pointwise import Terms, is_binary, pointwise_loss

__all__ = ["binary_cross_entropy", "hinge_loss", "sigmoid_focal_loss"]

_FLOAT64 = np.finfo(np.float64)


@pointwise_loss
def hinge_loss(prediction: Float64, target: Float64) -> Terms:
    sign = np.maximum(2 * target - 1, -1)
    loss = np.maximum(1 - sign * prediction, 0)
    return Terms(loss, -sign * np.sign(loss), 0.0, np.isin(target, (-1, 0, 1)), is_linear=True)


@pointwise_loss
def binary_cross_entropy(prediction: Float64, target: Float64) -> Terms:
    x, t = prediction, np.clip(target, 0, 1)
    loss = 0 - t * np.maximum(np.log(x), -100) - (1 - t) * np.maximum(np.log1p(-x), -100)
    yes, no = (np.where(p < _FLOAT64.tiny, 1e-12, p) for p in (x, 1 - x))
    valid = is_binary(target) & ~((x < 0) | (x > 1))
    grad = np.where(np.isnan(loss), np.nan, (1 - t) / no - t / yes)
    return Terms(loss, grad, (1 - t) / no / no + t / yes / yes, valid)


@pointwise_loss
def sigmoid_focal_loss(
    logits: Float64, target: Float64,
    *, alpha: float | None = 0.25, gamma: float = 2.0, ignore_index: float | None = -100,
) -> Terms:  # fmt: skip
    require(alpha is None or 0 <= alpha <= 1, f"alpha is {alpha}, expected None or 0 to 1")
    require(gamma >= 0, f"gamma is {gamma}, expected 0 or more")
    x, t, gamma = logits, np.clip(target, 0, 1), min(gamma, 1e30)
    p, q = sigmoid(x), sigmoid(-x)
    entropy = weighted(t, softplus(-x)) + weighted(1 - t, softplus(x))
    slope, finite = (1 - t) * p - t * q, np.minimum(entropy, _FLOAT64.max)
    miss = np.clip(t * q + (1 - t) * p, _FLOAT64.smallest_subnormal, 1)
    rate = (1 - 2 * t) * p * q / miss  # of log(miss)
    grad = gamma * rate * finite + slope
    hess = gamma * rate * (finite * ((gamma - 1) * rate + (q - p)) + 2 * slope) + p * q
    root = miss ** (gamma / 2)  # the whole power may underflow beside a huge entropy
    factor = root * (1 if alpha is None else alpha * t + (1 - alpha) * (1 - t))
    loss, grad, hess = (weighted(factor, root * each) for each in (entropy, grad, hess))
    return Terms(loss, grad, hess, is_binary(target))
