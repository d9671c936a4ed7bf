"""What each function with a gradient declares of itself. The bridges know it by nothing else."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

from ._types import Array, ArrayLike

Arguments = dict[str, Any]
# How a bridge calls a function of pylossops on its own arrays.
Runner = Callable[[Callable[..., Any], Arguments], Any]
# The shape of an unreduced output, from the first array's and the options. Sizes may be symbolic.
ItemShape = Callable[[Sequence[Any], Arguments], Sequence[Any]]
# The arguments of a related call.
Rewrite = Callable[[Arguments], Arguments]

_Function = TypeVar("_Function", bound=Callable[..., Any])

# A framework's own autograd and allocator take the place of these.
_HIDDEN = ("return_grad", "return_hess", "out_grad", "wrt", "out", "device")


def each_element(shape: Sequence[Any], options: Arguments) -> Sequence[Any]:
    return shape


def each_row(shape: Sequence[Any], options: Arguments) -> Sequence[Any]:
    """Without the axis or axes that `axis` names, or the last if there is no such option."""
    axis = options.get("axis", -1)
    axes = axis if isinstance(axis, tuple | list) else [axis]
    return [size for i, size in enumerate(shape) if i not in axes and i - len(shape) not in axes]


class Declaration:
    """A function, its outputs, and the arrays that it differentiates.

    Args:
        own: The arrays whose gradients `return_grad` gives. Several come as a tuple, and `wrt`
            chooses among them.
        others: For each further array, the call whose first gradient is that array's.
        items: The shape of an output that is not reduced.
        outputs: For each output, the name of its upstream gradient.
        gradient: The function that takes those, if this one has no `return_grad`.
        has_products: It multiplies the `own` arrays as matrices, which is most of its time.
        remedies: For an array that has no gradient, where a user can get one.
        repeated: The same call without the warnings that it has already given.
    """

    def __init__(
        self, function: Callable[..., Any], *own: str, others: Mapping[str, Rewrite] = {},
        items: ItemShape = each_element, outputs: Sequence[str] = ("out_grad",),
        gradient: Callable[..., Any] | None = None, has_products: bool = False,
        remedies: Mapping[str, str] = {}, repeated: Rewrite = dict,
    ) -> None:  # fmt: skip
        self.function, self.name = function, function.__name__
        self.own, self.others, self.differentiates = own, others, (*own, *others)
        self.items, self.outputs, self.gradient = items, outputs, gradient
        self.has_products, self.remedies, self.repeated = has_products, remedies, repeated
        every = inspect.signature(function).parameters
        shown = [each for each in every.values() if each.name not in _HIDDEN]
        self.signature = inspect.Signature(shown)
        self.names = tuple(each.name for each in shown)
        self.positional = tuple(each.name for each in shown if each.kind != each.KEYWORD_ONLY)
        self.required = tuple(each.name for each in shown if each.default is each.empty)
        self.arrays = tuple(p.name for p in shown if p.annotation in (ArrayLike, ArrayLike | None))
        self.defaults = {"reduction": "none"} | {each.name: each.default for each in shown}
        self.has_hessian = "return_hess" in every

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
                kind = "an array" if name in self.arrays else "a value"
                raise TypeError(f"{self.name}(): {name} is missing or None, expected {kind}")
        arrays = {name: given[name] for name in self.arrays if given.get(name) is not None}
        return arrays, {name: value for name, value in given.items() if name not in self.arrays}

    def is_unreduced(self, options: Arguments) -> bool:
        return bool(options.get("reduction", self.defaults["reduction"]) == "none")

    def output_shape(self, shape: Sequence[Any], options: Arguments) -> Sequence[Any]:
        return self.items(shape, self.defaults | options) if self.is_unreduced(options) else ()

    def vjp(
        self, run: Runner, arguments: Arguments, wrt: Sequence[str]
    ) -> tuple[Array | None, dict[str, Array]]:
        """The output if that comes with them, and the gradients for the arrays in `wrt`.

        `arguments` has the upstream gradients, under their names in `outputs`.
        """
        output, grads = None, {}
        if own := [name for name in self.own if name in wrt]:
            output, found = self._own_gradients(run, arguments, own)
            grads = {name: found[self.own.index(name)] for name in own}
        for name, rewrite in self.others.items():
            if name in wrt:
                grads[name] = self._own_gradients(run, rewrite(arguments), self.own[:1])[1][0]
        return output, grads

    def _own_gradients(
        self, run: Runner, arguments: Arguments, wrt: Sequence[str]
    ) -> tuple[Array | None, Sequence[Array | None]]:
        has_several = len(self.own) > 1
        if has_several:
            arguments = arguments | {"wrt": tuple(wrt)}
        if self.gradient:
            output, grads = None, run(self.gradient, arguments)
        else:
            output, grads = run(self.function, arguments | {"return_grad": True})
        return output, grads if has_several else (grads,)

    def no_gradient_for(self, name: str, why: str, stop: str) -> str:
        """An error's text, in a framework's words for wanting a gradient and for declining one."""
        remedies = {"sample_weight": 'multiply the loss of reduction="none" by it', **self.remedies}
        remedy = f", or {remedies[name]}" if name in remedies else ""
        return f"{self.name}(): {name} {why}, but would get no gradient. Pass {stop}{remedy}"

    def describe(self, adapter: Any, module: str) -> None:
        """Gives a bridge's function this one's name, signature and help."""
        adapter.__name__, adapter.__module__ = self.name, module
        adapter.__qualname__, adapter.__signature__ = f"differentiable.{self.name}", self.signature
        names = ", ".join(f"``{name}``" for name in self.differentiates)
        adapter.__doc__ = f"`pylossops.{self.name}`, with a gradient for {names}."


DECLARED: dict[str, Declaration] = {}


def differentiates(*own: str, **details: Any) -> Callable[[_Function], _Function]:
    """Declares a function, and leaves it unchanged. `Declaration` has the details."""

    def declare(function: _Function) -> _Function:
        DECLARED[function.__name__] = Declaration(function, *own, **details)
        return function

    return declare


def declaration_of(function: Any) -> Declaration:
    """For what `differentiable` was given."""
    found = DECLARED.get(getattr(function, "__name__", ""))
    if found and found.function is function:
        return found
    raise TypeError(
        f"differentiable(): loss is {function!r}, expected a training loss itself, such as"
        " pylossops.mse_loss, or token_log_probs; its options go to the function that this returns"
    )


def chosen_names(function: str, wrt: Any, every: Sequence[str]) -> list[str]:
    """Those of a function's differentiated arrays that its `wrt` asks for, in their own order."""
    names = every if wrt is None else [wrt] if isinstance(wrt, str) else wrt
    expected = f"expected some of the names {', '.join(map(repr, every))}"
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{function}(): wrt has type {type(wrt).__name__}, {expected}")
    if unknown := [name for name in names if name not in every]:
        raise ValueError(f"{function}(): wrt has {unknown[0]!r}, {expected}")
    return [name for name in every if name in names]


def pytorch_has(loss: str) -> dict[str, str]:
    """The `remedies` of a loss whose counterpart in PyTorch differentiates its target."""
    return {"target": f"use torch.nn.functional.{loss}, which gives it one"}


def widened(array: Array, itemsize: int) -> Array:
    """A bridge's array as floats of 4 or 8 bytes, for a `Rewrite`."""
    if hasattr(array, "astype"):
        return array.astype(f"f{itemsize}")
    return array.double() if itemsize == 8 else array.float()


def swapped(first: str, second: str) -> Rewrite:
    """Exchanges two arrays. The first decides the compute type, which must not become narrower."""

    def rewrite(arguments: Arguments) -> Arguments:
        main, other = arguments[first], arguments[second]
        other = widened(other, 8) if main.dtype.itemsize == 8 else other
        return arguments | {first: other, second: main}

    return rewrite


def plain_number(value: Any) -> Any:
    """An option that is a NumPy number or the like as Python's own, so that JSON can hold it."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"an option has type {type(value).__name__}, expected a plain value")
    return value.tolist()
