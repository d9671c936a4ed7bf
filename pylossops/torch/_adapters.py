"""Each training loss as a function of tensors."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._training_losses import LINEAR, LOSSES, TrainingLoss
from ._checks import check_input, refuse_script
from ._conversion import as_operand
from ._entry import run_loss


def _adapter(loss: TrainingLoss) -> Callable[..., Tensor]:
    def function(*args: Any, **keywords: Any) -> Tensor:
        arrays, options = loss.bind(args, keywords)
        for name, value in options.items():
            if isinstance(value, Tensor):
                raise TypeError(f"{loss.name}(): {name} is a tensor, expected a plain value")
        operands = {
            name: (check_input if name == loss.names[0] else as_operand)(loss.name, name, value)
            for name, value in arrays.items()
        }
        return run_loss(loss.name, operands, options)

    # torch.compile allows each code object only a few compilations.
    function.__code__ = function.__code__.replace(co_name=loss.name)
    vars(function)["__prepare_scriptable__"] = refuse_script
    loss.describe(function, "pylossops.torch")
    return function


ADAPTERS = {name: _adapter(loss) for name, loss in LOSSES.items() if name != LINEAR}
