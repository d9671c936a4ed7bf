"""The rows for the image losses: against peers, and against our own cross-entropy."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import pylossops

from .harness import Case, Contest, Work
from .softmax_loss import FUSED, Shape, batch

LABEL_MAPS = (4, 19, 256, 256), (2, 4, 96, 96, 96)
PICTURES = (8, 3, 256, 256), (1, 3, 1080, 1920)
# The most times the time of `cross_entropy` that we aim for, and the least ratio to an eager peer.
MOST_TIMES = {"softmax_dice_loss": 2, "softmax_focal_loss": 1.3}
EAGER_TARGETS = {"ssim_loss": 25, "ms_ssim_loss": 15}


def segmentation(loss: str, shape: Shape, against_peers: bool) -> Contest:
    x, labels = batch(shape, np.dtype("float32"))
    ours, nearest = (
        partial(each, x, labels, axis=1, return_grad=True)
        for each in (getattr(pylossops, loss), pylossops.cross_entropy)
    )

    def peers() -> dict[str, Work]:
        from .peers.images import dice_peers

        return dice_peers(x, labels)

    if against_peers:
        return Contest(ours, peers, tolerance=1e-3)
    return Contest(ours, lambda: {"pylossops `cross_entropy`": nearest}, tolerance=None)


def pictures(shape: Shape) -> tuple[Any, Any]:
    """A prediction, and its target in [0, 1]."""
    target, noise = np.random.default_rng(0).random((2, *shape), np.float32)
    return 0.75 * target + 0.25 * noise, target


def restoration(loss: str, shape: Shape, is_compiled: bool) -> Contest:
    x, y = pictures(shape)

    def peers() -> dict[str, Work]:
        from .peers.images import compiled_ssim_peers, eager_ssim_peers

        chosen = compiled_ssim_peers if is_compiled else eager_ssim_peers
        return chosen(x, y, is_multi_scale=loss == "ms_ssim_loss")

    ours = partial(getattr(pylossops, loss), x, y, data_range=1, return_grad=True)
    return Contest(ours, peers, tolerance=2e-3)


def _name(loss: str, shape: Shape, remark: str) -> str:
    return f"`{loss}`, {FUSED}, {' x '.join(map(str, shape))}{remark}"


def _segmentation_cases(shape: Shape) -> Iterator[Case]:
    dice = "softmax_dice_loss"
    yield Case(_name(dice, shape, ""), 2, partial(segmentation, dice, shape, True))
    for loss, most_times in MOST_TIMES.items():
        prepare = partial(segmentation, loss, shape, False)
        yield Case(_name(loss, shape, ", beside our nearest"), round(1 / most_times, 3), prepare)


def _restoration_cases(shape: Shape) -> Iterator[Case]:
    for loss, target in EAGER_TARGETS.items():
        yield Case(
            _name(loss, shape, ", eager peers"), target, partial(restoration, loss, shape, False)
        )
        yield Case(_name(loss, shape, ""), 1, partial(restoration, loss, shape, True))


BATCHES = [
    *(list(_segmentation_cases(shape)) for shape in LABEL_MAPS),
    *(list(_restoration_cases(shape)) for shape in PICTURES),
]
