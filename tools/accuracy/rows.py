"""Measures the ops over rows, against formulas in long double."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from pylossops import reference
from pylossops.testing import cases
from pylossops.testing._expected import Expected, expect, flattened

from . import hard_rows, row_formulas, row_inputs
from .hard_rows import CE, DICE, ENTROPY, FOCAL, JS, KL, NLL, operands
from .row_formulas import WIDE

WIDTHS = (2, 3, 8, 17, 130, 1000, 50_257)
DEVIATIONS = (0.01, 0.3, 1, 3, 10, 30)
LOGITS_PER_SAMPLE = 10  # for each width


@dataclass(frozen=True)
class Trial:
    """One call, with its exact results."""

    op: str
    arguments: tuple[Any, ...]
    exact: Any
    options: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def expected(self) -> list[Expected]:
        function = getattr(reference, self.op)
        return list(flattened(expect(function, self.arguments, self.options, self.exact)))

    def judge(self, results: Any) -> list[float]:
        """The largest share of its bound that each result uses."""
        pairs = zip(self.expected, flattened(results), strict=True)
        return [float(each.shares(result).max()) for each, result in pairs]

    def shares(self, ops: Any) -> Any:
        """In both memory orders, since one kernel runs along a row and another across rows."""
        call = partial(getattr(ops, self.op), **self.options)
        both = (call(*(each.copy(order) for each in self.arguments)) for order in "CF")
        return np.max([self.judge(results) for results in both], 0)


def _random_logits(dtype: Any, samples: int) -> Iterator[Any]:
    """Rows from level to widely spread."""
    for width in WIDTHS:
        count = max(LOGITS_PER_SAMPLE * samples // width, len(DEVIATIONS))
        x = row_inputs.logits((count, width), "f8", 1) * np.resize(DEVIATIONS, count)[:, None]
        yield x.astype(dtype)


def _logits(dtype: Any, samples: int) -> Iterator[Any]:
    yield from _random_logits(dtype, samples)
    for rows in (hard_rows.confident, hard_rows.spread(0.1, 3, offset=1000)):
        yield from (rows(width, dtype)[0].astype(dtype) for width in WIDTHS[:-1])


def _softmax(op: str, dtype: Any, samples: int) -> Iterator[Trial]:
    for x in _logits(dtype, samples):
        exact = getattr(row_formulas, op)(x.astype(WIDE))
        yield Trial(op, (x,), exact)


def _softmax_grad(op: str, dtype: Any, samples: int) -> Iterator[Trial]:
    rng = np.random.default_rng(4)
    for x in _logits(dtype, samples):
        y = getattr(row_formulas, op.removesuffix("_grad"))(x.astype(WIDE)).astype(dtype)
        g = rng.normal(np.arange(len(x))[:, None] // 2 % 2 * 3, 1, x.shape).astype(dtype)
        exact = getattr(row_formulas, op)(y.astype(WIDE), g.astype(WIDE))
        yield Trial(op, (y, g), exact)


def _loss_trial(op: str, x: Any, target: Any, options: dict[str, Any]) -> Trial:
    real = x.dtype.type
    options = {"reduction": "none"} | {
        name: float(real(value)) if type(value) is float else value
        for name, value in options.items()
    }
    exact = row_formulas.loss(op, x, target, **options)
    return Trial(op, operands(op, x, target), tuple(exact), options | {"return_grad": True})


def _loss(
    op: str, make_target: Callable[[Any], Any], dtype: Any, samples: int,
    hard: str | None = None, weighted: bool = False, **options: Any,
) -> Iterator[Trial]:  # fmt: skip
    """This adds those of the hard rows that have the option named by `hard`."""
    for x in _logits(dtype, samples):
        if weighted:
            options["weight"] = row_inputs.factors(x.shape[1], dtype)
            options["sample_weight"] = row_inputs.sample_weights(len(x), dtype)
        x = row_formulas.log_softmax(x).astype(dtype) if op == NLL else x
        yield _loss_trial(op, x, make_target(x), options)
    for name, rows, given in hard_rows.CASES.values():
        is_alike = name == op and given.get("reverse") == options.get("reverse")
        for width in WIDTHS[:-1] if is_alike and hard in given else ():
            x, target = rows(width, dtype)
            yield _loss_trial(op, x.astype(dtype), target, given)


def _labels(x: Any) -> Any:
    """Every fourth row is predicted rightly, and every seventh is ignored."""
    labels = row_inputs.some_labels(x, -1)
    return np.where((np.arange(len(x)) % 4 == 0) & (labels >= 0), x.argmax(1), labels)


def _tokens(is_gradient: bool, dtype: Any, samples: int) -> Iterator[Trial]:
    options = {"temperature": 0.75}
    for x in _logits(dtype, samples):
        labels = np.maximum(_labels(x), 0)
        *outputs, of_log_prob, of_entropy = row_formulas.token_log_probs(
            x.astype(WIDE), labels, **options
        )
        if is_gradient:
            first, second = np.random.default_rng(4).normal(size=(2, len(x))).astype(dtype)
            exact = first[:, None] * of_log_prob + second[:, None] * of_entropy
            yield Trial("token_log_probs_grad", (x, labels, first, second), exact, options)
        else:
            yield Trial("token_log_probs", (x, labels), tuple(outputs), options)


def _linear(dtype: Any, samples: int) -> Iterator[Trial]:
    rng, count = np.random.default_rng(0), max(samples // 200, 8)
    for width, classes, deviation in ((1, 3, 1), (4, 17, 3), (64, 1000, 1), (512, 1000, 3)):
        h = rng.normal(size=(count, width)).astype(dtype)
        w = rng.normal(0, deviation / width**0.5, (classes, width)).astype(dtype)
        b = rng.normal(size=classes).astype(dtype)
        x = h.astype(WIDE) @ w.T + b
        labels = _labels(x)
        loss, g = row_formulas.loss(CE, x, labels, "mean")
        options = {"linear_bias": b, "return_grad": True, "chunk_size": count // 3}
        yield Trial(
            "linear_cross_entropy", (h, w, labels), (loss, (g @ w, g.T @ h, g.sum(0))), options
        )


def _on_cases(op: str, dtype: Any, samples: int) -> Iterator[Trial]:
    """Against the reference, whose own error therefore counts in float64."""
    for case in cases(getattr(reference, op), dtype=dtype)[: samples // 50]:
        yield Trial(op, case.args, None, case.kwargs | {"return_grad": True})


@cache
def _sequences(frames: int, is_hard: bool) -> list[tuple[Any, Any, Any]]:
    """In float32. Their answers, from the reference's long double recursions, serve float64 too."""
    if is_hard:
        pairs = [hard_rows.long_sequence(kind, frames) for kind in hard_rows.LONG_KINDS]
    else:
        labels = np.random.default_rng(1).integers(1, 29, 100)
        pairs = [(row_inputs.logits((frames, 29), deviation=2), labels)]
    return [(*pair, reference.ctc_loss(*pair, **_EACH_SEQUENCE)) for pair in pairs]


def _ctc(frames: int, is_hard: bool, dtype: Any, samples: int) -> Iterator[Trial]:
    for x, targets, exact in _sequences(frames, is_hard):
        yield Trial("ctc_loss", (x.astype(dtype), targets), exact, _EACH_SEQUENCE)


_EACH_SEQUENCE: dict[str, Any] = {"reduction": "none", "return_grad": True}
_on_labels = partial(_loss, CE, _labels)
# By a line of the table, its trials for a dtype and a number of samples.
LINES: dict[str, Callable[[Any, int], Iterator[Trial]]] = {
    "`softmax`": partial(_softmax, "softmax"),
    "`softmax_grad`": partial(_softmax_grad, "softmax_grad"),
    "`log_softmax`": partial(_softmax, "log_softmax"),
    "`log_softmax_grad`": partial(_softmax_grad, "log_softmax_grad"),
    "`cross_entropy` on labels": partial(_on_labels, hard="return_hess", return_hess=True),
    "`cross_entropy` on probabilities": partial(
        _loss, CE, row_inputs.probabilities_for, return_hess=True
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
        _loss, KL, row_inputs.teacher_for, hard="temperature", temperature=2.5
    ),
    "`kl_div_with_logits` with `reverse`": partial(
        _loss, KL, row_inputs.teacher_for, hard="temperature", temperature=2.5, reverse=True
    ),
    "`js_div_with_logits`": partial(
        _loss, JS, row_inputs.teacher_for, hard="beta", temperature=2.5, beta=0.25
    ),
    "`token_log_probs`": partial(_tokens, False),
    "`token_log_probs_grad`": partial(_tokens, True),
    "`softmax_entropy`": partial(_loss, ENTROPY, _labels, hard="temperature", temperature=2.5),
    "`dice_loss`": partial(_loss, DICE, row_inputs.mask_for, hard="smooth"),
    "`softmax_focal_loss`": partial(_loss, FOCAL, _labels, hard="gamma"),
    "`softmax_dice_loss`": partial(_on_cases, "softmax_dice_loss"),
    "`ssim_loss`": partial(_on_cases, "ssim_loss"),
    "`ms_ssim_loss`": partial(_on_cases, "ms_ssim_loss"),
    "`linear_cross_entropy`": _linear,
    "`rnnt_loss`": partial(_on_cases, "rnnt_loss"),
    "`ctc_loss`, 500 frames": partial(_ctc, 500, False),
    "`ctc_loss`, 20,000 frames": partial(_ctc, 20_000, False),
    "`ctc_loss`, 500 hard frames": partial(_ctc, 500, True),
    "`ctc_loss`, 20,000 hard frames": partial(_ctc, 20_000, True),
}
