"""The rows for alignment, RNN-T and the CRF: against peers, and against our own nearest calls."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import pylossops

from . import ctc
from .harness import Case, Contest, Work
from .softmax_loss import FUSED, Shape

ALIGNED = ctc.Size(1500, 1, 32, 400)
# By shape, our aims: the most times `cross_entropy`'s time, and the least ratio to Paddle.
LATTICES = {(8, 150, 41, 29): (3.5, 15), (4, 150, 31, 500): (2.5, 30)}
FIELDS = {(32, 128, 9): 40, (32, 128, 64): 15}  # the least ratio to pytorch-crf


def beside(ours: Work, name: str, nearest: Work) -> Contest:
    return Contest(ours, lambda: {f"pylossops {name}": nearest}, tolerance=None)


def alignment() -> Contest:
    arrays = ctc.batch(ALIGNED)
    with_gradient = partial(pylossops.ctc_loss, *arrays, return_grad=True)
    return beside(
        partial(pylossops.forced_align, *arrays), "`ctc_loss` and gradient", with_gradient
    )


def rnnt(shape: Shape, against_peers: bool) -> Contest:
    rng = np.random.default_rng(0)
    x, labels = rng.standard_normal(shape, np.float32), rng.integers(1, shape[-1], shape[:-1])
    ours = partial(pylossops.rnnt_loss, x, labels[:, 0, 1:], return_grad=True)

    def peers() -> dict[str, Work]:
        from .peers.sequences import rnnt_peers

        return rnnt_peers(x, labels[:, 0, 1:])

    if against_peers:
        return Contest(ours, peers, tolerance=5e-3)
    return beside(
        ours, "`cross_entropy`", partial(pylossops.cross_entropy, x, labels, return_grad=True)
    )


def field(shape: Shape) -> list[Any]:
    """The emissions, the transitions, the two ends, and the tags."""
    rng, count = np.random.default_rng(0), shape[-1]
    shapes = shape, (count, count), count, count
    scores = [rng.standard_normal(each, np.float32) for each in shapes]
    return [*scores, rng.integers(0, count, shape[:-1])]


def crf_loss(x: Any, transitions: Any, start: Any, end: Any, tags: Any) -> Any:
    return pylossops.crf_loss(x, tags, transitions, start=start, end=end, return_grad=True)


def crf(shape: Shape, peer: str) -> Contest:
    arrays = x, transitions, start, end, _ = field(shape)

    def peers() -> dict[str, Work]:
        from .peers.sequences import CRF_PEERS

        return CRF_PEERS[peer](*arrays)

    def decode() -> Any:
        return pylossops.crf_decode(x, transitions, start=start, end=end)[0]

    return Contest(
        decode if peer == "decoding" else partial(crf_loss, *arrays), peers, tolerance=1e-3
    )


def constrained(shape: Shape, score: float) -> Contest:
    """As in BIO tagging, an even tag above 0 may follow only itself and the tag before it.

    Every other step allows only tag 0, as with partial labels. That takes the most logarithms.
    """
    x, transitions, start, end, tags = field(shape)
    before, after = np.indices(transitions.shape)
    is_allowed = (after % 2 == 1) | (after == 0) | (before == after) | (before == after - 1)
    forbidding = np.where(is_allowed, transitions, np.float32(score))
    tags, partly_known = tags % 2, x.copy()
    tags[:, ::2], partly_known[:, ::2, 1:] = 0, score
    ours = partial(crf_loss, partly_known, forbidding, start, end, tags)
    free = partial(crf_loss, x, transitions, start, end, tags)
    return beside(ours, "without them", free)


def _cases() -> Iterator[Case]:
    yield Case(f"`forced_align`, {ALIGNED}, beside our nearest", 1 / 0.8, alignment)
    for shape, (most_times, target) in LATTICES.items():
        name = f"`rnnt_loss`, {FUSED}, {' x '.join(map(str, shape))}"
        yield Case(name, target, partial(rnnt, shape, True))
        yield Case(
            f"{name}, beside our nearest", round(1 / most_times, 3), partial(rnnt, shape, False)
        )
    for size, least in FIELDS.items():
        text = " x ".join(map(str, size))
        name = f"`crf_loss`, mean loss and gradients, {text}"
        yield Case(f"{name}, eager peers", least, partial(crf, size, "eager"))
        yield Case(name, 1, partial(crf, size, "compiled"))
        for score in (-np.inf, -1e4):
            yield Case(
                f"{name}, constraints of {score:g}",
                round(1 / 1.5, 3),
                partial(constrained, size, score),
            )
        yield Case(f"`crf_decode`, {text}", 10, partial(crf, size, "decoding"))


CASES = list(_cases())
