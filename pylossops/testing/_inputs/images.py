"""Inputs for SSIM and MS-SSIM, from one list of hard pairs of planes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import Case, Draw


def _texture(draw: Draw, *shape: int) -> Any:
    """In [0, 1], with detail at every scale."""
    walk = draw.rng.normal(size=shape).cumsum(-1).cumsum(-2)
    return 0.45 + 0.35 * np.sin(walk / 8) + draw.rng.uniform(0, 0.1, shape)


def _noisy(draw: Draw, *shape: int) -> tuple[Any, Any]:
    y = _texture(draw, *shape)
    return y + draw.rng.uniform(-0.1, 0.1, shape), y


def _pairs(draw: Draw, side: int) -> Iterator[tuple[str, Any, Any]]:
    for more in (0, 1, 2, 7, 9, 17):
        yield f"{side + more // 2} x {side + more}", *_noisy(draw, side + more // 2, side + more)
    yield "a wide plane", *_noisy(draw, side, 401)
    x, y = _noisy(draw, side + 5, side + 6)
    rows, columns = np.indices(x.shape)
    yield "equal planes", y, y
    yield "nearly equal planes", y + (x - y) / 1000, y
    yield "flat planes", 0 * x + 0.25, 0 * y + 0.5
    yield "black planes", 0 * x, 0 * y
    yield "a black prediction", 0 * x, y
    yield "dark planes", x / 100, y / 100
    yield "values of both signs", x - 0.5, y - 0.5
    yield "an edge, misplaced", columns > side // 2, columns > side // 2 + 1
    yield "a ramp", columns / (2 * side), 0 * y + 0.5
    yield "a chequerboard", (rows + columns) % 2 / 4, (rows + columns) % 2 / 8
    yield "an offset of 1000", x + 1000, y + 1000
    yield "offsets that differ", x + 1000, y + 900


def ssim_cases(op: Callable[..., Any], draw: Draw) -> Iterator[Case]:
    is_multi_scale = op.__name__.startswith("ms_")
    side = 176 if is_multi_scale else 11

    def case(name: str, x: Any, y: Any, **options: Any) -> Case:
        return Case(name, (draw.cast(x), draw.cast(y)), {"data_range": 1.0} | options)

    for name, x, y in _pairs(draw, side):
        yield case(name, x, y)
    x, y = _noisy(draw, 2, *(3,) * (not is_multi_scale), side + 2, side + 3)
    yield case("a batch", x, y)
    yield case("transposed", np.asfortranarray(x), np.asfortranarray(y))
    yield case("bytes", np.round(255 * x), np.round(255 * y), data_range=255.0)
    yield case(
        "planes first", *(np.moveaxis(a, (-2, -1), (0, 1)).copy() for a in (x, y)), axis=(0, 1)
    )
    yield case("window_size=7", x, y, window_size=7)
    yield case("sigma=0.75", x, y, sigma=0.75)
    yield case("two scales", x, y, scale_weights=(0.5, 0.25))
    yield case("sample_weight", x, y, sample_weight=draw.sample_weights(*x.shape[:-2]))
    for reduction in ("none", "sum"):
        yield case(f"reduction={reduction}", x, y, reduction=reduction)
