"""Holds `ctc_loss` to its documented bounds, and makes the problems for that."""

import functools
import itertools

import mpmath
import numpy as np
import pytest

from pylossops import reference
from tests.oracle import assert_all_expected, assert_expected, expected_of
from tests.support import inf, to_long_double
from tools.accuracy.hard_rows import long_sequence

EACH = {"reduction": "none", "return_grad": True}
both_inputs = pytest.mark.parametrize("use_softmax", [True, False], ids=["logits", "scores"])


class Problem:
    """A call, with the gradient and unreduced by default, and an answer that is found once."""

    def __init__(self, x, targets, **options):
        self.x, self.targets, self.options = x, np.asarray(targets), EACH | options

    def but(self, **changes):
        return Problem(**{"x": self.x, "targets": self.targets} | self.options | changes)

    def run(self, ops, **changes):
        return ops.ctc_loss(self.x, self.targets, **self.options | changes)

    @functools.cached_property
    def want(self):
        return self.run(reference)

    @functools.cached_property
    def expected(self):
        return expected_of("ctc_loss", self.x, self.targets, exact=self.want, **self.options)

    def compare(self, results):
        for pair in zip(results, self.expected, strict=True):
            assert_expected(*pair)

    def check(self, ops, loss_alone=True):
        loss, grad = self.run(ops)
        assert_all_expected((loss, grad), "ctc_loss", self.expected)
        if self.options.get("use_softmax", True):
            assert not np.any(loss < 0)
        frames = np.arange(len(self.x)).reshape(-1, *[1] * (self.x.ndim - 2))
        unused = frames >= np.squeeze(self.options.get("input_lengths", len(self.x)))
        assert not grad[unused & ~np.isnan(self.want[1]).any(-1)].any()
        if loss_alone:  # it takes another path, with no table
            assert_expected(self.run(ops, return_grad=False, out_grad=None), self.expected[0])
        return loss, grad


def logits(shape, dtype="f4", deviation=2, seed=0):
    return np.random.default_rng(seed).normal(0, deviation, shape).astype(dtype)


def labels(shape, classes, blank=0, seed=1):
    """Any class but the blank, so few classes give many repeats."""
    drawn = np.random.default_rng(seed).integers(0, classes - 1, shape)
    return drawn + (drawn >= blank % classes)


def joined(targets, lengths):
    """Padded targets, end to end."""
    return targets[np.arange(targets.shape[1]) < np.asarray(lengths)[:, None]]


@functools.cache
def random_problem(seed, dtype="f4", use_softmax=True, masks=True):
    """Mixed lengths. The first target is empty, the second too long, and the third all repeats."""
    rng = np.random.default_rng(seed)
    frames, classes, width = rng.integers(12, 40), rng.choice([2, 3, 5, 17, 40]), 11
    blank = int(rng.integers(-classes, classes))
    x = logits((frames, 6, classes), "f8", rng.choice([0.3, 2, 8]), seed)
    if masks:
        x[rng.random(x.shape) < 0.05] = -inf
        x[np.isinf(x).all(-1)] = 0
    targets = labels((6, width), classes, blank, seed)
    targets[2] = targets[2, 0]
    input_lengths, target_lengths = rng.integers(1, frames + 1, 6), rng.integers(1, width + 1, 6)
    target_lengths[:3], input_lengths[1:4] = (0, width, 4), (width - 1, 7 + seed % 3, frames)
    return Problem(
        x.astype(dtype), targets, input_lengths=input_lengths, target_lengths=target_lengths,
        blank=blank, use_softmax=use_softmax,
    )  # fmt: skip


@functools.cache
def long_problem(kind, dtype="f4", frames=20_000):
    x, targets = long_sequence(kind, frames)
    return Problem(x.astype(dtype), targets)


def _over_every_path(x, target, blank, use_softmax):
    rows = [[mpmath.exp(mpmath.mpf(value)) for value in row] for row in x.astype("f8").tolist()]
    if use_softmax:
        rows = [[value / sum(row) for value in row] for row in rows]
    total, through = mpmath.mpf(0), np.full(x.shape, mpmath.mpf(0))
    for path in itertools.product(range(x.shape[1]), repeat=len(x)):
        if [label for label, _ in itertools.groupby(path) if label != blank] == target:
            chance = mpmath.fprod(row[label] for row, label in zip(rows, path, strict=True))
            total += chance
            through[range(len(x)), path] += chance
    if not total:
        return inf, np.zeros(x.shape)
    grad = np.array(rows) * int(use_softmax) - through / total
    return to_long_double(-mpmath.log(total)), grad.astype("f8")


def by_enumeration(x, targets, blank=0, use_softmax=True):
    """A problem whose answer is the definition's, in mpmath. Targets are lists of any lengths."""
    padded = np.full((len(targets), max(map(len, targets))), -1)
    for row, target in zip(padded, targets, strict=True):
        row[: len(target)] = target
    problem = Problem(x, padded, blank=blank, use_softmax=use_softmax)
    each = [_over_every_path(x[:, n], t, blank, use_softmax) for n, t in enumerate(targets)]
    losses, grads = zip(*each, strict=True)
    problem.want = np.array(losses, np.longdouble), np.stack(grads, 1)
    return problem
