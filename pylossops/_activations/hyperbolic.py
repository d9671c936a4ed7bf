"""The hyperbolic functions and their inverses."""

from .. import _lossops
from .._types import Array, ArrayLike

__all__ = [
    "acosh", "acosh_grad", "asinh", "asinh_grad", "atanh", "atanh_grad", "cosh", "cosh_grad",
    "sinh", "sinh_grad", "tanh", "tanh_grad",
]  # fmt: skip


def sinh(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """``(exp(x) - exp(-x)) / 2``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> sinh([0.0, 1.0]).round(4).tolist()
    [0.0, 1.1752]
    """
    return _lossops.sinh(x, out, device)


def sinh_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `sinh`: ``out_grad * cosh(x)``.

    ``x`` is the **input** of `sinh`, and ``out_grad`` is broadcast to it. The errors are those of
    `sinh`, and ``ValueError`` for a shape that does not fit.

    >>> sinh_grad([0.0, 1.0], 1.0).round(4).tolist()
    [1.0, 1.5431]
    """
    return _lossops.sinh_grad(x, out_grad, out, device)


def cosh(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """``(exp(x) + exp(-x)) / 2``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> cosh([0.0, 1.0]).round(4).tolist()
    [1.0, 1.5431]
    """
    return _lossops.cosh(x, out, device)


def cosh_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `cosh`: ``out_grad * sinh(x)``.

    ``x`` is the **input** of `cosh`, and ``out_grad`` is broadcast to it. The errors are those of
    `cosh`, and ``ValueError`` for a shape that does not fit.

    >>> cosh_grad([0.0, 1.0], 1.0).round(4).tolist()
    [0.0, 1.1752]
    """
    return _lossops.cosh_grad(x, out_grad, out, device)


def tanh(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """``sinh(x) / cosh(x)``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> tanh([0.0, 1.0]).round(4).tolist()
    [0.0, 0.7616]
    """
    return _lossops.tanh(x, out, device)


def tanh_grad(
    y: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `tanh`: ``out_grad * (1 - y**2)``.

    ``y`` is the **result** of `tanh`, and ``out_grad`` is broadcast to it. The errors are those of
    `tanh`, and ``ValueError`` for a shape that does not fit.

    >>> tanh_grad(tanh([0.0, 1.0]), 1.0).round(4).tolist()
    [1.0, 0.42]
    """
    return _lossops.tanh_grad(y, out_grad, out, device)


def asinh(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """``log(x + sqrt(x**2 + 1))``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> asinh([0.0, 0.75]).round(4).tolist()
    [0.0, 0.6931]
    """
    return _lossops.asinh(x, out, device)


def asinh_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `asinh`: ``out_grad / sqrt(x**2 + 1)``.

    ``x`` is the **input** of `asinh`, and ``out_grad`` is broadcast to it. The errors are those of
    `asinh`, and ``ValueError`` for a shape that does not fit.

    >>> asinh_grad([0.0, 0.75], 1.0).tolist()
    [1.0, 0.8]
    """
    return _lossops.asinh_grad(x, out_grad, out, device)


def acosh(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """``log(x + sqrt(x**2 - 1))``, shaped like ``x``.

    It is NaN below 1. Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> acosh([1.25, 2.0]).round(4).tolist()
    [0.6931, 1.317]
    """
    return _lossops.acosh(x, out, device)


def acosh_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `acosh`: ``out_grad / sqrt(x**2 - 1)``.

    ``x`` is the **input** of `acosh`, and ``out_grad`` is broadcast to it. The formula also applies
    outside the domain. The errors are those of `acosh`, and ``ValueError`` for a shape that does
    not fit.

    >>> acosh_grad([1.25, 2.0], 1.0).round(4).tolist()
    [1.3333, 0.5774]
    """
    return _lossops.acosh_grad(x, out_grad, out, device)


def atanh(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """``log((1 + x) / (1 - x)) / 2``, shaped like ``x``.

    It is infinite at -1 and 1, and NaN beyond. Raises ``TypeError`` unless ``x`` is of real
    numbers.

    >>> atanh([0.0, 0.5]).round(4).tolist()
    [0.0, 0.5493]
    """
    return _lossops.atanh(x, out, device)


def atanh_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `atanh`: ``out_grad / (1 - x**2)``.

    ``x`` is the **input** of `atanh`, and ``out_grad`` is broadcast to it. The formula also applies
    outside the domain. The errors are those of `atanh`, and ``ValueError`` for a shape that does
    not fit.

    >>> atanh_grad([0.0, 0.5], 1.0).round(4).tolist()
    [1.0, 1.3333]
    """
    return _lossops.atanh_grad(x, out_grad, out, device)
