"""Inputs at which a shortcut in a formula, or a conversion, would lose the result."""

import numpy as np
import pytest

from tests.support import assert_accurate, f32


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_swiglu_of_a_tiny_gate_and_a_huge_factor(cpu_ops, dtype):
    info = np.finfo(dtype)
    x = np.array([info.tiny, -1.5 * info.tiny, info.smallest_subnormal], dtype)
    y = np.full(3, info.max / 4, dtype)
    assert_accurate(cpu_ops.swiglu(x, y), x.astype(np.longdouble) * y / 2)


def test_a_float64_target_that_is_subnormal_in_float32(cpu_ops):
    _, grad = cpu_ops.l1_loss(f32([0, 0]), [4e-45, -4e-45], reduction="sum", return_grad=True)
    assert grad.tolist() == [-1, 1]


def test_an_unchecked_gamma_target_of_zero(ops):
    assert ops.gamma_loss([-1e99], [0.0], validate=False) == -1e99


def test_the_weighted_hessian_of_a_probability(ops):
    p, t = 0.8579666280394022, 0.11029052734375
    weight, upstream = 0.8431007559133206, -3.154236637481392
    options = {"sample_weight": weight, "out_grad": upstream, "reduction": "sum"}
    hess = ops.binary_cross_entropy([p], [t], **options, return_hess=True)[2]
    p = np.longdouble(p)
    assert_accurate(hess, np.array([((1 - t) / (1 - p) ** 2 + t / p**2) * weight * upstream]))
