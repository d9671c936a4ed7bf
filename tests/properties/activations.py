"""The activations and their gradients of every order, from the table in tests/activations/."""

import numpy as np

import pylossops
from pylossops import reference
from tests.activations.table import OPS, cast
from tests.support import FLOATS, inf, nan

from .draw import Bound, Call


def _plain_product_overflows(op, main, upstream, attributes, compute):
    """The slope may leave the compute type before an upstream gradient multiplies it."""
    if op.order == 0 or op.row.piecewise_linear:
        return [False] * op.results
    info = np.finfo(compute)
    infinite = np.any(np.isinf(np.broadcast_arrays(main, *upstream)[1:]), axis=0)
    if op.order > 1:
        return [infinite] * op.results
    (slope,) = op(reference, main, np.ones(main.shape), **attributes)
    return [((abs(slope) > info.max) & np.isfinite(main)) | (infinite & (abs(slope) < info.tiny))]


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

    def bounds(a):
        attributes = {key: getattr(a, key) for key in op.attributes()}
        main, *upstream = (0.0 if getattr(a, key) is None else getattr(a, key) for key in op.arrays)
        main = main.astype("f8")
        extra, terms = op.row.extra_ulps, op.row.terms.get(op.order)
        ulps = 8 + (extra(main, **attributes) if extra else 0)
        scales = terms(op, main, *upstream, **attributes) if terms else [0] * op.results
        free = _plain_product_overflows(op, main, upstream, attributes, a.compute)
        if op.name == "selu_grad":  # it is 0 at the rounded limit, and infinity times that is NaN
            scale, alpha = (a.compute.type(vars(a)[name]) for name in ("scale", "alpha"))
            free = [free[0] | (np.isinf(upstream[0]) & (main == -scale * alpha))]
        return [Bound(ulps, *each) for each in zip(scales, free, strict=True)]

    return Call(op.arrays[0], arguments, bounds)


_FUNCTIONS = {getattr(pylossops, op.name) for op in OPS}
GENERATORS = {
    name: activation for name in pylossops.__all__ if getattr(pylossops, name) in _FUNCTIONS
}
