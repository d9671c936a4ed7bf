"""The rows for SwiGLU, of two arrays and of the halves of one."""

from functools import partial
from typing import Any

import numpy as np

import pylossops

from .harness import Case, Contest, Work

SHAPE = (256, 4096)


def formula(xp: Any, x: Any, y: Any, out_grad: Any = None) -> Any:
    """The result or, given an upstream gradient, both gradients, in PyTorch or JAX."""
    gate = 1 / (1 + xp.exp(-x))
    if out_grad is None:
        return x * gate * y
    return out_grad * y * gate * (1 + x * (1 - gate)), out_grad * x * gate


def contest(is_gradient: bool, halves: bool) -> Contest:
    arrays = list(np.random.default_rng(0).standard_normal((2 + is_gradient, *SHAPE), np.float32))
    given = [np.concatenate(arrays, -1)] if halves else arrays

    def peers() -> dict[str, Work]:
        import jax
        import torch

        from .peers.libraries import jax_peer, paddle, tensor, torch_compile

        def of(xp: Any, *operands: Any) -> Any:
            first = operands[0]
            return formula(
                xp, *((first[:, : SHAPE[1]], first[:, SHAPE[1] :]) if halves else operands)
            )

        in_paddle = [*map(paddle.to_tensor, given), *[None] * halves]
        return {
            "PyTorch compiled": partial(
                torch_compile(lambda *a: of(torch, *a)), *map(tensor, given)
            ),
            "Paddle": partial(getattr(paddle._C_ops, ours.__name__), *in_paddle),
            **jax_peer(partial(of, jax.numpy), False, *given),
        }

    ours: Any = pylossops.swiglu_grad if is_gradient else pylossops.swiglu
    return Contest(partial(ours, *given), peers)


CASES = [
    Case("`swiglu`, 256 x 4096", 1, partial(contest, False, False)),
    Case("`swiglu`, the halves of 256 x 8192", 1, partial(contest, False, True)),
    Case("`swiglu_grad`, 256 x 4096", 1, partial(contest, True, False)),
]
