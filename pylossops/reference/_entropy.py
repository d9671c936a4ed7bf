"""A softmax's entropy, alone and beside a token's log-probability."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._types import Array, ArrayLike, Reduction
from ._bounds import TRAINING_RESULTS, ULPS, Bound, Call, Exemption, bound_of
from ._common import Float64, as_float64, broadcast, reference_op, write_out
from ._labels import read_labels
from ._row_losses import capped, row_bounds, row_shares, through_cap, training_results, unlabelled
from ._softmax import GIVEN, LogitErrors, SoftmaxBounds, classes_last, on_axis, row_sum
from ._tempered import centred_bound, half_gaps, softened, softened_bounds, times, times_bound

__all__ = ["softmax_entropy", "token_log_probs", "token_log_probs_grad"]

TOKEN_RESULTS = ("the log-probability", "the entropy")


def _entropy(x: Float64, temperature: float) -> tuple[Any, Any]:
    """Each row's, and its gradient. The mean gap stands in for the entropy, which would cancel."""
    p, half_log = softened(x, temperature)
    gaps = np.minimum(half_gaps(x), 0) / temperature * 2
    entropy = -row_sum(times(p, half_log / temperature * 2))
    return entropy + 0.0, times(p, row_sum(times(p, gaps)) - gaps) / temperature


def _entropy_bounds(softmax: SoftmaxBounds, gap_errors: Any = 0) -> tuple[Bound, Bound]:
    """Of the entropy, and of its gradient times the temperature. `gap_errors` is in epsilons."""
    p, log_p = softmax.of_p, softmax.of_log_p
    entropy = times_bound(p, replace(log_p, ulps=log_p.ulps - ULPS)).sum(-1)
    gaps = softmax.gap + np.where(softmax.p > 0.75, 0, gap_errors)  # a clear maximum's is exact
    return entropy, centred_bound(p, Bound(gaps, 0, log_p.textbook))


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


@bound_of(softmax_entropy, *TRAINING_RESULTS)
def _softmax_entropy_bounds(call: Call, want: Any) -> list[Bound]:
    softmax = softened_bounds(classes_last(call.array("logits"), call.axis), call.temperature)
    (entropy, slope), share = _entropy_bounds(softmax), row_shares(call.sample_weight, softmax.p)
    grad = slope * (1 / call.temperature)
    return row_bounds(call, unlabelled(share), share, 1.0, entropy, [grad])


@reference_op
def token_log_probs(
    logits: ArrayLike, target: ArrayLike, *, temperature: float = 1.0,
    softcap: float | None = None, ignore_index: int | None = -100, axis: int = -1,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]:  # fmt: skip
    x = as_float64(logits)
    last = capped(classes_last(x, axis), softcap)[0]
    rows = read_labels("target", target, x, axis, ignore_index, validate)
    log_prob = rows.gather(softened(last, temperature)[1]) / temperature * 2
    both = (rows.mask(each)[..., 0] for each in (log_prob, _entropy(last, temperature)[0]))
    results: tuple[Array, Array] = write_out(tuple(both), out)
    return results


def token_upstreams(log_prob_grad: Any, entropy_grad: Any, shape: tuple[int, ...]) -> list[Float64]:
    given = {"log_prob_grad": log_prob_grad, "entropy_grad": entropy_grad}
    return [broadcast(name, 0.0 if u is None else u, shape)[..., None] for name, u in given.items()]


@reference_op
def token_log_probs_grad(
    logits: ArrayLike, target: ArrayLike, log_prob_grad: ArrayLike | None,
    entropy_grad: ArrayLike | None = None, *, temperature: float = 1.0,
    softcap: float | None = None, ignore_index: int | None = -100, axis: int = -1,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    x = as_float64(logits)
    last, cap_slope = capped(classes_last(x, axis), softcap)
    rows = read_labels("target", target, x, axis, ignore_index, validate)
    by_log_prob, by_entropy = token_upstreams(log_prob_grad, entropy_grad, last.shape[:-1])
    p, half_log = softened(last, temperature)
    slope = -np.where(rows.one_hot, np.expm1(half_log / temperature * 2), p) / temperature
    grad = rows.mask(
        (by_log_prob * slope + by_entropy * _entropy(last, temperature)[1]) * cap_slope
    )
    grad = np.where((by_log_prob == 0) & (by_entropy == 0), 0.0, grad)
    return write_out(np.moveaxis(grad, -1, axis), out)


def token_bounds(
    call: Call, x: Float64, computed: LogitErrors = GIVEN
) -> tuple[list[Bound], Bound]:
    """Of the two outputs and of the gradient, for those logits."""
    axis, temperature, cap = call.arguments.get("axis", -1), call.temperature, call.softcap or 0
    given = classes_last(x, axis)
    softmax = softened_bounds(capped(given, call.softcap)[0], temperature, cap, computed)
    rows = read_labels("target", call.target, x, axis, call.ignore_index, False)
    own = cap / 2 + computed.strict + np.zeros(given.shape)  # a gap has two logits' errors
    entropy, of_entropy = _entropy_bounds(softmax, (own + own.max(-1, keepdims=True)) / temperature)
    at_label = replace(softmax.of_rest, textbook=softmax.of_rest.textbook + 1)
    of_log_prob = at_label * rows.one_hot + softmax.of_p * ~rows.one_hot
    by_log_prob, by_entropy = token_upstreams(
        call.array("log_prob_grad", 0), call.array("entropy_grad", 0), given.shape[:-1]
    )
    grad = (of_log_prob * by_log_prob + of_entropy * by_entropy) * (rows.not_ignored / temperature)
    factor = (abs(by_log_prob) + abs(by_entropy)) * rows.not_ignored
    exempt = {
        Exemption.INFINITE_UPSTREAM: np.isinf(factor),
        Exemption.OVERFLOW: call.overflows(grad.size) | call.overflows(factor, 1 / temperature),
    }
    outputs = [(softmax.of_log_p * rows.one_hot).sum(-1), entropy * rows.not_ignored]
    return outputs, on_axis(through_cap(grad.unless(exempt), given, cap, computed), axis)


@bound_of(token_log_probs, *TOKEN_RESULTS)
def _token_bounds(call: Call, want: Any) -> list[Bound]:
    return token_bounds(call, call.array("logits"))[0]


@bound_of(token_log_probs_grad, "the gradient")
def _token_gradient_bounds(call: Call, want: Any) -> list[Bound]:
    return [token_bounds(call, call.array("logits"))[1]]
