"""One call of a declared function on tensors that have memory: its value and its derivatives."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from .._declarations import DECLARED, Arguments, each_element, plain_number
from .._rows.softmax_loss import softmax

Outputs: TypeAlias = Any  # a tensor, or a tuple of them if the function has several


class Call:
    """All of a call but its tensors, whose parameters `names` lists.

    A call for gradients has the arrays to differentiate in `wrt`. Its tensors end with the upstream
    gradients.
    """

    __slots__ = ("declared", "like_target", "loss", "names", "options", "wrt")

    def __init__(
        self, loss: str, names: Sequence[str], options: Arguments, like_target: bool = False,
        wrt: Sequence[str] = (),
    ) -> None:  # fmt: skip
        self.loss, self.names, self.options, self.wrt = loss, names, options, wrt
        self.like_target = like_target  # the unreduced loss is laid out as the target
        self.declared = DECLARED[loss]

    def encode(self) -> str:
        """As an operator's argument. Saved programs hold this text, so it may only gain keys."""
        keys = "like_target", "loss", "names", "options", "wrt"
        return json.dumps({key: getattr(self, key) for key in keys}, default=_number)

    @staticmethod
    def decode(text: str) -> "Call":
        return Call(**json.loads(text))

    def for_gradients(self, wrt: Sequence[str]) -> "Call":
        names = (*self.names, *self.declared.outputs)
        return Call(self.loss, names, self.options, self.like_target, wrt)

    def unchecked(self, main: Tensor) -> "Call":
        """For the derivatives of a call whose targets have been checked.

        A mean's check also rescales its weights, so it stays where it makes no GPU wait.
        """
        weights = ("weight", "sample_weight")
        is_weighted = any(w in self.names or self.options.get(w) is not None for w in weights)
        if is_weighted and main.is_cpu and self.options.get("reduction", "mean") == "mean":
            return self
        options = {**self.options, "validate": False}
        return Call(self.loss, self.names, options, self.like_target, self.wrt)

    def differentiated(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [tensors[self.names.index(name)] for name in self.wrt]

    @property
    def is_unreduced(self) -> bool:
        return self.declared.is_unreduced(self.options)

    @property
    def class_axis(self) -> int | None:
        """A function that has a Hessian is pointwise, or else a softmax's loss along this axis."""
        return None if self.declared.items is each_element else self.options.get("axis", -1)

    def _arguments(self, tensors: Sequence[Tensor]) -> Arguments:
        arguments = self.options.copy()
        for i, tensor in enumerate(tensors):
            arguments[self.names[i]] = tensor.detach() if tensor.requires_grad else tensor
        return arguments

    def value(self, tensors: Sequence[Tensor]) -> Outputs:
        function, arguments = self.declared.function, self._arguments(tensors)
        if not self.is_unreduced:
            return function(**arguments)
        if len(self.declared.outputs) > 1:
            return tuple(each.contiguous() for each in function(**arguments))
        layout = self.empty_loss_like(tensors, "meta")
        if layout is None:
            return function(**arguments).contiguous()
        if layout.stride() != tensors[0].stride() and layout.shape == tensors[0].shape:
            arguments["out"] = self.empty_loss_like(tensors, tensors[0].device)
        return function(**arguments)  # our own results follow the input, and reuse warm memory

    def empty_loss_like(self, tensors: Sequence[Tensor], device: Any) -> Tensor | None:
        """An unreduced pointwise loss is laid out as an operand. For any other, this gives None."""
        if not (self.is_unreduced and self.declared.items is each_element):
            return None
        dtype = torch.promote_types(tensors[0].dtype, torch.float32)
        model = tensors[1] if self.like_target else tensors[0]
        return torch.empty_like(model, dtype=dtype, device=device)

    def value_and_gradients(
        self, tensors: Sequence[Tensor], wrt: Sequence[str]
    ) -> tuple[Tensor, list[Tensor]]:
        """Of a reduced loss, for an upstream gradient of 1."""
        loss, grads = self._vjp(self._arguments(tensors), wrt)
        return self.value(tensors) if loss is None else loss, grads

    def gradients(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return self._vjp(self.declared.repeated(self._arguments(tensors)), self.wrt)[1]

    def _vjp(self, arguments: Arguments, wrt: Sequence[str]) -> tuple[Tensor | None, list[Tensor]]:
        loss, grads = self.declared.vjp(_run, arguments, wrt)
        # Autograd would not let a view be changed in place.
        return loss, [grads[n].detach() if grads[n]._is_view() else grads[n] for n in wrt]

    def hessian(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """For an upstream gradient of 1: a pointwise loss's diagonal, or a softmax and row weights.

        A row's Hessian is ``w (diag(p) - p p^T)``, where `w` is the product of all that weighs the
        row. At equal logits its diagonal is ``w (C - 1) / C^2``, which gives `w`.
        """
        axis, arguments = (
            self.class_axis,
            self.declared.repeated(self.unchecked(tensors[0])._arguments(tensors)),
        )
        input = arguments[self.names[0]].to(torch.promote_types(tensors[0].dtype, torch.float32))
        arguments[self.names[0]] = input if axis is None else input.new_zeros(()).expand_as(input)
        hess = self.declared.function(**arguments, return_hess=True)[2]
        if axis is None:
            return (hess,)
        classes = input.size(axis)
        row_weight = hess.narrow(axis, 0, 1) * (classes**2 / max(classes - 1, 1))
        p = torch.where(row_weight == 0, 0, softmax(input, axis))  # an ignored row may hold NaN
        return p, row_weight

    def require_hessian(self) -> None:
        is_plain = self.options.get("softcap") is None and not self.options.get("z_loss")
        if not (self.declared.has_hessian and is_plain):
            raise NotImplementedError(
                f"{self.loss}(): pylossops.torch has second-order gradients only for the pointwise"
                " losses, and for cross_entropy without softcap or z_loss. Use PyTorch's own loss"
                " where its gradient is differentiated again"
            )


def _run(function: Callable[..., Any], arguments: Arguments) -> Any:
    return function(**arguments)


def _number(value: Any) -> Any:
    """A symbolic or NumPy number as Python's. The compiler then specialises on its value."""
    kinds = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
    return kinds[type(value)](value) if type(value) in kinds else plain_number(value)
