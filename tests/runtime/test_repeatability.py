"""Sums have the same bits at any thread count. Their terms cancel, so another order shows."""

import numpy as np
import pytest

import pylossops
from tests.support import assert_same_bits, both_precisions, cancelling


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
    g = cancelling(rng, 300_000, dtype).reshape(2, -1)
    return [
        ops.softmax_grad(np.ones_like(g), g),
        ops.softmax(rng.normal(0, 3, g.shape).astype(dtype)),
    ]


@pytest.mark.usefixtures("restore_threads")
@both_precisions
@pytest.mark.parametrize("work", [weighted_mean, short_rows, split_rows])
def test_same_bits_at_any_thread_count(cpu_ops, work, dtype):
    want = work(cpu_ops, np.random.default_rng(0), dtype)
    for threads in (1, 3, 8):
        pylossops.set_num_threads(threads)
        for pair in zip(work(cpu_ops, np.random.default_rng(0), dtype), want, strict=True):
            assert_same_bits(*pair)
