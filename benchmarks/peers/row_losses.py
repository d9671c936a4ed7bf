"""The training losses over rows in PyTorch and JAX. Classes are on axis 1."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import torch
from torch.nn import functional

from ..harness import Work
from .libraries import jax_peer, tensor, torch_compile, torch_peers
from .softmax_loss import jax_picked


def torch_distillation(x: Any, teacher: Any, temperature: float) -> Any:
    log_p, log_q = ((each / temperature).log_softmax(1) for each in (x, teacher))
    return temperature**2 * functional.kl_div(log_p, log_q, reduction="batchmean", log_target=True)


def jax_distillation(x: Any, teacher: Any, temperature: float) -> Any:
    log_p, log_q = (jax.nn.log_softmax(each / temperature) for each in (x, teacher))
    return temperature**2 * (jax.numpy.exp(log_q) * (log_q - log_p)).sum(1).mean()


def torch_capped(x: Any, labels: Any, softcap: float, z_loss: float) -> Any:
    """The logsumexp comes from the label's entry, which saves a pass."""
    x = softcap * torch.tanh(x / softcap)
    losses = functional.cross_entropy(x, labels, reduction="none")
    return (losses + z_loss * (losses + x.gather(1, labels[:, None])[:, 0]) ** 2).mean()


def jax_capped(x: Any, labels: Any, softcap: float, z_loss: float) -> Any:
    x = softcap * jax.numpy.tanh(x / softcap)
    log_sum = jax.nn.logsumexp(x, 1)
    return (log_sum - jax_picked(x, labels) + z_loss * log_sum**2).mean()


def dice(sigmoid: Callable[[Any], Any], x: Any, mask: Any) -> Any:
    p, axes = sigmoid(x), (1, 2)
    return (1 - (2 * (p * mask).sum(axes) + 1) / (p.sum(axes) + mask.sum(axes) + 1)).mean()


def jax_nll(x: Any, labels: Any) -> Any:
    return -jax_picked(x, labels).mean()


def torch_weighted(x: Any, labels: Any, weight: Any) -> Any:
    return (functional.cross_entropy(x, labels, reduction="none") * weight).sum() / weight.sum()


def jax_weighted(x: Any, labels: Any, weight: Any) -> Any:
    return ((jax.nn.logsumexp(x, 1) - jax_picked(x, labels)) * weight).sum() / weight.sum()


def by_autograd(in_torch: Any, in_jax: Any, x: Any, target: Any, **options: Any) -> dict[str, Work]:
    """Numbers among the options are compiled in, and an array is an argument."""
    arrays = [x, target, *([options.pop("sample_weight")] if "sample_weight" in options else [])]
    return {
        **torch_peers(lambda *given: in_torch(*given, **options), True, *arrays),
        **jax_peer(partial(in_jax, **options), True, *arrays),
    }


def torch_hessian(x: Any, labels: Any) -> Any:
    log_p = x.log_softmax(1)
    p = log_p.exp()
    grad = p / len(x)
    hess = grad * (1 - p)
    grad.scatter_add_(1, labels[:, None], x.new_full((len(x), 1), -1 / len(x)))
    return functional.nll_loss(log_p, labels), grad, hess


def jax_hessian(x: Any, labels: Any) -> Any:
    log_p = jax.nn.log_softmax(x)
    p, one_hot = jax.numpy.exp(log_p), jax.nn.one_hot(labels, x.shape[1], dtype=x.dtype)
    return jax_nll(log_p, labels), (p - one_hot) / len(x), p * (1 - p) / len(x)


def hessian_peers(x: Any, labels: Any) -> dict[str, Work]:
    """Autograd would take a pass for each class, so the derivatives are written out."""
    tensors = tensor(x), tensor(labels)
    return {
        "PyTorch formula": partial(torch_hessian, *tensors),
        "PyTorch formula compiled": partial(torch_compile(torch_hessian), *tensors),
        **jax_peer(jax_hessian, False, x, labels),
    }


PEERS: dict[str, Callable[..., dict[str, Work]]] = {
    "distillation": partial(by_autograd, torch_distillation, jax_distillation),
    "capped": partial(by_autograd, torch_capped, jax_capped),
    "dice": partial(by_autograd, partial(dice, torch.sigmoid), partial(dice, jax.nn.sigmoid)),
    "nll": partial(by_autograd, functional.nll_loss, jax_nll),
    "hessian": hessian_peers,
    "weighted": partial(by_autograd, torch_weighted, jax_weighted),
}
