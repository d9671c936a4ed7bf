"""Known answers, special values, and accuracy against mpmath."""

import functools

import ml_dtypes
import mpmath
import numpy as np
import pytest

import pylossops
from pylossops import reference
from tests.oracle import assert_all_expected, assert_exact, assert_expected, check_call, expected_of
from tests.rows.checks import check_family, fused, onnx_pair, paddle_pair
from tests.support import (
    assert_accurate,
    assert_printed,
    assert_same_bits,
    both_precisions,
    each_value,
    every_float,
    every_reduction,
    f32,
    for_each,
    inf,
    nan,
    to_long_double,
)
from tools.accuracy.row_inputs import labels_for, logits

LOG_2, E_30 = 0.693147181, 9.35762297e-14


# Inputs that other libraries got wrong, and special values

KNOWN = {  # logits, target and options; the mean loss and its gradient
    "everything ignored": (np.zeros((2, 3)), [-100, -100], {}, 0, np.zeros((2, 3))),
    "an ignored row": ([[0, 0], [-inf, -inf]], [0, -100], {}, LOG_2, [[-0.5, 0.5], [0, 0]]),
    "0 times -inf": ([[0, -inf, 0]], [[0.5, 0, 0.5]], {}, LOG_2, [[0, 0, 0]]),
    "a mask": ([[0, 1, -inf]], [1], {}, 0.313261688, [[0.268941421, -0.268941421, 0]]),
    "smoothing beside a mask": (
        *([[0, 1, -inf]], [1], {"label_smoothing": 0.1}),
        *(inf, [[0.235608088, -0.202274755, -0.0333333333]]),
    ),
    "the mean's denominator": (
        *(np.zeros((2, 2)), [0, 1], {"weight": [1, 5]}),
        *(LOG_2, [[-1 / 12, 1 / 12], [5 / 12, -5 / 12]]),
    ),
    "the denominator for probabilities": (
        *(np.zeros((2, 2)), [[0.0, 1], [0, 0]], {"weight": [1, 6]}),
        *(3 * LOG_2, [[1.5, -1.5], [0, 0]]),
    ),
    "a confident row": ([[30, 0]], [0], {}, E_30, [[-E_30, E_30]]),
    "a wrong row": ([[0, 500]], [0], {}, 500, [[-1, 1]]),
    "label 255 ignored": ([[0, 0, 0]], np.uint8([255]), {"ignore_index": 255}, 0, [[0, 0, 0]]),
    "a class ignored": ([[0, 0]] * 2, [0, 1], {"ignore_index": 0}, LOG_2, [[0, 0], [0.5, -0.5]]),
    "ignore_index and probabilities": (
        *([[0, 0]], [[0.0, 1.0]], {"ignore_index": 1}),
        *(LOG_2, [[0.5, -0.5]]),
    ),
    "the label is +inf": ([[0, inf, 2]], [1], {}, 0, [[0, 0, 0]]),
    "the probability is on +inf": ([[0, inf, 2]], [[0.0, 1, 0]], {}, 0, [[0, 0, 0]]),
    "another class is +inf": ([[0, inf, 2]], [0], {}, inf, [[-1, 1, 0]]),
    "the label is masked": ([[-inf, 0]], [0], {}, inf, [[-1, 1]]),
    "two +inf": ([[inf, 0, inf]], [0], {}, nan, [[nan] * 3]),
    "only -inf": ([[-inf, -inf]], [0], {}, nan, [[nan] * 2]),
    "one class": ([[7], [inf]], [0, 0], {}, 0, [[0], [0]]),
    "one class, masked": ([[-inf]], [0], {}, nan, [[nan]]),
    "NaN stays in its row": ([[0, nan], [0, 0]], [0, 0], {}, nan, [[nan, nan], [-0.25, 0.25]]),
    "NaN beside +inf": ([[inf, nan]], [0], {}, nan, [[nan, nan]]),
    "NaN with a target of 0": ([[0, nan]], [[1.0, 0]], {}, nan, [[nan, nan]]),
    "a weight of 0 on an infinite loss": (
        *([[-inf, 0], [0, 0]], [0, 1], {"weight": [0, 1]}),
        *(LOG_2, [[0, 0], [0.5, -0.5]]),
    ),
    "a weight of 0 on NaN": (
        *([[nan, 0], [0, 0]], [0, 1], {"weight": [0, 1]}),
        *(nan, [[nan, nan], [0.5, -0.5]]),
    ),
    "a NaN weight of another class": ([[0, 0]], [0], {"weight": [1, nan]}, LOG_2, [[-0.5, 0.5]]),
    "an ignored row beside a NaN weight": (
        *([[0, 0], [0, 0]], [0, -100], {"weight": [nan, 1]}),
        *(nan, [[nan, nan], [0, 0]]),
    ),
    "a weight of 0 on a smoothed mask": (
        *([[0, 0, -inf]], [0], {"weight": [1, 1, 0], "label_smoothing": 0.75}),
        *(0.75 * LOG_2, [[-0.125, 0.125, 0]]),
    ),
    "a weight of 0 on a masked probability": (
        *([[0, 0, -inf]], [[0.5, 0, 0.5]], {"weight": [1, 1, 0]}),
        *(0.5 * LOG_2, [[-0.25, 0.25, 0]]),
    ),
    "weights that sum to 0": ([[0, 1], [nan, 2]], [0, 0], {"weight": [0, 1]}, 0, np.zeros((2, 2))),
    "smoothed weights that sum to 0": (
        *([[0, 1]], [0], {"weight": [0, 1], "label_smoothing": 0.5}),
        *(0, [[0, 0]]),
    ),
}


def test_known_values(ops):
    def check(name):
        x, target, options, loss, grad = KNOWN[name]
        x, soft = f32(x), np.ndim(target) == 2 or "label_smoothing" in options
        exact = np.float64(loss), np.array(grad, "f8")
        expected = expected_of("cross_entropy", x, target, exact=exact, return_grad=True, **options)
        for each in (ops, reference):
            for pair in [fused] if soft else [fused, onnx_pair]:
                got = tuple(map(f32, pair(each, x, target, **options)))
                assert_all_expected(got, "cross_entropy", expected)
            assert_expected(f32(each.cross_entropy(x, target, **options)), expected[0])

    for_each(KNOWN, check)


def test_a_row_whose_spread_overflows(ops):
    for each in (ops, reference):
        assert_accurate(each.cross_entropy([[1e308, -1e308]], [[0.5, 0.5]]), np.float64(1e308))


def test_a_subnormal_label_over_a_small_probability(ops):
    q, p = f32([[2.0**-130, 1]]), f32([[2.0**-40, 1]])
    grad = ops.cross_entropy_with_softmax_grad(q, p, 1, soft_label=True, use_softmax=False)
    assert_accurate(grad, np.array([[-(2.0**-90), -1]]))


def test_a_nan_probability_beside_the_label(ops):
    for each in (ops, reference):
        grad = each.cross_entropy_with_softmax_grad([0], f32([[0.5, nan, 0]]), 1, use_softmax=False)
        assert_accurate(f32(grad), np.array([[-2, nan, 0]]))


@each_value
@every_float
def test_special_rows_of_softmax(ops, dtype):
    x = [[0, inf, 2], [-inf, inf, -inf], [3, -inf, 3], [inf, 0, inf], [-inf] * 3, [0, 1, nan]]
    p = [[0, 1, 0], [0, 1, 0], [0.5, 0, 0.5], *[[nan] * 3] * 3]
    log_p = [[-inf, 0, -inf], [-inf, 0, -inf], [-np.log(2), -inf, -np.log(2)], *[[nan] * 3] * 3]
    for each in (ops, reference):
        assert_accurate(each.softmax(np.array(x, dtype)), np.array(p))
        assert_accurate(each.log_softmax(np.array(x, dtype)), np.array(log_p))


@each_value
@every_reduction
@pytest.mark.parametrize("smoothing", [0, 0.25])
def test_ignored_rows_are_zero_whatever_they_hold(ops, reduction, smoothing):
    x, labels = f32([[nan, 0], [inf, inf], [-inf, -inf], [1, 2]]), np.full(4, -100)
    options = {"weight": [nan, inf], "reduction": reduction, "out_grad": nan}
    results = [
        *fused(ops, x, labels, label_smoothing=smoothing, **options),
        *onnx_pair(ops, x, labels, **options),
        *paddle_pair(ops, x, labels, nan),
        *paddle_pair(ops, x, labels, inf, use_softmax=False),
    ]
    assert [np.count_nonzero(each) for each in results] == [0] * 8


def test_paddles_soft_labels_are_neither_checked_nor_ignored(ops):
    x, label = f32([[0, 0, -inf]] * 3), [[2, 5, 0], [-100, 0, 0], [0, 0, 0]]
    loss, grad = paddle_pair(ops, x, label, soft_label=True)
    assert_printed(loss, [[7 * LOG_2], [-100 * LOG_2], [0]])
    assert_printed(grad, [[1.5, -1.5, 0], [50, -50, 0], [0, 0, 0]])


def test_probabilities_in_place_of_logits(ops):
    p = f32([[0.5, 0, 0.25], [0, 1, 0]])
    copy, _ = ops.cross_entropy_with_softmax(p, [0, 1], use_softmax=False)
    assert_same_bits(copy, p)
    assert not np.shares_memory(copy, p)
    loss, grad = paddle_pair(ops, p, [2, 0], use_softmax=False)
    assert_printed(loss, [[2 * LOG_2], [inf]])
    assert_printed(grad, [[0, 0, -4], [-inf, 0, 0]])
    loss, grad = paddle_pair(ops, p, [[1, 0, 2], [0, 1, 0]], soft_label=True, use_softmax=False)
    assert_printed(loss, [[5 * LOG_2], [0]])
    assert_printed(grad, [[-2, 0, -8], [0, -1, 0]])


@pytest.mark.large_memory
def test_more_than_2_to_the_31_elements():
    x = np.zeros((16385, 131072), "f2")
    x[-1, 5] = 100
    loss, grad = fused(pylossops, x, np.full(16385, 5), reduction="none", out=(None, x))
    assert_accurate(loss, np.append(np.full(16384, np.log(131072)), 0))
    ordinary = 2.0**-17 - (np.arange(131072) == 5)
    assert_accurate(grad[[0, 8192, -2, -1]], np.array([*[ordinary] * 3, np.zeros(131072)]))


# Against mpmath


def exact_row(row):
    """p, log(p) and p - 1."""
    row = [mpmath.mpf(value) for value in row]
    top = max(row)
    terms = [mpmath.exp(value - top) if value - top > -1e4 else mpmath.mpf(0) for value in row]
    others = mpmath.fsum(term for i, term in enumerate(terms) if i != row.index(top))
    log_p = [value - top - mpmath.log1p(others) for value in row]
    p = [term / (1 + others) for term in terms]
    less_1 = [mpmath.expm1(value) if value > -1e4 else mpmath.mpf(-1) for value in log_p]
    return [[to_long_double(value) for value in each] for each in (p, log_p, less_1)]


@functools.cache
def extreme_rows(dtype):
    rng = np.random.default_rng(6)
    top = float(ml_dtypes.finfo(dtype).max)
    gaps = np.concatenate([rng.uniform(0, 100, 24), rng.uniform(100, 760, 8)])
    confident = rng.normal(0, 1, (32, 6)) + gaps[:, None] * (np.arange(6) == 0)
    sizes = top ** rng.uniform(-1, 0.9, (16, 1))
    shifted = rng.normal(0, 2, (8, 6)) + np.geomspace(10, 6e4, 8)[:, None] * np.resize(
        [1, -1], (8, 1)
    )
    ends = top * np.array([[1] * 6, [-1] * 6, [1, -1, 0, 0, 0, 0], [0.4, -0.4, 0, 0, 0, 0.39]])
    x = np.concatenate([confident, sizes * rng.normal(0, 0.5, (16, 6)), shifted, ends]).astype(
        dtype
    )
    return x, np.array([exact_row(row) for row in x.astype("f8").tolist()]).transpose(1, 0, 2)


def check_extreme_rows(ops, dtype, classes, order):
    """The six classes that count lie among masked ones."""
    few, exact = extreme_rows(dtype)
    columns = np.roll(np.linspace(0, classes - 1, 6).astype(int), 3)
    x = np.full((len(few), classes), -inf, dtype, order)
    p, log_p = np.zeros(x.shape, np.longdouble), np.full(x.shape, -inf, np.longdouble)
    x[:, columns], p[:, columns], log_p[:, columns] = few, exact[0], exact[1]

    def check(name, exact, *args, **options):
        assert_exact(getattr(ops, name)(x, *args, **options), exact, name, x, *args, **options)

    check("softmax", p)
    check("log_softmax", log_p)
    for label in (0, 1):
        labels, loss, grad = np.full(len(x), columns[label]), -exact[1][:, label], p.copy()
        grad[:, columns[label]] = exact[2][:, label]
        check("cross_entropy", (loss, grad), labels, reduction="none", return_grad=True)
        check("cross_entropy_with_softmax", (p, loss[:, None]), labels)
        check("softmax_cross_entropy_loss", loss, labels, reduction="none")


@every_float
@pytest.mark.parametrize(("classes", "order"), [(6, "C"), (100, "C"), (1100, "C"), (40, "F")])
def test_confident_and_extreme_rows(ops, dtype, classes, order):
    check_extreme_rows(ops, dtype, classes, order)


def test_reference_against_mpmath():
    check_extreme_rows(reference, np.dtype("f8"), 9, "C")


@both_precisions
@pytest.mark.parametrize("classes", [5, 1100])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_common_offset_does_not_cancel(ops, dtype, classes, axis):
    shape = (classes, 17) if axis == 0 else (17, classes)
    check_family(ops, logits(shape, dtype, deviation=0.5) + dtype.type(1e4), axis)


@both_precisions
def test_slight_smoothing_does_not_cancel(ops, dtype):
    x, smoothing = np.array([[30, 0, 1]], dtype), float(dtype.type(1e-7))
    log_p = np.array(exact_row([30, 0, 1])[1])
    want = -(1 - np.longdouble(smoothing)) * log_p[0] - smoothing * log_p.mean()
    for each in (ops, reference):
        loss = dtype.type(each.cross_entropy(x, [0], label_smoothing=smoothing))
        assert_exact(loss, want, "cross_entropy", x, [0], label_smoothing=smoothing)


@both_precisions
@pytest.mark.parametrize(("shape", "axis"), [((1, 300_001), 1), ((30_001, 3), 0)])
def test_long_rows_do_not_drift(ops, dtype, shape, axis):
    x = np.zeros(shape, dtype)
    np.moveaxis(x, axis, 0)[7] = 0.125
    p = to_long_double(1 / (shape[axis] - 1 + mpmath.exp(0.125)))
    assert_accurate(ops.softmax(x, axis).take(0, axis), np.full(shape[1 - axis], p), 8.25)


@both_precisions
def test_long_sums_do_not_drift(ops, dtype):
    x = np.broadcast_to(np.array([0.25, 0, 0.125], dtype), (200_001, 3))
    labels, want = np.ones(len(x), "u1"), -exact_row([0.25, 0, 0.125])[1][1]
    assert_accurate(ops.cross_entropy(x, labels, weight=[1, 0.1, 1]), want, 8.5)
    assert_accurate(ops.cross_entropy(x, labels, reduction="sum"), want * len(x), 8.5)


@both_precisions
def test_mean_does_not_overflow_on_the_way(ops, dtype):
    x, labels = np.zeros((5000, 2), dtype), np.zeros(5000, int)
    x[:, 1] = np.finfo(dtype).max * 0.9
    assert_accurate(ops.cross_entropy(x, labels), x[0, 1])
    assert ops.cross_entropy(x, labels, reduction="sum") == inf


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("classes", [2, 200, 40_000])
def test_a_spread_that_overflows_still_gives_a_finite_loss(ops, dtype, classes):
    top = float(np.finfo(dtype).max) * 0.9
    x = np.repeat(np.array([[top, -top]], dtype), classes // 2, axis=1)
    top = float(x[0, 0])
    assert_accurate(ops.cross_entropy(x, [0], label_smoothing=0.125), top / 8)
    weight = np.full(classes, 0.25)
    assert_accurate(ops.cross_entropy(x, [classes - 1], weight=weight, reduction="sum"), top / 2)


def test_an_infinite_upstream_gradient_keeps_its_signs(ops):
    _, grad = ops.cross_entropy(f32([[0, 1]]), [0], return_grad=True, out_grad=inf)
    assert grad.tolist() == [[-inf, inf]]


def test_nan_in_any_one_of_a_few_classes_spoils_its_row(ops):
    for classes in range(2, 18):
        for x in (logits((classes, classes)), np.zeros((classes, classes), "f4")):
            x = np.tile(np.where(np.eye(classes), np.float32("nan"), x), (8, 1))
            labels = (np.arange(len(x)) + 1) % classes
            assert np.isnan(ops.cross_entropy(x, labels, reduction="none")).all()
            assert np.isnan(ops.softmax(x)).all()


@both_precisions
def test_a_maximum_that_several_classes_share(cpu_ops, dtype):
    for classes in (7, 8, 16, 17, 64, 65, 129, 257, 513):
        x = np.full((classes, classes), -40, dtype)
        x[:, 0] = x[np.diag_indices(classes)] = 1
        check_family(cpu_ops, x[:: max(classes // 20, 1)])


def test_nearly_level_rows_whose_roundings_all_agree(ops):
    for classes in (29, 48, 112, 128, 512, 600):
        rng = np.random.default_rng(0)
        x = np.repeat(-rng.uniform(0, 0.4, (1, 100)), classes, 0).astype("f4")
        x[0], x[-1] = 0, -rng.uniform(0, 0.5, 100)
        x[1:-1, 0], x[-1, 0] = -0.11392486, -0.41519672
        check_call(ops, "softmax", x, 0)
        check_call(ops, "softmax", x.T.copy())


def test_the_labels_gradient_where_the_others_scale_underflows_or_overflows(ops):
    for classes in (2, 3, 10, 16, 17, 100, 500, 4100, 100_000):
        x = np.zeros((40 if classes < 5000 else 2, classes), "f4")
        labels, out_grad = labels_for(x), np.resize(f32([1, 3e-38]), len(x))
        grad = fused(ops, x, labels, reduction="none", out_grad=out_grad)[1]
        want = out_grad.astype("f8") * (1 / classes - 1)
        assert grad[np.arange(len(x)), labels] == pytest.approx(want, rel=1e-6, abs=0)
        x = np.tile(np.pad(f32([20, 0]), (0, classes - 2), constant_values=-100), (4, 1))
        options = {"weight": np.full(classes, 1e20), "out_grad": f32([1e20, 0, 1, 1e-20])}
        grad = fused(ops, x, np.zeros(4, int), reduction="none", **options)[1]
        assert grad[:, 0] == pytest.approx(-np.exp(-20) * np.array([1e40, 0, 1e20, 1]), rel=1e-5)
