"""The RNN-T loss, as the forward and backward recursions on logarithms in long double."""

from functools import partial
from typing import Any

import numpy as np

from .._types import Array, ArrayLike, Reduction
from ._bounds import TRAINING_RESULTS, Bound, Call, bound_of
from ._common import as_float64, reference_op, require, with_shape, write_out
from ._sequences import read_batch, sequence_bounds, sequence_results
from ._softmax import softmax_and_log

__all__ = ["rnnt_loss"]


def _arrivals(by_blank: Any, by_label: Any, first: Any) -> Any:
    """Each node's log-probability, from the scores of the two arcs that enter it."""
    frames, nodes = by_blank.shape
    table = np.full((frames + 1, nodes + 1), -np.inf, np.longdouble)  # with a margin before
    table[1, 1] = first
    for diagonal in range(1, frames + nodes - 1):
        u = np.arange(max(diagonal - frames + 1, 0), min(nodes, diagonal + 1))
        t = diagonal - u
        table[t + 1, u + 1] = np.logaddexp(
            table[t, u + 1] + by_blank[t, u], table[t + 1, u] + by_label[t, u]
        )
    return table[1:, 1:]


def _sequence(
    x: Any, target: Any, blank: int, use_softmax: bool, fastemit: float
) -> tuple[Any, Any]:
    """The loss and gradient of one sequence's used frames."""
    if len(x) == 0:
        return np.inf, 0.0
    grad, u = np.zeros(x.shape), np.arange(len(target))
    x = x[:, : len(target) + 1].astype(np.longdouble)
    p, log_p = softmax_and_log(x) if use_softmax else (np.zeros_like(x), x)
    blanks, labels = log_p[..., blank], np.full(x.shape[:2], -np.inf, x.dtype)
    labels[:, :-1] = log_p[:, u, target]
    if not (np.maximum(blanks, labels) < 1e250).all() or np.isnan(p).any():
        grad[:, : len(target) + 1] = np.nan
        return np.nan, grad
    alpha = _arrivals(np.roll(blanks, 1, 0), np.roll(labels, 1, 1), 0)
    log_all = alpha[-1, -1] + blanks[-1, -1]
    if np.float64(log_all) == -np.inf:
        return np.inf, 0.0
    beta = _arrivals(blanks[::-1, ::-1], labels[::-1, ::-1], blanks[-1, -1])[::-1, ::-1]
    beta = np.pad(beta, (0, 1), constant_values=-np.inf)
    beta[-1, -2] = 0
    of_blank = np.exp(np.minimum(alpha + blanks + beta[1:, :-1] - log_all, 0))
    of_label = np.exp(np.minimum(alpha + labels + beta[:-1, 1:] - log_all, 0)) * (1 + fastemit)
    slope = p * (of_blank + of_label)[..., None]
    slope[..., blank] -= of_blank
    slope[:, u, target] -= of_label[:, :-1]
    grad[:, : len(target) + 1] = slope
    return np.float64(0 - log_all), grad


def _frames_first(x: Any) -> Any:
    """As ``(T, U + 1, N, C)``, like CTC's."""
    return np.moveaxis(x, 0, -2) if x.ndim == 4 else x


def _batch_first(x: Any) -> Any:
    return np.moveaxis(x, -2, 0) if x.ndim == 4 else x


@reference_op
def rnnt_loss(
    logits: ArrayLike, targets: ArrayLike,
    input_lengths: ArrayLike | None = None, target_lengths: ArrayLike | None = None,
    *, blank: int = 0, use_softmax: bool = True, fastemit: float = 0.0, zero_infinity: bool = False,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    x = as_float64(logits)
    require(x.ndim in (3, 4), f"logits has shape {x.shape}, expected (N, T, U + 1, C)")
    require(
        0 <= fastemit < np.inf, f"fastemit is {fastemit}, expected a finite number of 0 or more"
    )
    with_shape("targets", targets, (*x.shape[:-3], x.shape[-2] - 1))
    batch = read_batch(
        _frames_first(x), x.shape[:-3], targets, input_lengths, target_lengths, blank,
        sample_weight, validate,
    )  # fmt: skip
    one = partial(_sequence, blank=batch.blank, use_softmax=use_softmax, fastemit=fastemit)
    loss, grad = sequence_results(
        batch, one, 1, use_softmax, zero_infinity, reduction, out_grad if return_grad else None,
        validate,
    )  # fmt: skip
    return write_out((loss, _batch_first(grad)) if return_grad else loss, out)


@bound_of(rnnt_loss, *TRAINING_RESULTS)
def _rnnt_bounds(call: Call, want: Any) -> list[Bound]:
    x = _frames_first(call.array("logits"))
    loss, grad = sequence_bounds(call, want, x, x.shape[2:-1])
    grad = (grad * (1 + call.fastemit)).map(lambda a: _batch_first(np.broadcast_to(a, x.shape)))
    return [loss, grad]
