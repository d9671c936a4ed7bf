"""Where to look for errors. Everything is seeded."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..pointwise.exact import mp
from .cases import Case

BATCH = 2**15  # small enough for the temporaries to stay in the cache
FLOAT32_BITS = 23
# Most formulas change branch between these magnitudes, so the sweep is 2^4 times as dense there.
BUSY, BUSY_BITS = (2.0**-6, 2.0**7), 4
NEIGHBOURS = 3


def _with_neighbours(points: Any, dtype: Any) -> Any:
    """The nearest finite floats on each side of the points, with both signs."""
    integer = f"i{np.dtype(dtype).itemsize}"
    bits = abs(np.array(points, dtype)).view(integer)[:, None]
    near = (bits + np.arange(-NEIGHBOURS, NEIGHBOURS + 1, dtype=integer)).ravel()
    values = np.unique(near[near >= 0]).view(dtype)
    values = values[np.isfinite(values)]
    return np.concatenate([values, -values[values != 0]])  # mpmath has no -0


@functools.cache
def landmarks(dtype: Any) -> Any:
    """Domain ends, kinks, zeros, and where a power or exponential overflows or stops counting."""
    info = np.finfo(dtype)
    ends = [float(v) for v in (info.max, info.tiny, info.smallest_subnormal, info.eps)]
    largest, logarithms = ends[0], np.log(ends)
    points = [0, 0.5, 0.5**0.5, 1, 2**0.5, 2, 3, 20, 32, 0.751791524693564, 1.278464542761074]
    points += [*ends, largest / 2, 1 / largest, 1 / largest / np.log(2), 1 / largest / np.log(10)]
    points += [end**power for end in ends for power in (1 / 2, 1 / 3, -1 / 2)]
    points += [*logarithms, *logarithms / 2, logarithms[0] + np.log(2)]
    return _with_neighbours(points, dtype)


def _denominators(numerator: int, denominator: int, limit: int) -> list[int]:
    """Of a fraction's convergents: each takes it nearer to a whole number than any smaller."""
    found = [0, 1]
    numerator %= denominator
    while numerator:
        quotient, remainder = divmod(denominator, numerator)
        following = quotient * found[-1] + found[-2]
        if following >= limit:
            break
        found.append(following)
        numerator, denominator = remainder, numerator
    return found[1:]


@functools.cache
def near_quarter_turns(dtype: Any) -> Any:
    """Floats next to multiples of pi/2: the first ones, and the very nearest at each exponent."""
    info = np.finfo(dtype)
    digits, precision = info.nmant + 1, info.maxexp + 256
    with mp.workprec(precision):
        two_over_pi = int(mp.ldexp(2 / mp.pi, precision))
    hardest = [
        float(significand) * 2.0**exponent
        for exponent in range(1 - digits, info.maxexp - digits + 1)
        for significand in _denominators(two_over_pi, 2 ** (precision - exponent), 2**digits)[-2:]
    ]
    turns = [*range(1, 33), *np.geomspace(33, 2**40, 100).round()]
    ordinary = [float(mp.pi / 2 * turn) for turn in turns]
    worst = np.unique(np.array(hardest, dtype))
    worst[::2] *= -1
    return np.concatenate([worst, np.array(ordinary, dtype), _with_neighbours(ordinary[:8], dtype)])


def _float32_sweep(density: int, rng: np.random.Generator) -> Iterator[Any]:
    """One value from each run of consecutive floats, with 2^density runs for each exponent."""
    edges = np.array([0, *BUSY, np.inf], np.float32).view(np.uint32).tolist()
    densities = (density, density + BUSY_BITS, density)
    for first, end, bits in zip(edges[:-1], edges[1:], densities, strict=True):
        run = 2 ** max(FLOAT32_BITS - bits, 0)
        for start in range(first, end, run * BATCH // 2):
            starts = np.arange(start, min(start + run * BATCH // 2, end), run, dtype=np.uint32)
            starts = np.concatenate([starts, starts | np.uint32(2**31)])
            yield (starts + rng.integers(run, size=starts.size, dtype=np.uint32)).view(np.float32)


def _scattered(dtype: Any, count: int, rng: np.random.Generator) -> Any:
    info, part = np.finfo(dtype), count // 8
    lowest = info.minexp - info.nmant
    sizes = [
        2 ** rng.uniform(lowest, info.maxexp - 1e-6, part),
        2 ** rng.uniform(-info.nmant, info.nmant, part),
        1 + rng.choice([-1, 1], part) * 2 ** rng.uniform(-info.nmant, 0, part),
        *(rng.uniform(0, end, part) for end in (1, 2, 6, 40, 0.75 * info.maxexp)),
    ]
    return (np.concatenate(sizes) * rng.choice([-1, 1], 8 * part)).astype(dtype)


def whole_range(dtype: Any, density: int, samples: int, periodic: bool = False) -> Iterator[Any]:
    """Every 16-bit value; else landmarks and random samples, and for float32 a sweep too."""
    if dtype.itemsize == 2:
        yield np.arange(2**16, dtype=np.uint16).view(dtype)
        return
    rng = np.random.default_rng(0)
    yield np.concatenate([landmarks(dtype), _scattered(dtype, samples, rng)])
    if periodic:
        yield near_quarter_turns(dtype)
    if dtype == np.float32:
        yield from _float32_sweep(density, rng)


def batches(case: Case, dtype: Any, density: int, samples: int) -> Iterator[Any]:
    """That part of the whole range which the case can be given."""
    for x in whole_range(np.dtype(dtype), density, samples, case.periodic):
        if case.limits:
            with np.errstate(invalid="ignore"):
                x = x[(x >= case.limits[0]) & (x <= case.limits[1])]
        if x.size:
            yield x
