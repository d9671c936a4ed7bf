"""The gradients for a linear layer, a teacher and a regression's target."""

import numpy as np
import pytest

import pylossops
from pylossops._declarations import DECLARED
from pylossops._interop.products import NumPyLibrary
from tests.bridged_losses import LINEAR, SEVERAL, each_problem_of
from tests.jax.checks import differentiable, jax, jnp, upstream_for


def of_arrays(problem, wrt, **options):
    """The loss as a function of a dictionary of those arrays, and that dictionary."""
    function, arrays = differentiable(problem.loss), problem.named_arrays()
    options = problem.options | options
    return lambda given: function(**arrays | given, **options), {
        n: jnp.array(arrays[n]) for n in wrt
    }


@each_problem_of(SEVERAL)
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_all_arrays_and_the_last_alone(problem, reduction):
    every = DECLARED[problem.name].differentiates
    for wrt in (every, every[-1:]):
        with jax.enable_x64():
            function, arrays = of_arrays(problem, wrt, reduction=reduction)
            loss, pull_back = jax.vjp(function, arrays)
            (got,) = pull_back(upstream_for(loss))
        want = problem.loss(**problem.named_arrays(), **problem.options, reduction=reduction)
        np.testing.assert_allclose(loss, want, 1e-14)
        for name in wrt:
            want = problem.slope(name, upstream_for(loss), reduction=reduction)
            np.testing.assert_allclose(got[name], want, atol=1e-7)


def test_the_linear_loss_under_vmap_and_in_16_bits():
    function, arrays = of_arrays(LINEAR, ["hidden", "linear_weight"])
    want = jax.grad(function)(arrays)
    batch = jax.tree.map(lambda each: jnp.stack([-each, each]).astype("bfloat16"), arrays)
    for name, got in jax.jit(jax.vmap(jax.grad(function)))(batch).items():
        assert got.dtype == "bfloat16"
        np.testing.assert_allclose(np.float32(got[1]), want[name], atol=0.005)


def test_a_frozen_layer_saves_a_product(monkeypatch):
    taken, product = [], NumPyLibrary.product
    monkeypatch.setattr(
        NumPyLibrary, "product", lambda *a, **k: taken.append(1) or product(*a, **k)
    )
    function, arrays = of_arrays(LINEAR, ["hidden"], chunk_size=None)
    jax.block_until_ready(jax.jit(jax.value_and_grad(function))(arrays))
    assert len(taken) == 2


def test_a_wider_targets_gradient_is_not_rounded_to_the_predictions_dtype():
    x, target = jnp.ones(4, "float16"), jnp.full(4, 1 + 3 * 2.0**-23)
    assert jax.grad(differentiable(pylossops.mse_loss), 1)(x, target).tolist() == [3 * 2.0**-24] * 4


def test_a_narrower_teachers_gradient_is_computed_in_the_students_dtype():
    with jax.enable_x64():
        x, teacher = jnp.array([1e9, 1e9 + 1]), jnp.zeros(2, "float32")
        grad = jax.grad(differentiable(pylossops.kl_div_with_logits), 1)(x, teacher)
    assert grad.tolist() == [0.25, -0.25]


def test_a_layer_of_tiny_numbers_is_not_taken_for_weights():
    loss = differentiable(LINEAR.loss)(jnp.ones((1, 2)), np.full((3, 2), 1e-40), [0])
    assert loss == pytest.approx(np.log(3))
