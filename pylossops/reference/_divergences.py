"""The divergences of a student's softmax from a teacher's."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._types import Array, ArrayLike, Reduction
from ._bounds import TRAINING_RESULTS, ULPS, Bound, Call, Exemption, bound_of, finite
from ._common import Float64, as_float64, reference_op, require, with_shape, write_out
from ._row_losses import row_bounds, row_shares, training_results, unlabelled
from ._softmax import SoftmaxBounds, classes_last, row_sum
from ._tempered import centred_bound, half_gaps, softened, softened_bounds, times, times_bound

__all__ = ["js_div_with_logits", "kl_div_with_logits"]


def _both_rows(logits: ArrayLike, teacher_logits: ArrayLike, axis: int) -> list[Float64]:
    x = as_float64(logits)
    teacher = with_shape("teacher_logits", teacher_logits, x.shape)
    return [classes_last(each, axis) for each in (x, teacher)]


def _both_bounds(call: Call) -> list[SoftmaxBounds]:
    both = _both_rows(call.array("logits"), call.array("teacher_logits"), call.axis)
    return [softened_bounds(each, call.temperature) for each in both]


def _reverse_kl_slope(p: Any, x: Float64, teacher: Float64) -> Any:
    """Only the logs' distance from their mean counts, so the gaps can stand in for them."""
    excess = np.minimum(half_gaps(x), 0) - np.minimum(half_gaps(teacher), 0)
    return 2 * times(p, np.where(excess == np.inf, excess, excess - row_sum(times(p, excess))))


@reference_op
def kl_div_with_logits(
    logits: ArrayLike, teacher_logits: ArrayLike,
    *, reverse: bool = False, temperature: float = 1.0, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    x, teacher = _both_rows(logits, teacher_logits, axis)
    (p, of_p), (q, of_q) = softened(x, temperature), softened(teacher, temperature)
    terms = times(p, of_p - of_q) if reverse else times(q, of_q - of_p)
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
    student, teacher = _both_bounds(call)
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
        grad = terms + _or_nothing(times_bound(student.of_p, mean), underflows).unless(mean.exempt)
        grad = replace(grad, absolute=grad.absolute + mean.absolute * student.p)
    else:
        grad = (student.of_p + teacher.of_p) * temperature
    share = row_shares(call.sample_weight, student.p)
    return row_bounds(call, unlabelled(share), share, 1.0, mean * temperature, [grad])


def _log_over_mixture(p: Any, other: Any, share: float, others_share: float) -> Any:
    """``log(p / (share * p + others_share * other))``, and 0 where ``p`` is."""
    mixture = np.maximum(share * p + others_share * other, np.finfo(np.float64).tiny)
    excess = others_share * ((p - other) / mixture)
    return np.where(p == 0, 0.0, np.where(excess < -0.5, np.log(p / mixture), np.log1p(excess)))


@reference_op
def js_div_with_logits(
    logits: ArrayLike, teacher_logits: ArrayLike,
    *, beta: float = 0.5, temperature: float = 1.0, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    require(1e-30 <= beta < 1, f"beta is {beta}, expected one in [1e-30, 1), or kl_div_with_logits")
    p, q = (softened(each, temperature)[0] for each in _both_rows(logits, teacher_logits, axis))
    of_p, of_q = _log_over_mixture(p, q, 1 - beta, beta), _log_over_mixture(q, p, beta, 1 - beta)
    total = np.maximum(row_sum(beta * q * of_q + (1 - beta) * p * of_p), 0.0)
    slope = temperature * (1 - beta) * p * (of_p - row_sum(p * of_p))
    share, losses = row_shares(sample_weight, p), temperature * (temperature * total)
    derivatives = [np.where(np.isnan(losses), np.nan, slope)] if return_grad else []
    results = training_results(
        unlabelled(share), share, 1.0, losses, derivatives, axis, reduction, out_grad, validate
    )
    return write_out(results, out)


def _js_with_exact_beta(call: Call) -> Any:
    """The kernels take ``1 - beta`` before they round either."""
    return call.reference(beta=call.given["beta"])


@bound_of(js_div_with_logits, *TRAINING_RESULTS, exact=_js_with_exact_beta)
def _js_bounds(call: Call, want: Any) -> list[Bound]:
    """A term's slope in a probability is its logarithm, so only that times its error counts."""
    (student, teacher), beta = _both_bounds(call), float(call.given["beta"])
    ulps = student.of_p.ulps + teacher.of_p.ulps

    def log_bounds(own: SoftmaxBounds, other: SoftmaxBounds, shares: Any) -> tuple[Bound, Bound]:
        """Of the logarithm in a term of the loss, and by itself."""
        size = abs(_log_over_mixture(own.p, other.p, *shares))
        others_part = finite(shares[1] * other.p / (shares[0] * own.p + shares[1] * other.p))
        usual = 2 * own.of_log_p.textbook + others_part * other.of_log_p.textbook
        usual = usual + 2 * finite(-own.log_p)
        second_order = others_part * ulps**2 * np.finfo(call.real).eps / ULPS
        return Bound(size + second_order, ULPS, usual), Bound(size, ULPS, usual) + Bound(
            others_part, ulps
        )

    in_term, alone = log_bounds(student, teacher, (1 - beta, beta))
    terms = times_bound(student.of_p, in_term) * (1 - beta)
    terms += times_bound(teacher.of_p, log_bounds(teacher, student, (beta, 1 - beta))[0]) * beta
    loss = terms.sum(-1) * call.temperature * call.temperature
    grad = centred_bound(student.of_p, alone) * (call.temperature * (1 - beta))
    share = row_shares(call.sample_weight, student.p)
    return row_bounds(call, unlabelled(share), share, 1.0, loss, [grad])
