"""The activations without attributes, which differ only in what their gradient reads."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from .. import _lossops
from .._types import Array, ArrayLike

__all__ = [
    "acos", "acos_", "acos_grad", "acos_grad_", "acosh", "acosh_", "acosh_grad", "acosh_grad_",
    "asin", "asin_", "asin_grad", "asin_grad_", "asinh", "asinh_", "asinh_grad", "asinh_grad_",
    "atan", "atan_", "atan_grad", "atan_grad_", "atanh", "atanh_", "atanh_grad", "atanh_grad_",
    "cos", "cos_", "cos_grad", "cos_grad_", "cosh", "cosh_", "cosh_grad", "cosh_grad_", "hardswish",
    "hardswish_grad", "hardswish_grad_", "log", "log1p", "log1p_", "log1p_grad", "log1p_grad_",
    "log2", "log2_", "log2_grad", "log2_grad_", "log10", "log10_", "log10_grad", "log10_grad_",
    "log_", "log_grad", "log_grad_", "logsigmoid", "logsigmoid_grad", "logsigmoid_grad_", "relu",
    "relu6", "relu6_grad", "relu6_grad_", "relu_", "relu_grad", "relu_grad_", "sigmoid", "sigmoid_",
    "sigmoid_grad", "sigmoid_grad_", "sin", "sin_", "sin_grad", "sin_grad_", "sinh", "sinh_",
    "sinh_grad", "sinh_grad_", "swish", "swish_grad", "swish_grad_", "tan", "tan_", "tan_grad",
    "tan_grad_", "tanh", "tanh_", "tanh_grad", "tanh_grad_", "tanh_shrink", "tanh_shrink_grad",
    "tanh_shrink_grad_",
]  # fmt: skip

Forward: TypeAlias = Callable[[ArrayLike], Array]
Gradient: TypeAlias = Callable[[ArrayLike, ArrayLike], Array]


def _forms(
    name: str, saved: Literal["x", "out"], ours: str = ""
) -> tuple[Forward, Forward, Gradient, Gradient]:
    """The op and its gradient, each followed by its form in place."""
    ours = ours or name

    def form(suffix: str) -> Callable[..., Array]:
        op = getattr(_lossops, ours + suffix)

        def forward(x: ArrayLike) -> Array:
            return op(x, None, None)

        def from_x(x: ArrayLike, out_grad: ArrayLike) -> Array:
            return op(x, out_grad, None, None)

        def from_out(out: ArrayLike, out_grad: ArrayLike) -> Array:
            return op(out, out_grad, None, None)

        is_gradient = "grad" in suffix
        function = (from_x if saved == "x" else from_out) if is_gradient else forward
        function.__name__ = function.__qualname__ = name + suffix
        over = f", written over ``{'out_grad' if is_gradient else 'x'}``" * suffix.endswith("_")
        function.__doc__ = f"`pylossops.{ours}{suffix.removesuffix('_')}`{over}."
        return function

    return form(""), form("_"), form("_grad"), form("_grad_")


sin, sin_, sin_grad, sin_grad_ = _forms("sin", "x")
cos, cos_, cos_grad, cos_grad_ = _forms("cos", "x")
tan, tan_, tan_grad, tan_grad_ = _forms("tan", "x")
asin, asin_, asin_grad, asin_grad_ = _forms("asin", "x")
acos, acos_, acos_grad, acos_grad_ = _forms("acos", "x")
atan, atan_, atan_grad, atan_grad_ = _forms("atan", "x")
sinh, sinh_, sinh_grad, sinh_grad_ = _forms("sinh", "x")
cosh, cosh_, cosh_grad, cosh_grad_ = _forms("cosh", "x")
asinh, asinh_, asinh_grad, asinh_grad_ = _forms("asinh", "x")
acosh, acosh_, acosh_grad, acosh_grad_ = _forms("acosh", "x")
atanh, atanh_, atanh_grad, atanh_grad_ = _forms("atanh", "x")
log, log_, log_grad, log_grad_ = _forms("log", "x")
log2, log2_, log2_grad, log2_grad_ = _forms("log2", "x")
log10, log10_, log10_grad, log10_grad_ = _forms("log10", "x")
log1p, log1p_, log1p_grad, log1p_grad_ = _forms("log1p", "x")
tanh, tanh_, tanh_grad, tanh_grad_ = _forms("tanh", "out")
sigmoid, sigmoid_, sigmoid_grad, sigmoid_grad_ = _forms("sigmoid", "out")
relu, relu_, relu_grad, relu_grad_ = _forms("relu", "out")

# Paddle has no forward op in place for these.
tanh_shrink, _, tanh_shrink_grad, tanh_shrink_grad_ = _forms("tanh_shrink", "x")
logsigmoid, _, logsigmoid_grad, logsigmoid_grad_ = _forms("logsigmoid", "x")
hardswish, _, hardswish_grad, hardswish_grad_ = _forms("hardswish", "x")
relu6, _, relu6_grad, relu6_grad_ = _forms("relu6", "out")
swish, _, swish_grad, swish_grad_ = _forms("swish", "x", ours="silu")
