"""Named inputs on which kernels commonly fail, for any function that has a reference."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._interop import numpy_dtype
from ._expected import flattened, reference_of
from ._inputs import Case, Draw
from ._inputs.elementwise import activation_cases, pointwise_cases
from ._inputs.images import ssim_cases
from ._inputs.pooling import pooling_cases
from ._inputs.rows import ROW_OPS, row_cases
from ._inputs.sequences import crf_cases, ctc_cases, rnnt_cases
from ._ulp import FORMATS


def cases(
    op: Callable[..., Any], *, dtype: Any = "float32", options: Iterable[str] | None = None
) -> list[Case]:
    """A few dozen small calls of ``op`` on which kernels commonly fail, the same each time.

    They have vector tails, long rows, ignored items, masks, confident and far-out values, ties and
    empty targets. Each has a finite right answer, in its derivatives too. Add ``return_grad`` and
    the like yourself.

    Args:
        op: A function of pylossops that has a `reference`.
        dtype: float16, bfloat16, float32 or float64, for the NumPy arrays of reals.
        options: The keywords that your kernel has. No case uses another, unless it is
            required. None means all.

    Raises:
        TypeError: ``op`` has no reference, ``dtype`` is none of those, or ``options`` is a string.
        ValueError: An option is no keyword of ``op``.

    >>> import pylossops
    >>> from pylossops.testing import assert_matches
    >>> for case in cases(pylossops.softmax, options=[]):
    ...     got = pylossops.softmax(*case.args)
    ...     assert_matches(got, pylossops.softmax, *case.args, **case.kwargs)
    >>> str(case), case.kwargs
    ('transposed', {})
    """
    function, draw = reference_of(op, "cases"), Draw(_float_dtype(dtype))
    parameters = inspect.signature(function).parameters
    if isinstance(options, str):
        raise TypeError(f"cases(): options is {options!r}, expected a list such as [{options!r}]")
    allowed = set(parameters if options is None else options)
    if unknown := allowed - set(parameters):
        raise ValueError(
            f"cases(): options has {min(unknown, key=str)!r}, expected keywords of {op.__name__}:"
            f" {', '.join(name for name, p in parameters.items() if p.default is not p.empty)}"
        )
    allowed |= {
        name for name, p in parameters.items() if p.default is p.empty and p.kind is p.KEYWORD_ONLY
    }
    with np.errstate(all="ignore"):
        return [
            case
            for case in _family(function)(function, draw)
            if allowed.issuperset(case.kwargs)
            and not case.kwargs.keys() & list(parameters)[: len(case.args)]
            and _has_finite_answer(function, case, draw)
        ]


def _float_dtype(dtype: Any) -> np.dtype[Any]:
    name = str(getattr(dtype, "__name__", dtype)).rpartition(".")[2]  # as in torch.float32
    if name not in FORMATS and isinstance(dtype, str) and name in ("f2", "f4", "f8"):
        name = np.dtype(name).name
    if name not in FORMATS:
        raise TypeError(f"cases(): dtype is {dtype!r}, expected one of {', '.join(FORMATS)}")
    return numpy_dtype(name)


def _family(function: Callable[..., Any]) -> Callable[[Callable[..., Any], Draw], Iterable[Case]]:
    if function.__name__ in ROW_OPS:
        return row_cases
    parameters = inspect.signature(function).parameters
    marks = {
        "fastemit": rnnt_cases, "blank": ctc_cases, "transitions": crf_cases,
        "kernel_size": pooling_cases, "data_range": ssim_cases, "ignore_index": pointwise_cases,
    }  # fmt: skip
    return next((marks[name] for name in marks if name in parameters), activation_cases)


def _has_finite_answer(function: Callable[..., Any], case: Case, draw: Draw) -> bool:
    """In its dtype. A mask of -inf has none under log_softmax, and float16 overflows early."""
    parameters = inspect.signature(function).parameters
    has_hess = "return_hess" in parameters and not case.kwargs.keys() & {"softcap", "z_loss"}
    flags = {"return_grad": "return_grad" in parameters, "return_hess": has_hess}
    flags["return_log_prob"] = "return_log_prob" in parameters
    results = function(*case.args, **case.kwargs, **{name: True for name in flags if flags[name]})
    return all(draw.holds(each).all() for each in flattened(results) if each is not None)
