"""The gated linear unit of a transformer's feed-forward layer."""

from . import _lossops
from ._types import Array, ArrayLike, OutPair

__all__ = ["swiglu", "swiglu_grad"]


def swiglu(
    x: ArrayLike, y: ArrayLike | None = None, *, out: Array | None = None, device: str | None = None
) -> Array:
    """``silu(x) * y``, for two arrays of one shape.

    Without ``y``, the factors are the first and second half of the last axis of ``x``.

    Raises:
        ValueError: The shapes differ or, without ``y``, the last axis has an odd size.
        TypeError: An array is not of real numbers.

    >>> swiglu([0.0, 2.0], [5.0, 10.0]).round(4).tolist(), swiglu([2.0, 10.0]).round(4).tolist()
    ([0.0, 17.6159], [17.6159])
    """
    return _lossops.swiglu(x, y, out, device)


def swiglu_grad(
    x: ArrayLike, y: ArrayLike | None, out_grad: ArrayLike, *, out: OutPair | None = None,
    device: str | None = None,
) -> tuple[Array, Array | None]:  # fmt: skip
    """The gradients of `swiglu`: ``(x_grad, y_grad)``, each shaped like ``x``.

    If ``y`` is None, ``x_grad`` covers both halves and ``y_grad`` is None. ``out_grad`` is
    broadcast to the result of `swiglu`. The errors are those of `swiglu`.

    >>> x_grad, y_grad = swiglu_grad([2.0, 10.0], None, 1.0)
    >>> x_grad.round(4).tolist(), y_grad
    ([10.9078, 1.7616], None)
    """
    if y is not None:
        both: tuple[Array, Array] = _lossops.swiglu_grad(x, y, out_grad, out, device)
        return both
    only = out[0] if isinstance(out, tuple) and len(out) == 2 and out[1] is None else out
    return _lossops.swiglu_grad(x, None, out_grad, only, device), None
