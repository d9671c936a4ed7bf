"""The training losses over rows against PyTorch's autograd, in every combination of options."""

import functools
import itertools

import numpy as np
import pytest

from pylossops import reference
from tests.peers import assert_agree
from tests.rows.training_checks import run
from tests.support import REDUCTIONS, every_reduction, inf, peer
from tools.accuracy.hard_rows import DICE, ENTROPY, KL, NLL
from tools.accuracy.row_inputs import (
    factors,
    labels_for,
    logits,
    mask_for,
    probabilities_for,
    sample_weights,
    some_labels,
    teacher_for,
)

torch = peer("torch")
F = torch.nn.functional
SHAPES = [(9, 5), (4, 70), (2, 4, 3), (4, 131)]  # classes are on axis 1


# Each gives the items' losses, and what they count in a mean.


def cross_entropy(x, target, weight=None, label_smoothing=0.0, softcap=None, z_loss=0.0):
    if softcap:
        x = torch.where(x == -inf, x, softcap * torch.tanh(x / softcap))
    losses = F.cross_entropy(x, target, weight, reduction="none", label_smoothing=label_smoothing)
    if target.is_floating_point():
        return losses + z_loss * x.logsumexp(1) ** 2, torch.ones_like(losses)
    return losses + z_loss * x.logsumexp(1) ** 2 * (target != -100), nll_loss(x, target, weight)[1]


def nll_loss(x, target, weight=None):
    return [F.nll_loss(each, target, weight, reduction="none") for each in (x, -torch.ones_like(x))]


def kl_div_with_logits(x, teacher, temperature=1.0, reverse=False):
    x, teacher = (each.masked_fill(each == -inf, -1e9) / temperature for each in (x, teacher))
    logs = x.log_softmax(1), teacher.log_softmax(1)
    terms = F.kl_div(*logs[:: -1 if reverse else 1], reduction="none", log_target=True)
    return temperature**2 * terms.sum(1), torch.ones_like(terms.sum(1))


def softmax_entropy(x, target, temperature=1.0):
    finite = x.masked_fill(x == -inf, -1e9)  # else its gradient is NaN
    entropy = torch.distributions.Categorical(logits=finite.movedim(1, -1) / temperature).entropy()
    return entropy, torch.ones_like(entropy)


def dice_loss(x, target, axis, smooth=1.0):
    kept = target != -100
    p, t = x.sigmoid() * kept, target * kept
    size = (p + t).sum(axis) + smooth
    losses = 1 - (2 * (p * t).sum(axis) + smooth) / size.masked_fill(size == 0, 1)
    return losses * (size != 0), kept.any(axis)


def by_autograd(
    formula, x, target, reduction, out_grad, sample_weight=None, return_hess=False, **options
):
    def tensor(value):
        return torch.tensor(value) if isinstance(value, np.ndarray) else value

    leaf = torch.tensor(x, requires_grad=True)
    share = 1 if sample_weight is None else tensor(sample_weight)
    losses, counts = formula(leaf, tensor(target), **{k: tensor(v) for k, v in options.items()})
    loss = share * losses if reduction == "none" else (share * losses).sum()
    loss = loss / (share * counts).sum() if reduction == "mean" else loss
    results = [loss, *torch.autograd.grad(loss, leaf, tensor(out_grad), create_graph=return_hess)]
    if return_hess:  # rows do not depend on each other, so one pass serves a class of all
        columns = results[1].unbind(1)
        blocks = (torch.autograd.grad(each.sum(), leaf, retain_graph=True)[0] for each in columns)
        results.append(torch.stack([block[:, c] for c, block in enumerate(blocks)], 1))
    return [each.detach().numpy() for each in results]


def masked(x):
    """Every third class but for the labels."""
    x = x.copy()
    x[:, 1::3] = -inf
    np.put_along_axis(x, labels_for(x, 1)[:, None], 0.5, 1)
    return x


TARGETS = {
    "labels": functools.partial(some_labels, axis=1),
    "probabilities": functools.partial(probabilities_for, axis=1),
    "teacher": teacher_for,
    "mask": functools.partial(mask_for, ignored=0.2),
}
WEIGHTS = {"weight": [None, True], "sample_weight": [None, True]}
SMOOTHING = {"label_smoothing": [0.0, 0.2]}
CAP_AND_Z = {"softcap": [None, 2.5], "z_loss": [0.0, 0.1]}
HESS = WEIGHTS | SMOOTHING | {"return_hess": [True]}
TEMPERATURES = {"temperature": [1.0, 0.6, 3], "sample_weight": [None, True]}
DIRECTIONS = {"reverse": [False, True]}
GRIDS = {  # the formula, its target, whether classes are masked, and each option's choices
    "labels": (cross_entropy, "labels", False, WEIGHTS | SMOOTHING | CAP_AND_Z),
    "probabilities": (cross_entropy, "probabilities", False, WEIGHTS | SMOOTHING | CAP_AND_Z),
    "masks": (cross_entropy, "labels", True, WEIGHTS | CAP_AND_Z),
    "hess": (cross_entropy, "labels", False, HESS),
    "soft hess": (cross_entropy, "probabilities", False, HESS),
    NLL: (nll_loss, "labels", True, WEIGHTS),
    KL: (kl_div_with_logits, "teacher", False, TEMPERATURES | DIRECTIONS),
    "masked kl": (kl_div_with_logits, "teacher", True, TEMPERATURES | DIRECTIONS),
    ENTROPY: (softmax_entropy, "labels", True, TEMPERATURES),
    DICE: (dice_loss, "mask", True, {"smooth": [0.0, 1.0, 1e-3], "sample_weight": [None, True]}),
}


@functools.cache
def trials(grid, reduction):
    formula, kind, has_masks, choices = GRIDS[grid]
    found, rng = [], np.random.default_rng(REDUCTIONS.index(reduction))
    for values in itertools.product(*choices.values()):
        options = dict(zip(choices, values, strict=True))
        x = logits(SHAPES[rng.integers(len(SHAPES))], "f8")
        x, items = masked(x) if has_masks else x, np.delete(x.shape, 1)
        arrays = {"weight": factors(x.shape[1], "f8"), "sample_weight": sample_weights(items, "f8")}
        options |= {name: array for name, array in arrays.items() if options.get(name)}
        out_grad = factors(items if reduction == "none" else (), "f8", seed=5)
        options |= {"reduction": reduction, "out_grad": np.asarray(out_grad)}
        target, axis = TARGETS[kind](x), {"axis": 1} if formula is dice_loss else {}
        found.append((x, target, options, by_autograd(formula, x, target, **options | axis)))
    return found


@every_reduction
@pytest.mark.parametrize("grid", GRIDS)
def test_every_combination(ops, grid, reduction):
    for library, (x, target, options, want) in itertools.product(
        (ops, reference), trials(grid, reduction)
    ):
        function = functools.partial(run, library, GRIDS[grid][0].__name__)
        assert_agree(function(x, target, axis=1, return_grad=True, **options), want, 450)
