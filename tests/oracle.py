"""Holds results to the bounds that stand beside the references, as `assert_matches` does.

The suite asks more than `strict=True`. It allows for no error in a float64 reference and for only
one rounding to 16 bits, it checks dtypes, and it grants an exemption only to a test that counts it.
"""

import functools
import inspect
from dataclasses import replace

import numpy as np

from pylossops import reference
from pylossops.reference._bounds import EXACT
from pylossops.testing._expected import expect, flattened
from pylossops.testing._matches import fault_of
from tests.support import FLOATS, assert_same_bits, compute_type


class Through:
    """Stands for `ops`, and sends each call to `call(name, *arguments, **options)`."""

    def __init__(self, call):
        self.call = call

    def __getattr__(self, name):
        return functools.partial(self.call, name)


def _reference(name):
    return getattr(reference, name.removesuffix("_"))  # one in place would round into x


def _present(results):
    return [each for each in flattened(results) if each is not None]


def expected_of(name, /, *args, exact=None, **kwargs):
    return _present(expect(_reference(name), args, kwargs, exact))


@functools.cache
def _is_training_loss(name):
    return "sample_weight" in inspect.signature(_reference(name)).parameters


def result_dtypes(name, expected, arguments=None):
    """That of the main operand, but for integers, and the values of losses and tokens."""
    main = np.dtype(expected[0].main)
    real = main if main in FLOATS else np.dtype("f8")
    dtypes = [each.want.dtype if each.want.dtype.kind in "iu" else real for each in expected]
    if name == "crf_loss":  # a parameter of another dtype keeps the range of its gradient
        for i, each in enumerate(expected):
            given = (arguments or {}).get(each.name.removeprefix("the gradient for "))
            if given is not None and given.dtype != main:
                dtypes[i] = compute_type(real)
    if name in ("forced_align", "crf_decode"):
        return [compute_type(real) if each == real else each for each in dtypes]
    if name.endswith("token_log_probs"):
        return [compute_type(real)] * 2
    return [compute_type(real), *dtypes[1:]] if _is_training_loss(name) else dtypes


def assert_expected(got, expected, may_exempt=False):
    """Returns the exemptions that `got` needs."""
    __tracebackhide__ = True
    if expected.bound is EXACT:
        assert_same_bits(got, expected.want)
        return set()
    fault = fault_of(got, replace(expected, bound=replace(expected.bound, exempt={})))
    if fault and may_exempt and not (fault := fault_of(got, expected)):
        is_off = expected.shares(got) > 1
        return {why for why, where in expected.excused(got).items() if (where & is_off).any()}
    if fault:
        raise AssertionError(fault)
    return set()


def assert_all_expected(got, name, expected):
    __tracebackhide__ = True
    results = _present(got)
    assert [np.dtype(each.dtype.name) for each in results] == result_dtypes(name, expected), name
    for pair in zip(results, expected, strict=True):
        assert_expected(*pair)


def assert_right(got, name, /, *args, **kwargs):
    """For all that the op of that name returns. Gives the reference's results."""
    __tracebackhide__ = True
    expected = expected_of(name, *args, **kwargs)
    assert_all_expected(got, name, expected)
    return [each.want for each in expected]


def check_call(ops, name, /, *args, **kwargs):
    """As `assert_right`, but makes the call too."""
    __tracebackhide__ = True
    return assert_right(getattr(ops, name)(*args, **kwargs), name, *args, **kwargs)


def checked(ops, name, /, *args, **kwargs):
    """The same, but gives the op's own results."""
    __tracebackhide__ = True
    assert_right(got := getattr(ops, name)(*args, **kwargs), name, *args, **kwargs)
    return got


def assert_exact(got, exact, name, /, *args, **kwargs):
    """The same bound around results from elsewhere, such as mpmath. `got` may be float64."""
    __tracebackhide__ = True
    for pair in zip(_present(got), expected_of(name, *args, exact=exact, **kwargs), strict=True):
        assert_expected(*pair)
