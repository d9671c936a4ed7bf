"""The activations that are built on an exponential."""

from .. import _lossops
from .._types import Array, ArrayLike

__all__ = [
    "elu", "elu_grad", "gelu", "gelu_grad", "logsigmoid", "logsigmoid_grad", "mish", "mish_grad",
    "selu", "selu_grad", "sigmoid", "sigmoid_grad", "silu", "silu_grad", "softplus",
    "softplus_grad", "tanh_shrink", "tanh_shrink_grad",
]  # fmt: skip


def sigmoid(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """``1 / (1 + exp(-x))``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> sigmoid([-1.0, 0.0, 2.0]).round(4).tolist()
    [0.2689, 0.5, 0.8808]
    """
    return _lossops.sigmoid(x, out, device)


def sigmoid_grad(
    y: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `sigmoid`: ``out_grad * y * (1 - y)``.

    ``y`` is the **result** of `sigmoid`, and ``out_grad`` is broadcast to it. The errors are those
    of `sigmoid`, and ``ValueError`` for a shape that does not fit.

    >>> sigmoid_grad(sigmoid([-1.0, 0.0, 2.0]), 1.0).round(4).tolist()
    [0.1966, 0.25, 0.105]
    """
    return _lossops.sigmoid_grad(y, out_grad, out, device)


def logsigmoid(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """``log(sigmoid(x))``, accurate in both tails, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> logsigmoid([-1000.0, 0.0, 2.0]).round(4).tolist()
    [-1000.0, -0.6931, -0.1269]
    """
    return _lossops.logsigmoid(x, out, device)


def logsigmoid_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `logsigmoid`: ``out_grad * sigmoid(-x)``.

    ``x`` is the **input** of `logsigmoid`, and ``out_grad`` is broadcast to it. The errors are
    those of `logsigmoid`, and ``ValueError`` for a shape that does not fit.

    >>> logsigmoid_grad([-1000.0, 0.0, 2.0], 1.0).round(4).tolist()
    [1.0, 0.5, 0.1192]
    """
    return _lossops.logsigmoid_grad(x, out_grad, out, device)


def silu(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """``x * sigmoid(x)``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> silu([-1.0, 0.0, 2.0]).round(4).tolist()
    [-0.2689, 0.0, 1.7616]
    """
    return _lossops.silu(x, out, device)


def silu_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `silu`: ``out_grad * sigmoid(x) * (1 + x * sigmoid(-x))``.

    ``x`` is the **input** of `silu`, and ``out_grad`` is broadcast to it. The errors are those of
    `silu`, and ``ValueError`` for a shape that does not fit.

    >>> silu_grad([-1.0, 0.0, 2.0], 1.0).round(4).tolist()
    [0.0723, 0.5, 1.0908]
    """
    return _lossops.silu_grad(x, out_grad, out, device)


def tanh_shrink(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array:
    """``x - tanh(x)``, accurate near 0, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> tanh_shrink([-1.0, 0.0, 2.0]).round(4).tolist()
    [-0.2384, 0.0, 1.036]
    """
    return _lossops.tanh_shrink(x, out, device)


def tanh_shrink_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `tanh_shrink`: ``out_grad * tanh(x)**2``.

    ``x`` is the **input** of `tanh_shrink`, and ``out_grad`` is broadcast to it. The errors are
    those of `tanh_shrink`, and ``ValueError`` for a shape that does not fit.

    >>> tanh_shrink_grad([-1.0, 0.0, 2.0], 1.0).round(4).tolist()
    [0.58, 0.0, 0.9293]
    """
    return _lossops.tanh_shrink_grad(x, out_grad, out, device)


def elu(
    x: ArrayLike, alpha: float = 1.0, *, out: Array | None = None, device: str | None = None
) -> Array:
    """``x`` where ``x > 0``, else ``alpha * (exp(x) - 1)``, shaped like ``x``.

    ``alpha`` may have any sign. Raises ``TypeError`` unless ``x`` is of real numbers, and
    ``ValueError`` for a NaN attribute.

    >>> elu([-1.0, 0.0, 2.0], alpha=0.5).round(4).tolist()
    [-0.3161, 0.0, 2.0]
    """
    return _lossops.elu(x, alpha, out, device)


def elu_grad(
    x: ArrayLike, y: ArrayLike | None, out_grad: ArrayLike, alpha: float = 1.0,
    *, out: Array | None = None, device: str | None = None,
) -> Array:  # fmt: skip
    """The gradient of `elu`: ``out_grad`` where ``x > 0``, else ``out_grad * alpha * exp(x)``.

    ``x`` is the **input** of `elu`. Its result ``y`` is not read, and may be ``None``. ``out_grad``
    must have the shape of ``x``, so that a call without ``y`` is noticed: another shape raises
    ``ValueError``. The other errors are those of `elu`.

    >>> elu_grad([-1.0, 0.0, 2.0], None, [1.0, 1.0, 1.0], alpha=0.5).round(4).tolist()
    [0.1839, 0.5, 1.0]
    """
    return _lossops.elu_grad(x, y, out_grad, alpha, out, device)


def selu(
    x: ArrayLike, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772,
    *, out: Array | None = None, device: str | None = None,
) -> Array:  # fmt: skip
    """``scale * elu(x, alpha)``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers, and ``ValueError`` unless both attributes
    are above 0.

    >>> selu([-1.0, 0.0, 2.0]).round(4).tolist()
    [-1.1113, 0.0, 2.1014]
    """
    return _lossops.selu(x, scale, alpha, out, device)


def selu_grad(
    y: ArrayLike, out_grad: ArrayLike, scale: float = 1.0507009873554805,
    alpha: float = 1.6732632423543772, *, out: Array | None = None, device: str | None = None,
) -> Array:  # fmt: skip
    """The gradient of `selu`, whose slope is ``scale`` if ``y > 0``, else ``y + scale * alpha``.

    ``y`` is the **result** of `selu`, and ``out_grad`` is broadcast to it. The errors are those of
    `selu`, and ``ValueError`` for a shape that does not fit.

    >>> selu_grad(selu([-1.0, 0.0, 2.0]), 1.0).round(4).tolist()
    [0.6468, 1.7581, 1.0507]
    """
    return _lossops.selu_grad(y, out_grad, scale, alpha, out, device)


def mish(
    x: ArrayLike, threshold: float = 20.0, *, out: Array | None = None, device: str | None = None
) -> Array:
    """``x * tanh(softplus(x, 1, threshold))``, shaped like ``x``.

    Raises ``TypeError`` unless ``x`` is of real numbers, and ``ValueError`` for a NaN attribute.

    >>> mish([-1.0, 0.0, 2.0]).round(4).tolist()
    [-0.3034, 0.0, 1.944]
    """
    return _lossops.mish(x, threshold, out, device)


def mish_grad(
    x: ArrayLike, out_grad: ArrayLike, threshold: float = 20.0, *, out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    """The gradient of `mish`: ``out_grad * (tanh(s) + x * s' / cosh(s)**2)``, with softplus ``s``.

    ``x`` is the **input** of `mish`, and ``out_grad`` is broadcast to it. The errors are those of
    `mish`, and ``ValueError`` for a shape that does not fit.

    >>> mish_grad([-1.0, 0.0, 2.0], 1.0).round(4).tolist()
    [0.0592, 0.6, 1.0693]
    """
    return _lossops.mish_grad(x, out_grad, threshold, out, device)


def gelu(
    x: ArrayLike, approximate: bool = False, *, out: Array | None = None, device: str | None = None
) -> Array:
    """``x * cdf(x)`` for the standard normal distribution, shaped like ``x``.

    With ``approximate``, ``cdf(x)`` is ``(1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2``.
    Raises ``TypeError`` unless ``x`` is of real numbers.

    >>> gelu([-1.0, 0.0, 2.0]).round(4).tolist()
    [-0.1587, 0.0, 1.9545]
    """
    return _lossops.gelu(x, approximate, out, device)


def gelu_grad(
    x: ArrayLike, out_grad: ArrayLike, approximate: bool = False, *, out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    """The gradient of `gelu`: ``out_grad * (cdf(x) + x * pdf(x))``.

    ``x`` is the **input** of `gelu`, and ``out_grad`` is broadcast to it. With ``approximate``,
    ``pdf`` is the derivative of the approximate ``cdf``. The errors are those of `gelu`, and
    ``ValueError`` for a shape that does not fit.

    >>> gelu_grad([-1.0, 0.0, 2.0], 1.0).round(4).tolist()
    [-0.0833, 0.5, 1.0852]
    """
    return _lossops.gelu_grad(x, out_grad, approximate, out, device)


def softplus(
    x: ArrayLike, beta: float = 1.0, threshold: float = 20.0, *, out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    """``log(1 + exp(beta * x)) / beta``, shaped like ``x``.

    It is ``x`` itself where ``beta * x > threshold``. Raises ``TypeError`` unless ``x`` is of real
    numbers, and ``ValueError`` for ``beta=0`` or a NaN attribute.

    >>> softplus([-1.0, 0.0, 30.0]).round(4).tolist()
    [0.3133, 0.6931, 30.0]
    """
    return _lossops.softplus(x, beta, threshold, out, device)


def softplus_grad(
    x: ArrayLike, out_grad: ArrayLike, beta: float = 1.0, threshold: float = 20.0,
    *, out: Array | None = None, device: str | None = None,
) -> Array:  # fmt: skip
    """The gradient of `softplus`: ``out_grad * sigmoid(beta * x)``.

    ``x`` is the **input** of `softplus`, and ``out_grad`` is broadcast to it. The slope is 1 where
    ``beta * x > threshold``. The errors are those of `softplus`, and ``ValueError`` for a shape
    that does not fit.

    >>> softplus_grad([-1.0, 0.0, 30.0], 1.0).round(4).tolist()
    [0.2689, 0.5, 1.0]
    """
    return _lossops.softplus_grad(x, out_grad, beta, threshold, out, device)
