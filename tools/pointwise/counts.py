"""The rows of the losses whose prediction is the log of the mean."""

from collections.abc import Iterator
from math import inf, nan
from typing import Any

from .domains import AMOUNTS, COUNTS
from .row import Known, Loss


def _poisson(m: Any, x: Any, t: Any) -> Any:
    return m.exp(x) - m.weigh(t, x), m.exp(x) - t, m.exp(x)


def _poisson_peer(xp: Any, x: Any, t: Any) -> Iterator[Any]:
    mean = xp.exp(x)
    yield mean - t * x
    yield mean - t
    yield mean


def _gamma(m: Any, x: Any, t: Any) -> Any:
    ratio = t * m.exp(-x)
    return x + ratio, 1 - ratio, ratio


def _gamma_peer(xp: Any, x: Any, t: Any) -> Iterator[Any]:
    ratio = t * xp.exp(-x)
    yield x + ratio
    yield 1 - ratio
    yield ratio


def _tweedie(m: Any, x: Any, t: Any, power: Any) -> Any:
    up, down = 2 - power, power - 1
    rising, falling = m.exp(up * x), m.weigh(t, m.exp(-down * x))
    return rising / up + falling / down, rising - falling, rising * up + falling * down


def _tweedie_peer(xp: Any, x: Any, t: Any) -> Iterator[Any]:
    rising, falling = xp.exp(0.5 * x), t * xp.exp(-0.5 * x)
    yield 2 * (rising + falling)
    yield rising - falling
    yield 0.5 * (rising + falling)


# fmt: off
LOSSES = [
    Loss(
        "poisson_loss",
        _poisson,
        _poisson_peer,
        known=[
            Known([-inf, -inf, inf, 0], [0, 2, 2, 3], [0, inf, inf, 1], [0, -2, inf, -2],
                  [0, 0, inf, 1]),
            Known([89], [2.0**127], [-inf], [2.78820098e38], [inf]),  # only e^x overflows
        ],
        targets=COUNTS,
        torch=lambda f, x, t, reduction: f.poisson_nll_loss(x, t, reduction=reduction),
        sklearn=lambda losses: losses.HalfPoissonLoss(),
    ),
    Loss(
        "gamma_loss",
        _gamma,
        _gamma_peer,
        known=[
            Known([-inf, inf, 0], [2, 2, 3], [inf, inf, 3], [-inf, 1, -2], [inf, 0, 3]),
            Known([-100, 100], [2.0**-100, 2.0**100], hess=[2.12055052e13, 4.71575654e-14]),
        ],
        targets=AMOUNTS,
        sklearn=lambda losses: losses.HalfGammaLoss(),
    ),
    Loss(
        "tweedie_loss",
        _tweedie,
        _tweedie_peer,
        known=[
            Known([-inf, -inf, inf, 0], [0, 2, 2, 3], [0, inf, inf, 8], [0, -inf, inf, -2],
                  [0, inf, inf, 2]),
        ],
        targets=COUNTS,
        defaults={"power": 1.5},
        variants=[{"power": 1.01}, {"power": 1.9}],
        refused=[{"power": value} for value in (1, 2, nan)],
        sklearn=lambda losses: losses.HalfTweedieLoss(power=1.5),
    ),
]
# fmt: on
