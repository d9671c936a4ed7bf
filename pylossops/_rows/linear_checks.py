"""Checks the linear loss's arguments, and finds the rows that are not ignored.

The rules for labels and options stay in the extension: its other losses are asked to apply them.
"""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _lossops
from .._interop import ArraySpec
from .._interop.products import to_numpy
from .._types import ArrayLike, NumPyArray
from .training import cross_entropy, nll_loss

FUNCTION = "linear_cross_entropy"


class Operands(NamedTuple):
    batch: tuple[int, ...]  # the shape of hidden without its last axis
    classes: int
    width: int
    dtype: str  # of the gradients
    weight_dtype: str

    @property
    def compute(self) -> str:
        return "float64" if self.dtype == "float64" else "float32"


class Rows(NamedTuple):
    """Those that are not ignored, on the host."""

    positions: NumPyArray  # in the flattened batch
    labels: NumPyArray  # -1 for a bad one that went unchecked
    sample_weight: NumPyArray | None


@contextlib.contextmanager
def _errors_as_ours() -> Iterator[None]:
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
    if linear_bias is not None and (bias := _describe("linear_bias", linear_bias)[1]) != matrix[:1]:
        raise _wrong_shape("linear_bias", bias, f"{matrix[:1]}, one for each class")
    return Operands(batch, matrix[0], width, dtype if "float" in dtype else "float64", weight_dtype)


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


def check_options(operands: Operands, **options: Any) -> None:
    logits = ArraySpec((*operands.batch, operands.classes), operands.dtype)
    with _errors_as_ours():
        cross_entropy(logits, ArraySpec(operands.batch, "int64"), **options)


def at_rows(values: ArrayLike, operands: Operands, positions: NumPyArray) -> NumPyArray:
    """Of an array that broadcasts to the batch, as converted to the compute type."""
    converted = to_numpy(values).astype(operands.compute)
    return np.broadcast_to(converted, operands.batch).reshape(-1)[positions]


def find_rows(
    operands: Operands,
    target: ArrayLike,
    ignore_index: int | None,
    sample_weight: ArrayLike | None,
    validate: bool,
) -> Rows:
    # With -(c + 1) for class c, a row's loss is its label plus 1: 0 if ignored, and NaN if bad.
    numbers = np.arange(-1.0, -1 - operands.classes, -1)
    weights = None if sample_weight is None else to_numpy(sample_weight).astype(operands.compute)
    with _errors_as_ours():
        found = nll_loss(
            np.broadcast_to(numbers, (*operands.batch, operands.classes)),
            target,
            ignore_index=ignore_index,
            sample_weight=None if weights is None else weights != 0,
            reduction="none",
            validate=validate,
        ).reshape(-1)
    positions = np.flatnonzero(found)
    labels = np.nan_to_num(found[positions]).astype(np.int64) - 1
    return Rows(
        positions, labels, None if weights is None else at_rows(weights, operands, positions)
    )
