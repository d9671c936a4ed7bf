"""A softmax at a temperature, and its bounds. Classes are last."""

from typing import Any

import numpy as np

from ._bounds import Bound, finite
from ._common import Float64, require
from ._softmax import GIVEN, LogitErrors, SoftmaxBounds, offset_terms, softmax_and_log


def half_gaps(x: Float64) -> Any:
    """The maximum goes first, so that a temperature does not round a large offset."""
    top = x.max(-1, keepdims=True)
    return np.where((x == top) & (top == np.inf), top, x / 2 - top / 2)


def softened(x: Float64, temperature: float) -> tuple[Any, Any]:
    """The softmax of ``x / temperature``, and its log times ``temperature / 2``, to be finite."""
    in_range = 0 < temperature < np.inf
    require(in_range, f"temperature is {temperature}, expected a finite number above 0")
    half_gap = half_gaps(x)
    p, log_p = softmax_and_log(half_gap / temperature * 2)
    return p, np.where(np.isinf(log_p), half_gap, temperature / 2 * log_p)


def softened_bounds(
    x: Float64, temperature: float, softcap: float = 0, computed: LogitErrors = GIVEN
) -> SoftmaxBounds:
    usual = 2 * offset_terms(x) + computed.textbook
    errors = LogitErrors(computed.strict / temperature, usual / temperature)
    return SoftmaxBounds(half_gaps(x) / temperature * 2, softcap / temperature, errors)


def times(p: Any, values: Any) -> Any:
    """A class without any probability adds nothing."""
    return np.where(p == 0, 0.0, p * values)


def times_bound(p: Bound, factor: Bound) -> Bound:
    """The bound of `times`. The two relative errors add up."""
    size, other = p.size, np.where(p.size == 0, 0.0, factor.size)
    usual = finite(np.fmax(factor.textbook, other) * size + p.textbook * other)
    return Bound(size * other, p.ulps + factor.ulps, usual, np.fmax(finite(other), 1))


def centred_bound(p: Bound, values: Bound) -> Bound:
    """The bound of ``p * (values - sum(p * values))``, whose mean has roundings of its own."""
    terms = times_bound(p, values)
    return terms + times_bound(p, terms.sum(-1))
