"""Finds a linear function's rows that are not ignored. `nll_loss` applies the rules for labels."""

from typing import Any, NamedTuple

import numpy as np

from .._interop.products import to_numpy
from .._types import ArrayLike, NumPyArray
from .linear_checks import Operands, errors_of
from .training import nll_loss


class Rows(NamedTuple):
    """Those that are not ignored, on the host."""

    positions: NumPyArray  # in the flattened batch
    labels: NumPyArray  # -1 for a bad one that went unchecked
    sample_weight: NumPyArray | None

    def take(self, index: NumPyArray | slice) -> "Rows":
        weights = None if self.sample_weight is None else self.sample_weight[index]
        return Rows(self.positions[index], self.labels[index], weights)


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
    with errors_of(operands.function):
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


def check_mean_weights(operands: Operands, target: ArrayLike, **options: Any) -> None:
    zeros = np.broadcast_to(np.zeros((), operands.compute), (*operands.batch, operands.classes))
    with errors_of(operands.function):
        nll_loss(zeros, target, **options)


def label_weights(rows: Rows, weight: ArrayLike | None, compute: str) -> NumPyArray:
    """1 for a bad label."""
    weights = np.ones(len(rows.labels))
    if weight is not None:
        np.copyto(weights, to_numpy(weight).astype(compute)[rows.labels], where=rows.labels >= 0)
    return weights


def mean_denominator(rows: Rows, weight: ArrayLike | None, compute: str) -> float:
    """Of `cross_entropy`'s mean, which no single chunk can find."""
    terms = label_weights(rows, weight, compute)
    return float(np.sum(terms if rows.sample_weight is None else terms * rows.sample_weight))


def rescale_weights(
    rows: Rows, weight: ArrayLike | None, z_loss: float, compute: str
) -> tuple[Rows, ArrayLike | None]:
    """As `cross_entropy` does in a mean, so that no tiny result is lost: see ops/weights.c."""
    if weight is not None and (rows.sample_weight is not None or z_loss != 0):
        return rows, weight
    total = abs(mean_denominator(rows, weight, compute))
    average = total / max(len(rows.labels), 1)
    if total >= 2**-9 and (weight is None or average <= 2**9):
        return rows, weight
    exponent = -np.frexp(total if total < 1 else average)[1]
    if rows.sample_weight is not None:
        return rows._replace(sample_weight=np.ldexp(rows.sample_weight, exponent)), None
    given = to_numpy(weight).astype(compute)
    rescaled = np.ldexp(given, exponent)
    is_flushed = (given != 0) & (abs(rescaled) < np.finfo(compute).tiny)
    return rows, weight if is_flushed.any() else rescaled
