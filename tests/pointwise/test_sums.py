"""Sums and means long enough for the CPU's lean kernel, and the tiles that it hands back."""

import numpy as np

from tests.pointwise.checks import all_three, assert_weighted, every_loss, every_variant
from tests.support import (
    assert_accurate,
    assert_all_same_bits,
    assert_same_bits,
    both_precisions,
    each_value,
    every_float,
    every_layout,
    inf,
    nan,
)

SIZE = 9 * 1024 + 37  # more than a chunk, and a partial block


@every_float
@every_variant
def test_ignored_targets_anywhere(ops, variant, dtype):
    loss, many = variant.loss, slice(3, None, 7)
    for ignored, at in [(1, []), (-100, 0), (nan, 1500), (1, -1), (-100, many), (nan, many)]:
        x, t = loss.batch((SIZE,), dtype)
        marked = t.copy()
        marked[at] = ignored
        kept = ~np.isclose(marked.astype("f8"), ignored, rtol=0, atol=1e-5, equal_nan=True)
        options = {"ignore_index": ignored, **variant.options}
        got = all_three(ops, loss, np.where(kept, x, nan).astype(dtype), marked, **options)
        assert_weighted(got, loss, x, t, kept, **variant.options)


@every_float
@every_loss
def test_a_reduction_changes_no_bit_of_the_derivatives_nor_they_of_it(ops, loss, dtype):
    x, t = loss.batch((SIZE,), dtype)
    for out_grad in (None, -0.3, inf, nan):
        want = all_three(ops, loss, x, t, reduction="none", out_grad=out_grad)
        got = all_three(ops, loss, x, t, reduction="sum", out_grad=out_grad)
        for result, wanted in zip(got[1:], want[1:], strict=True):
            np.testing.assert_array_equal(result.astype("f8"), wanted.astype("f8"))
        alone = getattr(ops, loss.name)(x, t, reduction="sum", out_grad=out_grad, return_grad=True)
        np.testing.assert_array_equal(alone[1].astype("f8"), want[1].astype("f8"))
    call = getattr(ops, loss.name)
    others = call(x, t, return_grad=True), call(x, t, return_hess=True, out_grad=3)
    assert_all_same_bits([each[0] for each in others], [call(x, t)] * 2)


@each_value
@every_float
@every_layout
def test_an_infinite_logit_under_its_own_gradient(ops, layout, dtype):
    x = np.random.default_rng(0).normal(0, 3, SIZE).astype(dtype)
    t = (x > 1).astype(dtype)
    x[[5, 4000]], t[[5, 4000]] = (inf, -inf), (1, 0)
    each, grad = ops.binary_cross_entropy_with_logits(x, t, reduction="none", return_grad=True)
    x = layout(x)
    total, _ = ops.binary_cross_entropy_with_logits(
        x, t, reduction="sum", return_grad=True, out=(None, x)
    )
    assert_accurate(total, each.astype(np.longdouble).sum())
    assert_same_bits(x.astype(dtype), grad)


@both_precisions
def test_equal_terms_whose_roundings_all_agree(ops, dtype):
    for logit in np.linspace(-40, 40, 321).astype(dtype):
        x = np.full(1024, logit)
        exact = np.log1p(np.exp(-abs(np.longdouble(logit))))
        assert_accurate(ops.binary_cross_entropy_with_logits(x, x > 0), exact)
