"""Double and triple gradients, in Paddle's order of arguments and results."""

from .. import _lossops
from .._types import Array, ArrayLike, OutPair, OutTriple

__all__ = [
    "elu_double_grad", "leaky_relu_double_grad", "log_double_grad", "relu_double_grad",
    "sigmoid_double_grad", "sigmoid_triple_grad", "tanh_double_grad", "tanh_triple_grad",
]  # fmt: skip


def relu_double_grad(
    y: ArrayLike, grad_x_grad: ArrayLike, *, out: Array | None = None, device: str | None = None
) -> Array:
    """The gradient of `relu_grad` for ``out_grad``: ``grad_x_grad`` where ``y > 0``, else 0.

    ``y`` is the **result** of `relu`, and ``grad_x_grad`` is broadcast to it. The errors are those
    of `relu_grad`.

    >>> relu_double_grad([0.0, 2.0], 3.0).tolist()
    [0.0, 3.0]
    """
    return _lossops.relu_double_grad(y, grad_x_grad, out, device)


def leaky_relu_double_grad(
    x: ArrayLike, grad_x_grad: ArrayLike, negative_slope: float = 0.01, *, out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    """The gradient of `leaky_relu_grad` for ``out_grad``.

    It is ``grad_x_grad``, times ``negative_slope`` unless ``x > 0``. ``x`` is the **input** of
    `leaky_relu`, and ``grad_x_grad`` is broadcast to it. The errors are those of `leaky_relu_grad`.

    >>> leaky_relu_double_grad([0.0, 2.0], 3.0, 0.25).tolist()
    [0.75, 3.0]
    """
    return _lossops.leaky_relu_double_grad(x, grad_x_grad, negative_slope, out, device)


def tanh_double_grad(
    y: ArrayLike, grad_out: ArrayLike, grad_x_grad: ArrayLike, *, out: OutPair | None = None,
    device: str | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    """The gradients of `tanh_grad` for ``y`` and for its upstream gradient ``grad_out``.

    With ``d = grad_out`` and ``v = grad_x_grad``, they are ``(-2 * y * d * v, (1 - y**2) * v)``.
    ``y`` is the **result** of `tanh`, and ``d`` and ``v`` are broadcast to it. The first gradient
    is for ``y``: pass it through `tanh_grad` to reach ``x``. The errors are those of `tanh_grad`.

    >>> [grad.tolist() for grad in tanh_double_grad([0.5], 2.0, 3.0)]
    [[-6.0], [2.25]]
    """
    return _lossops.tanh_double_grad(y, grad_out, grad_x_grad, out, device)  # type: ignore[no-any-return]


def sigmoid_double_grad(
    y: ArrayLike, grad_out: ArrayLike, grad_x_grad: ArrayLike, *, out: OutPair | None = None,
    device: str | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    """The gradients of `sigmoid_grad` for ``y`` and for its upstream gradient ``grad_out``.

    With ``d = grad_out`` and ``v = grad_x_grad``, they are
    ``((1 - 2 * y) * d * v, y * (1 - y) * v)``. ``y`` is the **result** of `sigmoid`, and ``d`` and
    ``v`` are broadcast to it. The first gradient is for ``y``: pass it through `sigmoid_grad` to
    reach ``x``. The errors are those of `sigmoid_grad`.

    >>> [grad.tolist() for grad in sigmoid_double_grad([0.25], 2.0, 3.0)]
    [[3.0], [0.5625]]
    """
    return _lossops.sigmoid_double_grad(y, grad_out, grad_x_grad, out, device)  # type: ignore[no-any-return]


def log_double_grad(
    x: ArrayLike, grad_out: ArrayLike, grad_x_grad: ArrayLike, *, out: OutPair | None = None,
    device: str | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    """The gradients of `log_grad` for ``x`` and for its upstream gradient ``grad_out``.

    With ``d = grad_out`` and ``v = grad_x_grad``, they are ``(-d * v / x**2, v / x)``. ``x`` is the
    **input** of `log`, and ``d`` and ``v`` are broadcast to it. The errors are those of `log_grad`.

    >>> [grad.tolist() for grad in log_double_grad([4.0], 2.0, 3.0)]
    [[-0.375], [0.75]]
    """
    return _lossops.log_double_grad(x, grad_out, grad_x_grad, out, device)  # type: ignore[no-any-return]


def elu_double_grad(
    x: ArrayLike, grad_out: ArrayLike, grad_x_grad: ArrayLike, alpha: float = 1.0,
    *, out: OutPair | None = None, device: str | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    """The gradients of `elu_grad` for ``x`` and for its upstream gradient ``grad_out``.

    With ``d = grad_out`` and ``v = grad_x_grad``, they are ``(0, v)`` where ``x > 0``, else
    ``(alpha * exp(x) * d * v, alpha * exp(x) * v)``. ``x`` is the **input** of `elu`, and ``d`` and
    ``v`` are broadcast to it. The errors are those of `elu`, and ``ValueError`` for a shape that
    does not fit.

    >>> [grad.tolist() for grad in elu_double_grad([0.0, 1.0], 2.0, 3.0)]
    [[6.0, 0.0], [3.0, 3.0]]
    """
    return _lossops.elu_double_grad(x, grad_out, grad_x_grad, alpha, out, device)  # type: ignore[no-any-return]


def tanh_triple_grad(
    y: ArrayLike, grad_out: ArrayLike, grad_x_grad: ArrayLike, y_grad_grad: ArrayLike | None,
    grad_out_grad_grad: ArrayLike | None, *, out: OutTriple | None = None,
    device: str | None = None,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """The gradients of `tanh_double_grad` for ``y``, ``grad_out`` and ``grad_x_grad``.

    With ``d``, ``v``, ``p`` and ``q`` for the last four arguments, they are
    ``-2 * y * v * q - 2 * d * v * p``, ``-2 * y * v * p`` and ``(1 - y**2) * q - 2 * y * d * p``.
    ``y`` is the **result** of `tanh`, and the others are broadcast to it. ``None`` counts as 0 for
    ``p`` and ``q``. The errors are those of `tanh_grad`.

    >>> [grad.tolist() for grad in tanh_triple_grad([0.5], 2.0, 3.0, 1.0, None)]
    [[-12.0], [-3.0], [-2.0]]
    """
    return _lossops.tanh_triple_grad(  # type: ignore[no-any-return]
        y, grad_out, grad_x_grad, y_grad_grad, grad_out_grad_grad, out, device
    )


def sigmoid_triple_grad(
    y: ArrayLike, grad_out: ArrayLike, grad_x_grad: ArrayLike, y_grad_grad: ArrayLike | None,
    grad_out_grad_grad: ArrayLike | None, *, out: OutTriple | None = None,
    device: str | None = None,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """The gradients of `sigmoid_double_grad` for ``y``, ``grad_out`` and ``grad_x_grad``.

    With ``d``, ``v``, ``p`` and ``q`` for the last four arguments, they are
    ``(1 - 2 * y) * v * q - 2 * d * v * p``, ``(1 - 2 * y) * v * p`` and
    ``y * (1 - y) * q + (1 - 2 * y) * d * p``. ``y`` is the **result** of `sigmoid`, and the others
    are broadcast to it. ``None`` counts as 0 for ``p`` and ``q``. The errors are those of
    `sigmoid_grad`.

    >>> [grad.tolist() for grad in sigmoid_triple_grad([0.25], 2.0, 3.0, 1.0, None)]
    [[-12.0], [1.5], [1.0]]
    """
    return _lossops.sigmoid_triple_grad(  # type: ignore[no-any-return]
        y, grad_out, grad_x_grad, y_grad_grad, grad_out_grad_grad, out, device
    )
