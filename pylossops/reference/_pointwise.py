"""Turns a loss and its two derivatives into a training loss, with all of its keywords."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from ._bounds import TRAINING_RESULTS, Bound, Call, Exemption, bound_of, training_bounds
from ._common import (
    Float64,
    as_float64,
    broadcast,
    reduce,
    reference_op,
    require,
    require_mean_weights,
    safe_divide,
    sample_weights,
    unless_masked,
    with_shape,
    write_out,
)  # fmt: skip

_KEYWORDS = {
    "ignore_index": None, "sample_weight": None, "reduction": "mean", "return_grad": False,
    "return_hess": False, "out_grad": None, "out": None, "device": None, "validate": True,
}  # fmt: skip


class Terms(NamedTuple):
    """What a formula gives for each element."""

    loss: Any
    grad: Any
    hess: Any
    valid: Any = True  # whether the element is in the loss's range
    weight: Any = 1.0  # unlike sample_weight, it leaves a mean's denominator alone
    is_linear: bool = False  # in each piece, so a derivative of 0 ignores out_grad


def is_binary(target: Float64) -> Any:
    return (target >= -0.01) & (target <= 1.01)


def not_ignored(target: Float64, ignore_index: float | None) -> Any:
    if ignore_index is None:
        return np.ones(target.shape, bool)
    return ~(np.isnan(target) if np.isnan(ignore_index) else abs(target - ignore_index) < 1e-5)


def _results(terms: Terms, t: Float64, given: dict[str, Any]) -> Any:
    share = sample_weights(given["sample_weight"], t.shape)
    share = np.where(not_ignored(t, given["ignore_index"]), share, 0.0)
    require_mean_weights(share, given["reduction"], given["validate"])
    used, weight = (share != 0) & (terms.weight != 0), share * terms.weight
    require(not given["validate"] or ~used | terms.valid, "a value is outside the loss's range")
    loss = reduce(np.where(used, weight * terms.loss, 0.0), given["reduction"], share.sum())
    if not (given["return_grad"] or given["return_hess"]):
        return loss
    upstream = broadcast("out_grad", given["out_grad"], loss.shape)
    count = share.sum() if given["reduction"] == "mean" else 1

    def scaled(derivative: Any) -> Any:
        factor = weight * np.where(terms.is_linear & (derivative == 0), 1.0, upstream)
        return unless_masked(upstream, np.where(used, safe_divide(factor * derivative, count), 0.0))

    grad, hess = scaled(terms.grad), scaled(np.where(np.isnan(terms.loss), np.nan, terms.hess))
    return (loss, grad, hess) if given["return_hess"] else (loss, grad)


def pointwise_loss(formula: Callable[..., Terms]) -> Callable[..., Array]:
    """The formula takes float64 predictions and targets, and then its own keywords."""
    own = inspect.signature(formula).parameters
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
        for name, default in _KEYWORDS.items()
        if name not in own
    ]
    signature = inspect.Signature([*own.values(), *added])

    @functools.wraps(formula)
    def op(*args: Any, **kwargs: Any) -> Array:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        x = as_float64(bound.args[0])
        t = with_shape("target", bound.args[1], x.shape)
        terms = formula(x, t, **{name: bound.kwargs[name] for name in list(own)[2:]})
        return write_out(_results(terms, t, bound.kwargs), bound.kwargs["out"])

    vars(op)["__signature__"] = signature
    return reference_op(op)


def allow(
    loss: Callable[..., Array], bounds: Callable[..., list[Bound]] | None = None,
    exact: Callable[[Call], Any] = Call.reference,
) -> None:  # fmt: skip
    """Gives a loss its bounds: 8 ULP of each term, or what `bounds` says beyond that.

    That takes the formula's arguments, and returns a bound for its loss, gradient and Hessian.
    """
    formula = inspect.unwrap(loss)

    @bound_of(loss, *TRAINING_RESULTS, exact=exact)
    def of_call(call: Call, want: Any) -> list[Bound]:
        first, second, *names = inspect.signature(formula).parameters
        x, t = call.array(first), call.array(second)
        options = {name: call.arguments[name] for name in names}
        terms = formula(x, t, **options)
        each = bounds(x, t, **options) if bounds else [Bound()] * 3
        pairs = zip(each, terms, strict=False)
        sized = (
            replace(b, size=np.fmax(b.size, abs(term + np.zeros(x.shape)))) for b, term in pairs
        )
        of_loss, *derivatives = (
            b.unless({Exemption.OVERFLOW: call.overflows(b.size)}) * terms.weight for b in sized
        )
        share = np.where(not_ignored(t, call.ignore_index), call.array("sample_weight"), 0.0)
        return training_bounds(call, share, call.array("out_grad"), of_loss, derivatives)
