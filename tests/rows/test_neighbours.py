"""A row's results do not depend on the rows beside it, though kernels work on several at once."""

import itertools
from functools import partial

import numpy as np
import pytest

import pylossops
from tests.rows.checks import fused, special_rows
from tests.rows.training_checks import FORMS, Form, run
from tests.support import (
    LAYOUTS,
    assert_all_same_bits,
    both_precisions,
    cases_of,
    each_value,
    every_float,
    f32,
    nan,
)
from tools.accuracy.row_inputs import labels_for, logits, some_labels

# Panels of 64 rows down to one, with and without a partial last vector.
EVERY_FORM = FORMS | {"plain": Form("cross_entropy", some_labels, {})}
LENGTHS = [2, 3, 7, 8, 16, 17, 64, 65, 97, 129, 256, 257, 513, 1001, 4100]


def awkward_batch(classes, dtype):
    """Chunks of several panels, with special and ignored rows on each side of their ends."""
    rng = np.random.default_rng(classes)
    x = logits((min(300_000 // classes, 700) + 3, classes), dtype)
    special = special_rows(max(classes, 3), dtype)[:, :classes]
    for row in np.flatnonzero(rng.random(len(x)) < 0.15):
        x[row] = special[row % len(special)]
    return x, labels_for(x, ignored=0.25)


def all_results(ops, x, labels, in_place=False):
    def call(function, *arguments, **options):
        given = x.copy() if in_place else x
        out = given if in_place else None
        return function(given, *arguments, out=(None, out) if options else out, **options)

    return [
        *call(ops.cross_entropy, labels, reduction="none", return_grad=True),
        ops.cross_entropy(x, labels, reduction="none"),
        call(ops.softmax),
        call(ops.log_softmax),
    ]


@both_precisions
def test_a_batch_gives_the_bits_of_its_rows(cpu_ops, dtype):
    for classes in LENGTHS:
        x, labels = awkward_batch(classes, dtype)
        alone = [all_results(cpu_ops, x[i : i + 1], labels[i : i + 1]) for i in range(len(x))]
        for batch, in_place in ((x, False), (x, True), (LAYOUTS["padded"](x), False)):
            results = all_results(cpu_ops, batch, labels, in_place)
            for got, rows in zip(results, zip(*alone, strict=True), strict=True):
                np.testing.assert_array_equal(got, np.concatenate(rows))
            assert not any(each[labels == -100].any() for each in results[:3])


@each_value
@pytest.mark.usefixtures("restore_threads")
@cases_of("form", EVERY_FORM)
@every_float
def test_a_row_has_the_same_bits_alone_in_any_batch_and_on_any_threads(cpu_ops, form, dtype):
    """The longest are split among threads when they are few, and do not fit a thread's tiles."""
    for classes in (5, 40, 300, 32_768, 70_001):
        x = logits((35 if classes < 70_000 else 13, classes), dtype)
        target, options = form.arguments(x)
        function, options = partial(run, cpu_ops, form.name), options | {"reduction": "none"}
        pylossops.set_num_threads(1)
        want = function(x, target, **options)
        for threads, rows in [
            (1, slice(7, 8)),
            (2, slice(7, 8)),
            (3, slice(2, 7)),
            (2, slice(None)),
        ]:
            pylossops.set_num_threads(threads)
            own = {k: v[rows] for k, v in options.items() if k in ("sample_weight", "out_grad")}
            got = function(x[rows], target[rows], **options | own)
            assert_all_same_bits(got, [each[rows] for each in want])


def test_shifted_sequences(cpu_ops):
    """As a language model's logits[:, :-1] are, whose rows lie at two different steps."""
    for classes in LENGTHS:
        x, out = logits((5, 30, classes))[:, :-1], np.zeros((5, 30, classes), "f4")
        labels = labels_for(x, ignored=0.2)
        got = fused(cpu_ops, x, labels, reduction="none", out=(None, out[:, 1:]))
        assert_all_same_bits(got, fused(cpu_ops, x.copy(), labels, reduction="none"))
        assert not out[:, 0].any()


@cases_of("form", EVERY_FORM)
def test_special_rows_change_no_bit_of_the_others(ops, form):
    for classes in (3, 12, 31, 45, 140, 513):
        x = logits((36, classes))
        target, options = form.arguments(x)
        function, options = partial(run, ops, form.name), options | {"reduction": "none"}
        want = [each[::2] for each in function(x, target, **options)]
        x[1::2] = special_rows(classes, "f4")
        assert_all_same_bits([each[::2] for each in function(x, target, **options)], want)


def test_a_weight_of_zero_gives_the_same_zeros_beside_a_nan(cpu_ops):
    for classes in LENGTHS:
        x = logits((2, classes))
        options = {"weight": np.arange(classes, dtype="f4"), "out_grad": -1.0, "reduction": "none"}
        want = fused(cpu_ops, x, [0, -100], **options)
        x[1] = np.nan
        assert_all_same_bits(fused(cpu_ops, x, [0, -100], **options), want)


@pytest.mark.parametrize("form", ["reverse kl", "js", "entropy"])
def test_a_subnormal_maximum_gives_the_same_zero_beside_a_nan(cpu_ops, form):
    for x, teacher in itertools.permutations([np.full((64, 1), v, "f4") for v in (1e-45, 1)]):
        options = {"reduction": "none", "return_grad": True} | FORMS[form].options
        want = run(cpu_ops, FORMS[form].name, x, teacher, **options)
        got = run(cpu_ops, FORMS[form].name, x + f32([[0], [nan]] * 32), teacher, **options)
        assert_all_same_bits([each[::2] for each in got], [each[::2] for each in want])


@pytest.mark.parametrize("classes", [3, 40, 300])
def test_an_ignored_row_without_a_limit_has_no_softmax(ops, classes):
    x, labels = np.zeros((3, classes), "f4"), np.array([-100, -100, 0])
    x[0], x[1, :2] = -np.inf, np.inf
    assert np.isnan(ops.cross_entropy_with_softmax(x, labels[:, None])[0][:2]).all()
    log_prob = ops.softmax_cross_entropy_loss(x, labels, ignore_index=-100, return_log_prob=True)[1]
    assert np.isnan(log_prob[:2]).all()
