"""The rows for the bridges: forward plus backward, against the framework's own loss."""

from functools import partial
from typing import Any

import pylossops

from . import ctc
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


def ctc_contest(size: ctc.Size) -> Contest:
    """From the logits, so that both sides pay for PyTorch's `log_softmax`."""
    import torch

    import pylossops.torch

    logits, targets = map(torch.from_numpy, ctc.batch(size))
    lengths = [torch.full((size.sequences,), each) for each in (size.frames, size.labels)]

    def work(loss: Any) -> Work:
        return forward_and_backward(
            lambda x, y: loss(x.log_softmax(-1), y, *lengths), logits.requires_grad_(), targets
        )

    peers = {"PyTorch": work(torch.nn.functional.ctc_loss)}
    return Contest(work(pylossops.torch.ctc_loss), lambda: peers, tolerance=size.tolerance)


def jax_contest(shape: Shape) -> Contest:
    import jax

    from pylossops.jax import differentiable

    from .peers.softmax_loss import jax_loss

    arrays = [jax.numpy.asarray(each) for each in batch(shape, numpy_dtype("float32"))]

    def work(loss: Any) -> Work:
        step = jax.jit(jax.value_and_grad(loss))
        return lambda: jax.block_until_ready(step(*arrays))

    return Contest(work(differentiable(pylossops.cross_entropy)), lambda: {"JAX": work(jax_loss)})


def name(shape: Shape, *notes: str) -> str:
    return ", ".join(["Autograd softmax loss and backward", " x ".join(map(str, shape)), *notes])


VOCABULARY, SMALL, SPEECH = (512, 50257), (64, 10), ctc.CHARACTERS

CASES = [
    Case(name(VOCABULARY), 10, partial(contest, VOCABULARY)),
    Case(name(VOCABULARY, "bfloat16 under autocast"), 4, partial(contest, VOCABULARY, "bfloat16")),
    Case(name(VOCABULARY, "compiled"), 1, partial(contest, VOCABULARY, compiled=True)),
    Case(name(SMALL), 0.7, partial(contest, SMALL)),
    Case(f"Autograd CTC loss and backward, {SPEECH}", 8, partial(ctc_contest, SPEECH)),
    Case(name(VOCABULARY, "JAX under `jit`"), 4, partial(jax_contest, VOCABULARY)),
]
