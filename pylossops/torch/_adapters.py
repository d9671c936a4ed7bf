"""Each declared function as one of tensors."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._declarations import DECLARED, Declaration
from ._checks import as_products_take, check_input, refuse_script
from ._conversion import as_operand
from ._entry import run_loss


def _adapter(loss: Declaration) -> Callable[..., Any]:
    def function(*args: Any, **keywords: Any) -> Any:
        arrays, options = loss.bind(args, keywords)
        for name, value in options.items():
            if isinstance(value, Tensor):
                raise TypeError(f"{loss.name}(): {name} is a tensor, expected a plain value")
        operands = {
            name: (check_input if name == loss.names[0] else as_operand)(loss.name, name, value)
            for name, value in arrays.items()
        }
        if loss.has_products:
            operands = as_products_take(operands, loss.own)
        return run_loss(loss.name, operands, options)

    # torch.compile allows each code object only a few compilations.
    function.__code__ = function.__code__.replace(co_name=loss.name)
    vars(function)["__prepare_scriptable__"] = refuse_script
    loss.describe(function, "pylossops.torch")
    return function


ADAPTERS = {name: _adapter(loss) for name, loss in DECLARED.items()}
