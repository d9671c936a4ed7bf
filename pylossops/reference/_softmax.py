"""Softmax and log-softmax. The helpers work with the classes on the last axis."""

from typing import Any, NamedTuple

import numpy as np

from .._types import Array, ArrayLike
from ._bounds import ULPS, Bound, Call, Exemption, bound_of, finite, summing
from ._common import Float64, as_float64, broadcast, reference_op, require, weighted, write_out

__all__ = ["log_softmax", "log_softmax_grad", "softmax", "softmax_grad"]


def classes_last(array: Float64, axis: int) -> Float64:
    """Classes last and contiguous, since only then does NumPy sum them pairwise."""
    require(-array.ndim <= axis < array.ndim, f"axis is {axis}, expected one of {array.ndim} axes")
    require(array.shape[axis] > 0, f"the shape is {array.shape}, expected at least one class")
    return np.ascontiguousarray(np.moveaxis(array, axis, -1))


def row_sum(terms: Any) -> Any:
    return np.sum(terms, -1, keepdims=True)


def softmax_and_log(x: Float64) -> tuple[Any, Any]:
    """The largest term is exactly 1, so the others are summed apart from it."""
    top = x.max(-1, keepdims=True)
    largest = np.arange(x.shape[-1]) == x.argmax(-1, keepdims=True)
    shifted = np.where(largest & (top > -np.inf), 0.0, x - top)
    others = row_sum(np.where(largest, 0.0, np.exp(shifted)))
    return np.exp(shifted) / (1 + others), shifted - np.log1p(others)


def weighted_nll(weight: Any, log_p: Any, x: Any, rows: Float64) -> Any:
    """``-weight * log_p`` for logits ``x`` of ``rows``, even where ``x - max`` overflows."""
    half_gap = rows.max(-1, keepdims=True) / 2 - x / 2
    overflowed = np.isinf(log_p) & np.isfinite(half_gap)
    return np.where(overflowed, 2 * (weight * half_gap), weighted(weight, -log_p))


def offset_terms(x: Float64) -> Any:
    """The logits' sizes. A row that is all masked gets no more than a large ordinary offset."""
    return np.minimum(finite(abs(x)), finite(x.max(-1, keepdims=True) - x) + 4096)


class LogitErrors(NamedTuple):
    strict: Any = 0  # in epsilons
    textbook: Any = 0  # the terms of the usual formula


GIVEN = LogitErrors()


class SoftmaxBounds:
    """A softmax `p` and its logarithm, with bounds for those and for `rest`, which is ``1 - p``.

    A kernel rounds each logit's gap below the maximum, and a GPU once more on the way to its
    exponential. So ``log p`` moves by up to two roundings of its own gap and of the others' gaps,
    weighted by their probabilities. A masked class has none, so it leaves the others' bounds alone.

    Args:
        softcap: That which made `x`. Its own roundings then outweigh those of the gaps.
        computed: For logits that a kernel computes first, their errors.
    """

    def __init__(self, x: Float64, softcap: float = 0, computed: LogitErrors = GIVEN) -> None:
        self.p, self.log_p = p, log_p = softmax_and_log(x)
        self.gap = finite(x.max(-1, keepdims=True) - x)
        gap, rest = self.gap * (softcap == 0), -np.expm1(log_p)

        def moved(each: Any) -> Any:
            return finite(rest * each + (row_sum(p * each) - p * each))

        of_gaps, of_logits = moved(gap), moved(computed.strict)
        shift = of_gaps + of_logits
        # The usual formula is x - logsumexp(x), whose sum is rounded beside its largest term's 1.
        own = offset_terms(x) + computed.textbook + 2 * softcap
        self.log_sum_terms = finite(row_sum(p * own) - log_p.max(-1, keepdims=True))
        self.log_sum_terms += 1 + summing(x.shape[-1])
        terms = own + self.log_sum_terms
        self.ulps = ulps = ULPS + 8 * softcap  # a capped logit is up to 4 roundings of the cap off
        self.of_p = Bound(p, ulps + 2 * (np.minimum(of_gaps, 1500) + of_logits), p * terms)
        self.of_rest = Bound(rest, ulps + 2 * finite(p * shift / rest), p * terms)
        self.of_log_p = Bound(-log_p, ulps + 2 * finite(shift / -log_p), terms)


def on_axis(bound: Bound, axis: int) -> Bound:
    """For a result whose classes go back from the last axis to their own."""
    return bound.map(lambda values: np.moveaxis(values, -1, axis))


@reference_op
def softmax(
    x: ArrayLike, axis: int = -1, *, out: Array | None = None, device: str | None = None
) -> Array:
    p, _ = softmax_and_log(classes_last(as_float64(x), axis))
    return write_out(np.moveaxis(p, -1, axis), out)


@bound_of(softmax)
def _softmax_bound(call: Call, want: Any) -> list[Bound]:
    return [on_axis(SoftmaxBounds(classes_last(call.array("x"), call.axis)).of_p, call.axis)]


@reference_op
def softmax_grad(
    y: ArrayLike, out_grad: ArrayLike, axis: int = -1,
    *, out: Array | None = None, device: str | None = None,
) -> Array:  # fmt: skip
    y = as_float64(y)
    p, g = classes_last(y, axis), classes_last(broadcast("out_grad", out_grad, y.shape), axis)
    return write_out(np.moveaxis(p * (g - row_sum(g * p)), -1, axis), out)


def _less_a_share(call: Call, own: Any, summed: Any, share: Any) -> list[Bound]:
    """The bound of ``own - share * sum(summed)``."""
    upstream = np.broadcast_to(call.array("out_grad"), own.shape)
    exempt = {Exemption.INFINITE_UPSTREAM: np.isinf(upstream).any(call.axis, keepdims=True)}
    return [Bound(abs(own), exempt=exempt) + Bound(abs(summed)).sum(call.axis) * share]


@bound_of(softmax_grad)
def _softmax_grad_bound(call: Call, want: Any) -> list[Bound]:
    p = call.array("y")
    return _less_a_share(call, p * call.array("out_grad"), p * call.array("out_grad"), p)


@reference_op
def log_softmax(
    x: ArrayLike, axis: int = -1, *, out: Array | None = None, device: str | None = None
) -> Array:
    _, log_p = softmax_and_log(classes_last(as_float64(x), axis))
    return write_out(np.moveaxis(log_p, -1, axis), out)


@bound_of(log_softmax)
def _log_softmax_bound(call: Call, want: Any) -> list[Bound]:
    return [on_axis(SoftmaxBounds(classes_last(call.array("x"), call.axis)).of_log_p, call.axis)]


@reference_op
def log_softmax_grad(
    y: ArrayLike, out_grad: ArrayLike, axis: int = -1,
    *, out: Array | None = None, device: str | None = None,
) -> Array:  # fmt: skip
    y = as_float64(y)
    log_p, g = classes_last(y, axis), classes_last(broadcast("out_grad", out_grad, y.shape), axis)
    return write_out(np.moveaxis(g - np.exp(log_p) * row_sum(g), -1, axis), out)


@bound_of(log_softmax_grad)
def _log_softmax_grad_bound(call: Call, want: Any) -> list[Bound]:
    upstream = np.broadcast_to(call.array("out_grad"), want.shape)
    return _less_a_share(call, upstream, upstream, np.exp(call.array("y")))
