"""What the JAX tests share."""

import numpy as np

from tests.support import peer

jax = peer("jax")
differentiable = peer("pylossops.jax").differentiable
jnp = jax.numpy


def bound(problem, **options):
    function, target = differentiable(problem.loss), problem.with_target(problem.target)
    return lambda x: function(x, **target, **problem.arrays, **problem.options | options)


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
