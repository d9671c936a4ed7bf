"""Shapes and layouts that reach each schedule of the ops over rows."""

import itertools

import numpy as np
import pytest

from pylossops import reference
from tests.oracle import Through, assert_exact, check_call, checked
from tests.rows.checks import check_family, check_softmax, check_training, fused, special_rows
from tests.rows.placements import PLACEMENTS
from tests.rows.training_checks import FORMS, MAIN_FORMS, main_forms
from tests.support import (
    assert_same_bits,
    both_precisions,
    cases_of,
    each_value,
    every_float,
    every_layout,
    every_reduction,
    size,
)
from tools.accuracy.row_inputs import labels_for, logits

# Both sides of each limit between two loops, for each vector width and precision.
LIMITS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 33, 64, 65, 128, 129, 256, 257, 512, 513, 1025, 4099]


def check_plain(ops, x, axis=-1):
    """The call that has the most kernels of its own."""
    check_training(ops, x, labels_for(x, axis, ignored=0.15), axis, "none", loss_alone=True)


def check_every_op(ops, x, axis=-1):
    check_family(ops, x, axis)
    for name in size(MAIN_FORMS, FORMS):
        FORMS[name].check(ops, x, axis)


@every_float
def test_every_short_row(ops, dtype):
    for classes in range(1, 71):
        size(check_plain, check_family)(ops, logits((19, classes), dtype))


@every_float
@pytest.mark.parametrize("classes", LIMITS)
def test_class_counts_beside_each_limit(ops, dtype, classes):
    check_every_op(ops, logits((min(35, 10_000 // classes), classes), dtype))


@both_precisions
def test_several_blocks_and_a_partial_one(cpu_ops, dtype):
    for classes in LIMITS[1:-2]:
        x = logits((4096 // classes + 37, classes), dtype)
        x[::5, classes // 2] = 30  # confident rows, of which every second is right
        labels = labels_for(x, ignored=0.15)
        labels[::10] = classes // 2
        check_training(cpu_ops, x, labels, reduction="none")
        check_softmax(cpu_ops, x)


@both_precisions
@pytest.mark.parametrize("classes", [3, 10, 40])
def test_row_counts(ops, dtype, classes):
    for rows in (0, 1, 2, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 257, 1025):
        (check_family if rows in (0, 17, 257) else check_plain)(ops, logits((rows, classes), dtype))


@every_float
@pytest.mark.parametrize(
    "shape",
    [(3, 2, 100), (3, 21, 1), (3, 21, 16), (2, 131, 3), (1, 600, 65), (1, 3000, 3)],
    ids=str,
)
def test_class_axis_not_last(ops, dtype, shape):
    check_every_op(ops, logits(shape, dtype), 1)


@each_value
@pytest.mark.parametrize("shape", [(7,), (4, 5), (2, 1, 3, 2, 5), (2, 3, 0)], ids=str)
def test_every_axis(ops, shape):
    for axis in range(-1, len(shape)):
        if shape[axis]:
            check_every_op(ops, logits(shape), axis)


@every_reduction
def test_no_rows(ops, reduction):
    for form in FORMS.values():
        form.check(ops, np.zeros((0, 3), "f4"), reduction=reduction, out_grad=None)


def test_transposed_and_broadcast_logits(ops):
    x = logits((4, 5, 6, 7))
    for view in (x.transpose(2, 0, 3, 1), np.broadcast_to(x[:1, :, :1], x.shape)):
        for axis in (0, 1, 3):
            check_every_op(ops, view, axis)


@each_value
@every_layout
@cases_of("place", PLACEMENTS)
def test_layouts(ops, layout, place):
    for shape, dtype in [((35, 10), "f4"), ((3, 1100), "f2"), ((2, 5, 19), "f8")]:
        check_every_op(place(layout, ops), logits(shape, dtype), 1)


@every_float
@pytest.mark.parametrize(("classes", "axis"), [(10, 1), (70, 1), (1100, 1), (10, 0), (600, 0)])
def test_special_values_anywhere_in_a_row(ops, dtype, classes, axis):
    x = special_rows(classes, dtype)
    likeliest = x.astype("f8").argmax(1)
    x = np.ascontiguousarray(np.moveaxis(x, 1, axis))
    check_family(ops, x, axis)
    check_softmax(PLACEMENTS["in place"](np.copy, ops), x, axis)
    check_training(ops, x, likeliest, axis, "none", loss_alone=True)


# Long rows. From 128 KB on, a CPU splits few of them among threads, in segments of 64 KB.


@each_value
@pytest.mark.parametrize(
    ("dtype", "classes"),
    [
        ("f2", 50_257),
        ("f4", 32_767),
        ("f4", 32_768),
        ("f4", 49_153),
        ("f8", 16_383),
        ("f8", 16_385),
    ],
)
def test_few_long_rows(ops, dtype, classes):
    check_every_op(ops, logits((1, classes), dtype))


@every_float
def test_two_rows_of_many_parts(ops, dtype):
    check_training(ops, logits((2, size(100_001, 300_001)), dtype), np.array([100_000, 7]))


@each_value
@pytest.mark.parametrize("rise", [0.3, 0.5, 0.7, 1.1])
def test_a_split_row_whose_every_part_has_a_new_maximum(cpu_ops, rise):
    """Merged one after another, the parts would repeat one rounding error a hundred times."""
    x = np.repeat(np.arange(128, dtype="f4") * np.float32(rise / 128), 2**14)
    check_call(cpu_ops, "softmax", x)


def test_a_last_segment_has_a_whole_vector(cpu_ops):
    """Segments of 16384 classes would leave three over."""
    x = np.resize(logits((1001,)), 1029 * 16384 + 3)
    x[-1] = 12
    # The bound of these few elements is that of a short row with the same gaps.
    got, want = cpu_ops.softmax(x)[-2000:], reference.softmax(x)[-2000:]
    assert_exact(got, want, "softmax", x[-2000:])


def repeated(ops, times):
    """Gives each row's results from among that many copies, which must have the same bits."""

    def call(name, x, *targets, weight=None, **options):
        def tiled(value):
            return np.concatenate([value] * times) if isinstance(value, np.ndarray) else value

        options = {key: tiled(value) for key, value in options.items()}
        options |= {} if weight is None else {"weight": weight}
        results = getattr(ops, name)(*map(tiled, (x, *targets)), **options)
        assert all((each[len(x) :] == each[: -len(x)]).all() for each in results)
        return tuple(each[: len(x)] for each in results)

    return Through(call)


@main_forms
@pytest.mark.parametrize(("dtype", "classes"), [("f4", 65_537), ("f8", 32_769)])
def test_many_long_rows(cpu_ops, form, dtype, classes):
    """32 rows are not split among threads, but one of over 256 KB has several segments."""
    form.check(repeated(cpu_ops, 32), logits((1, classes), dtype), reduction="none")


@pytest.mark.parametrize(("shape", "axis"), [((1, 33_000), 1), ((2100, 5), 0)])
def test_sorted_and_widely_spread_rows(ops, shape, axis):
    """On the way up, the maximum so far changes at every step."""
    x = np.sort(logits(shape, deviation=20), axis)
    check_every_op(ops, x, axis)
    check_family(ops, -x, axis)


def test_special_values_in_a_row_that_is_split(ops):
    rows = special_rows(size(57_352, 300_001), "f4")
    for x in rows.reshape(9, 2, -1):
        check_training(ops, x, x.argmax(1), reduction="none")
    for name, row in zip(MAIN_FORMS, itertools.cycle([0, 7, 14, 9, 4, 5])):
        FORMS[name].check(ops, rows[[row, 3]], reduction="none", sample_weight=None)


@both_precisions
@pytest.mark.parametrize("classes", [17, 100, 513, 1000, 20_011])
def test_large_results_are_streamed_with_the_same_bits(cpu_ops, dtype, classes):
    x = np.resize(logits((101, classes), dtype), (3_300_000 // classes, classes))
    x[50:68] = special_rows(classes, dtype)
    labels, pieces = labels_for(x, ignored=0.2), np.array_split(np.arange(len(x)), 4)
    for function in (cpu_ops.softmax, cpu_ops.log_softmax):
        assert_same_bits(function(x), np.concatenate([function(x[at]) for at in pieces]))
    want = np.concatenate([fused(cpu_ops, x[at], labels[at], reduction="sum")[1] for at in pieces])
    for out in (None, np.empty(x.size + 1, dtype)[1:].reshape(x.shape), x):
        assert_same_bits(fused(cpu_ops, x, labels, reduction="sum", out=(None, out))[1], want)


def test_a_large_result_across_rows_is_streamed(cpu_ops):
    x = logits((21, 1000))
    want = np.tile(checked(cpu_ops, "softmax", x, 0), 160)
    assert_same_bits(cpu_ops.softmax(np.tile(x, 160), 0), want)
