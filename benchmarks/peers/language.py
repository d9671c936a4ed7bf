"""A language model's losses in PyTorch and JAX. They widen 16-bit logits, to be accurate."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import torch

from ..harness import Work
from .libraries import jax_peer, torch_peers
from .softmax_loss import jax_picked


class Torch:
    exp, logaddexp = torch.exp, torch.logaddexp

    @staticmethod
    def log_softmax(x: Any) -> Any:
        return x.log_softmax(1, dtype=torch.float32)

    @staticmethod
    def picked(x: Any, labels: Any) -> Any:
        return x.gather(1, labels[:, None])[:, 0]


class Jax:
    exp, logaddexp, picked = jax.numpy.exp, jax.numpy.logaddexp, jax_picked

    @staticmethod
    def log_softmax(x: Any) -> Any:
        return jax.nn.log_softmax(x.astype("float32"))


def tokens(ops: Any, x: Any, labels: Any, upstreams: Any) -> Any:
    log_p = ops.log_softmax(x)
    entropy = -(ops.exp(log_p) * log_p).sum(1)
    return (upstreams[0] * ops.picked(log_p, labels) + upstreams[1] * entropy).sum()


def _kl(ops: Any, log_p: Any, log_q: Any) -> Any:
    return (ops.exp(log_p) * (log_p - log_q)).sum(1).mean()


def reverse_kl(ops: Any, x: Any, teacher: Any) -> Any:
    return _kl(ops, ops.log_softmax(x), ops.log_softmax(teacher))


def js(ops: Any, x: Any, teacher: Any) -> Any:
    log_p, log_q = ops.log_softmax(x), ops.log_softmax(teacher)
    log_m = ops.logaddexp(log_p, log_q) - math.log(2)
    return (_kl(ops, log_p, log_m) + _kl(ops, log_q, log_m)) / 2


def _peers(formula: Callable[..., Any], *arrays: Any) -> dict[str, Work]:
    return {
        **torch_peers(lambda *given: formula(Torch, *given), True, *arrays),
        **jax_peer(partial(formula, Jax), True, *arrays),
    }


PEERS = {
    "tokens": partial(_peers, tokens),
    "reverse kl": partial(_peers, reverse_kl),
    "js": partial(_peers, js),
}
