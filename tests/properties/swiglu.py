"""SwiGLU and its gradients."""

from .draw import Call


def swiglu(draw, _name):
    shape, dtype = draw.shape(), draw.main_dtype()
    y = draw.one_of(None, draw.reals(shape, draw.other_dtype(dtype)))
    return Call("x", {"x": draw.reals(shape, dtype), "y": y})


def swiglu_grad(draw, _name):
    """With `y`, as there is otherwise no second result. test_swiglu.py has the halves."""
    shape, dtype = draw.shape(), draw.main_dtype()
    arguments = {"x": draw.reals(shape, dtype), "y": draw.reals(shape, draw.other_dtype(dtype))}
    arguments["out_grad"] = draw.upstream(shape, dtype)
    return Call("x", arguments)


GENERATORS = {"swiglu": swiglu, "swiglu_grad": swiglu_grad}
