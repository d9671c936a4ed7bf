"""Inputs and checks for the two cross-entropy drop-ins."""

import itertools
from functools import partial

import pytest

from tests.support import REDUCTIONS, peer
from tests.torch.checks import loss_and_grad

torch = peer("torch")
ours = peer("pylossops.torch")
theirs = torch.nn.functional
assert_close = torch.testing.assert_close

SOFTMAX, BINARY = "cross_entropy", "binary_cross_entropy_with_logits"
both_losses = pytest.mark.parametrize("name", [SOFTMAX, BINARY])


def batch(name, shape=(6, 5), dtype=torch.float32):
    x = (3 * torch.randn(shape)).to(dtype)
    if name == BINARY:
        return x, torch.rand(shape).to(dtype)
    axis = min(1, len(shape) - 1)
    return x, torch.randint(shape[axis], shape[:axis] + shape[axis + 1 :])


def variants(name, shape):
    """Float64 logits with every kind of target and option."""
    x, target = batch(name, shape, torch.float64)
    positive = partial(torch.rand, dtype=torch.float64)
    if name == BINARY:
        targets = [(target, {}), (target.round(), {})]
        extras = [{"weight": positive(shape)}, {"pos_weight": 4 * positive(shape[-1:])}]
    else:
        axis = min(1, len(shape) - 1)
        targets = [(target, {}), (positive(shape).softmax(axis), {})]
        if target.numel() > 1:
            for ignored in (-100, 1):
                labels = target.flatten().index_put((torch.arange(2),), torch.tensor([ignored, 0]))
                targets.append((labels.view_as(target), {"ignore_index": ignored}))
        extras = [{"weight": positive(shape[axis])}, {"label_smoothing": 0.2}]
    extras += [{}, extras[0] | extras[1]]
    for (target, options), extra, reduction in itertools.product(targets, extras, REDUCTIONS):
        yield x, target, {**options, **extra, "reduction": reduction}


def assert_matches(name, x, *arguments, function=None, **options):
    got = loss_and_grad(function or getattr(ours, name), x, *arguments, **options)
    want = loss_and_grad(getattr(theirs, name), x, *arguments, **options)
    tight = {"rtol": 1e-12, "atol": 1e-13} if x.dtype == torch.float64 else {}
    assert_close(got, want, **tight)


def odd_layouts(x):
    """Views with the shape of a 3-D `x`."""
    for order in itertools.permutations(range(3)):
        yield x.permute(order).contiguous().permute([order.index(axis) for axis in range(3)])
    yield x.repeat(1, 2, 2)[:, : x.shape[1], ::2]
    yield x[:1].expand_as(x)
    yield x.permute(2, 1, 0).contiguous().permute(2, 1, 0)[:, :1].expand_as(x)
    yield x.flatten().as_strided(x.shape, (1, 1, 1))


def steps(tensor):
    return [step for step, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]
