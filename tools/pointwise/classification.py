"""The rows of the binary losses."""

from collections.abc import Iterator
from math import inf, nan
from typing import Any

from .domains import BINARY, PROBABILITIES, SIGNS
from .row import Known, Loss


def _logistic(m: Any, x: Any, t: Any, pos_weight: Any, label_smoothing: Any) -> Any:
    yes, no = (p * (1 - label_smoothing) + label_smoothing / 2 for p in (t, 1 - t))
    yes, up, down = yes * pos_weight, m.sigmoid(x), m.sigmoid(-x)
    return yes * m.softplus(-x) + no * m.softplus(x), no * up - yes * down, (yes + no) * up * down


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


def _hinge(m: Any, x: Any, t: Any) -> Any:
    sign = m.where(t > 0, 1, -1)
    return m.where(sign * x < 1, 1 - sign * x, 0), m.where(sign * x < 1, -sign, 0), 0


def _hinge_peer(xp: Any, x: Any, t: Any) -> Iterator[Any]:
    sign = xp.clip(2 * t - 1, -1, None)
    margin = 1 - sign * x
    yield xp.clip(margin, 0, None)
    yield (margin > 0) * -sign
    yield xp.zeros_like(x)


def _hinge_torch(f: Any, x: Any, t: Any, reduction: str) -> Any:
    sign = (2 * t - 1).clamp(min=-1)
    return f.margin_ranking_loss(x, x.new_zeros(()).expand_as(x), sign, 1, reduction=reduction)


def _probability(m: Any, x: Any, t: Any) -> Any:
    t = m.clip(t, 0, 1)
    log_yes, log_no = (m.clip(each, -100, 0) for each in (m.log(x), m.log1p(-x)))
    yes, no = (m.where(p < m.tiny, m.rounded(1e-12), p) for p in (x, 1 - x))
    loss = -t * log_yes - (1 - t) * log_no
    return loss, (1 - t) / no - t / yes, (1 - t) / no / no + t / yes / yes


def _probability_peer(xp: Any, x: Any, t: Any) -> Iterator[Any]:
    yield (t - 1) * xp.clip(xp.log1p(-x), -100, None) - t * xp.clip(xp.log(x), -100, None)
    yield (x - t) / xp.clip(x * (1 - x), 1e-12, None)
    yield (1 - t) / (1 - x) ** 2 + t / x**2


def _focal(m: Any, x: Any, t: Any, alpha: Any, gamma: Any) -> Any:
    """By the product rule, on the sigmoid loss and `miss**gamma`."""
    t = m.clip(t, 0, 1)
    entropy, slope, curvature = _logistic(m, x, t, 1, 0)
    up, down = m.sigmoid(x), m.sigmoid(-x)
    miss = t * down + (1 - t) * up
    rate = (1 - 2 * t) * up * down / m.where(miss > 0, miss, 1)
    root = miss ** (gamma / 2)  # in float64 the whole power may underflow
    factor = root * (1 if alpha is None else alpha * t + (1 - alpha) * (1 - t))
    first = gamma * rate
    second = first * ((gamma - 1) * rate + down - up)
    grad, hess = first * entropy + slope, second * entropy + 2 * first * slope + curvature
    return tuple(factor * (root * each) for each in (entropy, grad, hess))


def _focal_peer(xp: Any, x: Any, t: Any) -> Iterator[Any]:
    decay = xp.exp(-abs(x))
    entropy = xp.log1p(decay) + xp.clip(x, 0, None) - x * t
    p = xp.where(x > 0, 1, decay) / (1 + decay)
    side, a = 1 - 2 * t, 0.75 - 0.5 * t
    miss = t + side * p
    yield a * miss * miss * entropy
    curve = p * (1 - p)
    rise = side * curve
    yield a * miss * (2 * rise * entropy + miss * (p - t))
    bend = 2 * rise * (rise + miss * (1 - 2 * p))
    yield a * (bend * entropy + miss * (4 * rise * (p - t) + miss * curve))


def _focal_torch(f: Any, x: Any, t: Any, reduction: str, alpha: Any, gamma: float) -> Any:
    """PyTorch has no such function, so this is how users compose one."""
    miss = t * (-x).sigmoid() + (1 - t) * x.sigmoid()
    each = f.binary_cross_entropy_with_logits(x, t, reduction="none") * miss**gamma
    each = each if alpha is None else each * (alpha * t + (1 - alpha) * (1 - t))
    return each if reduction == "none" else getattr(each, reduction)()


# fmt: off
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
        "hinge_loss",
        _hinge,
        _hinge_peer,
        known=[
            Known([1, -1, -1, 0.5, 0.5, inf, inf], [1, 0, -1, 1, 0, 1, 0],
                  [0, 0, 0, 0.5, 1.5, 0, inf], [0, 0, 0, -1, 1, 0, 1], [0] * 7),
            Known([5, 0], [1, 1], grad=[0, -inf], hess=[0, 0], reduction="sum", out_grad=inf),
        ],
        targets=SIGNS,
        torch=_hinge_torch,
        optax=lambda losses, x, t: losses.hinge_loss(x, (2 * t - 1).clip(-1)),
    ),
    Loss(
        "binary_cross_entropy",
        _probability,
        _probability_peer,
        known=[
            Known([0, 0, 2**-70, 2**-30, 1], [0, 1, 1, 0, 0],
                  [0, 100, 48.5203026, 9.31322575e-10, 100], [1, -1e12, -1.18059162e21, 1, 1e12]),
            Known([0.25, 0.25], [1.005, -0.005], [1.38629436, 0.287682072], [-4, 4 / 3],
                  [16, 16 / 9]),
            Known([2], [1], [nan], [nan], [nan], validate=False),
        ],
        targets=BINARY,
        predictions=PROBABILITIES,
        torch=lambda f, x, t, reduction: f.binary_cross_entropy(x, t, reduction=reduction),
    ),
    Loss(
        "sigmoid_focal_loss",
        _focal,
        _focal_peer,
        known=[
            Known([20, -20], [1, 1], [9.35762295e-14, 20], [-1.40364344e-13, -1.00000002],
                  alpha=None, gamma=0.5),
            Known([2], [0.75], [0.0600929712], alpha=None),
            Known([-3], [1.005], [2.76628044], [-1.12674988], alpha=None),
            Known([-inf, inf, inf], [1, 1, 0], [inf, 0, inf], [-0.25, 0, 0.75], [0, 0, 0]),
            Known([-inf], [2.0**-140], [inf]),
            Known([inf, 0], [0, 0], [0, 0], [0, 0], [0, 0], alpha=1),
        ],
        targets=BINARY,
        first="logits",
        defaults={"alpha": 0.25, "gamma": 2.0, "ignore_index": -100},
        variants=[{"alpha": None, "gamma": 0.3}, {"alpha": 1, "gamma": 5}, {"gamma": 0}],
        refused=[{"alpha": -0.1}, {"alpha": 1.1}, {"alpha": nan}, {"gamma": -1}, {"gamma": nan}],
        torch=_focal_torch,
        optax=lambda losses, x, t, **options: losses.sigmoid_focal_loss(x, t, **options),
        speedup=4,
    ),
]
# fmt: on
