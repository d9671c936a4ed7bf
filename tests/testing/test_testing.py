import inspect

import ml_dtypes
import numpy as np
import pytest

import pylossops
from pylossops.testing import gradcheck, ulp_error
from tests.support import assert_accurate, every_float, f32, inf, nan


@every_float
def test_ulp_error_counts_steps_of_gots_dtype(dtype):
    info = ml_dtypes.finfo(dtype)
    eps, least = float(info.eps), float(info.smallest_subnormal)
    got = np.array([1 + 3 * eps, -4, 2 * least, info.max], dtype)
    want = [1, -4 - 4 * eps, 0, float(info.max)]
    assert ulp_error(got, want).tolist() == [3, 1, 2, 0]


def test_ulp_error_of_special_values():
    got, want = f32([nan, inf, inf, nan, 1, inf, -inf, 1]), [nan, inf, 1e39, 1, nan, 1, inf, inf]
    assert ulp_error(got, want).tolist() == [0, 0, 0, inf, inf, inf, inf, inf]


def test_ulp_error_refuses_what_it_cannot_measure():
    with pytest.raises(TypeError, match="got has dtype int64"):
        ulp_error([1], [1])
    with pytest.raises(ValueError, match=r"want has shape \(2, 1\)"):
        ulp_error([1.0, 2.0], [[1], [2]])


def test_gradcheck_names_the_worst_element():
    x = np.linspace(-2, 2, 6).reshape(2, 3)
    gradcheck(np.exp, lambda x, g: g * np.exp(x), x)
    for flaw in (1e-4, nan):
        with pytest.raises(AssertionError, match=r"2 of 6 elements.*worst is \(1, 1\)"):
            gradcheck(np.exp, lambda x, g, e=flaw: g * np.exp(x) + [[1e-5, 0, 0], [0, e, 0]], x)
    with pytest.raises(AssertionError, match="elements are wrong"):
        gradcheck(np.exp, lambda x, g: np.exp(x), x)
    with pytest.raises(AssertionError, match="has shape"):
        gradcheck(np.exp, lambda x, g: g[0], x)


@pytest.mark.parametrize(
    ("got", "want"),
    [
        (f32(1 + 9 * 2**-23), 1.0),
        (np.float16(1 + 2**-10), 1.0),
        (f32(1e-30), 0.0),
        (f32(nan), 1.0),
        (f32(1), inf),
    ],
)
def test_the_suites_own_bound_can_fail(got, want):
    with pytest.raises(pytest.fail.Exception):
        assert_accurate(got, want)


def test_gradcheck_names_the_function_that_returns_no_single_array():
    def loss_and_grad(x, g=None):
        return pylossops.cross_entropy(x, [0], return_grad=True, out_grad=g)

    with pytest.raises(TypeError, match=": f returned a tuple"):
        gradcheck(loss_and_grad, loss_and_grad, [[1, 2]])
    with pytest.raises(TypeError, match="grad_f returned a tuple"):
        gradcheck(lambda x: loss_and_grad(x)[0], loss_and_grad, [[1, 2]])
    with pytest.raises(TypeError, match="grad_f returned None"):
        gradcheck(np.sin, lambda x, g: None, [1])


def test_reference_has_every_op_with_the_same_signature():
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    settings = {"empty_cache", "get_num_threads", "info", "set_num_threads"}
    functions = {name for name in pylossops.__all__ if callable(getattr(pylossops, name))}
    assert set(pylossops.reference.__all__) == functions - settings
    for name in pylossops.reference.__all__:
        fast, plain = getattr(pylossops, name), getattr(pylossops.reference, name)
        assert parameters(fast) == parameters(plain), name
        assert plain.__doc__, name
