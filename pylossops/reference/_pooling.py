"""Max pooling and its gradient."""

import math
import operator
from typing import Any

import numpy as np

from .._types import Array, ArrayLike, IndexType, IntOrPair, OutPair
from ._bounds import EXACT, Bound, Call, Exemption, bound_of
from ._common import holds_floats, on_host, reference_op, require, write_out

__all__ = ["max_pool_grad_with_argmax_v2", "max_pool_with_argmax_v2"]


def _numbers(name: str, array: ArrayLike) -> Any:
    values = on_host(array)
    if values.dtype == bool:
        raise TypeError(f"{name} has dtype bool, expected floats or integers")
    return values.astype(values.dtype.name, copy=False)  # in native byte order


def _require_indices(name: str, type_name: str) -> None:
    if type_name not in ("int32", "int64"):
        raise TypeError(f"{name} has type {type_name}, expected int32 or int64")


def _pair(name: str, value: Any, least: int) -> list[int]:
    pair = [operator.index(n) for n in (value if np.ndim(value) else (value, value))]
    holds = len(pair) == 2 and min(pair) >= least
    require(holds, f"{name} is {value}, expected an integer of at least {least}, or two")
    return pair


def _axis_windows(size: int, kernel: int, stride: int, pad: int, step: int, ceil: bool) -> Any:
    """A row of positions for each window. One that is cut short repeats its last position."""
    span = step * (kernel - 1) + 1
    require(2 * pad <= span, f"pads is {pad}, expected at most half the dilated kernel, {span}")
    last_start = size + pad - span + (stride - 1 if ceil else 0)
    starts = range(-pad, min(last_start + 1, size), stride)
    require(len(starts), f"x has an axis of size {size}, expected room for a window of {span}")
    windows = [range(max(start, start % step), min(start + span, size), step) for start in starts]
    require(all(windows), f"pads is {pad}, which makes a window of only padding")
    longest = max(map(len, windows))
    return np.array([[*window] + [window[-1]] * (longest - len(window)) for window in windows])


def _windows(
    shape: tuple[int, ...], kernel_size: Any, strides: Any, pads: Any, dilation: Any, ceil: bool
) -> Any:
    """For each element of the output plane, the indices in its window, in order."""
    axes = zip(
        shape[-2:],
        _pair("kernel_size", kernel_size, 1),
        _pair("strides", kernel_size if strides is None else strides, 1),
        _pair("pads", pads, 0),
        _pair("dilation", dilation, 1),
        (ceil, ceil),
        strict=True,
    )
    rows, columns = (_axis_windows(*axis) for axis in axes)
    indices = rows[:, None, :, None] * shape[-1] + columns[:, None, :]
    return indices.reshape(len(rows), len(columns), -1)


def _plane_size(shape: tuple[int, ...]) -> int:
    fits = 2 <= len(shape) <= 4 and min(shape) >= 0 and math.prod(shape) < 2**63
    require(fits, f"x has shape {shape}, expected that of an array with 2 to 4 axes")
    return shape[-2] * shape[-1]


@reference_op
def max_pool_with_argmax_v2(
    x: ArrayLike, kernel_size: IntOrPair, strides: IntOrPair | None = None, pads: IntOrPair = 0,
    dilation: IntOrPair = 1, ceil_mode: bool = False, argmax_type: IndexType = np.int64,
    *, out: OutPair | None = None, device: str | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    """``numpy.argmax`` of each window, and the value there in the dtype of ``x``."""
    x = _numbers("x", x)
    index_type = np.dtype(argmax_type) if isinstance(argmax_type, type) else argmax_type
    index_type = str(index_type).removeprefix("torch.")
    _require_indices("argmax_type", index_type)
    size = _plane_size(x.shape)
    require(size - 1 <= np.iinfo(index_type).max, f"argmax_type cannot index {size} elements")
    indices = _windows(x.shape, kernel_size, strides, pads, dilation, ceil_mode)
    values = x.reshape(*x.shape[:-2], size)[..., indices]
    best = (values.astype(np.float64) if holds_floats(x) else values).argmax(-1, keepdims=True)
    y = np.take_along_axis(values, best, -1)[..., 0]
    argmax = np.take_along_axis(np.broadcast_to(indices, values.shape), best, -1)[..., 0]
    results: tuple[Array, Array] = write_out((y, argmax.astype(index_type)), out)
    return results


@bound_of(max_pool_with_argmax_v2, "y", "argmax")
def _pooling_bounds(call: Call, want: Any) -> list[Bound]:
    return [EXACT] * 2


@reference_op
def max_pool_grad_with_argmax_v2(
    x: ArrayLike | tuple[int, ...], grad: ArrayLike, argmax: ArrayLike,
    kernel_size: IntOrPair | None = None, strides: IntOrPair | None = None, pads: IntOrPair = 0,
    dilation: IntOrPair = 1, ceil_mode: bool = False,
    *, out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """``numpy.add.at`` in each plane: floats in float64, and integers in their own dtype."""
    shape = x if isinstance(x, tuple) else tuple(np.shape(x))
    grad, argmax, size = _numbers("grad", grad), on_host(argmax), _plane_size(shape)
    _require_indices("argmax", argmax.dtype.name)
    require(grad.shape == argmax.shape, f"grad has shape {grad.shape}, expected {argmax.shape}")
    if kernel_size is None:
        plain = strides is None and not ceil_mode
        plain = plain and _pair("pads", pads, 0) + _pair("dilation", dilation, 1) == [0, 0, 1, 1]
        require(plain, "kernel_size is None, expected one with the rest of the geometry")
        plane = grad.shape[-2:]
    else:
        plane = _windows(shape, kernel_size, strides, pads, dilation, ceil_mode).shape[:2]
    fits = grad.ndim == len(shape) and grad.shape == (*shape[:-2], *plane)
    require(fits, f"grad has shape {grad.shape}, expected that of pooling shape {shape}")

    inside = (argmax >= 0) & (argmax < size)
    if validate and not inside.all():
        at = tuple(np.argwhere(~inside)[0].tolist())
        raise ValueError(f"argmax is {argmax[at]} at position {at}, expected one in [0, {size})")
    dx = np.zeros((*shape[:-2], size), np.float64 if holds_floats(grad) else grad.dtype)
    np.add.at(dx, (*np.nonzero(inside)[:-2], argmax[inside]), grad[inside].astype(dx.dtype))
    return write_out(dx.reshape(shape), out)


@bound_of(max_pool_grad_with_argmax_v2, "the gradient", main="grad")
def _pooling_grad_bound(call: Call, want: Any) -> list[Bound]:
    """Each addition after an element's first rounds by half an ULP of the terms so far."""
    if not holds_floats(call.grad):
        return [EXACT]
    grad = call.array("grad")
    size, count = (call.reference(grad=each) for each in (abs(grad), np.ones(grad.shape)))
    exempt = {Exemption.OVERFLOW: call.overflows(size) & (count > 1)}
    return [Bound(size, np.maximum(count - 1, 0) / 2, flushes=count, exempt=exempt)]
