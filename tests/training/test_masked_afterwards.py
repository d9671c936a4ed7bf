"""An item whose upstream gradient is 0 has derivatives of exactly 0, whatever it holds."""

import numpy as np
import pytest

import pylossops
from pylossops import reference
from tests.support import BFLOAT16, assert_printed, cases_of, each_value, f32, inf, nan, peer
from tests.training.items import EVERY, OVER_ROWS, POINTWISE


def check(ops, items, **options):
    """Every third item is spoilt and masked. The others are as if that one were sound."""
    upstream = np.resize([2.0, 0.0, -1.0, 1.0, -0.0, 1.0], len(items.x))
    options |= {"reduction": "none", "validate": False}
    sound = items.run(ops, **options, out_grad=upstream + (upstream == 0))
    for value in (nan, inf):
        spoilt = items._replace(x=items.x.copy(order="K"))
        spoilt.x[1::3] = value
        loss, *derivatives = spoilt.run(ops, **options, out_grad=upstream)
        assert np.isnan(loss[1::3]).all() or value == inf
        for got, want in zip(derivatives, sound[1:], strict=True):
            assert not got[1::3].astype("f8").any()
            np.testing.assert_allclose(*(a[upstream != 0].astype("f8") for a in (got, want)), 1e-6)
        for derivative in spoilt.run(reference, **options, out_grad=upstream)[1:]:
            assert not derivative[1::3].any()


@cases_of("make", EVERY)
@pytest.mark.parametrize("dtype", ["f4", "f8", BFLOAT16], ids=str)
def test_every_loss(ops, make, dtype):
    items = make((37,), dtype)
    check(ops, items)
    if items.name in POINTWISE:
        check(ops, items, return_hess=True)


@cases_of("make", OVER_ROWS)
def test_every_schedule(ops, make):
    for rows, classes in [(70, 2), (70, 10), (70, 40), (20, 300), (3, 5000), (2, 33000)]:
        items = make((rows,), "f4", classes)
        check(ops, items)
        check(ops, items._replace(x=np.asfortranarray(items.x)))


@each_value
@cases_of("make", EVERY)
def test_a_whole_sum_or_mean(ops, make):
    """NaN in a weight also spoils a mean's denominator."""
    items = make((256,), "f4")
    items.x[5] = nan
    for reduction in ("sum", "mean"):
        for weight in (None, np.resize([1, nan], 256)):
            options = {"reduction": reduction, "sample_weight": weight, "validate": False}
            loss, *derivatives = items.run(ops, **options, out_grad=0.0)
            assert np.isnan(loss)
            assert not np.any(derivatives)


def test_an_infinite_hessian_beside_a_finite_loss(ops):
    x, t = np.full(256, 1e-30, "f4"), np.ones(256, "f4")
    assert not ops.binary_cross_entropy(x, t, return_hess=True, out_grad=0.0)[2].any()


@pytest.mark.parametrize("function", [pylossops, reference], ids=["fast", "reference"])
@pytest.mark.parametrize("chunk_size", [None, 1, 2])
def test_the_linear_loss(function, chunk_size):
    loss, grads = function.linear_cross_entropy(
        f32([[nan], [1], [inf], [2]]), f32([[1], [1]]), [0, 0, 0, 1], linear_bias=[0, 0],
        reduction="none", return_grad=True, out_grad=[0, 4, 0, 1], chunk_size=chunk_size,
    )  # fmt: skip
    assert_printed(f32(loss), [nan, 0.693147181, nan, 0.693147181])
    assert [each.tolist() for each in grads] == [[[0]] * 4, [[-1], [1]], [-1.5, 1.5]]


def test_through_pytorch():
    torch, bridge = peer("torch"), peer("pylossops.torch")
    x = torch.tensor([[0.0, 1, 2], [1, 0, 0]], requires_grad=True)
    teacher = torch.tensor([[2, 0, -inf], [-inf] * 3])
    loss = bridge.differentiable(pylossops.kl_div_with_logits)(x, teacher, reduction="none")[0]
    loss.backward()
    assert_printed(loss.detach().numpy(), 1.92306919)
    assert x.grad[1].tolist() == [0, 0, 0]


def test_through_jax():
    jax, bridge = peer("jax"), peer("pylossops.jax")
    loss, teacher = bridge.differentiable(pylossops.kl_div_with_logits), f32([[0, 0], [-inf] * 2])
    x = f32([[0, 1], [1, 0]])
    assert not jax.grad(lambda x: loss(x, teacher, reduction="none")[0])(x)[1].any()
    assert not jax.grad(lambda x: 0 * loss(x, teacher))(x).any()
