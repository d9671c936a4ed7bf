"""The values that a loss takes as predictions or as targets."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, nan
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Domain:
    draw: Callable[[np.random.Generator, tuple[int, ...]], Any]  # everyday values, in float64
    marks: tuple[float, ...]  # valid values of note, of which the first two are whole
    limits: tuple[float, float] | None  # all between them is valid; None if only the marks are
    bad: tuple[float, ...] = ()  # these raise


REALS = Domain(lambda rng, shape: rng.normal(0, 3, shape), (0, 1, -1, 3, 0.5), (-inf, inf))
BINARY = Domain(
    lambda rng, shape: np.where(
        rng.random(shape) < 0.3, rng.random(shape), rng.integers(0, 2, shape)
    ),
    marks=(0, 1, 0.5),
    limits=(0, 1),
    bad=(-1, 2, 1.5, 255, nan, inf),
)
SIGNS = Domain(
    lambda rng, shape: rng.integers(-1, 2, shape), (0, 1, -1), None, bad=(2, -2, 0.5, nan, inf)
)
PROBABILITIES = Domain(
    lambda rng, shape: rng.uniform(0.02, 0.98, shape), (0, 1, 0.5), (0, 1), bad=(-1, 2, 1.5, inf)
)
COUNTS = Domain(
    lambda rng, shape: rng.poisson(2, shape), (0, 1, 2.5), (0, inf), bad=(-1, -0.5, nan, inf)
)
AMOUNTS = Domain(
    lambda rng, shape: 0.01 + rng.gamma(2, 1, shape),
    (1, 2, 0.5),
    (5e-324, inf),
    bad=(0, -1, nan, inf),
)
