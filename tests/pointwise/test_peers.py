"""Each loss of the table against the libraries that have it, and the benchmark's formula."""

import numpy as np
import pytest

from tests.pointwise.checks import REDUCTIONS, all_three, every_loss
from tests.support import both_precisions, peer
from tools.pointwise.table import LOSSES, VARIANTS


def assert_agree(got, want):
    """The peers cancel in the tails, so they are only good relative to their largest terms."""
    for ours, theirs in zip(got, want, strict=True):
        tolerance = 16 * np.finfo(ours.dtype).eps * abs(theirs).max()
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


@both_precisions
@pytest.mark.parametrize("variant", [each for each in VARIANTS if each.loss.torch], ids=str)
def test_pytorch(ops, variant, dtype):
    torch, loss = peer("torch"), variant.loss
    x, t = loss.batch((50, 7), dtype)
    options = loss.formula_options(variant.options)
    for reduction in REDUCTIONS:
        leaf = torch.tensor(x, requires_grad=True)
        value = loss.torch(torch.nn.functional, leaf, torch.tensor(t), reduction, **options)
        (grad,) = torch.autograd.grad(value.sum(), leaf, create_graph=True)
        (hess,) = torch.autograd.grad(grad.sum(), leaf)
        got = all_three(ops, loss, x, t, reduction=reduction, **variant.options)
        assert_agree(got, [each.detach().numpy() for each in (value, grad, hess)])


@pytest.mark.parametrize("loss", [each for each in LOSSES if each.sklearn], ids=str)
def test_scikit_learn(ops, loss):
    theirs = loss.sklearn(peer("sklearn._loss.loss"))
    x, t = loss.batch((350,), "f8")
    weight = np.linspace(0, 2, 350)
    want = theirs.loss(t, x, weight), *theirs.gradient_hessian(t, x, weight)
    got = all_three(ops, loss, x, t, sample_weight=weight, reduction="none")
    count = 2 if theirs.approx_hessian else 3
    assert_agree(got[:count], [loss.sklearn_factor * each for each in want[:count]])


@every_loss
def test_the_benchmarks_formula(ops, loss):
    x, t = loss.batch((350,), "f8")
    assert_agree(all_three(ops, loss, x, t, reduction="none"), loss.peer(np, x, t))
