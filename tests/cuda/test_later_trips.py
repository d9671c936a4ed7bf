"""Arrays with more work than a grid takes at once, so that each block loops. Their first axis grows
with the GPU. test_dense_kernels.py has the same for the pointwise losses."""

import numpy as np
import pytest

from pylossops import reference
from tests.cuda.plans import (
    across,
    along,
    assert_among,
    multiprocessors,
    planned,
    planned_counts,
    schedule_of,
    tiled,
)
from tests.pooling.checks import STEM, Case, tied
from tests.rows.checks import check_training
from tests.sequences import checks as ctc
from tests.support import assert_accurate
from tools.accuracy.row_inputs import labels_for, logits
from tools.cuda_emulator.host_array import HostArray


def looping_size(size, plan, *wanted):
    """The first axis, given its size for one multiprocessor. `plan(count, size)` gives launches.
    A grid is at its limit, and so loops, if a fifth less work gets the same one."""
    for count in planned_counts():
        whole, less = (
            [schedule_of(launch) | {"blocks": launch.blocks} for launch in plan(count, n)]
            for n in (size * count, size * count * 4 // 5)
        )
        for each in wanted:
            assert_among([grid for grid in whole if grid in less], each)
    return size * multiprocessors()


def test_an_activation(gpu_ops):
    def plan(count, size):
        return planned(count, "silu", HostArray((size,), "f8"))

    x = logits(looping_size(45_001, plan, {"kernel": "map_dense"}), "f8")
    assert_accurate(gpu_ops.silu(x), reference.silu(x))


ROWS = {  # with the classes on axis 1
    "tiles of two rows a thread": ((12_001, 2), tiled(tile_rows=512, threads=256)),
    "across rows": ((5, 3, 601), across(slices=1)),
    "part of a warp": ((701, 65), along(team=4)),
    "a block": ((45, 2100), along(team=64)),
}


@pytest.mark.parametrize(("shape", "schedule"), ROWS.values(), ids=ROWS)
def test_rows(gpu_ops, shape, schedule):
    def plan(count, size):
        x, labels = HostArray((size, *shape[1:]), "f4"), HostArray((size, *shape[2:]), "i8")
        return planned(count, "cross_entropy", x, labels, axis=1, return_grad=True)

    x = logits((looping_size(shape[0], plan, schedule), *shape[1:]))
    check_training(gpu_ops, x, labels_for(x, 1, ignored=0.1), 1)


def test_sequences_whose_targets_lie_end_to_end(gpu_ops):
    def problem(size):
        lengths = np.arange(size) % 4
        targets = ctc.joined(ctc.labels((size, 3), 5), lengths)
        return ctc.Problem(ctc.logits((7, size, 5)), targets, target_lengths=lengths)

    def plan(count, size):
        sized = problem(size)
        return planned(count, "ctc_loss", sized.x, sized.targets, **sized.options)

    problem(looping_size(5, plan, {"kernel": "run_sequences"})).check(gpu_ops)


def test_pooling(gpu_ops):
    def plan(count, size):
        x, y = HostArray((size, 64, 64), "f4"), (size, 32, 32)
        gradient = x, HostArray(y, "f4"), HostArray(y, "i8"), *STEM
        return [
            *planned(count, "max_pool_with_argmax_v2", x, *STEM),
            *planned(count, "max_pool_grad_with_argmax_v2", *gradient),
        ]

    kernels = [{"kernel": k} for k in ("find_maxima", "gather_gradients", "scatter_gradients")]
    Case(tied((looping_size(11, plan, *kernels), 64, 64)), STEM).check(gpu_ops)
