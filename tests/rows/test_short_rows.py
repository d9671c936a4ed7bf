"""On a CPU, short rows go in blocks, each of which is written during the work on the next."""

import numpy as np
import pytest

from tests.rows.checks import check_family, check_training, fused, special_rows
from tests.support import assert_same_bits, both_precisions, every_float
from tools.accuracy.row_inputs import labels_for, logits

# Both sides of each limit between two loops, for each vector width and precision.
LIMITS = [7, 8, 16, 17, 64, 65, 128, 129, 256, 257, 512, 513]
every_limit = pytest.mark.parametrize("classes", LIMITS)


@every_float
@every_limit
def test_several_blocks_and_a_partial_one(cpu_ops, dtype, classes):
    x = logits((4096 // classes + 37, classes), dtype)
    x[::5, classes // 2] = 30  # confident rows, of which every second is right
    labels = labels_for(x, ignored=0.15)
    labels[::10] = classes // 2
    check_training(cpu_ops, x, labels, reduction="none")
    if dtype == "f4":
        check_family(cpu_ops, x)


@both_precisions
@every_limit
def test_a_maximum_that_several_classes_share(cpu_ops, dtype, classes):
    x = np.full((classes, classes), -40, dtype)
    x[:, 0] = x[np.diag_indices(classes)] = 1
    check_family(cpu_ops, x[:: max(classes // 20, 1)])


@both_precisions
@every_limit
def test_ignored_rows_are_zero_whatever_they_hold(cpu_ops, dtype, classes):
    x = logits((54, classes), dtype)
    labels = labels_for(x)
    labels[::3] = -100
    want = fused(cpu_ops, x, labels, reduction="none")
    x[::3] = special_rows(classes, dtype)
    for got, wanted in zip(fused(cpu_ops, x, labels, reduction="none"), want, strict=True):
        np.testing.assert_array_equal(got, wanted)
        assert not got[::3].any()


@pytest.mark.parametrize("classes", [2, 10, 17, 100, 500])
def test_the_labels_gradient_where_the_others_scale_underflows(cpu_ops, classes):
    x = np.zeros((40, classes), "f4")
    labels = labels_for(x)
    out_grad = np.resize(np.float32([1, 3e-38]), len(x))
    grad = fused(cpu_ops, x, labels, reduction="none", out_grad=out_grad)[1]
    want = out_grad.astype("f8") * (1 / classes - 1)
    assert grad[np.arange(len(x)), labels] == pytest.approx(want, rel=1e-6, abs=0)


@every_limit
def test_a_weight_of_zero_gives_the_same_zeros_beside_a_nan(cpu_ops, classes):
    x = logits((2, classes))
    options = {"weight": np.arange(classes, dtype="f4"), "out_grad": -1.0, "reduction": "none"}
    want = fused(cpu_ops, x, [0, -100], **options)[1]
    x[1] = np.nan
    assert fused(cpu_ops, x, [0, -100], **options)[1].tobytes() == want.tobytes()


@pytest.mark.parametrize("classes", [17, 100])
def test_streamed_softmaxes(cpu_ops, classes):
    x = np.resize(logits((1001, classes)), (3_300_000 // classes, classes))
    x[500:518] = special_rows(classes, "f4")
    for function in (cpu_ops.softmax, cpu_ops.log_softmax):
        want = np.concatenate([function(piece) for piece in np.array_split(x, 4)])
        assert_same_bits(function(x), want)


def test_nan_in_any_one_of_a_few_classes_spoils_its_row(ops):
    for classes in range(2, 18):
        for x in (logits((classes, classes)), np.zeros((classes, classes), "f4")):
            x = np.tile(np.where(np.eye(classes), np.float32("nan"), x), (8, 1))
            labels = (np.arange(len(x)) + 1) % classes
            assert np.isnan(ops.cross_entropy(x, labels, reduction="none")).all()
            assert np.isnan(ops.softmax(x)).all()
