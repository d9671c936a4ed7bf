"""A gradient against finite differences."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._interop import is_instance
from .._interop.device_array import DeviceArray, to_device
from .._types import ArrayLike
from ..reference._common import Float64, as_float64
from ._ulp import position_of_largest


def _converter(x: ArrayLike) -> Callable[[Float64], Any]:
    """Copies a float64 array to the library and device of `x`."""
    if is_instance(x, "torch", "Tensor"):
        return partial(sys.modules["torch"].tensor, device=x.device)
    if is_instance(x, "paddle", "Tensor"):
        return partial(sys.modules["paddle"].to_tensor, place=x.place)
    if is_instance(x, "cupy", "ndarray"):
        return lambda values: _to_cupy(values, x.device.id)
    if is_instance(x, "jax", "Array"):
        if not sys.modules["jax"].config.jax_enable_x64:
            raise TypeError("gradcheck(): x is a JAX array, so it needs jax_enable_x64 for float64")
        return sys.modules["jax.numpy"].array  # type: ignore[no-any-return]
    return to_device if isinstance(x, DeviceArray) else np.copy


def _to_cupy(values: Float64, device: int) -> Any:
    with sys.modules["cupy"].cuda.Device(device):
        return sys.modules["cupy"].asarray(values)


def _one_array(function: str, result: Any) -> Float64:
    if result is None or isinstance(result, tuple):
        came = "None" if result is None else "a tuple"
        raise TypeError(f"gradcheck(): {function} returned {came}, expected one array")
    return np.array(as_float64(result))  # a copy, as the function may reuse its buffer


def _gradients(result: Any, names: list[str]) -> list[Float64]:
    if len(names) == 1:
        return [_one_array("grad_f", result)]
    if not isinstance(result, tuple) or len(result) != len(names):
        came = f"a tuple of {len(result)}" if isinstance(result, tuple) else type(result).__name__
        raise TypeError(
            f"gradcheck(): grad_f returned {came}, expected a tuple of {len(names)} arrays"
        )
    return [
        _one_array(f"for {name}, grad_f", each) for name, each in zip(names, result, strict=True)
    ]


def _central_difference(
    f: Callable[..., Any], points: list[Float64], out_grad: Float64, which: int,
    index: tuple[int, ...], step: float,
) -> tuple[float, float]:  # fmt: skip
    """The slope in one element, and how far rounding ``f`` can move it: 0 if ``f`` is flat."""
    above, below = [each.copy() for each in points], [each.copy() for each in points]
    above[which][index] += step
    below[which][index] -= step
    width = above[which][index] - below[which][index]
    try:
        high, low = f(*above), f(*below)
    except ValueError:  # the step has left the domain of f
        return np.nan, np.nan
    # Subtracting first lets the outputs that did not move cancel exactly.
    rise = np.sum(out_grad * (high - low))
    size = np.sum(out_grad * (abs(high) + abs(low)), where=high != low)
    return rise / width, 2**-53 * size / width


def _derivative(
    difference: Callable[[float], tuple[float, float]], at: float, claimed: float,
    tolerance: Callable[[float], float],
) -> float:  # fmt: skip
    """The estimate from the first steps if it confirms ``claimed``, and otherwise the steadiest.

    That choice does not look at ``claimed``: among many steps, one could suit a wrong gradient.
    """
    step, least_step = 1e-4 * max(1.0, abs(at)), 2**-44 * (abs(at) or 1.0)
    coarse, _ = difference(step)
    best, least_doubt, is_first = np.nan, np.inf, True
    while (step := step / 2) > least_step:
        fine, rounding = difference(step)
        estimate = (4 * fine - coarse) / 3  # Richardson
        if is_first:
            best = estimate
            if np.isfinite(estimate) and abs(claimed - estimate) <= tolerance(estimate):
                break
        elif rounding == 0:  # f no longer resolves the step, so its slope of 0 means nothing
            break
        doubt = (abs(fine - coarse) + rounding) / tolerance(estimate)
        if doubt < least_doubt:
            best, least_doubt = estimate, doubt
        if least_doubt < 0.1 or rounding > least_doubt * tolerance(estimate):
            break
        coarse, is_first = fine, False
    return best


def gradcheck(
    f: Callable[..., Any],
    grad_f: Callable[..., Any],
    x: ArrayLike,
    *,
    more: tuple[ArrayLike, ...] | None = None,
    rtol: float = 1e-6,
    atol: float = 1e-8,
) -> None:
    """Checks ``grad_f(x, out_grad)`` against finite differences of ``sum(out_grad * f(x))``.

    Both functions get float64 copies in the library and on the device of ``x``, and ``out_grad`` is
    random but seeded. ``f`` must compute in float64, and ``grad_f`` return the shape of ``x``.

    ``f`` is called at least four times for each element, within ``1e-4 * max(1, abs(x))`` of it, so
    keep ``x`` small in size and that far from any kink. The step shrinks where ``f`` curves too
    sharply for it, is not finite or raises ``ValueError``, as ``log`` does near 0.

    Args:
        more: Further arrays. With ``more=(y,)``, ``f(x, y)`` is checked in both against the tuple
            ``(x_grad, y_grad)`` from ``grad_f(x, y, out_grad)``.

    Raises:
        AssertionError: An element is off by more than ``atol + rtol * abs(expected)``, or is not
            finite. The message names the worst, in the first array that has one.
        TypeError: ``f`` does not return one array, ``grad_f`` does not return one for each input,
            ``more`` is not a tuple, or ``x`` is a JAX array without ``jax_enable_x64``.

    >>> import numpy as np
    >>> gradcheck(np.log, lambda x, out_grad: out_grad / x, [1e-4, 2.0])
    >>> gradcheck(np.multiply, lambda x, y, g: (g * y, g * x), [0.5, 2.0], more=([3.0, 4.0],))
    """
    __tracebackhide__ = True
    more = () if more is None else more
    if not isinstance(more, tuple):
        raise TypeError(
            f"gradcheck(): more has type {type(more).__name__}, expected a tuple of arrays"
        )
    names = ["x", *(f"more[{i}]" for i in range(len(more)))]
    points = [np.array(as_float64(each)) for each in (x, *more)]
    convert = _converter(x)

    def value_at(*arrays: Float64) -> Float64:
        return _one_array("f", f(*map(convert, arrays)))

    shape = value_at(*points).shape
    out_grad = np.asarray(np.random.default_rng(0).uniform(0.5, 1.5, shape))
    gradients = _gradients(grad_f(*map(convert, (*points, out_grad))), names)

    def tolerance(expected: Any) -> Any:
        return atol + rtol * np.abs(expected)

    for which, (name, point, claimed) in enumerate(zip(names, points, gradients, strict=True)):
        gradient = f"the gradient for {name}" if more else "the gradient"
        if claimed.shape != point.shape:
            raise AssertionError(
                f"gradcheck(): {gradient} has shape {claimed.shape}, expected {point.shape}"
            )
        expected = np.empty_like(point)
        with np.errstate(all="ignore"):
            for index in np.ndindex(point.shape):
                difference = partial(_central_difference, value_at, points, out_grad, which, index)
                at, slope = point.item(index), claimed.item(index)
                expected[index] = _derivative(difference, at, slope, tolerance)
            excess = abs(claimed - expected) - tolerance(expected)
        excess = np.where(np.isnan(excess), np.inf, excess)
        if count := int((excess > 0).sum()):
            worst = position_of_largest(excess)
            raise AssertionError(
                f"gradcheck(): {count} of {excess.size} elements are wrong. The worst is {worst},"
                f" at {name} = {point[worst]}: {gradient} is {claimed[worst]}, and finite"
                f" differences give {expected[worst]}"
            )
