"""Compares results with exact values, as the bound in docs/accuracy.md does."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from pylossops import reference

from .cases import Case, mp

BOUND_ULPS = 8
DTYPES = [np.dtype(each) for each in (np.float32, np.float64, np.float16, ml_dtypes.bfloat16)]


@dataclass(frozen=True)
class Worst:
    """The raw error and the share of the bound peak at different inputs where the bound varies."""

    ulps: float = 0  # of the result's dtype
    at: float = 0
    share: float = 0  # above 1, the bound is broken
    share_at: float = 0

    def __or__(self, other: "Worst") -> "Worst":
        raw = max(self, other, key=lambda worst: worst.ulps)
        judged = max(self, other, key=lambda worst: worst.share)
        return Worst(raw.ulps, raw.at, judged.share, judged.share_at)


def _rows(results: Any, like: Any) -> Any:
    """A float64 row for each result."""
    each = results if isinstance(results, tuple) else (results,)
    return np.array([np.broadcast_to(result, like.shape) for result in each], np.float64)


def _spacing(size: Any, dtype: Any) -> Any:
    info = ml_dtypes.finfo(dtype)
    size = np.clip(size, float(info.tiny), float(info.max))
    power_of_two = (size.view(np.int64) & np.int64(0x7FF << 52)).view(np.float64)
    return power_of_two * float(info.eps)


def _split(value: Any) -> tuple[float, float]:
    """As the sum of two floats. Outside its domain, a formula is complex."""
    if isinstance(value, mp.mpc):
        return np.nan, 0
    high = float(value)
    return high, float(value - high) if np.isfinite(high) else 0


def _by_mpmath(case: Case, x: Any) -> Any:
    attributes = case.attributes(x.dtype)
    values = (case.exact(mp.mpf(each), *attributes) for each in x.tolist())
    parts = [list(map(_split, v if isinstance(v, tuple) else (v,))) for v in values]
    return np.array(parts, np.float64).T


class Yardstick:
    """Exact results of `dtype` at `x`, a row for each, and `bound` ULP of `size` around them."""

    @np.errstate(all="ignore")
    def __init__(self, x: Any, dtype: Any, exact: Any, residue: Any, size: Any, bound: Any) -> None:
        self.x, self.dtype, self.exact, self.residue = x, dtype, exact, residue
        self.allowance = 1e-304 if dtype == np.float64 else 1e-35
        self.unit = _spacing(size, dtype)
        # In that unit: the one rounding to 16 bits, and the error allowed before it.
        self.rounding, self.bound = 0, bound
        if dtype.itemsize == 2:
            self.rounding = _spacing(abs(exact), dtype) / 2 / self.unit
            self.bound = bound * (_spacing(size, np.float32) / self.unit)

    @np.errstate(all="ignore")
    def judge(self, results: Any) -> Worst:
        got = _rows(results, self.x)
        distance = abs((got - self.exact) - self.residue)
        ulps = np.maximum(distance - self.allowance, 0) / self.unit
        special = ~np.isfinite(distance)
        if special.any():  # a NaN or infinity is right or infinitely wrong
            ours, rounded = got[special], self.exact[special].astype(self.dtype).astype("f8")
            right = (ours == rounded) | (np.isnan(ours) & np.isnan(rounded))
            ulps[special] = np.where(right, 0, np.inf)
        share = np.where(ulps == 0, 0, (ulps - self.rounding) / self.bound)
        share[np.isinf(ulps)] = np.inf  # however wide the bound
        raw, judged = ulps.argmax(), share.argmax()
        at, share_at = (float(self.x[index % self.x.size]) for index in (raw, judged))
        return Worst(float(ulps.flat[raw]), at, float(share.flat[judged]), share_at)


class Truth(Yardstick):
    """An activation's results: by mpmath for float64, and else by the float64 reference."""

    @np.errstate(all="ignore")
    def __init__(self, case: Case, x: Any) -> None:
        wide, attributes = x.astype(np.float64), case.attributes(x.dtype)
        if x.dtype == np.float64:
            exact, residue = _by_mpmath(case, x)
        else:
            exact, residue = _rows(getattr(reference, case.op)(*case.arguments(x)), x), 0
        size = abs(exact)
        if case.term:
            term = _rows(case.term(wide, *attributes), x)
            size = np.where(np.isfinite(term), abs(term) + abs(exact - term), size)
        extra = np.nan_to_num(case.extra_ulps(wide, *attributes)) if case.extra_ulps else 0
        super().__init__(x, x.dtype, exact, residue, size, BOUND_ULPS + extra)
