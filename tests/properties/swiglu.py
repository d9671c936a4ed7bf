"""SwiGLU and its gradients."""

import numpy as np

from pylossops import reference

from .draw import Bound, Call


def swiglu(draw, _name):
    shape, dtype = draw.shape(), draw.main_dtype()
    y = draw.one_of(None, draw.reals(shape, draw.other_dtype(dtype)))
    return Call("x", {"x": draw.reals(shape, dtype), "y": y}, lambda _: [Bound()])


def swiglu_grad(draw, _name):
    """With `y`, as there is otherwise no second result. test_swiglu.py has the halves."""
    shape, dtype = draw.shape(), draw.main_dtype()
    arguments = {"x": draw.reals(shape, dtype), "y": draw.reals(shape, draw.other_dtype(dtype))}
    arguments["out_grad"] = draw.upstream(shape, dtype)

    def bounds(a):
        x, y, upstream = (each.astype("f8") for each in (a.x, a.y, a.out_grad))
        gate, info = reference.sigmoid(x), np.finfo(a.compute)
        terms = (gate + abs(reference.silu_grad(x, 1.0) - gate)) * abs(y)
        # out_grad multiplies what may have cancelled, overflowed or been flushed.
        free = np.isinf(upstream) | (terms > info.max)
        return [Bound(8, terms * abs(upstream), free), Bound(free=np.isinf(upstream))]

    return Call("x", arguments, bounds)


GENERATORS = {"swiglu": swiglu, "swiglu_grad": swiglu_grad}
