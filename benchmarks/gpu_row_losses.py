"""The GPU benchmark's rows for cross_entropy's options, and for the other losses over rows."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import pylossops

from .gpu_work import Arrays, Kind, Row, logits, normal
from .harness import numpy_dtype

Shape = tuple[int, ...]
SOFTCAP, Z_LOSS, TEMPERATURE = 30.0, 1e-4, 2.0
# For the mask's check, the maxima, or the softmaxes.
REREADINGS = {
    pylossops.dice_loss: 1,
    pylossops.kl_div_with_logits: 1,
    pylossops.js_div_with_logits: 2,
}


def labelled(shape: Shape, dtype: str, first: str = "logits") -> Arrays:
    labels = np.random.default_rng(1).integers(shape[1], size=shape[0])
    return {first: logits(shape, dtype), "target": labels}


def weighted(shape: Shape, dtype: str) -> Arrays:
    return labelled(shape, dtype) | {"sample_weight": abs(normal(shape[0], seed=2))}


def taught(shape: Shape, dtype: str) -> Arrays:
    return {"logits": logits(shape, dtype), "teacher_logits": normal(shape, dtype, seed=1)}


def masked(shape: Shape, dtype: str, mask: str = "") -> Arrays:
    target = (normal(shape, seed=1) > 0.5).astype(numpy_dtype(mask or dtype))
    return {"logits": logits(shape, dtype), "target": target}


def their_weighted(torch: Any, logits: Any, target: Any, sample_weight: Any) -> Any:
    losses = torch.nn.functional.cross_entropy(logits, target, reduction="none")
    return (losses * sample_weight).sum() / sample_weight.sum()


def their_regularized(torch: Any, logits: Any, target: Any) -> Any:
    capped = SOFTCAP * torch.tanh(logits.float() / SOFTCAP)
    z_loss = Z_LOSS * capped.logsumexp(1).square().mean()
    return torch.nn.functional.cross_entropy(capped, target) + z_loss


def their_hessian(torch: Any, logits: Any, target: Any) -> Any:
    p = logits.float().softmax(1)
    grad = p - torch.nn.functional.one_hot(target, p.shape[1])
    derivatives = ((each / len(p)).to(logits.dtype) for each in (grad, p * (1 - p)))
    return torch.nn.functional.cross_entropy(logits.float(), target), *derivatives


def their_nll(torch: Any, log_probs: Any, target: Any) -> Any:
    return torch.nn.functional.nll_loss(log_probs, target)


def their_divergence(torch: Any, logits: Any, teacher_logits: Any) -> Any:
    logs = ((each.float() / TEMPERATURE).log_softmax(1) for each in (logits, teacher_logits))
    terms = torch.nn.functional.kl_div(*logs, reduction="none", log_target=True)
    return TEMPERATURE**2 * terms.sum(1).mean()


def their_js(torch: Any, logits: Any, teacher_logits: Any) -> Any:
    logs = [each.float().log_softmax(1) for each in (logits, teacher_logits)]
    log_m = torch.logaddexp(*logs) - math.log(2)
    return sum((each.exp() * (each - log_m)).sum(1).mean() for each in logs) / 2


def their_token_gradient(torch: Any, logits: Any, target: Any) -> Any:
    def total(x: Any) -> Any:
        log_p = x.float().log_softmax(1)
        return log_p.gather(1, target[:, None]).sum() - (log_p.exp() * log_p).sum()

    return torch.func.grad(total)(logits)


def their_dice(torch: Any, logits: Any, target: Any, axis: Shape = (1, 2)) -> Any:
    p, t = logits.float().sigmoid(), target.float()
    return (1 - (2 * (p * t).sum(axis) + 1) / (p.sum(axis) + t.sum(axis) + 1)).mean()


def row_loss_rows(dtype: str) -> Iterator[Row]:
    def row(
        work: str, kind: Kind, shape: Shape, arrays: Callable[[Shape, str], Arrays],
        ours: Any, theirs: Callable[..., Any], **options: Any,
    ) -> Row:  # fmt: skip
        has_hessian = "return_hess" in options
        return Row(
            f"{work}, {' x '.join(map(str, shape))}, {dtype}", kind, shape[0],
            lambda size: arrays((size, *shape[1:]), dtype),
            partial(ours, return_grad=True, validate=False, **options), theirs,
            by_autograd=not has_hessian, own_passes=has_hessian or REREADINGS.get(ours, 0),
        )  # fmt: skip

    long, short, loss = Kind.LONG_ROWS, Kind.SHORT_ROWS, pylossops.cross_entropy
    for kind, shape in ((long, (4096, 32000)), (short, (2**22, 10))):
        yield row("With `sample_weight`", kind, shape, weighted, loss, their_weighted)
        yield row("With the Hessian", kind, shape, labelled, loss, their_hessian, return_hess=True)
        yield row(
            "With `softcap` and `z_loss`", kind, shape, labelled, loss, their_regularized,
            softcap=SOFTCAP, z_loss=Z_LOSS,
        )  # fmt: skip
        log_probs = partial(labelled, first="log_probs")
        yield row("`nll_loss`", kind, shape, log_probs, pylossops.nll_loss, their_nll)
    for kind, size in ((long, (4096, 32000)), (short, (512, 21, 64, 64))):
        yield row(
            "Distillation", kind, size, taught, pylossops.kl_div_with_logits, their_divergence,
            temperature=TEMPERATURE, axis=1,
        )  # fmt: skip
    if dtype == "bfloat16":
        yield row(
            "Jensen-Shannon", long, (4096, 32000), taught, pylossops.js_div_with_logits, their_js
        )
        yield Row(
            "`token_log_probs_grad`, 4096 x 32000, bfloat16", long, 4096,
            lambda size: labelled((size, 32000), dtype),
            partial(
                pylossops.token_log_probs_grad, log_prob_grad=1.0, entropy_grad=1.0, validate=False
            ),
            their_token_gradient,
        )  # fmt: skip
    dice, images, few = pylossops.dice_loss, (2048, 256, 256), Kind.FEW_LONG_ROWS
    yield row("Dice", long, images, masked, dice, their_dice)
    yield row("Dice, a bool mask", long, images, partial(masked, mask="bool"), dice, their_dice)
    yield row("Dice", few, (4, 512, 512), masked, dice, their_dice)
    by_channel = partial(their_dice, axis=(0, 2, 3))
    yield row("Dice by channel", few, (4, 4, 256, 256), masked, dice, by_channel, axis=(0, 2, 3))
