"""The linear loss, unfused."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._types import Array, ArrayLike, Reduction
from ._bounds import Bound, Call, bound_of, finite, summing
from ._common import (
    as_float64,
    broadcast,
    chosen_gradients,
    dtype_name,
    reference_op,
    require,
    with_shape,
)
from ._row_losses import cross_entropy, cross_entropy_bounds
from ._softmax import LogitErrors

__all__ = ["linear_cross_entropy"]


@reference_op
def linear_cross_entropy(
    hidden: ArrayLike, linear_weight: ArrayLike, target: ArrayLike, *,
    linear_bias: ArrayLike | None = None, chunk_size: int | None = None,
    weight: ArrayLike | None = None, ignore_index: int | None = -100, label_smoothing: float = 0.0,
    softcap: float | None = None, z_loss: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    wrt: str | Sequence[str] | None = None, validate: bool = True,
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
    bias_grad = None if linear_bias is None else g.sum(0)
    grads = {"hidden": hidden_grad, "linear_weight": g.T @ h[kept], "linear_bias": bias_grad}
    return loss, chosen_gradients(grads, wrt)


# The ULP of float32 in a rounding to 16 bits.
_NARROW_ROUNDING = {"float16": 2**13, "bfloat16": 2**16}


def _roundings(count: int) -> float:
    """How many of a long sum's roundings may all go one way. In a library's product, few do."""
    return float(min(count, 2 * count**0.5))


def _product(grad: Bound, right: Any, ulps: Any) -> Bound:
    """The bound of ``grad @ right``."""
    size, count = finite(grad.size), len(right)
    total, errors = size @ right, (size * (grad.ulps + ulps)) @ right
    usual = finite(np.fmax(grad.textbook, size)) @ right + total * summing(count)
    flushes = count * np.max(grad.flushes, initial=1) * np.max(right, initial=1)
    return Bound(total, finite(errors / total) + _roundings(count), usual, flushes)


@bound_of(
    linear_cross_entropy, "the loss", "the gradient for hidden", "the gradient for linear_weight",
    "the gradient for linear_bias",
)  # fmt: skip
def _linear_bounds(call: Call, want: Any) -> list[Bound]:
    h, w, bias = call.array("hidden"), call.array("linear_weight"), call.array("linear_bias", 0)
    x, (classes, width) = h @ w.T + bias, w.shape
    h, w = finite(abs(h)), finite(abs(w))
    terms, logits = h @ w.T + finite(abs(bias)), finite(abs(x))
    if call.linear_bias is not None:
        logits = logits + finite(abs(x - bias))
    # Products of two 16-bit arrays round the logits, before and after the bias, and the gradients.
    dtypes = {dtype_name(call.hidden), dtype_name(call.linear_weight)}
    usual = _NARROW_ROUNDING.get(dtypes.pop(), 0) if len(dtypes) == 1 else 0
    ours = 0 if isinstance(call.hidden, np.ndarray) else usual  # NumPy's products are float32
    computed = LogitErrors(
        (_roundings(width + 1) * terms + ours * logits) / 2,
        terms * (1 + summing(width)) + usual / 8 * logits,
    )
    target = as_float64(call.target).reshape(x.shape[:-1]) if classes == 1 else call.target
    loss, grad, _ = cross_entropy_bounds(call, x, target, computed)
    grad = replace(grad, textbook=np.fmax(grad.textbook, grad.size) + usual / 2 * grad.size)
    by_row = grad.map(lambda values: values.reshape(-1, classes))
    by_class, rows = by_row.map(np.transpose), h.reshape(x.size // classes, width)
    rights = (by_row, w), (by_class, rows), (by_class, np.ones((len(rows), 1)))
    return [loss, *(_product(left, right, 2 * ours) for left, right in rights)]
