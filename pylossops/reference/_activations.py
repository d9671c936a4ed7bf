"""The activations and their first gradients."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _common
from ._bounds import ULPS, Bound, fast_exp, finite
from ._common import Float64, require, weighted, with_shape
from ._elementwise import Op, allow, elementwise, product

__all__ = [
    "acos", "acos_grad", "acosh", "acosh_grad", "asin", "asin_grad", "asinh", "asinh_grad", "atan",
    "atan_grad", "atanh", "atanh_grad", "brelu", "brelu_grad", "cos", "cos_grad", "cosh",
    "cosh_grad", "elu", "elu_grad", "gelu", "gelu_grad", "hard_shrink", "hard_shrink_grad",
    "hard_sigmoid", "hard_sigmoid_grad", "hardshrink", "hardshrink_grad", "hardsigmoid",
    "hardsigmoid_grad", "hardswish", "hardswish_grad", "hardtanh", "hardtanh_grad", "leaky_relu",
    "leaky_relu_grad", "log", "log1p", "log1p_grad", "log2", "log2_grad", "log10", "log10_grad",
    "log_grad", "logsigmoid", "logsigmoid_grad", "mish", "mish_grad", "relu", "relu6", "relu6_grad",
    "relu_grad", "selu", "selu_grad", "sigmoid", "sigmoid_grad", "silu", "silu_grad", "sin",
    "sin_grad", "sinh", "sinh_grad", "soft_shrink", "soft_shrink_grad", "softplus", "softplus_grad",
    "softshrink", "softshrink_grad", "tan", "tan_grad", "tanh", "tanh_grad", "tanh_shrink",
    "tanh_shrink_grad", "thresholded_relu", "thresholded_relu_grad",
]  # fmt: skip

_erfc = np.vectorize(math.erfc, otypes=[np.float64])


def _pair(name: str, value: Callable[..., Any], gradient: Callable[..., Any]) -> list[Op]:
    """An op without attributes, and its gradient from ``x`` and the upstream gradient."""

    def forward(x: Float64) -> Any:
        return value(x)

    def backward(x: Float64, out_grad: Float64) -> Any:
        return gradient(x, out_grad)

    forward.__name__ = forward.__qualname__ = name
    backward.__name__ = backward.__qualname__ = f"{name}_grad"
    return [elementwise(forward), elementwise(backward)]


def _sqrt_of_square_less_one(x: Float64) -> Any:
    return np.where(abs(x) > 1e9, abs(x), np.sqrt((abs(x) - 1) * (abs(x) + 1)))


sin, sin_grad = _pair("sin", np.sin, lambda x, g: g * np.cos(x))
cos, cos_grad = _pair("cos", np.cos, lambda x, g: g * -np.sin(x))
tan, tan_grad = _pair("tan", np.tan, lambda x, g: g * (1 + np.tan(x) ** 2))
asin, asin_grad = _pair("asin", np.arcsin, lambda x, g: g / np.sqrt((1 - x) * (1 + x)))
acos, acos_grad = _pair("acos", np.arccos, lambda x, g: -g / np.sqrt((1 - x) * (1 + x)))
atan, atan_grad = _pair("atan", np.arctan, lambda x, g: g / (1 + x * x))
sinh, sinh_grad = _pair("sinh", np.sinh, lambda x, g: g * np.cosh(x))
cosh, cosh_grad = _pair("cosh", np.cosh, lambda x, g: g * np.sinh(x))
asinh, asinh_grad = _pair("asinh", np.arcsinh, lambda x, g: g / np.hypot(x, 1))
acosh, acosh_grad = _pair("acosh", np.arccosh, lambda x, g: g / _sqrt_of_square_less_one(x))
atanh, atanh_grad = _pair("atanh", np.arctanh, lambda x, g: g / ((1 - x) * (1 + x)))
log, log_grad = _pair("log", np.log, lambda x, g: g / x)
log2, log2_grad = _pair("log2", np.log2, lambda x, g: product(g, over=(x, math.log(2))))
log10, log10_grad = _pair("log10", np.log10, lambda x, g: product(g, over=(x, math.log(10))))
log1p, log1p_grad = _pair("log1p", np.log1p, lambda x, g: g / (1 + x))


def _over_square_less_one(op: Op) -> None:
    """The usual formula rounds ``x * x`` before it subtracts 1."""
    allow(op, lambda x, g: Bound(textbook=abs(op(x, g)) * (1 + finite(1 / abs(x * x - 1)))))


for _op in (asin_grad, acos_grad, acosh_grad, atanh_grad):
    _over_square_less_one(_op)


# Curved


@elementwise
def tanh(x: Float64) -> Any:
    return np.tanh(x)


@elementwise
def tanh_grad(y: Float64, out_grad: Float64) -> Any:
    return out_grad * ((1 - y) * (1 + y))


allow(tanh_grad, lambda y, g: Bound(textbook=abs(g) * (1 + y * y)))


@elementwise
def sigmoid(x: Float64) -> Any:
    return _common.sigmoid(x)


@elementwise
def sigmoid_grad(y: Float64, out_grad: Float64) -> Any:
    return out_grad * (y * (1 - y))


allow(sigmoid, lambda x: Bound(textbook=sigmoid(x) * fast_exp(np.minimum(x, 0))))
allow(sigmoid_grad, lambda y, g: Bound(textbook=abs(g) * (abs(y) + y * y)))


def _gated_slope(t: Any, stretch: Any) -> Any:
    """The derivative of ``x * sigmoid(t(x))``, where ``stretch`` is ``x * t'(x)``."""
    return _common.sigmoid(t) * (1 + _common.sigmoid(-t) * stretch)


def gated_terms(gate: Any, slope: Any) -> Any:
    """The slope of ``x * gate(x)`` is ``gate + x * gate'``, which cancels where it crosses 0."""
    return finite(abs(gate) + abs(slope - gate))


@elementwise
def silu(x: Float64) -> Any:
    return weighted(_common.sigmoid(x), x)


@elementwise
def silu_grad(x: Float64, out_grad: Float64) -> Any:
    x = np.clip(x, -1000, 1000)  # saturated
    return out_grad * _gated_slope(x, x)


def silu_slope_bound(x: Float64) -> Bound:
    """The usual formula takes ``1 - sigmoid(x)``, whose rounding `x` multiplies."""
    return Bound(gated_terms(sigmoid(x), silu_grad(x, 1.0)), textbook=sigmoid(x) * 3 * fast_exp(x))


allow(silu, lambda x: Bound(textbook=abs(silu(x)) * fast_exp(np.minimum(x, 0))))
allow(silu_grad, lambda x, g: silu_slope_bound(x) * g)


@elementwise
def tanh_shrink(x: Float64) -> Any:
    # Lambert's continued fraction gives tanh(x) = x / (1 + r), with no cancellation near 0.
    r = np.zeros_like(x)
    for odd in range(27, 1, -2):
        r = x * x / (odd + r)
    return np.where(abs(x) < 2, x * (r / (1 + r)), x - np.tanh(x))


@elementwise
def tanh_shrink_grad(x: Float64, out_grad: Float64) -> Any:
    return out_grad * np.tanh(x) ** 2


allow(tanh_shrink, lambda x: Bound(textbook=2 * abs(x)))
allow(tanh_shrink_grad, lambda x, g: Bound(textbook=2 * abs(g)))


@elementwise
def logsigmoid(x: Float64) -> Any:
    return -_common.softplus(-x)


@elementwise
def logsigmoid_grad(x: Float64, out_grad: Float64) -> Any:
    return out_grad * _common.sigmoid(-x)


# The usual formulas round a sum with 1 before its logarithm, and take 1 - sigmoid(x).
allow(logsigmoid, lambda x: Bound(textbook=1))
allow(logsigmoid_grad, lambda x, g: Bound(textbook=abs(g)))


@elementwise
def elu(x: Float64, alpha: float = 1.0) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(x))


@elementwise
def elu_grad(x: Float64, y: Any, out_grad: Float64, alpha: float = 1.0) -> Any:
    with_shape("y", x if y is None else y, x.shape)
    with_shape("out_grad", out_grad, x.shape)
    return out_grad * np.where(x > 0, 1.0, alpha * np.exp(x))


allow(elu, lambda x, alpha: Bound(textbook=2 * abs(alpha) * (x < 0)))  # exp(x) - 1
allow(elu_grad, lambda x, y, g, alpha: Bound(textbook=2 * abs(alpha * g) * (x < 0)))  # y + alpha


def _check_selu(scale: float, alpha: float) -> None:
    require(scale > 0 and alpha > 0, f"scale and alpha are {scale} and {alpha}, expected above 0")


@elementwise
def selu(x: Float64, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772) -> Any:
    _check_selu(scale, alpha)
    return scale * elu(x, alpha)


@elementwise
def selu_grad(
    y: Float64, out_grad: Float64, scale: float = 1.0507009873554805,
    alpha: float = 1.6732632423543772,
) -> Any:  # fmt: skip
    _check_selu(scale, alpha)
    floor, lost = scale * alpha, 0.0
    if math.isfinite(floor):  # the sum cancels as y saturates, so it needs what rounding lost
        (a, b), (c, d), (e, f) = (float(v).as_integer_ratio() for v in (scale, alpha, floor))
        lost = (a * c * f - e * b * d) / (b * d * f)
    return out_grad * np.select([y > 0, y == -floor], [scale, 0.0], (y + floor) + lost)


def _selu_grad_bound(y: Float64, g: Float64, scale: float, alpha: float) -> Bound:
    """A float32 `y` levels off at its rounded limit, where the slope is taken to be 0."""
    is_level = y == -np.float32(scale * alpha)
    return Bound(abs(y) * is_level, textbook=(abs(y) + scale * alpha) * (y <= 0)) * g


allow(selu, lambda x, scale, alpha: Bound(textbook=2 * scale * alpha * (x < 0)))
allow(selu_grad, _selu_grad_bound)


@elementwise
def mish(x: Float64, threshold: float = 20.0) -> Any:
    return weighted(np.tanh(softplus(x, 1.0, threshold)), x)


@elementwise
def mish_grad(x: Float64, out_grad: Float64, threshold: float = 20.0) -> Any:
    s = softplus(x, 1.0, threshold)
    gate_slope = softplus_grad(x, 1.0, 1.0, threshold) / np.cosh(s) ** 2
    return out_grad * (np.tanh(s) + weighted(gate_slope, x))


def _mish_grad_bound(x: Float64, g: Float64, threshold: float) -> Bound:
    size = gated_terms(np.tanh(softplus(x, 1.0, threshold)), mish_grad(x, 1.0, threshold))
    return Bound(size, textbook=1 + np.clip(x, 0, 20)) * g  # x * (1 - tanh**2), until that is 0


allow(mish, lambda x, threshold: Bound(textbook=np.fmin(abs(x), 40)))  # log(1 + exp(x))
allow(mish_grad, _mish_grad_bound)


@elementwise
def hardswish(x: Float64) -> Any:
    return weighted(np.clip(x + 3, 0, 6) / 6, x)


@elementwise
def hardswish_grad(x: Float64, out_grad: Float64) -> Any:
    return np.where(x <= -3, 0.0, out_grad * np.where(x >= 3, 1.0, (2 * x + 3) / 6))


allow(hardswish, lambda x: Bound(textbook=abs(x) * (abs(x) < 3)))  # x / 6 + 1 / 2
allow(hardswish_grad, lambda x, g: Bound(textbook=abs(g) * (abs(x) < 3)))


def _normal_cdf(x: Any) -> Any:
    return _erfc(-x * math.sqrt(0.5)) / 2


def _gelu_cubic(x: Any, cubic_weight: int = 1) -> Any:
    return math.sqrt(8 / math.pi) * x * (1 + cubic_weight * 0.044715 * x * x)


@elementwise
def gelu(x: Float64, approximate: bool = False) -> Any:
    return weighted(_common.sigmoid(_gelu_cubic(x)) if approximate else _normal_cdf(x), x)


@elementwise
def gelu_grad(x: Float64, out_grad: Float64, approximate: bool = False) -> Any:
    x = np.clip(x, -50, 50)  # saturated
    if approximate:
        return out_grad * _gated_slope(_gelu_cubic(x), _gelu_cubic(x, 3))
    return out_grad * (_normal_cdf(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi))


def _gelu_ulps(x: Float64) -> Any:
    """Its exponential's argument, about ``x**2 / 2``, is rounded."""
    return ULPS + 8 * np.fmin(abs(x), 40) ** 2


def _gelu_grad_bound(x: Float64, g: Float64, approximate: bool) -> Bound:
    size = gated_terms(finite(gelu(x, approximate) / x), gelu_grad(x, 1.0, approximate))
    stretch = _gelu_cubic(np.fmin(abs(x), 10), 3) if approximate else 0  # times 1 - tanh**2
    return Bound(size, _gelu_ulps(x), 1 + stretch / 2) * g


allow(gelu, lambda x, _: Bound(ulps=_gelu_ulps(x), textbook=np.fmin(abs(x), 40)))  # 1 + erf
allow(gelu_grad, _gelu_grad_bound)


def _scaled(x: Float64, beta: float) -> Any:
    require(beta != 0, "beta is 0, expected any other number")
    return beta * x


@elementwise
def softplus(x: Float64, beta: float = 1.0, threshold: float = 20.0) -> Any:
    t = _scaled(x, beta)
    smooth = np.where(t > 0, x, 0.0) + np.log1p(np.exp(-abs(t))) / beta
    return np.where(t > threshold, x, smooth)


@elementwise
def softplus_grad(x: Float64, out_grad: Float64, beta: float = 1.0, threshold: float = 20.0) -> Any:
    t = _scaled(x, beta)
    return out_grad * np.where(t > threshold, 1.0, _common.sigmoid(t))


def _softplus_ulps(x: Float64, beta: float) -> Any:
    """Its exponential's argument is rounded."""
    return ULPS + 2 * np.fmin(abs(beta * x), 750)


allow(softplus, lambda x, beta, _: Bound(ulps=_softplus_ulps(x, beta), textbook=1 / abs(beta)))
allow(softplus_grad, lambda x, g, beta, _: Bound(ulps=_softplus_ulps(x, beta)))


# Piecewise linear. A NaN fails every comparison that selects a gradient.


def _piece(slope: float, values: Any) -> Any:
    return slope * values if slope != 0 else np.zeros_like(values)


@elementwise
def relu(x: Float64) -> Any:
    return np.where(x <= 0, 0.0, x)


@elementwise
def relu_grad(y: Float64, out_grad: Float64) -> Any:
    return np.where(y > 0, out_grad, 0.0)


@elementwise
def relu6(x: Float64) -> Any:
    return np.clip(x, 0, 6)


@elementwise
def relu6_grad(y: Float64, out_grad: Float64) -> Any:
    return np.where((y > 0) & (y < 6), out_grad, 0.0)


@elementwise
def leaky_relu(x: Float64, negative_slope: float = 0.01) -> Any:
    return np.where(x > 0, x, weighted(negative_slope, x))


@elementwise
def leaky_relu_grad(x: Float64, out_grad: Float64, negative_slope: float = 0.01) -> Any:
    return np.where(x > 0, out_grad, _piece(negative_slope, out_grad))


@elementwise
def thresholded_relu(x: Float64, threshold: float = 1.0, value: float = 0.0) -> Any:
    return np.where(x <= threshold, value, x)


@elementwise
def thresholded_relu_grad(
    x: Float64, out_grad: Float64, threshold: float = 1.0, value: float = 0.0
) -> Any:
    return np.where(x > threshold, out_grad, 0.0)


def _beyond(x: Float64, threshold: float) -> Any:
    require(threshold >= 0, f"threshold is {threshold}, expected 0 or more")
    return abs(x) > threshold


@elementwise
def softshrink(x: Float64, threshold: float = 0.5) -> Any:
    return np.where(_beyond(x, threshold) | np.isnan(x), x - np.copysign(threshold, x), 0.0)


@elementwise
def softshrink_grad(x: Float64, out_grad: Float64, threshold: float = 0.5) -> Any:
    return np.where(_beyond(x, threshold), out_grad, 0.0)


@elementwise
def hardshrink(x: Float64, threshold: float = 0.5) -> Any:
    return np.where(_beyond(x, threshold) | np.isnan(x), x, 0.0)


@elementwise
def hardshrink_grad(x: Float64, out_grad: Float64, threshold: float = 0.5) -> Any:
    return np.where(_beyond(x, threshold), out_grad, 0.0)


def _check_ends(t_min: float, t_max: float) -> None:
    require(t_min <= t_max, f"t_min is {t_min}, expected at most t_max, which is {t_max}")


@elementwise
def hardtanh(x: Float64, t_min: float = -1.0, t_max: float = 1.0) -> Any:
    _check_ends(t_min, t_max)
    return np.clip(x, t_min, t_max)


@elementwise
def hardtanh_grad(x: Float64, out_grad: Float64, t_min: float = -1.0, t_max: float = 1.0) -> Any:
    _check_ends(t_min, t_max)
    return np.where((x > t_min) & (x < t_max), out_grad, 0.0)


@elementwise
def hardsigmoid(x: Float64, slope: float = 1 / 6, offset: float = 0.5) -> Any:
    return np.clip(weighted(slope, x) + offset, 0.0, 1.0)


allow(hardsigmoid, lambda x, slope, offset: Bound(np.fmin(abs(slope * x), 2) + abs(offset)))


@elementwise
def hardsigmoid_grad(
    y: Float64, out_grad: Float64, slope: float = 1 / 6, offset: float = 0.5
) -> Any:
    return np.where((y > 0) & (y < 1), _piece(slope, out_grad), 0.0)


brelu, brelu_grad = hardtanh, hardtanh_grad
soft_shrink, soft_shrink_grad = softshrink, softshrink_grad
hard_shrink, hard_shrink_grad = hardshrink, hardshrink_grad
hard_sigmoid, hard_sigmoid_grad = hardsigmoid, hardsigmoid_grad
