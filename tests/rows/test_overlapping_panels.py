"""On a CPU, measuring a panel or block of rows also emits the one before and looks ahead.

A row's results must not depend on that, so each test compares a batch with its rows taken alone.
"""

import numpy as np
import pytest

from pylossops import reference
from tests.oracle import expected_of
from tests.rows.checks import fused, special_rows
from tests.support import assert_accurate, assert_same_bits, both_precisions
from tools.accuracy.row_inputs import labels_for, logits

# Panels of 64 rows down to one, with and without a partial last vector.
every_length = pytest.mark.parametrize("classes", [2, 3, 16, 17, 64, 97, 256, 1001, 4100])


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
@every_length
def test_a_batch_gives_the_bits_of_its_rows(cpu_ops, dtype, classes):
    x, labels = awkward_batch(classes, dtype)
    alone = [all_results(cpu_ops, x[i : i + 1], labels[i : i + 1]) for i in range(len(x))]
    wider = np.full((len(x), classes + 3), np.nan, dtype)
    wider[:, 1:-2] = x
    for batch, in_place in ((x, False), (x, True), (wider[:, 1:-2], False)):
        results = all_results(cpu_ops, batch, labels, in_place)
        for got, rows in zip(results, zip(*alone, strict=True), strict=True):
            np.testing.assert_array_equal(got, np.concatenate(rows))


@every_length
def test_shifted_sequences(cpu_ops, classes):
    """As a language model's logits[:, :-1] are, whose rows lie at two different steps."""
    x = logits((5, 30, classes))[:, :-1]
    labels = labels_for(x, ignored=0.2)
    out = np.zeros((5, 30, classes), "f4")
    got = fused(cpu_ops, x, labels, reduction="none", out=(None, out[:, 1:]))
    for pair in zip(got, fused(cpu_ops, x.copy(), labels, reduction="none"), strict=True):
        assert_same_bits(pair[0].copy(), pair[1])
    assert not out[:, 0].any()


@every_length
def test_rows_whose_scale_is_zero_or_overflows(ops, classes):
    x = np.full((4, classes), -100, "f4")
    x[:, :2] = 20, 0
    weight = np.full(classes, 1e20, "f4")
    options = {"weight": weight, "out_grad": np.float32([1e20, 0, 1, 1e-20]), "reduction": "none"}
    grad = fused(ops, x, np.zeros(4, int), **options)[1]
    assert grad[:, 0] == pytest.approx(-np.exp(-20) * np.array([1e40, 0, 1e20, 1]), rel=1e-5)


def test_a_last_segment_has_a_whole_vector(cpu_ops):
    """Segments of 16384 classes would leave three over."""
    x = np.resize(logits((1001,)), 1029 * 16384 + 3)
    x[-1] = 12
    # The bound of these few elements is that of a short row with the same gaps.
    got, want = cpu_ops.softmax(x)[-2000:], reference.softmax(x)[-2000:]
    ulps = expected_of("softmax", x[-2000:])[0].bound.ulps
    assert_accurate(got, want, ulps)
