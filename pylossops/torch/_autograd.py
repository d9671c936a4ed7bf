"""A declared function and its derivatives as autograd functions.

Each order has a `_route_` function, which calls the kernel, or goes through an operator or autograd
function if something traces or transforms the call. Those functions lead back to the same routes.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any, NoReturn

import torch
from torch import Tensor

from .._interop.tensor_checks import has_tangent, lost_tracking, missing_memory, storage_end
from . import _operators
from ._call import Call, Outputs
from ._checks import NO_FORWARD_MODE, no_gradient_for, refuse_tangents

_PLAIN = (Tensor, torch.nn.Parameter)
_SMALL_ELEMENTS = 4096  # whose gradient takes less time than the Python around a call


def _is_transformed() -> bool:
    """By `torch.func`. Its `functionalize` takes no autograd function, and is left to dispatch."""
    if not torch._C._are_functorch_transforms_active():
        return False
    kinds = {each.key().name for each in torch._C._functorch.get_interpreter_stack()}
    if "Functionalize" in kinds and len(kinds) > 1:
        raise NotImplementedError(
            "pylossops.torch cannot take torch.func.functionalize around or inside another"
            " transform: use torch.compile, which functionalizes by itself"
        )
    return "Functionalize" not in kinds


def _needs_dispatch(tensors: Sequence[Tensor]) -> bool:
    """Whether something is tracing the call, or these tensors may have no memory behind them."""
    first, second = tensors[0], tensors[1 % len(tensors)]
    return bool(
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or type(first) not in _PLAIN
        or type(second) not in _PLAIN
        or first.is_meta
        or torch.overrides.has_torch_function((first, second))
    )


def route_call(
    loss: str, operands: dict[str, Tensor], options: dict[str, Any], like_target: bool
) -> Outputs:
    return _route_loss(Call(loss, tuple(operands), options, like_target), *operands.values())


def _route_loss(call: Call, *tensors: Tensor) -> Outputs:
    if _needs_dispatch(tensors):
        if _is_transformed():
            return _TransformedLoss.apply(call, *tensors)
        _refuse_distributed(call, tensors)
        return _operators.BY_OUTPUT_COUNT[len(call.declared.outputs)](call.encode(), *tensors)
    refuse_tangents(call.loss, call.names, tensors)
    needs_grad = tensors[0].requires_grad or any(each.requires_grad for each in tensors)
    if not (needs_grad and torch.is_grad_enabled()):
        return call.value(tensors)
    return _apply_eagerly(call, *tensors)


def _refuse_distributed(call: Call, tensors: Sequence[Tensor]) -> None:
    for name, each in zip(call.names, tensors, strict=True):
        if type(each).__name__ == "DTensor":
            raise TypeError(
                f"{call.loss}(): {name} is a DTensor, expected a local tensor. Call .to_local() or"
                " .full_tensor(), or see pylossops.distributed for classes that are sharded"
            )


def _route_gradients(call: Call, *tensors: Tensor) -> tuple[Tensor, ...]:
    upstreams = tensors[-len(call.declared.outputs) :]
    # `is_grads_batched` and `vectorize` wrap them in a way that loses an autograd function's node.
    # PyTorch calls an operator once for each sample instead.
    if not any(map(torch._C._functorch.is_legacy_batchedtensor, upstreams)):
        if _is_transformed() or torch.is_grad_enabled():
            return tuple(_Gradients.apply(call, *tensors))
        if not _needs_dispatch((upstreams[0], tensors[0])):
            try:
                return tuple(call.unchecked(tensors[0]).gradients(tensors))
            except (TypeError, ValueError):
                pass  # Autograd's zero tensors have no memory until they are dispatched.
    # A compiler drops a forward call whose loss is not used, so a recorded backward checks too.
    if not (torch.compiler.is_compiling() or lost_tracking(torch, upstreams[0])):
        call = call.unchecked(tensors[0])
    return tuple(_operators.gradients(call.encode(), *tensors)[: len(call.wrt)])


def _route_hessian(call: Call, *tensors: Tensor) -> tuple[Tensor, ...]:
    return tuple(_Hessian.apply(call, *tensors))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any = None) -> None:
    ctx.call = Call.decode(inputs[0]) if isinstance(inputs[0], str) else inputs[0]
    ctx.save_for_backward(*_operators.given(inputs[1:]))


def _wanted(call: Call, needed: Sequence[bool]) -> list[str]:
    """The call itself can refuse an array only for the innermost transform."""
    names = [name for name, is_needed in zip(call.names, needed, strict=False) if is_needed]
    for name in names:
        if name not in call.declared.differentiates and name not in call.declared.outputs:
            raise NotImplementedError(no_gradient_for(call.loss, name))
    return names


def _for_each_input(ctx: Any, grads: dict[str, Tensor]) -> tuple[Tensor | None, ...]:
    """The call comes first, and an operator has empty slots at its end."""
    unused = len(ctx.needs_input_grad) - 1 - len(ctx.call.names)
    return None, *map(grads.get, ctx.call.names), *(None,) * unused


def _backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor | None, ...]:
    wrt = _wanted(ctx.call, ctx.needs_input_grad[1:])
    grads = _route_gradients(ctx.call.for_gradients(wrt), *ctx.saved_tensors, *upstreams)
    return _for_each_input(ctx, dict(zip(wrt, grads, strict=True)))


def _double_backward(ctx: Any, *vectors: Tensor) -> tuple[Tensor | None, ...]:
    """The gradient is linear in the upstream one, and its slope in the input is the Hessian.

    Of the functions that have a Hessian, only those of `prediction - target` differentiate a second
    array. Each derivative for that has the opposite sign.
    """
    call, (*tensors, upstream) = ctx.call, ctx.saved_tensors
    call.require_hessian()
    wanted, first, axis = _wanted(call, ctx.needs_input_grad[1:]), call.names[0], call.class_axis
    by_element = upstream.unsqueeze(axis) if axis is not None and upstream.ndim else upstream
    unused = by_element == 0

    def masked(factor: Tensor) -> Tensor:
        """An unused item has derivatives of 0, but 0 * NaN is NaN. A finite factor must stay, as
        the product may be differentiated with respect to that 0."""
        return torch.where(unused & ~factor.isfinite(), 0, factor)

    def signed(name: str, value: Tensor) -> Tensor:
        return value if name == first else -value

    pairs = zip(call.wrt, vectors, strict=False)
    vector = masked(reduce(add, (signed(name, each.to(upstream.dtype)) for name, each in pairs)))
    grads = {}
    if call.names[-1] in wanted:
        of_first = Call(call.loss, call.names, call.options, call.like_target, [first])
        terms = vector * masked(_route_gradients(of_first, *tensors, torch.ones_like(upstream))[0])
        terms = terms if axis is None else terms.sum(axis)
        grads[wanted.pop()] = terms.sum_to_size(upstream.shape)
    if wanted:
        hessian = list(map(masked, _route_hessian(call, *tensors)))
        if axis is None:
            product = hessian[0] * upstream * vector
        else:
            p, row_weight = hessian
            product = row_weight * by_element * p * (vector - (p * vector).sum(axis, keepdim=True))
        grads |= {name: signed(name, product) for name in wanted}
    return _for_each_input(ctx, grads)


def _refuse_third_order(ctx: Any, *_: Tensor) -> NoReturn:
    raise NotImplementedError(
        "pylossops.torch has no gradients beyond the second order: use PyTorch's own loss"
    )


def _refuse_forward_mode(ctx: Any, *_: Tensor | None) -> NoReturn:
    raise NotImplementedError(NO_FORWARD_MODE)


def _for_each_sample(function: Callable[..., Any]) -> Any:
    """A rule for vmap. Each sample has its own mean and checks, so it gets its own call."""

    def rule(info: Any, in_dims: tuple[Any, ...], call: Call, *tensors: Tensor) -> Any:
        if info.batch_size == 0:
            raise NotImplementedError(f"{call.loss}(): vmap has no samples, expected one or more")
        columns = [
            [each] * info.batch_size if dim is None else each.unbind(dim)
            for each, dim in zip(tensors, in_dims[1:], strict=True)
        ]
        results = [function(call, *sample) for sample in zip(*columns, strict=True)]
        if isinstance(results[0], Tensor):
            return torch.stack(results), 0
        return tuple(map(torch.stack, zip(*results, strict=True))), 0

    return staticmethod(rule)


def _makes_gradients_early(call: Call, input: Tensor) -> bool:
    """Whether forward makes the gradients, for an upstream gradient of 1.

    As a rule it does not. That would save a pass, but loss scaling and gradient accumulation never
    give 1, and a GPU would have to be waited for to learn that. The gradient would also hold its
    memory through activation checkpointing, or when no backward follows.

    A small loss saves a call that way, and a linear one the product that makes its logits. But a
    float16 product needs the loss's scale before it is rounded.
    """
    if call.declared.has_products:
        return not call.is_unreduced and input.dtype != torch.float16
    return input.numel() <= _SMALL_ELEMENTS and input.is_cpu and not call.is_unreduced


def _is_plain_number(upstream: Tensor) -> bool:
    """Whether its value can be read, and nothing traces it or takes its derivative."""
    return not (
        torch.is_grad_enabled()
        or _needs_dispatch((upstream, upstream))
        or has_tangent(torch, upstream)
        or not storage_end(torch, upstream)
    )


class PylossopsLoss(torch.autograd.Function):  # type: ignore[misc]
    """For plain eager calls. With `setup_context`, `apply` would inspect a signature each time."""

    @staticmethod
    def forward(ctx: Any, call: Call, *tensors: Tensor) -> Outputs:
        ctx.call, ctx.grads = call, None
        ctx.save_for_backward(*tensors)
        if not _makes_gradients_early(call, tensors[0]):
            return call.value(tensors)
        wrt = _wanted(call, ctx.needs_input_grad[1:])
        loss, grads = call.value_and_gradients(tensors, wrt)
        ctx.grads = dict(zip(wrt, grads, strict=True))
        return loss

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor | None, ...]:
        grads, ctx.grads = ctx.grads, None
        if grads is None or not _is_plain_number(upstreams[0]):
            return _backward(ctx, *upstreams)
        if (scale := upstreams[0].item()) != 1:
            if not ctx.call.declared.has_products:  # the kernel scales before it rounds
                return _backward(ctx, *upstreams)
            for each in grads.values():
                each.mul_(scale) if scale else each.zero_()  # NaN too
        _ = ctx.saved_tensors  # unpacking them checks that they have not changed
        return None, *map(grads.get, ctx.call.names)


# Without the Python around `apply`, which serves torch.func alone.
_apply_eagerly = super(torch.autograd.Function, PylossopsLoss).apply


class _Transformable(torch.autograd.Function):  # type: ignore[misc]
    """What `torch.func` asks of a function."""

    setup_context = staticmethod(_save)
    jvp = staticmethod(_refuse_forward_mode)


class _TransformedLoss(_Transformable):
    forward = staticmethod(_route_loss)
    backward = staticmethod(_backward)
    vmap = _for_each_sample(_route_loss)


class _Gradients(_Transformable):
    forward = staticmethod(_route_gradients)
    backward = staticmethod(_double_backward)
    vmap = _for_each_sample(_route_gradients)


class _Hessian(_Transformable):
    @staticmethod
    def forward(call: Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        if torch.compiler.is_compiling() or missing_memory(torch, tensors[0]):
            raise NotImplementedError(
                f"{call.loss}(): pylossops.torch has second-order gradients only in eager mode"
            )
        return call.hessian(tensors)

    backward = staticmethod(_refuse_third_order)
    vmap = _for_each_sample(_route_hessian)


def _register_autograd(operator: Any, derivative: Callable[..., Any]) -> None:
    """In place of `torch.library.register_autograd`, which drops a tangent in silence."""

    def below_autograd(*arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    class PylossopsOperator(_Transformable):
        forward = staticmethod(below_autograd)
        backward = staticmethod(derivative)

    def kernel(text: str, *slots: Tensor | None) -> Any:
        tensors = _operators.given(slots)
        if any(has_tangent(torch, each) for each in tensors):
            raise NotImplementedError(f"an operand has a tangent, but {NO_FORWARD_MODE}")
        if not (torch.is_grad_enabled() and any(each.requires_grad for each in tensors)):
            return below_autograd(text, *slots)
        if torch._C._are_functorch_transforms_active():
            raise NotImplementedError(
                "torch.func cannot differentiate a loss of pylossops.torch in an exported or traced"
                " program: use backward or torch.autograd.grad"
            )
        return PylossopsOperator.apply(text, *slots)

    torch.library.impl(operator.name(), "Autograd", kernel)


for _operator in _operators.BY_OUTPUT_COUNT.values():
    _register_autograd(_operator, _backward)
_register_autograd(_operators.gradients, _double_backward)
