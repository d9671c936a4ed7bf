"""A line for each activation: where its inputs lie, and how the peers compute it.

A formula's first argument is `m`, the functions of NumPy or JAX, or `t`, PyTorch's aten ops. The
other arguments' names choose their arrays, and `g` is the upstream gradient. Attributes have
their defaults. Paddle needs no formulas, as its ops have our names and arguments.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Formula = Callable[..., Any]
LN2, LN10, ROOT_HALF, PEAK = math.log(2), math.log(10), math.sqrt(0.5), (2 * math.pi) ** -0.5
SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772

# From standard normal values.
DOMAINS: dict[str, Formula] = {
    "real": lambda normal: 3 * normal,
    "unit": lambda normal: 0.99 * normal / (1 + normal * normal) ** 0.5,
    "positive": lambda normal: math.e**normal,
    "above one": lambda normal: 1.01 + 3 * abs(normal),
}


@dataclass(frozen=True)
class Activation:
    name: str
    gradient: Formula
    # PyTorch's backward kernel, with whatever that saves. Where it has none, ops in place.
    torch_gradient: Formula
    forward: Formula | None = None  # if `m` has nothing of this name
    torch_forward: Formula | None = None  # likewise for `t`
    domain: str = "real"
    in_numpy: bool = True

    def formulas(self, is_gradient: bool) -> tuple[Formula, Formula]:
        """For `m` and for `t`."""
        if is_gradient:
            return self.gradient, self.torch_gradient

        def by_name(library: Any, x: Any) -> Any:
            return getattr(library, self.name)(x)

        return self.forward or by_name, self.torch_forward or by_name


def array_names(formula: Formula) -> list[str]:
    return list(inspect.signature(formula).parameters)[1:]


def sigmoid(m: Any, x: Any) -> Any:
    return 1 / (1 + m.exp(-x))


def silu_slope(m: Any, x: Any) -> Any:
    gate = sigmoid(m, x)
    return ((1 - gate) * x + 1) * gate


def normal_cdf(m: Any, x: Any) -> Any:
    return m.erf(x * ROOT_HALF) * 0.5 + 0.5


def softplus(m: Any, x: Any) -> Any:
    return m.log1p(m.exp(-abs(x))) + m.maximum(x, 0)


def mish_gate(m: Any, x: Any) -> Any:
    return 1 - 2 / ((1 + m.exp(x)) ** 2 + 1)


def mish_slope(m: Any, x: Any) -> Any:
    gate = mish_gate(m, x)
    return gate + x * (1 - gate * gate) * sigmoid(m, x)


A = Activation
ACTIVATIONS = [
    A("sin", lambda m, x, g: m.cos(x) * g, lambda t, x, g: x.cos().mul_(g)),
    A("cos", lambda m, x, g: -m.sin(x) * g, lambda t, x, g: x.sin().mul_(g).neg_()),
    A("tan", lambda m, x, g: (m.tan(x) ** 2 + 1) * g,
      lambda t, x, g: g.addcmul(x.tan().square_(), g)),
    A("asin", lambda m, x, g: g / m.sqrt(1 - x * x),
      lambda t, x, g: x.square().neg_().add_(1).rsqrt_().mul_(g), domain="unit"),
    A("acos", lambda m, x, g: -(g / m.sqrt(1 - x * x)),
      lambda t, x, g: x.square().neg_().add_(1).rsqrt_().mul_(g).neg_(), domain="unit"),
    A("atan", lambda m, x, g: g / (x * x + 1), lambda t, x, g: g / x.square().add_(1)),
    A("sinh", lambda m, x, g: m.cosh(x) * g, lambda t, x, g: x.cosh().mul_(g)),
    A("cosh", lambda m, x, g: m.sinh(x) * g, lambda t, x, g: x.sinh().mul_(g)),
    A("asinh", lambda m, x, g: g / m.sqrt(x * x + 1),
      lambda t, x, g: x.square().add_(1).rsqrt_().mul_(g)),
    A("acosh", lambda m, x, g: g / m.sqrt(x * x - 1),
      lambda t, x, g: x.square().sub_(1).rsqrt_().mul_(g), domain="above one"),
    A("atanh", lambda m, x, g: g / (1 - x * x),
      lambda t, x, g: g / x.square().neg_().add_(1), domain="unit"),
    A("log", lambda m, x, g: g / x, lambda t, x, g: g / x, domain="positive"),
    A("log2", lambda m, x, g: g / x * (1 / LN2),
      lambda t, x, g: (g / x).mul_(1 / LN2), domain="positive"),
    A("log10", lambda m, x, g: g / x * (1 / LN10),
      lambda t, x, g: (g / x).mul_(1 / LN10), domain="positive"),
    A("log1p", lambda m, x, g: g / (x + 1), lambda t, x, g: g / (x + 1), domain="positive"),
    A("tanh", lambda m, y, g: (1 - y * y) * g, lambda t, y, g: t.tanh_backward(g, y)),
    A("sigmoid", lambda m, y, g: (1 - y) * y * g, lambda t, y, g: t.sigmoid_backward(g, y),
      sigmoid),
    A("silu", lambda m, x, g: silu_slope(m, x) * g, lambda t, x, g: t.silu_backward(g, x),
      lambda m, x: x / (1 + m.exp(-x))),
    A("tanh_shrink", lambda m, x, g: m.tanh(x) ** 2 * g, lambda t, x, g: x.tanh().square_().mul_(g),
      lambda m, x: x - m.tanh(x), lambda t, x: x.tanh().neg_().add_(x)),
    A("logsigmoid", lambda m, x, g: g / (m.exp(x) + 1),
      lambda t, x, g, decay: t.log_sigmoid_backward(g, x, decay),
      lambda m, x: m.minimum(x, 0) - m.log1p(m.exp(-abs(x))), lambda t, x: t.log_sigmoid(x)),
    A("elu", lambda m, x, g: m.exp(m.minimum(x, 0)) * g,
      lambda t, x, g: t.elu_backward(g, 1, 1, 1, False, x),
      lambda m, x: m.expm1(m.minimum(x, 0)) + m.maximum(x, 0)),
    A("gelu", lambda m, x, g: (normal_cdf(m, x) + m.exp(-0.5 * x * x) * x * PEAK) * g,
      lambda t, x, g: t.gelu_backward(g, x), lambda m, x: normal_cdf(m, x) * x, in_numpy=False),
    A("softplus", lambda m, x, g: sigmoid(m, x) * g,
      lambda t, x, g: t.softplus_backward(g, x, 1, 20), softplus),
    A("selu", lambda m, y, g: m.where(y > 0, SELU_SCALE, y + SELU_SCALE * SELU_ALPHA) * g,
      lambda t, y, g: t.elu_backward(g, SELU_ALPHA, SELU_SCALE, 1, True, y),
      lambda m, x: (m.expm1(m.minimum(x, 0)) * SELU_ALPHA + m.maximum(x, 0)) * SELU_SCALE),
    A("mish", lambda m, x, g: mish_slope(m, x) * g, lambda t, x, g: t.mish_backward(g, x),
      lambda m, x: x * mish_gate(m, x)),
    A("hardswish", lambda m, x, g: m.where(abs(x) < 3, x * (1 / 3) + 0.5, x > 0) * g,
      lambda t, x, g: t.hardswish_backward(g, x), lambda m, x: m.clip(x + 3, 0, 6) * x * (1 / 6)),
    A("relu6", lambda m, y, g: g * ((y > 0) & (y < 6)),
      lambda t, y, g: t.hardtanh_backward(g, y, 0, 6), lambda m, x: m.clip(x, 0, 6)),
    A("relu", lambda m, y, g: g * (y > 0), lambda t, y, g: t.threshold_backward(g, y, 0),
      lambda m, x: m.maximum(x, 0)),
    A("leaky_relu", lambda m, x, g: m.where(x > 0, g, 0.01 * g),
      lambda t, x, g: t.leaky_relu_backward(g, x, 0.01, False),
      lambda m, x: m.maximum(x, 0.01 * x)),
    A("thresholded_relu", lambda m, x, g: g * (x > 1),
      lambda t, x, g: t.threshold_backward(g, x, 1),
      lambda m, x: x * (x > 1), lambda t, x: t.threshold(x, 1, 0)),
    A("softshrink", lambda m, x, g: g * (abs(x) > 0.5),
      lambda t, x, g: t.softshrink_backward(g, x, 0.5), lambda m, x: x - m.clip(x, -0.5, 0.5)),
    A("hardshrink", lambda m, x, g: g * (abs(x) > 0.5),
      lambda t, x, g: t.hardshrink_backward(g, x, 0.5), lambda m, x: x * (abs(x) > 0.5)),
    A("hardtanh", lambda m, x, g: g * (abs(x) < 1),
      lambda t, x, g: t.hardtanh_backward(g, x, -1, 1), lambda m, x: m.clip(x, -1, 1)),
    A("hardsigmoid", lambda m, y, g: g * ((y > 0) & (y < 1)) * (1 / 6),
      lambda t, x, g: t.hardsigmoid_backward(g, x), lambda m, x: m.clip(x * (1 / 6) + 0.5, 0, 1)),
]  # fmt: skip
