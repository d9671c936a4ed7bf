"""The gated linear unit."""

from typing import Any

import numpy as np

from .._types import Array, ArrayLike, OutPair
from ._activations import silu, silu_grad, silu_slope_bound
from ._bounds import Bound, Call, Exemption, bound_of, fast_exp
from ._common import (
    Float64,
    as_float64,
    broadcast,
    reference_op,
    require,
    times_exp,
    with_shape,
    write_out,
)

__all__ = ["swiglu", "swiglu_grad"]


def _factors(x: ArrayLike, y: ArrayLike | None) -> list[Float64]:
    x = as_float64(x)
    if y is not None:
        return [x, with_shape("y", y, x.shape)]
    is_even = x.ndim > 0 and x.shape[-1] % 2 == 0
    require(is_even, f"x has shape {x.shape}, expected a last axis of even size")
    return np.split(x, 2, axis=-1)


def _times(factor: Float64, x: Float64, offset: float, y: Float64) -> Float64:
    """``factor * y``. Far below 0 the factor is ``(x + offset) * exp(x)``, which may underflow."""
    return np.where(x < -700, times_exp(y, x) * (np.maximum(x, -1500) + offset), factor * y)


@reference_op
def swiglu(
    x: ArrayLike, y: ArrayLike | None = None, *, out: Array | None = None, device: str | None = None
) -> Array:
    gate, value = _factors(x, y)
    product = _times(silu(gate), gate, 0, value)
    # There silu is x / 2, which may round to 0.
    return write_out(np.where(abs(gate) < 1e-300, gate * (value / 2), product), out)


@bound_of(swiglu)
def _swiglu_bound(call: Call, want: Any) -> list[Bound]:
    gate, _ = _factors(call.x, call.y)
    return [Bound(textbook=abs(want) * fast_exp(np.minimum(gate, 0)))]


@reference_op
def swiglu_grad(
    x: ArrayLike, y: ArrayLike | None, out_grad: ArrayLike, *, out: OutPair | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    gate, value = _factors(x, y)
    upstream = broadcast("out_grad", out_grad, gate.shape)
    both = _times(silu_grad(gate, 1.0), gate, 1, value) * upstream, silu(gate) * upstream
    grads = (np.concatenate(both, axis=-1), None) if y is None else tuple(map(np.asarray, both))
    return write_out(grads, out)


@bound_of(swiglu_grad, "the gradient for x", "the gradient for y")
def _swiglu_grad_bounds(call: Call, want: Any) -> list[Bound]:
    gate, value = map(call.rounded, _factors(call.x, call.y))
    upstream = np.broadcast_to(call.array("out_grad"), gate.shape)
    for_gate = silu_slope_bound(gate) * value
    for_gate = for_gate.unless({Exemption.OVERFLOW: call.overflows(for_gate.size)})
    for_value = Bound(textbook=abs(silu(gate)) * fast_exp(np.minimum(gate, 0)))
    exempt = {Exemption.INFINITE_UPSTREAM: np.isinf(upstream)}
    both = [(each * upstream).unless(exempt) for each in (for_gate, for_value)]
    if call.y is not None:
        return both
    # One result holds both, so each bound is 0 in the other's half.
    is_gate = np.arange(2 * gate.shape[-1]) < gate.shape[-1]
    first, second = (each.map(lambda values: np.tile(values, 2)) for each in both)
    return [first * is_gate + second * ~is_gate]
