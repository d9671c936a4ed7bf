"""The linear-chain CRF, as the forward and backward recursions on logarithms in long double."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._types import Array, ArrayLike, Reduction
from ._bounds import EXACT, ULPS, Bound, Call, Exemption, bound_of, finite
from ._common import (
    Float64,
    as_float64,
    chosen_gradients,
    reference_op,
    require,
    sample_weights,
    with_shape,
)
from ._items import item_bounds, reduced_items, scaled_by, times_factor
from ._labels import classify_labels
from ._sequences import LARGEST_EXACT_LOSS, path_errors

__all__ = ["crf_decode", "crf_loss", "crf_marginals"]

_NO_TAG = -100


class _Field(NamedTuple):
    x: Float64  # (N, T, K)
    transitions: Float64
    start: Float64
    end: Float64
    used: Any  # (N, T)
    is_bad: Any  # for each step, by its mask or its tag
    items: tuple[int, ...]

    def with_steps(self) -> list[int]:
        return [n for n, used in enumerate(self.used) if used.any()]

    def is_nan(self, n: int) -> bool:
        scores = self.x[n, self.used[n]], self.transitions, self.start, self.end
        return bool(self.is_bad[n].any() or not all((each < 1e250).all() for each in scores))

    def terms_of(self, n: int, tags: Any) -> list[Any]:
        """Those of a path's score, in the order of the arrays."""
        emitted = self.x[n, np.flatnonzero(self.used[n]), tags]
        return [
            emitted,
            self.transitions[tags[:-1], tags[1:]],
            self.start[tags[:1]],
            self.end[tags[-1:]],
        ]

    def shifted(self) -> "_Field":
        """Less the maxima that all paths share, so that an offset costs no digits."""
        x = self.x.astype(np.longdouble) - finite(self.x.max(-1, keepdims=True))
        others = (each.astype(np.longdouble) - finite(each.max()) for each in self[1:4])
        return self._replace(x=x, **dict(zip(self._fields[1:4], others, strict=True)))

    def expected_counts(self, n: int) -> tuple[Any, list[Any]]:
        """The logarithm of the sum over all paths, and its gradient for each array."""
        x, add = self.x[n, self.used[n]], np.logaddexp.reduce
        alpha, beta = np.zeros_like(x), np.zeros_like(x)
        alpha[0], beta[-1] = self.start + x[0], self.end
        for t in range(1, len(x)):
            alpha[t] = x[t] + add(alpha[t - 1, :, None] + self.transitions, 0)
            beta[-1 - t] = add(self.transitions + x[-t] + beta[-t], 1)
        log_all = add(alpha[-1] + self.end)
        marginals, pairs = np.zeros(self.x.shape[1:]), np.zeros(self.transitions.shape)
        marginals[self.used[n]] = own = np.exp(np.minimum(alpha + beta - log_all, 0))
        for t in range(1, len(x)):
            pairs += np.exp(
                np.minimum(alpha[t - 1, :, None] + self.transitions + x[t] + beta[t] - log_all, 0)
            )
        return log_all, [marginals, pairs, own[0], own[-1]]

    def best_path(self, n: int) -> tuple[Any, float]:
        x = self.x[n, self.used[n]]
        best, entries = self.start + x[0], []
        for score in x[1:]:
            choices = best[:, None] + self.transitions
            entries.append(choices.argmax(0))  # the first of a tie
            best = choices.max(0) + score
        path = [int((best + self.end).argmax())]
        for entry in reversed(entries):
            path.append(entry[path[-1]])
        return np.array(path[::-1]), (best + self.end).max()


def _read_field(
    emissions: ArrayLike, transitions: ArrayLike, start: ArrayLike | None, end: ArrayLike | None,
    mask: ArrayLike | None, validate: bool = True,
) -> _Field:  # fmt: skip
    x = as_float64(emissions)
    fits = x.ndim in (2, 3) and x.shape[-1] > 0
    require(fits, f"emissions has shape {x.shape}, expected (N, T, K) or (T, K), with a tag")
    *items, steps, tags = x.shape
    ends = [
        np.zeros(tags) if v is None else with_shape(k, v, (tags,))
        for k, v in {"start": start, "end": end}.items()
    ]
    shape = math.prod(items), steps
    kept = np.ones(shape) if mask is None else with_shape("mask", mask, x.shape[:-1]).reshape(shape)
    is_bad = (kept != 0) & (kept != 1)
    require(not (validate and is_bad.any()), "mask has a value other than 0 and 1")
    square = with_shape("transitions", transitions, (tags, tags))
    return _Field(
        x.reshape(*shape, tags), square, ends[0], ends[1], kept != 0, is_bad, tuple(items)
    )


def _with_tags(
    field: _Field, tags: ArrayLike, ignore_index: int | None, share: Any, validate: bool
) -> tuple[_Field, Any]:
    given = with_shape("tags", tags, (*field.items, field.x.shape[1]))
    used = (field.used & (share.reshape(-1, 1) != 0)).reshape(given.shape)
    used, is_bad = classify_labels("tags", tags, field.x.shape[2], ignore_index, validate, used)
    used, is_bad = (each.reshape(field.used.shape) for each in (used, is_bad))
    labels = np.where(used & ~is_bad, given.reshape(used.shape), 0).astype(int)
    return field._replace(used=used | field.is_bad, is_bad=is_bad | field.is_bad), labels


def _losses_and_slopes(field: _Field, labels: Any) -> tuple[Any, list[Any]]:
    """Of each sequence, and for each array."""
    count, shifted = len(field.x), field.shifted()
    losses = np.zeros(count)
    slopes = [np.zeros(field.x.shape), *(np.zeros((count, *each.shape)) for each in field[1:4])]
    for n in field.with_steps():
        if field.is_nan(n):
            losses[n] = slopes[0][n, field.used[n]] = np.nan
            for each in slopes[1:]:
                each[n] = np.nan
            continue
        tags = labels[n, field.used[n]]
        score = sum(each.sum() for each in shifted.terms_of(n, tags))
        log_all, counts = shifted.expected_counts(n)
        losses[n] = np.inf if score == -np.inf else max(log_all - score, 0)
        if losses[n] < np.inf:
            places = (np.flatnonzero(field.used[n]), tags), (tags[:-1], tags[1:]), tags[0], tags[-1]
            for slope, expected, place in zip(slopes, counts, places, strict=True):
                slope[n] = expected
                np.subtract.at(slope[n], place, 1)
    return losses, slopes


@reference_op
def crf_loss(
    emissions: ArrayLike, tags: ArrayLike, transitions: ArrayLike,
    *, start: ArrayLike | None = None, end: ArrayLike | None = None, mask: ArrayLike | None = None,
    ignore_index: int | None = -100, wrt: str | Sequence[str] | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, device: str | None = None,
    validate: bool = True,
) -> Array:  # fmt: skip
    field = _read_field(emissions, transitions, start, end, mask, validate)
    share = sample_weights(sample_weight, field.items)
    field, labels = _with_tags(field, tags, ignore_index, share, validate)
    losses, slopes = _losses_and_slopes(field, labels)
    share = np.where(field.used.any(1).reshape(field.items), share, 0.0)
    loss, factor = reduced_items(losses.reshape(field.items), share, reduction, out_grad, validate)
    if not return_grad:
        return loss
    factor = np.where(losses == np.inf, 0, factor.reshape(-1))
    of_steps, *others = (times_factor(factor, each.T).T for each in slopes)
    of_steps = np.where(field.used[..., None], of_steps, 0).reshape(as_float64(emissions).shape)
    sums = [
        None if given is None else each.sum(0)
        for given, each in zip((transitions, start, end), others, strict=True)
    ]
    grads = dict(zip(("emissions", "transitions", "start", "end"), (of_steps, *sums), strict=True))
    return loss, chosen_gradients(grads, wrt)


@reference_op
def crf_marginals(
    emissions: ArrayLike, transitions: ArrayLike,
    *, start: ArrayLike | None = None, end: ArrayLike | None = None, mask: ArrayLike | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    field = _read_field(emissions, transitions, start, end, mask)
    marginals, shifted = np.zeros(field.x.shape), field.shifted()
    for n in field.with_steps():
        if field.is_nan(n):
            marginals[n, field.used[n]] = np.nan
        elif (found := shifted.expected_counts(n))[0] > -np.inf:
            marginals[n] = found[1][0]
    return marginals.reshape(as_float64(emissions).shape)


@reference_op
def crf_decode(
    emissions: ArrayLike, transitions: ArrayLike,
    *, start: ArrayLike | None = None, end: ArrayLike | None = None, mask: ArrayLike | None = None,
    device: str | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    field = _read_field(emissions, transitions, start, end, mask)
    tags, scores = np.full(field.used.shape, _NO_TAG, np.int64), np.zeros(len(field.x))
    for n in field.with_steps():
        path, scores[n] = (_NO_TAG, np.nan) if field.is_nan(n) else field.best_path(n)
        tags[n, field.used[n]] = path if scores[n] > -np.inf else _NO_TAG
    return tags.reshape(*field.items, tags.shape[1]), scores.reshape(field.items)


def _field_of(call: Call) -> _Field:
    return _read_field(call.emissions, call.transitions, call.start, call.end, call.mask, False)


def _best_paths_terms(field: _Field) -> Any:
    """Their summed size in each sequence, which is that of the logarithms that matter."""
    sizes = np.zeros(len(field.x))
    for n in field.with_steps():
        sizes[n] = sum(abs(each).sum() for each in field.terms_of(n, field.best_path(n)[0]))
    return finite(sizes)


def _sequence_errors(call: Call, field: _Field, losses: Any) -> tuple[Bound, Bound]:
    """Of each loss, and of each probability. Kernels subtract maxima in float64."""
    steps, gaps = field.used.sum(1), _best_paths_terms(field.shifted())
    size, rounding = finite(abs(losses)), 4 * np.finfo(np.float64).eps
    loss, probability = path_errors(call, size, steps, gaps, gaps + _best_paths_terms(field))
    unsure = {Exemption.NO_PROMISE: gaps > LARGEST_EXACT_LOSS}
    return loss + Bound(absolute=rounding * gaps), probability + Bound(
        absolute=rounding * gaps, exempt=unsure
    )


@bound_of(
    crf_loss,
    "the loss",
    *(f"the gradient for {n}" for n in ("emissions", "transitions", "start", "end")),
)
def _crf_bounds(call: Call, want: Any) -> list[Bound]:
    """A parameter's gradient has a probability's error for each expected use of the entry."""
    field = _field_of(call)
    share = sample_weights(call.sample_weight, field.items)
    field, labels = _with_tags(field, call.tags, call.ignore_index, share, False)
    losses, slopes = _losses_and_slopes(field, labels)
    loss, probability = _sequence_errors(call, field, losses)
    share = np.where(field.used.any(1).reshape(field.items), share, 0.0)
    overflows = {Exemption.NO_PROMISE: call.overflows(losses)}  # which counts as impossible
    loss, factor = item_bounds(call, share, loss.map(lambda a: a.reshape(field.items)))
    probability = scaled_by(
        factor.map(np.ravel), probability.unless(overflows) * np.isfinite(losses)
    )
    steps = probability.map(lambda a: a[:, None, None]) * field.used[..., None]
    pairs = np.zeros(slopes[1].shape)
    for n, (tags, used) in enumerate(zip(labels, field.used, strict=True)):
        np.add.at(pairs[n], (tags[used][:-1], tags[used][1:]), 1)
    counts = 1 + np.maximum(finite(slopes[1]) + pairs, pairs)
    ends = probability.sum(0)
    of_pairs = (probability.map(lambda a: a[:, None, None]) * counts).sum(0).map(lambda a: a[0])
    return [loss, steps.map(lambda a: np.broadcast_to(a, field.x.shape)), of_pairs, ends, ends]


@bound_of(crf_marginals)
def _marginal_bounds(call: Call, want: Any) -> list[Bound]:
    field = _field_of(call)
    each = _sequence_errors(call, field, np.zeros(len(field.x)))[1].map(lambda a: a[:, None, None])
    return [(each * field.used[..., None]).map(lambda a: np.broadcast_to(a, field.x.shape))]


@bound_of(crf_decode, "the tags", "the score")
def _decoding_bounds(call: Call, want: Any) -> list[Bound]:
    """A path that is as likely as ours, to rounding, is not accepted in its place."""
    field = _field_of(call)
    size, steps = _best_paths_terms(field), field.used.sum(1)
    ulps = ULPS + steps * (call.real == np.float64)  # a kernel adds in float64, a step at a time
    return [EXACT, Bound(size, ulps, size * (1 + np.sqrt(steps)))]
