"""The trigonometric functions and their inverses. Angles are in radians."""

from .. import _lossops
from .._types import Array, ArrayLike

__all__ = [
    "acos", "acos_grad", "asin", "asin_grad", "atan", "atan_grad", "cos", "cos_grad", "sin",
    "sin_grad", "tan", "tan_grad",
]  # fmt: skip


def sin(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """The sine of ``x`` radians, shaped like ``x``.

    Huge arguments are reduced exactly, and an infinite one gives NaN. Raises ``TypeError`` unless
    ``x`` is of real numbers.

    >>> sin([0.0, 1.0]).round(4).tolist()
    [0.0, 0.8415]
    """
    return _lossops.sin(x, out, device)


def sin_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `sin`: ``out_grad * cos(x)``.

    ``x`` is the **input** of `sin`, and ``out_grad`` is broadcast to it. The errors are those of
    `sin`, and ``ValueError`` for a shape that does not fit.

    >>> sin_grad([0.0, 1.0], 1.0).round(4).tolist()
    [1.0, 0.5403]
    """
    return _lossops.sin_grad(x, out_grad, out, device)


def cos(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """The cosine of ``x`` radians, shaped like ``x``.

    Huge arguments are reduced exactly, and an infinite one gives NaN. Raises ``TypeError`` unless
    ``x`` is of real numbers.

    >>> cos([1.0, 2.0]).round(4).tolist()
    [0.5403, -0.4161]
    """
    return _lossops.cos(x, out, device)


def cos_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `cos`: ``-out_grad * sin(x)``.

    ``x`` is the **input** of `cos`, and ``out_grad`` is broadcast to it. The errors are those of
    `cos`, and ``ValueError`` for a shape that does not fit.

    >>> cos_grad([1.0, 2.0], 1.0).round(4).tolist()
    [-0.8415, -0.9093]
    """
    return _lossops.cos_grad(x, out_grad, out, device)


def tan(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """The tangent of ``x`` radians, shaped like ``x``.

    Huge arguments are reduced exactly, and an infinite one gives NaN. Raises ``TypeError`` unless
    ``x`` is of real numbers.

    >>> tan([0.0, 1.0]).round(4).tolist()
    [0.0, 1.5574]
    """
    return _lossops.tan(x, out, device)


def tan_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `tan`: ``out_grad / cos(x)**2``.

    ``x`` is the **input** of `tan`, and ``out_grad`` is broadcast to it. The errors are those of
    `tan`, and ``ValueError`` for a shape that does not fit.

    >>> tan_grad([0.0, 1.0], 1.0).round(4).tolist()
    [1.0, 3.4255]
    """
    return _lossops.tan_grad(x, out_grad, out, device)


def asin(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """The inverse sine, in ``[-pi/2, pi/2]``, shaped like ``x``.

    It is NaN outside ``[-1, 1]``. Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> asin([0.0, 0.6]).round(4).tolist()
    [0.0, 0.6435]
    """
    return _lossops.asin(x, out, device)


def asin_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `asin`: ``out_grad / sqrt(1 - x**2)``.

    ``x`` is the **input** of `asin`, and ``out_grad`` is broadcast to it. The errors are those of
    `asin`, and ``ValueError`` for a shape that does not fit.

    >>> asin_grad([0.0, 0.6], 1.0).tolist()
    [1.0, 1.25]
    """
    return _lossops.asin_grad(x, out_grad, out, device)


def acos(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """The inverse cosine, in ``[0, pi]``, shaped like ``x``.

    It is NaN outside ``[-1, 1]``. Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> acos([0.0, 0.6]).round(4).tolist()
    [1.5708, 0.9273]
    """
    return _lossops.acos(x, out, device)


def acos_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `acos`: ``-out_grad / sqrt(1 - x**2)``.

    ``x`` is the **input** of `acos`, and ``out_grad`` is broadcast to it. The errors are those of
    `acos`, and ``ValueError`` for a shape that does not fit.

    >>> acos_grad([0.0, 0.6], 1.0).tolist()
    [-1.0, -1.25]
    """
    return _lossops.acos_grad(x, out_grad, out, device)


def atan(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """The inverse tangent, in ``[-pi/2, pi/2]``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> atan([0.0, 1.0]).round(4).tolist()
    [0.0, 0.7854]
    """
    return _lossops.atan(x, out, device)


def atan_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `atan`: ``out_grad / (1 + x**2)``.

    ``x`` is the **input** of `atan`, and ``out_grad`` is broadcast to it. The errors are those of
    `atan`, and ``ValueError`` for a shape that does not fit.

    >>> atan_grad([0.0, 1.0], 1.0).tolist()
    [1.0, 0.5]
    """
    return _lossops.atan_grad(x, out_grad, out, device)
