"""The two cross-entropy drop-ins under PyTorch's compilers and tracers."""

import itertools
import json
from functools import partial

import pytest

from tests.support import peer
from tests.torch.checks import compiled, loss_and_grad
from tests.torch.drop_ins import (
    BINARY,
    SOFTMAX,
    assert_matches,
    batch,
    both_losses,
    odd_layouts,
    steps,
    variants,
)

torch = peer("torch")
ours = peer("pylossops.torch")
theirs = torch.nn.functional
checkpoint = peer("torch.utils.checkpoint").checkpoint
assert_close = torch.testing.assert_close


@both_losses
def test_compiled(name):
    function = compiled(getattr(ours, name))
    for x, target, options in list(variants(name, (3, 4, 5)))[-3:]:
        assert_matches(name, x, target, function=function, **options)


def test_compiled_module_with_dynamic_shapes():
    module = compiled(ours.CrossEntropyLoss(reduction="none"), dynamic=True)
    assert_matches(SOFTMAX, *batch(SOFTMAX), function=lambda *a, **_: module(*a), reduction="none")
    with peer("torch._dynamo").config.patch(error_on_recompile=True):
        x, labels = batch(SOFTMAX, (9, 7))
        assert_matches(SOFTMAX, x, labels, function=lambda *a, **_: module(*a), reduction="none")
        with pytest.raises(ValueError, match="a class from 0 to 6"):
            module(x.requires_grad_(), labels + 7)


def test_compiled_under_autocast_with_a_deprecated_argument():
    x, labels = batch(SOFTMAX, dtype=torch.bfloat16)
    function = compiled(lambda x: ours.cross_entropy(x, labels, size_average=False))
    with torch.autocast("cpu"):
        want = loss_and_grad(theirs.cross_entropy, x, labels, reduction="sum")
        assert_close(loss_and_grad(function, x), want)


@pytest.mark.usefixtures("quick_inductor")
def test_inductor():
    x, labels = batch(SOFTMAX, (3, 4, 5))
    mask = torch.rand(3, 4, 5)

    def model(module, x):
        """One generated kernel, as each takes seconds to build, reads a transposed result."""
        each = module.binary_cross_entropy_with_logits(x, transposed, reduction="none")
        return module.cross_entropy(each + mask, labels)

    transposed = mask.mT.contiguous().mT
    function = compiled(partial(model, ours), "inductor")
    assert_close(loss_and_grad(function, x), loss_and_grad(partial(model, theirs), x))


@both_losses
def test_fake_kernels_describe_the_real_results(name):
    def layout(tensor):
        return tensor.shape, tensor.dtype, steps(tensor)

    function, options = getattr(ours, name), {"axis": 1} if name == SOFTMAX else {}
    for shape, dtype in [((3, 4, 5), torch.float32), ((3, 4, 1), torch.bfloat16)]:
        x, target = batch(name, shape, dtype)
        for view, reduction in itertools.product(odd_layouts(x), ["none", "mean"]):
            results = []
            for device in ("cpu", "meta"):
                leaf = (
                    view
                    if device == "cpu"
                    else view.new_empty_strided(shape, view.stride(), device=device)
                )
                leaf = leaf.detach().requires_grad_()
                with torch.device(device):  # any mode sends a call through the operators
                    loss = function(leaf, target.to(device), reduction=reduction)
                call = json.dumps({"loss": name, "names": ["logits", "target"], "options": options})
                backward = torch.ops.pylossops.training_loss_backward
                grad = backward(call, torch.ones((), device=device), leaf, target.to(device))
                results.append((layout(loss), layout(grad)))
            assert results[0] == results[1]


@both_losses
@pytest.mark.parametrize("how", ["forward", "pre_dispatch", "backward", "checkpoint"])
def test_make_fx_records_the_call(name, how):
    make_fx = peer("torch.fx.experimental.proxy_tensor").make_fx

    def step(x, target):
        function = getattr(ours, name)
        if how == "checkpoint":
            function = partial(checkpoint, function, use_reentrant=False)
        if how in ("forward", "pre_dispatch"):
            return function(x, target)
        x = x.detach().requires_grad_()
        return torch.autograd.grad(function(x, target), x)

    traced, other = make_fx(step, pre_dispatch=how == "pre_dispatch")(*batch(name)), batch(name)
    assert_close(traced(*other), step(*other))


@both_losses
@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.* deprecated")
def test_a_jit_trace_records_the_call(name):
    x, target = batch(name)
    function = partial(getattr(ours, name), reduction="none")
    traced = torch.jit.trace(lambda x, target: function(x, target), (x, target))
    assert_matches(name, *batch(name), function=lambda *a, **_: traced(*a), reduction="none")


@pytest.mark.parametrize("binary", [False, True])
def test_opcheck(binary):
    x, target = batch(BINARY if binary else SOFTMAX)
    arguments = (
        x.requires_grad_(),
        target,
        torch.rand(5),
        None,
        binary,
        None,
        0.0,
        "none",
        x.dtype,
    )
    outcomes = torch.library.opcheck(torch.ops.pylossops.loss.default, arguments)
    assert set(outcomes.values()) == {"SUCCESS"}
