"""The logarithms."""

from .. import _lossops
from .._types import Array, ArrayLike

__all__ = [
    "log", "log1p", "log1p_grad", "log2", "log2_grad", "log10", "log10_grad", "log_grad",
]  # fmt: skip


def log(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """The natural logarithm, shaped like ``x``.

    It is ``-inf`` at 0, and NaN below. Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> log([1.0, 4.0]).round(4).tolist()
    [0.0, 1.3863]
    """
    return _lossops.log(x, out, device)


def log_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `log`: ``out_grad / x``.

    ``x`` is the **input** of `log`, and ``out_grad`` is broadcast to it. The formula also applies
    outside the domain. The errors are those of `log`, and ``ValueError`` for a shape that does not
    fit.

    >>> log_grad([1.0, 4.0], 1.0).tolist()
    [1.0, 0.25]
    """
    return _lossops.log_grad(x, out_grad, out, device)


def log2(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """The logarithm to base 2, shaped like ``x``.

    It is ``-inf`` at 0, and NaN below. Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> log2([1.0, 3.0]).round(4).tolist()
    [0.0, 1.585]
    """
    return _lossops.log2(x, out, device)


def log2_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `log2`: ``out_grad / (x * log(2))``.

    ``x`` is the **input** of `log2`, and ``out_grad`` is broadcast to it. The formula also applies
    outside the domain. The errors are those of `log2`, and ``ValueError`` for a shape that does not
    fit.

    >>> log2_grad([1.0, 3.0], 1.0).round(4).tolist()
    [1.4427, 0.4809]
    """
    return _lossops.log2_grad(x, out_grad, out, device)


def log10(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """The logarithm to base 10, shaped like ``x``.

    It is ``-inf`` at 0, and NaN below. Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> log10([1.0, 2.0]).round(4).tolist()
    [0.0, 0.301]
    """
    return _lossops.log10(x, out, device)


def log10_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `log10`: ``out_grad / (x * log(10))``.

    ``x`` is the **input** of `log10`, and ``out_grad`` is broadcast to it. The formula also applies
    outside the domain. The errors are those of `log10`, and ``ValueError`` for a shape that does
    not fit.

    >>> log10_grad([1.0, 2.0], 1.0).round(4).tolist()
    [0.4343, 0.2171]
    """
    return _lossops.log10_grad(x, out_grad, out, device)


def log1p(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """``log(1 + x)``, accurate near 0, shaped like ``x``.

    It is ``-inf`` at -1, and NaN below. Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> log1p([0.0, 1.0]).round(4).tolist()
    [0.0, 0.6931]
    """
    return _lossops.log1p(x, out, device)


def log1p_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `log1p`: ``out_grad / (1 + x)``.

    ``x`` is the **input** of `log1p`, and ``out_grad`` is broadcast to it. The formula also applies
    outside the domain. The errors are those of `log1p`, and ``ValueError`` for a shape that does
    not fit.

    >>> log1p_grad([0.0, 1.0], 1.0).tolist()
    [1.0, 0.5]
    """
    return _lossops.log1p_grad(x, out_grad, out, device)
