"""Inputs for the CTC loss. Each has padded targets and both lengths."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import SIZES, Case, Draw


def ctc_cases(op: Callable[..., Any], draw: Draw) -> Iterator[Case]:
    def batch(
        frames: int, length: int, classes: int = 5, x: Any = None, targets: Any = None,
        blank: int = 0,
    ) -> tuple[Any, ...]:  # fmt: skip
        """Of two sequences. The second is the shorter, and has other labels as padding."""
        x = draw.normal(frames, 2, classes) if x is None else draw.cast(x)
        if targets is None:
            targets = draw.rng.integers(1, classes, (2, max(length, 1))) - (blank != 0)
        lengths = np.array([[frames, frames - frames // 4], [length, length // 2]])
        return x, np.array(targets), *lengths

    for length in (1, *SIZES[:10]):
        yield Case(f"{length} labels", batch(2 * length + 3, length))
    for classes in (2, 3, 33, 1025):
        yield Case(f"{classes} classes", batch(12, 4, classes))
    yield Case("one frame", batch(1, 1))
    yield Case("empty targets", batch(9, 0))
    yield Case("a frame for each label", batch(8, 8, targets=[[1, 2, 3, 4] * 2] * 2))
    yield Case("repeats, with just room for their blanks", batch(7, 4, targets=[[2] * 4] * 2))
    yield Case("long", batch(1000, 40, 29))
    x = draw.rng.normal(0, 3, (30, 2, 5))
    is_blank = np.arange(5) == 0
    yield Case("equal logits", batch(30, 6, x=0 * x))
    yield Case("confident of the blank", batch(30, 6, x=x + 30 * is_blank))
    yield Case("far above 0", batch(30, 6, x=x + 1000))
    yield Case("widely spread", batch(30, 6, x=30 * x))
    unused = np.arange(5) == 4
    yield Case(
        "masked with -inf", batch(30, 3, x=np.where(unused, -np.inf, x), targets=[[1, 2, 3]] * 2)
    )
    yield Case(
        "masked with -1e9", batch(30, 3, x=np.where(unused, -1e9, x), targets=[[1, 2, 3]] * 2)
    )
    yield Case("batch first in memory", batch(30, 6, x=x.swapaxes(0, 1).copy().swapaxes(0, 1)))
    yield Case("the blank last", batch(30, 6, blank=4), {"blank": 4})
    yield Case("impossible", batch(6, 4, targets=[[2] * 4] * 2), {"zero_infinity": True})
    yield Case("log-scores", batch(30, 6), {"use_softmax": False})
    yield Case("sample_weight", batch(30, 6), {"sample_weight": draw.factors(2)})
    for reduction in ("none", "sum"):
        yield Case(f"reduction={reduction}", batch(30, 6), {"reduction": reduction})
