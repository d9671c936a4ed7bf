"""Makes a tensor of an operand beside the first, from whatever the plain functions take."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _lossops
from .._interop.products import to_numpy
from ._checks import check_operand, refuse_tangents

_NUMBERS = (int, float, np.integer, np.floating, torch.SymInt, torch.SymFloat)


def as_operand(function: str, name: str, values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return check_operand(function, name, values)
    if _is_traced_array(values):
        return torch.from_numpy(values).clone()
    if _is_traceable(function, name, values):
        return torch.tensor(values, dtype=torch.float64, device="cpu")  # exact for any class
    if torch.compiler.is_dynamo_compiling():
        from ._in_graph import outside_graph

        return outside_graph(_copy_array, function, name, values)
    return _copy_array(function, name, values)


def _is_traceable(function: str, name: str, values: Any) -> bool:
    """Whether `torch.tensor` takes it. That keeps a list, such as CTC's lengths, in a graph."""
    if isinstance(values, (list, tuple, range)):
        each = [_is_traceable(function, name, item) for item in values]  # which checks them all
        return all(each)
    if isinstance(values, (Tensor, str, type(None))):  # the last two raise
        refuse_tangents(function, [name], [check_operand(function, name, values)])
        if getattr(values, "requires_grad", False) and torch.is_grad_enabled():
            raise NotImplementedError(
                f"{function}(): {name} holds a tensor that requires grad, which would get no"
                " gradient in a list. Pass one tensor, as from torch.stack"
            )
        return getattr(values, "ndim", 0) == 0
    return isinstance(values, _NUMBERS) or _is_traced_array(values)


def _is_traced_array(values: Any) -> bool:
    """`torch.compile` traces a NumPy array as a tensor, or else runs this code eagerly."""
    return type(values) is np.ndarray and torch.compiler.is_dynamo_compiling()


def _copy_array(function: str, name: str, values: Any) -> Tensor:
    """A copy, as autograd would not notice a change to the array before backward."""
    _, dtype, _ = _lossops.describe_array(values, function, name)  # for its errors too
    # PyTorch takes no NumPy array that is bfloat16, read-only, reversed or byte-swapped.
    copy = to_numpy(values).astype("float32" if dtype == "bfloat16" else dtype)
    return torch.from_numpy(copy).to(getattr(torch, dtype))
