"""`cases`, and our own kernels on all of them."""

import inspect

import ml_dtypes
import numpy as np
import pytest

import pylossops
from pylossops import reference
from pylossops.testing import cases
from pylossops.testing._expected import flattened
from tests.oracle import checked
from tests.support import FLOATS, assert_same_bits, every_float, for_each, size

# The others are each other's twins in place.
NAMES = [name for name in reference.__all__ if not name.endswith("_")]


def every_result(name, case):
    flags = {"return_grad", "return_log_prob"}
    flags |= set() if case.kwargs.keys() & {"softcap", "z_loss"} else {"return_hess"}
    flags &= inspect.signature(getattr(reference, name)).parameters.keys()
    return case.kwargs | dict.fromkeys(flags, True)


@every_float
def test_our_kernels_meet_the_strict_bound(dtype):
    """On the default back end, and but for `make stress`, each function in one of the dtypes."""

    def check(name):
        some = cases(getattr(pylossops, name), dtype=dtype)
        assert len({str(case) for case in some}) == len(some) >= 20
        for case in some:
            options = every_result(name, case)
            results = flattened(checked(pylossops, name, *case.args, **options))
            assert all(np.isfinite(a.astype("f8")).all() for a in results if a is not None), case

    for_each(size(NAMES[FLOATS.index(dtype) :: len(FLOATS)], NAMES), check)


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
