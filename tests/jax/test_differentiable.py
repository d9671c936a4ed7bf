"""`pylossops.jax.differentiable`, for every training loss."""

import pickle

import numpy as np
import pytest

import pylossops
from tests.bridged_losses import PROBLEMS, VARIED, each_problem_of
from tests.jax.checks import assert_right, bound, loss_and_grad
from tests.support import peer, run_python

jax = peer("jax")
differentiable = peer("pylossops.jax").differentiable
jnp = jax.numpy
mse_loss, cross_entropy = map(differentiable, (pylossops.mse_loss, pylossops.cross_entropy))


@each_problem_of(PROBLEMS)
def test_values_under_jit(problem):
    x, function = jnp.asarray(problem.x), bound(problem)
    assert_right(problem, jax.jit(lambda x: loss_and_grad(function, x))(x), x)


@each_problem_of(VARIED[:2])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_dtypes(problem, dtype):
    with jax.enable_x64(dtype == "float64"):
        x = jnp.asarray(problem.x, dtype)
        assert_right(problem, loss_and_grad(bound(problem), x), x)


@each_problem_of(VARIED)
def test_vmap_over_a_later_axis(problem):
    function = bound(problem, reduction="none")
    x = jnp.stack([problem.x, -problem.x], 1)
    losses, grads = jax.jit(jax.vmap(lambda x: loss_and_grad(function, x), 1))(x)
    for i in range(2):
        assert_right(problem, (losses[i], grads[i]), x[:, i], reduction="none")


def test_nested_vmap_over_different_operands():
    x, targets = np.random.default_rng(0).normal(size=(2, 4, 3)).astype("f4")
    pairs = jax.vmap(jax.vmap(jax.value_and_grad(mse_loss), (None, 0)), (0, None))
    losses, grads = pairs(x, targets[:2])
    difference = x[:, None] - targets[:2]
    np.testing.assert_allclose(losses, (difference**2).mean(-1), 1e-6)
    np.testing.assert_allclose(grads, difference * 2 / 3, 1e-6)
    assert pairs(x[:0], targets)[1].shape == (0, 4, 3)
    each = jax.jacrev(lambda x: mse_loss(x, targets[0], reduction="none"))(x[0])
    np.testing.assert_allclose(each, np.diag(2 * (x - targets)[0]), 1e-6)


def test_the_operands_are_not_copied():
    x, labels = jnp.zeros((2, 500, 100)), jnp.zeros((2, 500), int)
    step = jax.jit(jax.vmap(jax.value_and_grad(cross_entropy)))
    assert step.lower(x, labels).compile().memory_analysis().temp_size_in_bytes < x.nbytes / 100


def test_other_derivatives_raise():
    x = jnp.ones(3)
    with pytest.raises(NotImplementedError, match=r"stop_gradient\(target\), or .* kl_div"):
        jax.grad(cross_entropy, 1)(x, x / 3)
    assert jax.grad(lambda x: mse_loss(x, jax.lax.stop_gradient(x - 3)))(x).tolist() == [2, 2, 2]
    for nest in (jax.jacrev, jax.jacfwd):
        with pytest.raises(NotImplementedError, match="no second derivative"):
            nest(jax.grad(mse_loss))(x, x)
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(lambda x: mse_loss(x, jnp.ones(3)), (x,), (x,))


NESTED = pytest.mark.parametrize(
    ("dtype", "reduction", "jit"),
    [("float32", "mean", False), ("float32", "none", True), ("bfloat16", "mean", True)],
)


def summed_mse(reduction):
    """The same function of two items, by either of the bridge's ways to a gradient."""
    scale = 0.5 if reduction == "none" else 1
    return lambda x, t, **more: scale * mse_loss(x, t, reduction=reduction, **more).sum()


@NESTED
def test_a_stopped_inner_gradient(dtype, reduction, jit):
    mse, stop = summed_mse(reduction), jax.lax.stop_gradient
    x, t = jnp.zeros(2, dtype), jnp.array([1.0, 3.0])

    def adversarial(x):
        return mse(x + stop(jax.grad(mse)(x, t)), t)

    def with_the_inner_loss(x):
        loss, grad = jax.value_and_grad(mse)(x, t)
        return loss + mse(x + stop(grad), t)

    def with_a_moving_target(x):
        return mse(x + stop(jax.grad(mse)(x, t + x)), t) + stop(mse(x, 2 * x))

    def gradients(x):
        return [jax.grad(f)(x) for f in (adversarial, with_the_inner_loss, with_a_moving_target)]

    got = (jax.jit(gradients) if jit else gradients)(x)
    assert [each.tolist() for each in got] == [[-2, -6], [-3, -9], [-2, -6]]


@each_problem_of(PROBLEMS[:1] + VARIED[1:])
def test_every_kind_of_loss_takes_a_stopped_inner_gradient(problem):
    function, x = bound(problem), jnp.asarray(problem.x)
    step = jax.grad(lambda x: function(x + 0.125 * jax.lax.stop_gradient(jax.grad(function)(x))))
    want = problem.wanted(problem.x + 0.125 * problem.wanted()[1])[1]
    np.testing.assert_allclose(jax.jit(step)(x), want, 1e-5, 1e-6)


@NESTED
def test_a_derivative_that_is_needed_is_never_taken_for_0(dtype, reduction, jit):
    mse, x = summed_mse(reduction), jnp.zeros(2, dtype)
    wrap = jax.jit if jit else lambda function: function
    grad = jax.grad(mse)
    for outer in (0, 1):
        with pytest.raises(NotImplementedError, match="no second derivative"):
            wrap(jax.grad(lambda x, t: wrap(grad)(x, t).sum(), outer))(x, x)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        wrap(jax.hessian(mse))(x, x)
    with pytest.raises(NotImplementedError, match=r"stop_gradient\(sample_weight\)"):
        wrap(jax.grad(lambda w: jax.value_and_grad(mse)(x, x, sample_weight=w)[0]))(x)
    for function in (mse, grad):
        with pytest.raises((TypeError, NotImplementedError), match=r"forward-mode|no second"):
            wrap(lambda x, f=function: jax.jvp(f, (x, x), (x, x)))(x)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_an_upstream_gradient_of_0_hides_nan(reduction):
    def first_only(x):
        losses = jax.vmap(lambda x: mse_loss(x, [0, 0], reduction=reduction))(x)
        return jnp.where(jnp.array([True, False]), losses, 0).sum()

    grad = jax.jit(jax.grad(first_only))(jnp.array([[1, jnp.nan], [jnp.inf, jnp.nan]]))
    np.testing.assert_array_equal(grad, [[1 if reduction == "mean" else 2, np.nan], [0, 0]])


def test_the_gradient_is_linear_in_an_upstream_gradient_of_0():
    pull_back = jax.vjp(lambda x: mse_loss(x, [1, 3]), jnp.zeros(2))[1]
    assert jax.jacrev(pull_back)(0.0)[0].tolist() == [-1, -3]


@pytest.mark.parametrize("name", ["prediction", "target", "sample_weight"])
def test_a_mask_is_not_dropped(name):
    masked = np.ma.array([1.0, -999.0], mask=[0, 1])
    plain = dict.fromkeys(["prediction", "target", "sample_weight"], jnp.ones((2, 2)))
    for value in (np.ma.stack([masked, masked]), [jnp.ones(2), masked]):
        with pytest.raises(TypeError, match=rf"mse_loss\(\): {name} .*masked array"):
            mse_loss(**plain | {name: value})


def test_host_data_gives_what_the_plain_loss_gives():
    x = np.float32([1, 2, 4])
    for target in (np.array([3, 0, 1], ">f4")[::-1], range(3), np.array([2**32, 0, 1])):
        np.testing.assert_allclose(mse_loss(x, target), pylossops.mse_loss(x, target), 1e-6)
    with pytest.raises(jax.errors.JaxRuntimeError, match="target is 4"):
        cross_entropy([x], np.array([2**32])).block_until_ready()
    assert jax.grad(lambda s: mse_loss([s, 1.0], [0, 0]))(3.0) == 3


def test_pandas_columns():
    pandas = peer("pandas")
    target = pandas.Series([1, None, 3], index=[5, 6, 7], dtype="Int64")
    assert mse_loss(jnp.zeros(3), target, ignore_index=np.nan) == 5
    frame = pandas.DataFrame({"count": target, "flag": [True, False, True]})
    assert mse_loss(jnp.zeros((3, 2)), frame, ignore_index=np.nan, reduction="sum") == 12


def test_errors():
    x = jnp.zeros((2, 3))
    with pytest.raises(jax.errors.JaxRuntimeError, match="target is 3 at position"):
        jax.jit(cross_entropy)(x, jnp.array([0, 3])).block_until_ready()
    assert jnp.isnan(cross_entropy(x, [0, 3], validate=False))
    with pytest.raises(ValueError, match="target has shape"):
        jax.jit(cross_entropy)(x, jnp.zeros(3))
    with pytest.raises(TypeError, match="label_smoothing is traced"):
        jax.jit(cross_entropy)(x, x, label_smoothing=0.1)
    with pytest.raises(TypeError, match="prediction has dtype int32, expected floats"):
        mse_loss([1], [1])
    with pytest.raises(TypeError, match="expected a training loss"):
        differentiable(pylossops.relu)


def test_jax_is_imported_only_on_request_and_missed_helpfully():
    done = run_python(
        """
        import sys, pylossops
        assert "jax" not in sys.modules
        sys.modules["jax"] = None
        import pylossops.jax
        """,
        check=False,
    )
    assert "ModuleNotFoundError: pylossops.jax needs JAX" in done.stderr


def test_calls_outside_jit_are_compiled_once(caplog):
    def step():
        return jax.grad(mse_loss)(jnp.ones(7), jnp.zeros(7), ignore_index=float("nan"))

    with jax.log_compiles():
        step()
        assert "Compiling" in caplog.text
        caplog.clear()
        step()
        assert "Compiling" not in caplog.text


def test_a_gradient_alone_still_checks_the_targets():
    step = jax.jit(jax.grad(lambda x: cross_entropy(x, [0, 3], reduction="none").sum()))
    with pytest.raises(jax.errors.JaxRuntimeError, match="target is 3"):
        step(jnp.zeros((2, 3))).block_until_ready()


def test_ignored_items_have_no_gradient_under_an_infinite_upstream():
    root = jax.grad(lambda x: jnp.sqrt(mse_loss(x, [0, 0], sample_weight=[0, 0])))
    assert root(jnp.ones(2)).tolist() == [0, 0]


def test_it_can_be_pickled():
    assert pickle.loads(pickle.dumps(mse_loss)) is mse_loss


def test_on_several_devices():
    """JAX fixes its number of devices when it starts, so these tests need a new process."""
    run_python(
        """
        import pytest
        raise SystemExit(pytest.main(["-q", "--tb=short", "tests/jax/on_several_devices.py"]))
        """,
        JAX_NUM_CPU_DEVICES="4",
    )
