"""The rows for the linear loss. Its peers are unfused: they hold all the logits."""

from functools import partial
from typing import Any

import numpy as np

import pylossops

from .autograd import forward_and_backward
from .harness import Case, Contest, Work

ROWS, WIDTH, CLASSES = 512, 768, 50257


def operands(rows: int, half_ignored: bool = False) -> tuple[Any, Any, Any]:
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((CLASSES, WIDTH), np.float32)
    matrix *= 3 / WIDTH**0.5  # the logits' deviation is then that of the softmax rows
    labels = rng.integers(0, CLASSES, rows)
    if half_ignored:
        labels[rng.permutation(rows)[: rows // 2]] = -100
    return rng.standard_normal((rows, WIDTH), np.float32), matrix, labels


def fused(hidden: Any, matrix: Any, labels: Any) -> Any:
    loss, grads = pylossops.linear_cross_entropy(hidden, matrix, labels, return_grad=True)
    return loss, *grads[:2]


def contest(rows: int, half_ignored: bool = False) -> Contest:
    arrays = operands(rows, half_ignored)

    def peers() -> dict[str, Work]:
        from .peers.linear import linear_peers

        return linear_peers(*arrays)

    return Contest(partial(fused, *arrays), peers, tolerance=2e-3)


def frozen_head(rows: int) -> Contest:
    """Through autograd, as under LoRA: only the features have a gradient."""
    import torch

    import pylossops.torch

    hidden, matrix, labels = map(torch.from_numpy, operands(rows))
    functional = torch.nn.functional
    losses = (
        lambda x, y: pylossops.torch.linear_cross_entropy(x, matrix, y),
        lambda x, y: functional.cross_entropy(functional.linear(x, matrix), y),
    )
    ours, theirs = (forward_and_backward(each, hidden.requires_grad_(), labels) for each in losses)
    return Contest(ours, lambda: {"PyTorch": theirs}, tolerance=2e-3)


NAME = f"Linear mean loss and gradients, {ROWS} x {WIDTH} x {CLASSES}"
CASES = [
    Case(NAME, 1, partial(contest, ROWS)),
    Case(f"{NAME}, half ignored", 1.7, partial(contest, ROWS, half_ignored=True)),
    Case(
        f"Autograd linear loss, frozen head, 1024 x {WIDTH} x {CLASSES}",
        1,
        partial(frozen_head, 1024),
    ),
]
