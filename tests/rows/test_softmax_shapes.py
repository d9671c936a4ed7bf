"""Shapes, layouts and thread counts that reach each path of the softmax kernels."""

import sys

import numpy as np
import pytest

import pylossops
from pylossops import reference
from tests.cuda.plans import across, along, reaching, tiled
from tests.oracle import (
    assert_all_expected,
    check_call,
    expected_of,
)
from tests.rows.checks import check_family, check_training, every_reduction, fused, special_rows
from tests.rows.placements import PLACEMENTS, with_results_in
from tests.support import (
    LAYOUTS,
    assert_same_bits,
    both_precisions,
    every_float,
    every_layout,
    run_python,
)
from tools.accuracy.row_inputs import labels_for, logits


def check(ops, x, axis=-1, everything=False):
    """All of the family for float32. The other dtypes differ from it mainly in loads and stores."""
    if everything or x.dtype == "f4":
        check_family(ops, x, axis)
    else:
        check_training(ops, x, labels_for(x, axis, ignored=0.15), axis, "none")


@every_float
def test_few_classes(ops, dtype):
    for classes in range(1, 71):
        check(ops, logits((19, classes), dtype), everything=classes in (1, 2, 9, 16, 33, 70))


@every_float
@pytest.mark.parametrize("classes", [127, 128, 129, 255, 256, 257, 1000, 1025, 4099])
def test_many_classes(ops, dtype, classes):
    check(ops, logits((5, classes), dtype), everything=classes % 2)


@every_float
def test_long_rows(ops, dtype):
    check(ops, logits((2, 50257), dtype))


def test_a_row_that_is_split_over_threads(ops):
    check_family(ops, logits((1, 300_001)))


@pytest.mark.parametrize("rise", [0.3, 0.5, 0.7, 1.1])
def test_a_split_row_whose_every_part_has_a_new_maximum(cpu_ops, rise):
    """Merged one after another, the parts would repeat one rounding error a hundred times."""
    x = np.repeat(np.arange(128, dtype="f4") * np.float32(rise / 128), 2**14)
    check_call(cpu_ops, "softmax", x)


@every_float
def test_two_rows_that_are_split_over_threads(ops, dtype):
    x = logits((2, 300_001), dtype)
    check_training(ops, x, np.array([300_000, 7]))


@both_precisions
@pytest.mark.parametrize("classes", [3, 10, 40])
def test_row_counts(ops, dtype, classes):
    for rows in (1, 2, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 257, 1025):
        check(ops, logits((rows, classes), dtype))


@every_float
@pytest.mark.parametrize("inner", [1, 3, 16, 100])
@pytest.mark.parametrize(("outer", "classes"), [(3, 2), (3, 21), (1, 3000)])
def test_class_axis_not_last(ops, dtype, outer, classes, inner):
    check(ops, logits((outer, classes, inner), dtype), 1, everything=classes == 21)


@pytest.mark.parametrize("shape", [(7,), (4, 5), (2, 3, 4), (2, 1, 3, 2, 5)], ids=str)
def test_every_axis(ops, shape):
    for axis in range(-len(shape), len(shape)):
        check_family(ops, logits(shape), axis)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(("shape", "axis"), [((2, 20_011), 1), ((1500, 17), 0)])
def test_sorted_and_widely_spread_rows(ops, direction, shape, axis):
    # On the way up, the maximum so far changes at every step.
    check_family(ops, direction * np.sort(logits(shape, deviation=20), axis), axis)


def test_transposed_and_broadcast_logits(ops):
    x = logits((4, 5, 6, 7))
    for view in (x.transpose(2, 0, 3, 1), np.broadcast_to(x[:1, :, :1], x.shape)):
        for axis in range(4):
            check_family(ops, view, axis)


@every_reduction
@pytest.mark.parametrize(("shape", "axis"), [((0, 3), 1), ((2, 3, 0), 1), ((3, 0), 0)])
def test_no_rows(ops, reduction, shape, axis):
    x = np.zeros(shape, "f4")
    labels = labels_for(x, axis)
    for target in (labels, x):
        loss, grad = fused(ops, x, target, axis=axis, reduction=reduction)
        assert_same_bits(loss, np.zeros(labels.shape if reduction == "none" else (), "f4"))
        assert_same_bits(grad, x)
    check_family(ops, x, axis)


# Special values in each part of a row


@every_float
@pytest.mark.parametrize(("classes", "axis"), [(10, 1), (70, 1), (4099, 1), (10, 0), (3000, 0)])
def test_special_values_anywhere_in_a_row(ops, dtype, classes, axis):
    x = special_rows(classes, dtype)
    likeliest = x.astype("f8").argmax(1)
    x = np.ascontiguousarray(np.moveaxis(x, 1, axis))
    check(ops, x, axis, everything=classes < 100)
    check_training(ops, x, likeliest, axis, "none", loss_alone=True)


def test_special_values_in_a_row_that_is_split(ops):
    rows = special_rows(300_001, "f4")
    for x in rows.reshape(9, 2, -1):
        check_training(ops, x, x.argmax(1), reduction="none")


# Layouts and out=


@every_layout
@pytest.mark.parametrize("place", PLACEMENTS.values(), ids=PLACEMENTS)
def test_layouts(ops, layout, place):
    for shape, dtype, axis in [((35, 10), "f4", 1), ((3, 1100), "f2", 1), ((2, 5, 19), "f8", 1)]:
        check_family(place(layout, ops), logits(shape, dtype), axis)


@every_float
@pytest.mark.parametrize(
    ("shape", "axis"), [((700, 10), 1), ((9, 1025), 1), ((1, 300_001), 1), ((2, 300, 40), 1)]
)
def test_gradient_over_the_logits(ops, dtype, shape, axis):
    x = logits(shape, dtype)
    in_place = with_results_in(LAYOUTS["dense"], ops, over_the_input=True)
    check_training(in_place, x, labels_for(x, axis, ignored=0.1), axis)


@every_float
def test_nothing_is_written_beside_the_result(ops, dtype):
    for classes in (1, 3, 10, 17, 65, 257):
        x = logits((19, classes), dtype)
        guarded = np.full(x.size + 2, 7, dtype)
        out = guarded[1:-1].reshape(x.shape)
        ops.softmax(x, out=out)
        ops.softmax(x, 0, out=out)
        fused(ops, x, labels_for(x), out=(None, out))
        assert guarded[0] == guarded[-1] == 7


@pytest.mark.parametrize("classes", [70, 5000])
def test_a_team_reads_its_labels_logit_before_overwriting_it(gpu_ops, classes):
    x = logits((16, classes))
    options = {
        "target": np.linspace(0, classes - 1, 16).astype(int),
        "reduction": "none",
        "return_grad": True,
    }
    with reaching(gpu_ops, along(team=4 if classes == 70 else 128)) as ops:
        want = ops.cross_entropy(x, **options)
    for other_launches in range(3):  # the emulator's order of threads changes with each launch
        on_gpu = pylossops.cuda.to_device(x)
        for _ in range(other_launches):
            gpu_ops.relu(on_gpu)
        results = gpu_ops.cross_entropy(on_gpu, out=(None, on_gpu), **options)
        for got, wanted in zip(results, want, strict=True):
            assert_same_bits(got.numpy(), wanted)


@pytest.mark.parametrize("over", ["target", "out_grad"])
def test_the_loss_of_a_split_row_over_what_every_part_reads(ops, over):
    x = logits((2, 70_000))
    given = {"target": np.float32([69_999, 40_000]), "out_grad": np.float32([2, 3])}
    want = ops.cross_entropy(x, reduction="none", return_grad=True, **given)
    if ops.device:  # or the loss would go to a copy
        given = {name: pylossops.cuda.to_device(each) for name, each in given.items()}
    _, grad = ops.cross_entropy(
        x, reduction="none", return_grad=True, out=(given[over], None), **given
    )
    assert_same_bits(given[over].numpy() if ops.device else given[over], want[0])
    assert_same_bits(grad, want[1])


def test_results_over_other_inputs(ops):
    x = logits((40, 33), "f8")
    q, shifted = reference.softmax(x[::-1]), np.concatenate([x, x[:1]])
    want = fused(ops, x, q)[1]
    assert_same_bits(fused(ops, shifted[:-1], q, out=(None, shifted[1:]))[1], want)
    assert_same_bits(fused(ops, x, q, out=(None, q))[1], want)
    y = ops.softmax(x)
    want = ops.softmax_grad(y, x)
    assert_same_bits(ops.softmax_grad(y, x, out=x), want)


# Threads and memory


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((20_001, 10), 1), ((201, 1000), 1), ((2, 300_001), 1), ((2, 21, 5001), 1), ((3000, 70), 0)],
)
@both_precisions
def test_same_bits_at_any_thread_count(cpu_ops, dtype, shape, axis):
    ops, x = cpu_ops, logits(shape, dtype)
    labels, weight = labels_for(x, axis, ignored=0.1), np.linspace(0.5, 2, shape[axis])

    def results(threads):
        pylossops.set_num_threads(threads)
        y, log_y = ops.softmax(x, axis), ops.log_softmax(x, axis)
        return [
            *(y, log_y, ops.softmax_grad(y, x, axis), ops.log_softmax_grad(log_y, x, axis)),
            *ops.cross_entropy_with_softmax(x, y, soft_label=True, axis=axis),
            ops.softmax_cross_entropy_loss(np.moveaxis(x, axis, 1), labels, weight, "sum", -100),
            *fused(ops, x, labels, axis=axis),
            *fused(ops, x, labels, axis=axis, weight=weight, label_smoothing=0.1),
            *fused(ops, x, y, axis=axis),
        ]

    for pair in zip(results(1), results(3), strict=True):
        assert_same_bits(*pair)


@pytest.mark.measures_memory
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("shape", [(2000, 4000), (16, 500_000), (16, 500, 1000)], ids=str)
def test_scratch_memory_does_not_grow_with_rows_times_classes(shape):
    run_python(
        f"""
        import numpy as np, pylossops
        def peak_kb():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        shape = {shape}
        dense, awkward = np.ones(shape, "f4"), np.ones(shape[::-1], ">f2").T
        labels, q = np.ones(np.delete(shape, 1), "i2"), np.full(shape, 1 / shape[1])
        options = dict(axis=1, weight=np.ones(shape[1], "f4"), label_smoothing=0.1)
        open("/proc/self/clear_refs", "w").write("5")
        before = peak_kb()
        for x in (dense, awkward):
            for target in (labels, q):
                pylossops.cross_entropy(x, target, **options)
                pylossops.cross_entropy(x, target, return_grad=True, out=(None, x), **options)
            pylossops.softmax_cross_entropy_loss(x, labels)
            pylossops.softmax_grad(pylossops.softmax(x, 1, out=x), 2.0, 1, out=x)
        assert peak_kb() - before < 4 * 1024, peak_kb() - before  # half a byte for each logit
        """,
        PYLOSSOPS_NUM_THREADS="2",
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("classes", [17, 100, 513, 1000, 20_011])
def test_large_results_are_streamed_with_the_same_bits(cpu_ops, dtype, classes):
    rng = np.random.default_rng(7)
    x = rng.standard_normal((3_300_000 // classes, classes)).astype(dtype)
    labels = np.where(rng.random(len(x)) < 0.2, -100, rng.integers(0, classes, len(x)))
    options = {"reduction": "none", "return_grad": True}
    pieces = zip(np.array_split(x, 4), np.array_split(labels, 4), strict=True)
    want = np.concatenate([cpu_ops.cross_entropy(*piece, **options)[1] for piece in pieces])
    for out in (None, np.empty(x.size + 1, dtype)[1:].reshape(x.shape), x):
        assert_same_bits(cpu_ops.cross_entropy(x, labels, out=(None, out), **options)[1], want)


@every_float
def test_every_team_size(ops, dtype):
    """On a GPU these take from one thread to a whole block a row, packed and not."""
    rng = np.random.default_rng(8)
    packed = [along(team=teams) for teams in (range(4, 32), 32, range(64, 513))]
    others = tiled(), across(), along(packed=False, team=range(64, 513)), along(parts=2)
    with reaching(ops, *packed, *others) as planned:
        for classes in (2, 5, 30, 67, 259, 1021, 1501, 2301, 9001, 20_011):
            x = rng.standard_normal((3, classes)).astype(dtype)
            labels = rng.integers(0, classes, 3)
            expected = expected_of("cross_entropy", x, labels, return_grad=True)
            for laid_out in (x.copy("F"), x):
                got = planned.cross_entropy(
                    laid_out, labels, return_grad=True, out=(None, laid_out)
                )
                assert_all_expected(got, "cross_entropy", expected)


@pytest.mark.parametrize("classes", [3, 12, 13, 31, 32, 45, 512, 513])
def test_special_rows_change_no_bit_of_their_neighbours(ops, classes):
    x = logits((70, classes))
    labels = labels_for(x, ignored=0.1)
    want = fused(ops, x, labels, reduction="none")
    special = special_rows(classes, "f4")
    x[1:70:4] = special
    got = fused(ops, x, labels, reduction="none")
    for result, wanted in zip(got, want, strict=True):
        assert_same_bits(result[::2], wanted[::2])
    check_training(ops, x, labels, reduction="none", loss_alone=True)


@pytest.mark.parametrize("classes", [29, 48, 112, 128, 512, 600])
def test_nearly_level_rows_whose_roundings_all_agree(ops, classes):
    rng = np.random.default_rng(0)
    x = np.repeat(-rng.uniform(0, 0.4, (1, 100)), classes, 0).astype("f4")
    x[0], x[-1] = 0, -rng.uniform(0, 0.5, 100)
    x[1:-1, 0], x[-1, 0] = -0.11392486, -0.41519672
    for rows, axis in ((x, 0), (x.T.copy(), 1)):
        check_call(ops, "softmax", rows, axis)


def test_the_labels_gradient_outlives_the_others(ops):
    tiny = fused(ops, np.zeros((1, 100_000), "f4"), [0], out_grad=1e-33)[1]
    assert tiny[0, 0] == pytest.approx(-9.9999e-34, rel=1e-6, abs=0)
    options = {"weight": np.float32([1e20, 1]), "out_grad": 1e20, "reduction": "sum"}
    huge = fused(ops, np.float32([[20, 0]]), [0], **options)[1]
    assert huge[0, 0] == pytest.approx(-1e40 * np.exp(-20), rel=1e-5)
