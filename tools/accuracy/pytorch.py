"""PyTorch's results for the same inputs."""

from typing import Any

import torch
from torch.nn import functional

from .cases import FORMULAS, Case

OTHER_NAMES = {"tanh_shrink": "tanhshrink", "thresholded_relu": "threshold"}
FROM_Y = {
    "tanh_grad": torch.ops.aten.tanh_backward,
    "sigmoid_grad": torch.ops.aten.sigmoid_backward,
    "relu_grad": lambda out_grad, y: torch.ops.aten.threshold_backward(out_grad, y, 0),
    "relu6_grad": lambda out_grad, y: torch.ops.aten.hardtanh_backward(out_grad, y, 0, 6),
    "selu_grad": lambda out_grad, y, scale, alpha: torch.ops.aten.elu_backward(
        out_grad, alpha, scale, 1, True, y
    ),
}

torch.set_num_threads(1)


def offers(case: Case) -> bool:
    """It lacks the higher orders and mish's threshold, and its `hardsigmoid` gradient needs x."""
    if case.op.startswith("mish") and case.given:
        return False
    return case.op.removesuffix("_grad") in FORMULAS and case.op != "hardsigmoid_grad"


def _forward(name: str, x: Any, attributes: list[Any]) -> Any:
    if name == "gelu":
        return functional.gelu(x, approximate="tanh" if attributes[0] else "none")
    if name in ("hardsigmoid", "mish", "selu"):  # whose attributes it fixes at our defaults
        return getattr(functional, name)(x)
    name = OTHER_NAMES.get(name, name)
    return getattr(functional if hasattr(functional, name) else torch, name)(x, *attributes)


def compute(case: Case, values: Any) -> Any:
    x = torch.from_numpy(values)
    if case.op in FROM_Y:
        return FROM_Y[case.op](torch.ones_like(x), x, *case.attributes(values.dtype)).numpy()
    name = case.op.removesuffix("_grad")
    result = _forward(name, x.requires_grad_(name != case.op), case.attributes(values.dtype))
    if name != case.op:
        (result,) = torch.autograd.grad(result, x, torch.ones_like(x))
    return result.numpy()


def ctc_loss(logits: Any, targets: Any) -> tuple[Any, Any]:
    """The loss of one sequence, and its gradient with respect to the logits."""
    x = torch.from_numpy(logits).requires_grad_()
    lengths = torch.tensor(len(logits)), torch.tensor(len(targets))
    loss = functional.ctc_loss(x.log_softmax(-1), torch.tensor(targets), *lengths, reduction="sum")
    return loss.detach().numpy(), torch.autograd.grad(loss, x)[0].numpy()
