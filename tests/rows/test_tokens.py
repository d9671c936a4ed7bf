"""`token_log_probs` and its gradient."""

import itertools

import mpmath
import numpy as np
import pytest

import pylossops
from pylossops import reference
from tests.oracle import assert_exact, assert_right, check_call
from tests.rows.checks import special_rows
from tests.rows.test_training_accuracy import exact_entropy, log_softmax
from tests.rows.training_checks import WIDTHS
from tests.support import (
    LAYOUTS,
    assert_all_same_bits,
    assert_same_bits,
    both_precisions,
    compute_type,
    each_value,
    every_float,
    f32,
    inf,
    nan,
    to_long_double,
)
from tools.accuracy.hard_rows import confident, spread
from tools.accuracy.row_inputs import factors, labels_for, logits, some_labels

OPTIONS = [{}, {"temperature": 0.7}, {"temperature": 2.5, "softcap": 3.0}]
every_option = pytest.mark.parametrize("options", OPTIONS, ids=["plain", "cold", "capped"])


def upstreams_for(labels, dtype):
    """Each is 0 for some rows, and both for a few."""
    first, second = (factors(labels.shape, compute_type(dtype), seed) for seed in (5, 6))
    first.flat[::3], second.flat[1::2] = 0, 0
    return first, -second


def results(ops, x, labels, upstreams, **options):
    outputs = ops.token_log_probs(x, labels, **options)
    return *outputs, ops.token_log_probs_grad(x, labels, *upstreams, **options)


def check(ops, x, labels, **options):
    check_call(ops, "token_log_probs", x, labels, **options)
    check_call(ops, "token_log_probs_grad", x, labels, *upstreams_for(labels, x.dtype), **options)


def test_known_values(ops):
    for x, label, options, outputs, upstreams, grad in [
        ([30, 15, 0], 0, {}, (-3.05902367e-7, 4.89443858e-6), (0, 0), [0, 0, 0]),
        ([0, 1, -inf], 2, {}, (-inf, 0.582203109), (None, 1), [0.196611933, -0.196611933, 0]),
        (
            [0, 1, 2], 0, {"temperature": 0.5}, (-4.14293163, 0.441057444), (1, None),
            [1.96824752, -0.234620856, -1.73362666],
        ),
    ]:  # fmt: skip
        for library in (ops, reference):
            *got, slopes = results(library, f32(x), label, upstreams, **options)
            assert_exact(tuple(got), outputs, "token_log_probs", f32(x), label, **options)
            assert_exact(slopes, grad, "token_log_probs_grad", f32(x), label, *upstreams, **options)


@both_precisions
def test_against_mpmath(ops, dtype):
    for rows, width in itertools.product([confident, spread(0.01, 3, offset=1000)], (3, 130)):
        x, labels = rows(width, dtype)
        x, exact = x.astype(dtype), []
        for row, label in zip(np.frompyfunc(mpmath.mpf, 1, 1)(x.astype("f8")), labels, strict=True):
            log_p, (entropy, slopes) = log_softmax(list(row / 0.75)), exact_entropy(row, None, 0.75)
            own = [(mpmath.expm1 if c == label else mpmath.exp)(v) for c, v in enumerate(log_p)]
            exact.append(
                [log_p[label], entropy, *(0.5 * np.array(slopes) - 2 * np.array(own) / 0.75)]
            )
        exact = np.vectorize(to_long_double, [np.longdouble])(np.array(exact, object))
        for library in (ops, reference):
            *outputs, grad = results(library, x, labels, (2, 0.5), temperature=0.75)
            want = exact[:, 0], exact[:, 1]
            assert_exact(tuple(outputs), want, "token_log_probs", x, labels, temperature=0.75)
            assert_exact(
                grad, exact[:, 2:], "token_log_probs_grad", x, labels, 2, 0.5, temperature=0.75
            )


@every_float
@every_option
def test_each_schedule(ops, dtype, options):
    shapes = [(70, 1), (70, 2), (37, 16), (37, 40), (19, 129), (9, 1001), (3, 20_011), (1, 70_001)]
    for shape in [*shapes, (3, 21, 50), (1, 600, 9), (0, 5)]:
        x = logits(shape, dtype)
        check(ops, x, some_labels(x, 1), axis=1, **options)


@every_float
@every_option
def test_infinities_and_nan_anywhere_in_a_row(ops, dtype, options):
    for classes, axis in [(10, 1), (40, 1), (300, 1), (131, 0)]:
        x = np.ascontiguousarray(np.moveaxis(special_rows(classes, dtype), 1, axis))
        check(ops, x, labels_for(x, axis), axis=axis, **options)


@both_precisions
def test_no_result_has_the_wrong_sign(ops, dtype):
    for width in WIDTHS:
        x = logits((60, width), dtype) * np.geomspace(1e-6, 1e30, 60, dtype=dtype)[:, None]
        log_prob, entropy = ops.token_log_probs(x, x.argmax(1), temperature=0.7)
        assert (log_prob <= 0).all()
        assert not np.signbit(entropy).any()


@every_option
def test_an_ignored_or_unused_row_hides_anything(ops, options):
    for width in WIDTHS:
        x = special_rows(width, "f4")
        ignored, labels = np.full(len(x), 7), np.zeros(len(x), int)
        got = results(ops, x, ignored, (nan, inf), ignore_index=7, **options)
        assert not any(each.any() for each in got)
        for zeros in [(None, None), (0, None), (np.zeros(len(x)), np.zeros(len(x), "f2"))]:
            assert not ops.token_log_probs_grad(x, labels, *zeros, **options).any()


def test_without_validation_a_bad_label_makes_its_row_nan(ops):
    for width in WIDTHS:
        x, labels = logits((4, width)), np.array([0, 999, -1, -100])
        check(ops, x, labels, validate=False)
        for each in results(ops, x, labels, (1, 1), validate=False):
            assert np.isnan(each.reshape(4, -1)).all(1).tolist() == [False, True, True, False]


@each_value
@every_option
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts_and_in_place(ops, layout, options):
    for shape in [(4, 9, 5), (2, 3, 300), (2, 1, 60_000)]:
        x = logits(shape)
        labels = some_labels(x, -1)
        out = tuple(layout(np.zeros(labels.shape, "f4")) for _ in range(2))
        assert ops.token_log_probs(layout(x), layout(labels), **options, out=out)[1] is out[1]
        assert_right(out, "token_log_probs", x, labels, **options)
        over, upstreams = layout(x.copy()), upstreams_for(labels, x.dtype)
        ops.token_log_probs_grad(over, labels, *map(layout, upstreams), **options, out=over)
        assert_right(over, "token_log_probs_grad", x, labels, *upstreams, **options)


def test_upstream_gradients_broadcast(ops):
    x = logits((4, 6, 9))
    for shapes in itertools.permutations([(), (9,), (4, 1)], 2):
        upstreams = (
            factors(shape, dtype) for shape, dtype in zip(shapes, ("f8", "f2"), strict=True)
        )
        check_call(ops, "token_log_probs_grad", x, labels_for(x, 1), *upstreams, axis=1)


@each_value
@pytest.mark.usefixtures("restore_threads")
@every_option
@every_float
def test_a_token_has_the_same_bits_in_any_batch(cpu_ops, dtype, options):
    for classes in (5, 40, 300, 32_000, 151_936):
        x = logits((35 if classes < 70_000 else 9, classes), dtype)
        labels = some_labels(x, -1)
        upstreams = np.array(upstreams_for(labels, x.dtype))
        pylossops.set_num_threads(1)
        want = results(cpu_ops, x, labels, upstreams, **options)
        for threads, rows in [
            (1, slice(4, 5)),
            (2, slice(4, 5)),
            (3, slice(2, 7)),
            (2, slice(None)),
        ]:
            pylossops.set_num_threads(threads)
            got = results(cpu_ops, x[rows], labels[rows], upstreams[:, rows], **options)
            assert_all_same_bits(got, [each[rows] for each in want])


@each_value
@pytest.mark.parametrize(
    ("changes", "pattern"),
    [
        ({"target": [0, 5, 1, 1]}, r"target is 5 at position \(1,\)"),
        ({"target": [0, 1]}, r"target has shape \(2,\)"),
        ({"target": np.full((4, 5), 0.2)}, r"target has shape \(4, 5\)"),
        ({"temperature": 0}, "temperature is 0"),
        ({"softcap": -1}, "softcap is -1"),
        ({"axis": 2}, "axis is 2"),
        ({"log_prob_grad": np.ones(5)}, r"log_prob_grad has shape \(5,\)"),
        ({"entropy_grad": np.ones((4, 1))}, r"entropy_grad has shape \(4, 1\)"),
    ],
)
def test_bad_arguments_leave_the_logits_intact(ops, changes, pattern):
    x = logits((4, 5))
    for library, name in itertools.product(
        (ops, reference), ("token_log_probs", "token_log_probs_grad")
    ):
        own = {"log_prob_grad": 1.0, "out": x} if "grad" in name else {}
        if own or "grad" not in pattern:
            with pytest.raises(ValueError, match=rf"{name}\(\): {pattern}"):
                getattr(library, name)(x, **{"target": [0, 1, 2, 3]} | own | changes)
    assert_same_bits(x, logits((4, 5)))
