"""The losses of a softmax at a temperature: its entropy, and its divergence from a teacher's."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._types import Array, ArrayLike, Reduction
from ._bounds import TRAINING_RESULTS, ULPS, Bound, Call, Exemption, bound_of, finite
from ._common import Float64, as_float64, reference_op, require, with_shape, write_out
from ._row_losses import row_bounds, row_shares, training_results, unlabelled
from ._softmax import (
    LogitErrors,
    SoftmaxBounds,
    classes_last,
    offset_terms,
    row_sum,
    softmax_and_log,
)

__all__ = ["kl_div_with_logits", "softmax_entropy"]


def _half_gaps(x: Float64) -> Any:
    """The maximum goes first, so that a temperature does not round a large offset."""
    top = x.max(-1, keepdims=True)
    return np.where((x == top) & (top == np.inf), top, x / 2 - top / 2)


def _softened(x: Float64, temperature: float) -> tuple[Any, Any]:
    """The softmax of ``x / temperature``, and its log times ``temperature / 2``, to be finite."""
    in_range = 0 < temperature < np.inf
    require(in_range, f"temperature is {temperature}, expected a finite number above 0")
    half_gap = _half_gaps(x)
    p, log_p = softmax_and_log(half_gap / temperature * 2)
    return p, np.where(np.isinf(log_p), half_gap, temperature / 2 * log_p)


def _softmax_bounds(call: Call, name: str) -> SoftmaxBounds:
    x, temperature = classes_last(call.array(name), call.axis), call.temperature
    usual = LogitErrors(0, 2 * offset_terms(x) / temperature)
    return SoftmaxBounds(_half_gaps(x) / temperature * 2, 0, usual)


def _times(p: Any, values: Any) -> Any:
    """A class without any probability adds nothing."""
    return np.where(p == 0, 0.0, p * values)


def _entropy(x: Float64, temperature: float) -> tuple[Any, Any]:
    """Each row's, and its gradient. The mean gap stands in for the entropy, which would cancel."""
    p, half_log = _softened(x, temperature)
    gaps = np.minimum(_half_gaps(x), 0) / temperature * 2
    entropy = -row_sum(_times(p, half_log / temperature * 2))
    return entropy + 0.0, _times(p, row_sum(_times(p, gaps)) - gaps) / temperature


@reference_op
def softmax_entropy(
    logits: ArrayLike,
    *, temperature: float = 1.0, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    entropy, slope = _entropy(classes_last(as_float64(logits), axis), temperature)
    share, derivatives = row_shares(sample_weight, slope), [slope] if return_grad else []
    results = training_results(
        unlabelled(share), share, 1.0, entropy, derivatives, axis, reduction, out_grad, validate
    )
    return write_out(results, out)


def _weighted_by(p: Bound, factor: Bound) -> Bound:
    """For a probability times a factor. Their relative errors add up."""
    size, other = p.size, np.where(p.size == 0, 0.0, factor.size)
    usual = finite(np.fmax(factor.textbook, other) * size + p.textbook * other)
    return Bound(size * other, p.ulps + factor.ulps, usual, np.fmax(finite(other), 1))


def _entropy_bounds(softmax: SoftmaxBounds) -> tuple[Bound, Bound]:
    """Of the entropy, and of ``p * (mean gap - gap)``, where the mean has roundings of its own."""
    p, log_p = softmax.of_p, softmax.of_log_p
    entropy = _weighted_by(p, replace(log_p, ulps=log_p.ulps - ULPS)).sum(-1)
    gaps = _weighted_by(p, Bound(softmax.gap, 0, log_p.textbook))
    return entropy, gaps + _weighted_by(p, gaps.sum(-1))


@bound_of(softmax_entropy, *TRAINING_RESULTS)
def _softmax_entropy_bounds(call: Call, want: Any) -> list[Bound]:
    softmax = _softmax_bounds(call, "logits")
    (entropy, slope), share = _entropy_bounds(softmax), row_shares(call.sample_weight, softmax.p)
    grad = slope * (1 / call.temperature)
    return row_bounds(call, unlabelled(share), share, 1.0, entropy, [grad])


def _reverse_kl_slope(p: Any, x: Float64, teacher: Float64) -> Any:
    """Only the logs' distance from their mean counts, so the gaps can stand in for them."""
    excess = np.minimum(_half_gaps(x), 0) - np.minimum(_half_gaps(teacher), 0)
    return 2 * _times(p, np.where(excess == np.inf, excess, excess - row_sum(_times(p, excess))))


@reference_op
def kl_div_with_logits(
    logits: ArrayLike, teacher_logits: ArrayLike,
    *, reverse: bool = False, temperature: float = 1.0, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    x = as_float64(logits)
    teacher = with_shape("teacher_logits", teacher_logits, x.shape)
    x, teacher = classes_last(x, axis), classes_last(teacher, axis)
    (p, of_p), (q, of_q) = _softened(x, temperature), _softened(teacher, temperature)
    terms = _times(p, of_p - of_q) if reverse else _times(q, of_q - of_p)
    losses = 2 * (temperature * np.maximum(row_sum(terms), 0.0))
    slope = _reverse_kl_slope(p, x, teacher) if reverse else temperature * (p - q)
    share = row_shares(sample_weight, p)
    derivatives = [np.where(np.isnan(losses), np.nan, slope)] if return_grad else []
    results = training_results(
        unlabelled(share), share, 1.0, losses, derivatives, axis, reduction, out_grad, validate
    )
    return write_out(results, out)


def _or_nothing(terms: Bound, where: Any) -> Bound:
    """Allows for terms that are left out."""
    lost = np.where(where, terms.size, 0.0)
    return replace(terms, absolute=finite(lost), exempt={Exemption.NO_PROMISE: np.isinf(lost)})


@bound_of(kl_div_with_logits, *TRAINING_RESULTS)
def _kl_bounds(call: Call, want: Any) -> list[Bound]:
    temperature = call.temperature
    student, teacher = _softmax_bounds(call, "logits"), _softmax_bounds(call, "teacher_logits")
    lead = student if call.reverse else teacher
    logs = teacher.of_log_p + student.of_log_p
    ulps = logs.ulps + lead.of_p.ulps - ULPS
    usual = logs.textbook + finite(abs(teacher.log_p - student.log_p)) * lead.of_log_p.textbook
    terms = Bound(logs.size, ulps, usual) * lead.p * temperature
    # A class whose probability underflows may add nothing, even if the other side masks it.
    underflows = lead.p < 4 * np.finfo(call.real).tiny
    terms = _or_nothing(terms, underflows)
    mean = terms.sum(-1)
    if call.reverse:
        grad = terms + _or_nothing(_weighted_by(student.of_p, mean), underflows).unless(mean.exempt)
        grad = replace(grad, absolute=grad.absolute + mean.absolute * student.p)
    else:
        grad = (student.of_p + teacher.of_p) * temperature
    share = row_shares(call.sample_weight, student.p)
    return row_bounds(call, unlabelled(share), share, 1.0, mean * temperature, [grad])
