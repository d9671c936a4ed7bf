"""SwiGLU and its gradients."""

import numpy as np

from pylossops import reference

from .draw import Bound, Call


def _underflows(x, compute):
    """silu(x) may be flushed before an ordinary multiplication makes it large again."""
    return abs(reference.silu(x)) < 1e3 * np.finfo(compute).tiny


def swiglu(draw, _name):
    shape, dtype = draw.shape(), draw.main_dtype()
    y = draw.one_of(None, draw.reals(shape, draw.other_dtype(dtype)))

    def bounds(a):
        x = a.x if a.y is not None else np.split(a.x, 2, axis=-1)[0]
        return [Bound(free=_underflows(x, a.compute))]

    return Call("x", {"x": draw.reals(shape, dtype), "y": y}, bounds)


def swiglu_grad(draw, _name):
    """With `y`, as there is otherwise no second result. test_swiglu.py has the halves."""
    shape, dtype = draw.shape(), draw.main_dtype()
    arguments = {"x": draw.reals(shape, dtype), "y": draw.reals(shape, draw.other_dtype(dtype))}
    arguments["out_grad"] = draw.upstream(shape, dtype)

    def bounds(a):
        gate, free = reference.sigmoid(a.x), _underflows(a.x, a.compute)
        terms = gate + abs(reference.silu_grad(a.x, 1.0) - gate)
        factor = abs(a.y.astype("f8") * a.out_grad)  # infinite times a cancelled slope is anything
        return [Bound(8, terms * factor, free | np.isinf(factor)), Bound(free=free)]

    return Call("x", arguments, bounds)


GENERATORS = {"swiglu": swiglu, "swiglu_grad": swiglu_grad}
