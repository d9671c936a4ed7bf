"""Keeps `torch.compile` from tracing a call that communicates. PyTorch is not imported here."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def outside_graph(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """A compiled caller breaks its graph, and runs the whole call as it would eagerly."""
    disabled: Callable[_Parameters, _Result] | None = None

    @functools.wraps(function)
    def call(*args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        nonlocal disabled
        if "torch._dynamo" not in sys.modules:  # then nothing is being compiled
            return function(*args, **keywords)
        disabled = disabled or sys.modules["torch"].compiler.disable(function)
        return disabled(*args, **keywords)

    return call
