"""Measures the ops over rows, with the bounds and the hard inputs that their tests use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from tests.ctc import checks as ctc
from tests.rows import checks, hard_rows, training_checks
from tests.rows.hard_rows import CE
from tests.rows.training_checks import DICE, KL, NLL

from . import row_formulas
from .errors import BOUND_ULPS, Yardstick
from .row_formulas import WIDE

WIDTHS = (2, 3, 8, 17, 130, 1000, 50_257)
DEVIATIONS = (0.01, 0.3, 1, 3, 10, 30)
LOGITS_PER_SAMPLE = 10  # for each width
Judge = Callable[[Any], float]  # the largest share of its bound that one result uses


@dataclass(frozen=True)
class Trial:
    """One call, with a judge for each result."""

    op: str
    arguments: tuple[Any, ...]
    judges: list[Judge]
    options: dict[str, Any] = field(default_factory=dict)

    def judge(self, results: Any) -> list[float]:
        flat = [each for result in checks.as_tuple(results) for each in checks.as_tuple(result)]
        return [judge(result) for judge, result in zip(self.judges, flat, strict=True)]

    def shares(self, ops: Any) -> Any:
        """In both memory orders, since one kernel runs along a row and another across rows."""
        call = partial(getattr(ops, self.op), **self.options)
        both = (call(*(each.copy(order) for each in self.arguments)) for order in "CF")
        return np.max([self.judge(results) for results in both], 0)


def _within_ulps(exact: Any, dtype: Any, ulps: Any, terms: Any = 0) -> Judge:
    exact, ulps, terms = (each.ravel() for each in np.broadcast_arrays(exact, ulps, terms))
    high = exact.astype("f8")
    size = np.fmax(abs(high), terms.astype("f8"))
    yardstick = Yardstick(high, dtype, high[None], (exact - high).astype("f8"), size[None], ulps)
    return lambda result: yardstick.judge(np.ravel(result)).share


def _within_distance(exact: Any, allowed: Any) -> Judge:
    return lambda got: float(np.nan_to_num(np.max(abs(got - exact) / allowed), nan=np.inf))


def _random_logits(dtype: Any, samples: int) -> Iterator[Any]:
    """Rows from level to widely spread."""
    for width in WIDTHS:
        count = max(LOGITS_PER_SAMPLE * samples // width, len(DEVIATIONS))
        x = checks.logits((count, width), "f8", 1) * np.resize(DEVIATIONS, count)[:, None]
        yield x.astype(dtype)


def _logits(dtype: Any, samples: int) -> Iterator[Any]:
    yield from _random_logits(dtype, samples)
    for rows in (hard_rows.confident, hard_rows.spread(0.1, 3, offset=1000)):
        yield from (rows(width, dtype)[0].astype(dtype) for width in WIDTHS[:-1])


def _softmax(op: str, dtype: Any, samples: int) -> Iterator[Trial]:
    for x in _logits(dtype, samples):
        exact = getattr(row_formulas, op)(x.astype(WIDE))
        yield Trial(op, (x,), [_within_ulps(exact, dtype, checks.bound(x))])


def _softmax_grad(op: str, dtype: Any, samples: int) -> Iterator[Trial]:
    rng = np.random.default_rng(4)
    for x in _logits(dtype, samples):
        y = getattr(row_formulas, op.removesuffix("_grad"))(x.astype(WIDE)).astype(dtype)
        g = rng.normal(np.arange(len(x))[:, None] // 2 % 2 * 3, 1, x.shape).astype(dtype)
        exact = getattr(row_formulas, op)(y.astype(WIDE), g.astype(WIDE))
        terms = getattr(checks, f"{op}_terms")(y, g)
        yield Trial(op, (y, g), [_within_ulps(exact, dtype, BOUND_ULPS, terms)])


def _loss_trial(op: str, x: Any, target: Any, options: dict[str, Any]) -> Trial:
    real = x.dtype.type
    options = {"reduction": "none"} | {
        name: float(real(value)) if type(value) is float else value
        for name, value in options.items()
    }
    exact = row_formulas.loss(op, x, target, **options)
    bounds = training_checks.allowances(op, x, target, options)
    judges = [_within_ulps(each, *bound) for each, bound in zip(exact, bounds, strict=False)]
    return Trial(op, (x, target), judges, options | {"return_grad": True})


def _loss(
    op: str, make_target: Callable[[Any], Any], dtype: Any, samples: int,
    hard: str | None = None, weighted: bool = False, **options: Any,
) -> Iterator[Trial]:  # fmt: skip
    """This adds those of the tests' hard cases that have the option named by `hard`."""
    for x in _logits(dtype, samples):
        if weighted:
            options["weight"] = checks.factors(x.shape[1], dtype)
            options["sample_weight"] = training_checks.sample_weights(len(x), dtype)
        x = row_formulas.log_softmax(x).astype(dtype) if op == NLL else x
        yield _loss_trial(op, x, make_target(x), options)
    for _, rows, given in hard_rows.CASES.values():
        for width in WIDTHS[:-1] if hard in given else ():
            x, target = rows(width, dtype)
            yield _loss_trial(op, x.astype(dtype), target, given)


def _labels(x: Any) -> Any:
    """Every fourth row is predicted rightly, and every seventh is ignored."""
    labels = training_checks.some_labels(x, -1)
    return np.where((np.arange(len(x)) % 4 == 0) & (labels >= 0), x.argmax(1), labels)


def _linear(dtype: Any, samples: int) -> Iterator[Trial]:
    rng, count = np.random.default_rng(0), max(samples // 200, 8)
    for width, classes, deviation in ((1, 3, 1), (4, 17, 3), (64, 1000, 1), (512, 1000, 3)):
        h = rng.normal(size=(count, width)).astype(dtype)
        w = rng.normal(0, deviation / width**0.5, (classes, width)).astype(dtype)
        b = rng.normal(size=classes).astype(dtype)
        x = h.astype(WIDE) @ w.T + b
        labels = _labels(x)
        loss, g = row_formulas.loss(CE, x, labels, "mean")
        largest_terms = (abs(h) @ abs(w.T) + abs(b)).max()
        ulps = checks.bound(x.astype(dtype)).max() + 2 * (width + 1) * largest_terms
        judges = [
            _within_ulps(loss, dtype, ulps),
            _within_ulps(g @ w, dtype, ulps + classes, abs(g) @ abs(w)),
            _within_ulps(g.T @ h, dtype, ulps + count, abs(g.T) @ abs(h)),
            _within_ulps(g.sum(0), dtype, ulps + count, abs(g).sum(0)),
        ]
        options = {"linear_bias": b, "return_grad": True, "chunk_size": count // 3}
        yield Trial("linear_cross_entropy", (h, w, labels), judges, options)


@cache
def _ctc_problems(frames: int, is_hard: bool) -> list[Any]:
    """In float32. Their answers, from the reference's long double recursions, serve float64 too."""
    if is_hard:
        return [ctc.long_problem(kind, "f4", frames) for kind in ctc.LONG_KINDS]
    return [ctc.Problem(ctc.logits((frames, 29)), ctc.labels(100, 29))]


def _ctc(frames: int, is_hard: bool, dtype: Any, samples: int) -> Iterator[Trial]:
    for problem in _ctc_problems(frames, is_hard):
        allowed = ctc.bounds(dtype, problem.want[0], frames)
        judges = list(map(_within_distance, problem.want, allowed))
        yield Trial("ctc_loss", (problem.x.astype(dtype), problem.targets), judges, problem.options)


_on_labels = partial(_loss, CE, _labels)
# By a line of the table, its trials for a dtype and a number of samples.
LINES: dict[str, Callable[[Any, int], Iterator[Trial]]] = {
    "`softmax`": partial(_softmax, "softmax"),
    "`softmax_grad`": partial(_softmax_grad, "softmax_grad"),
    "`log_softmax`": partial(_softmax, "log_softmax"),
    "`log_softmax_grad`": partial(_softmax_grad, "log_softmax_grad"),
    "`cross_entropy` on labels": partial(_on_labels, hard="return_hess", return_hess=True),
    "`cross_entropy` on probabilities": partial(
        _loss, CE, checks.probabilities_for, return_hess=True
    ),
    "`cross_entropy` with `label_smoothing`": partial(
        _on_labels, label_smoothing=0.1, return_hess=True
    ),
    "`cross_entropy` with `softcap`": partial(_on_labels, hard="softcap", softcap=3.0),
    "`cross_entropy` with `z_loss`": partial(_on_labels, hard="z_loss", z_loss=1e-4),
    "`cross_entropy` with all three, as a weighted mean": partial(
        _on_labels, weighted=True, reduction="mean", label_smoothing=0.1, softcap=3.0, z_loss=0.1
    ),
    "`nll_loss` as a weighted mean": partial(_loss, NLL, _labels, weighted=True, reduction="mean"),
    "`kl_div_with_logits`": partial(
        _loss, KL, training_checks.teacher_for, hard="temperature", temperature=2.5
    ),
    "`dice_loss`": partial(_loss, DICE, training_checks.mask_for, hard="smooth"),
    "`linear_cross_entropy`": _linear,
    "`ctc_loss`, 500 frames": partial(_ctc, 500, False),
    "`ctc_loss`, 20,000 frames": partial(_ctc, 20_000, False),
    "`ctc_loss`, 500 hard frames": partial(_ctc, 500, True),
    "`ctc_loss`, 20,000 hard frames": partial(_ctc, 20_000, True),
}
