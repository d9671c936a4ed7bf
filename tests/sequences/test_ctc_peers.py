"""Random problems against PyTorch, optax and Paddle's warpctc, all in float64."""

import functools

import numpy as np
import pytest

from pylossops import reference
from tests.sequences.checks import Problem, both_inputs, joined, labels, logits, random_problem
from tests.support import both_precisions, every_reduction, inf, peer


def parts(problem):
    """The logits in float64, the targets, both lengths and a blank that is not negative."""
    x, options = problem.x.astype("f8"), problem.options
    lengths = options["input_lengths"], options["target_lengths"]
    return x, problem.targets, *lengths, options["blank"] % x.shape[-1]


def answered(problem, loss, grad):
    problem = problem.but()
    problem.want = np.asarray(loss), np.asarray(grad)
    return problem


def by_pytorch(problem):
    """Its gradient is NaN beside -inf, so it gets masks that underflow in their place."""
    torch = peer("torch")
    x, *arrays, blank = parts(problem)
    leaf = torch.tensor(np.where(x == -inf, -1e4, x), requires_grad=True)
    use_softmax = problem.options.get("use_softmax", True)
    ctc_loss = functools.partial(
        torch.nn.functional.ctc_loss, leaf.log_softmax(-1), *map(torch.tensor, arrays), blank
    )
    losses = ctc_loss("none", zero_infinity=True)
    possible = ctc_loss("none").detach() < 5e3
    if not use_softmax:  # it takes its input to be normalised, so the normalisers are put back
        used = torch.arange(len(x))[:, None] < torch.tensor(arrays[1])
        losses = losses - (leaf.logsumexp(-1) * used).sum(0)
    (grad,) = torch.autograd.grad(losses[possible].sum(), leaf)
    return answered(problem, losses.detach().where(possible, inf), grad)


@functools.cache
def pytorch_problem(seed, dtype, use_softmax):
    return by_pytorch(random_problem(seed, dtype, use_softmax))


@both_inputs
@both_precisions
def test_pytorch(ops, dtype, use_softmax):
    for seed in range(10, 12 if ops.device else 30):
        pytorch_problem(seed, dtype, use_softmax).check(ops, loss_alone=False)


@both_inputs
def test_the_reference_against_pytorch(use_softmax):
    for seed in range(10, 30):
        problem = pytorch_problem(seed, np.dtype("f8"), use_softmax)
        problem.compare(problem.run(reference))


@every_reduction
@pytest.mark.parametrize("zero_infinity", [False, True])
def test_pytorchs_reductions_and_joined_targets(ops, reduction, zero_infinity):
    torch = peer("torch")
    problem = random_problem(7, "f8", masks=False)
    targets = joined(problem.targets, problem.options["target_lengths"])
    problem = problem.but(targets=targets, reduction=reduction, zero_infinity=zero_infinity)
    x, *arrays, blank = parts(problem)
    leaf = torch.tensor(x, requires_grad=True)
    arguments = leaf.log_softmax(-1), *map(torch.tensor, arrays), blank, reduction
    loss = torch.nn.functional.ctc_loss(*arguments, zero_infinity).detach()
    # Otherwise its gradient for an impossible target is NaN.
    (grad,) = torch.autograd.grad(torch.nn.functional.ctc_loss(*arguments, True).sum(), leaf)
    problem = answered(problem, loss, grad)
    problem.check(ops)
    problem.compare(problem.run(reference))


@functools.cache
def speech_sized():
    lengths = {"input_lengths": np.array([500, 431, 260]), "target_lengths": np.array([100, 7, 99])}
    return by_pytorch(Problem(logits((500, 3, 32)), labels((3, 100), 32), blank=0, **lengths))


def test_pytorch_at_the_size_of_an_utterance(ops):
    speech_sized().check(ops)


def possible_problem(seed):
    """optax gives a large finite loss for an impossible target, and warpctc gives 0."""
    problem = random_problem(seed, "f8", masks=False)
    kept = np.isfinite(problem.want[0])
    lengths = {name: each[kept] for name, each in problem.options.items() if "lengths" in name}
    return problem.but(x=problem.x[:, kept], targets=problem.targets[kept], **lengths)


@functools.cache
def by_optax(seed):
    jax, optax, problem = peer("jax"), peer("optax"), possible_problem(seed)
    x, targets, frames, sizes, blank = parts(problem)
    frame_padding = 1.0 * (np.arange(len(x)) >= frames[:, None])
    label_padding = 1.0 * (np.arange(targets.shape[1]) >= sizes[:, None])

    def total(x):
        arrays = x.swapaxes(0, 1), frame_padding, targets, label_padding
        losses = optax.ctc_loss(*arrays, blank_id=blank)
        return losses.sum(), losses

    with jax.enable_x64():
        grad, losses = jax.jit(jax.grad(total, has_aux=True))(x)
    return answered(problem, losses, grad)


def test_optax(ops):
    by_optax(3).check(ops)


@functools.cache
def by_warpctc(seed):
    paddle, problem = peer("paddle"), possible_problem(seed)
    x, targets, *lengths, blank = parts(problem)
    leaf = paddle.to_tensor(x, stop_gradient=False)
    arrays = map(paddle.to_tensor, (targets.astype("i4"), *lengths))
    losses = paddle.nn.functional.ctc_loss(leaf, *arrays, blank, "none")
    return answered(problem, losses.numpy(), paddle.grad(losses.sum(), leaf)[0].numpy())


def test_warpctc(ops):
    for seed in range(3):
        by_warpctc(seed).check(ops)
