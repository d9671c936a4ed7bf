"""The training losses as PyTorch's autograd and compiler see them.

Forward computes the loss alone, and backward makes the fused call on the saved logits. A gradient
made in forward would save a pass, but only for an upstream gradient of exactly 1, which loss
scaling and gradient accumulation never give and a GPU would have to be waited for to learn. It
would also hold its memory through activation checkpointing, or when no backward follows.
"""

from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor

from .._interop import ArraySpec
from .._pointwise.sigmoid_loss import binary_cross_entropy_with_logits
from .._rows.training import cross_entropy

# What both operators take, in this order. `dtype` is that of the loss.
_OPERANDS = "Tensor input, Tensor target, Tensor? weight, Tensor? pos_weight"
_OPTIONS = "bool binary, int? ignore_index, float label_smoothing, str reduction, ScalarType dtype"
_OPERAND_COUNT = _OPERANDS.count("Tensor")
_PLAIN = (Tensor, torch.nn.Parameter)


def _class_axis(input: Tensor) -> int:
    return 1 if input.ndim > 1 else 0


def _detached(tensor: Tensor | None) -> Tensor | None:
    return tensor.detach() if tensor is not None and tensor.requires_grad else tensor


def _out_like_target(input: Tensor, target: Tensor) -> Tensor | None:
    """PyTorch lays out an unreduced binary loss as its target, and the kernels as their input."""
    if input.is_contiguous() and target.is_contiguous():
        return None
    dtype = torch.promote_types(input.dtype, torch.float32)
    out = torch.empty_like(target, dtype=dtype, device=input.device)
    return None if out.stride() == input.stride() else out  # our own results reuse warm memory


def _compute(
    upstream: Tensor | None,
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    pos_weight: Tensor | None,
    binary: bool,
    ignore_index: int | None,
    label_smoothing: float,
    reduction: Any,
    dtype: torch.dtype,
) -> Tensor:
    """The loss or, given an upstream gradient, the gradient of `input`."""
    backward = upstream is not None
    logits, target, weight = _detached(input), _detached(target), _detached(weight)
    # Keywords are spelt out, as unpacking them shows in a small call. Forward checks the targets.
    if binary:
        out = _out_like_target(input, target) if reduction == "none" and not backward else None
        result = binary_cross_entropy_with_logits(
            logits, target, weight=weight, pos_weight=_detached(pos_weight), out=out,
            ignore_index=ignore_index, label_smoothing=label_smoothing, reduction=reduction,
            return_grad=backward, out_grad=_detached(upstream), validate=not backward,
        )  # fmt: skip
    else:
        axis = _class_axis(input)
        if backward and target.shape == input.shape and input.size(axis) > 1:
            ignore_index = None  # forward has warned that it has no effect
        result = cross_entropy(
            logits, target, weight=weight, ignore_index=ignore_index, axis=axis,
            label_smoothing=label_smoothing, reduction=reduction, return_grad=backward,
            out_grad=_detached(upstream), validate=not backward,
        )  # fmt: skip
    if backward:
        return result[1]
    if result.dtype != dtype:
        result = result.to(dtype)
    return result if binary else result.contiguous()  # as PyTorch's is, so that `view` works


# Operators, for whatever traces or transforms a call


def _empty_loss(input: Tensor, *arguments: Any) -> Tensor:
    target, *weights, binary, _, _, reduction, dtype = arguments
    # One meta operand is enough to send a call here, and a real input would get unset memory back.
    for name, each in zip(("target", "weight", "pos_weight"), (target, *weights), strict=True):
        if each is not None and each.is_meta and not input.is_meta:
            raise TypeError(f"pylossops.torch: {name} is a meta tensor, but input is not")
    if binary and reduction == "none":
        return torch.empty_like(target, dtype=dtype, device=input.device)
    # Sizes may be symbolic, so the op is asked about stand-ins, whose sizes number the axes from 2.
    axes = ArraySpec(tuple(range(2, 2 + input.ndim)), "float32")
    op: Any = partial(cross_entropy, axis=_class_axis(input))
    loss = (binary_cross_entropy_with_logits if binary else op)(axes, axes, reduction=reduction)
    return input.new_empty([input.shape[size - 2] for size in loss.shape], dtype=dtype)


def _empty_gradient(upstream: Tensor, input: Tensor, *arguments: Any) -> Tensor:
    return torch.empty_like(input)


def _gradient_kernel(upstream: Tensor, input: Tensor, *arguments: Any) -> Tensor:
    """Compiled code relies on the strides that `_empty_gradient` promises."""
    result = _compute(upstream, input, *arguments)
    strides = torch.empty_like(input, device="meta").stride()
    steps = zip(result.shape, result.stride(), strides, strict=True)
    if all(size == 1 or ours == promised for size, ours, promised in steps):
        return result
    return torch.empty_like(input).copy_(result)  # `input` overlaps itself


def _gradient(upstream: Tensor, input: Tensor, *arguments: Any) -> Tensor:
    # Under create_graph, the operator records the node that refuses a second derivative.
    if not (torch.is_grad_enabled() or _needs_dispatch(upstream, input)):
        try:
            return _compute(upstream, input, *arguments)
        except (TypeError, ValueError):
            pass  # Autograd's zero and batched tensors have no memory until they are dispatched.
    return torch.ops.pylossops.loss_backward.default(upstream, input, *arguments)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor | None = None) -> None:
    ctx.save_for_backward(*inputs[:_OPERAND_COUNT])
    ctx.options = inputs[_OPERAND_COUNT:]


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    arguments = (*ctx.saved_tensors, *ctx.options)
    return _gradient(upstream, *arguments), *[None] * (len(arguments) - 1)


def _refuse_second_order(ctx: Any, upstream: Tensor) -> NoReturn:
    raise NotImplementedError(
        "pylossops.torch has no second-order gradients: use PyTorch's own loss where its gradient"
        " is differentiated again"
    )


def _define(name: str, parameters: str, kernel: Any, fake: Any, backward: Any, save: Any) -> None:
    name = f"pylossops::{name}"
    # The target check waits for the GPU, which a CUDA graph cannot record. The tag is recent.
    tags = [torch.Tag.cudagraph_unsafe] if hasattr(torch.Tag, "cudagraph_unsafe") else []
    torch.library.define(
        name, f"({parameters}) -> Tensor", tags=[torch.Tag.pt2_compliant_tag, *tags]
    )
    torch.library.impl(name, ("cpu", "cuda"), kernel)
    torch.library.register_fake(name, fake)
    torch.library.register_autograd(name, backward, setup_context=save)


_define("loss", f"{_OPERANDS}, {_OPTIONS}", partial(_compute, None), _empty_loss, _backward, _save)
_define(
    "loss_backward",
    f"Tensor upstream, {_OPERANDS}, {_OPTIONS}",
    _gradient_kernel,
    _empty_gradient,
    _refuse_second_order,
    None,
)


# Eager calls, for which a trip through the dispatcher would cost more than a small loss


class PylossopsLoss(torch.autograd.Function):  # type: ignore[misc]
    # With a separate setup_context, `apply` would inspect this signature on each call.
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        _save(ctx, arguments)
        return _compute(None, *arguments)

    backward = staticmethod(_backward)


def _needs_dispatch(first: Tensor, second: Tensor) -> bool:
    """Whether something is tracing the call, or these tensors may have no memory behind them."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or type(first) not in _PLAIN
        or type(second) not in _PLAIN
        or first.is_meta
        or torch.overrides.has_torch_function((first, second))
    )


def differentiable_loss(input: Tensor, target: Tensor, *arguments: Any) -> Tensor:
    """Takes the operands and options that are listed above."""
    if _needs_dispatch(input, target):
        return torch.ops.pylossops.loss.default(input, target, *arguments)
    if input.requires_grad and torch.is_grad_enabled():
        return PylossopsLoss.apply(input, target, *arguments)
    return _compute(None, input, target, *arguments)
