"""The rows for the activations: each line of the table, forward and back, in each size and type."""

import functools
from functools import partial
from typing import Any

import numpy as np

import pylossops

from .activation_data import Data, op_name, our_call
from .activation_table import ACTIVATIONS, Activation
from .floor import floors
from .harness import Case, Contest, Work

DTYPES, POWERS = ("float32", "float64"), (20, 24)
TARGET = 1
HIGHER_TARGETS = {("cos_grad", "float32", 20): 2, ("silu_grad", "float32", 20): 1.3}
# Paddle's elu_grad takes it from y, and so loses the tail.
READ_A_SAVED_EXPONENTIAL = {
    "logsigmoid_grad": ("PyTorch", "PyTorch compiled"),
    "elu_grad": ("Paddle",),
}
MEAN_TARGETS = {False: 1.5, True: 2}  # of the geometric mean, by whether it is over gradients


@functools.lru_cache(maxsize=1)
def shared(dtype: str, size: int) -> tuple[Data, Any, list[dict[str, Work]]]:
    """The inputs, the array for `out=`, and the floors of a forward op and of a gradient."""
    data = Data(lambda seed: np.random.default_rng(seed).standard_normal(size).astype(dtype))
    x, out = data.array(ACTIVATIONS[0], "x"), np.zeros_like(data.upstream)
    return data, out, [floors(out, x), floors(out, x, data.upstream)]


def contest(activation: Activation, is_gradient: bool, dtype: str, size: int) -> Contest:
    data, out, both_floors = shared(dtype, size)

    def peers() -> dict[str, Work]:
        from .peers.activations import activation_peers

        return activation_peers(activation, is_gradient, data)

    ours = our_call(activation, is_gradient, data)
    tolerance = 1e-4 if dtype == "float32" else 1e-6  # some peers keep attributes in float32
    return Contest(ours, peers, partial(ours, out=out), both_floors[is_gradient], tolerance, 1)


def call_overhead(name: str, inputs: int) -> Contest:
    x, out = np.linspace(-4, 4, 64, dtype="f4"), np.empty(64, "f4")
    ours = partial(getattr(pylossops, name), *[x] * inputs)
    yardstick: dict[str, Work] = {"`numpy.add`": partial(np.add, x, x)}
    return Contest(ours, yardstick.copy, partial(ours, out=out), tolerance=None)


def case(activation: Activation, is_gradient: bool, dtype: str, power: int) -> Case:
    op = op_name(activation, is_gradient)
    labels = {"activation": activation.name, "gradient": is_gradient, "dtype": dtype}
    return Case(
        f"{op}, 2^{power}, {dtype}",
        HIGHER_TARGETS.get((op, dtype, power), TARGET),
        partial(contest, activation, is_gradient, dtype, 2**power),
        labels=labels | {"elements": 2**power},
        helped=READ_A_SAVED_EXPONENTIAL.get(op, ()),
    )


BATCHES = [
    [
        Case(f"{name}, 64", 0.5, partial(call_overhead, name, inputs))
        for name, inputs in (("relu", 1), ("tanh", 1), ("gelu", 1), ("softplus_grad", 2))
    ],
    *(
        [case(activation, is_gradient, dtype, power) for activation in ACTIVATIONS]
        for power in POWERS
        for dtype in DTYPES
        for is_gradient in (False, True)
    ),
]
