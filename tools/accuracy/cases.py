"""The activations' exact formulas."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pylossops import reference

from ..pointwise.exact import mp

Formula = Callable[..., Any]
# Upstream gradients, exact in every dtype. A first gradient gets 1, so that x alone repeats it.
D, V, P, Q = 0.75, -1.25, 1.375, 0.875
UPSTREAM = {
    "y": V,  # swiglu's second factor
    "out_grad": 1,
    "grad_out": D,
    "grad_x_grad": V,
    "y_grad_grad": P,
    "grad_out_grad_grad": Q,
}


@dataclass(frozen=True, eq=False)
class Case:
    op: str
    exact: Formula  # of x or y and the attributes, in mpmath; a tuple for several results
    given: dict[str, Any] = field(default_factory=dict)  # attributes other than the defaults
    limits: tuple[float, float] | None = None  # of a saved y
    periodic: bool = False

    @property
    def name(self) -> str:
        given = ", ".join(f"{name}={value}" for name, value in self.given.items())
        return f"{self.op}({given})" if given else self.op

    def _parameters(self) -> list[inspect.Parameter]:
        every = inspect.signature(getattr(reference, self.op)).parameters.values()
        return [p for p in every if p.name not in ("out", "device")]

    def attributes(self, dtype: Any) -> list[Any]:
        """As converted to the compute type."""
        real = np.float64 if dtype == np.float64 else np.float32
        optional = [p for p in self._parameters() if p.default not in (p.empty, None)]
        values = [self.given.get(p.name, p.default) for p in optional]
        return [value if isinstance(value, bool) else float(real(value)) for value in values]

    def arguments(self, x: Any) -> list[Any]:
        """For the op or its reference. `elu_grad` does not read its y."""
        names = [p.name for p in self._parameters()[1:] if p.default in (p.empty, None)]
        unread = "y" if self.op == "elu_grad" else None
        upstream = [None if name == unread else np.full_like(x, UPSTREAM[name]) for name in names]
        return [x, *upstream, *self.attributes(x.dtype)]


def saturated(t: Any) -> Any:
    """mpmath never overflows, and would labour over the exponential of 1e308."""
    return max(-5000, min(t, 5000))


def exp(t: Any) -> Any:
    return mp.exp(saturated(t))


def over(a: Any, b: Any) -> Any:
    return a / b if b else a * mp.inf


def sigmoid(t: Any) -> Any:
    return 1 / (1 + exp(-t))


def softplus(t: Any) -> Any:
    return max(t, 0) + mp.log1p(exp(-abs(t)))


def tanh(x: Any) -> Any:
    return mp.tanh(saturated(x))


def gelu_gate(x: Any, approximate: bool) -> tuple[Any, Any]:
    """What gelu multiplies x by, and the derivative of that."""
    x = mp.mpf(max(-60, min(x, 60)))
    if not approximate:
        return mp.ncdf(x), mp.npdf(x)
    scale, cubic = mp.sqrt(8 / mp.pi), mp.mpf("0.044715")
    t = scale * (x + cubic * x**3)
    return sigmoid(t), sigmoid(t) * sigmoid(-t) * scale * (1 + 3 * cubic * x**2)


def mish_gate(x: Any, threshold: float) -> tuple[Any, Any]:
    s, slope = (x, 1) if x > threshold else (softplus(x), sigmoid(x))
    return tanh(s), slope / mp.cosh(saturated(s)) ** 2


# Each op, and its derivative as a function of what it saves.
FORMULAS: dict[str, tuple[Formula, Formula]] = {
    "sin": (mp.sin, mp.cos),
    "cos": (mp.cos, lambda x: -mp.sin(x)),
    "tan": (mp.tan, lambda x: mp.cos(x) ** -2),
    "asin": (mp.asin, lambda x: over(1, mp.sqrt(1 - x * x))),
    "acos": (mp.acos, lambda x: over(-1, mp.sqrt(1 - x * x))),
    "atan": (mp.atan, lambda x: 1 / (1 + x * x)),
    "sinh": (lambda x: mp.sinh(saturated(x)), lambda x: mp.cosh(saturated(x))),
    "cosh": (lambda x: mp.cosh(saturated(x)), lambda x: mp.sinh(saturated(x))),
    "asinh": (mp.asinh, lambda x: 1 / mp.sqrt(x * x + 1)),
    "acosh": (lambda x: mp.acosh(x) if x >= 1 else mp.nan, lambda x: over(1, mp.sqrt(x * x - 1))),
    "atanh": (lambda x: mp.atanh(x) if abs(x) <= 1 else mp.nan, lambda x: over(1, 1 - x * x)),
    "log": (mp.log, lambda x: over(1, x)),
    "log2": (lambda x: mp.log(x) / mp.ln2, lambda x: over(1, x * mp.ln2)),
    "log10": (lambda x: mp.log(x) / mp.ln10, lambda x: over(1, x * mp.ln10)),
    "log1p": (mp.log1p, lambda x: over(1, 1 + x)),
    "tanh": (tanh, lambda y: 1 - y * y),
    "sigmoid": (sigmoid, lambda y: y * (1 - y)),
    "silu": (lambda x: x * sigmoid(x), lambda x: sigmoid(x) * (1 + x * sigmoid(-x))),
    "tanh_shrink": (lambda x: x - tanh(x) if abs(x) > 1e-12 else x**3 / 3, lambda x: tanh(x) ** 2),
    "logsigmoid": (lambda x: -softplus(-x), lambda x: sigmoid(-x)),
    "elu": (
        lambda x, alpha: x if x > 0 else alpha * mp.expm1(saturated(x)),
        lambda x, alpha: 1 if x > 0 else alpha * exp(x),
    ),
    "gelu": (
        lambda x, approximate: x * gelu_gate(x, approximate)[0],
        lambda x, approximate: mp.fdot((1, x), gelu_gate(x, approximate)),
    ),
    "softplus": (
        lambda x, beta, threshold: x if beta * x > threshold else softplus(beta * x) / beta,
        lambda x, beta, threshold: 1 if beta * x > threshold else sigmoid(beta * x),
    ),
    "selu": (
        lambda x, scale, alpha: scale * (x if x > 0 else alpha * mp.expm1(saturated(x))),
        lambda y, scale, alpha: scale if y > 0 else y + mp.mpf(scale) * alpha,
    ),
    "mish": (
        lambda x, threshold: x * mish_gate(x, threshold)[0],
        lambda x, threshold: mp.fdot((1, x), mish_gate(x, threshold)),
    ),
    "hardswish": (
        lambda x: x * max(0, min(x + 3, 6)) / 6,
        lambda x: x > 0 if abs(x) >= 3 else (2 * x + 3) / 6,
    ),
    "relu6": (lambda x: max(0, min(x, 6)), lambda y: 0 < y < 6),
    "relu": (lambda x: max(x, 0), lambda y: y > 0),
    "leaky_relu": (lambda x, a: x if x > 0 else a * x, lambda x, a: 1 if x > 0 else a),
    "thresholded_relu": (lambda x, t, value: x if x > t else value, lambda x, t, value: x > t),
    "softshrink": (lambda x, t: x - max(-t, min(x, t)), lambda x, t: abs(x) > t),
    "hardshrink": (lambda x, t: x if abs(x) > t else 0, lambda x, t: abs(x) > t),
    "hardtanh": (lambda x, low, high: max(low, min(x, high)), lambda x, low, high: low < x < high),
    "hardsigmoid": (lambda x, a, b: max(0, min(a * x + b, 1)), lambda y, a, b: a * (0 < y < 1)),
}

WITH_MORE_ARRAYS: dict[str, Formula] = {
    "swiglu": lambda x: FORMULAS["silu"][0](x) * V,
    "swiglu_grad": lambda x: (FORMULAS["silu"][1](x) * V, FORMULAS["silu"][0](x)),
    "relu_double_grad": lambda y: V if y > 0 else 0,
    "leaky_relu_double_grad": lambda x, a: V if x > 0 else mp.mpf(a) * V,
    "tanh_double_grad": lambda y: (-2 * y * D * V, (1 - y * y) * V),
    "sigmoid_double_grad": lambda y: ((1 - 2 * y) * D * V, y * (1 - y) * V),
    "log_double_grad": lambda x: (over(-D * V, x * x), over(V, x)),
    "elu_double_grad": lambda x, a: (0, V) if x > 0 else (exp(x) * a * D * V, exp(x) * a * V),
    "tanh_triple_grad": lambda y: (
        -2 * y * V * Q - 2 * D * V * P,
        -2 * y * V * P,
        (1 - y * y) * Q - 2 * y * D * P,
    ),
    "sigmoid_triple_grad": lambda y: (
        (1 - 2 * y) * V * Q - 2 * D * V * P,
        (1 - 2 * y) * V * P,
        y * (1 - y) * Q + (1 - 2 * y) * D * P,
    ),
}

VARIANTS: dict[str, list[dict[str, Any]]] = {
    "elu": [{"alpha": -1.7}],
    "gelu": [{"approximate": True}],
    "mish": [{"threshold": -1.0}],
    "softplus": [{"beta": -0.625}, {"beta": 2.7, "threshold": np.inf}],
}

RANGES = {"tanh": (-1, 1), "sigmoid": (0, 1), "selu": (-1.7580992, 1)}


def _case(activation: str, op: str, exact: Formula, given: dict[str, Any]) -> Case:
    limits = RANGES.get(activation) if op != activation else None
    periodic = activation in ("sin", "cos", "tan")
    return Case(op, exact, given, limits, periodic)


PAIRS = [
    (_case(name, name, forward, given), _case(name, f"{name}_grad", derivative, given))
    for name, (forward, derivative) in FORMULAS.items()
    for given in ({}, *VARIANTS.get(name, []))
]
HIGHER = [_case(op.rsplit("_", 2)[0], op, exact, {}) for op, exact in WITH_MORE_ARRAYS.items()]
CASES = {case.name: case for cases in (*PAIRS, HIGHER) for case in cases}
