"""The class-parallel ops. Nothing here communicates, so the forward ones need whole rows."""

from typing import Any

import numpy as np

from .._types import Array, ArrayLike, OutPair
from ._common import Float64, as_float64, deliver, quiet, require, shaped, spread
from ._softmax_loss import _cost, _first, _rows, _softmax_and_log, _total


def _one_label(label: ArrayLike, x: Float64) -> Float64:
    label, rows = as_float64(label), x.shape[:-1]
    require(label.shape in (rows, (*rows, 1)), f"label has shape {label.shape}, expected {rows}")
    return np.reshape(as_float64(label), (*rows, 1))


def _many_labels(label: ArrayLike, smooth_weight: ArrayLike, x: Float64) -> tuple[Float64, Float64]:
    label, rows = as_float64(label), x.shape[:-1]
    fits = label.ndim == x.ndim and label.shape[:-1] == rows
    require(fits, f"label has shape {label.shape}, expected {rows} and an axis of labels")
    return label, shaped("smooth_weight", smooth_weight, label.shape)


def _kept_and_bad(
    label: Float64, classes: int, ignore_index: int | None, validate: bool
) -> tuple[Any, Any]:
    kept = label != (np.nan if ignore_index is None else ignore_index)
    bad = kept & ~((label >= 0) & (label < classes) & (label == np.floor(label)))
    if validate and bad.any():
        at = _first(bad)
        raise ValueError(f"label is {label[at]:.17g} at position {at}, expected a class")
    return kept, bad


def _require_one_rank(rank: int, nranks: int) -> None:
    one = rank == 0 and nranks in (0, 1)
    require(one, f"rank is {rank} and nranks is {nranks}, expected one rank with all the classes")


def _softmax_and_terms(
    x: Float64, label: Float64, weight: Any, ignore_index: int | None, validate: bool
) -> tuple[Float64, Float64]:
    p, log_p = _softmax_and_log(x)
    kept, bad = _kept_and_bad(label, x.shape[-1], ignore_index, validate)
    at = np.where(kept & ~bad, label, 0).astype(np.intp)
    terms = _cost(weight, np.take_along_axis(log_p, at, -1), np.take_along_axis(x, at, -1), x)
    return p, np.where(kept, np.where(bad, np.nan, terms), 0.0)


def _gradient(
    p: Float64,
    label: Float64,
    factor: Float64,
    ignore_index: int | None,
    rank: int,
    nranks: int,
    validate: bool,
) -> Float64:
    width, nranks = p.shape[-1], nranks or 1
    require(0 <= rank < nranks, f"rank is {rank}, expected 0 to {nranks - 1}")
    kept, bad = _kept_and_bad(label, nranks * width, ignore_index, validate)
    grad = np.zeros_like(p)
    for j in range(label.shape[-1]):
        hot = label[..., j, None] == rank * width + np.arange(width)
        grad += np.where(kept[..., j, None], factor[..., j, None] * (p - hot), 0.0)
    return np.where(bad.any(-1, keepdims=True), np.nan, grad)


@quiet
def c_softmax_with_cross_entropy(
    logits: ArrayLike,
    label: ArrayLike,
    ignore_index: int | None = -100,
    ring_id: int = 0,
    rank: int = 0,
    nranks: int = 0,
    *,
    out: OutPair | None = None,
    device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]:
    """See `pylossops.c_softmax_with_cross_entropy`. ``logits`` holds every class."""
    _require_one_rank(rank, nranks)
    x = _rows(as_float64(logits), -1)
    p, loss = deliver(_softmax_and_terms(x, _one_label(label, x), 1.0, ignore_index, validate), out)
    return p, loss


@quiet
def c_softmax_with_cross_entropy_grad(
    softmax: ArrayLike,
    label: ArrayLike,
    loss_grad: ArrayLike,
    ignore_index: int | None = -100,
    ring_id: int = 0,
    rank: int = 0,
    nranks: int = 0,
    *,
    out: Array | None = None,
    device: str | None = None,
    validate: bool = True,
) -> Array:
    """See `pylossops.c_softmax_with_cross_entropy_grad`. ``nranks=0`` means one rank."""
    p = _rows(as_float64(softmax), -1)
    label = _one_label(label, p)
    factor = spread("loss_grad", loss_grad, label.shape)
    return deliver(_gradient(p, label, factor, ignore_index, rank, nranks, validate), out)


@quiet
def c_softmax_with_multi_label_cross_entropy(
    logits: ArrayLike,
    label: ArrayLike,
    smooth_weight: ArrayLike,
    ignore_index: int | None = -100,
    sum_multi_label_loss: bool = True,
    ring_id: int = 0,
    rank: int = 0,
    nranks: int = 0,
    *,
    out: OutPair | None = None,
    device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]:
    """See `pylossops.c_softmax_with_multi_label_cross_entropy`. ``logits`` holds every class."""
    _require_one_rank(rank, nranks)
    x = _rows(as_float64(logits), -1)
    p, terms = _softmax_and_terms(x, *_many_labels(label, smooth_weight, x), ignore_index, validate)
    p, loss = deliver((p, _total(terms) if sum_multi_label_loss else terms), out)
    return p, loss


@quiet
def c_softmax_with_multi_label_cross_entropy_grad(
    softmax: ArrayLike,
    label: ArrayLike,
    smooth_weight: ArrayLike,
    loss_grad: ArrayLike,
    ignore_index: int | None = -100,
    sum_multi_label_loss: bool = True,
    ring_id: int = 0,
    rank: int = 0,
    nranks: int = 0,
    *,
    out: Array | None = None,
    device: str | None = None,
    validate: bool = True,
) -> Array:
    """See `pylossops.c_softmax_with_multi_label_cross_entropy_grad`. ``nranks=0`` means one."""
    p = _rows(as_float64(softmax), -1)
    label, weight = _many_labels(label, smooth_weight, p)
    loss_shape = (*p.shape[:-1], 1) if sum_multi_label_loss else label.shape
    factor = weight * spread("loss_grad", loss_grad, loss_shape)
    return deliver(_gradient(p, label, factor, ignore_index, rank, nranks, validate), out)
