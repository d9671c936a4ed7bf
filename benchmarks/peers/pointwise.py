"""The losses of tools/pointwise/table.py in other libraries."""

from functools import partial
from typing import Any

import jax
import numpy as np
import torch
from sklearn._loss import loss as sklearn_losses

import pylossops
from tools.pointwise.row import Loss

from ..harness import Work
from ..pointwise_formula import mean_results, torch_loss
from .libraries import jax_peer, tensor, torch_compile, torch_peers


def sklearn_peer(loss: Loss, with_hess: bool, x: Any, t: Any) -> dict[str, Work]:
    theirs = loss.sklearn and loss.sklearn(sklearn_losses)
    if theirs is None or (with_hess and theirs.approx_hessian):
        return {}
    threads = pylossops.get_num_threads()

    def work() -> Any:
        if with_hess:
            losses = theirs.loss(t, x, n_threads=threads)
            derivatives = theirs.gradient_hessian(t, x, n_threads=threads)
        else:
            losses, *derivatives = theirs.loss_gradient(t, x, n_threads=threads)
        for each in derivatives:
            each *= loss.sklearn_factor / x.size
        return loss.sklearn_factor * losses.mean(), *derivatives

    return {"scikit-learn": work}


def loss_peers(loss: Loss, with_hess: bool, x: Any, t: Any) -> dict[str, Work]:
    in_torch, tensors = mean_results(loss, torch, with_hess), (tensor(x), tensor(t))
    native = None if with_hess else torch_loss(loss, torch.nn.functional)
    return {
        "NumPy": partial(mean_results(loss, np, with_hess), x, t),
        "PyTorch formula": partial(in_torch, *tensors),
        "PyTorch formula compiled": partial(torch_compile(in_torch), *tensors),
        **(torch_peers(native, True, x, t) if native else {}),
        **jax_peer(mean_results(loss, jax.numpy, with_hess), False, x, t),
        **sklearn_peer(loss, with_hess, x, t),
    }
