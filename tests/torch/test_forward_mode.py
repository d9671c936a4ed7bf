"""A tangent that reaches a loss is refused, however the loss is called, and no other is."""

import json

import pytest

from tests.bridged_losses import VARIED, each_problem_of
from tests.support import peer
from tests.torch.checks import bound, compiled

torch = peer("torch")
ours = peer("pylossops.torch")
make_fx = peer("torch.fx.experimental.proxy_tensor").make_fx
theirs, assert_close, func = torch.nn.functional, torch.testing.assert_close, torch.func
forward_ad, operators = torch.autograd.forward_ad, torch.ops.pylossops

X, LABELS = torch.zeros(1, 2), torch.tensor([0])


class Loss(torch.nn.Module):
    def forward(self, x, labels):
        return ours.cross_entropy(x, labels)


def linear_backward(x, labels):
    names = ["hidden", "linear_weight", "target"]
    call = json.dumps({"loss": "linear_cross_entropy", "names": names, "options": {}})
    return operators.linear_loss_backward(call, torch.ones(()), x, torch.eye(2), labels)[0]


LEGACY = (None, None, False, -100, 0.0, "mean", torch.float32)
RECORDED = {
    "export": lambda: torch.export.export(Loss(), (X, LABELS)).module(),
    "make_fx": lambda: make_fx(Loss())(X, LABELS),
    "gradient": lambda: make_fx(func.grad(Loss()))(X, LABELS),
    "jit": lambda: torch.jit.trace(Loss(), (X, LABELS)),
    "legacy": lambda: lambda *both: operators.loss(*both, *LEGACY),
    "legacy backward": lambda: lambda *a: operators.loss_backward(torch.ones(()), *a, *LEGACY),
    "linear backward": lambda: linear_backward,
}


@pytest.mark.parametrize("how", RECORDED)
@pytest.mark.filterwarnings("ignore:.*torch.jit.* deprecated")
def test_through_an_operator(how):
    function = RECORDED[how]()
    kind = RuntimeError if how == "jit" else NotImplementedError  # as for any error in TorchScript
    with pytest.raises(kind, match="no forward-mode"):
        func.jacfwd(function)(X, LABELS)
    for x in (X, X.clone().requires_grad_()):
        with forward_ad.dual_level(), pytest.raises(kind, match="no forward-mode"):
            function(forward_ad.make_dual(x, X + 1), LABELS)
    scale = func.jacfwd(lambda s: s * function(X, LABELS))(torch.ones(()))
    assert_close(scale, function(X, LABELS))


def test_a_tangent_of_any_operand_and_beneath_vmap():
    x, function = torch.rand(2, 3), ours.binary_cross_entropy_with_logits
    for loss in (function, func.vmap(function), func.functionalize(function)):
        for position in range(3):
            with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
                loss(*(forward_ad.make_dual(x, x) if i == position else x for i in range(3)))
    for position in range(3):
        with pytest.raises(NotImplementedError, match="no forward-mode"):
            func.jacfwd(func.vmap(function), position)(x, x, x)


def test_a_tangent_that_reaches_compiled_code():
    function = compiled(ours.cross_entropy, "eager")
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="no forward-mode"):
        function(forward_ad.make_dual(X, X + 1), LABELS)


def test_no_tangent_reaches_the_loss():
    x, labels = torch.randn(4, 3), torch.tensor([0, 1, 2, 0])
    got = func.jacfwd(lambda s: s * func.vmap(ours.cross_entropy)(x, labels))(torch.ones(()))
    assert_close(got, theirs.cross_entropy(x, labels, reduction="none"))


@each_problem_of(VARIED)
def test_no_tangent_reaches_per_sample_losses_or_gradients(problem):
    function, x = bound(problem)
    for each, want in zip((function, func.grad(function)), problem.wanted(), strict=True):
        got = func.jacfwd(lambda s, f=each: s * func.vmap(f)(x[None]))(x.new_ones(()))
        assert_close(got[0], torch.tensor(want))
