"""Errors in units of the last place."""

from typing import Any

import numpy as np

from .._types import ArrayLike
from ..reference._common import Float64, as_float64, on_host

# Fraction bits, and the exponents of the smallest and the largest normal number.
FORMATS = {
    "float16": (10, -14, 15),
    "bfloat16": (7, -126, 127),
    "float32": (23, -126, 127),
    "float64": (52, -1022, 1023),
}


def _format_of(function: str, got: ArrayLike) -> str:
    dtype = got.dtype if hasattr(got, "dtype") else on_host(got).dtype
    name = getattr(dtype, "name", str(dtype)).rpartition(".")[2].lower()
    if name not in FORMATS:
        raise TypeError(f"{function}(): got has dtype {name}, expected one of {', '.join(FORMATS)}")
    return name


def _spacing_exponent(size: Any, dtype: str) -> Any:
    fraction_bits, lowest, highest = FORMATS[dtype]
    return np.frexp(np.clip(size, 2.0**lowest, 2.0**highest))[1] - 1 - fraction_bits


def spacing(size: Any, dtype: str) -> Float64:
    """The gap between that dtype's numbers at `size`."""
    return np.asarray(np.ldexp(1.0, _spacing_exponent(size, dtype)))


def position_of_largest(values: Float64) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(values.argmax(), values.shape))


def ulp_error(got: ArrayLike, want: ArrayLike) -> Float64:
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
    dtype = _format_of("ulp_error", got)
    fraction_bits, _, highest = FORMATS[dtype]
    actual = as_float64(got)
    precise = getattr(want, "dtype", None) == np.longdouble
    exact = np.asarray(want) if precise else as_float64(want)
    try:
        exact = np.broadcast_to(exact, actual.shape)
    except ValueError:
        raise ValueError(
            f"ulp_error(): want has shape {exact.shape}, expected {actual.shape}, the shape of got"
        ) from None
    with np.errstate(all="ignore"):
        error = np.ldexp(abs(actual - exact), -_spacing_exponent(abs(exact), dtype))
        overflows = np.ldexp(abs(exact), fraction_bits - highest) >= 2 ** (fraction_bits + 1) - 0.5
        agree = np.isinf(actual) & overflows & (np.sign(actual) == np.sign(exact))
        agree |= np.isnan(actual) & np.isnan(exact)
        return np.where(agree, 0, np.where(np.isnan(error), np.inf, error)).astype(np.float64)


def assert_ulp(got: ArrayLike, want: ArrayLike, max_ulp: float = 8) -> None:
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
    if not 0 <= max_ulp < np.inf:
        raise ValueError(f"assert_ulp(): max_ulp is {max_ulp}, expected a finite number, 0 or more")
    actual, exact = as_float64(got), as_float64(want)
    if actual.shape != exact.shape:
        raise AssertionError(
            f"assert_ulp(): got has shape {actual.shape}, and want has shape {exact.shape}"
        )
    error = ulp_error(got, want)
    if count := int((error > max_ulp).sum()):
        worst = position_of_largest(error)
        raise AssertionError(
            f"assert_ulp(): {count} of {error.size} elements are off by more than {max_ulp} ULP."
            f" The worst is {worst}: got {actual[worst]}, want {exact[worst]}, an error of"
            f" {error[worst]:.6g} ULP"
        )
