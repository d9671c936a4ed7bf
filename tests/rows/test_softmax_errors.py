"""What the softmax functions refuse, and what they do with validate=False."""

import itertools
import re

import numpy as np
import pytest

from pylossops import cuda, reference
from tests.oracle import assert_right
from tests.rows.checks import WITH_LABELS, every_function_with_labels, fused
from tests.support import (
    assert_printed,
    assert_same_bits,
    each_value,
    every_reduction,
    f32,
    inf,
    nan,
    to_host,
)
from tools.accuracy.row_inputs import labels_for, logits, probabilities_for

BAD_LABELS = {
    "3": np.int64(3),
    "-1": np.int8(-1),
    "4294967297": np.int64(2**32 + 1),
    "156": np.uint8(156),  # these three are -100 when they wrap
    "4294967196": np.uint32(2**32 - 100),
    "18446744073709551516": np.uint64(2**64 - 100),
    "1.5": np.float32(1.5),
    "-0.5": np.float16(-0.5),
    "1.0000000001": np.float64(1.0000000001),
    "nan": np.float32(nan),
    "inf": np.float64(inf),
}


def refusal(text, error=ValueError):
    return pytest.raises(error, match=re.escape(text))


def assert_label_refused(ops, name, x, labels, what, ignore_index=-100):
    argument, call = WITH_LABELS[name]
    before = x.copy()
    for out in (None, x):
        with refusal(f"{name}(): {argument} {what}, expected"):
            call(getattr(ops, name), x, labels, out, ignore_index=ignore_index)
        assert_same_bits(x, before)


@every_function_with_labels
def test_bad_label_is_named(ops, name):
    for text, bad in BAD_LABELS.items():
        x, labels = logits((2, 3)), np.array([0, bad], bad.dtype)
        assert_label_refused(ops, name, x, labels, f"is {text} at position (1,)")
    assert_label_refused(ops, name, logits((1, 3)), [-100], "is -100 at position (0,)", None)


@every_function_with_labels
@pytest.mark.parametrize("shape", [(9000, 10), (40, 1000), (2, 100_000), (30, 21, 200)], ids=str)
def test_the_logits_survive_a_bad_last_label(ops, name, shape):
    x = logits(shape)
    labels = labels_for(x, 1)
    labels.flat[-1] = shape[1]
    position = tuple(n - 1 for n in labels.shape)
    assert_label_refused(ops, name, x, labels, f"is {shape[1]} at position {position}")


@each_value
@every_function_with_labels
def test_the_first_bad_label_is_named_in_the_labels_own_shape(ops, name):
    x, labels = logits((70, 3, 300)), np.zeros((300, 70), int).T
    labels[41, 207], labels[42, 3] = 5, 6  # the second is earlier in memory
    assert_label_refused(ops, name, x, labels, "is 5 at position (41, 207)")
    assert_label_refused(ops, name, x, labels[:, None], "is 5 at position (41, 0, 207)")


@each_value
@every_reduction
def test_the_loss_alone_checks_its_labels(ops, reduction):
    with refusal("cross_entropy(): target is 3 at position (0,), expected"):
        ops.cross_entropy(np.zeros((1, 3), "f4"), [3], reduction=reduction)
    with refusal("softmax_cross_entropy_loss(): labels is -100 at position (0,), expected"):
        ops.softmax_cross_entropy_loss(np.zeros((1, 3), "f4"), [-100], reduction=reduction)


BAD_ROWS = {
    "sums to 2,": [1, 1, 0],
    "sums to 1.0625,": [0.5, 0.5, 0.0625],
    "sums to 1 and holds -0.25,": [-0.25, 0.5, 0.75],
    "sums to 0 and holds -0.5,": [-0.5, 0.5, 0],
    "sums to 1.051,": [1.051, 0, 0],
    "holds NaN": [nan, 1, 0],
    "sums to inf,": [inf, 0, 0],
}


@pytest.mark.parametrize(
    ("shape", "at"), [((700, 3), (601,)), ((3, 4099), (1,)), ((5, 21, 40), (3, 33))], ids=str
)
def test_bad_probability_row_is_named_and_the_logits_survive(ops, shape, at):
    x, before = logits(shape), logits(shape)
    for found, row in BAD_ROWS.items():
        q = probabilities_for(x, 1)
        rows = np.moveaxis(q, 1, -1)
        rows[at] = rows[(-1,) * len(at)] = np.pad(row, (shape[1] - 3, 0))
        for options in ({}, {"return_grad": True}, {"return_grad": True, "out": (None, x)}):
            with refusal(f"has a row at position {at} that is not probabilities: it {found}"):
                ops.cross_entropy(x, q, axis=1, **options)
            assert_same_bits(x, before)


def test_probabilities_may_sum_to_less_or_slightly_more(ops):
    q = [[0.5, 0.495], [0.5, 0.549], [0, 0], [1.049, 0], [0.01, 0.02]]
    loss = ops.cross_entropy(np.zeros((5, 2), "f4"), q, reduction="none")
    assert_printed(loss, np.log(2) * np.sum(q, 1))


def test_unvalidated_probabilities_are_taken_as_they_are(ops):
    loss, grad = fused(ops, f32([[0, 0]]), [[2.0, 5.0]], validate=False)
    assert_printed(loss, 7 * np.log(2))
    assert_printed(grad, [[1.5, -1.5]])


@each_value
@pytest.mark.parametrize("bad", [-1, 2**40, -(2**63), 0.5, nan])
@pytest.mark.parametrize("shape", [(35, 10), (3, 4099), (3, 21, 19)], ids=str)
def test_an_unvalidated_bad_label_gives_nan_for_its_row(ops, bad, shape):
    x = logits(shape)
    labels = labels_for(x, 1).astype(type(bad))
    labels.flat[1] = bad
    wrong = (np.arange(labels.size) == 1).reshape(labels.shape)
    row = np.expand_dims(wrong, 1)
    whole_row, weight = np.broadcast_to(row, shape), np.ones(shape[1])
    options = {"reduction": "none", "validate": False}

    got = fused(ops, x, labels, axis=1, weight=weight, **options)
    assert_right(
        got, "cross_entropy", x, labels, axis=1, weight=weight, return_grad=True, **options
    )
    mean, mean_grad = fused(ops, x, labels, axis=1, label_smoothing=0.1, validate=False)
    loss, log_p = ops.softmax_cross_entropy_loss(x, labels, weight, return_log_prob=True, **options)
    p, paddle_loss = ops.cross_entropy_with_softmax(x, labels, axis=1, validate=False)
    for result, where in [
        *zip(got, (wrong, whole_row), strict=True),
        (mean, True),
        (mean_grad, whole_row),
        (loss, wrong),
        (paddle_loss, row),
        (ops.softmax_cross_entropy_loss_grad(log_p, labels, weight, 1.0, **options), whole_row),
        (ops.cross_entropy_with_softmax_grad(labels, p, 1.0, axis=1, validate=False), whole_row),
    ]:
        np.testing.assert_array_equal(np.isnan(result), where)


X, Y = np.zeros((4, 3), "f4"), np.zeros(4, int)
BAD_CALLS = [  # the function, its arguments and options, and how the message goes on
    ("softmax", (X, 5), {}, "axis is 5, expected"),
    ("softmax", (X, -3), {}, "axis is -3, expected"),
    ("softmax", (1.0,), {}, ""),
    ("softmax", (X[:, :0],), {}, ""),
    ("log_softmax", (X, 2), {}, "axis is 2, expected"),
    ("log_softmax", (X[:0], 0), {}, ""),
    ("softmax_grad", (X, X, 2), {}, "axis is 2, expected"),
    ("softmax_grad", (X, Y), {}, "out_grad has shape (4,), expected"),
    ("log_softmax_grad", (X, X[None]), {}, "out_grad has shape (1, 4, 3), expected"),
    ("cross_entropy", (X, Y[:2]), {}, "target has shape (2,), expected"),
    ("cross_entropy", (X, Y[:1]), {}, "target has shape (1,), expected"),
    ("cross_entropy", (X, Y[None]), {}, "target has shape (1, 4), expected"),
    ("cross_entropy", (X, 0), {}, "target has shape (), expected"),
    ("cross_entropy", (X, np.ones((4, 3), int)), {}, "target has a row at position (0,) that"),
    ("cross_entropy", (X[:, 0], [0.0, 1, 1, 0]), {}, "target has a row at position () that"),
    ("cross_entropy", (X[:, :1], np.ones((4, 1))), {}, ""),
    ("cross_entropy", (X[:2, :0], Y[:2]), {}, ""),
    ("cross_entropy", (1.0, 0), {}, ""),
    ("cross_entropy", (X, Y), {"axis": 5}, "axis is 5, expected"),
    ("cross_entropy", (X, Y), {"weight": [1, 2]}, "weight has shape (2,), expected"),
    ("cross_entropy", (X, Y), {"weight": 2.0}, "weight has shape (), expected"),
    ("cross_entropy", (X, Y), {"weight": X[:1]}, "weight has shape (1, 3), expected"),
    ("cross_entropy", (X, Y), {"label_smoothing": 1.5}, "label_smoothing is 1.5, expected"),
    ("cross_entropy", (X, Y), {"label_smoothing": nan}, "label_smoothing is nan, expected"),
    ("cross_entropy", (X, Y), {"reduction": "avg"}, "reduction is 'avg'"),
    ("cross_entropy", (X, Y), {"return_grad": True, "out_grad": Y}, "out_grad has shape (4,)"),
    (
        *("cross_entropy", (X, Y), {"return_grad": True, "reduction": "none", "out_grad": X}),
        "out_grad has shape (4, 3), expected",
    ),
    ("cross_entropy_with_softmax", (X, X), {}, "label has shape (4, 3), expected"),
    ("cross_entropy_with_softmax", (X, Y, True), {}, "label has shape (4,), expected"),
    ("cross_entropy_with_softmax", (X, Y), {"axis": -3}, "axis is -3, expected"),
    ("cross_entropy_with_softmax_grad", (Y[:3], X, 1), {}, "label has shape (3,), expected"),
    ("cross_entropy_with_softmax_grad", (Y, X, Y), {}, "loss_grad has shape (4,), expected"),
    ("cross_entropy_with_softmax_grad", (Y, X, X), {}, "loss_grad has shape (4, 3), expected"),
    ("softmax_cross_entropy_loss", (X[0], 0), {}, ""),
    ("softmax_cross_entropy_loss", (X, X), {}, "labels has shape (4, 3), expected"),
    ("softmax_cross_entropy_loss", (X, Y, [1]), {}, "weights has shape (1,), expected"),
    ("softmax_cross_entropy_loss", (X, Y, None, "avg"), {}, "reduction is 'avg'"),
    ("softmax_cross_entropy_loss_grad", (X[0], 0, None, 1), {}, ""),
    ("softmax_cross_entropy_loss_grad", (X, Y, Y, 1), {}, "weights has shape (4,), expected"),
    ("softmax_cross_entropy_loss_grad", (X, Y, None, Y), {}, "out_grad has shape (4,), expected"),
]


def test_bad_shapes_and_values(ops):
    for (name, arguments, options, text), each in itertools.product(BAD_CALLS, (ops, reference)):
        with refusal(f"{name}(): {text}"):
            getattr(each, name)(*arguments, **options)


def test_bad_types(ops):
    for name, arguments, options, culprit in [
        ("softmax", (X, 1.0), {}, "axis"),
        ("softmax_grad", (X, True), {}, "out_grad"),
        ("cross_entropy", (X, Y), {"ignore_index": 0.5}, "ignore_index"),
        ("cross_entropy_with_softmax", (X, Y), {"out": X.copy()}, "out"),
        ("cross_entropy_with_softmax_grad", (Y, X, True), {}, "loss_grad"),
        ("softmax_cross_entropy_loss_grad", (X, Y, None, False), {}, "out_grad"),
    ]:
        with refusal(f"{name}(): {culprit} ", TypeError):
            getattr(ops, name)(*arguments, **options)


def test_the_loss_of_one_class_written_over_its_logits(ops):
    x = np.float32([[5], [-7]])
    x = cuda.to_device(x) if ops.device else x
    p, loss = ops.cross_entropy_with_softmax(x, [0, 0], out=(None, x))
    assert (to_host(p).tolist(), to_host(loss).tolist()) == ([[1], [1]], [[0], [0]])
