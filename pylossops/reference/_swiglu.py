"""The gated linear unit."""

import numpy as np

from .._types import Array, ArrayLike, OutPair
from ._activations import silu, silu_grad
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
