"""A linear layer and its cross-entropy, unfused, with gradients for the input and the weight."""

from functools import partial
from typing import Any

import jax
import torch

import pylossops

from ..harness import Work
from .libraries import tensor, torch_compile


def numpy_loss(hidden: Any, matrix: Any, labels: Any) -> Any:
    loss, grad = pylossops.cross_entropy(hidden @ matrix.T, labels, return_grad=True)
    return loss, grad @ matrix, grad.T @ hidden


def torch_loss(hidden: Any, matrix: Any, labels: Any) -> Any:
    return torch.nn.functional.cross_entropy(hidden @ matrix.T, labels)


def jax_loss(hidden: Any, matrix: Any, labels: Any) -> Any:
    logits, kept = hidden @ matrix.T, labels != -100
    picked = jax.numpy.take_along_axis(logits, (labels * kept)[:, None], 1)[:, 0]
    return (jax.nn.logsumexp(logits, 1) - picked).mean(where=kept)


def linear_peers(hidden: Any, matrix: Any, labels: Any) -> dict[str, Work]:
    leaves = [tensor(array).requires_grad_() for array in (hidden, matrix)]

    def by_autograd(function: Any) -> Any:
        value = function(*leaves, tensor(labels))
        return value.detach(), *torch.autograd.grad(value, leaves)

    compiled = jax.jit(jax.value_and_grad(jax_loss, (0, 1)))
    placed = [jax.numpy.asarray(array) for array in (hidden, matrix, labels)]
    return {
        "NumPy with our loss": partial(numpy_loss, hidden, matrix, labels),
        "PyTorch": partial(by_autograd, torch_loss),
        "PyTorch compiled": partial(by_autograd, torch_compile(torch_loss)),
        "JAX": lambda: jax.block_until_ready(compiled(*placed)),
    }
