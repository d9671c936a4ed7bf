"""Inputs for max pooling and its gradient."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ... import reference
from . import SIZES, Case, Draw

_GEOMETRIES: dict[str, dict[str, Any]] = {
    "overlapping windows": {"strides": 1},
    "gaps between windows": {"strides": 4},
    "unequal strides": {"strides": (1, 2)},
    "padding": {"pads": 1},
    "padding and overlap": {"strides": 2, "pads": 1},
    "dilation": {"dilation": 2},
    "ceil_mode": {"ceil_mode": True},
    "ceil_mode and padding": {"ceil_mode": True, "pads": 1},
}


def pooling_cases(op: Callable[..., Any], draw: Draw) -> Iterator[Case]:
    def case(name: str, x: Any, kernel: Any, **geometry: Any) -> Case:
        x = draw.cast(x)
        if op is reference.max_pool_with_argmax_v2:
            return Case(name, (x, kernel), geometry)
        _, argmax = reference.max_pool_with_argmax_v2(x, kernel, **geometry)
        return Case(name, (x, draw.upstream(*argmax.shape), argmax, kernel), geometry)

    for width in SIZES[:13]:
        yield case(f"{width} columns", draw.normal(2, 3, 5, width), 2)
    x = draw.rng.normal(0, 3, (2, 3, 11, 14))
    for kernel in (1, 3, (1, 3), (5, 2), (11, 14)):
        yield case(f"a window of {kernel}", x, kernel)
    yield case("equal values", 0 * x, 3)
    yield case("ties", np.round(x / 4), 3)
    yield case("negative values", -1000 - abs(x), 3)
    yield case("masked with -inf", np.where(np.arange(14) % 3, x, -np.inf), 3)
    yield case("channels last", np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1), 3)
    yield case("indices beyond 16 bits", draw.normal(1, 1, 260, 260), 20)
    for name, geometry in _GEOMETRIES.items():
        yield case(name, -abs(x), 3, **geometry)  # so that a padding of 0 would win
