"""The two cross-entropy drop-ins of pylossops.torch, against PyTorch's own."""

import copy
import inspect
import itertools
import tracemalloc
from functools import partial

import pytest

from tests.support import REDUCTIONS, inf, peer, run_python
from tests.torch.checks import FLOATS, loss_and_grad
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

NARROW = [torch.float16, torch.bfloat16]


# PyTorch's interface


# Only a recent PyTorch has a linear_cross_entropy.
@pytest.mark.parametrize("name", [n for n in ours.__all__ if hasattr(theirs, n) or n[0].isupper()])
def test_signatures(name):
    def parameters(function):
        every = inspect.signature(function).parameters.values()
        own = ("validate", "options", "chunk_size", "softcap", "z_loss", "sample_weight")
        return [(p.name, p.kind, p.default) for p in every if p.name not in own]

    got, want = getattr(ours, name), getattr(theirs, name, None) or getattr(torch.nn, name)
    assert parameters(got) == parameters(want)
    if inspect.isclass(got):
        assert parameters(got.forward) == parameters(want.forward)


@both_losses
def test_every_option_and_rank(name):
    for shape in [(5,), (6, 5), (3, 300), (3, 4, 5), (2, 3, 4, 2)] + [()] * (name == BINARY):
        for x, target, options in variants(name, shape):
            assert_matches(name, x, target, **options)


@both_losses
def test_layouts(name):
    x, target = batch(name, (3, 4, 5))
    for view, reduction in itertools.product(odd_layouts(x), REDUCTIONS):
        assert_matches(name, view, target, reduction=reduction)
        assert name == BINARY or ours.cross_entropy(view, target, reduction="none").is_contiguous()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_an_unreduced_binary_loss_has_pytorchs_strides(dtype):
    for shape in [(3, 4, 5), (3, 1, 5)]:
        x, target = batch(BINARY, shape, dtype)
        for view, labels in itertools.product(odd_layouts(x), odd_layouts(target)):
            want = theirs.binary_cross_entropy_with_logits(view, labels, reduction="none")
            call = partial(ours.binary_cross_entropy_with_logits, reduction="none")
            with torch.device("cpu"):  # any mode sends a call through the operator
                dispatched = call(view, labels)
            on_meta = [
                t.new_empty_strided(shape, t.stride(), device="meta") for t in (view, labels)
            ]
            eager = call(view, labels)
            assert steps(eager) == steps(dispatched) == steps(call(*on_meta)) == steps(want)
            assert torch.equal(eager, dispatched)
            assert_close(eager, call(view.contiguous(), labels.contiguous()))


def test_the_loss_of_channels_last_logits_can_be_viewed_and_is_not_copied():
    x, target = batch(BINARY, (4, 3, 50, 50))
    x = x.contiguous(memory_format=torch.channels_last)
    assert_matches(BINARY, x, target, reduction="none")
    tracemalloc.start()
    loss = ours.binary_cross_entropy_with_logits(x.requires_grad_(), target, reduction="none")
    ours_too = tracemalloc.get_traced_memory()[1]  # PyTorch's allocation is not traced
    tracemalloc.stop()
    assert loss.view(4, -1).shape == (4, 7500)
    assert ours_too < x.nbytes / 10


@both_losses
def test_deprecated_reductions(name):
    x, target = batch(name)
    for size_average, reduce in list(itertools.product([None, True, False], repeat=2))[1:]:
        options = {"size_average": size_average, "reduce": reduce, "reduction": "sum"}
        with pytest.warns(UserWarning, match="deprecated"):
            want = getattr(theirs, name)(input=x, target=target, **options)
        with pytest.warns(UserWarning, match="deprecated") as caught:
            got = getattr(ours, name)(input=x, target=target, **options)
        assert_close(got, want)
        assert caught[0].filename == __file__


@pytest.mark.parametrize("autocast", [False, True])
def test_result_dtypes(autocast):
    x, labels = batch(SOFTMAX)
    p = torch.full(x.shape, 0.2)
    with torch.autocast("cpu", enabled=autocast):
        for first, second, third in itertools.product(FLOATS, repeat=3):
            for name, arguments in [
                (SOFTMAX, (labels,)),
                (SOFTMAX, (p.to(second), p[0].to(third))),
                (BINARY, (p.to(second), p[0].to(third))),
            ]:
                got, want = (
                    loss_and_grad(getattr(module, name), x.to(first), *arguments)
                    for module in (ours, theirs)
                )
                assert [each.dtype for each in got] == [each.dtype for each in want]


@both_losses
@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_16_bit_results_are_rounded_once(name, dtype):
    x, target = batch(name, (6, 50), dtype)
    wide = target.double() if name == BINARY else target
    for reduction in REDUCTIONS:
        got = loss_and_grad(getattr(ours, name), x, target, reduction=reduction)
        want = loss_and_grad(getattr(theirs, name), x.double(), wide, reduction=reduction)
        assert_close(got, want, rtol=0.51 * torch.finfo(dtype).eps, atol=1e-6, check_dtype=False)


def test_modules():
    weight = torch.rand(5)
    softmax = {"weight": weight, "ignore_index": 2, "label_smoothing": 0.1, "reduction": "none"}
    binary = {"weight": weight, "pos_weight": 3 * weight.flip(0), "reduction": "sum"}
    for kind, name, options in [
        ("CrossEntropyLoss", SOFTMAX, softmax),
        ("BCEWithLogitsLoss", BINARY, binary),
    ]:
        model = getattr(torch.nn, kind)(**options).double()
        blank = {k: torch.zeros(5) if torch.is_tensor(v) else v for k, v in options.items()}
        module = copy.deepcopy(getattr(ours, kind)(**blank)).to(torch.float64)
        module.load_state_dict(model.state_dict())
        assert_close(module.state_dict(), model.state_dict())
        x, target = batch(name, dtype=torch.float64)
        assert_close(loss_and_grad(module, x, target), loss_and_grad(model, x, target))
        assert "Pylossops" in module(input=x.requires_grad_(), target=target).grad_fn.name()


# Autograd


@both_losses
def test_second_order(name):
    def product(function, x, *arguments, **options):
        def total(x):
            return function(x, *arguments, **options).square().sum()

        return torch.autograd.functional.hvp(total, x, x.cos())[1]

    for x, target, options in variants(name, (2, 3, 2)):
        got, want = (product(getattr(each, name), x, target, **options) for each in (ours, theirs))
        assert_close(got, want)


def test_validate():
    x, labels = torch.zeros(2, 3), torch.tensor([0, 3])
    each = ours.cross_entropy(x, labels, reduction="none", validate=False)
    assert each.isnan().tolist() == [False, True]
    assert ours.CrossEntropyLoss(validate=False)(x, labels).isnan()
    want = theirs.binary_cross_entropy_with_logits(x + 1, x + 5)
    assert_close(ours.binary_cross_entropy_with_logits(x + 1, x + 5, validate=False), want)
    assert_close(ours.BCEWithLogitsLoss(validate=False)(x + 1, x + 5), want)


@both_losses
def test_second_backward_and_a_loss_changed_in_place(name):
    x, target = batch(name)
    grads = []
    for module in (ours, theirs):
        leaf = x.clone().requires_grad_()
        loss = getattr(module, name)(leaf, target)
        loss /= 4
        loss.backward(retain_graph=True)
        leaf.grad *= 5
        (3 * loss).backward()
        grads.append(leaf.grad)
        with pytest.raises(RuntimeError, match="second time"):
            loss.backward()
    assert_close(*grads)


@both_losses
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_autograd(name, mode):
    x, target = batch(name)
    weight = torch.nn.Parameter(torch.rand(5))
    with mode():
        for logits in (x.requires_grad_(), 2 * x):
            got = getattr(ours, name)(logits, target, weight)
            assert not got.requires_grad
            assert_close(got, getattr(theirs, name)(logits, target, weight))


@both_losses
def test_loss_scaling_comes_before_rounding(name):
    """Unscaled, most of these gradients are below float16's smallest number."""
    x = torch.tensor([[0.0, -18.0, -19.0, -20.0]], dtype=torch.float16, requires_grad=True)
    target = torch.zeros(1, 4) if name == BINARY else torch.tensor([0])
    with torch.autocast("cpu", torch.float16):
        loss = getattr(ours, name)(x, target)
    torch.amp.GradScaler("cpu", init_scale=2.0**17).scale(loss).backward()
    wide = x.detach().double().requires_grad_()
    (
        2.0**17 * getattr(theirs, name)(wide, target.double() if name == BINARY else target)
    ).backward()
    assert_close(x.grad.double(), wide.grad, rtol=5e-4, atol=0)


@both_losses
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_the_gradient_is_the_only_large_allocation(name, dtype):
    """The profiler sees PyTorch's allocations, and tracemalloc sees ours."""
    x, target = batch(name, (64, 20, 250), dtype)
    x = x.requires_grad_()
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        with torch.autocast("cpu"):
            getattr(ours, name)(x.transpose(0, 2), target.transpose(0, -1)).backward()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    by_pytorch = sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())
    assert x.nbytes <= peak + by_pytorch < 1.1 * x.nbytes


def test_checkpointing_and_a_zero_upstream_gradient():
    x, labels = batch(SOFTMAX)
    recomputed = partial(checkpoint, ours.cross_entropy, use_reentrant=False)
    assert_matches(SOFTMAX, x, labels, function=recomputed)
    _, grad = loss_and_grad(lambda x: ours.cross_entropy(x, labels).sgn(), x)
    assert_close(grad, torch.zeros_like(x))


def test_logits_changed_before_backward_are_noticed():
    x, labels = batch(SOFTMAX)
    logits = 2 * x.requires_grad_()
    loss = ours.cross_entropy(logits, labels)
    logits += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@both_losses
def test_other_gradients_raise(name):
    function, x = getattr(ours, name), torch.randn(6, 5, requires_grad=True)
    operands = {"target": torch.rand(6, 5).softmax(1), "weight": torch.rand(5)}
    operands |= {"pos_weight": torch.rand(5)} if name == BINARY else {}
    for key, value in operands.items():
        with pytest.raises(NotImplementedError, match=rf"{name}\(\): {key} requires grad"):
            function(x, **operands | {key: value.clone().requires_grad_()})
    loss = function(x, **operands)
    (grad,) = torch.autograd.grad(loss, x, create_graph=True)
    assert_close(grad, torch.autograd.grad(getattr(theirs, name)(x, **operands), x)[0])
    (second,) = torch.autograd.grad(grad.square().sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="no gradients beyond the second order"):
        second.sum().backward()
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="no forward-mode"):
        function(forward_ad.make_dual(x.detach(), x.detach()), **operands)


# Where the contract overrules PyTorch


def test_special_values():
    x = torch.tensor([[0, 0], [-inf, -inf]])
    loss, grad = loss_and_grad(ours.cross_entropy, x, torch.tensor([0, -100]))
    assert_close((loss, grad), (torch.tensor(2.0).log(), torch.tensor([[1.25, -1.25], [0, 0]])))
    loss, grad = loss_and_grad(ours.cross_entropy, x, torch.tensor([-100, -100]))
    assert (loss.item(), grad.tolist()) == (0, [[0, 0], [0, 0]])
    for name in (SOFTMAX, BINARY):
        loss, grad = loss_and_grad(getattr(ours, name), *batch(name, (0, 3)))
        assert (loss.item(), grad.shape) == (0, (0, 3))


def test_missing_labels_masked_by_weight():
    x, target, weight = torch.tensor([[1.0, 1], [0, -1], [1, 0]])
    x = x.requires_grad_()
    loss = ours.binary_cross_entropy_with_logits(x, target, weight)
    loss.backward()
    assert_close((loss, x.grad), (torch.tensor(0.656630844), torch.tensor([0.365529289, 0])))


def test_ignore_index_with_probabilities_warns_once():
    x, target = torch.zeros(2, 2), torch.eye(2, dtype=torch.int64)
    with pytest.warns(UserWarning, match="ignore_index has no effect") as caught:
        loss, _ = loss_and_grad(lambda x: ours.cross_entropy(x, target, ignore_index=0), x)
    assert [each.filename for each in caught] == [__file__]
    assert_close(loss, torch.tensor(2.0).log())
    with pytest.warns(UserWarning, match="ignore_index has no effect") as caught:
        ours.CrossEntropyLoss(ignore_index=0)(x, target)
    assert [each.filename for each in caught] == [__file__]


def test_bad_arguments():
    x, labels = batch(SOFTMAX)
    for name, error, message, arguments in [
        (SOFTMAX, ValueError, "a class from 0 to 4", (x, labels + 5)),
        (SOFTMAX, ValueError, "not probabilities", (x, torch.ones_like(x))),
        (SOFTMAX, ValueError, "target has shape", (x, labels[1:])),
        (SOFTMAX, ValueError, "reduction is 'max'", (x, labels, None, None, 0, None, "max")),
        (SOFTMAX, TypeError, "input has dtype torch.int64", (x.long(), labels)),
        (SOFTMAX, TypeError, "input has type ndarray", (x.numpy(), labels)),
        (SOFTMAX, TypeError, "target has type NoneType", (x, None)),
        (SOFTMAX, TypeError, "weight has type list", (x, labels, [1.0] * 5)),
        (BINARY, ValueError, r"in \[0, 1\]", (x, torch.full_like(x, -100))),
        (BINARY, ValueError, "target has shape", (x, torch.ones(5))),
        (BINARY, ValueError, "target has shape", (x, torch.ones(5), None, None, None, "none")),
        (BINARY, TypeError, "target is a sparse", (x, x.to_sparse(), None, None, None, "none")),
    ]:
        with pytest.raises(error, match=rf"{name}\(\): .*{message}"):
            getattr(ours, name)(*arguments)


# Importing


def test_pytorch_is_imported_only_on_request_and_missed_helpfully():
    done = run_python(
        """
        import sys, pylossops
        assert "torch" not in sys.modules and "pylossops.torch" not in sys.modules
        sys.modules["torch"] = None
        import pylossops.torch
        """,
        check=False,
    )
    assert "ModuleNotFoundError: pylossops.torch needs PyTorch" in done.stderr
