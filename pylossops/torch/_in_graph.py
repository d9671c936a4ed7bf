"""The entry that `torch.compile` records whole. Declaring it loads the compiler, which takes
seconds, so this module is imported only while that runs."""

from collections.abc import Callable
from typing import Any

import torch

from ._autograd import route_call


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_in_graph(*arguments: Any) -> Any:
    return route_call(*arguments)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def outside_graph(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
