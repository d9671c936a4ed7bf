"""Hands NumPy data to the other libraries, each with as many threads as pylossops has."""

import ctypes
import platform
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch

import pylossops

from ..harness import Work

with warnings.catch_warnings(action="ignore"):
    import paddle as paddle

torch.set_num_threads(pylossops.get_num_threads())
paddle.base.core.set_num_threads(pylossops.get_num_threads())
jax.config.update("jax_enable_x64", True)

# glibc raises these thresholds this far as larger blocks are freed. Until then, whether a peer
# faults in fresh pages for each result depends on the rows that ran before.
if platform.libc_ver()[0] == "glibc":
    M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 64 << 20)


def tensor(array: Any) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def torch_compile(function: Callable[..., Any]) -> Callable[..., Any]:
    """The rows of a batch are alive together. With shared code, they would share dynamo's cache
    too: each call would try the others' guards, and the ninth row would not be compiled."""

    def call(*arrays: Any) -> Any:
        return function(*arrays)

    call.__code__ = call.__code__.replace()
    options = {"compile_threads": 1}  # no pool of processes in the background
    compiled: Callable[..., Any] = torch.compile(
        call, fullgraph=True, dynamic=False, options=options
    )
    return compiled


def _tensors(arrays: tuple[Any, ...]) -> list[Any]:
    return [tensor(a) if isinstance(a, np.ndarray) else a for a in arrays]


def by_autograd(loss: Callable[..., Any], with_grad: bool, *arrays: Any) -> Work:
    """The gradient is for the first array."""
    first, *rest = _tensors(arrays)
    leaf = first.detach().requires_grad_(with_grad)

    def work() -> Any:
        value = loss(leaf, *rest)
        return (value.detach(), *torch.autograd.grad(value, leaf)) if with_grad else value

    return work


def torch_peers(loss: Callable[..., Any], with_grad: bool, *arrays: Any) -> dict[str, Work]:
    """Eager and compiled."""
    peers = {
        "PyTorch": by_autograd(loss, with_grad, *arrays),
        "PyTorch compiled": by_autograd(torch_compile(loss), with_grad, *arrays),
    }
    if with_grad:  # one graph for both lets the compiler fuse them
        joint, given = torch_compile(torch.func.grad_and_value(loss)), _tensors(arrays)
        peers["PyTorch compiled jointly"] = lambda: joint(*given)[::-1]
    return peers


def jax_peer(loss: Callable[..., Any], with_grad: bool, *arrays: Any) -> dict[str, Work]:
    compiled = jax.jit(jax.value_and_grad(loss) if with_grad else loss)
    placed = [jax.numpy.asarray(array) for array in arrays]
    return {"JAX": lambda: jax.block_until_ready(compiled(*placed))}


def paddle_peer(loss: Callable[..., Any], with_grad: bool, *arrays: Any) -> dict[str, Work]:
    if arrays[0].itemsize == 2:  # it has no 16-bit CPU kernels for these
        return {}
    first, *rest = map(paddle.to_tensor, arrays)
    first.stop_gradient = not with_grad

    def work() -> Any:
        value = loss(first, *rest)
        return (value.detach(), *paddle.grad(value, first)) if with_grad else value

    return {"Paddle": work}
