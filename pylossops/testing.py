"""Checks for numerical code, yours or ours."""

from collections.abc import Callable as _Callable
from functools import partial as _partial
from typing import Any as _Any

import numpy as _np

from ._types import ArrayLike as _ArrayLike
from .reference._common import Float64 as _Float64
from .reference._common import as_float64 as _as_float64
from .reference._common import on_host as _on_host

__all__ = ["assert_ulp", "gradcheck", "ulp_error"]

# Fraction bits, and the exponents of the smallest and the largest normal number.
_FORMATS = {
    "float16": (10, -14, 15),
    "bfloat16": (7, -126, 127),
    "float32": (23, -126, 127),
    "float64": (52, -1022, 1023),
}


def _format_of(function: str, got: _ArrayLike) -> tuple[int, int, int]:
    dtype = got.dtype if hasattr(got, "dtype") else _on_host(got).dtype
    name = getattr(dtype, "name", str(dtype)).rpartition(".")[2].lower()
    if name not in _FORMATS:
        raise TypeError(
            f"{function}(): got has dtype {name}, expected one of {', '.join(_FORMATS)}"
        )
    return _FORMATS[name]


def _position_of_largest(values: _Float64) -> tuple[int, ...]:
    return tuple(int(i) for i in _np.unravel_index(values.argmax(), values.shape))


def ulp_error(got: _ArrayLike, want: _ArrayLike) -> _Float64:
    """Each element's distance from ``want``, in units of the last place of ``got``'s dtype.

    The unit is the spacing of that dtype at ``want``, which should be at least as precise and is
    broadcast to ``got``. Two NaNs agree, and so does an infinity with a value that rounds to it.
    Any other NaN or infinity is infinitely wrong.

    Raises:
        TypeError: ``got`` is not of floats, or ``want`` not of real numbers.
        ValueError: ``want`` does not broadcast to the shape of ``got``.

    >>> import numpy as np
    >>> ulp_error(np.float32([1, 1 + 2**-22, np.nan]), [1, 1, np.nan]).tolist()
    [0.0, 2.0, 0.0]
    """
    fraction_bits, lowest, highest = _format_of("ulp_error", got)
    actual = _as_float64(got)
    precise = getattr(want, "dtype", None) == _np.longdouble
    exact = _np.asarray(want) if precise else _as_float64(want)
    try:
        exact = _np.broadcast_to(exact, actual.shape)
    except ValueError:
        raise ValueError(
            f"ulp_error(): want has shape {exact.shape}, expected {actual.shape}, the shape of got"
        ) from None
    with _np.errstate(all="ignore"):
        exponent = _np.clip(_np.where(exact == 0, lowest, _np.frexp(exact)[1] - 1), lowest, highest)
        error = _np.ldexp(abs(actual - exact), fraction_bits - exponent)
        overflows = _np.ldexp(abs(exact), fraction_bits - highest) >= 2 ** (fraction_bits + 1) - 0.5
        agree = _np.isinf(actual) & overflows & (_np.sign(actual) == _np.sign(exact))
        agree |= _np.isnan(actual) & _np.isnan(exact)
        return _np.where(agree, 0, _np.where(_np.isnan(error), _np.inf, error)).astype(_np.float64)


def assert_ulp(got: _ArrayLike, want: _ArrayLike, max_ulp: float = 8) -> None:
    """Asserts that no element's `ulp_error` is above ``max_ulp``.

    The shapes must be equal, and NaN matches only NaN.

    Raises:
        AssertionError: The shapes differ, or an element is further off. The message names the worst
            element, both its values and its error.
        TypeError: ``got`` is not of floats, or ``want`` not of real numbers.
        ValueError: ``max_ulp`` is negative or not finite.

    >>> import numpy as np
    >>> assert_ulp(np.float32([0.1, np.nan]), [0.1, np.nan], max_ulp=0.5)
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    _format_of("assert_ulp", got)
    if not 0 <= max_ulp < _np.inf:
        raise ValueError(f"assert_ulp(): max_ulp is {max_ulp}, expected a finite number, 0 or more")
    actual, exact = _as_float64(got), _as_float64(want)
    if actual.shape != exact.shape:
        raise AssertionError(
            f"assert_ulp(): got has shape {actual.shape}, and want has shape {exact.shape}"
        )
    error = ulp_error(got, want)
    if count := int((error > max_ulp).sum()):
        worst = _position_of_largest(error)
        raise AssertionError(
            f"assert_ulp(): {count} of {error.size} elements are off by more than {max_ulp} ULP."
            f" The worst is {worst}: got {actual[worst]}, want {exact[worst]}, an error of"
            f" {error[worst]:.6g} ULP"
        )


def _one_array(function: str, result: _Any) -> _Float64:
    if result is None or isinstance(result, tuple):
        came = "None" if result is None else "a tuple"
        raise TypeError(f"gradcheck(): {function} returned {came}, expected one array")
    return _np.array(_as_float64(result))  # a copy, as the function may reuse its buffer


def _gradients(result: _Any, names: list[str]) -> list[_Float64]:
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
    f: _Callable[..., _Any], points: list[_Float64], out_grad: _Float64, which: int,
    index: tuple[int, ...], step: float,
) -> tuple[float, float]:  # fmt: skip
    """The slope in one element, and how far rounding ``f`` can move it: 0 if ``f`` is flat."""
    above, below = [each.copy() for each in points], [each.copy() for each in points]
    above[which][index] += step
    below[which][index] -= step
    width = above[which][index] - below[which][index]
    try:
        high, low = _one_array("f", f(*above)), _one_array("f", f(*below))
    except ValueError:  # the step has left the domain of f
        return _np.nan, _np.nan
    # Subtracting first lets the outputs that did not move cancel exactly.
    rise = _np.sum(out_grad * (high - low))
    size = _np.sum(out_grad * (abs(high) + abs(low)), where=high != low)
    return rise / width, 2**-53 * size / width


def _derivative(
    difference: _Callable[[float], tuple[float, float]], at: float, claimed: float,
    tolerance: _Callable[[float], float],
) -> float:  # fmt: skip
    """The estimate from the first steps if it confirms ``claimed``, and otherwise the steadiest.

    That choice does not look at ``claimed``: among many steps, one could suit a wrong gradient.
    """
    step, least_step = 1e-4 * max(1.0, abs(at)), 2**-44 * (abs(at) or 1.0)
    coarse, _ = difference(step)
    best, least_doubt, is_first = _np.nan, _np.inf, True
    while (step := step / 2) > least_step:
        fine, rounding = difference(step)
        estimate = (4 * fine - coarse) / 3  # Richardson
        if is_first:
            best = estimate
            if _np.isfinite(estimate) and abs(claimed - estimate) <= tolerance(estimate):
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
    f: _Callable[..., _Any],
    grad_f: _Callable[..., _Any],
    x: _ArrayLike,
    *,
    more: tuple[_ArrayLike, ...] | None = None,
    rtol: float = 1e-6,
    atol: float = 1e-8,
) -> None:
    """Checks ``grad_f(x, out_grad)`` against finite differences of ``sum(out_grad * f(x))``.

    Both functions get copies of ``x`` in float64, and ``out_grad`` is random with a fixed seed.
    ``f`` must compute in float64, and ``grad_f`` return the shape of ``x``.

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
            or ``more`` is not a tuple.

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
    points = [_np.array(_as_float64(each)) for each in (x, *more)]
    shape = _one_array("f", f(*map(_np.copy, points))).shape
    out_grad = _np.asarray(_np.random.default_rng(0).uniform(0.5, 1.5, shape))
    gradients = _gradients(grad_f(*map(_np.copy, points), out_grad.copy()), names)

    def tolerance(expected: _Any) -> _Any:
        return atol + rtol * _np.abs(expected)

    for which, (name, point, claimed) in enumerate(zip(names, points, gradients, strict=True)):
        gradient = f"the gradient for {name}" if more else "the gradient"
        if claimed.shape != point.shape:
            raise AssertionError(
                f"gradcheck(): {gradient} has shape {claimed.shape}, expected {point.shape}"
            )
        expected = _np.empty_like(point)
        with _np.errstate(all="ignore"):
            for index in _np.ndindex(point.shape):
                difference = _partial(_central_difference, f, points, out_grad, which, index)
                at, slope = point.item(index), claimed.item(index)
                expected[index] = _derivative(difference, at, slope, tolerance)
            excess = abs(claimed - expected) - tolerance(expected)
        excess = _np.where(_np.isnan(excess), _np.inf, excess)
        if count := int((excess > 0).sum()):
            worst = _position_of_largest(excess)
            raise AssertionError(
                f"gradcheck(): {count} of {excess.size} elements are wrong. The worst is {worst},"
                f" at {name} = {point[worst]}: {gradient} is {claimed[worst]}, and finite"
                f" differences give {expected[worst]}"
            )
