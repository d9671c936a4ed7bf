"""The table of training losses, as the bridges to PyTorch and JAX read it.

It is made from the losses' signatures, so a new loss needs no line here or in a bridge.
"""

import inspect
from collections.abc import Callable
from typing import Any

import pylossops

from ._types import ArrayLike

Arguments = dict[str, Any]

# A framework's own autograd and allocator take the place of these.
_HIDDEN = ("return_grad", "return_hess", "out_grad", "out", "device")


class TrainingLoss:
    def __init__(self, function: Callable[..., Any]) -> None:
        every = inspect.signature(function).parameters
        shown = [each for each in every.values() if each.name not in _HIDDEN]
        self.function, self.name = function, function.__name__
        self.signature = inspect.Signature(shown)
        self.names = tuple(each.name for each in shown)
        self.positional = tuple(each.name for each in shown if each.kind != each.KEYWORD_ONLY)
        self.required = tuple(each.name for each in shown if each.default is each.empty)
        self.arrays = tuple(p.name for p in shown if p.annotation in (ArrayLike, ArrayLike | None))
        self.is_pointwise = "return_hess" in every and "axis" not in every

    def bind(self, args: tuple[Any, ...], keywords: Arguments) -> tuple[Arguments, Arguments]:
        """The arrays in their order, and the options. PyTorch cannot compile `inspect`'s own."""
        if len(args) > len(self.positional):
            raise TypeError(
                f"{self.name}(): got {len(args)} positional arguments, expected at most"
                f" {len(self.positional)}"
            )
        given = {self.positional[i]: value for i, value in enumerate(args)}
        for name, value in keywords.items():
            if name in given or name not in self.names:
                raise TypeError(f"{self.name}(): got an unexpected or repeated argument {name!r}")
            given[name] = value
        for name in self.required:
            if given.get(name) is None:
                raise TypeError(f"{self.name}(): {name} is missing or None, expected an array")
        arrays = {name: given[name] for name in self.arrays if given.get(name) is not None}
        return arrays, {name: value for name, value in given.items() if name not in self.arrays}

    def describe(self, adapter: Any, module: str) -> None:
        """Gives a bridge's function this loss's name, signature and help."""
        adapter.__name__, adapter.__module__ = self.name, module
        adapter.__qualname__, adapter.__signature__ = f"differentiable.{self.name}", self.signature
        adapter.__doc__ = f"`pylossops.{self.name}`, with a gradient for ``{self.names[0]}``."


def _is_training_loss(thing: object) -> bool:
    return inspect.isfunction(thing) and "return_grad" in inspect.signature(thing).parameters


LOSSES = {name: TrainingLoss(f) for name, f in inspect.getmembers(pylossops, _is_training_loss)}
LINEAR = "linear_cross_entropy"  # the one with gradients for several arrays


def find_loss(function: Any) -> TrainingLoss:
    """The entry of a loss that `differentiable` was given, or `TypeError` if it has none."""
    name = getattr(function, "__name__", LINEAR)
    if name != LINEAR and name in LOSSES and LOSSES[name].function is function:
        return LOSSES[name]
    raise TypeError(
        f"differentiable(): loss is {function!r}, expected a training loss itself, such as"
        " pylossops.mse_loss; its options go to the function that this returns. For"
        f" {LINEAR}, see pylossops.torch.{LINEAR}"
    )


def plain_number(value: Any) -> Any:
    """An option that is a NumPy number or the like as Python's own, so that JSON can hold it."""
    if not hasattr(value, "item"):
        raise TypeError(f"an option has type {type(value).__name__}, expected a plain value")
    return value.item()
