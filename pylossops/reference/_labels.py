"""Class labels, and the weights and upstream gradients that go with them. Classes are last."""

from typing import Any, NamedTuple

import numpy as np

from .._types import ArrayLike
from ._common import (
    Float64,
    as_float64,
    broadcast,
    dtype_name,
    require,
    with_shape,
)
from ._softmax import row_sum


def first_position(wrong: Any) -> tuple[int, ...]:
    return tuple(int(i) for i in np.argwhere(wrong)[0])


class Labels(NamedTuple):
    one_hot: Any  # True at each row's class
    not_ignored: Any  # for each row
    bad: Any  # for each row, whether its label is neither ignored nor a class

    def gather(self, values: Any) -> Any:
        return row_sum(np.where(self.one_hot, values, 0.0))

    def mask(self, values: Any) -> Any:
        return np.where(self.not_ignored, np.where(self.bad, np.nan, values), 0.0)


def classify_labels(
    name: str, given: ArrayLike, classes: int, ignore_index: int | None, validate: bool,
    used: Any = True,
) -> tuple[Any, Any]:  # fmt: skip
    """For each label, whether it is not ignored, and whether it is also not certainly a class."""
    label, exact = as_float64(given), {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24}
    first = exact.get(dtype_name(given), classes)  # whole numbers beyond it are rounded
    rounded = (classes > first + 1) & (label >= first) & (label - label // first < classes)
    not_ignored = np.asarray(
        used & (rounded | (label != (np.nan if ignore_index is None else ignore_index)))
    )
    bad = not_ignored & (rounded | ~((label >= 0) & (label < classes) & (label == np.floor(label))))
    if validate and bad.any():
        at = first_position(bad)
        advice = ": pass integers" if rounded[at] else ""
        raise ValueError(f"{name} is {label[at]:.17g} at position {at}, expected a class{advice}")
    return not_ignored, bad


def read_labels(
    name: str, given: ArrayLike, x: Float64, axis: int, ignore_index: int | None, validate: bool,
    share: Float64 | None = None,
) -> Labels:  # fmt: skip
    label = as_float64(given)
    before, after = x.shape[:axis], x.shape[axis:][1:]
    fits = label.shape in ((*before, *after), (*before, 1, *after))
    require(fits, f"{name} has shape {label.shape}, expected {(*before, *after)}")
    classes = np.arange(x.shape[axis])
    used = True if share is None else share.reshape(label.shape) != 0
    not_ignored, bad = classify_labels(name, given, len(classes), ignore_index, validate, used)
    column = (*before, *after, 1)
    not_ignored, bad = np.reshape(not_ignored, column), np.reshape(bad, column)
    return Labels(not_ignored & ~bad & (label.reshape(column) == classes), not_ignored, bad)


def class_weights(name: str, given: ArrayLike | None, classes: int) -> Float64:
    return np.ones(classes) if given is None else with_shape(name, given, (classes,))


def mean_denominator(terms: Any, reduction: str, validate: bool) -> Any:
    """The sum of what each row adds to it."""
    total = np.sum(terms)
    cancels = validate and reduction == "mean" and total == 0 and np.any(terms)
    require(not cancels, 'weight has negative values, and adds up to 0; use reduction="sum"')
    return total


def row_factors(out_grad: ArrayLike, rows: Float64, reduction: str) -> Float64:
    require(reduction in ("none", "sum", "mean"), f"reduction is {reduction!r}")
    shape = rows.shape[:-1] if reduction == "none" else ()
    return broadcast("out_grad", out_grad, shape)[..., None]
