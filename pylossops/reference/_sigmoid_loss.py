"""Sigmoid cross-entropy."""

from typing import Any

import numpy as np

from .._types import Array, ArrayLike, PosWeightMode
from ._bounds import Bound, Call, Exemption, bound_of, finite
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
from ._pointwise import Terms, allow, is_binary, not_ignored, pointwise_loss

__all__ = [
    "binary_cross_entropy_with_logits", "sigmoid_cross_entropy_with_logits",
    "sigmoid_cross_entropy_with_logits_", "sigmoid_cross_entropy_with_logits_grad",
]  # fmt: skip


def _standard(x: Float64, positive: Any, negative: Any) -> tuple[Any, Any]:
    loss = weighted(positive, softplus(-x)) + weighted(negative, softplus(x))
    return loss, negative * sigmoid(x) - positive * sigmoid(-x)


def _standard_bounds(x: Float64, positive: Any, negative: Any) -> list[Bound]:
    """The usual formulas are ``max(x, 0) - x * z + log(1 + exp(-abs(x)))``, ``p - z`` and
    ``p * (1 - p)``."""
    positive, negative = abs(positive), abs(negative)
    both, p, rest = positive + negative, sigmoid(x), sigmoid(-x)
    return [
        Bound(_standard(x, positive, negative)[0], textbook=both * (2 * finite(abs(x)) + 1)),
        Bound(negative * p + positive * rest, textbook=both),
        Bound(both * p * rest, textbook=both),
    ]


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


def _paddle_bounds(call: Call) -> list[Bound]:
    """Of the loss and its slope. The two `paddle_op` modes promise no limits."""
    x, z, w = call.array("x"), call.array("label"), abs(call.array("pos_weight"))
    mode = "standard" if call.pos_weight is None else call.pos_weight_mode
    bounds = _standard_bounds(x, weighted(z, w), 1 - z)[:2]
    if mode != "standard":
        sizes = {
            "paddle_op": (abs((1 - z) * x) + w * softplus(-x), abs(1 - z) + w * sigmoid(-x)),
            "paddle_op_2023": (
                np.maximum(x, 0) + abs(x * z) + w * softplus(-abs(x)), w * sigmoid(x) + abs(z),
            ),
        }  # fmt: skip
        exempt = {Exemption.NO_PROMISE: np.isinf(x)}
        bounds = [Bound(size, textbook=size + w, exempt=exempt) for size in sizes[mode]]
    factor = _mask_and_normalize(np.ones(x.shape), z, call.normalize, call.ignore_index)
    return [b.unless({Exemption.OVERFLOW: call.overflows(b.size)}) * factor for b in bounds]


@bound_of(sigmoid_cross_entropy_with_logits, "the loss")
def _paddle_loss_bound(call: Call, want: Any) -> list[Bound]:
    return _paddle_bounds(call)[:1]


@bound_of(sigmoid_cross_entropy_with_logits_grad, "the gradient")
def _paddle_grad_bound(call: Call, want: Any) -> list[Bound]:
    upstream = call.array("out_grad")
    exempt = {Exemption.INFINITE_UPSTREAM: np.isinf(upstream)}
    return [(_paddle_bounds(call)[1] * upstream).unless(exempt)]


def _class_shares(z: Float64, pos_weight: ArrayLike | None, smoothing: float) -> tuple[Any, Any]:
    positive, negative = (p * (1 - smoothing) + smoothing / 2 for p in (z, 1 - z))
    return weighted(positive, broadcast("pos_weight", pos_weight, z.shape)), negative


@pointwise_loss
def binary_cross_entropy_with_logits(
    logits: Float64, target: Float64,
    *, weight: ArrayLike | None = None, pos_weight: ArrayLike | None = None,
    ignore_index: float | None = -100, label_smoothing: float = 0.0,
) -> Terms:  # fmt: skip
    x, z = logits, target
    require(0 <= label_smoothing <= 1, f"label_smoothing is {label_smoothing}, expected 0 to 1")
    positive, negative = _class_shares(z, pos_weight, label_smoothing)
    hess = (positive + negative) * sigmoid(x) * sigmoid(-x)
    valid = is_binary(z)
    return Terms(
        *_standard(x, positive, negative), hess, valid, broadcast("weight", weight, x.shape)
    )


def _binary_bounds(
    x: Float64, z: Float64, pos_weight: Any, label_smoothing: float, **_: Any
) -> list[Bound]:
    return _standard_bounds(x, *_class_shares(z, pos_weight, label_smoothing))


allow(binary_cross_entropy_with_logits, _binary_bounds)
