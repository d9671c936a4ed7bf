"""The class-parallel kernels on every back end, with threads for ranks."""

import numpy as np
import pytest

from pylossops import cuda, distributed, reference
from tests.distributed.ranks import faults
from tests.distributed.ranks.scenarios import SCENARIOS
from tests.distributed.ranks.sharded import (
    MULTI,
    SINGLE,
    Sharded,
    check_every_op,
    check_fused,
    check_multi_label,
    check_single_label,
    many_labels_for,
)
from tests.distributed.ranks.teams import ThreadTeam
from tests.rows.checks import check_training, fused, special_rows
from tests.rows.training_checks import SHARDED_FORMS, check
from tests.support import (
    LAYOUTS,
    REDUCTIONS,
    assert_accurate,
    assert_printed,
    assert_same_at_any_thread_count,
    assert_same_bits,
    both_precisions,
    each_value,
    every_float,
    f32,
    inf,
    nan,
)
from tools.accuracy.row_inputs import factors, labels_for, logits, probabilities_for, sample_weights


@pytest.fixture
def over(ops):
    """over(3), or over([5, 0, 2]) for given widths, stands for `ops` on that many ranks."""

    def sharded(ranks, **options):
        widths = None if isinstance(ranks, int) else ranks
        team = ThreadTeam(len(widths) if widths else ranks, ops.device)
        distributed.register_ring(team.group)
        return Sharded(team, widths, **options)

    yield sharded
    distributed.unregister_ring()


@each_value
@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(over, name):
    scenario, sizes = SCENARIOS[name]
    scenario(over(3 if 3 in sizes else 2).team)


@every_float
def test_one_process_needs_no_ring(ops, dtype):
    for shape in [(7,), (19, 1), (19, 10), (2, 3, 70), (3, 1025)]:
        x = logits(shape, dtype)
        check_single_label(ops, x, labels_for(x, ignored=0.15))
        check_multi_label(ops, x, many_labels_for(x, 3))


@every_float
def test_short_and_long_rows(over, dtype):
    for width in (1, 3, 16, 33, 128, 129, 1025) if dtype == "f4" else (5, 300):
        check_every_op(over(2), logits((19 if width < 200 else 4, 2 * width), dtype))


def test_each_kind_of_kernel(over):
    for width in (3, 67, 2051):
        x = logits((3, 2 * width))
        check_training(over(2), x, labels_for(x), label_smoothing=0.1)
        check_multi_label(over(2), x, many_labels_for(x, 2))


def test_row_counts(over):
    for shape in [(12,), (1, 12), (17, 12), (1025, 12), (2, 1, 3, 2, 12)]:
        check_every_op(over(2), logits(shape))


def test_few_very_long_rows(over):
    x = logits((1, 600_002))
    options = {"weight": factors(x.size, "f4"), "label_smoothing": 0.125}
    check_training(over([300_001, 1, 300_000], in_place=True), x, np.array([600_001]), **options)
    check_single_label(over(2), x, np.array([300_001]))


def test_layouts(over):
    for layout in LAYOUTS.values():
        ops = over(2, place=lambda array, rank, layout=layout: layout(array))
        check_every_op(ops, logits((3, 6, 10)))
    check_every_op(over(2, place=lambda array, rank: array.copy("F")), logits((20, 600), "f2"))


@each_value
@every_float
def test_in_place(over, dtype):
    for shape in [(35, 10), (3, 1100)]:
        check_every_op(over(2, in_place=True), logits(shape, dtype))


def test_integer_logits_count_as_float64(over):
    x, labels = np.arange(-6, 6).reshape(2, 6), np.array([5, 0])
    ops = over(2, place=lambda array, rank: array.astype("f8") if rank else array)
    check_training(ops, x, labels)


@both_precisions
@pytest.mark.parametrize("direction", [1, -1])
def test_64_ranks_with_sorted_maxima(over, dtype, direction):
    # A small spread leaves a tight bound, and on the way up each rank rescales all before it.
    x = direction * np.sort(logits((3, 64 * 5), dtype, deviation=0.1))
    check_training(over(64), x, labels_for(x), reduction="none", label_smoothing=0.125)


@both_precisions
def test_shards_far_apart(over, dtype):
    for gap in (30, 500, 1e30):
        x = logits((6, 3, 4), dtype) + np.array([gap, 0, -gap], dtype)[:, None]
        x = np.concatenate([x, x[:, ::-1]]).reshape(12, 12)
        check_training(over(3), x, np.arange(12), reduction="none")
        check_single_label(over(3), x, np.arange(12))


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("differ_in", ["width", "layout"])
def test_same_loss_bits_whatever_the_shard(over, differ_in, reduction):
    """Each rank takes another path through the kernels. `Sharded` compares their bits."""
    orders = "CCCC" if differ_in == "width" else "CFCF"
    for widths in [[300, 200, 17, 0]] if differ_in == "width" else [[5, 5], [300, 300]]:
        ops = over(widths, place=lambda array, rank: array.copy(orders[rank]))
        for rows in range(3, 11):  # a sum in another order often has the same bits by chance
            x = logits((rows, 13, sum(widths)))
            options = {"weight": factors(x.shape[-1], "f4"), "reduction": reduction}
            ops.cross_entropy(x, labels_for(x), label_smoothing=0.1, **options)


def test_a_confident_row_keeps_its_loss(over):
    loss, grad = fused(over(2), f32([[0, 30]]), np.array([1]))
    assert_printed(loss, 9.35762297e-14)
    assert_printed(grad, [[9.35762297e-14, -9.35762297e-14]])
    x = logits((12, 12), deviation=1) + 30 * np.eye(12, dtype="f4")
    check_training(over(3), x, np.arange(12), reduction="none")
    check_single_label(over(3), x, np.arange(12))
    check_multi_label(over(3), x, np.arange(12)[:, None])


def test_equal_maxima_on_several_ranks(over):
    check_every_op(over(4), np.tile(logits((5, 3)), 4))


@both_precisions
@pytest.mark.parametrize("classes", [12, 900])
def test_infinities_and_nan_in_any_shard(over, dtype, classes):
    x = special_rows(classes, dtype)
    check_every_op(over(3), x)
    check_training(over([classes - 1, 0, 1]), x, x.argmax(1), reduction="none")
    check_multi_label(over(3), x, x.argmax(1)[:, None])


@pytest.mark.parametrize("scale", [1e-14, 1e14])
def test_smoothing_with_class_weights_of_any_scale(over, scale):
    x, weight = f32([[0, 1, 2, 3]]), scale * f32([1, 2, 3, 4])
    check_training(over(2), x, np.array([1]), weight=weight, label_smoothing=0.125)


def test_zero_weights_remove_masked_classes(over):
    x, weight = f32([[0, 1, -inf, -inf]]), f32([1, 2, 0, 0])
    assert fused(over(2), x, np.array([1]), label_smoothing=0.1)[0] == inf
    check_training(over(2), x, np.array([1]), weight=weight, label_smoothing=0.1)
    check_multi_label(over(2), x, np.array([[1, 3]]), f32([[2, 0]]))


@both_precisions
def test_weights_and_smoothing_under_each_reduction(over, dtype):
    x = logits((9, 150), dtype)
    options = {"weight": factors(150, dtype), "label_smoothing": 0.25, "out_grad": 1.5}
    for reduction in REDUCTIONS:
        for target in (labels_for(x, ignored=0.2), probabilities_for(x)):
            check_training(over([1, 140, 0, 9]), x, target, reduction=reduction, **options)


every_sharded_form = pytest.mark.parametrize("form", SHARDED_FORMS.values(), ids=SHARDED_FORMS)


@each_value
@every_sharded_form
@every_float
def test_a_cap_z_loss_and_sample_weights(over, form, dtype):
    for widths, reduction in zip([[3, 3], [140, 0, 17], [70, 70]], REDUCTIONS, strict=True):
        ops, x = over(widths, in_place=reduction == "sum"), logits((9, sum(widths)), dtype)
        form.check(ops, x, reduction=reduction, out_grad=1.5)
    form.check(ops, x, return_grad=False, out_grad=None)


@every_sharded_form
def test_the_options_with_special_values_in_any_shard(over, form):
    for classes in (12, 420):
        form.check(over(3), special_rows(classes, "f4"), reduction="none", sample_weight=None)


@each_value
@every_sharded_form
def test_the_options_give_the_same_loss_bits_whatever_the_shard(over, form):
    ops = over([140, 70, 5, 140], place=lambda array, rank: array.copy("CCCF"[rank]))
    for rows in range(2, 6):
        form.run(ops, logits((rows, 5, 355)), reduction="mean", return_grad=False, out_grad=None)


def test_the_options_on_a_shard_that_is_split_again(over):
    SHARDED_FORMS["all on labels"].check(over([33_000, 9], in_place=True), logits((2, 33_009)))


def test_a_row_without_sample_weight_is_not_checked_on_any_rank(over):
    x = logits((4, 12))
    labels, q, weight = labels_for(x), probabilities_for(x), sample_weights(4, "f4")
    x[2], labels[2], q[2] = nan, 99, -1
    for target in (labels, q):
        check(over(3), "cross_entropy", x, target, sample_weight=weight, z_loss=0.1)


def test_probabilities_that_lie_in_one_shard_or_none(over):
    q = f32([[0, 0, 1], [0.5, 0.5, 0], [0, 0, 0]])
    check_training(over([1, 1, 1]), logits((3, 3)), q, reduction="none")


def test_one_class_in_all(over):
    check_fused(over([0, 1]), logits((3, 1)))


def test_repeated_multi_labels(over):
    label = np.array([[3, 3, 3, 3], [0, 5, 0, 5], [-100, 2, 2, -100], [-100] * 4])
    for dtype in ("f2", "f4"):
        check_multi_label(over(2), logits((4, 6), dtype), label)


@each_value
@pytest.mark.parametrize("count", [0, 1, 2, 17, 2000])
def test_any_number_of_labels(over, count):
    for ranks, shape in [(1, (5, 12)), (3, (5, 12)), (2, (2, 600))]:
        x = logits(shape)
        check_multi_label(over(ranks), x, many_labels_for(x, count))


def test_ignored_multi_labels_hide_anything(over):
    x, label = f32([[nan, 0, 0, 0], [1, 2, 3, 4]]), np.array([[9, 9], [9, 2]])
    weight = f32([[1, inf], [nan, 2]])
    check_multi_label(over(2), x, label, np.nan_to_num(weight, posinf=1), ignore_index=9)
    ops, options = over(2), {"ignore_index": 9, "sum_multi_label_loss": False}
    p, loss = getattr(ops, MULTI)(x, label, weight, **options)
    grad = getattr(ops, f"{MULTI}_grad")(p, label, weight, f32([[nan, 1], [inf, 1]]), **options)
    assert loss.ravel()[:3].tolist() == [0, 0, 0]
    assert_accurate(grad, [np.zeros(4), 2 * (p[1].astype("f8") - [0, 0, 1, 0])])


def test_label_dtypes(over):
    x = logits((4, 6))
    for dtype in ("u1", "i2", "u8", "f2", "f8", "?"):
        label = np.array([5, 0, 3, 1]).astype(dtype)
        check_single_label(over(2), x, label, ignore_index=None)
        check_multi_label(over(2), x, label[:, None])


@pytest.mark.parametrize("classes", [6, 600])
def test_bad_labels_without_validation(over, classes):
    x = logits((6, classes))
    for label in ([0, classes, -1, 2**40, -100, 4], [0, 1.5, nan, inf, -100, 4]):
        label, bad = np.array(label), [False, True, True, True, False, False]
        many = np.stack([label, np.ones(6, int)], 1)
        loss, grad = fused(over(2), x, label, reduction="none", validate=False)
        assert np.isnan(loss).tolist() == np.isnan(grad).all(1).tolist() == bad
        check_training(over(2), x, label, reduction="none", validate=False)
        check_single_label(over(2), x, label, validate=False)
        check_multi_label(over(2), x, many, validate=False)


def test_gradients_need_no_ring(ops):
    p, label = reference.softmax(logits((5, 12))).astype("f4"), np.array([0, 3, 4, 11, -100])
    many, weight = many_labels_for(p, 2), factors((5, 2), "f4")
    for name, arguments in [(SINGLE, (label, 2.0)), (MULTI, (many, weight, factors((5, 1), "f4")))]:
        whole = getattr(reference, f"{name}_grad")(p, *arguments)
        for rank in range(3):
            place = {"ring_id": 9, "rank": rank, "nranks": 3}
            shard, want = (np.hsplit(each, 3)[rank] for each in (p, whole))
            assert_accurate(getattr(ops, f"{name}_grad")(shard, *arguments, **place), want)
            assert_same_bits(getattr(reference, f"{name}_grad")(shard, *arguments, **place), want)


def test_arrays_that_are_on_a_gpu(gpu_ops):
    with ThreadTeam(2) as team:
        for in_place in (False, True):
            ops = Sharded(team, place=lambda array, rank: cuda.to_device(array), in_place=in_place)
            check_every_op(ops, logits((5, 300), "f2"))
        faults.expect(team, [faults.disagreement(SINGLE, "the kind of device", device="cuda")])


@pytest.mark.parametrize("shape", [(20_001, 10), (201, 1000), (1, 600_002)], ids=str)
def test_same_bits_at_any_thread_count(shape):
    x = logits(shape)
    label, many = labels_for(x), many_labels_for(x, 3)
    with ThreadTeam(2) as team:
        ops = Sharded(team)
        assert_same_at_any_thread_count(
            lambda: (
                *getattr(ops, MULTI)(x, many, many / 7),
                *fused(ops, x, label, label_smoothing=0.1),
            )
        )
