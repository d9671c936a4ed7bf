"""Max pooling."""

import numpy as np

from pylossops import reference
from tests.support import FLOATS, INTEGERS, inf, nan

from .draw import Call


def _geometry(draw):
    def sizes(*choices):
        pair = draw.one_of(tuple, list)(draw.choices(choices, k=2))
        return draw.one_of(pair, pair[0])

    return {"kernel_size": sizes(1, 2, 2, 2, 3, 3, 3, 4, 7)} | draw.options(
        strides=[None, sizes(1, 1, 2, 2, 3, 5)],
        pads=[sizes(0, 0, 0, 1, 1, 1, 2)],
        dilation=[sizes(1, 1, 1, 2, 3)],
        ceil_mode=[False, True],
    )


def _shape(draw):
    shape = draw.shape(2, 4) if draw.chance(0.98) else draw.shape()
    if len(shape) < 2 or draw.chance(0.1) or np.prod(shape[:-2]) * max(shape[-2:]) > 30_000:
        return shape
    return (*shape[:-2], *(n + draw.randint(2, 6) for n in shape[-2:]))  # room for a window


def _integers(draw, shape, dtype):
    info = np.iinfo(dtype)
    low, high = draw.one_of(
        (info.min, info.max), (info.min, info.min + 2), (info.max - 2, info.max)
    )
    return np.asarray(draw.rng.integers(low, high, shape, dtype, endpoint=True))


def forward(draw, name):
    shape, dtype = _shape(draw), draw.choice([*FLOATS, *FLOATS, *INTEGERS])
    x = draw.reals(shape, dtype) if dtype in FLOATS else _integers(draw, shape, dtype)
    arguments = {"x": x, **_geometry(draw)}
    arguments |= draw.options(argmax_type=[np.int32, np.int64, np.dtype("i4"), "int32"])
    return Call("x", arguments)


def backward(draw, name):
    shape, dtype, geometry = (
        _shape(draw),
        draw.choice([*FLOATS, *FLOATS, *INTEGERS]),
        _geometry(draw),
    )
    x = draw.rng.random(shape, "f4")
    try:
        _, argmax = reference.max_pool_with_argmax_v2(x, **geometry)
    except ValueError:
        argmax = np.zeros(shape, "i8")
    plane = int(np.prod(shape[-2:]))
    if plane and draw.chance(0.3):
        argmax = np.asarray(draw.rng.integers(0, draw.one_of(1, plane, plane), argmax.shape))
    argmax = draw.sprinkle(argmax, [-1, plane, 2**31 - 1, -(2**31), 2**32], 0.15)
    if dtype in FLOATS:  # eighths, whose sum is exact in any order
        grad = draw.typed(draw.rng.integers(-32, 33, argmax.shape) / 8, dtype, [nan, inf, -inf])
    else:
        grad = _integers(draw, argmax.shape, dtype)
    arguments = {"x": draw.one_of(x, shape), "grad": grad}
    arguments["argmax"] = argmax.astype(draw.one_of("i4", "i8"))
    arguments |= draw.options(validate=[False, True]) | draw.one_of(geometry, geometry, {})
    return Call("grad", arguments, is_exact=True)


GENERATORS = {"max_pool_with_argmax_v2": forward, "max_pool_grad_with_argmax_v2": backward}
