"""The operators that only saved programs call, as calls of the current ones."""

from typing import Any

import torch
from torch import Tensor

from . import _operators
from ._call import Call

_PARAMETERS = (
    "Tensor input, Tensor target, Tensor? weight, Tensor? pos_weight, bool binary,"
    " int? ignore_index, float label_smoothing, str reduction, ScalarType dtype"
)


def _translate(input: Tensor, target: Tensor, *rest: Any) -> tuple[str, list[Tensor]]:
    weight, pos_weight, binary, ignore_index, label_smoothing, reduction, _ = rest
    operands = {"logits": input, "target": target, "weight": weight, "pos_weight": pos_weight}
    names = [name for name, tensor in operands.items() if tensor is not None]
    options = {"ignore_index": ignore_index, "label_smoothing": label_smoothing}
    options |= {"reduction": reduction} | ({} if binary else {"axis": min(input.ndim - 1, 1)})
    loss = "binary_cross_entropy_with_logits" if binary else "cross_entropy"
    return Call(loss, names, options, binary).encode(), [operands[name] for name in names]


def _own_gradients(text: str, upstream: Tensor, *slots: Tensor | None) -> list[Tensor]:
    call = Call.decode(text)
    call = call.for_gradients([name for name in call.declared.own if name in call.names])
    grads = _operators.gradients(call.encode(), *_operators.given(slots), upstream)
    return list(grads[: len(call.wrt)])


def _loss(*arguments: Any) -> Tensor:
    call, tensors = _translate(*arguments)
    return torch.ops.pylossops.training_loss(call, *tensors).to(arguments[-1])


def _loss_backward(upstream: Tensor, *arguments: Any) -> Tensor:
    call, tensors = _translate(*arguments)
    return _own_gradients(call, upstream, *tensors)[0]


_BACKWARD = f"(str call, Tensor upstream, {_operators.TENSORS})"

for _name, _schema, _kernel in [
    ("loss", f"({_PARAMETERS}) -> Tensor", _loss),
    ("loss_backward", f"(Tensor upstream, {_PARAMETERS}) -> Tensor", _loss_backward),
    ("training_loss_backward", f"{_BACKWARD} -> Tensor", lambda *args: _own_gradients(*args)[0]),
    ("linear_loss_backward", f"{_BACKWARD} -> Tensor[]", _own_gradients),
]:
    torch.library.define(f"pylossops::{_name}", _schema, tags=[torch.Tag.pt2_compliant_tag])
    torch.library.impl(f"pylossops::{_name}", "CompositeImplicitAutograd", _kernel)
