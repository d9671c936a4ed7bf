"""The losses with a term for each element."""

from typing import Literal

from .. import _lossops
from .._types import Array, ArrayLike, Reduction

__all__ = [
    "bce_loss", "bce_loss_", "bce_loss_grad", "bce_loss_grad_", "hinge_loss", "hinge_loss_grad",
    "huber_loss", "huber_loss_grad", "kldiv_loss", "kldiv_loss_grad", "log_loss", "log_loss_grad",
    "sigmoid_cross_entropy_with_logits", "sigmoid_cross_entropy_with_logits_",
    "sigmoid_cross_entropy_with_logits_grad", "sigmoid_cross_entropy_with_logits_grad_",
]  # fmt: skip


def bce_loss(input: ArrayLike, label: ArrayLike) -> Array:
    """`pylossops.binary_cross_entropy` of each element, with the label not clipped."""
    return _lossops.paddle_bce_loss(input, label, True, None, None)


def bce_loss_(input: Array, label: ArrayLike) -> Array:
    """`bce_loss`, written over ``input``."""
    return _lossops.paddle_bce_loss_(input, label, True, None, None)


def bce_loss_grad(input: ArrayLike, label: ArrayLike, out_grad: ArrayLike) -> Array:
    """``out_grad * (input - label) / max(input * (1 - input), 1e-12)``."""
    return _lossops.paddle_bce_loss_grad(input, label, out_grad, None, None)


def bce_loss_grad_(input: ArrayLike, label: ArrayLike, out_grad: Array) -> Array:
    """`bce_loss_grad`, written over ``out_grad``."""
    return _lossops.paddle_bce_loss_grad_(input, label, out_grad, None, None)


def log_loss(input: ArrayLike, label: ArrayLike, epsilon: float) -> Array:
    """``-label * log(input + epsilon) - (1 - label) * log(1 - input + epsilon)``."""
    return _lossops.paddle_log_loss(input, label, epsilon, None, None)


def log_loss_grad(input: ArrayLike, label: ArrayLike, out_grad: ArrayLike, epsilon: float) -> Array:
    """``out_grad * ((1 - label) / (1 - input + epsilon) - label / (input + epsilon))``."""
    return _lossops.paddle_log_loss_grad(input, label, out_grad, epsilon, None, None)


def huber_loss(input: ArrayLike, label: ArrayLike, delta: float) -> Array:
    """`pylossops.huber_loss` of each element."""
    return _lossops.paddle_huber_loss(input, label, delta, None, None)


def huber_loss_grad(residual: ArrayLike, out_grad: ArrayLike, delta: float) -> tuple[Array, Array]:
    """The gradients for ``input`` and for ``label``, from ``residual = label - input``."""
    results: tuple[Array, Array] = _lossops.paddle_huber_loss_grad(
        residual, out_grad, delta, None, None
    )
    return results


def hinge_loss(logits: ArrayLike, labels: ArrayLike) -> Array:
    """``max(0, 1 - (2 * labels - 1) * logits)``. The labels are 0 or 1, and are not checked."""
    return _lossops.paddle_hinge_loss(logits, labels, None, None)


def hinge_loss_grad(logits: ArrayLike, labels: ArrayLike, loss_grad: ArrayLike) -> Array:
    """``-(2 * labels - 1) * loss_grad`` where the loss is above 0, else 0."""
    return _lossops.paddle_hinge_loss_grad(logits, labels, loss_grad, None, None)


def kldiv_loss(
    x: ArrayLike, label: ArrayLike, reduction: Reduction | Literal["batchmean"], log_target: bool
) -> Array:
    """``label * (log(label) - x)`` for log-probabilities ``x``, and 0 where ``label <= 0``.

    With ``log_target``, ``label`` holds logarithms too. ``"mean"`` divides the sum by the size of
    ``x``, and ``"batchmean"`` by that of its first axis.
    """
    return _lossops.paddle_kldiv_loss(x, label, reduction, log_target, None, None)


def kldiv_loss_grad(
    x: ArrayLike, label: ArrayLike, out_grad: ArrayLike,
    reduction: Reduction | Literal["batchmean"], log_target: bool,
) -> Array:  # fmt: skip
    """The gradient of `kldiv_loss` for ``x``."""
    return _lossops.paddle_kldiv_loss_grad(x, label, out_grad, reduction, log_target, None, None)


def sigmoid_cross_entropy_with_logits(
    x: ArrayLike, label: ArrayLike, pos_weight: ArrayLike | None, normalize: bool, ignore_index: int
) -> Array:
    """`pylossops.sigmoid_cross_entropy_with_logits` with ``pos_weight_mode="paddle_op"``."""
    return _lossops.sigmoid_cross_entropy_with_logits(
        x, label, pos_weight, normalize, ignore_index, "paddle_op", None, None
    )


def sigmoid_cross_entropy_with_logits_(
    x: Array, label: ArrayLike, pos_weight: ArrayLike | None, normalize: bool, ignore_index: int
) -> Array:
    """`sigmoid_cross_entropy_with_logits`, written over ``x``."""
    return _lossops.sigmoid_cross_entropy_with_logits_(
        x, label, pos_weight, normalize, ignore_index, "paddle_op", None, None
    )


def sigmoid_cross_entropy_with_logits_grad(
    x: ArrayLike, label: ArrayLike, pos_weight: ArrayLike | None, out_grad: ArrayLike,
    normalize: bool, ignore_index: int,
) -> Array:  # fmt: skip
    """The gradient of `sigmoid_cross_entropy_with_logits` for ``x``."""
    return _lossops.sigmoid_cross_entropy_with_logits_grad(
        x, label, pos_weight, normalize, ignore_index, "paddle_op", out_grad, None, None
    )


def sigmoid_cross_entropy_with_logits_grad_(
    x: ArrayLike, label: ArrayLike, pos_weight: ArrayLike | None, out_grad: Array, normalize: bool,
    ignore_index: int,
) -> Array:  # fmt: skip
    """`sigmoid_cross_entropy_with_logits_grad`, written over ``out_grad``."""
    return _lossops.sigmoid_cross_entropy_with_logits_grad_(
        x, label, pos_weight, normalize, ignore_index, "paddle_op", out_grad, None, None
    )
