"""Forced alignment, as Viterbi's algorithm with back-pointers."""

from typing import Any

import numpy as np

from .._types import Array, ArrayLike
from ._bounds import EXACT, Bound, Call, bound_of
from ._common import as_float64, reference_op
from ._ctc_loss import ctc_batch, ctc_states
from ._softmax import SoftmaxBounds, softmax_and_log

__all__ = ["forced_align"]


def _best_states(scores: Any, states: Any) -> Any:
    """One for each frame, or None if there is no path."""
    skips = np.where(states != np.roll(states, 2), 0, -np.inf)
    best = np.where(np.arange(len(states)) == 0, 0, -np.inf)
    steps = np.zeros(scores.shape, np.int8)
    for frame, score in enumerate(scores):
        before = np.pad(best, (2, 0), constant_values=-np.inf)
        choices = np.stack([best, before[1:-1], before[:-2] + skips])
        steps[frame], best = choices.argmax(0), choices.max(0) + score  # the first of a tie
    state = max(len(states) - 2, 0) + int(best[-2:].argmax())
    if best[state] == -np.inf:
        return None
    path = np.zeros(len(scores), int)
    for frame in reversed(range(len(scores))):
        path[frame], state = state, state - int(steps[frame, state])
    return path


@reference_op
def forced_align(
    logits: ArrayLike, targets: ArrayLike,
    input_lengths: ArrayLike | None = None, target_lengths: ArrayLike | None = None,
    *, blank: int = 0, use_softmax: bool = True, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array, Array]:  # fmt: skip
    batch = ctc_batch(logits, targets, input_lengths, target_lengths, blank, None, validate)
    frames, count, _ = batch.x.shape
    path, scores = np.full((frames, count), -1, np.int64), np.zeros((frames, count))
    spans = np.full((count, batch.width, 2), -1, np.int64)
    for n, (end, target) in enumerate(zip(batch.ends, batch.targets, strict=True)):
        scores[:end, n] = np.nan if target is None else -np.inf
        if target is None or len(target) > end:
            continue
        x, states = batch.x[:end, n], ctc_states(target, batch.blank)
        log_p = softmax_and_log(x)[1] if use_softmax else x
        top = x.max(-1, keepdims=True, initial=-np.inf)
        gaps = np.where(x == top, 0, x - top) if use_softmax else x
        if not (log_p[:, states] < 1e250).all():
            scores[:end, n] = np.nan
        elif (best := _best_states(gaps[:, states], states)) is not None:
            path[:end, n], scores[:end, n] = states[best], log_p[np.arange(end), states[best]]
            labels = np.arange(1, len(states), 2)
            spans[n, : len(target)] = np.searchsorted(best, np.stack([labels, labels + 1], -1))
    shape = as_float64(logits).shape[:-1]
    return path.reshape(shape), scores.reshape(shape), spans.reshape(*batch.items, batch.width, 2)


@bound_of(forced_align, "the path", "the scores", "the spans")
def _alignment_bounds(call: Call, want: Any) -> list[Bound]:
    """A path that is as likely as ours, to rounding, is not accepted in its place."""
    chosen = np.maximum(want[0], 0)[..., None]
    scores = SoftmaxBounds(call.array("logits")).of_log_p.map(
        lambda a: np.take_along_axis(a, chosen, -1)
    )
    return [EXACT, scores * ((want[0][..., None] >= 0) & call.use_softmax), EXACT]
