"""Turns a bare formula into an elementwise op, so that each reference is only its formula."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from .._types import Array
from ._bounds import FLUSHED, Bound, Call, Exemption, bound_of, finite
from ._common import as_float64, broadcast, reference_op, require, write_out

Op: TypeAlias = Callable[..., Array]

_KEYWORDS = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
    for name in ("out", "device")
]


def _convert(parameter: inspect.Parameter, value: Any, shape: tuple[int, ...]) -> Any:
    name = parameter.name
    if parameter.annotation is float:
        require(not math.isnan(value), f"{name} is nan, expected a number")
        return float(value)
    if "grad" not in name:  # a flag, or a saved array that is not read
        return value
    upstream = as_float64(0.0 if value is None and name.endswith("_grad_grad") else value)
    broadcast(name, upstream, shape)
    return upstream


def elementwise(formula: Callable[..., Any]) -> Op:
    """Adds ``out`` and ``device``, and hands the formula checked float64 arguments."""
    signature = inspect.signature(formula)
    parameters = list(signature.parameters.values())

    @functools.wraps(formula)
    def op(*args: Any, out: Any = None, device: str | None = None, **kwargs: Any) -> Array:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        main = as_float64(bound.args[0])
        others = [_convert(p, bound.arguments[p.name], main.shape) for p in parameters[1:]]
        result = formula(main, *others)
        several = isinstance(result, tuple)
        return write_out(tuple(map(np.asarray, result)) if several else np.asarray(result), out)

    vars(op)["__signature__"] = signature.replace(parameters=parameters + _KEYWORDS)
    allow(op, lambda *_: Bound())
    return reference_op(op)


def allow(op: Op, bounds: Callable[..., Bound | list[Bound]]) -> None:
    """Gives an op another bound than 8 ULP. `bounds` takes the arguments of its formula."""

    @bound_of(op)
    def of_call(call: Call, want: Any) -> list[Bound]:
        upstream = {name: call.array(name, 0) for name in call.arguments if "grad" in name}
        main, *others = (call.arguments | upstream).values()
        found = bounds(call.rounded(main), *others)
        each = found if isinstance(found, list) else [found] * 3
        return [_with_upstream(call, bound, upstream) for bound in each] if upstream else each


def _with_upstream(call: Call, bound: Bound, upstream: dict[str, Any]) -> Bound:
    """A slope may overflow or underflow before the upstream gradient multiplies it."""
    largest = functools.reduce(np.fmax, map(abs, upstream.values()))
    if "out_grad" not in upstream:
        return bound.unless({Exemption.INFINITE_UPSTREAM: np.isinf(largest)})
    slope = abs(call.reference(out_grad=np.ones_like(upstream["out_grad"])))
    vanishes = np.isinf(largest) & (slope < np.finfo(call.real).eps)
    exempt = {Exemption.INFINITE_UPSTREAM: vanishes, Exemption.OVERFLOW: call.overflows(slope)}
    lost = np.where(slope < FLUSHED[call.real.name], finite(slope * largest), 0.0)
    return replace(bound, absolute=bound.absolute + lost).unless(exempt)


def product(*factors: Any, over: tuple[Any, ...] = ()) -> Any:
    """A product and quotient that neither overflows nor underflows on the way."""
    above, below = [np.frexp(f) for f in factors], [np.frexp(d) for d in over]
    fraction = math.prod(f for f, _ in above) / math.prod(f for f, _ in below)
    return np.ldexp(fraction, sum(e for _, e in above) - sum(e for _, e in below))
