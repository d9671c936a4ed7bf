"""The operators by which PyTorch's compiler and tracers see a declared function.

Each takes an encoded `Call`, and then its tensors. The slots are fixed, as PyTorch cannot batch an
upstream gradient over an operator that takes or returns a list.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._interop import ArraySpec
from ._call import Call, Outputs

_LATER_SLOTS = ("second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth")
TENSORS = ", ".join(["Tensor input", *(f"Tensor? {name}=None" for name in _LATER_SLOTS)])
_MOST_GRADIENTS = 4


def given(tensors: Sequence[Tensor | None]) -> list[Tensor]:
    return [each for each in tensors if each is not None]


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
    call.declared.function(**arguments)


def _empty_outputs(text: str, *slots: Tensor | None) -> Outputs:
    call, tensors = Call.decode(text), given(slots)
    input = tensors[0]
    # One meta operand is enough to send a call here, and a real input would get unset memory back.
    for name, each in zip(call.names, tensors, strict=True):
        if each.is_meta and not input.is_meta:
            raise TypeError(f"{call.loss}(): {name} is a meta tensor, but {call.names[0]} is not")
    _check_arguments(call, tensors)
    if (pointwise := call.empty_loss_like(tensors, input.device)) is not None:
        return pointwise
    shape = call.declared.output_shape(input.shape, call.options)
    dtype = torch.promote_types(input.dtype, torch.float32)
    outputs = tuple(input.new_empty(shape, dtype=dtype) for _ in call.declared.outputs)
    return outputs if len(outputs) > 1 else outputs[0]


def _like(result: Tensor, model: Tensor) -> Tensor:
    """Compiled code relies on the dtype and strides that an operator has promised."""
    steps = zip(result.shape, result.stride(), model.stride(), strict=True)
    if result.dtype == model.dtype and all(n == 1 or ours == theirs for n, ours, theirs in steps):
        return result
    return torch.empty_like(model, device=result.device).copy_(result)


def _outputs_kernel(text: str, *slots: Tensor | None) -> Outputs:
    call, tensors = Call.decode(text), given(slots)
    outputs, model = call.value(tensors), call.empty_loss_like(tensors, "meta")
    return outputs if model is None else _like(outputs, model)


def _padded(grads: list[Tensor]) -> tuple[Tensor, ...]:
    return *grads, *(grads[0].new_empty(0) for _ in range(_MOST_GRADIENTS - len(grads)))


def _gradients_kernel(text: str, *slots: Tensor | None) -> tuple[Tensor, ...]:
    call, tensors = Call.decode(text), given(slots)
    pairs = zip(call.gradients(tensors), call.differentiated(tensors), strict=True)
    return _padded([_like(grad, torch.empty_like(each, device="meta")) for grad, each in pairs])


def _empty_gradients(text: str, *slots: Tensor | None) -> tuple[Tensor, ...]:
    return _padded(list(map(torch.empty_like, Call.decode(text).differentiated(given(slots)))))


def _define(name: str, results: int, kernel: Any, fake: Any) -> Any:
    schema = f"(str call, {TENSORS}) -> ({', '.join(['Tensor'] * results)})"
    # The target check waits for the GPU, which a CUDA graph cannot record. The tag is recent.
    tags = [torch.Tag.cudagraph_unsafe] if hasattr(torch.Tag, "cudagraph_unsafe") else []
    torch.library.define(f"pylossops::{name}", schema, tags=[torch.Tag.pt2_compliant_tag, *tags])
    torch.library.impl(f"pylossops::{name}", ("cpu", "cuda"), kernel)
    torch.library.register_fake(f"pylossops::{name}", fake)
    return getattr(torch.ops.pylossops, name).default


BY_OUTPUT_COUNT = {
    count: _define(name, count, _outputs_kernel, _empty_outputs)
    for count, name in [(1, "training_loss"), (2, "two_outputs")]
}
# Those that the call wants come first, and the others are empty.
gradients = _define("gradients", _MOST_GRADIENTS, _gradients_kernel, _empty_gradients)
