"""Sigmoid cross-entropy against the frameworks themselves."""

import numpy as np
import pytest

from tests.support import assert_printed, both_precisions, f32, inf, peer

every_reduction = pytest.mark.parametrize("reduction", ["none", "sum", "mean"])


def soft_batch(dtype):
    rng = np.random.default_rng(3)
    z = np.where(rng.random((50, 7)) < 0.3, rng.random((50, 7)), rng.integers(0, 2, (50, 7)))
    weights = rng.uniform(0.2, 4, (2, 50, 7))
    return [a.astype(dtype) for a in (rng.normal(0, 3, (50, 7)), z, *weights)]


def assert_agree(got, want):
    """The peers cancel in the tails, so they are only good relative to their largest terms."""
    for ours, theirs in zip(got, want, strict=True):
        theirs = theirs.detach().numpy()
        tolerance = 16 * np.finfo(theirs.dtype).eps * abs(theirs).max()
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


def with_gradient(library, loss, x, *others):
    if library.__name__ == "torch":
        leaf, convert = library.tensor(x, requires_grad=True), library.tensor
    else:
        leaf, convert = library.to_tensor(x, stop_gradient=False), library.to_tensor
    value = loss(leaf, *map(convert, others))
    value.sum().backward()
    return value, leaf.grad


@both_precisions
@every_reduction
@pytest.mark.parametrize("name", ["torch", "paddle"])
def test_training_loss(ops, dtype, reduction, name):
    library = peer(name)
    x, z, weight, pos_weight = soft_batch(dtype)

    def theirs(x, z, weight, pos_weight):
        return library.nn.functional.binary_cross_entropy_with_logits(
            x, z, weight, pos_weight=pos_weight, reduction=reduction
        )

    ours = ops.binary_cross_entropy_with_logits(
        x, z, weight=weight, pos_weight=pos_weight[0], reduction=reduction, return_grad=True
    )
    assert_agree(ours, with_gradient(library, theirs, x, z, weight, pos_weight[0]))


@both_precisions
def test_standard_mode_is_paddles_functional(ops, dtype):
    paddle = peer("paddle")
    x, z, _, w = soft_batch(dtype)

    def theirs(x, z, w):
        return paddle.nn.functional.binary_cross_entropy_with_logits(x, z, None, "none", w)

    ours = (
        ops.sigmoid_cross_entropy_with_logits(x, z, w),
        ops.sigmoid_cross_entropy_with_logits_grad(x, z, w, 1.0),
    )
    assert_agree(ours, with_gradient(paddle, theirs, x, z, w))


@both_precisions
@pytest.mark.parametrize("normalize", [False, True])
def test_paddle_op_mode_is_paddles_op(ops, dtype, normalize):
    paddle = peer("paddle")
    x, z, _, w = soft_batch(dtype)
    z[::3] = -100

    def theirs(x, z, w):
        return paddle._C_ops.sigmoid_cross_entropy_with_logits(x, z, w, normalize, -100)

    options = {"normalize": normalize, "pos_weight_mode": "paddle_op"}
    ours = (
        ops.sigmoid_cross_entropy_with_logits(x, z, w, **options),
        ops.sigmoid_cross_entropy_with_logits_grad(x, z, w, 1.0, **options),
    )
    assert_agree(ours, with_gradient(paddle, theirs, x, z, w))


@pytest.mark.parametrize(
    ("x", "z", "ignore_index", "right"),
    [(20, 1, -100, 2.06115362e-9), (inf, 1, -100, 0), (1, 0.3, 0, 1.01326168)],
)
def test_the_documented_differences_from_paddle(ops, x, z, ignore_index, right):
    paddle = peer("paddle")
    x, z = f32([x]), f32([z])
    assert_printed(ops.sigmoid_cross_entropy_with_logits(x, z, None, False, ignore_index), [right])
    theirs = paddle._C_ops.sigmoid_cross_entropy_with_logits(
        paddle.to_tensor(x), paddle.to_tensor(z), None, False, ignore_index
    )
    assert theirs.item() != pytest.approx(right, rel=0.01, abs=0)
