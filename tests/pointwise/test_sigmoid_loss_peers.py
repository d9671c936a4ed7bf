"""Sigmoid cross-entropy against the frameworks themselves."""

import numpy as np
import pytest

from tests.peers import assert_agree, with_gradient
from tests.pointwise.checks import fused, loss_and_grad
from tests.support import REDUCTIONS, assert_printed, both_precisions, f32, inf, peer


def soft_batch(dtype):
    rng = np.random.default_rng(3)
    z = np.where(rng.random((50, 7)) < 0.3, rng.random((50, 7)), rng.integers(0, 2, (50, 7)))
    weights = rng.uniform(0.2, 4, (2, 50, 7))
    return [a.astype(dtype) for a in (rng.normal(0, 3, (50, 7)), z, *weights)]


@both_precisions
@pytest.mark.parametrize("name", ["torch", "paddle"])
def test_training_loss(ops, dtype, name):
    library, (x, z, weight, w) = peer(name), soft_batch(dtype)

    def theirs(x, z, weight, w, reduction):
        loss = library.nn.functional.binary_cross_entropy_with_logits
        return loss(x, z, weight, pos_weight=w, reduction=reduction)

    for reduction in REDUCTIONS:
        ours = fused(ops, x, z, weight=weight, pos_weight=w[0], reduction=reduction)
        assert_agree(ours, with_gradient(library, theirs, 1, x, z, weight, w[0], reduction))
    want = with_gradient(library, theirs, 1, x, z, None, w, "none")
    assert_agree(loss_and_grad(ops, x, z, w), want)


@both_precisions
def test_paddles_op_and_the_documented_differences(ops, dtype):
    paddle, (x, z, _, w) = peer("paddle"), soft_batch(dtype)
    op, z[::3] = paddle._C_ops.sigmoid_cross_entropy_with_logits, -100
    for normalize in (False, True):
        ours = loss_and_grad(ops, x, z, w, normalize=normalize, pos_weight_mode="paddle_op")
        assert_agree(ours, with_gradient(paddle, op, 1, x, z, w, normalize, -100))
    for x, z, ignored, right in [
        (20, 1, -1, 2.06115362e-9),
        (inf, 1, -1, 0),
        (1, 0.3, 0, 1.01326168),
    ]:
        arguments = f32([x]), f32([z]), None, False, ignored
        assert_printed(ops.sigmoid_cross_entropy_with_logits(*arguments), [right])
        assert with_gradient(paddle, op, 1, *arguments)[0] != pytest.approx(right, rel=0.01, abs=0)
