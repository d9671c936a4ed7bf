"""Where every loss of the bridge starts, and all of it that `torch.compile` reads."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._autograd import route_call


def run_loss(
    loss: str, operands: dict[str, Tensor], options: dict[str, Any], like_target: bool = False
) -> Any:
    if not torch.compiler.is_dynamo_compiling():
        return route_call(loss, operands, options, like_target)
    from ._in_graph import call_in_graph, outside_graph

    # The compiler hides the value of a NumPy number, which an operator's options need.
    if any(isinstance(each, (Tensor, np.ndarray, np.generic)) for each in options.values()):
        return outside_graph(route_call, loss, operands, options, like_target)
    return call_in_graph(loss, operands, options, like_target)
