"""Upstream gradients that are batched by `torch.autograd`, or are exactly 0."""

from functools import partial

import pytest

import pylossops
from tests.bridged_losses import PROBLEMS, each_problem_of
from tests.support import each_value, nan, peer
from tests.torch.checks import bound

torch = peer("torch")
ours = peer("pylossops.torch")
theirs, assert_close = torch.nn.functional, torch.testing.assert_close
functional = torch.autograd.functional
reductions = pytest.mark.parametrize("reduction", ["none", "mean"])

# Batched


def test_a_vectorized_jacobian_is_differentiated():
    def losses(w):
        return ours.binary_cross_entropy_with_logits(w * w, torch.arange(2.0), reduction="none")

    w = torch.tensor([0.5, -1], requires_grad=True)
    functional.jacobian(losses, w, create_graph=True, vectorize=True).sum().backward()
    assert_close(w.grad, torch.tensor([1.3705, 0.2486]), rtol=0, atol=5e-5)


@each_value
@each_problem_of(PROBLEMS)
@reductions
def test_a_batch_gives_what_its_samples_do(problem, reduction):
    function, x = bound(problem, reduction=reduction)
    loss = function(x.requires_grad_())
    batch = torch.randn(2, *loss.shape, dtype=x.dtype, requires_grad=True)
    gradient = partial(torch.autograd.grad, loss, x, create_graph=True)
    (got,) = gradient(batch, is_grads_batched=True)
    want = torch.stack([gradient(each)[0] for each in batch])
    assert_close(got, want)
    second = partial(torch.autograd.grad, inputs=(x, batch), grad_outputs=torch.randn_like(got))
    if problem.has_second_order:
        assert_close(second(got), second(want))
    else:
        with pytest.raises(NotImplementedError, match="second-order"):
            second(got)


def test_a_vectorized_hessian_has_no_third_order():
    x, labels = torch.randn(2, 3, requires_grad=True), torch.tensor([0, 2])
    got, want = (
        functional.hessian(lambda x, f=f: f(x, labels) ** 2, x, create_graph=True, vectorize=True)
        for f in (ours.cross_entropy, theirs.cross_entropy)
    )
    assert_close(got, want)
    with pytest.raises(NotImplementedError, match="beyond the second order"):
        got.square().sum().backward()


@reductions
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("count", [2, 3], ids=["no bias", "bias"])
def test_a_vectorized_jacobian_of_the_linear_loss(reduction, create_graph, count):
    inputs = (torch.randn(3, 4), torch.randn(5, 4), torch.randn(5))[:count]
    labels = torch.tensor([4, -100, 0])

    def fused(x, matrix, bias=None):
        return ours.linear_cross_entropy(x, matrix, labels, linear_bias=bias, reduction=reduction)

    def unfused(*layer):
        return theirs.cross_entropy(theirs.linear(*layer), labels, reduction=reduction)

    got = functional.jacobian(fused, inputs, create_graph, vectorize=True)
    assert_close(got, functional.jacobian(unfused, inputs))
    if create_graph:
        with pytest.raises(NotImplementedError, match="second-order"):
            got[1].sum().backward()


# Zero


@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_a_linear_loss_of_nan_that_is_not_used(reduction):
    x, matrix = torch.full((2, 3), nan, requires_grad=True), torch.ones(4, 3, requires_grad=True)
    loss = ours.linear_cross_entropy(x, matrix, torch.tensor([0, 1]), reduction=reduction)
    loss.nan_to_num().backward()
    assert_close((x.grad, matrix.grad), (torch.zeros(2, 3), torch.zeros(4, 3)), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["cross_entropy", "binary_cross_entropy_with_logits"])
def test_the_second_order_of_nan_that_is_not_used(name):
    x, vector, target = torch.randn(2, 3), torch.randn(2, 3), torch.rand(2, 3).softmax(1)
    x[1], vector[1, 0] = nan, nan

    def second_order(module, rows):
        leaf = x[:rows].clone().requires_grad_()
        loss = getattr(module, name)(leaf, target[:rows], reduction="none")
        upstream = torch.zeros_like(loss).index_fill(0, torch.tensor(0), 1.5).requires_grad_()
        (grad,) = torch.autograd.grad(loss, leaf, upstream, create_graph=True)
        return torch.autograd.grad(grad, (leaf, upstream), vector[:rows])

    for got, want in zip(second_order(ours, 2), second_order(theirs, 1), strict=True):
        assert_close(got[:1], want)
        assert not got[1].any()


def test_an_upstream_gradient_of_zero_can_be_differentiated():
    x, upstream = torch.tensor([0.0, 1.0], requires_grad=True), torch.zeros(2, requires_grad=True)
    loss = ours.differentiable(pylossops.poisson_loss)(x, torch.ones(2), reduction="none")
    (grad,) = torch.autograd.grad(loss, x, upstream, create_graph=True)
    second, first = torch.autograd.grad(grad.sum(), (x, upstream), create_graph=True)
    assert_close(first, x.exp() - 1)
    assert_close(torch.autograd.grad(second.sum(), upstream)[0], x.exp())
