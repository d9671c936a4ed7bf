"""Checks for numerical code, yours or ours."""

from collections.abc import Callable as _Callable
from typing import Any as _Any

import numpy as _np

from ._interop import as_ndarray as _as_ndarray
from ._types import ArrayLike as _ArrayLike
from .reference._common import Float64 as _Float64
from .reference._common import as_float64 as _as_float64

__all__ = ["gradcheck", "ulp_error"]

# Fraction bits, and the exponents of the smallest and the largest normal number.
_FORMATS = {
    "float16": (10, -14, 15),
    "bfloat16": (7, -126, 127),
    "float32": (23, -126, 127),
    "float64": (52, -1022, 1023),
}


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
    dtype = got.dtype if hasattr(got, "dtype") else _as_ndarray(got).dtype
    name = getattr(dtype, "name", str(dtype)).rpartition(".")[2].lower()
    if name not in _FORMATS:
        raise TypeError(f"ulp_error(): got has dtype {name}, expected one of {', '.join(_FORMATS)}")
    fraction_bits, lowest, highest = _FORMATS[name]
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


def _one_array(function: str, result: _Any) -> _Float64:
    if result is None or isinstance(result, tuple):
        came = "None" if result is None else "a tuple"
        raise TypeError(f"gradcheck(): {function} returned {came}, expected one array")
    return _as_float64(result)


def gradcheck(
    f: _Callable[[_Any], _Any],
    grad_f: _Callable[[_Any, _Any], _Any],
    x: _ArrayLike,
    *,
    rtol: float = 1e-6,
    atol: float = 1e-8,
) -> None:
    """Checks ``grad_f(x, out_grad)`` against finite differences of ``sum(out_grad * f(x))``.

    Both functions get copies of ``x`` in float64, and ``out_grad`` is random with a fixed seed.
    ``f`` is called four times for each element, within ``1e-4 * max(1, abs(x))`` of it, so keep
    ``x`` small in size and that far from any kink. ``f`` must compute in float64, and ``grad_f``
    return the shape of ``x``.

    Raises:
        AssertionError: An element is off by more than ``atol + rtol * abs(expected)``, or is not
            finite. The message names the worst.
        TypeError: A function returns a tuple or None, and not one array.

    >>> import numpy as np
    >>> gradcheck(np.sin, lambda x, out_grad: out_grad * np.cos(x), [0.5, 2.0])
    """
    point = _np.array(_as_float64(x))
    shape = _one_array("f", f(point.copy())).shape
    out_grad = _np.asarray(_np.random.default_rng(0).uniform(0.5, 1.5, shape))
    claimed = _one_array("grad_f", grad_f(point.copy(), out_grad.copy()))
    if claimed.shape != point.shape:
        raise AssertionError(
            f"gradcheck(): the gradient has shape {claimed.shape}, expected {point.shape}"
        )

    def slope(index: tuple[int, ...], step: float) -> float:
        above, below = point.copy(), point.copy()
        above[index] += step
        below[index] -= step
        width = above[index] - below[index]
        # Subtracting first lets the outputs that did not move cancel exactly.
        rise = _np.array(_as_float64(f(above))) - _as_float64(f(below))
        return float(_np.sum(out_grad * rise) / width)

    expected = _np.empty_like(point)
    with _np.errstate(all="ignore"):
        for index in _np.ndindex(point.shape):
            step = 5e-5 * max(1.0, abs(float(point[index])))
            expected[index] = (4 * slope(index, step) - slope(index, 2 * step)) / 3  # Richardson
        excess = abs(claimed - expected) - (atol + rtol * abs(expected))
    excess = _np.where(_np.isnan(excess), _np.inf, excess)
    if (excess > 0).any():
        worst = tuple(int(i) for i in _np.unravel_index(excess.argmax(), excess.shape))
        raise AssertionError(
            f"gradcheck(): {int((excess > 0).sum())} of {excess.size} elements are wrong. The worst"
            f" is {worst}, at x = {point[worst]}: the gradient is {claimed[worst]}, and finite"
            f" differences give {expected[worst]}"
        )
