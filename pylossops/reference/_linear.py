"""The linear functions, unfused. They hold all the logits, whatever ``chunk_size``."""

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
from ._entropy import (
    TOKEN_RESULTS,
    token_bounds,
    token_log_probs,
    token_log_probs_grad,
    token_upstreams,
)
from ._row_losses import cross_entropy, cross_entropy_bounds
from ._softmax import LogitErrors

__all__ = ["linear_cross_entropy", "linear_token_log_probs", "linear_token_log_probs_grad"]


class _Layer:
    def __init__(
        self, hidden: ArrayLike, linear_weight: ArrayLike, target: ArrayLike,
        linear_bias: ArrayLike | None, chunk_size: int | None,
    ) -> None:  # fmt: skip
        h, w, labels = as_float64(hidden), as_float64(linear_weight), as_float64(target)
        require(h.ndim > 0, "hidden has shape (), expected an axis of features")
        batch, width = h.shape[:-1], h.shape[-1]
        require(
            w.shape[1:] == (width,), f"linear_weight has shape {w.shape}, expected (C, {width})"
        )
        fits = labels.shape in (batch, (*batch, 1))
        require(fits, f"target has shape {labels.shape}, expected {batch}")
        require(
            chunk_size is None or chunk_size > 0, f"chunk_size is {chunk_size}, expected 1 or more"
        )
        bias = 0.0 if linear_bias is None else with_shape("linear_bias", linear_bias, w.shape[:1])
        self.h, self.w, self.has_bias = h, w, linear_bias is not None
        self.logits, self.labels = h @ w.T + bias, labels.reshape(batch)

    def gradients(self, logits_grad: Any, used: Any, ignore_index: int | None, wrt: Any) -> Any:
        """An ignored or unused row is left out, as its gradient of 0 would not remove a NaN."""
        kept = used & (self.labels != (np.nan if ignore_index is None else ignore_index))
        g, hidden_grad = logits_grad[kept], np.zeros(self.h.shape)
        hidden_grad[kept] = g @ self.w
        grads = {"hidden": hidden_grad, "linear_weight": g.T @ self.h[kept]}
        return chosen_gradients(grads | {"linear_bias": g.sum(0) if self.has_bias else None}, wrt)


@reference_op
def linear_cross_entropy(
    hidden: ArrayLike, linear_weight: ArrayLike, target: ArrayLike, *,
    linear_bias: ArrayLike | None = None, chunk_size: int | None = None,
    weight: ArrayLike | None = None, ignore_index: int | None = -100, label_smoothing: float = 0.0,
    softcap: float | None = None, z_loss: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    wrt: str | Sequence[str] | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    layer = _Layer(hidden, linear_weight, target, linear_bias, chunk_size)
    result = cross_entropy(
        # Beside one class, float labels with a last axis would count as probabilities.
        layer.logits, layer.labels if len(layer.w) == 1 else target, weight=weight,
        ignore_index=ignore_index, label_smoothing=label_smoothing, softcap=softcap, z_loss=z_loss,
        sample_weight=sample_weight, reduction=reduction, return_grad=return_grad,
        out_grad=out_grad, validate=validate,
    )  # fmt: skip
    if not return_grad:
        return result
    (loss, logits_grad), batch = result, layer.labels.shape
    used = broadcast("sample_weight", sample_weight, batch) != 0
    used = used & (broadcast("out_grad", out_grad, batch) != 0)
    if reduction == "mean" and loss == 0 and not logits_grad.any():  # as when the denominator is 0
        used = np.zeros(batch, bool)
    return loss, layer.gradients(logits_grad, used, ignore_index, wrt)


@reference_op
def linear_token_log_probs(
    hidden: ArrayLike, linear_weight: ArrayLike, target: ArrayLike, *,
    linear_bias: ArrayLike | None = None, chunk_size: int | None = None, temperature: float = 1.0,
    softcap: float | None = None, ignore_index: int | None = -100, validate: bool = True,
) -> tuple[Array, Array]:  # fmt: skip
    return token_log_probs(
        _Layer(hidden, linear_weight, target, linear_bias, chunk_size).logits, target,
        temperature=temperature, softcap=softcap, ignore_index=ignore_index, validate=validate,
    )  # fmt: skip


@reference_op
def linear_token_log_probs_grad(
    hidden: ArrayLike, linear_weight: ArrayLike, target: ArrayLike,
    log_prob_grad: ArrayLike | None, entropy_grad: ArrayLike | None = None, *,
    wrt: str | Sequence[str] | None = None, linear_bias: ArrayLike | None = None,
    chunk_size: int | None = None, temperature: float = 1.0, softcap: float | None = None,
    ignore_index: int | None = -100, validate: bool = True,
) -> Array:  # fmt: skip
    layer = _Layer(hidden, linear_weight, target, linear_bias, chunk_size)
    logits_grad = token_log_probs_grad(
        layer.logits, target, log_prob_grad, entropy_grad, temperature=temperature,
        softcap=softcap, ignore_index=ignore_index, validate=validate,
    )  # fmt: skip
    first, second = token_upstreams(log_prob_grad, entropy_grad, layer.labels.shape)
    return layer.gradients(logits_grad, ((first != 0) | (second != 0))[..., 0], ignore_index, wrt)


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


class _LayerBounds:
    """The logits `x`, and their errors."""

    def __init__(self, call: Call) -> None:
        h, w, bias = call.array("hidden"), call.array("linear_weight"), call.array("linear_bias", 0)
        self.x, width = h @ w.T + bias, w.shape[1]
        self.h, self.w = finite(abs(h)), finite(abs(w))
        terms, logits = self.h @ self.w.T + finite(abs(bias)), finite(abs(self.x))
        if call.linear_bias is not None:
            logits = logits + finite(abs(self.x - bias))
        # Products of two 16-bit arrays round the logits, before and after the bias, and gradients.
        dtypes = {dtype_name(call.hidden), dtype_name(call.linear_weight)}
        self.usual = _NARROW_ROUNDING.get(dtypes.pop(), 0) if len(dtypes) == 1 else 0
        self.ours = 0 if isinstance(call.hidden, np.ndarray) else self.usual  # NumPy's are float32
        self.errors = LogitErrors(
            (_roundings(width + 1) * terms + self.ours * logits) / 2,
            terms * (1 + summing(width)) + self.usual / 8 * logits,
        )

    def gradients(self, grad: Bound) -> list[Bound]:
        """From the bound of the logits' gradient."""
        classes, width = self.w.shape
        grad = replace(
            grad, textbook=np.fmax(grad.textbook, grad.size) + self.usual / 2 * grad.size
        )
        by_row = grad.map(lambda values: values.reshape(-1, classes))
        by_class, rows = by_row.map(np.transpose), self.h.reshape(self.x.size // classes, width)
        rights = (by_row, self.w), (by_class, rows), (by_class, np.ones((len(rows), 1)))
        return [_product(left, right, 2 * self.ours) for left, right in rights]


_GRADIENTS = [f"the gradient for {name}" for name in ("hidden", "linear_weight", "linear_bias")]


@bound_of(linear_cross_entropy, "the loss", *_GRADIENTS)
def _linear_bounds(call: Call, want: Any) -> list[Bound]:
    layer = _LayerBounds(call)
    has_one_class = len(layer.w) == 1
    target = as_float64(call.target).reshape(layer.x.shape[:-1]) if has_one_class else call.target
    loss, grad, _ = cross_entropy_bounds(call, layer.x, target, layer.errors)
    return [loss, *layer.gradients(grad)]


@bound_of(linear_token_log_probs, *TOKEN_RESULTS)
def _linear_token_bounds(call: Call, want: Any) -> list[Bound]:
    layer = _LayerBounds(call)
    return token_bounds(call, layer.x, layer.errors)[0]


@bound_of(linear_token_log_probs_grad, *_GRADIENTS)
def _linear_token_gradient_bounds(call: Call, want: Any) -> list[Bound]:
    layer = _LayerBounds(call)
    return layer.gradients(token_bounds(call, layer.x, layer.errors)[1])
