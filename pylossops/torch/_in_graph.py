"""The entry that `torch.compile` records whole. Declaring it loads the compiler, which takes
seconds, so this module is imported only while that runs."""

from typing import Any

import torch

from ._autograd import route_call


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_in_graph(*arguments: Any) -> torch.Tensor:
    return route_call(*arguments)


call_outside_graph = torch.compiler.disable(route_call)
