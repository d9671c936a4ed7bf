"""Softmax and its losses."""

import numpy as np

from pylossops import reference
from tests.support import FLOATS, REDUCTIONS, cast, nan

from .draw import Call

IGNORED = [-100, -1, 0, 1, 255, None]
BOTH = [False, True]


def draw_logits(draw, axis=None):
    """With the class axis, which now and then is not one of theirs."""
    shape = draw.shape(least_axes=draw.chance(0.98) + (axis == 1 and draw.chance(0.98)))
    if axis is None:
        axis = draw.one_of(-1, draw.randint(-len(shape), max(len(shape) - 1, 0)))
    return draw.reals(shape, draw.main_dtype()), axis


def _classes(x, axis):
    return x.shape[axis] if -x.ndim <= axis < x.ndim else 0


def _rows(x, axis, keep):
    return (*x.shape[:axis], *[1] * keep, *x.shape[axis:][1:])


def saved(draw, forward, x, axis):
    """What the forward op would have given."""
    if not _classes(x, axis):
        return x
    return cast(forward(x, axis), x.dtype if x.dtype in FLOATS else "f8")


def draw_labels(draw, x, axis, ignore_index):
    return draw.labels(_rows(x, axis, draw.chance(0.3)), _classes(x, axis), ignore_index)


def draw_distributions(draw, x, axis):
    q = draw.rng.random(x.shape) ** draw.one_of(1, 8)
    q = q * (draw.rng.random(x.shape) < draw.one_of(1, 1, 0.5, 0.05))
    if _classes(x, axis):
        q = np.nan_to_num(q / q.sum(axis, keepdims=True))
    dtype = x.dtype if x.dtype in FLOATS and draw.chance(0.7) else draw.choice(FLOATS)
    return draw.sprinkle(cast(q, dtype), [1, 2.5, -0.25, nan], 0.12)


def forward(draw, name):
    x, axis = draw_logits(draw)
    return Call("x", {"x": x, "axis": axis})


def backward(draw, name):
    x, axis = draw_logits(draw)
    y = saved(draw, getattr(reference, name.removesuffix("_grad")), x, axis)
    return Call("y", {"y": y, "out_grad": draw.upstream(x.shape, y.dtype), "axis": axis})


def _paddle_arguments(draw):
    x, axis = draw_logits(draw)
    arguments = {"axis": axis} | draw.options(
        soft_label=BOTH,
        use_softmax=BOTH,
        numeric_stable_mode=BOTH,
        ignore_index=IGNORED,
        validate=BOTH,
    )
    if arguments.get("soft_label"):
        return x, axis, arguments | {"label": draw_distributions(draw, x, axis)}
    label = draw_labels(draw, x, axis, arguments.get("ignore_index", -100))
    return x, axis, arguments | {"label": label}


def paddle_loss(draw, name):
    x, axis, arguments = _paddle_arguments(draw)
    if not arguments.get("use_softmax", True):
        x = saved(draw, reference.softmax, x, axis)
    return Call("logits", arguments | {"logits": x})


def paddle_grad(draw, name):
    x, axis, arguments = _paddle_arguments(draw)
    arguments["softmax"] = saved(draw, reference.softmax, x, axis)
    arguments["loss_grad"] = draw.upstream(_rows(x, axis, keep=True), x.dtype)
    return Call("softmax", arguments)


def draw_class_weights(draw, x, axis, reduction):
    """Positive in a mean, whose denominator would otherwise cancel."""
    weights = draw.weights((_classes(x, axis),), x.dtype, signed=reduction != "mean")
    return weights if draw.chance(0.5) else None


def _onnx_arguments(draw):
    x, _ = draw_logits(draw, axis=1)
    arguments = draw.options(reduction=REDUCTIONS, ignore_index=IGNORED, validate=BOTH)
    arguments["labels"] = draw_labels(draw, x, 1, arguments.get("ignore_index"))
    arguments["weights"] = draw_class_weights(draw, x, 1, arguments.get("reduction", "mean"))
    return x, arguments


def onnx_loss(draw, name):
    x, arguments = _onnx_arguments(draw)
    return Call("scores", arguments | {"scores": x} | draw.options(return_log_prob=BOTH))


def _out_grad(draw, x, axis, arguments):
    each_row = arguments.get("reduction") == "none"
    return draw.upstream(_rows(x, axis, keep=False) if each_row else (), x.dtype)


def onnx_grad(draw, name):
    x, arguments = _onnx_arguments(draw)
    arguments["log_prob"] = saved(draw, reference.log_softmax, x, 1)
    arguments["out_grad"] = _out_grad(draw, x, 1, arguments)
    return Call("log_prob", arguments)


GENERATORS = {
    "softmax": forward,
    "log_softmax": forward,
    "softmax_grad": backward,
    "log_softmax_grad": backward,
    "cross_entropy_with_softmax": paddle_loss,
    "cross_entropy_with_softmax_grad": paddle_grad,
    "softmax_cross_entropy_loss": onnx_loss,
    "softmax_cross_entropy_loss_grad": onnx_grad,
}
