"""One call of a training loss on tensors that have memory: its value and its derivatives."""

import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._rows.softmax_loss import softmax
from .._training_losses import LINEAR, LOSSES, plain_number

_LINEAR_GRADIENTS = ("hidden", "linear_weight", "linear_bias")


class Call:
    """All of a call but its tensors, whose parameters `names` lists."""

    __slots__ = ("like_target", "loss", "names", "options")

    def __init__(
        self, loss: str, names: Sequence[str], options: dict[str, Any], like_target: bool = False
    ) -> None:
        self.loss, self.names, self.options = loss, names, options
        self.like_target = like_target  # the unreduced loss is laid out as the target

    def encode(self) -> str:
        """As an operator's argument. Saved programs hold this text, so it may only gain keys."""
        return json.dumps({key: getattr(self, key) for key in self.__slots__}, default=_number)

    @staticmethod
    def decode(text: str) -> "Call":
        return Call(**json.loads(text))

    @property
    def gradient_count(self) -> int:
        """The first so many tensors have gradients."""
        return sum(name in self.names for name in _LINEAR_GRADIENTS) if self.loss == LINEAR else 1

    @property
    def class_axis(self) -> int | None:
        """Of `cross_entropy`, the one loss with a Hessian that is not pointwise."""
        return self.options.get("axis", -1) if self.loss == "cross_entropy" else None

    @property
    def is_unreduced(self) -> bool:
        return self.options.get("reduction") == "none"

    def _arguments(self, tensors: Sequence[Tensor]) -> dict[str, Any]:
        arguments = self.options.copy()
        for i, tensor in enumerate(tensors):
            arguments[self.names[i]] = tensor.detach() if tensor.requires_grad else tensor
        return arguments

    def value(self, tensors: Sequence[Tensor]) -> Tensor:
        function, arguments = LOSSES[self.loss].function, self._arguments(tensors)
        if not self.is_unreduced:
            return function(**arguments)
        layout = self.empty_loss_like(tensors, "meta")
        if layout is None:
            return function(**arguments).contiguous()
        if layout.stride() != tensors[0].stride() and layout.shape == tensors[0].shape:
            arguments["out"] = self.empty_loss_like(tensors, tensors[0].device)
        return function(**arguments)  # our own results follow the input, and reuse warm memory

    def empty_loss_like(self, tensors: Sequence[Tensor], device: Any) -> Tensor | None:
        """An unreduced pointwise loss is laid out as an operand. For any other, this gives None."""
        if not (self.is_unreduced and LOSSES[self.loss].is_pointwise):
            return None
        dtype = torch.promote_types(tensors[0].dtype, torch.float32)
        model = tensors[1] if self.like_target else tensors[0]
        return torch.empty_like(model, dtype=dtype, device=device)

    def unchecked(self) -> "Call":
        """For the derivatives of a call whose targets have been checked."""
        return Call(self.loss, self.names, {**self.options, "validate": False}, self.like_target)

    def value_and_gradients(
        self, upstream: Tensor | None, tensors: Sequence[Tensor]
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """Without `upstream` this is a forward call."""
        arguments = self._arguments(tensors)
        if upstream is not None:
            self._skip_warning(arguments, tensors)
            arguments["out_grad"] = upstream.detach() if upstream.requires_grad else upstream
        loss, grad = LOSSES[self.loss].function(**arguments, return_grad=True)
        if self.loss != LINEAR:
            return loss, (grad,)
        # These are views, which autograd would not let be changed in place.
        return loss, [each.detach() for each in grad[: self.gradient_count]]

    def _skip_warning(self, arguments: dict[str, Any], tensors: Sequence[Tensor]) -> None:
        """Forward has warned if `ignore_index` has no effect."""
        input, axis = tensors[0], self.class_axis
        if axis is not None and tensors[1].shape == input.shape and input.size(axis) > 1:
            arguments["ignore_index"] = None

    def hessian(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """For an upstream gradient of 1: a pointwise loss's diagonal, or a softmax and row weights.

        A row's Hessian is ``w (diag(p) - p p^T)``, where `w` is the product of all that weighs the
        row. At equal logits its diagonal is ``w (C - 1) / C^2``, which gives `w`.
        """
        loss, axis = LOSSES[self.loss], self.class_axis
        arguments = self.unchecked()._arguments(tensors)
        self._skip_warning(arguments, tensors)
        input = arguments[self.names[0]].to(torch.promote_types(tensors[0].dtype, torch.float32))
        arguments[self.names[0]] = input if axis is None else input.new_zeros(()).expand_as(input)
        hess = loss.function(**arguments, return_hess=True)[2]
        if axis is None:
            return (hess,)
        classes = input.size(axis)
        row_weight = hess.narrow(axis, 0, 1) * (classes**2 / max(classes - 1, 1))
        p = torch.where(row_weight == 0, 0, softmax(input, axis))  # an ignored row may hold NaN
        return p, row_weight

    def require_hessian(self) -> None:
        is_plain = self.options.get("softcap") is None and not self.options.get("z_loss")
        if not (LOSSES[self.loss].is_pointwise or (self.class_axis is not None and is_plain)):
            raise NotImplementedError(
                f"{self.loss}(): pylossops.torch has second-order gradients only for the pointwise"
                " losses, and for cross_entropy without softcap or z_loss. Use PyTorch's own loss"
                " where its gradient is differentiated again"
            )


def _number(value: Any) -> Any:
    """A symbolic or NumPy number as Python's. The compiler then specialises on its value."""
    kinds = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
    return kinds[type(value)](value) if type(value) in kinds else plain_number(value)
