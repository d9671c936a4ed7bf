"""The drop-ins for CTC and for a last linear layer."""

import itertools
import json

import pytest

from tests.support import every_reduction, peer
from tests.torch.checks import (
    FLOATS,
    assert_changes_in_place,
    compiled,
    loss_and_grad,
    upstream_for,
)

torch = peer("torch")
ours = peer("pylossops.torch")
theirs, assert_close = torch.nn.functional, torch.testing.assert_close

# CTC

TARGETS = torch.tensor([[1, 2, 2], [3, 1, 1], [2, 2, 2]])


def after_softmax(function):
    return lambda x, *arguments, **options: function(x.log_softmax(-1), *arguments, **options)


@every_reduction
def test_ctc_loss(reduction):
    x, lengths = torch.randn(6, 3, 4, dtype=torch.float64), ((6, 5, 4), (3, 2, 3))
    for arguments in [
        (x, TARGETS, *lengths),
        (x, torch.tensor([1, 2, 2, 3, 1, 2, 2, 2]), *map(torch.tensor, lengths)),
        (x[:, 0], TARGETS[0], torch.tensor(6), torch.tensor(3)),
        (x, TARGETS, *(torch.tensor(each)[:, None] for each in lengths)),
        (x[:, 0], TARGETS[:1], (6,), (3,)),
    ]:
        options = {"reduction": reduction, "zero_infinity": True}
        want = loss_and_grad(after_softmax(theirs.ctc_loss), *arguments, **options)
        assert_close(loss_and_grad(after_softmax(ours.ctc_loss), *arguments, **options), want)
        assert_close(loss_and_grad(after_softmax(ours.CTCLoss(**options)), *arguments), want)


def test_ctc_loss_has_the_true_gradient_of_any_scores():
    x = torch.randn(6, 3, 5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: ours.ctc_loss(x, TARGETS, [6] * 3, [3] * 3, 4), x)


def test_ctc_loss_compiled_under_autocast():
    x, function = torch.randn(6, 3, 4).bfloat16(), after_softmax(ours.CTCLoss())
    arguments = (TARGETS, (6, 6, 6), (3, 2, 1))
    with torch.autocast("cpu"):
        got = loss_and_grad(compiled(function), x, *arguments)
        assert_close(got[0], after_softmax(theirs.ctc_loss)(x, *arguments))
        assert_close(got, loss_and_grad(function, x, *arguments))


# The linear loss


def unfused(input, linear_weight, target, linear_bias=None, chunk_size=None, **options):
    return theirs.cross_entropy(theirs.linear(input, linear_weight, linear_bias), target, **options)


def layer(dtype=torch.float64):
    shapes = {"input": (7, 4), "linear_weight": (5, 4), "linear_bias": (5,)}
    return {name: torch.randn(shape, dtype=dtype) for name, shape in shapes.items()}


LABELS = torch.tensor([0, 4, -100, 2, 2, 1, 3])


def loss_and_grads(function, parameters, learnt=None, **options):
    leaves = {name: parameters[name].detach().requires_grad_() for name in learnt or parameters}
    loss = function(**parameters | leaves, target=LABELS, **options)
    return loss.detach(), torch.autograd.grad(loss, list(leaves.values()), upstream_for(loss))


@every_reduction
def test_linear_cross_entropy(reduction):
    full, weight = layer(), torch.rand(5, dtype=torch.float64)
    no_bias = {name: full[name] for name in ("input", "linear_weight")}
    cases = [(full, None), (no_bias, None), (full, ["linear_bias"]), (full, ["input"])]
    for (parameters, learnt), options in itertools.product(
        cases, [{}, {"weight": weight, "label_smoothing": 0.25, "chunk_size": 2}]
    ):
        got, want = (
            loss_and_grads(function, parameters, learnt, reduction=reduction, **options)
            for function in (ours.linear_cross_entropy, unfused)
        )
        assert_close(got, want)


def test_the_linear_loss_of_a_single_row_and_of_a_batch_of_sequences():
    x, matrix, _ = layer().values()
    assert_close(
        ours.linear_cross_entropy(x[0], matrix, LABELS[0]), unfused(x[0], matrix, LABELS[0])
    )
    got = ours.linear_cross_entropy(x[None], matrix, LABELS[None], reduction="none")
    assert_close(got, unfused(x, matrix, LABELS, reduction="none")[None])


@every_reduction
def test_the_linear_loss_and_its_gradients_can_be_changed_in_place(reduction):
    def function(x, matrix, bias):
        return ours.linear_cross_entropy(x, matrix, LABELS, linear_bias=bias, reduction=reduction)

    for dtype in FLOATS:
        assert_changes_in_place(function, *layer(dtype).values())


def test_a_second_backward_of_the_linear_loss():
    x, matrix, _ = layer().values()
    loss = ours.linear_cross_entropy(x, matrix.requires_grad_(), LABELS)
    (3 * loss).backward(retain_graph=True)
    loss.backward(retain_graph=True)
    assert_close(matrix.grad, 4 * torch.autograd.grad(unfused(x, matrix, LABELS), matrix)[0])
    (grad,) = torch.autograd.grad(loss, matrix, create_graph=True)
    with pytest.raises(NotImplementedError, match="second-order"):
        grad.square().sum().backward()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_the_linear_loss_under_autocast(dtype):
    parameters = layer(torch.float32)
    with torch.autocast("cpu", dtype):
        got = loss_and_grads(ours.linear_cross_entropy, parameters)
    tolerance = 8 * torch.finfo(dtype).eps
    assert_close(got, loss_and_grads(unfused, parameters), rtol=tolerance, atol=tolerance)


def test_a_float16_linear_loss_is_scaled_before_it_is_rounded():
    matrix = torch.tensor([[0.0], [-20.0]], dtype=torch.float16, requires_grad=True)
    with torch.autocast("cpu", torch.float16):
        loss = ours.linear_cross_entropy(torch.ones(1, 1), matrix, torch.tensor([0]))
    (2.0**20 * loss).backward()
    assert_close(
        matrix.grad[1].item(), 2.0**20 * torch.tensor(-20.0).exp().item(), rtol=1e-3, atol=0
    )


@every_reduction
def test_the_linear_loss_compiled(reduction):
    parameters, function = layer(), compiled(ours.linear_cross_entropy, dynamic=True)
    got, want = (
        loss_and_grads(each, parameters, reduction=reduction) for each in (function, unfused)
    )
    assert_close(got, want)


def test_the_linear_loss_transformed():
    x, matrix, _ = layer().values()
    got, want = (
        torch.vmap(torch.func.grad(function, (0, 1)), (0, None, 0))(x[3:], matrix, LABELS[3:])
        for function in (ours.linear_cross_entropy, unfused)
    )
    assert_close(got, want)


def test_opcheck_of_the_linear_loss():
    names = ["hidden", "linear_weight", "linear_bias", "target"]
    call = json.dumps({"loss": "linear_cross_entropy", "names": names, "options": {}})
    x, matrix, bias = layer(torch.float32).values()
    tensors, operators = (
        (x.T.contiguous().T, matrix.double(), bias.half(), LABELS),
        torch.ops.pylossops,
    )
    wrt = {"names": [*names, "out_grad"], "wrt": names[:3]}
    arguments = json.dumps(json.loads(call) | wrt), *tensors, x[0, 0]
    outcomes = torch.library.opcheck(operators.gradients.default, arguments)
    tensors[1].requires_grad_()
    more = torch.library.opcheck(operators.training_loss.default, (call, *tensors))
    assert {*outcomes.values(), *more.values()} == {"SUCCESS"}


@pytest.mark.parametrize("count", [2, 3], ids=["no bias", "bias"])
def test_the_linear_backward_operator_of_saved_programs(count):
    parameters = dict(list(layer().items())[:count])
    names = [*["hidden", "linear_weight", "linear_bias"][:count], "target"]
    call = json.dumps({"loss": "linear_cross_entropy", "names": names, "options": {}})
    loss, want = loss_and_grads(unfused, parameters)
    operator = torch.ops.pylossops.linear_loss_backward.default
    assert_close(operator(call, upstream_for(loss), *parameters.values(), LABELS), list(want))
