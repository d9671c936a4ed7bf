"""What the tests of every row of tools/pointwise/table.py share."""

import numpy as np
import pytest

from tests.oracle import assert_exact
from tests.support import compute_type
from tools.pointwise.exact import by_numpy
from tools.pointwise.table import LOSSES, VARIANTS

every_loss = pytest.mark.parametrize("loss", LOSSES, ids=str)
every_variant = pytest.mark.parametrize("variant", VARIANTS, ids=str)


def all_three(ops, loss, x, t, **options):
    return getattr(ops, loss.name)(x, t, return_hess=True, **options)


def assert_weighted(got, loss, x, t, share=1.0, reduction="mean", out_grad=1.0, **options):
    """Holds the results to the row's formula. `share` is 0 for an ignored element."""
    share = np.broadcast_to(np.asarray(share, "f8"), x.shape)
    weight = share / (share.sum() or 1) if reduction == "mean" else share
    factors = weight, weight * out_grad, weight * out_grad
    exact = [f * each for f, each in zip(factors, by_numpy(loss, x, t, options), strict=True)]
    exact[0] = exact[0] if reduction == "none" else exact[0].sum()
    options |= {"sample_weight": share, "reduction": reduction, "out_grad": out_grad}
    assert_exact(got, tuple(exact[: len(got)]), loss.name, x, t, **options)
    for index, result in enumerate(got):
        assert result.dtype == (x.dtype if index else compute_type(x.dtype))
        if index or reduction == "none":
            assert not result[share == 0].astype("f8").any()


def loss_and_grad(ops, x, z, w=None, out_grad=1.0, **options):
    return (
        ops.sigmoid_cross_entropy_with_logits(x, z, w, **options),
        ops.sigmoid_cross_entropy_with_logits_grad(x, z, w, out_grad, **options),
    )


def fused(ops, x, z, **options):
    return ops.binary_cross_entropy_with_logits(x, z, return_grad=True, **options)
