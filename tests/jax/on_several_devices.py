"""Sharded arrays. test_differentiable.py runs this file in a process that has four CPU devices."""

import functools

import numpy as np
import pytest

import pylossops
from tests.bridged_losses import PROBLEMS, VARIED, each_problem_of
from tests.jax.checks import assert_right, bound, differentiable, jax, jnp, loss_and_grad

P = jax.P
mse_loss = differentiable(pylossops.mse_loss)


def mesh_of(kind, **sizes):
    kinds = (jax.sharding.AxisType[kind],) * len(sizes)
    return jax.make_mesh(tuple(sizes.values()), tuple(sizes), kinds)


def put(array, mesh, *spec):
    return jax.device_put(array, jax.NamedSharding(mesh, P(*spec)))


@pytest.mark.parametrize(
    ("check_vma", "jit", "reduction", "dtype"),
    [
        (True, False, "mean", "float32"),
        (True, True, "mean", "float32"),
        (True, True, "none", "float32"),
        (True, True, "mean", "bfloat16"),
        (False, False, "none", "float16"),
        (False, True, "mean", "float32"),
    ],
)
@pytest.mark.parametrize(
    ("x", "spec", "want"),
    [([0], P(), [-4]), ([0, 0], P("data"), [-1, -3])],
    ids=["replicated", "sharded"],
)
def test_shard_map(x, spec, want, check_vma, jit, reduction, dtype):
    mesh = mesh_of("Auto", data=2)

    @jax.shard_map(mesh=mesh, in_specs=(spec, P("data")), out_specs=P(), check_vma=check_vma)
    def loss(x, t):
        return jax.lax.pmean(mse_loss(x, t, reduction=reduction).sum(), "data")

    step = jax.jit(jax.value_and_grad(loss)) if jit else jax.value_and_grad(loss)
    value, grad = step(jnp.array(x, dtype), jnp.array([1.0, 3.0]))
    assert (value, grad.tolist(), grad.dtype) == (5, want, dtype)


@pytest.mark.parametrize("names", [{"data", "model"}, {"data"}], ids=["all_axes", "one_axis"])
def test_a_gradient_inside_shard_map_and_vmap_where_only_the_weights_vary(names):
    def loss(x, weight):
        each = functools.partial(mse_loss, target=[1, 3], sample_weight=weight, reduction="sum")
        return jax.lax.psum(jax.vmap(each)(x).sum(), "data")

    with jax.set_mesh(mesh := mesh_of("Explicit", data=2, model=2)):
        step = jax.shard_map(jax.grad(loss), out_specs=P(), axis_names=names)
        x = put(np.float32([[0, 0], [2, 2]]), mesh, None, None if "model" in names else "model")
        grad = jax.jit(step)(x, put(np.float32([1, 2, 10, 20]), mesh, "data"))
    assert grad.tolist() == [[-22, -132], [22, -44]]


def test_shards_that_differ_are_not_taken_for_copies():
    mesh = mesh_of("Auto", data=2)
    forgets_pmean = jax.shard_map(mse_loss, mesh=mesh, in_specs=P("data"), out_specs=P())
    with pytest.raises(ValueError, match="require replication"):
        jax.jit(forgets_pmean)(jnp.zeros(2), jnp.array([1.0, 3.0]))


@each_problem_of(PROBLEMS)
def test_every_loss_sums_its_gradient_over_the_shards(problem):
    if problem.options.get("label_smoothing") == 1:  # under which the target has no effect
        problem = problem._replace(options={})
    targets = np.stack([problem.target, np.flip(problem.target)])

    @jax.shard_map(mesh=mesh_of("Auto", data=2), in_specs=(P(), P("data")), out_specs=P())
    def loss(x, target):
        return jax.lax.psum(bound(problem._replace(target=target[0]))(x), "data")

    got = jax.jit(jax.value_and_grad(loss))(jnp.asarray(problem.x), targets)
    shards = [problem._replace(target=each).wanted() for each in targets]
    for each, first, second in zip(got, *shards, strict=True):
        np.testing.assert_allclose(each, first + second, 1e-5, 1e-6)


@pytest.mark.parametrize("kind", ["Explicit", "Auto"])
def test_a_sharded_prediction_outside_shard_map(kind):
    with jax.set_mesh(mesh := mesh_of(kind, data=2)):
        x, t = (put(np.float32(each), mesh, "data") for each in ([0, 0], [1, 3]))
        for step in (jax.value_and_grad(mse_loss), jax.jit(jax.value_and_grad(mse_loss))):
            value, grad = step(x, t)
            assert (value, grad.tolist(), jax.typeof(grad)) == (5, [-1, -3], jax.typeof(x))


@each_problem_of(VARIED)
def test_every_kind_of_loss_under_explicit_axes(problem):
    x = put(jnp.asarray(problem.x), mesh_of("Explicit", data=2), None, "data")
    function = bound(problem, reduction="none")
    got = jax.jit(lambda x: loss_and_grad(function, x))(x)
    assert_right(problem, got, x, reduction="none")
    assert jax.typeof(got[1]) == jax.typeof(x)


@pytest.mark.parametrize("kind", ["Explicit", "Auto"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_vmap_over_a_sharded_axis(kind, dtype):
    with jax.set_mesh(mesh := mesh_of(kind, data=2, model=2)):
        x = put(jnp.zeros((2, 2), dtype), mesh, "data", "model")
        t = put(np.float32([[1, 3], [5, 7]]), mesh, "data")
        grad = jax.jit(jax.grad(lambda x: jax.vmap(mse_loss)(x, t).sum()))(x)
    assert (grad.tolist(), jax.typeof(grad)) == ([[-1, -3], [-5, -7]], jax.typeof(x))
