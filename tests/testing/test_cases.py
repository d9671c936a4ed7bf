"""`cases`, and our own kernels on all of them."""

import functools
import inspect

import ml_dtypes
import numpy as np
import pytest

import pylossops
from pylossops import reference
from pylossops.testing import cases
from pylossops.testing._expected import flattened
from tests.activations.table import for_each
from tests.oracle import assert_expected, expected_of
from tests.support import FLOATS, assert_same_bits

# The others are each other's twins in place.
NAMES = [name for name in reference.__all__ if not name.endswith("_")]


def every_result(name, case):
    flags = {"return_grad", "return_log_prob"}
    flags |= set() if case.kwargs.keys() & {"softcap", "z_loss"} else {"return_hess"}
    flags &= inspect.signature(getattr(reference, name)).parameters.keys()
    return case.kwargs | dict.fromkeys(flags, True)


@functools.cache
def calls(name, dtype):
    return cases(getattr(pylossops, name), dtype=dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_our_kernels_meet_the_strict_bound(dtype):
    """On the default back end. The other tests run the same kinds of input on each."""

    def check(name):
        assert len({str(case) for case in calls(name, dtype)}) == len(calls(name, dtype)) >= 20
        for case in calls(name, dtype):
            options = every_result(name, case)
            results = getattr(pylossops, name)(*case.args, **options)
            results = [each for each in flattened(results) if each is not None]
            for got, expected in zip(
                results, expected_of(name, *case.args, **options), strict=True
            ):
                assert np.isfinite(got.astype("f8")).all(), case
                assert_expected(got, expected)

    for_each(NAMES, check)


def test_no_case_uses_a_keyword_that_the_kernel_lacks():
    def keywords(**given):
        return {name for case in cases(pylossops.cross_entropy, **given) for name in case.kwargs}

    assert keywords(options=[]) == set()
    assert keywords(options=iter(["weight", "z_loss"])) == {"weight", "z_loss"}
    assert keywords() >= {"ignore_index", "label_smoothing", "softcap", "reduction", "axis"}


def test_without_ignore_index_no_label_is_ignored():
    assert all((case.args[1] >= 0).all() for case in cases(pylossops.cross_entropy, options=[]))


def test_the_cases_are_the_same_each_time_and_the_callers_own():
    first = cases(pylossops.mse_loss)
    kept = [case.args[0].copy() for case in first]
    for case in first:
        case.args[0][...] = 7
    for case, before in zip(cases(reference.mse_loss), kept, strict=True):
        assert_same_bits(case.args[0], before)


@pytest.mark.parametrize("dtype", ["float16", np.float64, np.dtype("f4"), ml_dtypes.bfloat16])
def test_the_dtype(dtype):
    assert {case.args[0].dtype for case in cases(pylossops.tanh, dtype=dtype)} == {np.dtype(dtype)}


@pytest.mark.parametrize(
    ("op", "options", "error", "message"),
    [
        (np.tanh, {}, TypeError, "op is .* expected a function of pylossops"),
        (pylossops.info, {}, TypeError, "that has a reference"),
        (pylossops.tanh, {"dtype": "int32"}, TypeError, "dtype is 'int32'"),
        (pylossops.elu, {"options": "alpha"}, TypeError, r"such as \['alpha'\]"),
        (pylossops.elu, {"options": ["beta"]}, ValueError, "options has 'beta', .*: alpha"),
    ],
)
def test_wrong_arguments(op, options, error, message):
    with pytest.raises(error, match=rf"cases\(\): .*{message}"):
        cases(op, **options)
