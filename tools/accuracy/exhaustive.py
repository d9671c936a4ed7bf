"""Runs a one-argument activation or its gradient on every float32, against the float64 kernel."""

from typing import Any

import numpy as np

import pylossops

from .cases import PAIRS, Case
from .errors import Truth, Worst
from .inputs import BATCH

EVERY_FLOAT32 = range(2**32)  # as bits
DEFAULT_CASES = [case for pair in PAIRS for case in pair if not case.given]
# A relative error of this much is under 7 ULP, with the rounding of the float64 result.
SURELY_RIGHT = np.float32(3 * 2**-23)


@np.errstate(all="ignore")
def _doubtful(got: Any, exact: Any) -> Any:
    """The few positions that are worth the time of working out their own bound."""
    rounded = exact.astype(np.float32)
    is_close = abs(got - rounded) < SURELY_RIGHT * abs(rounded) + np.float32(1e-36)
    if is_close.all():
        return []
    return np.flatnonzero(~(is_close | (got == rounded) | (np.isnan(got) & np.isnan(rounded))))


def worst_of_all(case: Case, bits: range = EVERY_FLOAT32) -> Worst:
    """Errors below 3 to 6 ULP go unmeasured, so this is 0 if there is no larger one."""
    op, worst = getattr(pylossops, case.op), Worst()
    steps, x, wide = np.arange(BATCH, dtype=np.uint32), np.empty(BATCH, "f4"), np.empty(BATCH)
    others = case.arguments(x)[1:]  # so both kernels get the attributes as float32 holds them
    widened = [each.astype("f8") if isinstance(each, np.ndarray) else each for each in others]
    found: list[tuple[Any, Any, Any]] = []
    for first in bits[::BATCH]:
        np.add(steps, np.uint32(first), out=x.view(np.uint32))
        with np.errstate(invalid="ignore"):  # a signalling NaN
            wide[...] = x
        got, exact = op(x, *others), op(wide, *widened)
        if len(at := _doubtful(got, exact)):
            found.append((x[at], got[at], exact[at]))
        if found and (len(found) == 64 or first + BATCH >= bits.stop):
            some_x, some_got, some_exact = map(np.concatenate, zip(*found, strict=True))
            worst |= Truth(case, some_x, some_exact).judge(some_got)
            found.clear()
    return worst
