"""Each of the GPU's row kernels, on both sides of the limits that choose among them."""

import numpy as np
import pytest

import pylossops
from tests.cuda.plans import (
    across,
    along,
    assert_among,
    multiprocessors,
    planned,
    planned_counts,
    reaching,
    schedule_of,
    tiled,
)
from tests.cuda.support import View
from tests.oracle import assert_right, check_call
from tests.rows.checks import check_onnx, check_paddle, check_softmax, check_training, special_rows
from tests.rows.training_checks import every_form, main_forms
from tests.support import FLOATS, assert_all_same_bits, compute_type, each_value, every_float
from tools.accuracy.row_inputs import factors, labels_for, logits
from tools.cuda_emulator.host_array import HostArray

SHAPES = {  # with the classes on axis 1
    "a run of 2 in several tiles": ((4301, 2), tiled(run=2, tile_rows=256)),
    "a run of 4 in a tile": ((300, 3), tiled(run=4)),
    "a run of 8 in a tile": ((300, 5), tiled(run=8, one_run=True)),
    "a padded tile": ((300, 16), tiled(run=16, padded=True)),
    "several runs in a tile": ((300, 21), tiled(one_run=False, padded=False)),
    "a run of 2 across rows": ((3, 2, 300), across(run=2)),
    "a run of 4 across rows": ((3, 3, 700), across(run=4)),
    "several runs across rows": ((2, 21, 300), across(one_run=False, slices=1)),
    "slices across rows": ((2, 131, 45), across(slices=4)),
    "part of a warp": ((70, 257), along(team=range(2, 32))),
    "a block": ((9, 9001), along(team=range(64, 513))),
}


@every_float
@pytest.mark.parametrize(("shape", "schedule"), SHAPES.values(), ids=SHAPES)
def test_every_op_that_has_its_own_kernel(gpu_ops, dtype, shape, schedule):
    x = logits(shape, dtype)
    labels, weight = labels_for(x, 1, ignored=0.1), factors(shape[1], compute_type(dtype))
    each_row = {"reduction": "none", "out_grad": factors(labels.shape, weight.dtype)}
    with reaching(gpu_ops, schedule) as ops:
        check_paddle(ops, x, labels, 1)
        check_onnx(ops, x, labels.astype("i4"), weight)
        check_training(ops, x, labels, 1, loss_alone=True)
        check_training(ops, x, labels, 1, label_smoothing=0.125, **each_row)


LIMITS = {  # by the bytes in a row
    **dict.fromkeys([8, 16, 40], tiled(padded=False)),
    32: tiled(padded=True),
    248: tiled(padded=False, threads=128),
    256: tiled(padded=True, threads=128),
    **dict.fromkeys([264, 768, 784, 1024], along(team=4)),
    1040: along(team=8),
    **dict.fromkeys([6144, 6160, 8192], along(team=32)),
    8208: along(team=64),
}


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_both_sides_of_each_limit(gpu_ops, dtype):
    for row_bytes, schedule in LIMITS.items():
        x = logits((19, max(2, row_bytes // np.dtype(dtype).itemsize)), dtype)
        with reaching(gpu_ops, schedule) as ops:
            check_training(ops, x, labels_for(x), reduction="none", loss_alone=True)


@pytest.mark.parametrize(("classes", "slices"), [(3, 1), (21, 1), (131, 4), (256, 8)])
def test_special_rows_across_slices(gpu_ops, classes, slices):
    x = np.ascontiguousarray(special_rows(classes, "f4").T)
    with reaching(gpu_ops, across(slices=slices)) as ops:
        check_softmax(ops, x, 0)
        check_training(ops, x, labels_for(x, 0, ignored=0.1), 0, "none", loss_alone=True)


@pytest.mark.parametrize(
    ("classes", "shared_bytes"), [(57_344, 224 * 1024), (57_352, 0)], ids=["fits", "does not"]
)
def test_the_longest_row_in_shared_memory(gpu_ops, classes, shared_bytes):
    def rows_for(count):
        return 8 + count * 3 // 2  # with no more rows than multiprocessors, each would be split

    for count in planned_counts():
        arrays = HostArray((rows_for(count), classes), "f4"), HostArray((rows_for(count),), "i8")
        launches = planned(count, "cross_entropy", *arrays, reduction="none", return_grad=True)
        assert_among(list(map(schedule_of, launches)), along(team=512, shared_bytes=shared_bytes))
    x = logits((rows_for(multiprocessors()), classes))
    check_training(gpu_ops, x, labels_for(x), reduction="none")


@every_float
@pytest.mark.parametrize("classes", [3, 16, 257, 3001])
def test_views_give_the_bits_of_a_dense_array(gpu_ops, dtype, classes):
    x = logits((37, classes), dtype)
    labels = labels_for(x)
    with reaching(gpu_ops, tiled() if classes <= 16 else along()) as ops:
        want = ops.cross_entropy(x, labels, return_grad=True)
    for offset, out_offset in ((1, 0), (0, 3), (2, 5)):
        out = View(np.zeros_like(x), out_offset)
        loss, _ = pylossops.cross_entropy(
            View(x, offset), labels, return_grad=True, out=(None, out)
        )
        assert_all_same_bits((loss, out), want)


@every_float
@pytest.mark.parametrize("classes", [10, 257, 3001])
def test_rows_that_are_aligned_otherwise_than_their_gradients(gpu_ops, dtype, classes):
    x = logits((37, classes), dtype)
    labels, out = labels_for(x), View(np.zeros_like(x), 0, gap=2)
    with reaching(gpu_ops, along(packed=classes > 10)) as ops:
        loss, _ = ops.cross_entropy(View(x, 0, gap=3), labels, return_grad=True, out=(None, out))
    assert_right((loss.numpy(), out.numpy()), "cross_entropy", x, labels, return_grad=True)


@pytest.mark.parametrize("classes", [2, 7, 40, 300, 5000])
def test_rows_that_are_nearly_level(gpu_ops, classes):
    """Their spread allows next to nothing, and their exponentials all err the same way."""
    rows = min(600, 300_000 // classes)
    rng = np.random.default_rng(5)
    x = np.repeat(-(10 ** rng.uniform(-6, 0, (rows, 1))), classes, 1).astype("f4")
    x[np.arange(rows), rng.integers(classes, size=rows)] = 0
    with reaching(gpu_ops, tiled() if classes <= 40 else along()) as ops:
        check_call(ops, "softmax", x)
        check_training(ops, x, labels_for(x), reduction="none")


@pytest.mark.parametrize("classes", [70, 5000])
@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss"])
def test_a_team_reads_its_labels_logit_before_overwriting_it(gpu_ops, name, classes):
    """The NLL loss has no reduction that would make its threads wait for each other anyway."""
    x, labels = logits((16, classes)), np.linspace(0, classes - 1, 16).astype(int)
    options = {"reduction": "none", "return_grad": True}
    with reaching(gpu_ops, along(team=4 if classes == 70 else 128)) as ops:
        want = getattr(ops, name)(x, labels, **options)
    for other_launches in range(3):  # the emulator's order of threads changes with each launch
        own = pylossops.cuda.to_device(x)
        for _ in range(other_launches):
            gpu_ops.relu(own)
        assert_all_same_bits(getattr(gpu_ops, name)(own, labels, **options, out=(None, own)), want)


@every_float
def test_every_team_size(gpu_ops, dtype):
    """From one thread to a whole block a row, packed and not."""
    packed = [along(team=teams) for teams in (range(4, 32), 32, range(64, 513))]
    others = tiled(), across(), along(packed=False, team=range(64, 513)), along(parts=2)
    with reaching(gpu_ops, *packed, *others) as ops:
        for classes in (2, 5, 30, 67, 259, 1021, 1501, 2301, 9001, 20_011):
            x = logits((3, classes), dtype)
            for own in (x.copy("F"), x.copy()):
                got = ops.cross_entropy(own, labels_for(x), return_grad=True, out=(None, own))
                assert_right(got, "cross_entropy", x, labels_for(x), return_grad=True)


@each_value
@every_form
@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_each_training_loss_beside_each_limit(gpu_ops, form, dtype):
    for row_bytes in LIMITS:
        x = logits((19 if row_bytes < 300 else 3, row_bytes // dtype.itemsize), dtype)
        with reaching(gpu_ops) as ops:
            form.check(ops, x)


@main_forms
def test_several_tiles_and_rows_that_are_split(gpu_ops, form):
    with reaching(gpu_ops, {"parts": 4}) as ops:
        for shape in [(2200, 2), (300, 16), (1, 2, 700), (2, 131, 45), (1, 57_352)]:
            form.check(ops, logits(shape), 1)
