"""Each of the GPU's row kernels, on both sides of the limits that choose among them."""

import numpy as np
import pytest

import pylossops
from pylossops import reference
from tests.cuda.support import View
from tests.rows.checks import (
    bound,
    check_onnx,
    check_paddle,
    check_softmax,
    check_training,
    factors,
    labels_for,
    logits,
    special_rows,
)
from tests.support import assert_accurate, assert_same_bits, compute_type, every_float

SHAPES = {  # with the classes on axis 1
    "a run of 2 in several tiles": (4301, 2),
    "a run of 4 in a tile": (300, 3),
    "a run of 8 in a tile": (300, 5),
    "a padded tile": (300, 16),
    "several runs in a tile": (300, 21),
    "a run of 2 across rows": (3, 2, 300),
    "a run of 4 across rows": (3, 3, 700),
    "several runs across rows": (2, 21, 300),
    "slices across rows": (2, 131, 45),
    "part of a warp": (70, 257),
    "a block": (9, 9001),
}


@every_float
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_every_op_that_has_its_own_kernel(gpu_ops, dtype, shape):
    x = logits(shape, dtype)
    labels, weight = labels_for(x, 1, ignored=0.1), factors(shape[1], compute_type(dtype))
    check_paddle(gpu_ops, x, labels, 1)
    check_onnx(gpu_ops, x, labels.astype("i4"), weight)
    check_training(gpu_ops, x, labels, 1, loss_alone=True)
    check_training(
        gpu_ops,
        x,
        labels,
        1,
        "none",
        label_smoothing=0.125,
        out_grad=factors(labels.shape, weight.dtype),
    )


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("row_bytes", [8, 16, 32, 40, 248, 256, 264, 768, 784, 6144, 6160])
def test_both_sides_of_each_limit(gpu_ops, dtype, row_bytes):
    x = logits((19, max(2, row_bytes // np.dtype(dtype).itemsize)), dtype)
    check_training(gpu_ops, x, labels_for(x), reduction="none", loss_alone=True)


@pytest.mark.parametrize("classes", [3, 21, 131])
def test_special_rows_across_slices(gpu_ops, classes):
    x = np.ascontiguousarray(special_rows(classes, "f4").T)
    check_softmax(gpu_ops, x, 0)
    check_training(gpu_ops, x, labels_for(x, 0, ignored=0.1), 0, "none", loss_alone=True)


@pytest.mark.parametrize("classes", [57_344, 57_352], ids=["fits", "does not"])
def test_the_longest_row_in_shared_memory(gpu_ops, classes):
    x = logits((9, classes))
    check_training(gpu_ops, x, labels_for(x), reduction="none")


@every_float
@pytest.mark.parametrize("classes", [3, 16, 257, 3001])
def test_views_give_the_bits_of_a_dense_array(gpu_ops, dtype, classes):
    x = logits((37, classes), dtype)
    labels = labels_for(x)
    want = gpu_ops.cross_entropy(x, labels, return_grad=True)
    for offset, out_offset in ((1, 0), (0, 3), (2, 5)):
        out = View(np.zeros_like(x), out_offset)
        loss, _ = pylossops.cross_entropy(
            View(x, offset), labels, return_grad=True, out=(None, out)
        )
        assert_same_bits(loss.numpy(), want[0])
        assert_same_bits(out.numpy(), want[1])


@every_float
@pytest.mark.parametrize("classes", [10, 257, 3001])
def test_rows_that_are_aligned_otherwise_than_their_gradients(gpu_ops, dtype, classes):
    x = logits((37, classes), dtype)
    labels, out = labels_for(x), View(np.zeros_like(x), 0, gap=2)
    want = reference.cross_entropy(x, labels, return_grad=True)
    loss, _ = pylossops.cross_entropy(View(x, 0, gap=3), labels, return_grad=True, out=(None, out))
    assert_accurate(loss.numpy(), want[0], bound(x).max())
    assert_accurate(out.numpy(), want[1], bound(x))


@pytest.mark.parametrize("classes", [2, 7, 40, 300, 5000])
def test_rows_that_are_nearly_level(gpu_ops, classes):
    """Their spread allows next to nothing, and their exponentials all err the same way."""
    rows = min(600, 300_000 // classes)
    rng = np.random.default_rng(5)
    x = np.repeat(-(10 ** rng.uniform(-6, 0, (rows, 1))), classes, 1).astype("f4")
    x[np.arange(rows), rng.integers(classes, size=rows)] = 0
    assert_accurate(gpu_ops.softmax(x), reference.softmax(x), bound(x))
    check_training(gpu_ops, x, labels_for(x), reduction="none")
