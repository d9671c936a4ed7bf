"""The functions that have two outputs, against JAX's own formulas."""

import numpy as np
import pytest

import pylossops
from tests.jax.checks import differentiable, jax, jnp

LABELS = np.array([[0, -100, 6], [2, 2, 5]])


def plain(x):
    log_p = jax.nn.log_softmax(x / 0.7)
    log_prob = jnp.take_along_axis(log_p, LABELS.clip(0)[..., None], -1)[..., 0]
    return log_prob * (LABELS >= 0), -(jnp.exp(log_p) * log_p).sum(-1) * (LABELS >= 0)


def of_logits(h, w):
    return differentiable(pylossops.token_log_probs)(h @ w.T, LABELS, temperature=0.7)


def of_layer(h, w):
    return differentiable(pylossops.linear_token_log_probs)(h, w, LABELS, temperature=0.7)


@pytest.mark.parametrize("function", [of_logits, of_layer])
@pytest.mark.parametrize("used", [(0, 1), (0,), (1,)], ids=str)
def test_either_output_or_both(function, used):
    def with_gradients(of_outputs):
        def total(h, w):
            outputs = of_outputs(h, w)
            return sum((outputs[i] * jnp.roll(jnp.array([1, -2, 0.5]), i)).sum() for i in used)

        return jax.vmap(jax.value_and_grad(total, (0, 1)), (0, None))

    rng = np.random.default_rng(0)
    h, w = (jnp.array(rng.standard_normal(shape, "f4")) for shape in [(2, 2, 3, 4), (7, 4)])
    want = jax.tree.leaves(with_gradients(lambda h, w: plain(h @ w.T))(h, w))
    for transformed in (with_gradients(function), jax.jit(with_gradients(function))):
        for pair in zip(jax.tree.leaves(transformed(h, w)), want, strict=True):
            np.testing.assert_allclose(*pair, 1e-5, 1e-5)


def test_16_bit_logits_give_float32_outputs():
    function, x = differentiable(pylossops.token_log_probs), jnp.zeros((1, 2), "bfloat16")
    outputs, pull_back = jax.vjp(lambda x: function(x, [1]), x)
    (grad,) = pull_back((jnp.ones(1), jnp.ones(1)))
    assert [each.dtype for each in (*outputs, grad)] == ["float32", "float32", "bfloat16"]
    assert grad.tolist() == [[-0.5, 0.5]]
