"""Sigmoid cross-entropy in other libraries."""

from functools import partial
from typing import Any

import jax
import numpy as np
import torch
from sklearn._loss.loss import HalfBinomialLoss

import pylossops

from ..harness import Work
from .libraries import jax_peer, paddle, paddle_peer, torch_peers


def numpy_loss(with_grad: bool, mean: bool, x: Any, z: Any, pos_weight: Any = None) -> Any:
    if x.itemsize == 2:
        x = x.astype(np.float32)
    z = z.astype(x.dtype, copy=False)
    decay = np.exp(-np.abs(x))
    loss = np.log1p(decay)
    loss += np.maximum(x, 0)
    positive = z
    if pos_weight is not None:
        positive = pos_weight * z
        both = 1 - z + positive
        loss *= both
    loss -= x * positive
    if not with_grad:
        return loss.mean() if mean else loss
    grad = np.where(x > 0, 1, decay) / (1 + decay)
    if pos_weight is not None:
        grad *= both
    grad -= positive
    grad /= x.size
    return loss.mean(), grad


def jax_loss(mean: bool, x: Any, z: Any, pos_weight: Any = None) -> Any:
    z = z.astype(x.dtype)
    if pos_weight is None:
        loss = jax.nn.softplus(x) - x * z
    else:
        loss = (1 - z) * x + (1 + (pos_weight - 1) * z) * jax.nn.softplus(-x)
    return loss.mean() if mean else loss


def sklearn_peer(with_grad: bool, mean: bool, x: Any, z: Any) -> Work:
    loss, threads = HalfBinomialLoss(), pylossops.get_num_threads()

    def work() -> Any:
        if not with_grad:
            losses = loss.loss(z, x, n_threads=threads)
            return losses.mean() if mean else losses
        losses, grad = loss.loss_gradient(z, x, n_threads=threads)
        grad /= x.size
        return losses.mean(), grad

    return work


def loss_peers(with_grad: bool, mean: bool, x: Any, z: Any, pos_weight: Any) -> dict[str, Work]:
    arrays = (x, z) if pos_weight is None else (x, z, pos_weight)
    reduction = "mean" if mean else "none"

    def torch_loss(x: Any, z: Any, pos_weight: Any = None) -> Any:
        return torch.nn.functional.binary_cross_entropy_with_logits(
            x, z.to(x.dtype), pos_weight=pos_weight, reduction=reduction
        )

    def paddle_loss(x: Any, z: Any, pos_weight: Any = None) -> Any:
        return paddle.nn.functional.binary_cross_entropy_with_logits(
            x, z.astype(x.dtype), pos_weight=pos_weight, reduction=reduction
        )

    peers: dict[str, Work] = {
        "NumPy": partial(numpy_loss, with_grad, mean, *arrays),
        **torch_peers(torch_loss, with_grad, *arrays),
        **jax_peer(partial(jax_loss, mean), with_grad, *arrays),
        **paddle_peer(paddle_loss, with_grad, *arrays),
    }
    if x.itemsize > 2 and z.dtype == x.dtype and pos_weight is None:
        peers["scikit-learn"] = sklearn_peer(with_grad, mean, x, z)
    return peers
