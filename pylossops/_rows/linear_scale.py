"""The linear functions' own loss scale, for float16 products.

A mean over many rows makes the logits' gradient too small for float16. So it is scaled up as far as
no product can overflow, and the products are scaled back in float32.
"""

import math
from collections.abc import Callable

import numpy as np

from .._types import NumPyArray

# From a bound on each row's logsumexp, one on the summed magnitudes of its logits' gradient.
GradientSums = Callable[[NumPyArray], NumPyArray]

_LARGEST = 2.0**15  # half of float16's range, which leaves room for rounding
_LARGEST_LOGIT = 2.0**16


def _largest_finite(values: NumPyArray) -> float:
    """Any other spoils its results at every scale."""
    return float(np.max(values, initial=0, where=np.isfinite(values)))


def loss_scale(
    gradient_sums: GradientSums, feature_sizes: NumPyArray, weight_sizes: NumPyArray,
    bias: NumPyArray, width: int, chunk_size: int,
) -> float:  # fmt: skip
    """A power of two, and never less than 1, which would undo a caller's loss scale.

    `feature_sizes` and `weight_sizes` are the largest magnitude in each row of those two arrays.
    """
    largest_weight = _largest_finite(weight_sizes)
    logits = width * feature_sizes * largest_weight + _largest_finite(abs(bias))
    row_sums = gradient_sums(np.fmin(logits, _LARGEST_LOGIT) + math.log(len(weight_sizes)))
    over_classes = _largest_finite(row_sums) * max(largest_weight, 1)
    terms = row_sums * np.maximum(feature_sizes, 1)
    over_rows = float(np.sort(terms[np.isfinite(terms)])[-chunk_size:].sum())
    room = _LARGEST / max(over_classes, over_rows, 2.0**-60)
    return 2.0 ** math.floor(math.log2(max(room, 1)))
