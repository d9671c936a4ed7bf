"""Every result over every input that it fits, at sizes and in layouts that reach each schedule.

It must have the bits that it has in a separate array of the same layout, which the families' own
tests hold to the reference.
"""

import inspect
import itertools

import numpy as np
import pytest

import pylossops
from pylossops import cuda
from tests.stress.every_call import call, fits, other_calls, row_calls
from tests.support import BFLOAT16, LAYOUTS, assert_printed, every_float, size, to_host
from tools.pointwise.table import LOSSES

# Rows and classes, by the schedule that a CPU gives float32 with the classes last.
SCHEDULES = {
    "fewer classes than a group": (70, 3),
    "few classes": (70, 10),
    "flat blocks": (70, 40),
    "panels of several rows": (40, 300),
    "a panel for each row": (3, 5000),
    "split among threads": (2, 33000),
}
LARGE_SCHEDULES = {
    "several segments for a part": (1, 2_200_000),
    "several segments, not split": (33, 66000),
    "streamed blocks": (32000, 100),
    "streamed panels": (3200, 1000),
}
GPU_SCHEDULES = {
    "a thread for each row": (300, 3),
    "a tile of rows": (70, 40),
    "teams within a warp": (12, 300),
    "a block for each row": (3, 5000),
    "split among blocks": (2, 17000),
}


def check_in_place(each, place):
    """`place` copies an array to a layout or device. Returns how many calls were in place."""
    results = each()
    pairs = [(i, a) for i, result in enumerate(results) for a in each.arrays if fits(result, a)]
    for index, array in pairs:
        apart, over = place(array), place(array)
        placed = each.with_arrays(
            lambda a, array=array, over=over: over if a is array else place(a)
        )
        want, got = (
            placed(out=tuple(to if i == index else None for i in range(len(results))))
            for to in (apart, over)
        )
        assert got[index] is over
        same = [
            to_host(a).tobytes() == to_host(b).tobytes() for a, b in zip(got, want, strict=True)
        ]
        assert all(same), f"{each}, with result {index} in place"
    return len(pairs)


def test_a_long_strided_row(ops):
    x = np.zeros((32768, 2), "f4")
    x[0] = 10
    scores = x[None].copy()
    ops.log_softmax(x, axis=0, out=x)
    ops.softmax_cross_entropy_loss(scores, [[0, 0]], return_log_prob=True, out=(None, scores))
    for result in (x, scores[0]):
        assert_printed(result[:2], [[-0.911326229] * 2, [-10.9113262] * 2])


@pytest.mark.usefixtures("cpu_ops")
@pytest.mark.parametrize("dtype", ["f4", "f8", BFLOAT16], ids=str)
@pytest.mark.parametrize("shape", SCHEDULES.values(), ids=SCHEDULES)
@pytest.mark.every_combination
def test_ops_over_rows(shape, dtype):
    for each, layout in itertools.product(row_calls(*shape, dtype, -1), LAYOUTS.values()):
        assert check_in_place(each, layout)


@pytest.mark.parametrize("layout", ["dense", "spread", *size([], ["fortran"])])
@pytest.mark.parametrize("shape", LARGE_SCHEDULES.values(), ids=LARGE_SCHEDULES)
def test_ops_over_large_rows(shape, layout):
    for each in row_calls(*shape, "f4", -1):
        assert check_in_place(each, LAYOUTS[layout])


@pytest.mark.usefixtures("gpu_ops")
@pytest.mark.parametrize("axis", [-1, 0])
@pytest.mark.parametrize("shape", GPU_SCHEDULES.values(), ids=GPU_SCHEDULES)
def test_ops_over_rows_on_a_gpu(shape, axis):
    for each in row_calls(*shape, "f4", axis):
        assert check_in_place(each, cuda.to_device)


@pytest.mark.usefixtures("cpu_ops")
@pytest.mark.parametrize("dtype", ["f4", BFLOAT16], ids=str)
@pytest.mark.parametrize("shape", [(3, 7), (40, 530)], ids=["one tile", "several chunks"])
def test_the_other_ops(shape, dtype):
    pairs = itertools.product(other_calls(*shape, dtype), LAYOUTS.values())
    assert sum(check_in_place(each, layout) for each, layout in pairs) > 100 * len(LAYOUTS)


def test_streamed_elementwise_ops():
    x = np.random.default_rng(0).random((8, 2**20 + 1), "f4")
    assert check_in_place(call("gelu_grad", x, x[::-1]), np.copy)
    assert check_in_place(call("mse_loss", x, x[::-1], return_grad=True), np.copy)


@pytest.mark.usefixtures("gpu_ops")
@every_float
def test_the_other_ops_on_a_gpu(dtype):
    assert sum(check_in_place(each, cuda.to_device) for each in other_calls(5, 67, dtype)) > 100


def test_a_mean_over_its_input_with_a_last_target_ignored(ops):
    """A mean that guessed its denominator would have to start again."""
    for loss in LOSSES:
        x, t = loss.batch((5, 37), "f4")
        t[-1, -1] = np.nan
        each = call(loss.name, x, t, ignore_index=np.nan, return_hess=True)
        assert check_in_place(each, cuda.to_device if ops.device else np.copy)


def test_every_op_is_among_them():
    every = [*row_calls(2, 3, "f4", -1), *other_calls(2, 3, "f4")]
    tested = {getattr(pylossops, each.name) for each in every}
    functions = filter(inspect.isfunction, map(vars(pylossops).get, pylossops.__all__))
    assert tested == {each for each in functions if "out" in inspect.signature(each).parameters}
