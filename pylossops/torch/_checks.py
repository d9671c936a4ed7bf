"""Checks of the arguments that the bridge takes, and PyTorch's rules for them."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from .._declarations import DECLARED
from .._interop.tensor_checks import has_tangent

_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
NO_FORWARD_MODE = (
    "pylossops.torch has no forward-mode gradients: use backward, or torch.func's grad, vjp or"
    " jacrev. For a Hessian, nest jacrev twice"
)


def no_gradient_for(function: str, name: str) -> str:
    return DECLARED[function].no_gradient_for(name, "requires grad", f"{name}.detach()")


def check_input(function: str, name: str, tensor: Tensor) -> Tensor:
    """An operand that decides the dtype of a computation."""
    check_tensor(function, name, tensor)
    if tensor.dtype not in _FLOATS:
        raise TypeError(
            f"{function}(): {name} has dtype {tensor.dtype}, expected float16, bfloat16, float32"
            " or float64"
        )
    return tensor


def check_operand(function: str, name: str, tensor: Tensor) -> Tensor:
    """Any other. If it gets no gradient, that would otherwise be dropped in silence."""
    check_tensor(function, name, tensor)
    is_differentiated = tensor.requires_grad and torch.is_grad_enabled()
    if is_differentiated and name not in DECLARED[function].differentiates:
        raise NotImplementedError(no_gradient_for(function, name))
    return tensor


def check_tensor(function: str, name: str, tensor: Tensor) -> Tensor:
    if not isinstance(tensor, Tensor):
        kind = type(tensor).__name__
        remedy = ". Trace with torch.export or make_fx" if kind == "Proxy" else ""
        raise TypeError(f"{function}(): {name} has type {kind}, expected a tensor{remedy}")
    if tensor.is_nested or tensor.layout != torch.strided:
        raise TypeError(f"{function}(): {name} is a sparse or nested tensor, expected a dense one")
    return tensor


def refuse_tangents(function: str, names: Iterable[str], tensors: Iterable[Tensor]) -> None:
    """Not for a tensor that vmap has wrapped, whose tangent PyTorch cannot read."""
    if torch.autograd.forward_ad._current_level < 0:  # as in almost every call
        return
    for name, tensor in zip(names, tensors, strict=True):
        if has_tangent(torch, tensor):
            raise NotImplementedError(f"{function}(): {name} has a tangent, but {NO_FORWARD_MODE}")


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    reduced = "mean" if size_average is None or size_average else "sum"
    reduction = reduced if reduce is None or reduce else "none"
    if not torch.compiler.is_compiling():  # a warning would break the graph
        warnings.warn(
            f"size_average and reduce are deprecated: pass reduction={reduction!r}", stacklevel=3
        )
    return reduction


def autocast_dtype(input: Tensor) -> torch.dtype | None:
    device = "cuda" if input.is_cuda else "cpu"
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None


def as_products_take(operands: dict[str, Tensor], factors: Sequence[str]) -> dict[str, Tensor]:
    """Autocast narrows the factors of a matrix product, unless they are float64."""
    first = operands[factors[0]]
    narrow = autocast_dtype(first)
    if narrow is None or first.dtype == torch.float64:
        return operands
    return {name: each.to(narrow) if name in factors else each for name, each in operands.items()}


def in_dtype(loss: Tensor, dtype: torch.dtype) -> Tensor:
    """Autocast widens a 16-bit loss. The kernels compute in float32, so the logits can stay."""
    if dtype in (torch.float16, torch.bfloat16) and autocast_dtype(loss) is not None:
        dtype = torch.float32
    return loss if loss.dtype == dtype else loss.to(dtype)


def refuse_script(*_: Any) -> NoReturn:
    """TorchScript calls this, as `__prepare_scriptable__`, before it compiles something."""
    raise NotImplementedError(
        "pylossops.torch cannot be compiled by torch.jit.script: use torch.compile, torch.export"
        " or torch.jit.trace"
    )
