"""RNN-T in Paddle, and the CRF in pytorch-crf, Paddle and a JAX scan."""

from typing import Any

import jax
import numpy as np
import torch
import torchcrf

from ..harness import Work
from .libraries import paddle, paddle_peer, tensor


def rnnt_peers(x: Any, targets: Any) -> dict[str, Work]:
    """On a CPU, Paddle's takes log-probabilities."""

    def loss(x: Any, *labels: Any) -> Any:
        log_p = paddle.nn.functional.log_softmax(x)
        return paddle.nn.functional.rnnt_loss(log_p, *labels, fastemit_lambda=0.0)

    lengths = (np.full(len(x), size, np.int32) for size in (x.shape[1], targets.shape[1]))
    return paddle_peer(loss, True, x, targets.astype(np.int32), *lengths)


def _model(transitions: Any, start: Any, end: Any) -> Any:
    model = torchcrf.CRF(len(start), batch_first=True)
    model.transitions.data, model.start_transitions.data = tensor(transitions), tensor(start)
    model.end_transitions.data = tensor(end)
    return model


def _eager(x: Any, transitions: Any, start: Any, end: Any, tags: Any) -> dict[str, Work]:
    model, leaf, labels = _model(transitions, start, end), tensor(x).requires_grad_(), tensor(tags)
    leaves = leaf, model.transitions, model.start_transitions, model.end_transitions

    def work() -> Any:
        loss = -model(leaf, labels, reduction="mean")
        return loss.detach(), torch.autograd.grad(loss, leaves)

    return {"pytorch-crf": work}


def _scanned_loss(x: Any, transitions: Any, start: Any, end: Any, tags: Any) -> Any:
    def step(scores: Any, emitted: Any) -> Any:
        return jax.nn.logsumexp(scores[:, :, None] + transitions, 1) + emitted, None

    last = jax.lax.scan(step, start + x[:, 0], x.swapaxes(0, 1)[1:])[0]
    emitted = jax.numpy.take_along_axis(x, tags[..., None], -1).sum((1, 2))
    moved = transitions[tags[:, :-1], tags[:, 1:]].sum(1) + start[tags[:, 0]] + end[tags[:, -1]]
    return (jax.nn.logsumexp(last + end, 1) - emitted - moved).mean()


def _compiled(*arrays: Any) -> dict[str, Work]:
    compiled = jax.jit(jax.value_and_grad(_scanned_loss, (0, 1, 2, 3)))
    placed = list(map(jax.numpy.asarray, arrays))
    return {"JAX scan": lambda: jax.block_until_ready(compiled(*placed))}


def _decoding(x: Any, transitions: Any, start: Any, end: Any, tags: Any) -> dict[str, Work]:
    """Paddle has no separate ends, so it is given them in its first and last emissions."""
    model, with_ends = _model(transitions, start, end), x.copy()
    with_ends[:, 0] += start
    with_ends[:, -1] += end
    given = list(map(paddle.to_tensor, (with_ends, transitions, np.full(len(x), x.shape[1]))))
    return {
        "pytorch-crf": torch.no_grad()(lambda: np.array(model.decode(tensor(x)))),
        "Paddle": lambda: paddle.text.viterbi_decode(*given, False)[1],
    }


CRF_PEERS = {"eager": _eager, "compiled": _compiled, "decoding": _decoding}
