"""The formulas that only c_ops has, against mpmath and at their edges."""

import mpmath
import numpy as np
import pytest

from tests.c_ops.table import run
from tests.support import assert_accurate, assert_printed, both_precisions, exactly, f32, inf, nan


def probabilities(dtype):
    """Near both ends too, with labels of 0, 1 and between."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    small, large = 2 ** rng.uniform(-120, -1, 60), 1 - 2 ** rng.uniform(-info.nmant, -1, 60)
    p = np.concatenate([small, large, rng.random(60)])
    return p.astype(dtype), np.resize([0, 1, 0.3], p.size).astype(dtype)


def assert_sum_of(got, terms, *arrays):
    with mpmath.workprec(300):
        each = [exactly(term, *arrays) for term in terms]
    assert_accurate(got, sum(each), scale=sum(map(abs, each)))


@both_precisions
def test_bce_loss(ops, dtype):
    p, z = probabilities(dtype)
    terms = [lambda p, z: -z * mpmath.log(p), lambda p, z: (z - 1) * mpmath.log1p(-p)]
    assert_sum_of(run(ops, "bce_loss", p, z), terms, p, z)
    floor = float(dtype.type(1e-12))
    slope = [lambda p, z: -2 * (p - z) / max(p * (1 - p), floor)]
    assert_sum_of(run(ops, "bce_loss_grad", p, z, -2.0), slope, p, z)


@both_precisions
@pytest.mark.parametrize("epsilon", [0, 1e-4, 1])
def test_log_loss(ops, dtype, epsilon):
    p, z = probabilities(dtype)
    e = float(dtype.type(epsilon))
    terms = [lambda p, z: -z * mpmath.log(p + e), lambda p, z: (z - 1) * mpmath.log(1 - p + e)]
    assert_sum_of(run(ops, "log_loss", p, z, e), terms, p, z)
    slopes = [lambda p, z: -z / (p + e), lambda p, z: (1 - z) / (1 - p + e)]
    assert_sum_of(run(ops, "log_loss_grad", p, z, 1.0, e), slopes, p, z)


@both_precisions
def test_kldiv_loss(ops, dtype):
    t = probabilities(dtype)[0]
    x, log_t = np.log(np.roll(t, 7)), np.log(t)
    terms = [lambda x, t: t * mpmath.log(t), lambda x, t: -t * x]
    assert_sum_of(run(ops, "kldiv_loss", x, t, "none", False), terms, x, t)
    term = [lambda x, t: mpmath.exp(t) * (t - x)]
    assert_sum_of(run(ops, "kldiv_loss", x, log_t, "none", True), term, x, log_t)
    slope = [lambda t: -3 * mpmath.exp(t) / x.size]
    assert_sum_of(run(ops, "kldiv_loss_grad", x, log_t, 3.0, "mean", True), slope, log_t)


def test_edges(ops):
    x, t = f32([nan, -inf, 1, 1]), f32([0, -1, nan, 1])
    assert_printed(run(ops, "kldiv_loss", x, t, "none", False), [0, 0, nan, -1])
    assert_printed(run(ops, "kldiv_loss_grad", x, t, 2.0, "sum", False), [0, 0, nan, -2])
    for reduction in ("mean", "batchmean"):
        assert run(ops, "kldiv_loss", x[:0], t[:0], reduction, False) == 0
        assert run(ops, "kldiv_loss", f32(-2), f32(1), reduction, False) == 2
    ends, labels = f32([0, 0, 1, nan]), f32([0, 1, 1, 1])
    assert_printed(run(ops, "bce_loss", ends, labels), [0, 100, 0, nan])
    assert_printed(run(ops, "bce_loss_grad", ends, labels, 1.0), [0, -1e12, 0, nan])
    assert_printed(run(ops, "log_loss", ends, labels, 0.0), [0, inf, 0, nan])
    assert_printed(run(ops, "log_loss_grad", ends, labels, 1.0, 0.0), [1, -inf, -1, nan])
    assert_printed(run(ops, "hinge_loss_grad", ends, labels, 1.0), [1, -1, 0, nan])
    assert_printed(run(ops, "hinge_loss_grad", ends, labels, inf), [inf, -inf, 0, nan])
    assert_printed(run(ops, "kldiv_loss_grad", x, t, inf, "none", False), [0, 0, nan, -inf])
    assert_printed(run(ops, "log_loss", f32([2.0**-140]), [1], 0.0), [140 * np.log(2)])


def test_nll_loss_reads_only_its_labels(ops):
    x, labels, weight = f32([[-inf, nan], [nan, -0.5], [nan, nan]]), np.array([0, 1, -1]), [0, 2]
    assert_printed(f32(run(ops, "nll_loss", x, labels, weight, -1, "mean")), [0.5, 2])
    assert_printed(f32(run(ops, "nll_loss", x, labels, [0, 0], -1, "mean")), [0, 0])
    for total_weight in (8.0, f32(8)):  # which is taken as it is given
        grad = run(ops, "nll_loss_grad", x, labels, weight, total_weight, 3.0, -1, "mean")
        assert_printed(grad, [[0, 0], [0, -0.75], [0, 0]])


def test_total_weight_outgrows_float16(ops):
    x, labels = np.full((70_000, 1), -1, "f2"), np.zeros(70_000, int)
    loss, total_weight = run(ops, "nll_loss", x, labels, None, -100, "mean")
    assert (loss, total_weight) == (1, 70_000)
    grad = run(ops, "nll_loss_grad", x, labels, None, total_weight, 1024.0, -100, "mean")
    assert_accurate(grad, np.full(x.shape, -1024 / 70_000))
