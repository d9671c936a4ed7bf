"""The ops over a class axis."""

from .. import _lossops
from .._types import Array, ArrayLike, Reduction
from ..distributed import _paddle_ops

__all__ = [
    "c_softmax_with_cross_entropy", "c_softmax_with_cross_entropy_grad",
    "c_softmax_with_multi_label_cross_entropy", "c_softmax_with_multi_label_cross_entropy_grad",
    "cross_entropy_with_softmax", "cross_entropy_with_softmax_", "cross_entropy_with_softmax_grad",
    "cross_entropy_with_softmax_grad_", "label_smooth", "label_smooth_grad", "log_softmax",
    "log_softmax_grad", "nll_loss", "nll_loss_grad", "softmax", "softmax_", "softmax_grad",
]  # fmt: skip


def softmax(x: ArrayLike, axis: int) -> Array:
    """`pylossops.softmax`."""
    return _lossops.softmax(x, axis, None, None)


def softmax_(x: Array, axis: int) -> Array:
    """`softmax`, written over ``x``."""
    return _lossops.softmax_(x, axis, None, None)


def softmax_grad(out: ArrayLike, out_grad: ArrayLike, axis: int) -> Array:
    """`pylossops.softmax_grad`."""
    return _lossops.softmax_grad(out, out_grad, axis, None, None)


def log_softmax(x: ArrayLike, axis: int) -> Array:
    """`pylossops.log_softmax`."""
    return _lossops.log_softmax(x, axis, None, None)


def log_softmax_grad(out: ArrayLike, out_grad: ArrayLike, axis: int) -> Array:
    """`pylossops.log_softmax_grad`."""
    return _lossops.log_softmax_grad(out, out_grad, axis, None, None)


def cross_entropy_with_softmax(
    input: ArrayLike, label: ArrayLike, soft_label: bool, use_softmax: bool,
    numeric_stable_mode: bool, ignore_index: int, axis: int,
) -> tuple[Array, Array]:  # fmt: skip
    """`pylossops.cross_entropy_with_softmax`: ``(softmax, loss)``."""
    results: tuple[Array, Array] = _lossops.cross_entropy_with_softmax(
        input, label, soft_label, use_softmax, numeric_stable_mode, ignore_index, axis, True, None,
        None,
    )  # fmt: skip
    return results


def cross_entropy_with_softmax_(
    input: Array, label: ArrayLike, soft_label: bool, use_softmax: bool, numeric_stable_mode: bool,
    ignore_index: int, axis: int,
) -> tuple[Array, Array]:  # fmt: skip
    """`cross_entropy_with_softmax`, with the softmax written over ``input``."""
    results: tuple[Array, Array] = _lossops.cross_entropy_with_softmax_(
        input, label, soft_label, use_softmax, numeric_stable_mode, ignore_index, axis, True, None,
        None,
    )  # fmt: skip
    return results


def cross_entropy_with_softmax_grad(
    label: ArrayLike, softmax: ArrayLike, loss_grad: ArrayLike, soft_label: bool, use_softmax: bool,
    numeric_stable_mode: bool, ignore_index: int, axis: int,
) -> Array:  # fmt: skip
    """`pylossops.cross_entropy_with_softmax_grad`."""
    return _lossops.cross_entropy_with_softmax_grad(
        label, softmax, loss_grad, soft_label, use_softmax, numeric_stable_mode, ignore_index, axis,
        True, None, None,
    )  # fmt: skip


def cross_entropy_with_softmax_grad_(
    label: ArrayLike, softmax: Array, loss_grad: ArrayLike, soft_label: bool, use_softmax: bool,
    numeric_stable_mode: bool, ignore_index: int, axis: int,
) -> Array:  # fmt: skip
    """`cross_entropy_with_softmax_grad`, written over ``softmax``."""
    return _lossops.cross_entropy_with_softmax_grad_(
        label, softmax, loss_grad, soft_label, use_softmax, numeric_stable_mode, ignore_index, axis,
        True, None, None,
    )  # fmt: skip


def nll_loss(
    input: ArrayLike, label: ArrayLike, weight: ArrayLike | None, ignore_index: int,
    reduction: Reduction,
) -> tuple[Array, Array]:  # fmt: skip
    """``(-weight[label] * input[label], total_weight)``, for log-probabilities on axis 1.

    ``total_weight`` sums the weights of the labels that are not ignored, and ``"mean"`` divides by
    it. It is 0 for ``"none"``.
    """
    results: tuple[Array, Array] = _lossops.paddle_nll_loss(
        input, label, weight, ignore_index, reduction, True, None, None
    )
    return results


def nll_loss_grad(
    input: ArrayLike, label: ArrayLike, weight: ArrayLike | None, total_weight: ArrayLike,
    out_grad: ArrayLike, ignore_index: int, reduction: Reduction,
) -> Array:  # fmt: skip
    """The gradient of `nll_loss` for ``input``."""
    return _lossops.paddle_nll_loss_grad(
        input, label, weight, total_weight, out_grad, ignore_index, reduction, True, None, None
    )


def label_smooth(label: ArrayLike, prior_dist: ArrayLike | None, epsilon: float) -> Array:
    """``(1 - epsilon) * label + epsilon * prior_dist``. None is uniform over the last axis."""
    return _lossops.paddle_label_smooth(label, prior_dist, epsilon, None, None)


def label_smooth_grad(out_grad: ArrayLike, epsilon: float) -> Array:
    """``(1 - epsilon) * out_grad``."""
    return _lossops.paddle_label_smooth_grad(out_grad, epsilon, None, None)


def c_softmax_with_cross_entropy(
    logits: ArrayLike, label: ArrayLike, ignore_index: int, ring_id: int, rank: int, nranks: int
) -> tuple[Array, Array]:
    """`pylossops.c_softmax_with_cross_entropy`."""
    return _paddle_ops.c_softmax_with_cross_entropy(
        logits, label, ignore_index, ring_id, rank, nranks
    )


def c_softmax_with_cross_entropy_grad(
    softmax: ArrayLike, label: ArrayLike, loss_grad: ArrayLike, ignore_index: int, ring_id: int,
    rank: int, nranks: int,
) -> Array:  # fmt: skip
    """`pylossops.c_softmax_with_cross_entropy_grad`."""
    return _paddle_ops.c_softmax_with_cross_entropy_grad(
        softmax, label, loss_grad, ignore_index, ring_id, rank, nranks
    )


def c_softmax_with_multi_label_cross_entropy(
    logits: ArrayLike, label: ArrayLike, smooth_weight: ArrayLike, ignore_index: int,
    sum_multi_label_loss: bool, ring_id: int, rank: int, nranks: int,
) -> tuple[Array, Array]:  # fmt: skip
    """`pylossops.c_softmax_with_multi_label_cross_entropy`."""
    return _paddle_ops.c_softmax_with_multi_label_cross_entropy(
        logits, label, smooth_weight, ignore_index, sum_multi_label_loss, ring_id, rank, nranks
    )


def c_softmax_with_multi_label_cross_entropy_grad(
    softmax: ArrayLike, label: ArrayLike, smooth_weight: ArrayLike, loss_grad: ArrayLike,
    ignore_index: int, sum_multi_label_loss: bool, ring_id: int, rank: int, nranks: int,
) -> Array:  # fmt: skip
    """`pylossops.c_softmax_with_multi_label_cross_entropy_grad`."""
    return _paddle_ops.c_softmax_with_multi_label_cross_entropy_grad(
        softmax, label, smooth_weight, loss_grad, ignore_index, sum_multi_label_loss, ring_id, rank,
        nranks,
    )  # fmt: skip
