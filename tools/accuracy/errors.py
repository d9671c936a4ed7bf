"""Measures errors in ULP, and as shares of the bounds that stand beside the references."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from pylossops import reference
from pylossops.reference._bounds import FLUSHED, ULPS
from pylossops.testing._expected import Expected, expect, flattened
from pylossops.testing._ulp import spacing

from ..pointwise.exact import mp, split
from .cases import Case

DTYPES = [np.dtype(each) for each in (np.float32, np.float64, np.float16, ml_dtypes.bfloat16)]


@dataclass(frozen=True)
class Worst:
    """The raw error and the share of the bound peak at different inputs where the bound varies."""

    ulps: float = 0  # of the result's dtype
    at: float = 0
    share: float = 0  # above 1, the bound is broken
    share_at: float = 0
    cancels: bool = False  # whether the ULP is that of terms larger than the result
    varies: bool = False  # whether the bound is ever wider than 8 ULP

    def __or__(self, other: "Worst") -> "Worst":
        raw = max(self, other, key=lambda worst: worst.ulps)
        judged = max(self, other, key=lambda worst: worst.share)
        kinds = self.cancels or other.cancels, self.varies or other.varies
        return Worst(raw.ulps, raw.at, judged.share, judged.share_at, *kinds)


class Yardstick:
    """One result of `dtype` at each `x`. The exact value is ``expected.want + residue``."""

    @np.errstate(all="ignore")
    def __init__(self, x: Any, dtype: Any, expected: Expected, residue: Any = 0) -> None:
        self.x, self.dtype, self.expected, self.residue = x, dtype, expected, residue
        size, ulps = expected.bound.size, expected.bound.ulps
        self.unit = spacing(size, dtype.name)
        self.rounding = expected.allowance(dtype.name) - expected.allowed
        self.cancels = bool((size > 1.01 * abs(expected.want) + FLUSHED[expected.real]).any())
        self.varies = bool((ulps > 1.01 * ULPS).any())

    @np.errstate(all="ignore")
    def judge(self, result: Any) -> Worst:
        got, exact = np.asarray(result).astype("f8"), self.expected.want
        distance = abs((got - exact) - self.residue)
        ulps = np.maximum(distance - FLUSHED[self.expected.real], 0) / self.unit
        special = ~np.isfinite(distance)
        if special.any():  # a NaN or infinity is right or infinitely wrong
            ours, rounded = got[special], exact[special].astype(self.dtype).astype("f8")
            right = (ours == rounded) | (np.isnan(ours) & np.isnan(rounded))
            ulps[special] = np.where(right, 0, np.inf)
        share = np.where(ulps == 0, 0, (distance - self.rounding) / self.expected.allowed)
        share[np.isinf(ulps)] = np.inf  # however wide the bound
        raw, judged = ulps.argmax(), share.argmax()
        figures = ulps[raw], self.x[raw], share[judged], self.x[judged]
        worst_ulps, at, worst_share, share_at = map(float, figures)
        return Worst(worst_ulps, at, worst_share, share_at, self.cancels, self.varies)


class Truth:
    """An activation's results: by mpmath for float64, and else `exact` or the reference's."""

    def __init__(self, case: Case, x: Any, exact: Any = None) -> None:
        self.x, residues = x, [0] * 3
        if x.dtype == np.float64:
            attributes = case.attributes(x.dtype)
            values = (case.exact(mp.mpf(each), *attributes) for each in x.tolist())
            highs, residues = split(map(flattened, values))
            exact = tuple(highs) if len(highs) > 1 else highs[0]
        expected = expect(getattr(reference, case.op), case.arguments(x), {}, exact)
        pairs = zip(flattened(expected), residues, strict=False)
        self.yardsticks = [Yardstick(x, x.dtype, *pair) for pair in pairs]

    def judge(self, results: Any) -> Worst:
        worst = Worst()
        for yardstick, result in zip(self.yardsticks, flattened(results), strict=True):
            worst |= yardstick.judge(result)
        return worst
