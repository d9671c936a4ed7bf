"""Results have the same bits at any thread count."""

import numpy as np
import pytest

from tests.stress.every_call import every_call, row_calls
from tests.support import (
    assert_same_at_any_thread_count,
    both_precisions,
    cancelling,
    each_value,
    every_float,
    for_each,
)


def weighted_mean(ops, rng, dtype):
    weight = cancelling(rng, 300_001, dtype)
    x, z = np.ones_like(weight), np.zeros(weight.size, bool)
    loss = ops.binary_cross_entropy_with_logits
    return loss(x, z, sample_weight=weight, return_grad=True, validate=False)


def short_rows(ops, rng, dtype):
    """Both the sum of the losses and a mean's denominator cancel."""
    weight = cancelling(rng, 6, dtype)
    labels = rng.permutation(np.arange(60_001) % 6)
    return ops.cross_entropy(
        np.zeros((labels.size, 6), dtype), labels, weight=weight, return_grad=True
    )


def split_rows(ops, rng, dtype):
    """Its segments are so many that a thread takes several at a time."""
    g = cancelling(rng, 700_000, dtype).reshape(1, -1)
    return [
        ops.softmax_grad(np.ones_like(g), g),
        ops.softmax(rng.normal(0, 3, g.shape).astype(dtype)),
    ]


def weighted_sum(ops, rng, dtype):
    weight = cancelling(rng, 300_001, dtype)
    x = np.ones_like(weight)
    return [ops.binary_cross_entropy_with_logits(x, x < 0, weight=weight, reduction="sum")]


def sequences(ops, rng, dtype):
    results = []
    for frames, count, classes in [(200, 13, 30), (40, 3, 3000), (1500, 2, 8)]:
        x, most = rng.normal(0, 2, (frames, count, classes)).astype(dtype), frames // 8
        lengths = (rng.integers(n // 2, n, count) for n in (frames, most))
        options = {"sample_weight": cancelling(rng, count, dtype), "reduction": "sum"}
        targets = rng.integers(1, classes, (count, most))
        results += ops.ctc_loss(x, targets, *lengths, **options, return_grad=True)
    assert np.isfinite(results[::2]).all()
    return results


@both_precisions
@pytest.mark.parametrize("work", [weighted_mean, weighted_sum, short_rows, split_rows, sequences])
def test_sums_whose_terms_cancel(cpu_ops, work, dtype):
    """So another order of the terms would show."""
    assert_same_at_any_thread_count(lambda: work(cpu_ops, np.random.default_rng(0), dtype))


@each_value
@pytest.mark.usefixtures("cpu_ops")
@every_float
@pytest.mark.parametrize("shape", [(9001, 10), (101, 1000), (2, 70_001), (1500, 70)], ids=str)
def test_every_function(shape, dtype):
    calls = *every_call(*shape, dtype), *(c for a in (0, -1) for c in row_calls(*shape, dtype, a))
    for_each(calls, assert_same_at_any_thread_count)
