"""The operators by which PyTorch's compiler and tracers see a training loss.

Each takes an encoded `Call`, and then its tensors. The slots are fixed, as PyTorch cannot batch an
upstream gradient over an operator that takes or returns a list.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .._interop import ArraySpec
from .._rows import linear_checks
from .._training_losses import LINEAR, LOSSES
from ._call import Call

TENSORS = "Tensor input, Tensor second, Tensor? third=None, Tensor? fourth=None, Tensor? fifth=None"
_LINEAR_OPERANDS = ("hidden", "linear_weight", "target", "linear_bias")
_STAND_IN_SIZE = 2**32  # beyond any class that an option may name, such as CTC's blank


def given(tensors: Sequence[Tensor | None]) -> list[Tensor]:
    return [each for each in tensors if each is not None]


def _stand_ins(sizes: tuple[int, ...]) -> Iterator[tuple[ArraySpec, ArraySpec]]:
    """An input and each target that might fit it: of its shape, or without one axis."""
    for dropped in range(len(sizes), -1, -1):
        target = sizes[:dropped] + sizes[dropped + 1 :]
        yield ArraySpec(sizes, "float32"), ArraySpec(target, "int64")


def _loss_shape(call: Call, tensors: Sequence[Tensor]) -> Sequence[int]:
    """The loss itself is asked, about stand-ins whose sizes number the axes.

    The real sizes may be symbolic.
    """
    function, input = LOSSES[call.loss].function, tensors[0]
    if not call.is_unreduced:
        return ()
    if call.loss == LINEAR:
        return list(input.shape[:-1])
    sizes = (*range(2, input.ndim + 1), _STAND_IN_SIZE)[: input.ndim]
    for arrays in _stand_ins(sizes):
        with contextlib.suppress(ValueError):
            return [input.shape[sizes.index(n)] for n in function(*arrays, **call.options).shape]
    return ()  # an option is wrong, and the real call will say which


def _check_arguments(call: Call, tensors: Sequence[Tensor]) -> None:
    """Raises as the real call would, but for the tensors' values."""
    if torch._guards.CompileContext.try_get():
        return  # `torch.compile` would change the error's type, and the real call follows at once
    arguments = call.options.copy()
    for name, each in zip(call.names, tensors, strict=True):
        # A symbolic size's hint is its value in this call. `int` would fix it to that value.
        shape = tuple(n.node.hint if isinstance(n, torch.SymInt) else n for n in each.shape)
        if None in shape:
            return  # it depends on data
        arguments[name] = ArraySpec(shape, str(each.dtype).removeprefix("torch."))
    if call.loss != LINEAR:
        LOSSES[call.loss].function(**arguments)
        return
    arrays = [arguments.pop(name, None) for name in _LINEAR_OPERANDS]
    linear_checks.check_chunk_size(arguments.pop("chunk_size", None))
    linear_checks.check_options(linear_checks.check_operands(*arrays), **arguments)


def _empty_loss(text: str, *slots: Tensor | None) -> Tensor:
    call, tensors = Call.decode(text), given(slots)
    input = tensors[0]
    # One meta operand is enough to send a call here, and a real input would get unset memory back.
    for name, each in zip(call.names, tensors, strict=True):
        if each.is_meta and not input.is_meta:
            raise TypeError(f"{call.loss}(): {name} is a meta tensor, but {call.names[0]} is not")
    _check_arguments(call, tensors)
    shape = _loss_shape(call, tensors)
    if (pointwise := call.empty_loss_like(tensors, input.device)) is not None:
        return pointwise
    return input.new_empty(shape, dtype=torch.promote_types(input.dtype, torch.float32))


def _like(result: Tensor, model: Tensor) -> Tensor:
    """Compiled code relies on the dtype and strides that an operator has promised."""
    steps = zip(result.shape, result.stride(), model.stride(), strict=True)
    if result.dtype == model.dtype and all(n == 1 or ours == theirs for n, ours, theirs in steps):
        return result
    return torch.empty_like(model, device=result.device).copy_(result)


def _loss_kernel(text: str, *slots: Tensor | None) -> Tensor:
    call, tensors = Call.decode(text), given(slots)
    loss, model = call.value(tensors), call.empty_loss_like(tensors, "meta")
    return loss if model is None else _like(loss, model)


def _gradients_kernel(text: str, upstream: Tensor, *slots: Tensor | None) -> list[Tensor]:
    tensors = given(slots)
    grads = Call.decode(text).value_and_gradients(upstream, tensors)[1]
    pairs = zip(grads, tensors, strict=False)
    return [_like(grad, torch.empty_like(each, device="meta")) for grad, each in pairs]


def _empty_gradients(text: str, upstream: Tensor, *slots: Tensor | None) -> list[Tensor]:
    return [torch.empty_like(each) for each in given(slots)[: Call.decode(text).gradient_count]]


def _as_three(grads: list[Tensor]) -> tuple[Tensor, ...]:
    """An empty tensor stands for the gradient of a bias that was not given."""
    return (*grads, grads[0].new_empty(0))[:3]


def _define(name: str, schema: str, kernel: Any, fake: Any) -> Any:
    # The target check waits for the GPU, which a CUDA graph cannot record. The tag is recent.
    tags = [torch.Tag.cudagraph_unsafe] if hasattr(torch.Tag, "cudagraph_unsafe") else []
    torch.library.define(f"pylossops::{name}", schema, tags=[torch.Tag.pt2_compliant_tag, *tags])
    torch.library.impl(f"pylossops::{name}", ("cpu", "cuda"), kernel)
    torch.library.register_fake(f"pylossops::{name}", fake)
    return getattr(torch.ops.pylossops, name).default


training_loss = _define(
    "training_loss", f"(str call, {TENSORS}) -> Tensor", _loss_kernel, _empty_loss
)
training_loss_backward = _define(
    "training_loss_backward",
    f"(str call, Tensor upstream, {TENSORS}) -> Tensor",
    lambda *arguments: _gradients_kernel(*arguments)[0],
    lambda *arguments: _empty_gradients(*arguments)[0],
)
linear_loss_gradients = _define(
    "linear_loss_gradients",
    f"(str call, Tensor upstream, {TENSORS}) -> (Tensor, Tensor, Tensor)",
    lambda *arguments: _as_three(_gradients_kernel(*arguments)),
    lambda *arguments: _as_three(_empty_gradients(*arguments)),
)


def linear_gradients(text: str, *tensors: Tensor | None) -> list[Tensor]:
    """Only those that the call has."""
    return list(linear_loss_gradients(text, *tensors)[: Call.decode(text).gradient_count])
