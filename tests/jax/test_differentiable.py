"""`pylossops.jax.differentiable`, for every training loss."""

import pickle

import numpy as np
import pytest

import pylossops
from tests.bridged_losses import PROBLEMS, VARIED, for_each
from tests.support import peer, run_python

jax = peer("jax")
differentiable = peer("pylossops.jax").differentiable
jnp = jax.numpy
mse_loss, cross_entropy = map(differentiable, (pylossops.mse_loss, pylossops.cross_entropy))


def bound(problem, **options):
    function = differentiable(problem.loss)
    return lambda x: function(x, problem.target, **problem.arrays, **problem.options | options)


def loss_and_grad(function, x):
    loss, pull_back = jax.vjp(function, x)
    return loss, pull_back(upstream_for(loss))[0]


def upstream_for(loss):
    return (np.arange(loss.size) % 7 - 2.5).reshape(loss.shape).astype(loss.dtype)


def assert_right(problem, got, x, **options):
    want = problem.wanted(np.asarray(x), out_grad=upstream_for(got[0]), **options)
    tolerance = float(jnp.finfo(x.dtype).eps) * (20 if x.itemsize > 2 else 1)
    for each, wanted in zip(got, want, strict=True):
        np.testing.assert_allclose(np.float64(each), wanted, tolerance, tolerance, strict=True)
    assert (got[0].dtype, got[1].dtype) == (jnp.promote_types(x.dtype, "float32"), x.dtype)


@for_each(PROBLEMS)
def test_values_under_jit(problem):
    x, function = jnp.asarray(problem.x), bound(problem)
    assert_right(problem, jax.jit(lambda x: loss_and_grad(function, x))(x), x)


@for_each(VARIED[:2])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_dtypes(problem, dtype):
    with jax.enable_x64(dtype == "float64"):
        x = jnp.asarray(problem.x, dtype)
        assert_right(problem, loss_and_grad(bound(problem), x), x)


@for_each(VARIED)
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
    with pytest.raises(NotImplementedError, match=r"stop_gradient\(target\)"):
        jax.grad(mse_loss, 1)(x, x)
    assert jax.grad(lambda x: mse_loss(x, jax.lax.stop_gradient(x - 3)))(x).tolist() == [2, 2, 2]
    for nest in (jax.jacrev, jax.jacfwd):
        with pytest.raises(NotImplementedError, match="no second derivative"):
            nest(jax.grad(mse_loss))(x, x)
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(lambda x: mse_loss(x, jnp.ones(3)), (x,), (x,))


def test_errors():
    x = jnp.zeros((2, 3))
    with pytest.raises(jax.errors.JaxRuntimeError, match="target is 3 at position"):
        jax.jit(cross_entropy)(x, jnp.array([0, 3])).block_until_ready()
    assert jnp.isnan(cross_entropy(x, [0, 3], validate=False))
    with pytest.raises(ValueError, match="target has shape"):
        jax.jit(cross_entropy)(x, jnp.zeros(3))
    with pytest.raises(TypeError, match="label_smoothing is traced"):
        jax.jit(cross_entropy)(x, x, label_smoothing=0.1)
    with pytest.raises(TypeError, match="prediction is not of floats"):
        mse_loss([1], [1])
    with pytest.raises(TypeError, match="expected a training loss"):
        differentiable(pylossops.linear_cross_entropy)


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
