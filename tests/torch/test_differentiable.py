"""`pylossops.torch.differentiable`, for every training loss."""

import inspect
import io
import itertools
import json
import pickle
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

import pylossops
from pylossops._declarations import DECLARED
from tests.bridged_losses import CRF, LINEAR, PROBLEMS, VARIED, each_problem_of
from tests.support import REDUCTIONS, each_value, nan, peer, run_python
from tests.torch.checks import (
    FLOATS,
    assert_changes_in_place,
    bound,
    compiled,
    loss_and_grad,
    upstream_for,
)

torch = peer("torch")
ours = peer("pylossops.torch")
FlopCounterMode = peer("torch.utils.flop_counter").FlopCounterMode
assert_close, func = torch.testing.assert_close, torch.func
mse_loss = ours.differentiable(pylossops.mse_loss)
reductions = pytest.mark.parametrize("reduction", ["none", "mean"])


def assert_right(problem, function, x, **options):
    got = loss_and_grad(function, x)
    want = problem.wanted(x.double().numpy(), out_grad=upstream_for(got[0]).numpy(), **options)
    tolerance = 20 * torch.finfo(x.dtype).eps if x.itemsize > 2 else torch.finfo(x.dtype).eps
    want = tuple(map(torch.as_tensor, want))
    assert_close(got, want, rtol=tolerance, atol=tolerance, check_dtype=False)
    assert (got[0].dtype, got[1].dtype) == (torch.promote_types(x.dtype, torch.float32), x.dtype)


def test_every_loss_has_a_problem():
    with_two_outputs = {"token_log_probs", "linear_token_log_probs"}  # test_tokens.py has those
    assert {each.name for each in (*PROBLEMS, LINEAR, CRF)} | with_two_outputs == set(DECLARED)
    takes_flag = {
        name for name, each in inspect.getmembers(pylossops, inspect.isfunction)
        if "return_grad" in inspect.signature(each).parameters
    }  # fmt: skip
    assert takes_flag <= set(DECLARED)


@each_problem_of(PROBLEMS)
@reductions
def test_values(problem, reduction):
    function, x = bound(problem, reduction=reduction)
    for dtype in (torch.float64, torch.float32, torch.bfloat16, torch.float16):
        with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
            assert_right(problem, function, x.to(dtype), reduction=reduction)
    assert_right(problem, function, x.mT.contiguous().mT, reduction=reduction)


@each_problem_of(PROBLEMS)
def test_results_can_be_changed_in_place(problem):
    for reduction, dtype in itertools.product(REDUCTIONS, FLOATS):
        function, x = bound(problem, reduction=reduction)
        assert_changes_in_place(function, x.to(dtype))


@each_value
@each_problem_of(PROBLEMS)
@reductions
def test_second_order(problem, reduction):
    function, x = bound(problem, reduction=reduction)
    if problem.has_second_order:
        assert torch.autograd.gradgradcheck(function, x.requires_grad_(), fast_mode=True)
        return
    (grad,) = torch.autograd.grad(function(x.requires_grad_()).sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match=rf"{problem.name}\(\): .*second-order"):
        grad.square().sum().backward()


@each_problem_of([each for each in VARIED if each.has_second_order])
def test_a_whole_hessian_and_no_third_order(problem):
    function, x = bound(problem)
    hessian = func.jacrev(func.grad(function))(x)
    step = 1e-5 * x.cos()
    difference = (problem.wanted(x + step)[1] - problem.wanted(x - step)[1]) / 2
    assert_close(torch.tensordot(hessian, step, 3), torch.tensor(difference), rtol=0, atol=1e-13)
    assert_close(torch.autograd.functional.hessian(function, x, vectorize=True), hessian)
    with pytest.raises(NotImplementedError, match="beyond the second order"):
        func.jacrev(func.jacrev(func.grad(function)))(x)
    with pytest.raises(NotImplementedError, match="no forward-mode"):
        func.hessian(function)(x)


def test_the_hessian_of_an_ignored_row_is_zero_whatever_it_holds():
    function = partial(ours.cross_entropy, target=torch.tensor([0, -100]))
    hessian = func.jacrev(func.grad(function))(torch.tensor([[0, 0], [nan, 0]]))
    assert hessian[0, :, 0].tolist() == [[0.25, -0.25], [-0.25, 0.25]]
    assert not hessian[1].any()
    assert not hessian[:, :, 1].any()


@each_value
@each_problem_of(VARIED)
@reductions
def test_transforms(problem, reduction):
    function, x = bound(problem, reduction=reduction)
    samples = [x, x / 2, -x]
    losses, grads = zip(*map(partial(loss_and_grad, function), samples), strict=True)

    def total(x):
        return (function(x) * upstream_for(losses[0])).sum()

    assert_close(func.grad(total)(x), grads[0])
    assert_close(func.vmap(function, 1)(torch.stack(samples, 1)), torch.stack(losses))
    assert_close(func.vmap(func.grad(total))(torch.stack(samples)), torch.stack(grads))
    assert_close(
        func.grad(lambda x: func.vmap(total)(x).sum())(torch.stack(samples)), torch.stack(grads)
    )
    assert_close(func.functionalize(function)(x), losses[0])


def test_vmap_over_other_operands():
    x, targets, weights = torch.randn(3), torch.randn(2, 4, 3), torch.rand(4, 3)

    def one(target, weight):
        return mse_loss(x, target, sample_weight=weight)

    got = func.vmap(func.vmap(one), (0, None))(targets, weights)
    assert_close(got, ((x - targets) ** 2 * weights).sum(-1) / weights.sum(-1))
    with pytest.raises(NotImplementedError, match="vmap has no samples"):
        func.vmap(one)(targets[0, :0], weights[:0])


def test_a_gradient_for_another_operand_raises():
    x, target = torch.rand(2, 3)
    poisson = ours.differentiable(pylossops.poisson_loss)
    for call in [
        lambda: poisson(x, target.clone().requires_grad_()),
        lambda: func.grad(poisson, 1)(x, target),
        lambda: func.grad(lambda target: func.grad(poisson)(x, 2 * target).sum())(target),
        lambda: func.vmap(poisson)(x, target.clone().requires_grad_()).sum().backward(),
    ]:
        with pytest.raises(NotImplementedError, match="target requires grad, but would get no"):
            call()
    with pytest.raises(NotImplementedError, match=r"to kl_div_with_logits.*functional\.cross_ent"):
        ours.cross_entropy(x, target.softmax(0).requires_grad_())
    with pytest.raises(NotImplementedError, match=r'sample_weight requires grad.*reduction="none"'):
        mse_loss(x, target, sample_weight=[1, 1, torch.ones((), requires_grad=True)])
    with pytest.raises(NotImplementedError, match=r"target holds a tensor .* torch\.stack"):
        mse_loss(x, [1, 1, torch.ones((), requires_grad=True)])
    with pytest.raises(NotImplementedError, match="functionalize around or inside"):
        func.grad(func.functionalize(mse_loss))(x, target)
    with pytest.raises(NotImplementedError, match="no forward-mode"):
        func.jvp(lambda x: mse_loss(x, target), (x,), (x,))


def test_arguments():
    x = torch.tensor([1.0, 5.0])
    assert mse_loss(target=[3, nan], prediction=x, ignore_index=nan, sample_weight=2.0) == 4
    assert list(inspect.signature(mse_loss).parameters) == [
        *("prediction", "target", "ignore_index", "sample_weight", "reduction", "validate")
    ]
    assert pickle.loads(pickle.dumps(mse_loss)) is mse_loss
    for message, call in [
        ("unexpected .* 'return_grad'", lambda: mse_loss(x, x, return_grad=True)),
        ("repeated argument 'target'", lambda: mse_loss(x, x, target=x)),
        ("3 positional arguments", lambda: mse_loss(x, x, x)),
        ("target is missing", lambda: mse_loss(x)),
        ("prediction has type list", lambda: mse_loss([1.0], x)),
        ("prediction has dtype torch.int64", lambda: mse_loss(x.long(), x)),
        ("target has type str", lambda: mse_loss(x, "a")),
        ("ignore_index is a tensor", lambda: mse_loss(x, x, ignore_index=x[0])),
        ("expected a training loss", lambda: ours.differentiable(pylossops.relu)),
        ("expected a training loss", lambda: ours.differentiable(pylossops.reference.mse_loss)),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


@each_problem_of(VARIED)
def test_compiled_with_dynamic_shapes(problem):
    function, x = bound(problem, reduction="none")
    assert_right(problem, compiled(function, dynamic=True), x, reduction="none")


def test_options_that_change_between_compiled_calls():
    def both(x, delta, axis):
        huber = ours.differentiable(pylossops.huber_loss)(x, torch.zeros_like(x), delta=delta)
        return huber + ours.differentiable(pylossops.dice_loss)(x, x.detach() > 0, axis=axis)

    function, x = compiled(both), torch.randn(3, 4)
    for options in [(0.5, 0), (0.25, 1), (2.0, -1)]:
        assert_close(loss_and_grad(function, x, *options), loss_and_grad(both, x, *options))


def bad_target(problem):
    """Far outside the range of a target, or of a label, for a loss that has one."""
    target = problem.target.copy()
    target.flat[1] = 255 if problem.name == "ctc_loss" else -255  # which would end its target
    try:
        problem.loss(problem.x, **problem.with_target(target), **problem.options)
    except ValueError:
        return torch.tensor(target)
    return None


def test_a_compiled_gradient_checks_its_targets():
    """The loss itself is not used, so the compiler drops its operator."""
    checked = [each for each in PROBLEMS if bad_target(each) is not None]
    assert {"binary_cross_entropy_with_logits", "ctc_loss"} < {each.name for each in checked}
    losses = [partial(ours.differentiable(each.loss), **each.options) for each in checked]
    inputs, good = ([torch.tensor(getattr(p, key)) for p in checked] for key in ("x", "target"))

    def total(inputs, targets):
        return sum(losses[i](x, **checked[i].with_target(targets[i])) for i, x in enumerate(inputs))

    gradients = compiled(func.grad(total), "aot_eager_decomp_partition")  # "aot_eager" keeps it
    assert_close(gradients(inputs, good), func.grad(total)(inputs, good))
    for i, problem in enumerate(checked):
        with pytest.raises(ValueError, match=rf"^{problem.name}\(\): .*(255|negative)"):
            gradients(inputs, [*good[:i], bad_target(problem), *good[i + 1 :]])


@pytest.mark.parametrize("name", ["linear", "binary", "unchecked"])
def test_a_traced_gradient_checks_its_targets_unless_told_not_to(name):
    def gradient(x, target):
        x = x.detach().requires_grad_()
        if name == "linear":
            loss = ours.linear_cross_entropy(x[:, None], torch.ones(2, 1), target)
        else:
            loss = ours.binary_cross_entropy_with_logits(x, target, validate=name == "binary")
        return torch.autograd.grad(loss, x, torch.ones(()))[0]

    make_fx = peer("torch.fx.experimental.proxy_tensor").make_fx
    traced = make_fx(gradient, tracing_mode="fake")(torch.zeros(2), torch.zeros(2))
    traced.graph.eliminate_dead_code()
    traced.recompile()
    bad = torch.zeros(2), torch.tensor([0.0, 255.0])
    if name == "unchecked":
        assert traced(*bad).tolist() == [0.25, -127.25]
    else:
        with pytest.raises(ValueError, match="target is 255"):
            traced(*bad)


@pytest.mark.parametrize(
    "mode", [nullcontext, partial(FlopCounterMode, display=False)], ids=["direct", "operator"]
)
def test_an_eager_backward_does_not_check_again(mode):
    """On a GPU that would wait. NumPy changes the target without autograd's knowledge."""
    x, target = torch.zeros(2, requires_grad=True), torch.zeros(2)
    loss = ours.binary_cross_entropy_with_logits(x, target, reduction="none")
    target.numpy()[1] = 255
    with mode():
        assert torch.autograd.grad(loss.sum(), x)[0].tolist() == [0.5, -254.5]


def test_compiled_per_sample_gradients():
    x, target = torch.randn(2, 3, 4)
    assert_close(compiled(func.vmap(func.grad(mse_loss)))(x, target), (x - target) / 2)


@pytest.mark.usefixtures("quick_inductor")
def test_inductor_takes_every_loss_in_one_graph():
    functions, inputs = zip(*(bound(each, reduction="none") for each in PROBLEMS), strict=True)
    inputs = [x.mT.contiguous().mT.requires_grad_() for x in inputs]

    def every(inputs):
        return [functions[i](x) for i, x in enumerate(inputs)]

    def results(function):
        losses = function(inputs)
        return losses, torch.autograd.grad(losses, inputs, list(map(upstream_for, losses)))

    assert_close(results(compiled(every, "inductor")), results(every), rtol=0, atol=0)


@each_problem_of(VARIED)
def test_opcheck(problem):
    names = list(problem.named_arrays())
    options = problem.options | {"reduction": "none"}
    call = json.dumps({"loss": problem.name, "names": names, "options": options})
    x, *others = map(torch.tensor, (problem.x, problem.target, *problem.arrays.values()))
    forward, backward = torch.ops.pylossops.training_loss, torch.ops.pylossops.gradients
    wrt = {"names": [*names, "out_grad"], "wrt": DECLARED[problem.name].differentiates}
    upstream = upstream_for(forward(call, x, *others))
    outcomes = [
        torch.library.opcheck(
            backward.default, (json.dumps(json.loads(call) | wrt), x, *others, upstream)
        ),
        torch.library.opcheck(forward.default, (call, x.requires_grad_(), *others)),
    ]
    assert {result for each in outcomes for result in each.values()} == {"SUCCESS"}


def test_an_exported_program_is_saved_with_its_gradient():
    class Model(torch.nn.Module):
        def forward(self, x, target):
            return mse_loss(x, target, ignore_index=nan, reduction="sum")

    x, target, file = torch.tensor([1.0, 5.0]), torch.tensor([3, nan]), io.BytesIO()
    torch.export.save(torch.export.export(Model(), (x, target)), file)
    file.seek(0)
    loaded = torch.export.load(file).module()
    loss, grad = loss_and_grad(loaded, x, target)
    assert (loss.item(), grad.tolist()) == (4, [10, 0])
    with pytest.raises(NotImplementedError, match="exported or traced program: use backward"):
        func.grad(loaded)(x, target)


@pytest.mark.filterwarnings("ignore:.*torch.jit.* deprecated")
def test_torchscript_and_symbolic_tracing_say_what_to_do():
    def caller(x, target):
        return mse_loss(x, target)

    for thing in (caller, ours.cross_entropy, torch.nn.Sequential(ours.CrossEntropyLoss())):
        with pytest.raises(NotImplementedError, match=r"use torch\.compile"):
            torch.jit.script(thing)
    with pytest.raises(TypeError, match=r"Trace with torch\.export"):
        torch.fx.symbolic_trace(caller)


def test_an_eager_call_does_not_load_the_compiler():
    run_python(
        """
        import sys, torch
        from pylossops.torch import cross_entropy
        cross_entropy(torch.zeros(2, requires_grad=True), torch.tensor(0)).backward()
        assert "torch._dynamo" not in sys.modules
        """
    )


@pytest.mark.parametrize("size", [3, 5000], ids=["made in forward", "made in backward"])
def test_an_upstream_gradient_that_is_scaled_traced_or_dual(size):
    x, one = torch.randn(size, requires_grad=True), torch.ones(())

    def backward(loss, upstream):
        return torch.autograd.grad(loss, x, upstream)[0]

    losses = [mse_loss(x, torch.zeros(size), reduction="sum") for _ in range(4)]
    assert_close([backward(losses[0], one), backward(losses[1], 3 * one)], [2 * x, 6 * x])
    traced = peer("torch.fx.experimental.proxy_tensor").make_fx(lambda u: backward(losses[2], u))
    assert_close(traced(one)(4 * one), 8 * x)
    forward_ad = torch.autograd.forward_ad
    refusal = pytest.raises((TypeError, NotImplementedError), match=r"tangent|forward mode")
    with forward_ad.dual_level(), refusal:  # PyTorch 2.4 raises its own error first
        backward(losses[3], forward_ad.make_dual(one, one))


def test_the_second_order_of_a_subclass():
    x = torch.randn(3).as_subclass(type("Subclass", (torch.Tensor,), {})).requires_grad_()
    loss = mse_loss(x, torch.zeros(3), reduction="sum")
    (grad,) = torch.autograd.grad(loss, x, create_graph=True)
    assert torch.autograd.grad(grad.sum(), x)[0].tolist() == [2, 2, 2]


def test_compiled_with_numpy_options_or_a_bad_shape():
    x, labels = torch.randn(4, 3), torch.tensor([0, 1, 2, 0])
    module = ours.CrossEntropyLoss(ignore_index=np.int64(1), label_smoothing=np.float32(0.25))
    torch.compiler.reset()
    assert_close(torch.compile(module, backend="aot_eager")(x, labels), module(x, labels))
    with pytest.raises(ValueError, match="target has shape"):
        compiled(ours.cross_entropy)(x, labels[1:], reduction="none")
