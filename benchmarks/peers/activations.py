"""The activations in other libraries."""

import inspect
import weakref
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np
import torch

import pylossops

from ..activation_data import Data, op_name
from ..activation_table import Activation, array_names
from ..harness import Work
from .libraries import paddle, tensor, torch_compile

JAX_FUNCTIONS = SimpleNamespace(**vars(jax.numpy), erf=jax.lax.erf)
_copies: dict[tuple[Any, int], Any] = {}


def copied(convert: Callable[[Any], Any], array: Any) -> Any:
    """One copy for all rows, for as long as the array lives."""
    key = (convert, id(array))
    if key not in _copies:
        _copies[key] = convert(array)
        weakref.finalize(array, _copies.pop, key)
    return _copies[key]


def paddle_op(name: str, array: Callable[[str], Any]) -> Work:
    parameters = inspect.signature(getattr(pylossops, name)).parameters.values()
    names = [p.name for p in parameters if p.default is p.empty]
    if name == "silu_grad":
        names.insert(1, "y")
    attributes = [p.default for p in parameters if p.default not in (p.empty, None)]
    tensors = [copied(paddle.to_tensor, array(each)) for each in names]
    return partial(getattr(paddle._C_ops, name), *tensors, *attributes)


def activation_peers(activation: Activation, is_gradient: bool, data: Data) -> dict[str, Work]:
    array = partial(data.array, activation)
    formula, torch_formula = activation.formulas(is_gradient)
    arrays = [array(name) for name in array_names(formula)]
    tensors = [tensor(array(name)) for name in array_names(torch_formula)]
    placed = [copied(jax.numpy.array, each) for each in arrays]
    jitted = jax.jit(partial(formula, JAX_FUNCTIONS))

    def eager(*tensors: Any) -> Any:
        return torch_formula(torch.ops.aten, *tensors)

    return {
        **({"NumPy": partial(formula, np, *arrays)} if activation.in_numpy else {}),
        "PyTorch": partial(eager, *tensors),
        "PyTorch compiled": partial(torch_compile(eager), *tensors),
        "JAX": lambda: jitted(*placed).block_until_ready(),
        "Paddle": paddle_op(op_name(activation, is_gradient), array),
    }
