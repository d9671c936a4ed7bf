"""Each loss of the table against the libraries that have it, and the benchmark's formula."""

import functools

import numpy as np
import pytest

from tests.oracle import expected_of
from tests.peers import assert_agree
from tests.pointwise.checks import all_three, every_loss
from tests.support import REDUCTIONS, both_precisions, each_value, peer
from tools.pointwise.table import LOSSES, VARIANTS


@functools.cache
def by_pytorch(variant, dtype, reduction):
    torch, loss = peer("torch"), variant.loss
    x, t = loss.batch((50, 7), dtype)
    leaf, options = torch.tensor(x, requires_grad=True), loss.formula_options(variant.options)
    value = loss.torch(torch.nn.functional, leaf, torch.tensor(t), reduction, **options)
    (grad,) = torch.autograd.grad(value.sum(), leaf, create_graph=True)
    (hess,) = torch.autograd.grad((grad + 0 * leaf).sum(), leaf)  # grad may be a constant
    return [each.detach().numpy() for each in (value, grad, hess)]


@each_value
@both_precisions
@pytest.mark.parametrize("variant", [each for each in VARIANTS if each.loss.torch], ids=str)
def test_pytorch(ops, variant, dtype):
    x, t = variant.loss.batch((50, 7), dtype)
    for reduction in REDUCTIONS:
        got = all_three(ops, variant.loss, x, t, reduction=reduction, **variant.options)
        want = by_pytorch(variant, dtype, reduction)
        if (variant.loss.name, dtype) == ("binary_cross_entropy", "f8"):
            got, want = got[:2], want[:2]  # its Hessian adds 1e-12 to each denominator
        expected = expected_of(variant.loss.name, x, t, reduction="none", **variant.options)
        assert_agree(got, want, 2 * expected[0].bound.ulps.min())


@functools.cache
def by_optax(variant):
    jax, losses, loss = peer("jax"), peer("optax").losses, variant.loss
    x, t = loss.batch((350,), "f8")
    each = functools.partial(loss.optax, losses, **loss.formula_options(variant.options))
    orders = each, jax.grad(each), jax.grad(jax.grad(each))
    with jax.enable_x64():
        return np.array(jax.jit(jax.vmap(lambda x, t: [f(x, t) for f in orders]))(x, t))


@each_value
@pytest.mark.parametrize("variant", [each for each in VARIANTS if each.loss.optax], ids=str)
def test_optax(ops, variant):
    x, t = variant.loss.batch((350,), "f8")
    got = all_three(ops, variant.loss, x, t, reduction="none", **variant.options)
    assert_agree(got, by_optax(variant))


@each_value
@pytest.mark.parametrize("loss", [each for each in LOSSES if each.sklearn], ids=str)
def test_scikit_learn(ops, loss):
    theirs = loss.sklearn(peer("sklearn._loss.loss"))
    x, t = loss.batch((350,), "f8")
    weight = np.linspace(0, 2, 350)
    want = theirs.loss(t, x, weight), *theirs.gradient_hessian(t, x, weight)
    got = all_three(ops, loss, x, t, sample_weight=weight, reduction="none")
    count = 2 if theirs.approx_hessian else 3
    assert_agree(got[:count], [loss.sklearn_factor * each for each in want[:count]])


@each_value
@every_loss
def test_the_benchmarks_formula(ops, loss):
    x, t = loss.batch((350,), "f8")
    assert_agree(all_three(ops, loss, x, t, reduction="none"), loss.peer(np, x, t))
