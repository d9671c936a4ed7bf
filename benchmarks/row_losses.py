"""The rows for distillation, Dice, `nll_loss` and the options of `cross_entropy`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import pylossops

from .floor import floors
from .harness import Case, Contest, Work
from .softmax_loss import FUSED, TYPICAL, Shape, batch

VOCABULARY = (256, 32000)


def contest(loss: str, ours: Callable[..., Any], x: Any, target: Any, **options: Any) -> Contest:
    """`loss` names the peers' formulas, which take the same arguments."""

    def peers() -> dict[str, Work]:
        from .peers.row_losses import PEERS

        return PEERS[loss](x, target, **options)

    work = partial(ours, x, target, return_grad=True, **options)
    out = [np.zeros_like(x) for _ in work()[1:]]
    read = [x, target] if (target.shape, target.dtype) == (x.shape, x.dtype) else [x]
    has_floor = len(out) == 1 and loss != "nll"  # a floor reads x whole, and writes one array
    moves = floors(out[0], *read) if has_floor else {}
    return Contest(work, peers, partial(work, out=(None, *out)), moves, 2e-3)


def distillation(shape: Shape) -> Contest:
    x, _ = batch(shape)
    teacher = x + np.random.default_rng(1).standard_normal(shape, np.float32)
    return contest("distillation", pylossops.kl_div_with_logits, x, teacher, temperature=2.0)


def capped(shape: Shape) -> Contest:
    return contest("capped", pylossops.cross_entropy, *batch(shape), softcap=30.0, z_loss=1e-4)


def dice(shape: Shape) -> Contest:
    x, _ = batch(shape)
    mask = (np.random.default_rng(1).random(shape) < 0.3).astype(np.float32)
    return contest("dice", pylossops.dice_loss, x, mask)


def nll(shape: Shape) -> Contest:
    x, labels = batch(shape)
    return contest("nll", pylossops.nll_loss, pylossops.log_softmax(x), labels)


def hessian(shape: Shape) -> Contest:
    return contest("hessian", partial(pylossops.cross_entropy, return_hess=True), *batch(shape))


def weighted(shape: Shape) -> Contest:
    weight = np.random.default_rng(1).uniform(0.5, 2, shape[0]).astype(np.float32)
    return contest("weighted", pylossops.cross_entropy, *batch(shape), sample_weight=weight)


ROWS: list[tuple[str, Shape, float, Callable[[Shape], Contest]]] = [
    (f"`kl_div_with_logits`, {FUSED}", VOCABULARY, 5, distillation),
    (f"`cross_entropy` with `softcap` and `z_loss`, {FUSED}", VOCABULARY, 4, capped),
    (f"`dice_loss`, {FUSED}", (8, 512, 512), 2, dice),
    (f"`nll_loss`, {FUSED}", TYPICAL, 1, nll),
    ("`cross_entropy`, mean loss, gradient and Hessian", (65536, 10), 1, hessian),
    (f"`cross_entropy` with `sample_weight`, {FUSED}", TYPICAL, 2, weighted),
]
CASES = [
    Case(f"{work}, {' x '.join(map(str, shape))}", target, partial(prepare, shape))
    for work, shape, target, prepare in ROWS
]
