"""The activations' double and triple gradients."""

from typing import Any

import numpy as np

from ._activations import leaky_relu_grad, relu_grad
from ._bounds import Bound, fast_exp
from ._common import Float64
from ._elementwise import Op, allow, elementwise, product

__all__ = [
    "elu_double_grad", "leaky_relu_double_grad", "log_double_grad", "relu_double_grad",
    "sigmoid_double_grad", "sigmoid_triple_grad", "tanh_double_grad", "tanh_triple_grad",
]  # fmt: skip


@elementwise
def relu_double_grad(y: Float64, grad_x_grad: Float64) -> Any:
    return relu_grad(y, grad_x_grad)


@elementwise
def leaky_relu_double_grad(x: Float64, grad_x_grad: Float64, negative_slope: float = 0.01) -> Any:
    return leaky_relu_grad(x, grad_x_grad, negative_slope)


@elementwise
def tanh_double_grad(y: Float64, grad_out: Float64, grad_x_grad: Float64) -> Any:
    return product(-2, y, grad_out, grad_x_grad), product(1 - y, 1 + y, grad_x_grad)


@elementwise
def sigmoid_double_grad(y: Float64, grad_out: Float64, grad_x_grad: Float64) -> Any:
    return product(2, 0.5 - y, grad_out, grad_x_grad), product(y, 1 - y, grad_x_grad)


# The usual slopes are 1 - y * y and y - y * y.
allow(tanh_double_grad, lambda y, d, v: [Bound(), Bound(textbook=abs(v) * (1 + y * y))])
allow(sigmoid_double_grad, lambda y, d, v: [Bound(), Bound(textbook=abs(v) * (abs(y) + y * y))])


@elementwise
def log_double_grad(x: Float64, grad_out: Float64, grad_x_grad: Float64) -> Any:
    return product(-grad_out, grad_x_grad, over=(x, x)), grad_x_grad / x


@elementwise
def elu_double_grad(x: Float64, grad_out: Float64, grad_x_grad: Float64, alpha: float = 1.0) -> Any:
    return (
        np.where(x > 0, 0.0, product(alpha, np.exp(x), grad_out, grad_x_grad)),
        np.where(x > 0, grad_x_grad, product(alpha, np.exp(x), grad_x_grad)),
    )


def _elu_double_grad_bounds(x: Float64, d: Any, v: Any, alpha: float) -> list[Bound]:
    lost = fast_exp(np.minimum(x, 0))
    return [Bound(textbook=abs(each) * lost) for each in elu_double_grad(x, d, v, alpha)]


allow(elu_double_grad, _elu_double_grad_bounds)


def _triple(slope: tuple[Any, Any], half_curvature: Any, d: Any, v: Any, p: Any, q: Any) -> Any:
    """For a slope that is quadratic in y, as two factors, with derivative 2 * half_curvature."""
    return (
        product(2, half_curvature, v, q) - product(2, d, v, p),
        product(2, half_curvature, v, p),
        product(*slope, q) + product(2, half_curvature, d, p),
    )


@elementwise
def tanh_triple_grad(
    y: Float64, grad_out: Float64, grad_x_grad: Float64, y_grad_grad: Any, grad_out_grad_grad: Any
) -> Any:
    return _triple((1 - y, 1 + y), -y, grad_out, grad_x_grad, y_grad_grad, grad_out_grad_grad)


@elementwise
def sigmoid_triple_grad(
    y: Float64, grad_out: Float64, grad_x_grad: Float64, y_grad_grad: Any, grad_out_grad_grad: Any
) -> Any:
    return _triple((y, 1 - y), 0.5 - y, grad_out, grad_x_grad, y_grad_grad, grad_out_grad_grad)


def _allow_two_terms(op: Op) -> None:
    """Each term has either `p` or `q`. The last result has the slope, as the double gradient's."""

    def bounds(y: Float64, d: Any, v: Any, p: Any, q: Any) -> list[Bound]:
        terms = zip(op(y, d, v, p, None), op(y, d, v, None, q), strict=True)
        sizes = [abs(with_p) + abs(with_q) for with_p, with_q in terms]
        return [*map(Bound, sizes[:2]), Bound(sizes[2], textbook=sizes[2] + abs(q) * y * y)]

    allow(op, bounds)


_allow_two_terms(tanh_triple_grad)
_allow_two_terms(sigmoid_triple_grad)
