"""The rows for `ctc_loss`, from the logits to the mean loss and its gradient."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

import pylossops

from .harness import Case, Contest, Work
from .softmax_loss import FUSED


class Size(NamedTuple):
    frames: int
    sequences: int
    classes: int
    labels: int

    def __str__(self) -> str:
        return "T={}, N={}, C={}, S={}".format(*self)

    @property
    def tolerance(self) -> float:
        """The peers' float32 gradients drift as the frames add up."""
        return 4e-5 * self.frames


CHARACTERS, WORD_PIECES, LONG = (
    Size(500, 32, 32, 100),
    Size(150, 32, 5000, 40),
    Size(4000, 2, 32, 800),
)


def batch(size: Size) -> tuple[Any, Any]:
    """Logits, and targets that all have the full length. The blank is class 0."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal(size[:3], np.float32)
    return x, rng.integers(1, size.classes, (size.sequences, size.labels))


def contest(size: Size) -> Contest:
    x, targets = batch(size)
    lengths = [np.full(size.sequences, length) for length in (size.frames, size.labels)]

    def peers() -> dict[str, Work]:
        from .peers.ctc import ctc_peers

        return ctc_peers(x, targets, *lengths)

    work = partial(pylossops.ctc_loss, x, targets, *lengths, return_grad=True)
    with_out = partial(work, out=(None, np.zeros_like(x)))
    return Contest(work, peers, with_out, tolerance=size.tolerance)


CASES = [
    Case(f"`ctc_loss`, {FUSED}, {size}", target, partial(contest, size))
    for size, target in [(CHARACTERS, 10), (WORD_PIECES, 10), (LONG, 5)]
]
