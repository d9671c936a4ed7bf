"""Inputs for the functions of sequences. Targets are padded, and come with both lengths."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import IGNORED, SIZES, Case, Draw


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


def rnnt_cases(op: Callable[..., Any], draw: Draw) -> Iterator[Case]:
    def batch(frames: int, length: int, classes: int = 5, x: Any = None, blank: int = 0) -> Any:
        """Of two sequences. The second is the shorter, and no target has the last class."""
        x = draw.normal(2, frames, length + 1, classes) if x is None else draw.cast(x)
        targets = draw.rng.integers(1, max(classes - 1, 2), (2, length)) - (blank != 0)
        return x, targets, np.array([frames, frames - frames // 4]), np.array([length, length // 2])

    for length in (0, 1, *SIZES[:9]):
        yield Case(f"{length} labels", batch(7, length))
    for classes in (2, 3, 33, 1025):
        yield Case(f"{classes} classes", batch(4, 2, classes))
    yield Case("one frame", batch(1, 5))
    yield Case("long", batch(400, 20))
    x, is_last = draw.rng.normal(0, 3, (2, 12, 7, 5)), np.arange(5) == 4
    for name, changed in {
        "equal logits": 0 * x, "confident of the blank": x + 30 * (np.arange(5) == 0),
        "far above 0": x + 1000, "widely spread": 30 * x,
        "masked with -inf": np.where(is_last, -np.inf, x), "masked with -1e9": x - 1e9 * is_last,
        "frames first in memory": x.swapaxes(0, 1).copy().swapaxes(0, 1),
    }.items():  # fmt: skip
        yield Case(name, batch(12, 6, x=changed))
    yield Case("the blank last", batch(12, 6, blank=4), {"blank": 4})
    for name, value in [
        ("use_softmax", False), ("fastemit", 0.5), ("reduction", "none"), ("reduction", "sum"),
    ]:  # fmt: skip
        yield Case(f"{name}={value}", batch(12, 6), {name: value})
    yield Case("sample_weight", batch(12, 6), {"sample_weight": draw.factors(2)})


def crf_cases(op: Callable[..., Any], draw: Draw) -> Iterator[Case]:
    def case(name: str, x: Any, tags: Any, transitions: Any, **options: Any) -> Case:
        has_tags = op.__name__ == "crf_loss"
        return Case(name, (draw.cast(x), *[tags] * has_tags, draw.cast(transitions)), options)

    def usual(steps: int, tags: int) -> tuple[Any, Any, Any]:
        x = draw.rng.normal(0, 3, (2, steps, tags))
        return x, draw.rng.integers(0, tags, (2, steps)), draw.rng.normal(0, 1, (tags, tags))

    for count in (1, *SIZES[:10]):
        yield case(f"{count} tags", *usual(5, count))
    yield case("one step", *usual(1, 5))
    x, tags, transitions = usual(1000, 5)
    yield case("long", x, tags, transitions)
    yield case("long and confident", 10 * np.eye(5)[tags], tags, 0 * transitions)
    x, tags, transitions = usual(12, 5)
    yield case("equal scores", 0 * x, tags, 0 * transitions)
    yield case("far above 0", x + 1000, tags, transitions + 1000)
    yield case("widely spread", 30 * x, tags, 30 * transitions)
    yield case("steps first in memory", x.swapaxes(0, 1).copy().swapaxes(0, 1), tags, transitions.T)
    is_allowed = np.zeros((5, 5), bool)
    is_allowed[tags[:, :-1], tags[:, 1:]] = True
    for name, score in [("-inf", -np.inf), ("-1e4", -1e4)]:
        yield case(f"constraints of {name}", x, tags, np.where(is_allowed, transitions, score))
    late = np.array([[[1000.0, 0], [0, 1100]]])
    yield case("the best path starts unlikely", late, 0 * tags[:1, :2], np.log(np.eye(2)))
    yield case("start and end", x, tags, transitions, start=draw.normal(5), end=draw.normal(5))
    steps = np.arange(12)
    yield case("padding on the right", x, tags, transitions, mask=steps < [[12], [7]])
    yield case("padding on the left", x, tags, transitions, mask=steps >= [[0], [5]])
    yield case("holes", x, tags, transitions, mask=steps % [[3], [4]] != 1)
    yield case(
        "ignored tags", x, np.where(steps % 3, tags, IGNORED), transitions, ignore_index=IGNORED
    )
    yield case("sample_weight", x, tags, transitions, sample_weight=draw.factors(2))
    for reduction in ("none", "sum"):
        yield case(f"reduction={reduction}", x, tags, transitions, reduction=reduction)
