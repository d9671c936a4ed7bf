"""Sigmoid cross-entropy."""

from typing import Any

import numpy as np

from .._types import Array, ArrayLike, PosWeightMode
from ._common import (
    Float64,
    as_float64,
    broadcast,
    reference_op,
    require,
    safe_divide,
    sigmoid,
    softplus,
    weighted,
    with_shape,
    write_out,
)
from ._pointwise import Terms, is_binary, not_ignored, pointwise_loss

__all__ = [
    "binary_cross_entropy_with_logits", "sigmoid_cross_entropy_with_logits",
    "sigmoid_cross_entropy_with_logits_", "sigmoid_cross_entropy_with_logits_grad",
]  # fmt: skip


def _standard(x: Float64, positive: Any, negative: Any) -> tuple[Any, Any]:
    loss = weighted(positive, softplus(-x)) + weighted(negative, softplus(x))
    return loss, negative * sigmoid(x) - positive * sigmoid(-x)


def _loss_and_slope(x: Float64, z: Float64, pos_weight: Any, mode: str) -> tuple[Any, Any]:
    require(mode in ("standard", "paddle_op", "paddle_op_2023"), f"pos_weight_mode is {mode!r}")
    w = broadcast("pos_weight", pos_weight, x.shape)
    if mode == "standard" or pos_weight is None:
        return _standard(x, weighted(z, w), 1 - z)
    if mode == "paddle_op":
        return (1 - z) * x + w * softplus(-x), (1 - z) - w * sigmoid(-x)
    return np.maximum(x, 0) - x * z + w * softplus(-abs(x)), w * sigmoid(x) - z


def _mask_and_normalize(
    values: Any, z: Float64, normalize: bool, ignore_index: float | None
) -> Float64:
    counted = not_ignored(z, ignore_index)
    return np.where(counted, safe_divide(values, counted.sum() if normalize else 1), 0.0)


@reference_op
def sigmoid_cross_entropy_with_logits(
    x: ArrayLike, label: ArrayLike, pos_weight: ArrayLike | None = None, normalize: bool = False,
    ignore_index: float | None = -100,
    *, pos_weight_mode: PosWeightMode = "standard", out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    x = as_float64(x)
    z = with_shape("label", label, x.shape)
    loss, _ = _loss_and_slope(x, z, pos_weight, pos_weight_mode)
    return write_out(_mask_and_normalize(loss, z, normalize, ignore_index), out)


def sigmoid_cross_entropy_with_logits_(
    x: Array, label: ArrayLike, pos_weight: ArrayLike | None = None, normalize: bool = False,
    ignore_index: float | None = -100,
    *, pos_weight_mode: PosWeightMode = "standard", device: str | None = None,
) -> Array:  # fmt: skip
    """See `pylossops.sigmoid_cross_entropy_with_logits_`."""
    return sigmoid_cross_entropy_with_logits(
        x, label, pos_weight, normalize, ignore_index, pos_weight_mode=pos_weight_mode, out=x
    )


@reference_op
def sigmoid_cross_entropy_with_logits_grad(
    x: ArrayLike, label: ArrayLike, pos_weight: ArrayLike | None, out_grad: ArrayLike,
    normalize: bool = False, ignore_index: float | None = -100,
    *, pos_weight_mode: PosWeightMode = "standard", out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    x = as_float64(x)
    z = with_shape("label", label, x.shape)
    _, slope = _loss_and_slope(x, z, pos_weight, pos_weight_mode)
    grad = slope * broadcast("out_grad", out_grad, x.shape)
    return write_out(_mask_and_normalize(grad, z, normalize, ignore_index), out)


@pointwise_loss
def binary_cross_entropy_with_logits(
    logits: Float64, target: Float64,
    *, weight: ArrayLike | None = None, pos_weight: ArrayLike | None = None,
    ignore_index: float | None = -100, label_smoothing: float = 0.0,
) -> Terms:  # fmt: skip
    x, z = logits, target
    require(0 <= label_smoothing <= 1, f"label_smoothing is {label_smoothing}, expected 0 to 1")
    positive, negative = (p * (1 - label_smoothing) + label_smoothing / 2 for p in (z, 1 - z))
    positive = weighted(positive, broadcast("pos_weight", pos_weight, x.shape))
    hess = (positive + negative) * sigmoid(x) * sigmoid(-x)
    valid = is_binary(z)
    return Terms(
        *_standard(x, positive, negative), hess, valid, broadcast("weight", weight, x.shape)
    )
