import ml_dtypes
import numpy as np
import pytest

import pylossops
from pylossops.testing import assert_ulp, gradcheck, ulp_error
from tests.support import every_float, f32, inf, nan, peer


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


@every_float
def test_assert_ulp_allows_its_bound_and_no_more(dtype):
    eps = float(ml_dtypes.finfo(dtype).eps)
    assert_ulp(np.array([1 + 8 * eps, nan, -inf], dtype), [1, nan, -inf])
    assert_ulp(np.array(1 + 9 * eps, dtype), 1, max_ulp=9)
    assert_ulp(np.zeros((0, 2), dtype), np.zeros((0, 2)))
    with pytest.raises(AssertionError, match=r"1 of 1 elements .* more than 8 ULP.* of 9 ULP"):
        assert_ulp(np.array(1 + 9 * eps, dtype), 1)


def test_assert_ulp_names_the_worst_element():
    message = r"2 of 4 elements.*worst is \(1, 0\): got 2\.5, want 2\.0, an error of 256 ULP"
    with pytest.raises(AssertionError, match=message):
        assert_ulp(np.float16([[1, 1.125], [2.5, 3]]), [[1, 1], [2, 3]])


@pytest.mark.parametrize(("got", "want"), [(nan, 1), (1, nan), (inf, nan), (inf, -inf)])
def test_assert_ulp_matches_special_values_with_themselves_alone(got, want):
    with pytest.raises(AssertionError, match="an error of inf ULP"):
        assert_ulp(f32([1, got]), [1, want], max_ulp=1e300)


def test_assert_ulp_refuses_what_it_cannot_measure():
    with pytest.raises(AssertionError, match=r"got has shape \(2,\), and want has shape \(\)"):
        assert_ulp(f32([1, 1]), 1)
    with pytest.raises(TypeError, match=r"assert_ulp\(\): got has dtype int64"):
        assert_ulp([1], [1])
    for bound in (-1, nan, inf):
        with pytest.raises(ValueError, match=f"max_ulp is {bound}"):
            assert_ulp(f32(1), 2, bound)


def bce_of_a_positive(p):
    return pylossops.binary_cross_entropy(p, np.ones_like(p), reduction="none")


@pytest.mark.parametrize(
    ("f", "slope", "at"),
    [
        *((np.log, np.reciprocal, at) for at in (1e-3, 1e-4, 5e-5, 1e-9, 1e-100)),
        (np.sqrt, lambda x: 0.5 / np.sqrt(x), 1e-7),
        (np.reciprocal, lambda x: -1 / x**2, -1e-12),  # the first steps jump the pole
        (np.arctanh, lambda x: 1 / (1 - x**2), 1 - 1e-6),
        (np.sin, np.cos, 1e5),
        (lambda x: np.tanh(1e6 * x), lambda x: 1e6 / np.cosh(1e6 * x) ** 2, 0),
        (bce_of_a_positive, lambda p: -1 / p, 1e-5),  # it raises below 0
    ],
)
def test_gradcheck_adapts_its_step_and_stays_strict(f, slope, at):
    gradcheck(f, lambda x, g: g * slope(x), [at])
    for factor in (1 + 3e-6, 1 - 3e-6, 0, -1, inf):
        with pytest.raises(AssertionError, match="1 of 1 elements are wrong"):
            gradcheck(f, lambda x, g, factor=factor: factor * g * slope(x), [at])


@pytest.mark.parametrize("f", [lambda x: np.exp(f32(x)), lambda x: (np.exp(x) + 1e11) - 1e11])
def test_gradcheck_does_not_shrink_its_step_until_a_zero_gradient_passes(f):
    with pytest.raises(AssertionError, match="50 of 50 elements are wrong"):
        gradcheck(f, lambda x, g: 0 * x, np.linspace(0.1, 2, 50))


def test_gradcheck_fails_where_no_step_fits():
    with pytest.raises(AssertionError, match="finite differences give nan"):
        gradcheck(np.sqrt, lambda x, g: 0 * x, [0])


def test_gradcheck_of_several_arrays():
    rng = np.random.default_rng(1)
    x, w, b = rng.normal(size=(2, 3)), rng.normal(size=(3, 4)), rng.normal(size=4)

    def check(spoil):
        def grads(x, w, b, g):
            return spoil(g @ w.T, x.T @ g, g.sum(0))

        gradcheck(lambda x, w, b: x @ w + b, grads, x, more=(w, b))

    check(lambda *grads: grads)
    for spoil, error, message in [
        (lambda x, w, b: (-x, w, b), AssertionError, "6 of 6 .* for x is"),
        (lambda x, w, b: (x, -w, b), AssertionError, r"12 of 12 .* for more\[0\] is"),
        (lambda x, w, b: (x, w, b + np.eye(4)[2]), AssertionError, r"\(2,\), at more\[1\] ="),
        (lambda x, w, b: (x, w.T, b), AssertionError, r"for more\[0\] has shape \(4, 3\)"),
        (lambda x, w, b: (x, w), TypeError, "a tuple of 2, expected a tuple of 3"),
        (lambda x, w, b: w, TypeError, "returned ndarray, expected a tuple of 3"),
        (lambda x, w, b: (x, w, None), TypeError, r"for more\[1\], grad_f returned None"),
    ]:
        with pytest.raises(error, match=message):
            check(spoil)
    with pytest.raises(TypeError, match="more has type ndarray"):
        gradcheck(np.add, lambda x, y, g: (g, g), b, more=b)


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


def test_gradcheck_names_the_function_that_returns_no_single_array():
    def loss_and_grad(x, g=None):
        return pylossops.cross_entropy(x, [0], return_grad=True, out_grad=g)

    with pytest.raises(TypeError, match=": f returned a tuple"):
        gradcheck(loss_and_grad, loss_and_grad, [[1, 2]])
    with pytest.raises(TypeError, match="grad_f returned a tuple"):
        gradcheck(lambda x: loss_and_grad(x)[0], loss_and_grad, [[1, 2]])
    with pytest.raises(TypeError, match="grad_f returned None"):
        gradcheck(np.sin, lambda x, g: None, [1])


def test_gradcheck_hands_over_arrays_of_the_library_of_x():
    torch = peer("torch")

    def grad(x, w, out_grad):
        return torch.autograd.grad(x.requires_grad_().sin() * w.requires_grad_(), (x, w), out_grad)

    gradcheck(lambda x, w: x.sin() * w, grad, torch.tensor([0.5, 2]), more=([3.0, 4.0],))
    jax = peer("jax")
    with jax.enable_x64():
        gradcheck(lambda x: x.at[0].set(0), lambda x, g: g.at[0].set(0), jax.numpy.ones(2))
    with pytest.raises(TypeError, match="needs jax_enable_x64"):
        gradcheck(jax.numpy.sin, lambda x, g: g, jax.numpy.ones(2))
