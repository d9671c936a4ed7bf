"""Holds `ctc_loss` to its documented bounds, and makes the problems for that."""

import functools
import itertools

import ml_dtypes
import mpmath
import numpy as np
import pytest

from pylossops import reference
from pylossops.testing import ulp_error
from tests.support import FLOATS, compute_type, inf, to_long_double

EACH = {"reduction": "none", "return_grad": True}
LONG_KINDS = ["random", "equal", "equal and sure", "costly"]
both_inputs = pytest.mark.parametrize("use_softmax", [True, False], ids=["logits", "scores"])


def bounds(dtype, loss, frames):
    """The errors allowed in a sequence's loss, and in its gradient for an upstream of 1."""
    unit = 1e-7 if dtype == "f8" else 1
    return unit * (1e-6 * np.nan_to_num(abs(loss), posinf=0) + 2e-7 * frames), unit * 1e-4


@np.errstate(all="ignore")
def assert_within(got, want, allowed):
    """A 16-bit result may also be rounded once. Infinities and NaN must be the same."""
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape
    if got.itemsize == 2:
        narrow = ml_dtypes.finfo(got.dtype)
        exponent = np.frexp(np.maximum(abs(want), float(narrow.tiny)))[1] - 1
        allowed = allowed + np.ldexp(float(narrow.eps) / 2, exponent)
    error, allowed = abs(got.astype("f8") - want), np.broadcast_to(allowed, got.shape)
    right = (np.isfinite(want) & (error <= allowed)) | (ulp_error(got, want) == 0)
    if not right.all():
        first = tuple(int(i) for i in np.argwhere(~right)[0])
        pytest.fail(
            f"{(~right).sum()} of {right.size} are wrong; at {first}: {got[first]!r},"
            f" wanted {want[first]!r} within {allowed[first]:.3g}"
        )


def _numbers(array, default, items):
    given = np.asarray(default if array is None else array).astype("f8")
    return np.broadcast_to(given.reshape(()) if given.size == 1 else given, items)


@np.errstate(all="ignore")
def multipliers(x, targets, options):
    """The size of what multiplies each sequence's loss, and of what multiplies its gradient."""
    items = x.shape[1:-1]
    share = _numbers(options.get("sample_weight"), 1, items)
    if options.get("reduction", "mean") == "mean":
        padded = np.cumprod(~(np.asarray(targets).astype("f8") < 0), -1).sum(-1)
        sizes = _numbers(options.get("target_lengths"), padded, items)
        share = share / np.fmax(sizes, 1) / (share.sum() or 1)
    return abs(share), abs(share * _numbers(options.get("out_grad"), 1, items))


def frames_of(x, options):
    frames = _numbers(options.get("input_lengths"), len(x), x.shape[1:-1])
    return np.clip(np.nan_to_num(frames), 0, len(x))


def plain_losses(x, targets, options):
    """Of each sequence, before any weight."""
    alone = {"reduction": "none", "sample_weight": None, "return_grad": False, "validate": False}
    return reference.ctc_loss(x, targets, **options | alone | {"out": None})


@np.errstate(all="ignore")
def allowances(dtype, x, targets, options, losses):
    """The errors allowed in a call's loss and gradient, given its `plain_losses`."""
    for_loss, for_grad = bounds(dtype, losses, frames_of(x, options))
    of_loss, of_grad = multipliers(x, targets, options)
    for_loss = for_loss * of_loss
    is_reduced = options.get("reduction") != "none"
    return for_loss.sum() if is_reduced else for_loss, (for_grad * of_grad)[..., None]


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
    def allowed(self):
        is_plain = self.options["reduction"] == "none" and "sample_weight" not in self.options
        losses = self.want[0] if is_plain else plain_losses(self.x, self.targets, self.options)
        return allowances(self.dtype, self.x, self.targets, self.options, losses)

    @property
    def dtype(self):
        native = self.x.dtype if self.x.dtype.isnative else self.x.dtype.newbyteorder()
        return native if native in FLOATS else np.dtype("f8")

    def compare(self, results):
        for got, want, allowed in zip(results, self.want, self.allowed, strict=True):
            assert_within(got, want, allowed)

    def check(self, ops, loss_alone=True):
        loss, grad = self.run(ops)
        assert (loss.dtype, grad.dtype) == (compute_type(self.dtype), self.dtype)
        self.compare((loss, grad))
        if self.options.get("use_softmax", True):
            assert not np.any(loss < 0)
        unused = np.arange(len(self.x)).reshape(-1, *[1] * (self.x.ndim - 2))
        unused = unused >= frames_of(self.x, self.options)
        assert not grad[unused & ~np.isnan(self.want[1]).any(-1)].any()
        if loss_alone:  # it takes another path, with no table
            alone = self.run(ops, return_grad=False, out_grad=None)
            assert_within(alone, self.want[0], self.allowed[0])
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
    x = logits((frames, 5), "f8", 3)
    if kind == "equal":  # every frame rounds the same way
        x[:] = [0.3, -0.1, 0.2, 0.1, -1.3]
    elif kind == "equal and sure":
        x[:] = [9.3, -0.1, 0.2, 0.1, -1.3]
    elif kind == "costly":  # a loss in the millions
        x[:, 4] += 150
    return Problem(x.astype("f4").astype(dtype), labels(12, 4))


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
