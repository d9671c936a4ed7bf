"""The rows for pylossops.torch: forward plus backward, against PyTorch's own loss in that mode."""

from functools import partial
from typing import Any

from .harness import Case, Contest, Work, numpy_dtype
from .softmax_loss import Shape, batch


def forward_and_backward(loss: Any, logits: Any, labels: Any) -> Work:
    import torch

    def work() -> Any:
        with torch.autocast("cpu", enabled=logits.itemsize == 2):
            value = loss(logits, labels)
        return value.detach(), *torch.autograd.grad(value, logits)

    return work


def contest(shape: Shape, dtype: str = "float32", compiled: bool = False) -> Contest:
    import torch

    import pylossops.torch

    from .peers.libraries import tensor, torch_compile

    logits, labels = map(tensor, batch(shape, numpy_dtype(dtype)))
    losses = [pylossops.torch.cross_entropy, torch.nn.functional.cross_entropy]
    if compiled:
        losses = [torch_compile(loss) for loss in losses]
    ours, theirs = (forward_and_backward(loss, logits.requires_grad_(), labels) for loss in losses)
    peers = {"PyTorch compiled" if compiled else "PyTorch": theirs}
    return Contest(ours, lambda: peers, tolerance=2e-3 if logits.itemsize > 2 else 0.02)


def name(shape: Shape, *notes: str) -> str:
    return ", ".join(["Autograd softmax loss and backward", " x ".join(map(str, shape)), *notes])


VOCABULARY, SMALL = (512, 50257), (64, 10)

CASES = [
    Case(name(VOCABULARY), 4, partial(contest, VOCABULARY)),
    Case(name(VOCABULARY, "bfloat16 under autocast"), 4, partial(contest, VOCABULARY, "bfloat16")),
    Case(name(VOCABULARY, "compiled"), 1, partial(contest, VOCABULARY, compiled=True)),
    Case(name(SMALL), 1, partial(contest, SMALL)),
]
