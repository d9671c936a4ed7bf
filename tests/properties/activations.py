"""The activations and their gradients of every order, from the table in tests/activations/."""

import numpy as np

import pylossops
from tests.activations.table import OPS
from tests.support import FLOATS, cast, inf, nan

from .draw import Call


def activation(draw, name):
    op = draw.choice([op for op in OPS if op.name == getattr(pylossops, name).__name__])
    shape, dtype = draw.shape(), draw.main_dtype()
    marks = [sign * mark for mark in op.attributes().values() for sign in (1, -1)]
    main = draw.reals(shape, dtype, marks)
    if op.arrays[0] == "y" and dtype in FLOATS:
        main = draw.sprinkle(op.main_operand(main), [0, 1, nan, -2.5])
    elif op.row.domain != (-inf, inf) and dtype in FLOATS and draw.chance(0.7):
        low, high = op.row.domain
        wide = cast(main, "f8")
        main = cast(low + abs(wide) if high == inf else np.tanh(wide), dtype)
    arguments = {op.arrays[0]: main, **op.given}
    for each in op.arrays[1:]:
        absent = each.endswith("_grad_grad") and draw.chance(0.25)
        arguments[each] = None if absent else draw.upstream(shape, dtype)
    if op.name == "elu_grad":
        arguments["y"] = draw.one_of(None, draw.reals(shape, dtype))
        if draw.chance(0.9):
            arguments["out_grad"] = np.broadcast_to(arguments["out_grad"], shape)
    numbers = [key for key, value in op.attributes().items() if not isinstance(value, bool)]
    if numbers and draw.chance(0.3):
        arguments[draw.choice(numbers)] = draw.one_of(draw.uniform(-3, 3), draw.randint(-2, 2), nan)
    return Call(op.arrays[0], arguments)


_FUNCTIONS = {getattr(pylossops, op.name) for op in OPS}
GENERATORS = {
    name: activation for name in pylossops.__all__ if getattr(pylossops, name) in _FUNCTIONS
}
