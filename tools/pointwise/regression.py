"""The rows of the regression losses."""

from collections.abc import Iterator
from math import inf, nan
from typing import Any

from .row import Known, Loss


def _squared_peer(xp: Any, x: Any, t: Any) -> Iterator[Any]:
    d = x - t
    yield d * d
    yield 2 * d
    yield xp.full_like(d, 2)


def _absolute_peer(xp: Any, x: Any, t: Any) -> Iterator[Any]:
    d = x - t
    yield abs(d)
    yield xp.sign(d)
    yield xp.zeros_like(d)


def _huber(m: Any, x: Any, t: Any, delta: Any) -> Any:
    d = m.rounded(x - t)
    inside = abs(d) <= delta
    loss = m.where(inside, d * (d / 2), delta * (abs(d) - delta / 2))
    return loss, m.clip(d, -delta, delta), m.where(inside, 1, 0)


def _huber_peer(xp: Any, x: Any, t: Any) -> Iterator[Any]:
    d = x - t
    slope = xp.clip(d, -1, 1)
    yield slope * (d - 0.5 * slope)
    yield slope
    yield (slope == d) * xp.ones_like(d)


def _smooth_l1(m: Any, x: Any, t: Any, beta: Any) -> Any:
    if beta == 0:
        return abs(d := m.rounded(x - t)), m.sign(d), 0
    return tuple(each / beta for each in _huber(m, x, t, beta))


def _log_cosh(m: Any, x: Any, t: Any) -> Any:
    d = m.rounded(x - t)
    near, decay = m.clip(d, -100, 100), m.exp(-2 * abs(d))
    excess = 2 * m.sinh(near / 2) ** 2  # cosh - 1
    loss = m.log1p(excess) + abs(d - near)
    return loss, m.sinh(near) / (1 + excess), 4 * decay / (1 + decay) ** 2


def _log_cosh_peer(xp: Any, x: Any, t: Any) -> Iterator[Any]:
    d = x - t
    decay = xp.exp(-2 * abs(d))
    yield abs(d) + xp.log1p(decay) - 0.6931471805599453
    slope = xp.copysign((1 - decay) / (1 + decay), d)
    yield slope
    yield 1 - slope * slope


def _pinball(m: Any, x: Any, t: Any, quantile: Any) -> Any:
    d = m.rounded(x - t)
    slope = m.sign(d) * m.where(d > 0, 1 - quantile, quantile)
    return m.weigh(slope, d), slope, 0


def _pinball_peer(xp: Any, x: Any, t: Any) -> Iterator[Any]:
    d = x - t
    slope = 0.5 * xp.sign(d)
    yield slope * d
    yield slope
    yield xp.zeros_like(d)


ERRORS, ZEROS = [0, 0.25, 2, 3, -inf], [0] * 5

# fmt: off
LOSSES = [
    Loss(
        "mse_loss",
        lambda m, x, t: ((d := m.rounded(x - t)) ** 2, 2 * d, 2),
        _squared_peer,
        known=[
            Known([1, 5], [3, nan], 4, [-4, 0], [2, 0], reduction="mean", ignore_index=nan),
            Known([1, 5], [3, nan], 4, [-4, 0], [2, 0], reduction="mean", sample_weight=[1, 0]),
        ],
        torch=lambda f, x, t, reduction: f.mse_loss(x, t, reduction=reduction),
        optax=lambda losses, x, t: losses.squared_error(x, t),
        sklearn=lambda losses: losses.HalfSquaredError(),
        sklearn_factor=2,
    ),
    Loss(
        "l1_loss",
        lambda m, x, t: _smooth_l1(m, x, t, 0),
        _absolute_peer,
        known=[Known(ERRORS, ZEROS, [0, 0.25, 2, 3, inf], [0, 1, 1, 1, -1], ZEROS)],
        torch=lambda f, x, t, reduction: f.l1_loss(x, t, reduction=reduction),
        sklearn=lambda losses: losses.AbsoluteError(),
    ),
    Loss(
        "huber_loss",
        _huber,
        _huber_peer,
        known=[
            Known(ERRORS, ZEROS, [0, 0.03125, 2, 4, inf], [0, 0.25, 2, 2, -2], [1, 1, 1, 0, 0],
                  delta=2),
            Known([3, inf], [0, 0], [4.5, inf], [3, inf], [1, 1], delta=inf),
        ],
        defaults={"delta": 1.0},
        variants=[{"delta": 2.7}],
        refused=[{"delta": value} for value in (0, -1, nan)],
        torch=lambda f, x, t, reduction, delta: f.huber_loss(x, t, reduction, delta),
        optax=lambda losses, x, t, delta: losses.huber_loss(x, t, delta=delta),
        sklearn=lambda losses: losses.HuberLoss(delta=1.0),
    ),
    Loss(
        "smooth_l1_loss",
        _smooth_l1,
        _huber_peer,
        known=[
            Known(ERRORS, ZEROS, [0, 0.015625, 1, 2, inf], [0, 0.125, 1, 1, -1],
                  [0.5, 0.5, 0.5, 0, 0], beta=2),
            Known(ERRORS, ZEROS, [0, 0.25, 2, 3, inf], [0, 1, 1, 1, -1], ZEROS, beta=0),
            Known([1e25], [0], [5e19], [1e-5], [1e-30], beta=1e30),
        ],
        defaults={"beta": 1.0},
        variants=[{"beta": 0.11}, {"beta": 0}],
        refused=[{"beta": value} for value in (-1, nan)],
        torch=lambda f, x, t, reduction, beta: f.smooth_l1_loss(x, t, None, None, reduction, beta),
    ),
    Loss(
        "log_cosh_loss",
        _log_cosh,
        _log_cosh_peer,
        known=[
            Known([2**-13, 100, 1e30, -inf], ZEROS[:4], [7.45058058e-9, 99.3068528, 1e30, inf],
                  [1.22070312e-4, 1, 1, -1]),
            Known([20, inf], [0, 0], hess=[1.69934170e-17, 0]),
        ],
        optax=lambda losses, x, t: losses.log_cosh(x, t),
    ),
    Loss(
        "pinball_loss",
        _pinball,
        _pinball_peer,
        known=[
            Known([-1, 1, 3], [1] * 3, [1.5, 0, 0.5], [-0.75, 0, 0.25], [0] * 3, quantile=0.75),
            Known([-inf, inf], [0, 0], [0, inf], [0, 1], quantile=0),
        ],
        defaults={"quantile": 0.5},
        variants=[{"quantile": 0.9}, {"quantile": 0}],
        refused=[{"quantile": value} for value in (-0.1, 1.1, nan)],
        sklearn=lambda losses: losses.PinballLoss(quantile=0.5),
    ),
]
# fmt: on
