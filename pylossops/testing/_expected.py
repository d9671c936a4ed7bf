"""The exact results of a call, and the error that each element may have."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import reference
from .._types import ArrayLike, NumPyArray
from ..reference._bounds import EXACT, FLUSHED, Bound, Call, Exemption, compute_type
from ..reference._common import Float64, dtype_name, on_host
from ._ulp import FORMATS, spacing

TEXTBOOK_EPSILONS = 4
_ORDINALS = ("first", "second", "third")


def reference_of(op: Any, function: str) -> Callable[..., Any]:
    """For a function of pylossops or its reference. One that works in place has its twin's."""
    name = getattr(op, "__name__", "")
    is_ours = getattr(op, "__module__", None) in ("pylossops", "pylossops.reference")
    if not (is_ours and name in vars(reference)["__all__"]):
        raise TypeError(
            f"{function}(): op is {op!r}, expected a function of pylossops that has a reference,"
            " such as pylossops.cross_entropy"
        )
    found: Callable[..., Any] = getattr(reference, name.removesuffix("_"))
    return found


@dataclass(frozen=True)
class Expected:
    """One result. Its arrays, and those of its bound, have one shape."""

    name: str
    want: NumPyArray
    main: str  # the main operand's dtype
    bound: Bound
    allowed: Float64  # before any rounding to 16 bits
    narrow_ulps: float = 0.5  # for that rounding

    @property
    def real(self) -> str:
        return compute_type(self.main)

    def widened(self, strict: bool, slack: float) -> "Expected":
        """From the documented bound to that of `assert_matches`."""
        if self.bound is EXACT:
            return self
        size = np.nan_to_num(np.fmax(self.bound.textbook, self.bound.size))
        textbook = 0 if strict else TEXTBOOK_EPSILONS * float(np.finfo(self.real).eps) * size
        # The reference computes in float64, so there it may be off by as much as a kernel.
        own_error = self.allowed if self.real == "float64" else 0
        allowed = slack * (np.fmax(self.allowed, textbook) + own_error)
        return replace(self, allowed=np.nan_to_num(allowed), narrow_ulps=slack)

    def allowance(self, dtype: str) -> Float64:
        if dtype not in ("float16", "bfloat16") or self.bound is EXACT:
            return self.allowed
        size = np.nan_to_num(abs(self.want.astype(np.float64)) + self.allowed)
        return self.allowed + self.narrow_ulps * spacing(size, dtype)

    @np.errstate(all="ignore")
    def shares(self, got: ArrayLike) -> Float64:
        """Each element's error over its bound, before any exemption. Above 1, it is wrong."""
        dtype, actual = dtype_name(got), on_host(got)
        if actual.dtype.kind in "biu" and self.want.dtype.kind in "iu":  # float64 may round them
            return np.where(actual == self.want, 0.0, np.inf)
        actual, want = actual.astype(np.float64), self.want.astype(np.result_type(self.want, "f8"))
        # An infinity is as good as the largest number, and any that would round to it.
        _, _, highest = FORMATS.get(dtype, FORMATS["float64"])
        beyond = np.maximum(2.0**highest - want * np.sign(actual) / 2, 0) * 2
        error = np.where(np.isinf(actual) & np.isfinite(want), beyond, abs(actual - want))
        agree = (actual == want) | (np.isnan(actual) & np.isnan(want)) | (error == 0)
        shares = np.nan_to_num(error / self.allowance(dtype), nan=np.inf, posinf=np.inf)
        return np.where(agree, 0.0, shares).astype(np.float64)

    @np.errstate(all="ignore")
    def excused(self, got: ArrayLike) -> dict[Exemption, Any]:
        """Where each exemption allows what `got` holds."""
        actual, want = on_host(got).astype(np.float64), self.want.astype(np.float64)
        # Without terms of both signs or a factor of 0, an overflow keeps the sign.
        keeps_sign = (self.bound.size <= abs(want) * (1 + 1e-12)) & np.isfinite(want) & (want != 0)
        keeps_0 = (actual == 0) & np.isnan(want)  # where the reference has infinity times 0
        allows = {
            Exemption.OVERFLOW: np.where(keeps_sign, actual == want * np.inf, ~np.isfinite(actual)),
            Exemption.INFINITE_UPSTREAM: (~np.isfinite(actual) & ~np.isfinite(want)) | keeps_0,
            Exemption.REFERENCE_OVERFLOW: ~np.isfinite(want) & (abs(actual) > 2.0**900),
            Exemption.NO_PROMISE: True,
        }
        return {why: where & allows[why] for why, where in self.bound.exempt.items()}


def expected_within(
    bound: Bound, want: NumPyArray, main: str, name: str = "the result"
) -> Expected:
    if bound is EXACT:
        return Expected(name, want, main, bound, np.zeros(want.shape))

    def fitted(values: NumPyArray) -> NumPyArray:
        """A bound may have kept the axes that its result has summed."""
        fits = values.size == want.size
        return values.reshape(want.shape) if fits else np.broadcast_to(values, want.shape)

    bound, real = bound.map(fitted), compute_type(main)
    bound = replace(bound, size=np.nan_to_num(np.fmax(bound.size, abs(want.astype(np.float64)))))
    allowed = bound.ulps * spacing(bound.size, real) + bound.absolute
    allowed = np.nan_to_num(allowed + bound.flushes * FLUSHED[real])
    return Expected(name, want, main, bound, allowed)


def flattened(results: Any) -> Iterator[Any]:
    if isinstance(results, tuple):
        for each in results:
            yield from flattened(each)
    else:
        yield results


@np.errstate(all="ignore")
def expect(function: Callable[..., Any], args: Any, kwargs: Any, exact: Any = None) -> Any:
    """What that reference function returns, with an `Expected` in place of each array.

    `exact` takes the place of its results, for a caller who has better ones.
    """
    call = Call(function, args, kwargs, has_exact_results=exact is not None)
    results = call.rule.exact(call) if exact is None else exact
    numbered = [f"the {each} result" for each in _ORDINALS] if isinstance(results, tuple) else []
    names = call.rule.results or numbered or ["the result"]
    described = zip(names, call.rule.bounds(call, results), strict=False)
    is_huge = exact is None and call.real == "float64" and call.has_huge_input()

    def replaced(want: Any) -> Any:
        if isinstance(want, tuple):
            return tuple(map(replaced, want))
        name, bound = next(described, ("", EXACT))
        if want is None:
            return None
        if is_huge and bound is not EXACT:
            bound = bound.unless({Exemption.REFERENCE_OVERFLOW: True})
        return expected_within(bound, np.asarray(want), call.dtype, name)

    return replaced(results)
