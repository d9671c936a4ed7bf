"""The linear loss, unfused."""

import numpy as np

from .._types import Array, ArrayLike, Reduction
from ._common import as_float64, broadcast, reference_op, require, with_shape
from ._softmax_loss import cross_entropy

__all__ = ["linear_cross_entropy"]


@reference_op
def linear_cross_entropy(
    hidden: ArrayLike, linear_weight: ArrayLike, target: ArrayLike, *,
    linear_bias: ArrayLike | None = None, chunk_size: int | None = None,
    weight: ArrayLike | None = None, ignore_index: int | None = -100, label_smoothing: float = 0.0,
    softcap: float | None = None, z_loss: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    validate: bool = True,
) -> Array:  # fmt: skip
    """See `pylossops.linear_cross_entropy`. This holds all the logits, whatever ``chunk_size``."""
    h, w, labels = as_float64(hidden), as_float64(linear_weight), as_float64(target)
    require(h.ndim > 0, "hidden has shape (), expected an axis of features")
    batch, width = h.shape[:-1], h.shape[-1]
    require(w.shape[1:] == (width,), f"linear_weight has shape {w.shape}, expected (C, {width})")
    require(
        labels.shape in (batch, (*batch, 1)), f"target has shape {labels.shape}, expected {batch}"
    )
    require(chunk_size is None or chunk_size > 0, f"chunk_size is {chunk_size}, expected 1 or more")
    bias = 0.0 if linear_bias is None else with_shape("linear_bias", linear_bias, w.shape[:1])
    result = cross_entropy(
        # Beside one class, float labels with a last axis would count as probabilities.
        h @ w.T + bias, labels.reshape(batch) if len(w) == 1 else target, weight=weight,
        ignore_index=ignore_index, label_smoothing=label_smoothing, softcap=softcap, z_loss=z_loss,
        sample_weight=sample_weight, reduction=reduction, return_grad=return_grad,
        out_grad=out_grad, validate=validate,
    )  # fmt: skip
    if not return_grad:
        return result
    loss, logits_grad = result
    # An ignored or masked row is left out, as its gradient of 0 would not remove a product's NaN.
    kept = broadcast("sample_weight", sample_weight, batch) != 0
    kept = kept & (broadcast("out_grad", out_grad, batch) != 0)
    if ignore_index is not None:
        kept = kept & (labels.reshape(batch) != ignore_index)
    if reduction == "mean" and loss == 0 and not logits_grad.any():  # as when the denominator is 0
        kept = np.zeros(batch, bool)
    g = logits_grad[kept]
    hidden_grad = np.zeros(h.shape)
    hidden_grad[kept] = g @ w
    return loss, (hidden_grad, g.T @ h[kept], None if linear_bias is None else g.sum(0))
