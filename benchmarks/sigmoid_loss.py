"""The rows for sigmoid cross-entropy."""

from functools import partial
from typing import Any

import jax
import numpy as np
import torch
from sklearn._loss.loss import HalfBinomialLoss

import pylossops

from .floor import floor
from .harness import Case, Contest, Work
from .peers import BFLOAT16, jax_peer, paddle, paddle_peer, torch_peers


def numpy_loss(with_grad: bool, x: Any, z: Any, pos_weight: Any = None) -> Any:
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
        return loss
    grad = np.where(x > 0, 1, decay) / (1 + decay)
    if pos_weight is not None:
        grad *= both
    grad -= positive
    grad /= x.size
    return loss.mean(), grad


def jax_loss(with_grad: bool, x: Any, z: Any, pos_weight: Any = None) -> Any:
    z = z.astype(x.dtype)
    if pos_weight is None:
        loss = jax.nn.softplus(x) - x * z
    else:
        loss = (1 - z) * x + (1 + (pos_weight - 1) * z) * jax.nn.softplus(-x)
    return loss.mean() if with_grad else loss


def sklearn_peer(with_grad: bool, x: Any, z: Any) -> Work:
    loss, threads = HalfBinomialLoss(), pylossops.get_num_threads()

    def work() -> Any:
        if not with_grad:
            return loss.loss(z, x, n_threads=threads)
        losses, grad = loss.loss_gradient(z, x, n_threads=threads)
        grad /= x.size
        return losses.mean(), grad

    return work


def contest(
    size: int, with_grad: bool, dtype: Any = np.float32, label_dtype: Any = None, classes: int = 0
) -> Contest:
    rng = np.random.default_rng(0)
    shape = (size // classes, classes) if classes else (size,)
    x = rng.normal(0, 3, shape).astype(dtype)
    x[x == 0] = 1
    z = (rng.random(shape) < 0.3).astype(label_dtype or dtype)
    pos_weight = rng.uniform(1, 4, classes).astype(dtype) if classes else None
    arrays = (x, z) if pos_weight is None else (x, z, pos_weight)
    reduction = "mean" if with_grad else "none"

    def torch_loss(x: Any, z: Any, pos_weight: Any = None) -> Any:
        return torch.nn.functional.binary_cross_entropy_with_logits(
            x, z.to(x.dtype), pos_weight=pos_weight, reduction=reduction
        )

    def paddle_loss(x: Any, z: Any, pos_weight: Any = None) -> Any:
        return paddle.nn.functional.binary_cross_entropy_with_logits(
            x, z.astype(x.dtype), pos_weight=pos_weight, reduction=reduction
        )

    peers: dict[str, Work] = {
        "NumPy": partial(numpy_loss, with_grad, *arrays),
        **torch_peers(torch_loss, with_grad, *arrays),
        **jax_peer(partial(jax_loss, with_grad), with_grad, *arrays),
        **paddle_peer(paddle_loss, with_grad, *arrays),
    }
    if x.itemsize > 2 and not label_dtype and not classes:
        peers["scikit-learn"] = sklearn_peer(with_grad, x, z)
    out = np.zeros_like(x)
    ours = partial(pylossops.sigmoid_cross_entropy_with_logits, x, z, pos_weight)
    if with_grad:
        fused = pylossops.binary_cross_entropy_with_logits
        ours = partial(fused, x, z, pos_weight=pos_weight, return_grad=True)
    with_out = partial(ours, out=(None, out) if with_grad else out)
    return Contest(ours, peers, with_out, floor(out, x, z), 2e-3 if x.itemsize > 2 else 0.1)


def call_overhead() -> Contest:
    x, z, out = np.linspace(-4, 4, 64, dtype="f4"), np.ones(64, "f4"), np.empty(64, "f4")
    loss, add = pylossops.sigmoid_cross_entropy_with_logits, np.add
    yardstick: dict[str, Work] = {"`numpy.add`": lambda: add(x, z)}
    return Contest(lambda: loss(x, z), yardstick, lambda: loss(x, z, out=out), compare=False)


VARIANTS: dict[str, dict[str, Any]] = {
    "float64": {"dtype": np.float64},
    "float16": {"dtype": np.float16},
    "bfloat16": {"dtype": BFLOAT16},
    "bool labels": {"label_dtype": np.bool_},
    "int64 labels": {"label_dtype": np.int64},
    "`pos_weight` for 16 classes": {"classes": 16},
}
WORK = {False: "Sigmoid loss", True: "Sigmoid mean loss and gradient"}

CASES = [
    Case(f"{WORK[False]}, 2^20", 4, partial(contest, 2**20, False)),
    Case(f"{WORK[True]}, 2^20", 5, partial(contest, 2**20, True)),
    Case(f"{WORK[True]}, 2^24", 8, partial(contest, 2**24, True)),
    Case(f"{WORK[False]}, 64", 0.5, call_overhead),
    *(
        Case(f"{work}, 2^20, {name}", 2, partial(contest, 2**20, with_grad, **options))
        for with_grad, work in WORK.items()
        for name, options in VARIANTS.items()
    ),
    *(
        Case(f"{work}, 2^20, AVX2", 2, partial(contest, 2**20, with_grad), isa="avx2")
        for with_grad, work in WORK.items()
    ),
]
