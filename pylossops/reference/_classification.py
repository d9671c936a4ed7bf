"""The binary losses beside sigmoid cross-entropy."""

from typing import Any

import numpy as np

from ._bounds import ULPS, Bound, Call, finite
from ._common import Float64, require, sigmoid, softplus, weighted
from ._pointwise import Terms, allow, is_binary, pointwise_loss

__all__ = ["binary_cross_entropy", "hinge_loss", "sigmoid_focal_loss"]

_FLOAT64 = np.finfo(np.float64)


@pointwise_loss
def hinge_loss(prediction: Float64, target: Float64) -> Terms:
    sign = np.maximum(2 * target - 1, -1)
    loss = np.maximum(1 - sign * prediction, 0)
    return Terms(loss, -sign * np.sign(loss), 0.0, np.isin(target, (-1, 0, 1)), is_linear=True)


allow(hinge_loss)


@pointwise_loss
def binary_cross_entropy(prediction: Float64, target: Float64) -> Terms:
    x, t = prediction, np.clip(target, 0, 1)
    loss = 0 - t * np.maximum(np.log(x), -100) - (1 - t) * np.maximum(np.log1p(-x), -100)
    yes, no = (np.where(p < _FLOAT64.tiny, 1e-12, p) for p in (x, 1 - x))
    valid = is_binary(target) & ~((x < 0) | (x > 1))
    grad = np.where(np.isnan(loss), np.nan, (1 - t) / no - t / yes)
    return Terms(loss, grad, (1 - t) / no / no + t / yes / yes, valid)


def _binary_cross_entropy_bounds(x: Float64, target: Float64) -> list[Bound]:
    """The usual formula rounds ``1 - x`` before its logarithm."""
    t = np.clip(target, 0, 1)
    return [Bound(textbook=1), Bound(finite((1 - t) / (1 - x)) + finite(t / x)), Bound()]


def _with_subnormals_of_the_compute_type(call: Call) -> Any:
    """In the derivatives, 1e-12 stands in for those as it does for 0."""
    x, results = call.array("prediction"), call.reference()
    is_subnormal = (x > 0) & (x < np.finfo(call.real).tiny)
    if not (isinstance(results, tuple) and is_subnormal.any()):
        return results
    return results[0], *call.reference(prediction=np.where(is_subnormal, 0, x))[1:]


allow(binary_cross_entropy, _binary_cross_entropy_bounds, _with_subnormals_of_the_compute_type)


class _Focal:
    """The parts of the focal loss, ``factor * miss**gamma * entropy``."""

    def __init__(self, x: Float64, target: Float64, alpha: float | None, gamma: float) -> None:
        self.t, self.gamma = t, gamma = np.clip(target, 0, 1), min(gamma, 1e30)
        self.p, self.q = p, q = sigmoid(x), sigmoid(-x)
        self.entropy = weighted(t, softplus(-x)) + weighted(1 - t, softplus(x))
        self.miss = np.clip(t * q + (1 - t) * p, _FLOAT64.smallest_subnormal, 1)
        self.rate = (1 - 2 * t) * p * q / self.miss  # of log(miss)
        self.factor = 1 if alpha is None else alpha * t + (1 - alpha) * (1 - t)

    def scaled(self, entropy: Any, slope: Any, rate: Any, bend: Any) -> list[Any]:
        """By the product rule. `slope` is the entropy's, and `bend` is from that of `rate`."""
        bounded = np.minimum(entropy, _FLOAT64.max)
        grad = self.gamma * rate * bounded + slope
        hess = self.gamma * rate * (bounded * bend + 2 * slope) + self.p * self.q
        root = self.miss ** (self.gamma / 2)  # the whole power may underflow beside a huge entropy
        return [weighted(root * self.factor, root * each) for each in (entropy, grad, hess)]


@pointwise_loss
def sigmoid_focal_loss(
    logits: Float64, target: Float64,
    *, alpha: float | None = 0.25, gamma: float = 2.0, ignore_index: float | None = -100,
) -> Terms:  # fmt: skip
    require(alpha is None or 0 <= alpha <= 1, f"alpha is {alpha}, expected None or 0 to 1")
    require(gamma >= 0, f"gamma is {gamma}, expected 0 or more")
    f = _Focal(logits, target, alpha, gamma)
    slope, bend = (1 - f.t) * f.p - f.t * f.q, (f.gamma - 1) * f.rate + (f.q - f.p)
    loss, grad, hess = f.scaled(f.entropy, slope, f.rate, bend)
    return Terms(loss, grad, hess, is_binary(target))


def _focal_bounds(
    x: Float64, t: Float64, alpha: float | None, gamma: float, **_: Any
) -> list[Bound]:
    """The power multiplies the error of `miss`."""
    f = _Focal(x, t, alpha, gamma)
    slope, bend = (1 - f.t) * f.p + f.t * f.q, abs((f.gamma - 1) * f.rate) + 1
    sizes = f.scaled(f.entropy, slope, abs(f.rate), bend)
    # The usual formula has the binary loss's terms, and takes `miss` from 1, which may round it up.
    miss = f.miss + 2.0**-23
    usual = f.factor * miss**gamma * (finite(abs(x)) + 1 + gamma * finite(f.entropy) / miss)
    return [
        Bound(size, ULPS * (1 + gamma), usual * (1 + gamma) ** n) for n, size in enumerate(sizes)
    ]


allow(sigmoid_focal_loss, _focal_bounds)
