"""The class-parallel ops. Nothing here communicates, so the forward ones need whole rows."""

from typing import Any

import numpy as np

from .._types import Array, ArrayLike, OutPair
from ._bounds import Bound, Call, Exemption, bound_of
from ._common import Float64, as_float64, broadcast, reference_op, require, with_shape, write_out
from ._labels import classify_labels
from ._softmax import SoftmaxBounds, classes_last, row_sum, softmax_and_log, weighted_nll

__all__ = [
    "c_softmax_with_cross_entropy", "c_softmax_with_cross_entropy_grad",
    "c_softmax_with_multi_label_cross_entropy", "c_softmax_with_multi_label_cross_entropy_grad",
]  # fmt: skip


def _label_shape(label: ArrayLike, x: Float64, several: bool) -> tuple[int, ...]:
    """With an axis of labels last."""
    shape, rows = as_float64(label).shape, x.shape[:-1]
    if not several:
        require(shape in (rows, (*rows, 1)), f"label has shape {shape}, expected {rows}")
        return (*rows, 1)
    fits = len(shape) == x.ndim and shape[:-1] == rows
    require(fits, f"label has shape {shape}, expected {rows} and an axis of labels")
    return tuple(shape)


def _read_labels(
    given: ArrayLike, x: Float64, classes: int, ignore_index: int | None, validate: bool
) -> list[Any]:
    """The labels, which are not ignored and which are bad, with an axis of labels last."""
    found = as_float64(given), *classify_labels("label", given, classes, ignore_index, validate)
    return [each if each.ndim == x.ndim else each[..., None] for each in map(np.asarray, found)]


def _require_one_rank(rank: int, nranks: int) -> None:
    one = rank == 0 and nranks in (0, 1)
    require(one, f"rank is {rank} and nranks is {nranks}, expected one rank with all the classes")


def _softmax_and_terms(
    x: Float64, given: ArrayLike, weight: Any, ignore_index: int | None, validate: bool
) -> tuple[Float64, Float64]:
    p, log_p = softmax_and_log(x)
    label, not_ignored, bad = _read_labels(given, x, x.shape[-1], ignore_index, validate)
    at = np.where(not_ignored & ~bad, label, 0).astype(np.intp)
    terms = weighted_nll(
        weight, np.take_along_axis(log_p, at, -1), np.take_along_axis(x, at, -1), x
    )
    return p, np.where(not_ignored, np.where(bad, np.nan, terms), 0.0)


def _gradient(
    p: Float64,
    given: ArrayLike,
    factor: Float64,
    ignore_index: int | None,
    rank: int,
    nranks: int,
    validate: bool,
) -> Float64:
    width, nranks = p.shape[-1], nranks or 1
    require(0 <= rank < nranks, f"rank is {rank}, expected 0 to {nranks - 1}")
    label, not_ignored, bad = _read_labels(given, p, nranks * width, ignore_index, validate)
    grad = np.zeros_like(p)
    for j in range(label.shape[-1]):
        one_hot = label[..., j, None] == rank * width + np.arange(width)
        grad += np.where(not_ignored[..., j, None], factor[..., j, None] * (p - one_hot), 0.0)
    return np.where(bad.any(-1, keepdims=True), np.nan, grad)


@reference_op
def c_softmax_with_cross_entropy(
    logits: ArrayLike, label: ArrayLike, ignore_index: int | None = -100, ring_id: int = 0,
    rank: int = 0, nranks: int = 0,
    *, out: OutPair | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]:  # fmt: skip
    """See `pylossops.c_softmax_with_cross_entropy`. ``logits`` holds every class."""
    _require_one_rank(rank, nranks)
    x = classes_last(as_float64(logits), -1)
    _label_shape(label, x, several=False)
    p, loss = write_out(_softmax_and_terms(x, label, 1.0, ignore_index, validate), out)
    return p, loss


@reference_op
def c_softmax_with_cross_entropy_grad(
    softmax: ArrayLike, label: ArrayLike, loss_grad: ArrayLike, ignore_index: int | None = -100,
    ring_id: int = 0, rank: int = 0, nranks: int = 0,
    *, out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """See `pylossops.c_softmax_with_cross_entropy_grad`. ``nranks=0`` means one rank."""
    p = classes_last(as_float64(softmax), -1)
    factor = broadcast("loss_grad", loss_grad, _label_shape(label, p, several=False))
    return write_out(_gradient(p, label, factor, ignore_index, rank, nranks, validate), out)


@reference_op
def c_softmax_with_multi_label_cross_entropy(
    logits: ArrayLike, label: ArrayLike, smooth_weight: ArrayLike, ignore_index: int | None = -100,
    sum_multi_label_loss: bool = True, ring_id: int = 0, rank: int = 0, nranks: int = 0,
    *, out: OutPair | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]:  # fmt: skip
    """See `pylossops.c_softmax_with_multi_label_cross_entropy`. ``logits`` holds every class."""
    _require_one_rank(rank, nranks)
    x = classes_last(as_float64(logits), -1)
    weight = with_shape("smooth_weight", smooth_weight, _label_shape(label, x, several=True))
    p, terms = _softmax_and_terms(x, label, weight, ignore_index, validate)
    p, loss = write_out((p, row_sum(terms) if sum_multi_label_loss else terms), out)
    return p, loss


@reference_op
def c_softmax_with_multi_label_cross_entropy_grad(
    softmax: ArrayLike, label: ArrayLike, smooth_weight: ArrayLike, loss_grad: ArrayLike,
    ignore_index: int | None = -100, sum_multi_label_loss: bool = True, ring_id: int = 0,
    rank: int = 0, nranks: int = 0,
    *, out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """See `pylossops.c_softmax_with_multi_label_cross_entropy_grad`. ``nranks=0`` means one."""
    p = classes_last(as_float64(softmax), -1)
    weight = with_shape("smooth_weight", smooth_weight, _label_shape(label, p, several=True))
    loss_shape = (*p.shape[:-1], 1) if sum_multi_label_loss else weight.shape
    factor = weight * broadcast("loss_grad", loss_grad, loss_shape)
    return write_out(_gradient(p, label, factor, ignore_index, rank, nranks, validate), out)


def _forward_bounds(call: Call, want: Any) -> list[Bound]:
    x = call.array("logits")
    softmax = SoftmaxBounds(x)
    label, not_ignored, bad = _read_labels(call.label, x, x.shape[-1], call.ignore_index, False)
    at = np.where(not_ignored & ~bad, label, 0).astype(np.intp)
    terms = softmax.of_log_p.map(lambda values: np.take_along_axis(values, at, -1))
    terms *= np.where(not_ignored, call.array("smooth_weight"), 0.0)
    return [softmax.of_p, terms.sum(-1) if call.arguments.get("sum_multi_label_loss") else terms]


def _gradient_bound(call: Call, want: Any) -> list[Bound]:
    """With one label, ``p - 1`` is exact. Several are summed before they meet `p`."""
    p, upstream = call.array("softmax"), call.array("loss_grad")
    classes = (call.nranks or 1) * p.shape[-1]
    label, not_ignored, _ = _read_labels(call.label, p, classes, call.ignore_index, False)
    factor = np.where(not_ignored, abs(call.array("smooth_weight") * upstream), 0.0)
    one_hot = label[..., None] == call.rank * p.shape[-1] + np.arange(p.shape[-1])
    terms = row_sum(factor) * abs(p) + np.where(one_hot, factor[..., None], 0.0).sum(-2)
    exempt = {Exemption.INFINITE_UPSTREAM: np.isinf(factor).any(-1, keepdims=True)}
    return [Bound(terms * ("smooth_weight" in call.arguments), textbook=terms, exempt=exempt)]


for _op in (c_softmax_with_cross_entropy, c_softmax_with_multi_label_cross_entropy):
    bound_of(_op, "the softmax", "the loss")(_forward_bounds)
for _grad in (c_softmax_with_cross_entropy_grad, c_softmax_with_multi_label_cross_entropy_grad):
    bound_of(_grad, "the gradient")(_gradient_bound)
