"""How far a kernel's result may lie from the reference's. Each bound stands beside its formula.

docs/accuracy.md gives the strict bounds in words, and docs/checking.md the textbook ones.
"""

import enum
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from .._types import NumPyArray
from ._common import Float64, as_float64, dtype_name

ULPS = 8
FLUSHED = {"float32": 1e-35, "float64": 1e-304}  # what flushing subnormal numbers may lose


class Exemption(enum.Enum):
    """Why a result need not be the exact one. `Expected.excused` says what it may be instead."""

    OVERFLOW = "a term overflows before a weight, an upstream gradient or a mean brings it back"
    INFINITE_UPSTREAM = "an infinite upstream gradient meets terms that cancel or underflow"
    REFERENCE_OVERFLOW = "an input is so large that the reference overflows, and cannot judge"
    NO_PROMISE = "docs/accuracy.md leaves this result open, so it may be anything"


@dataclass(frozen=True)
class Bound:
    """The error allowed in each element of one result. The fields broadcast to that result.

    The strict bound is ``ulps * spacing(size) + absolute``, and `flushes` times the allowance for a
    subnormal number. The textbook bound is a few roundings of `textbook`, if that is more.
    """

    size: Any = 0  # the summed magnitudes of its terms; the result's own is the least
    ulps: Any = ULPS
    textbook: Any = 0  # the same for the usual formula; `size` is the least
    flushes: Any = 1
    absolute: Any = 0
    exempt: Mapping[Exemption, Any] = field(default_factory=dict)  # where each applies

    def __mul__(self, factor: Any) -> "Bound":
        """For the result times `factor`. One of 0 or NaN leaves nothing to allow for."""
        factor = np.where(np.isnan(factor), 0.0, abs(factor))

        def scaled(error: Any) -> Any:
            return np.where(factor == 0, 0.0, error * factor)

        size, textbook, absolute = map(scaled, (self.size, self.textbook, self.absolute))
        exempt = {why: where & (factor != 0) for why, where in self.exempt.items()}
        flushes = self.flushes * np.maximum(finite(factor), 1)
        return Bound(size, self.ulps, textbook, flushes, absolute, exempt)

    def __add__(self, other: "Bound") -> "Bound":
        """For the sum or difference of two results."""
        size = self.size + other.size
        return Bound(
            size,
            _mean_ulps(sum(_share(each.size, size) * each.ulps for each in (self, other))),
            sum(np.fmax(each.textbook, each.size) for each in (self, other)),
            np.maximum(self.flushes, other.flushes),
            self.absolute + other.absolute,
            self.unless(other.exempt).exempt,
        )

    def sum(self, axis: int | tuple[int, ...] | None = None) -> "Bound":
        """For a sum of such results. The axes stay, with size 1."""
        each = self.map(lambda values: values)
        size = np.sum(each.size, axis, keepdims=True)

        def total(values: Any) -> Any:
            return np.sum(values, axis, keepdims=True)

        textbook = total(np.fmax(each.textbook, each.size))
        return Bound(
            size,
            _mean_ulps(total(_share(each.size, size) * each.ulps)),
            textbook + size * summing(total(each.size != 0)),
            np.maximum(total(each.flushes), 1),
            total(each.absolute),
            {why: total(where) > 0 for why, where in each.exempt.items()},
        )

    def unless(self, exempt: Mapping[Exemption, Any]) -> "Bound":
        both = {why: np.logical_or(at, self.exempt.get(why, False)) for why, at in exempt.items()}
        return replace(self, exempt={**self.exempt, **both})

    def map(self, change: Callable[[NumPyArray], Any]) -> "Bound":
        """Indexes or reshapes every field, once they are broadcast to each other."""
        numbers = self.size, self.ulps, self.textbook, self.flushes, self.absolute
        size, ulps, textbook, flushes, absolute, *wheres = map(
            change, np.broadcast_arrays(*numbers, *self.exempt.values())
        )
        exempt = dict(zip(self.exempt, wheres, strict=True))
        return Bound(size, ulps, textbook, flushes, absolute, exempt)


EXACT = Bound(ulps=0, flushes=0)  # a copy or an integer, under either bound


def _share(part: Any, whole: Any) -> Any:
    return finite(np.divide(part, whole))


def _mean_ulps(weighted: Any) -> Any:
    """A sum of 0 or infinity gives its terms no shares."""
    return np.fmax(weighted, ULPS)


def finite(values: Any) -> Any:
    """0 for an infinity or NaN, whose result is a limit, and so has no rounding error."""
    return np.where(np.isfinite(values), values, 0.0)


def summing(count: Any) -> Any:
    """What a textbook sum adds to `textbook`, for terms of size 1 in all. Its errors are random."""
    return np.sqrt(count) / 16


def fast_exp(x: Any) -> Any:
    """The same for ``exp(x)`` as ``2**(x * log2(e))``, which is how GPUs take it."""
    return 1 + np.fmin(abs(x), 750) / 2


class Call:
    """A call of a reference function, whose arguments are attributes, as its kernel holds them."""

    def __init__(
        self, function: Callable[..., Any], args: Any, kwargs: Any, has_exact_results: bool = False
    ) -> None:
        self.function, self.rule = function, RULES[function.__name__]
        self.has_exact_results = has_exact_results  # so the reference's own error does not count
        try:
            bound = inspect.signature(function).bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{function.__name__}(): {error}") from None
        bound.apply_defaults()
        self.given = {k: v for k, v in bound.arguments.items() if k not in ("out", "device")}
        main = self.given[self.rule.main or next(iter(self.given))]
        self.dtype = dtype_name(main)
        self.real = np.dtype(compute_type(self.dtype))
        self.arguments = {name: self._converted(name, value) for name, value in self.given.items()}

    def _converted(self, name: str, value: Any) -> Any:
        if isinstance(value, float):
            return float(self.real.type(value))
        if value is None or isinstance(value, str | int | type | np.dtype):
            return value
        if name in ("wrt", "scale_weights") or not (
            isinstance(value, list | tuple) or hasattr(value, "shape")
        ):
            return value
        return self.rounded(value) if dtype_name(value) == "float64" else value

    def __getattr__(self, name: str) -> Any:
        return self.arguments[name]

    def rounded(self, values: Any) -> Any:
        """To the compute type."""
        return as_float64(values).astype(self.real).astype(np.float64)[()]

    def array(self, name: str, default: float = 1.0) -> Float64:
        value = self.arguments.get(name)
        return np.asarray(self.rounded(default if value is None else value))

    def reference(self, **changes: Any) -> Any:
        return self.function(**self.arguments | changes)

    def has_huge_input(self) -> bool:
        """Whether a sum or product of the inputs may well overflow in float64."""
        arrays = (np.asarray(each) for each in self.arguments.values() if _is_numeric(each))
        return any((abs(finite(each)) > 2.0**1000).any() for each in arrays if each.dtype == "f8")

    def overflows(self, size: Any, factor: Any = 1) -> Any:
        """Whether a finite `size`, or its product with `factor`, is beyond the compute type."""
        return np.isfinite(size) & (size > np.finfo(self.real).max / np.fmax(finite(factor), 1))


def _is_numeric(value: Any) -> bool:
    return isinstance(value, float | np.ndarray)


def compute_type(dtype: str) -> str:
    return "float32" if dtype in ("float16", "bfloat16", "float32") else "float64"


Bounds = Callable[[Call, Any], list[Bound]]
"""From a call and its exact results, a bound for each result that it has, or more."""

_Bounds = TypeVar("_Bounds", bound=Bounds)


@dataclass(frozen=True)
class Rule:
    bounds: Bounds
    results: tuple[str, ...]  # their names, unless they go by number
    main: str | None  # the main operand, unless that is the first
    exact: Callable[[Call], Any]


RULES: dict[str, Rule] = {}


def bound_of(
    function: Callable[..., Any], *results: str, main: str | None = None,
    exact: Callable[[Call], Any] = Call.reference,
) -> Callable[[_Bounds], _Bounds]:  # fmt: skip
    """`exact` is for a contract that rounds something on the way, which the reference does not."""

    def register(bounds: _Bounds) -> _Bounds:
        RULES[function.__name__] = Rule(bounds, results, main, exact)
        return bounds

    return register


TRAINING_RESULTS = ("the loss", "the gradient", "the Hessian")


def training_bounds(
    call: Call, share: Any, upstream: Any, loss: Bound, derivatives: list[Bound], counts: Any = 1
) -> list[Bound]:
    """From the bounds of each item alone to those of the call, whose sum keeps its axes.

    `share` is an item's sample weight, or 0 if it is ignored. A mean divides by the sum of
    ``share * counts``.
    """
    terms = np.where(share == 0, 0.0, share * counts)
    loss = loss.unless({Exemption.OVERFLOW: call.overflows(loss.size, abs(share))}) * share
    factor = abs(share) * np.fmax(abs(upstream), 1)
    derivatives = [
        each.unless({Exemption.OVERFLOW: call.overflows(each.size, factor)}) * (share * upstream)
        for each in derivatives
    ]
    is_infinite = np.isinf(upstream) & (share != 0)
    derivatives = [each.unless({Exemption.INFINITE_UPSTREAM: is_infinite}) for each in derivatives]
    if call.reduction == "mean":
        loss, *derivatives = (_divided(each, terms) for each in (loss, *derivatives))
    return [loss if call.reduction == "none" else loss.sum(), *derivatives]


def _divided(bound: Bound, terms: Any) -> Bound:
    """By the sum of `terms`, whose own error grows if they cancel."""
    total, count = abs(np.sum(terms)), np.count_nonzero(terms)
    if not 0 < total < np.inf:
        return bound * 0
    divided = bound * float(1 / total)
    textbook = np.fmax(divided.textbook, divided.size) + divided.size * summing(count)
    return replace(
        divided,
        ulps=bound.ulps + ULPS * (np.sum(abs(terms)) / total - 1),
        textbook=textbook,
        flushes=bound.flushes * max(count / total, 1),  # small weights underflow sooner
    )
