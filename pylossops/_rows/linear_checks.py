"""Checks the linear loss's arguments. `cross_entropy` applies the rules for its own options."""

import contextlib
import operator
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _lossops
from .._interop import ArraySpec
from .._types import ArrayLike
from .training import cross_entropy

FUNCTION = "linear_cross_entropy"
LAYER = ("hidden", "linear_weight", "linear_bias")  # the arrays that have gradients


class Operands(NamedTuple):
    batch: tuple[int, ...]  # the shape of hidden without its last axis
    classes: int
    width: int
    dtype: str  # of hidden's gradient
    weight_dtype: str
    bias_dtype: str | None

    @property
    def compute(self) -> str:
        return "float64" if self.dtype == "float64" else "float32"

    def grad_dtype(self, parameter_dtype: str | None) -> str:
        """A float32 parameter beside 16-bit features, as in mixed precision, keeps its range."""
        return self.compute if parameter_dtype in ("float32", "float64") else self.dtype

    def gradient_specs(self, wrt: Collection[str]) -> tuple[ArraySpec | None, ...]:
        specs = (
            ArraySpec((*self.batch, self.width), self.dtype),
            ArraySpec((self.classes, self.width), self.grad_dtype(self.weight_dtype)),
            ArraySpec((self.classes,), self.grad_dtype(self.bias_dtype)),
        )
        return tuple(each if name in wrt else None for name, each in zip(LAYER, specs, strict=True))


@contextlib.contextmanager
def errors_as_ours() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        text = str(error).partition("(): ")[2] or str(error)
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{FUNCTION}(): {text}") from error.__cause__


def _describe(name: str, array: ArrayLike) -> tuple[str, tuple[int, ...]]:
    if array is None:
        raise TypeError(f"{FUNCTION}(): {name} is None, expected an array")
    return _lossops.describe_array(array, FUNCTION, name)[1:]


def _wrong_shape(name: str, shape: tuple[int, ...], expected: str) -> ValueError:
    return ValueError(f"{FUNCTION}(): {name} has shape {shape}, expected {expected}")


def check_operands(
    hidden: ArrayLike, linear_weight: ArrayLike, target: ArrayLike, linear_bias: ArrayLike | None
) -> Operands:
    dtype, shape = _describe("hidden", hidden)
    if not shape:
        raise _wrong_shape("hidden", shape, "an axis of features")
    batch, width = shape[:-1], shape[-1]
    weight_dtype, matrix = _describe("linear_weight", linear_weight)
    if matrix[1:] != (width,) or matrix[0] == 0:
        expected = f"(C, {width}) for one class or more, as hidden has shape {shape}"
        raise _wrong_shape("linear_weight", matrix, expected)
    if (labels := _describe("target", target)[1]) not in (batch, (*batch, 1)):
        expected = f"{batch}: a class label for each row of hidden, which has shape {shape}"
        raise _wrong_shape("target", labels, expected)
    bias_dtype, bias = (
        (None, None) if linear_bias is None else _describe("linear_bias", linear_bias)
    )
    if bias is not None and bias != matrix[:1]:
        raise _wrong_shape("linear_bias", bias, f"{matrix[:1]}, one for each class")
    dtype = dtype if "float" in dtype else "float64"
    return Operands(batch, matrix[0], width, dtype, weight_dtype, bias_dtype)


def check_chunk_size(chunk_size: Any) -> int | None:
    if chunk_size is None:
        return None
    if isinstance(chunk_size, bool | np.bool_):
        raise TypeError(f"{FUNCTION}(): chunk_size is {chunk_size}, expected an integer or None")
    try:
        rows = operator.index(chunk_size)
    except TypeError:
        raise TypeError(
            f"{FUNCTION}(): chunk_size has type {type(chunk_size).__name__}, expected an integer"
            " or None"
        ) from None
    if rows < 1:
        raise ValueError(f"{FUNCTION}(): chunk_size is {rows}, expected 1 or more")
    return rows


def check_wrt(wrt: Any, operands: Operands) -> list[str]:
    """The arrays that are given, and whose gradients are wanted."""
    names = LAYER if wrt is None else [wrt] if isinstance(wrt, str) else wrt
    expected = f"expected some of the names {', '.join(map(repr, LAYER))}"
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{FUNCTION}(): wrt has type {type(wrt).__name__}, {expected}")
    if unknown := [name for name in names if name not in LAYER]:
        raise ValueError(f"{FUNCTION}(): wrt has {unknown[0]!r}, {expected}")
    return [name for name in LAYER[: 3 if operands.bias_dtype else 2] if name in names]


def check_options(operands: Operands, **options: Any) -> Any:
    """Returns the spec of the loss."""
    logits = ArraySpec((*operands.batch, operands.classes), operands.dtype)
    with errors_as_ours():
        results = cross_entropy(logits, ArraySpec(operands.batch, "int64"), **options)
    return results[0] if isinstance(results, tuple) else results
