"""Checks a linear function's arguments. Its function of logits applies the rules for options."""

import contextlib
import operator
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _lossops
from .._declarations import chosen_names
from .._interop import ArraySpec
from .._types import Array, ArrayLike

LAYER = ("hidden", "linear_weight", "linear_bias")  # the arrays that have gradients
Gradients: TypeAlias = tuple[Array, Array, Array | None]


class Operands(NamedTuple):
    function: str  # for errors
    batch: tuple[int, ...]  # the shape of hidden without its last axis
    classes: int
    width: int
    dtype: str  # of hidden's gradient
    weight_dtype: str
    bias_dtype: str | None
    chunk_size: int | None

    @property
    def compute(self) -> str:
        return "float64" if self.dtype == "float64" else "float32"

    def grad_dtype(self, parameter_dtype: str | None) -> str:
        """A float32 parameter beside 16-bit features, as in mixed precision, keeps its range."""
        return self.compute if parameter_dtype in ("float32", "float64") else self.dtype

    def gradient_specs(self, wrt: Collection[str]) -> Gradients:
        specs = (
            ArraySpec((*self.batch, self.width), self.dtype),
            ArraySpec((self.classes, self.width), self.grad_dtype(self.weight_dtype)),
            ArraySpec((self.classes,), self.grad_dtype(self.bias_dtype)),
        )
        hidden, weight, bias = (specs[i] if name in wrt else None for i, name in enumerate(LAYER))
        return hidden, weight, bias


@contextlib.contextmanager
def errors_of(function: str) -> Iterator[None]:
    """Puts that name before the errors of the checks inside, in place of any other function's."""
    try:
        yield
    except (TypeError, ValueError) as error:
        text = str(error).partition("(): ")[2] or str(error)
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{function}(): {text}") from error.__cause__


def check_operands(
    function: str, hidden: ArrayLike, linear_weight: ArrayLike, target: ArrayLike,
    linear_bias: ArrayLike | None, chunk_size: Any,
) -> Operands:  # fmt: skip
    def describe(name: str, array: ArrayLike) -> tuple[str, tuple[int, ...]]:
        if array is None:
            raise TypeError(f"{function}(): {name} is None, expected an array")
        return _lossops.describe_array(array, function, name)[1:]

    def wrong_shape(name: str, shape: tuple[int, ...], expected: str) -> ValueError:
        return ValueError(f"{function}(): {name} has shape {shape}, expected {expected}")

    dtype, shape = describe("hidden", hidden)
    if not shape:
        raise wrong_shape("hidden", shape, "an axis of features")
    batch, width = shape[:-1], shape[-1]
    weight_dtype, matrix = describe("linear_weight", linear_weight)
    if matrix[1:] != (width,) or matrix[0] == 0:
        expected = f"(C, {width}) for one class or more, as hidden has shape {shape}"
        raise wrong_shape("linear_weight", matrix, expected)
    if (labels := describe("target", target)[1]) not in (batch, (*batch, 1)):
        expected = f"{batch}: a class label for each row of hidden, which has shape {shape}"
        raise wrong_shape("target", labels, expected)
    bias_dtype, bias = (None, None) if linear_bias is None else describe("linear_bias", linear_bias)
    if bias is not None and bias != matrix[:1]:
        raise wrong_shape("linear_bias", bias, f"{matrix[:1]}, one for each class")
    dtype = dtype if "float" in dtype else "float64"
    chunk_size = None if chunk_size is None else _check_chunk_size(function, chunk_size)
    return Operands(function, batch, matrix[0], width, dtype, weight_dtype, bias_dtype, chunk_size)


def _check_chunk_size(function: str, chunk_size: Any) -> int:
    if isinstance(chunk_size, bool | np.bool_):
        raise TypeError(f"{function}(): chunk_size is {chunk_size}, expected an integer or None")
    try:
        rows = operator.index(chunk_size)
    except TypeError:
        raise TypeError(
            f"{function}(): chunk_size has type {type(chunk_size).__name__}, expected an integer"
            " or None"
        ) from None
    if rows < 1:
        raise ValueError(f"{function}(): chunk_size is {rows}, expected 1 or more")
    return rows


def check_wrt(wrt: Any, operands: Operands) -> list[str]:
    """The arrays that are given, and whose gradients are wanted."""
    names = chosen_names(operands.function, wrt, LAYER)
    return [name for name in names if operands.bias_dtype or name != "linear_bias"]


def check_options(operands: Operands, of_logits: Callable[..., Any], **options: Any) -> Any:
    """Returns the specs of what that function of the logits and labels gives."""
    logits = ArraySpec((*operands.batch, operands.classes), operands.dtype)
    with errors_of(operands.function):
        return of_logits(logits, ArraySpec(operands.batch, "int64"), **options)
