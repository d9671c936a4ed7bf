"""Connectionist temporal classification, as the forward and backward recursions on logarithms.

These run in long double, since the gradient's error grows with the size of the logarithms.
"""

from functools import partial
from typing import Any

import numpy as np

from .._types import Array, ArrayLike, Reduction
from ._bounds import TRAINING_RESULTS, Bound, Call, bound_of
from ._common import as_float64, reference_op, require, write_out
from ._sequences import Batch, read_batch, sequence_bounds, sequence_results
from ._softmax import softmax_and_log

__all__ = ["ctc_loss"]


def ctc_batch(logits: ArrayLike, *arguments: Any) -> Batch:
    """The arguments are the later ones of `read_batch`."""
    x = as_float64(logits)
    fits = x.ndim in (2, 3) and x.shape[-1] > 0
    require(fits, f"logits has shape {x.shape}, expected (T, N, C) or (T, C), with a class")
    return read_batch(x, x.shape[1:-1], *arguments)


def ctc_states(target: Any, blank: int) -> Any:
    """Their classes: the labels, with a blank before, between and after them."""
    states = np.full(2 * len(target) + 1, blank)
    states[1::2] = target
    return states


def _arrivals(scores: Any, states: Any) -> Any:
    """For each frame and one more, the log-probability of reaching each state before it emits."""
    may_skip = np.flatnonzero(states[2:] != states[:-2]) + 2  # the blank between two labels
    table = np.full((len(scores) + 1, len(states)), -np.inf, np.longdouble)
    table[0, :2] = 0
    for frame, score in enumerate(scores):
        before, after = table[frame] + score, table[frame + 1]
        after[0], after[1:] = before[0], np.logaddexp(before[1:], before[:-1])
        after[may_skip] = np.logaddexp(after[may_skip], before[may_skip - 2])
    return table


def _sequence(x: Any, target: Any, blank: int, use_softmax: bool) -> tuple[Any, Any]:
    """The loss and gradient of one sequence's used frames."""
    if len(target) > len(x):
        return np.inf, 0.0
    x, states = x.astype(np.longdouble), ctc_states(target, blank)
    grad, log_p = softmax_and_log(x) if use_softmax else (np.zeros_like(x), x)
    scores = log_p[:, states]
    if not (scores < 1e250).all() or np.isnan(grad).any():
        return np.nan, np.nan
    alpha = _arrivals(scores, states)
    loss = np.float64(0 - alpha[-1, -1])
    if loss == np.inf:
        return loss, 0.0
    beta = _arrivals(scores[::-1, ::-1], states[::-1])[:-1][::-1, ::-1]
    occupancy, _ = softmax_and_log(alpha[:-1] + scores + beta)
    np.subtract.at(grad.T, states, occupancy.T)
    return loss, grad


@reference_op
def ctc_loss(
    logits: ArrayLike, targets: ArrayLike,
    input_lengths: ArrayLike | None = None, target_lengths: ArrayLike | None = None,
    *, blank: int = 0, use_softmax: bool = True, zero_infinity: bool = False,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    batch = ctc_batch(
        logits, targets, input_lengths, target_lengths, blank, sample_weight, validate
    )
    loss, grad = sequence_results(
        batch, partial(_sequence, blank=batch.blank, use_softmax=use_softmax),
        np.maximum(batch.sizes, 1), use_softmax, zero_infinity, reduction,
        out_grad if return_grad else None, validate,
    )  # fmt: skip
    return write_out((loss, grad) if return_grad else loss, out)


@bound_of(ctc_loss, *TRAINING_RESULTS)
def _ctc_bounds(call: Call, want: Any) -> list[Bound]:
    x = call.array("logits")
    return sequence_bounds(call, want, x, x.shape[1:-1])
