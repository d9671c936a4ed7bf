"""The activations and their first gradients."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _common
from ._common import Float64, require, weighted, with_shape
from ._elementwise import Op, elementwise, product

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


# Curved


@elementwise
def tanh(x: Float64) -> Any:
    return np.tanh(x)


@elementwise
def tanh_grad(y: Float64, out_grad: Float64) -> Any:
    return out_grad * ((1 - y) * (1 + y))


@elementwise
def sigmoid(x: Float64) -> Any:
    return _common.sigmoid(x)


@elementwise
def sigmoid_grad(y: Float64, out_grad: Float64) -> Any:
    return out_grad * (y * (1 - y))


def _gated_slope(t: Any, stretch: Any) -> Any:
    """The derivative of ``x * sigmoid(t(x))``, where ``stretch`` is ``x * t'(x)``."""
    return _common.sigmoid(t) * (1 + _common.sigmoid(-t) * stretch)


@elementwise
def silu(x: Float64) -> Any:
    return weighted(_common.sigmoid(x), x)


@elementwise
def silu_grad(x: Float64, out_grad: Float64) -> Any:
    x = np.clip(x, -1000, 1000)  # saturated
    return out_grad * _gated_slope(x, x)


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


@elementwise
def logsigmoid(x: Float64) -> Any:
    return -_common.softplus(-x)


@elementwise
def logsigmoid_grad(x: Float64, out_grad: Float64) -> Any:
    return out_grad * _common.sigmoid(-x)


@elementwise
def elu(x: Float64, alpha: float = 1.0) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(x))


@elementwise
def elu_grad(x: Float64, y: Any, out_grad: Float64, alpha: float = 1.0) -> Any:
    with_shape("y", x if y is None else y, x.shape)
    with_shape("out_grad", out_grad, x.shape)
    return out_grad * np.where(x > 0, 1.0, alpha * np.exp(x))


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


@elementwise
def mish(x: Float64, threshold: float = 20.0) -> Any:
    return weighted(np.tanh(softplus(x, 1.0, threshold)), x)


@elementwise
def mish_grad(x: Float64, out_grad: Float64, threshold: float = 20.0) -> Any:
    s = softplus(x, 1.0, threshold)
    gate_slope = softplus_grad(x, 1.0, 1.0, threshold) / np.cosh(s) ** 2
    return out_grad * (np.tanh(s) + weighted(gate_slope, x))


@elementwise
def hardswish(x: Float64) -> Any:
    return weighted(np.clip(x + 3, 0, 6) / 6, x)


@elementwise
def hardswish_grad(x: Float64, out_grad: Float64) -> Any:
    return np.where(x <= -3, 0.0, out_grad * np.where(x >= 3, 1.0, (2 * x + 3) / 6))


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


@elementwise
def hardsigmoid_grad(
    y: Float64, out_grad: Float64, slope: float = 1 / 6, offset: float = 0.5
) -> Any:
    return np.where((y > 0) & (y < 1), _piece(slope, out_grad), 0.0)


brelu, brelu_grad = hardtanh, hardtanh_grad
soft_shrink, soft_shrink_grad = softshrink, softshrink_grad
hard_shrink, hard_shrink_grad = hardshrink, hardshrink_grad
hard_sigmoid, hard_sigmoid_grad = hardsigmoid, hardsigmoid_grad
