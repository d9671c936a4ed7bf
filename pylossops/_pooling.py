"""Max pooling with the position of each maximum, and its gradient."""

import numpy as np

from . import _lossops
from ._types import Array, ArrayLike, IndexType, IntOrPair, OutPair

__all__ = ["max_pool_grad_with_argmax_v2", "max_pool_with_argmax_v2"]

_INDEX_TYPE_NAMES: dict[object, str] = {
    spelling: dtype.name
    for dtype in (np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.longlong))
    for spelling in (dtype, dtype.type, dtype.name, f"torch.{dtype.name}")
}


def _index_type_name(argmax_type: IndexType) -> str:
    # PyTorch's types go by their text, so that it need not be imported.
    spelling = argmax_type if isinstance(argmax_type, (type, np.dtype)) else str(argmax_type)
    if spelling not in _INDEX_TYPE_NAMES:
        raise TypeError(
            f"max_pool_with_argmax_v2(): argmax_type is {argmax_type!r}, expected int32 or int64"
        )
    return _INDEX_TYPE_NAMES[spelling]


def _input_shape(x: ArrayLike | tuple[int, ...]) -> ArrayLike | tuple[int, ...]:
    """The shape, or x itself where only DLPack can tell it."""
    if isinstance(x, tuple) or (hasattr(x, "__dlpack__") and not hasattr(x, "shape")):
        return x
    if x is None:
        raise TypeError("max_pool_grad_with_argmax_v2(): x is None, expected an array or its shape")
    try:
        return tuple(x.shape) if hasattr(x, "shape") else np.shape(x)
    except (TypeError, ValueError) as error:
        raise (ValueError if isinstance(error, ValueError) else TypeError)(
            f"max_pool_grad_with_argmax_v2(): x has type {type(x).__name__} and no shape, expected"
            f" an array or a tuple of sizes: {error}"
        ) from error


def max_pool_with_argmax_v2(
    x: ArrayLike, kernel_size: IntOrPair, strides: IntOrPair | None = None, pads: IntOrPair = 0,
    dilation: IntOrPair = 1, ceil_mode: bool = False, argmax_type: IndexType = np.int64,
    *, out: OutPair | None = None, device: str | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    """MindSpore's op: ``(y, argmax)``, the maximum of each window over the last two axes.

    On each axis, window ``i`` holds the positions ``i * stride - pad + j * dilation`` for
    ``j < kernel_size`` that lie in ``x``. There are
    ``floor((size + 2 * pad - dilation * (kernel_size - 1) - 1) / stride) + 1`` windows.

    ``y`` has the dtype of ``x``, and its values are exact copies. ``argmax`` has the shape of
    ``y``, and holds ``h * W + w`` within one plane. As in ``numpy.argmax``, the first maximum wins
    and NaN counts as the largest.

    Args:
        x: Floats or integers of shape ``(H, W)``, ``(C, H, W)`` or ``(N, C, H, W)``.
        kernel_size: An int, or a pair for height and width, as are the next three.
        strides: None means ``kernel_size``.
        pads: Added on both sides. Padding is never the maximum.
        dilation: The step between the positions of a window.
        ceil_mode: Rounds the number of windows up, less a last one that would start past ``x``.
        argmax_type: int32 or int64, as a NumPy or PyTorch type or by name.

    Raises:
        ValueError: ``x`` does not have 2 to 4 axes; a kernel size, stride or dilation is below 1;
            padding is negative or above half the dilated kernel; a window holds only padding; no
            window fits; or the plane is too large for ``argmax_type``.
        TypeError: ``x`` is not of floats or integers, geometry is not of integers, or
            ``argmax_type`` is another type.

    >>> y, argmax = max_pool_with_argmax_v2([[1, 5, 2, 2], [3, 4, 2, 0]], 2)
    >>> y.tolist(), argmax.tolist()
    ([[5, 2]], [[1, 2]])
    """
    index_type = _index_type_name(argmax_type)
    results: tuple[Array, Array] = _lossops.max_pool_with_argmax_v2(
        x, kernel_size, strides, pads, dilation, ceil_mode, index_type, out, device
    )
    return results


def max_pool_grad_with_argmax_v2(
    x: ArrayLike | tuple[int, ...], grad: ArrayLike, argmax: ArrayLike,
    kernel_size: IntOrPair | None = None, strides: IntOrPair | None = None, pads: IntOrPair = 0,
    dilation: IntOrPair = 1, ceil_mode: bool = False, *, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """The gradient of `max_pool_with_argmax_v2`: zeros, with each ``grad`` added at its ``argmax``.

    In each plane, ``dx.flat[argmax[i, j]] += grad[i, j]``. The result has the shape of ``x``, and
    the dtype, library and device of ``grad``. Terms are added in the order of ``grad``. 16-bit
    floats are summed in float32 and rounded once, and integers wrap.

    Args:
        x: The forward **input**, or its shape as a tuple. Its values are never read.
        grad: The gradient for ``y``, with exactly the shape of ``argmax``.
        argmax: int32 or int64, with the leading axes of ``x``. Any index in the plane will do.
        kernel_size: With the next four, the geometry of the forward call, which is optional. Given
            it, and each index in its window, a GPU gives the CPU's bits. Otherwise a GPU may add
            in any order.
        validate: False skips an index outside the plane and, on a GPU, does not wait for a check.

    Raises:
        ValueError: An index is outside the plane; the shapes do not fit each other or the
            geometry; or the geometry is one that the forward op refuses, or lacks ``kernel_size``.
        TypeError: ``grad`` is not of floats or integers, or ``argmax`` not of int32 or int64.

    >>> max_pool_grad_with_argmax_v2((2, 4), [[0.5, 2.0]], [[1, 2]], kernel_size=2).tolist()
    [[0.0, 0.5, 2.0, 0.0], [0.0, 0.0, 0.0, 0.0]]
    """
    # Given x itself, the extension keeps it whole after an error even if it is `out`.
    shape = _input_shape(x) if out is None or getattr(x, "requires_grad", False) else x
    return _lossops.max_pool_grad_with_argmax_v2(
        shape, grad, argmax, kernel_size, strides, pads, dilation, ceil_mode, validate, out, device
    )
