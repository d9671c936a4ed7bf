"""CTC in PyTorch, optax and Paddle, each from the logits."""

from typing import Any

import jax
import numpy as np
import optax
import torch

from ..harness import Work
from .libraries import by_autograd, paddle, paddle_peer


def torch_peer(*arrays: Any) -> dict[str, Work]:
    """Eager alone: the compiler leaves the recursion, which is one kernel, as it is."""

    def loss(x: Any, *rest: Any) -> Any:
        return torch.nn.functional.ctc_loss(x.log_softmax(-1), *rest)

    return {"PyTorch": by_autograd(loss, True, *arrays)}


def optax_loss(x: Any, frame_padding: Any, targets: Any, label_padding: Any) -> Any:
    losses = optax.ctc_loss(x, frame_padding, targets, label_padding)
    return (losses / (1 - label_padding).sum(1)).mean()


def optax_peer(x: Any, targets: Any, input_lengths: Any, target_lengths: Any) -> dict[str, Work]:
    """It gets the batch-first layout and the masks that it takes."""
    frame_padding, label_padding = (
        (np.arange(most) >= lengths[:, None]).astype(x.dtype)
        for most, lengths in [(len(x), input_lengths), (targets.shape[1], target_lengths)]
    )
    arrays = x.swapaxes(0, 1), frame_padding, targets.astype(np.int32), label_padding
    placed = list(map(jax.numpy.asarray, arrays))
    compiled = jax.jit(jax.value_and_grad(optax_loss))

    def work() -> Any:
        with jax.enable_x64(False):  # or its recursion would run in float64
            loss, grad = jax.block_until_ready(compiled(*placed))
        return loss, np.asarray(grad).swapaxes(0, 1)

    return {"JAX optax": work}


def ctc_peers(x: Any, targets: Any, *lengths: Any) -> dict[str, Work]:
    warpctc = paddle.nn.functional.ctc_loss  # it applies the softmax itself
    return {
        **torch_peer(x, targets, *lengths),
        **optax_peer(x, targets, *lengths),
        **paddle_peer(warpctc, True, x, targets.astype(np.int32), *lengths),
    }
