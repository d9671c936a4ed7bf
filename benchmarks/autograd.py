"""The rows for pylossops.torch: forward plus backward, against PyTorch's own loss in that mode."""

from functools import partial
from typing import Any

import numpy as np
import torch

import pylossops.torch

from .harness import Case, Contest, Work
from .peers import BFLOAT16, tensor
from .softmax_loss import Shape, batch


def forward_and_backward(loss: Any, logits: Any, labels: Any) -> Work:
    def work() -> Any:
        with torch.autocast("cpu", enabled=logits.itemsize == 2):
            value = loss(logits, labels)
        return value.detach(), *torch.autograd.grad(value, logits)

    return work


def contest(shape: Shape, dtype: Any = np.float32, compiled: bool = False) -> Contest:
    logits, labels = map(tensor, batch(shape, dtype))
    losses = [pylossops.torch.cross_entropy, torch.nn.functional.cross_entropy]
    if compiled:
        torch.compiler.reset()
        losses = [torch.compile(loss, dynamic=False, fullgraph=True) for loss in losses]
    ours, theirs = (forward_and_backward(loss, logits.requires_grad_(), labels) for loss in losses)
    peers = {"PyTorch compiled" if compiled else "PyTorch": theirs}
    return Contest(ours, peers, tolerance=2e-3 if logits.itemsize > 2 else 0.02)


def name(shape: Shape, *notes: str) -> str:
    return ", ".join(["Autograd softmax loss and backward", " x ".join(map(str, shape)), *notes])


VOCABULARY, SMALL = (512, 50257), (64, 10)

CASES = [
    Case(name(VOCABULARY), 4, partial(contest, VOCABULARY)),
    Case(name(VOCABULARY, "bfloat16 under autocast"), 4, partial(contest, VOCABULARY, BFLOAT16)),
    Case(name(VOCABULARY, "compiled"), 1, partial(contest, VOCABULARY, compiled=True)),
    Case(name(SMALL), 1, partial(contest, SMALL)),
]
