"""A row for each pointwise loss. row.py explains the fields."""

from collections.abc import Iterator
from math import inf, nan
from typing import Any

from .domains import BINARY
from .row import Known, Loss, Variant


def _logistic(m: Any, x: Any, t: Any, pos_weight: Any, label_smoothing: Any) -> Any:
    yes, no = (p * (1 - label_smoothing) + label_smoothing / 2 for p in (t, 1 - t))
    yes, up, down = yes * pos_weight, m.sigmoid(x), m.sigmoid(-x)
    loss = [yes * m.softplus(-x), no * m.softplus(x)]
    return loss, [no * up, -yes * down], [yes * up * down, no * up * down]


def _logistic_peer(xp: Any, x: Any, t: Any) -> Iterator[Any]:
    decay = xp.exp(-abs(x))
    yield xp.log1p(decay) + xp.clip(x, 0, None) - x * t
    p = xp.where(x > 0, 1, decay) / (1 + decay)
    yield p - t
    yield p * (1 - p)


def _logistic_torch(
    f: Any, x: Any, t: Any, reduction: str, pos_weight: float, label_smoothing: float
) -> Any:
    t = t * (1 - label_smoothing) + label_smoothing / 2 if label_smoothing else t
    weight = None if pos_weight == 1 else x.new_tensor(pos_weight)
    return f.binary_cross_entropy_with_logits(x, t, reduction=reduction, pos_weight=weight)


def _squared_peer(xp: Any, x: Any, t: Any) -> Iterator[Any]:
    d = x - t
    yield d * d
    yield 2 * d
    yield xp.full_like(d, 2)


LOSSES = [
    Loss(
        "binary_cross_entropy_with_logits",
        _logistic,
        _logistic_peer,
        known=[
            Known([0, 0], [0, 1], [0.693147181] * 2, [0.5, -0.5], [0.25] * 2),
            Known([20], [1], [2.06115362e-9], [-2.06115362e-9], [2.06115361e-9]),
            Known([-inf, inf, inf], [0, 1, 0], [0, 0, inf], [0, 0, 1], [0, 0, 0]),
            Known([2], [1], [0.507712044], [-0.476811688], [0.419974342], pos_weight=4),
        ],
        targets=BINARY,
        first="logits",
        defaults={"weight": None, "pos_weight": None, "ignore_index": -100, "label_smoothing": 0.0},
        arrays=("weight", "pos_weight"),
        variants=[{"pos_weight": 3, "label_smoothing": 0.1}, {"label_smoothing": 1}],
        refused=[{"label_smoothing": value} for value in (-0.1, 1.1, nan)],
        torch=_logistic_torch,
        sklearn=lambda losses: losses.HalfBinomialLoss(),
    ),
    Loss(
        "mse_loss",
        lambda m, x, t: ((d := m.rounded(x - t)) ** 2, 2 * d, 2),
        _squared_peer,
        known=[
            Known([1, 5], [3, nan], 4, [-4, 0], [2, 0], reduction="mean", ignore_index=nan),
            Known([1, 5], [3, nan], 4, [-4, 0], [2, 0], reduction="mean", sample_weight=[1, 0]),
        ],
        torch=lambda f, x, t, reduction: f.mse_loss(x, t, reduction=reduction),
        sklearn=lambda losses: losses.HalfSquaredError(),
        sklearn_factor=2,
    ),
]

VARIANTS = [Variant(loss, options) for loss in LOSSES for options in ({}, *loss.variants)]
