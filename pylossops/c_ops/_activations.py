"""The activations that have attributes or further arrays."""

from typing import Literal, TypeAlias

from .. import _lossops, _swiglu
from .._types import Array, ArrayLike

__all__ = [
    "elu", "elu_", "elu_grad", "elu_grad_", "gelu", "gelu_grad", "hardshrink", "hardshrink_grad",
    "hardshrink_grad_", "hardsigmoid", "hardsigmoid_grad", "hardsigmoid_grad_", "hardtanh",
    "hardtanh_", "hardtanh_grad", "hardtanh_grad_", "leaky_relu", "leaky_relu_", "leaky_relu_grad",
    "leaky_relu_grad_", "mish", "mish_grad", "mish_grad_", "selu", "selu_grad", "silu", "silu_",
    "silu_grad", "silu_grad_", "softplus", "softplus_grad", "softplus_grad_", "softshrink",
    "softshrink_grad", "softshrink_grad_", "swiglu", "swiglu_grad", "thresholded_relu",
    "thresholded_relu_", "thresholded_relu_grad", "thresholded_relu_grad_",
]  # fmt: skip


def silu(x: ArrayLike) -> Array:
    """`pylossops.silu`."""
    return _lossops.silu(x, None, None)


def silu_(x: Array) -> Array:
    """`silu`, written over ``x``."""
    return _lossops.silu_(x, None, None)


def silu_grad(x: ArrayLike, out: ArrayLike, out_grad: ArrayLike) -> Array:
    """`pylossops.silu_grad`. ``out`` is not read."""
    return _lossops.silu_grad(x, out_grad, None, None)


def silu_grad_(x: ArrayLike, out: ArrayLike, out_grad: Array) -> Array:
    """`silu_grad`, written over ``out_grad``."""
    return _lossops.silu_grad_(x, out_grad, None, None)


def elu(x: ArrayLike, alpha: float) -> Array:
    """`pylossops.elu`."""
    return _lossops.elu(x, alpha, None, None)


def elu_(x: Array, alpha: float) -> Array:
    """`elu`, written over ``x``."""
    return _lossops.elu_(x, alpha, None, None)


def elu_grad(x: ArrayLike, out: ArrayLike, out_grad: ArrayLike, alpha: float) -> Array:
    """`pylossops.elu_grad`."""
    return _lossops.elu_grad(x, out, out_grad, alpha, None, None)


def elu_grad_(x: ArrayLike, out: ArrayLike, out_grad: Array, alpha: float) -> Array:
    """`elu_grad`, written over ``out_grad``."""
    return _lossops.elu_grad_(x, out, out_grad, alpha, None, None)


def leaky_relu(x: ArrayLike, negative_slope: float) -> Array:
    """`pylossops.leaky_relu`."""
    return _lossops.leaky_relu(x, negative_slope, None, None)


def leaky_relu_(x: Array, negative_slope: float) -> Array:
    """`leaky_relu`, written over ``x``."""
    return _lossops.leaky_relu_(x, negative_slope, None, None)


def leaky_relu_grad(x: ArrayLike, out_grad: ArrayLike, negative_slope: float) -> Array:
    """`pylossops.leaky_relu_grad`."""
    return _lossops.leaky_relu_grad(x, out_grad, negative_slope, None, None)


def leaky_relu_grad_(x: ArrayLike, out_grad: Array, negative_slope: float) -> Array:
    """`leaky_relu_grad`, written over ``out_grad``."""
    return _lossops.leaky_relu_grad_(x, out_grad, negative_slope, None, None)


def thresholded_relu(x: ArrayLike, threshold: float, value: float) -> Array:
    """`pylossops.thresholded_relu`."""
    return _lossops.thresholded_relu(x, threshold, value, None, None)


def thresholded_relu_(x: Array, threshold: float, value: float) -> Array:
    """`thresholded_relu`, written over ``x``."""
    return _lossops.thresholded_relu_(x, threshold, value, None, None)


def thresholded_relu_grad(
    x: ArrayLike, out_grad: ArrayLike, threshold: float, value: float
) -> Array:
    """`pylossops.thresholded_relu_grad`."""
    return _lossops.thresholded_relu_grad(x, out_grad, threshold, value, None, None)


def thresholded_relu_grad_(x: ArrayLike, out_grad: Array, threshold: float, value: float) -> Array:
    """`thresholded_relu_grad`, written over ``out_grad``."""
    return _lossops.thresholded_relu_grad_(x, out_grad, threshold, value, None, None)


def softshrink(x: ArrayLike, threshold: float) -> Array:
    """`pylossops.softshrink`."""
    return _lossops.softshrink(x, threshold, None, None)


def softshrink_grad(x: ArrayLike, out_grad: ArrayLike, threshold: float) -> Array:
    """`pylossops.softshrink_grad`."""
    return _lossops.softshrink_grad(x, out_grad, threshold, None, None)


def softshrink_grad_(x: ArrayLike, out_grad: Array, threshold: float) -> Array:
    """`softshrink_grad`, written over ``out_grad``."""
    return _lossops.softshrink_grad_(x, out_grad, threshold, None, None)


def hardshrink(x: ArrayLike, threshold: float) -> Array:
    """`pylossops.hardshrink`."""
    return _lossops.hardshrink(x, threshold, None, None)


def hardshrink_grad(x: ArrayLike, out_grad: ArrayLike, threshold: float) -> Array:
    """`pylossops.hardshrink_grad`."""
    return _lossops.hardshrink_grad(x, out_grad, threshold, None, None)


def hardshrink_grad_(x: ArrayLike, out_grad: Array, threshold: float) -> Array:
    """`hardshrink_grad`, written over ``out_grad``."""
    return _lossops.hardshrink_grad_(x, out_grad, threshold, None, None)


def hardtanh(x: ArrayLike, t_min: float, t_max: float) -> Array:
    """`pylossops.hardtanh`."""
    return _lossops.hardtanh(x, t_min, t_max, None, None)


def hardtanh_(x: Array, t_min: float, t_max: float) -> Array:
    """`hardtanh`, written over ``x``."""
    return _lossops.hardtanh_(x, t_min, t_max, None, None)


def hardtanh_grad(x: ArrayLike, out_grad: ArrayLike, t_min: float, t_max: float) -> Array:
    """`pylossops.hardtanh_grad`."""
    return _lossops.hardtanh_grad(x, out_grad, t_min, t_max, None, None)


def hardtanh_grad_(x: ArrayLike, out_grad: Array, t_min: float, t_max: float) -> Array:
    """`hardtanh_grad`, written over ``out_grad``."""
    return _lossops.hardtanh_grad_(x, out_grad, t_min, t_max, None, None)


def hardsigmoid(x: ArrayLike, slope: float, offset: float) -> Array:
    """`pylossops.hardsigmoid`."""
    return _lossops.hardsigmoid(x, slope, offset, None, None)


def hardsigmoid_grad(out: ArrayLike, out_grad: ArrayLike, slope: float, offset: float) -> Array:
    """`pylossops.hardsigmoid_grad`."""
    return _lossops.hardsigmoid_grad(out, out_grad, slope, offset, None, None)


def hardsigmoid_grad_(out: ArrayLike, out_grad: Array, slope: float, offset: float) -> Array:
    """`hardsigmoid_grad`, written over ``out_grad``."""
    return _lossops.hardsigmoid_grad_(out, out_grad, slope, offset, None, None)


def softplus(x: ArrayLike, beta: float = 1.0, threshold: float = 20.0) -> Array:
    """`pylossops.softplus`."""
    return _lossops.softplus(x, beta, threshold, None, None)


def softplus_grad(x: ArrayLike, out_grad: ArrayLike, beta: float, threshold: float) -> Array:
    """`pylossops.softplus_grad`."""
    return _lossops.softplus_grad(x, out_grad, beta, threshold, None, None)


def softplus_grad_(x: ArrayLike, out_grad: Array, beta: float, threshold: float) -> Array:
    """`softplus_grad`, written over ``out_grad``."""
    return _lossops.softplus_grad_(x, out_grad, beta, threshold, None, None)


def selu(x: ArrayLike, scale: float, alpha: float) -> Array:
    """`pylossops.selu`."""
    return _lossops.selu(x, scale, alpha, None, None)


def selu_grad(out: ArrayLike, out_grad: ArrayLike, scale: float, alpha: float) -> Array:
    """`pylossops.selu_grad`."""
    return _lossops.selu_grad(out, out_grad, scale, alpha, None, None)


def mish(x: ArrayLike, threshold: float) -> Array:
    """`pylossops.mish`. Paddle calls the threshold ``lambda``."""
    return _lossops.mish(x, threshold, None, None)


def mish_grad(x: ArrayLike, out_grad: ArrayLike, threshold: float) -> Array:
    """`pylossops.mish_grad`, but with softplus's slope as ``1 - exp(-x)`` above the threshold."""
    return _lossops.paddle_mish_grad(x, out_grad, threshold, None, None)


def mish_grad_(x: ArrayLike, out_grad: Array, threshold: float) -> Array:
    """`mish_grad`, written over ``out_grad``."""
    return _lossops.paddle_mish_grad_(x, out_grad, threshold, None, None)


Approximate: TypeAlias = bool | Literal["tanh", "none"]


def _as_flag(approximate: Approximate) -> object:
    names = {"tanh": True, "none": False}
    return names.get(approximate, approximate) if isinstance(approximate, str) else approximate


def gelu(x: ArrayLike, approximate: Approximate = False) -> Array:
    """`pylossops.gelu`, where ``"tanh"`` also means True."""
    return _lossops.gelu(x, _as_flag(approximate), None, None)


def gelu_grad(x: ArrayLike, out_grad: ArrayLike, approximate: Approximate) -> Array:
    """`pylossops.gelu_grad`, where ``"tanh"`` also means True."""
    return _lossops.gelu_grad(x, out_grad, _as_flag(approximate), None, None)


def swiglu(x: ArrayLike, y: ArrayLike | None) -> Array:
    """`pylossops.swiglu`."""
    return _lossops.swiglu(x, y, None, None)


def swiglu_grad(
    x: ArrayLike, y: ArrayLike | None, out_grad: ArrayLike
) -> tuple[Array, Array | None]:
    """`pylossops.swiglu_grad`: always a pair, whose second item is None if ``y`` is."""
    return _swiglu.swiglu_grad(x, y, out_grad)
