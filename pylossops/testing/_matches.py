"""A kernel's results against the reference's, with a bound for each element."""

import numbers
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._types import ArrayLike
from ..reference._common import dtype_name, on_host
from ._expected import Expected, expect, reference_of
from ._ulp import position_of_largest


def assert_matches(
    got: Any, op: Callable[..., Any], /, *args: Any, strict: bool = False, slack: float = 1.0,
    **kwargs: Any,
) -> None:  # fmt: skip
    """Asserts that ``got`` is what ``op(*args, **kwargs)`` should return. It needs no tolerance.

    Each element gets its own bound, worked out from the inputs, in the precision of the main
    operand's compute type. A 16-bit result may be off by one more unit of its own type. None of
    pylossops' kernels is used.

    Args:
        got: An array of any library, or a tuple as ``op`` returns it, in which None skips a result.
        op: A function of pylossops that has a `reference`, such as `pylossops.cross_entropy`.
        strict: False allows what a careful textbook kernel loses: errors count against the summed
            sizes of the usual formula's terms. True is pylossops' own bound, which also keeps the
            digits of tiny results.
        slack: Multiplies the bound.

    Raises:
        AssertionError: A result is missing, or has a wrong shape or element. The message names the
            worst element, both its values, its error over the bound, and how many are wrong.
        TypeError: ``op`` has no reference, or does not take these arguments.
        ValueError: ``op`` refuses these arguments, ``slack`` is not above 0 and finite, or ``got``
            holds nothing to check.

    >>> import numpy as np, pylossops
    >>> x = np.float32([20])
    >>> textbook = np.log(1 / (1 + np.exp(-x)))  # 0, where -2.06e-9 is right
    >>> assert_matches(textbook, pylossops.logsigmoid, x)
    >>> assert_matches(textbook, pylossops.logsigmoid, x, strict=True)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: logsigmoid: 1 of 1 elements of the result are wrong. The worst is (0,): ...
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    function = reference_of(op, "assert_matches")
    if not (isinstance(slack, numbers.Real) and 0 < float(slack) < np.inf):
        raise ValueError(f"assert_matches(): slack is {slack!r}, expected a finite number above 0")
    pairs = list(_paired(got, expect(function, args, kwargs), op.__name__))
    if not pairs:
        raise ValueError("assert_matches(): got holds only None, expected a result to check")
    with np.errstate(all="ignore"):
        faults = [fault_of(result, each.widened(strict, slack)) for result, each in pairs]
    if any(faults):
        raise AssertionError("\n".join(f"{op.__name__}: {text}" for text in faults if text))


def _paired(got: Any, expected: Any, name: str) -> Iterator[tuple[ArrayLike, Expected]]:
    __tracebackhide__ = True
    if got is None:
        return
    if isinstance(got, list) and len({np.shape(each) for each in got}) > 1:  # so it is no array
        got = tuple(got)
    if isinstance(expected, Expected) and not isinstance(got, tuple):
        yield got, expected
        return
    is_several = isinstance(got, tuple | list)
    if not (is_several and isinstance(expected, tuple) and len(got) == len(expected)):
        hint = ". Pass return_grad and the like to assert_matches too"
        raise AssertionError(
            f"{name}: got {_kind(tuple(got) if is_several else got)} where it returns"
            f" {_kind(expected)}{hint * isinstance(expected, Expected)}"
        )
    for pair in zip(got, expected, strict=True):
        yield from _paired(*pair, name)


def _kind(results: Any) -> str:
    if isinstance(results, tuple):
        return f"a tuple of {len(results)}"
    return "None" if results is None else "one array"


@np.errstate(all="ignore")
def fault_of(got: ArrayLike, expected: Expected) -> str | None:
    """What is wrong with one result, as a sentence."""
    actual, want, dtype = on_host(got), expected.want, dtype_name(got)
    if actual.shape != want.shape:
        return f"{expected.name} has shape {actual.shape}, expected {want.shape}"
    shares = expected.shares(got)
    for where in expected.excused(got).values():
        shares = np.where(where, 0.0, shares)
    if not (count := int((shares > 1).sum())):
        return None
    at = position_of_largest(shares)
    allowed = expected.allowance(dtype)[at]
    text = (
        f"{count} of {shares.size} elements of {expected.name} are wrong. The worst is {at}: got"
        f" {actual[at].item()!r}, want {want[at].item()!r}, an error of {shares[at]:.3g} times its"
        f" bound of {allowed:.3g}"
    )
    if expected.real == "float64" and "float" in dtype and dtype != "float64":
        text += f". The main operand asks for float64's precision, but this result is {dtype}"
    return text
