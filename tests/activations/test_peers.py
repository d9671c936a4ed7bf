"""The activations against the frameworks themselves."""

import functools

import numpy as np
import pytest

from tests.activations.table import OPS, ordinary
from tests.peers import assert_agree, with_gradient
from tests.support import both_precisions, for_each, inf, nan, peer


def short_attributes(op):
    """Paddle keeps attributes, and for selu their product, in float32."""
    return {name: type(v)(np.float16(v)) for name, v in op.attributes().items()}


def forward(library, op, attributes):
    """The library's own function."""
    own = getattr(op.row, library.__name__) or op.row.name
    if callable(own):
        function = functools.partial(own, library)
    else:
        function = getattr(library.nn.functional, own, None) or getattr(library, own)
    return lambda x: function(x, *attributes.values())


@functools.cache
def first_order(name, op, dtype):
    library = peer(name)
    x = ordinary(op, dtype, 200)
    function = forward(library, op, short_attributes(op))
    return with_gradient(library, function, op.operands(x)[1], x)


@both_precisions
@pytest.mark.parametrize("name", ["torch", "paddle"])
def test_values_and_gradients(ops, dtype, name):
    peer(name)

    def check(op):
        x, attributes = ordinary(op, dtype, 200), short_attributes(op)
        (y,) = op.at_order(0)(ops, x, **attributes)
        (grad,) = op(ops, y if op.arrays[0] == "y" else x, op.operands(x)[1], **attributes)
        assert_agree((y, grad), first_order(name, op, dtype), least=1)

    for_each([op for op in OPS if op.order == 1], check)


@both_precisions
def test_higher_orders_are_pytorchs_autograd(ops, dtype):
    torch = peer("torch")

    leaf = functools.partial(torch.tensor, requires_grad=True)

    def backward(outputs, inputs, upstream):
        return torch.autograd.grad(outputs, inputs, upstream, create_graph=True)

    def check(op):
        x = ordinary(op, dtype, 200)
        main, *upstream = op.operands(x)
        ours = op(ops, main, *upstream, **op.attributes("f4"))
        # A piecewise-linear double gradient takes no grad_out, as it does not depend on one.
        d, v, *rest = (leaf(a) for a in [*upstream[: op.results == 1], *upstream])
        saved = leaf(main)
        if op.arrays[0] == "y" and op.results > 1:  # the node that PyTorch's own backward calls
            first = getattr(torch.ops.aten, f"{op.row.name}_backward")(d, saved)
        else:
            first = backward(forward(torch, op, op.attributes("f4"))(saved), saved, d)
        theirs = backward(first, [saved, d][-op.results :], v)
        if op.order == 3:
            theirs = backward(theirs, [saved, d, v], rest)
        assert_agree(ours, [each.detach().numpy() for each in theirs], least=1)

    for_each([op for op in OPS if op.order > 1], check)


@pytest.mark.parametrize("name", ["tanh", "sigmoid"])
def test_the_first_result_reaches_x_through_the_gradient(ops, name):
    torch = peer("torch")
    x, d, v = np.random.default_rng(4).normal(size=(3, 50))
    tensor = torch.tensor(x, requires_grad=True)
    y = getattr(torch, name)(tensor)
    (first,) = torch.autograd.grad(y, tensor, torch.tensor(d), create_graph=True)
    (theirs,) = torch.autograd.grad(first, tensor, torch.tensor(v))
    y = getattr(ops, name)(x)
    for_y, _ = getattr(ops, f"{name}_double_grad")(y, d, v)
    assert_agree([getattr(ops, f"{name}_grad")(y, for_y)], [theirs.numpy()], least=1)


# The table in docs/migrating.md: the op, x, and what we, Paddle and PyTorch give in float32.
DIFFERENCES = [
    ("leaky_relu_grad", 0, 0.01, 1, 0.01),
    ("hardshrink", 0.5, 0, 0.5, 0),
    ("hardshrink_grad", 0.5, 0, 1, 0),
    ("relu", nan, nan, 0, nan),
    ("relu_grad", nan, 0, 0, 1),
    ("silu", -inf, 0, nan, nan),
    ("gelu", -inf, 0, nan, nan),
    ("gelu_grad", inf, 1, nan, nan),
    ("softshrink", inf, inf, nan, inf),
    ("silu_grad", -100, 0, nan, 0),
    ("sinh", 89, 2.245e38, 2.245e38, inf),
    ("asinh_grad", 1e30, 1e-30, nan, 0),
    ("tanh_shrink", 1e-4, 3.333e-13, 0, 0),
    ("softplus", -20, 2.061e-9, 0, 2.061e-9),
    ("elu_grad", -20, 2.061e-9, 0, 2.061e-9),
]


def test_the_documented_differences(ops):
    libraries = peer("paddle"), peer("torch")

    def check(case):
        name, point, *wanted = case
        op = next(op for op in OPS if op.name == name)
        x, ones = np.full(64, point, "f4"), np.ones(64, "f4")  # long enough for vector code
        (ours,) = op(ops, op.main_operand(x), *[ones] * op.order)
        functions = {each: forward(each, op, op.attributes("f4")) for each in libraries}
        theirs = [with_gradient(each, f, ones, x)[op.order] for each, f in functions.items()]
        np.testing.assert_allclose([a[0] for a in (ours, *theirs)], wanted, 1e-3, atol=1e-35)

    for_each(DIFFERENCES, check)
