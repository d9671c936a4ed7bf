"""The piecewise activations, and Paddle's older names for them."""

from .. import _lossops
from .._types import Array, ArrayLike

__all__ = [
    "brelu", "brelu_grad", "hard_shrink", "hard_shrink_grad", "hard_sigmoid", "hard_sigmoid_grad",
    "hardshrink", "hardshrink_grad", "hardsigmoid", "hardsigmoid_grad", "hardswish",
    "hardswish_grad", "hardtanh", "hardtanh_grad", "leaky_relu", "leaky_relu_grad", "relu", "relu6",
    "relu6_grad", "relu_grad", "soft_shrink", "soft_shrink_grad", "softshrink", "softshrink_grad",
    "thresholded_relu", "thresholded_relu_grad",
]  # fmt: skip


def relu(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """``max(x, 0)``, shaped like ``x``.

    NaN stays NaN. Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> relu([-1.0, 0.0, 2.0]).tolist()
    [0.0, 0.0, 2.0]
    """
    return _lossops.relu(x, out, device)


def relu_grad(
    y: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `relu`: ``out_grad`` where ``y > 0``, else 0.

    ``y`` is the **result** of `relu`, and ``out_grad`` is broadcast to it. A flat piece gives 0
    whatever ``out_grad`` holds. The errors are those of `relu`, and ``ValueError`` for a shape that
    does not fit.

    >>> relu_grad(relu([-1.0, 0.0, 2.0]), 3.0).tolist()
    [0.0, 0.0, 3.0]
    """
    return _lossops.relu_grad(y, out_grad, out, device)


def relu6(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """``clip(x, 0, 6)``, shaped like ``x``.

    NaN stays NaN. Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> relu6([-1.0, 2.0, 7.0]).tolist()
    [0.0, 2.0, 6.0]
    """
    return _lossops.relu6(x, out, device)


def relu6_grad(
    y: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `relu6`: ``out_grad`` where ``0 < y < 6``, else 0.

    ``y`` is the **result** of `relu6`, and ``out_grad`` is broadcast to it. The errors are those of
    `relu6`, and ``ValueError`` for a shape that does not fit.

    >>> relu6_grad(relu6([-1.0, 2.0, 7.0]), 3.0).tolist()
    [0.0, 3.0, 0.0]
    """
    return _lossops.relu6_grad(y, out_grad, out, device)


def hardswish(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """``x * clip(x + 3, 0, 6) / 6``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> hardswish([-1.5, 0.0, 4.0]).tolist()
    [-0.375, 0.0, 4.0]
    """
    return _lossops.hardswish(x, out, device)


def hardswish_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `hardswish`, whose slope is 0 up to -3, ``x / 3 + 1 / 2``, and 1 from 3 on.

    ``x`` is the **input** of `hardswish`, and ``out_grad`` is broadcast to it. The errors are those
    of `hardswish`, and ``ValueError`` for a shape that does not fit.

    >>> hardswish_grad([-3.0, 0.0, 3.0], 1.0).tolist()
    [0.0, 0.5, 1.0]
    """
    return _lossops.hardswish_grad(x, out_grad, out, device)


def leaky_relu(
    x: ArrayLike, negative_slope: float = 0.01, *, out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    """``x`` where ``x > 0``, else ``negative_slope * x``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers, and ``ValueError`` for a NaN attribute.

    >>> leaky_relu([-1.0, 0.0, 2.0], 0.25).tolist()
    [-0.25, 0.0, 2.0]
    """
    return _lossops.leaky_relu(x, negative_slope, out, device)


def leaky_relu_grad(
    x: ArrayLike, out_grad: ArrayLike, negative_slope: float = 0.01, *, out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    """The gradient of `leaky_relu`: ``out_grad``, times ``negative_slope`` unless ``x > 0``.

    ``x`` is the **input** of `leaky_relu`, and ``out_grad`` is broadcast to it. The errors are
    those of `leaky_relu`, and ``ValueError`` for a shape that does not fit.

    >>> leaky_relu_grad([-1.0, 0.0, 2.0], 1.0, 0.25).tolist()
    [0.25, 0.25, 1.0]
    """
    return _lossops.leaky_relu_grad(x, out_grad, negative_slope, out, device)


def thresholded_relu(
    x: ArrayLike, threshold: float = 1.0, value: float = 0.0, *, out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    """``value`` where ``x <= threshold``, else ``x``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers, and ``ValueError`` for a NaN attribute.

    >>> thresholded_relu([0.5, 1.0, 2.0]).tolist()
    [0.0, 0.0, 2.0]
    """
    return _lossops.thresholded_relu(x, threshold, value, out, device)


def thresholded_relu_grad(
    x: ArrayLike, out_grad: ArrayLike, threshold: float = 1.0, value: float = 0.0,
    *, out: Array | None = None, device: str | None = None,
) -> Array:  # fmt: skip
    """The gradient of `thresholded_relu`: ``out_grad`` where ``x > threshold``, else 0.

    ``x`` is the **input** of `thresholded_relu`, and ``out_grad`` is broadcast to it. A flat piece
    gives 0 whatever ``out_grad`` holds. The errors are those of `thresholded_relu`, and
    ``ValueError`` for a shape that does not fit.

    >>> thresholded_relu_grad([0.5, 1.0, 2.0], 3.0).tolist()
    [0.0, 0.0, 3.0]
    """
    return _lossops.thresholded_relu_grad(x, out_grad, threshold, value, out, device)


def softshrink(
    x: ArrayLike, threshold: float = 0.5, *, out: Array | None = None, device: str | None = None
) -> Array:
    """0 where ``abs(x) <= threshold``, else ``x - sign(x) * threshold``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers, and ``ValueError`` for a negative
    ``threshold`` or a NaN attribute.

    >>> softshrink([-1.0, 0.5, 2.0]).tolist()
    [-0.5, 0.0, 1.5]
    """
    return _lossops.softshrink(x, threshold, out, device)


def softshrink_grad(
    x: ArrayLike, out_grad: ArrayLike, threshold: float = 0.5, *, out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    """The gradient of `softshrink`: ``out_grad`` where ``abs(x) > threshold``, else 0.

    ``x`` is the **input** of `softshrink`, and ``out_grad`` is broadcast to it. A flat piece gives
    0 whatever ``out_grad`` holds. The errors are those of `softshrink`, and ``ValueError`` for a
    shape that does not fit.

    >>> softshrink_grad([-1.0, 0.5, 2.0], 3.0).tolist()
    [3.0, 0.0, 3.0]
    """
    return _lossops.softshrink_grad(x, out_grad, threshold, out, device)


def hardshrink(
    x: ArrayLike, threshold: float = 0.5, *, out: Array | None = None, device: str | None = None
) -> Array:
    """0 where ``abs(x) <= threshold``, else ``x``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers, and ``ValueError`` for a negative
    ``threshold`` or a NaN attribute.

    >>> hardshrink([-1.0, 0.5, 2.0]).tolist()
    [-1.0, 0.0, 2.0]
    """
    return _lossops.hardshrink(x, threshold, out, device)


def hardshrink_grad(
    x: ArrayLike, out_grad: ArrayLike, threshold: float = 0.5, *, out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    """The gradient of `hardshrink`: ``out_grad`` where ``abs(x) > threshold``, else 0.

    ``x`` is the **input** of `hardshrink`, and ``out_grad`` is broadcast to it. A flat piece gives
    0 whatever ``out_grad`` holds. The errors are those of `hardshrink`, and ``ValueError`` for a
    shape that does not fit.

    >>> hardshrink_grad([-1.0, 0.5, 2.0], 3.0).tolist()
    [3.0, 0.0, 3.0]
    """
    return _lossops.hardshrink_grad(x, out_grad, threshold, out, device)


def hardtanh(
    x: ArrayLike, t_min: float = -1.0, t_max: float = 1.0, *, out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    """``clip(x, t_min, t_max)``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers, and ``ValueError`` for ``t_min > t_max``
    or a NaN attribute.

    >>> hardtanh([-1.0, 0.5, 2.0]).tolist()
    [-1.0, 0.5, 1.0]
    """
    return _lossops.hardtanh(x, t_min, t_max, out, device)


def hardtanh_grad(
    x: ArrayLike, out_grad: ArrayLike, t_min: float = -1.0, t_max: float = 1.0,
    *, out: Array | None = None, device: str | None = None,
) -> Array:  # fmt: skip
    """The gradient of `hardtanh`: ``out_grad`` where ``t_min < x < t_max``, else 0.

    ``x`` is the **input** of `hardtanh`, and ``out_grad`` is broadcast to it. A flat piece gives 0
    whatever ``out_grad`` holds. The errors are those of `hardtanh`, and ``ValueError`` for a shape
    that does not fit.

    >>> hardtanh_grad([-1.0, 0.5, 2.0], 3.0).tolist()
    [0.0, 3.0, 0.0]
    """
    return _lossops.hardtanh_grad(x, out_grad, t_min, t_max, out, device)


def hardsigmoid(
    x: ArrayLike, slope: float = 1 / 6, offset: float = 0.5, *, out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    """``clip(slope * x + offset, 0, 1)``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers, and ``ValueError`` for a NaN attribute.

    >>> hardsigmoid([-4.0, 0.0, 4.0]).tolist()
    [0.0, 0.5, 1.0]
    """
    return _lossops.hardsigmoid(x, slope, offset, out, device)


def hardsigmoid_grad(
    y: ArrayLike, out_grad: ArrayLike, slope: float = 1 / 6, offset: float = 0.5,
    *, out: Array | None = None, device: str | None = None,
) -> Array:  # fmt: skip
    """The gradient of `hardsigmoid`: ``out_grad * slope`` where ``0 < y < 1``, else 0.

    ``y`` is the **result** of `hardsigmoid`, and ``out_grad`` is broadcast to it. A flat piece
    gives 0 whatever ``out_grad`` holds. The errors are those of `hardsigmoid`, and ``ValueError``
    for a shape that does not fit.

    >>> hardsigmoid_grad(hardsigmoid([-4.0, 0.0, 4.0]), 3.0).tolist()
    [0.0, 0.5, 0.0]
    """
    return _lossops.hardsigmoid_grad(y, out_grad, slope, offset, out, device)


brelu, brelu_grad = hardtanh, hardtanh_grad
soft_shrink, soft_shrink_grad = softshrink, softshrink_grad
hard_shrink, hard_shrink_grad = hardshrink, hardshrink_grad
hard_sigmoid, hard_sigmoid_grad = hardsigmoid, hardsigmoid_grad
