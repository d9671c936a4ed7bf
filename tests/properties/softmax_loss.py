"""Softmax and its losses."""

import numpy as np

from pylossops import reference
from tests.activations.table import cast
from tests.rows.checks import REDUCTIONS, bound, loss_bound, total
from tests.support import FLOATS, nan

from .draw import Bound, Call, overflows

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


def _size(array):
    return None if array is None else abs(array.astype("f8"))


def _spread(x, a):
    return x.astype(a.compute)


def infinite(upstream, want):
    """Infinity times a slope that was flushed to 0, or that cancelled, is anything but finite."""
    return ~np.isfinite(want) & np.isinf(0 if upstream is None else upstream)


def forward(draw, name):
    x, axis = draw_logits(draw)
    return Call("x", {"x": x, "axis": axis}, lambda a: [Bound(bound(_spread(a.x, a), a.axis))])


def backward(draw, name):
    x, axis = draw_logits(draw)
    y = saved(draw, getattr(reference, name.removesuffix("_grad")), x, axis)

    def bounds(a):
        y, g = a.y.astype("f8"), np.broadcast_to(_size(a.out_grad), a.y.shape)
        if name == "softmax_grad":
            terms = y * (g + total(g * y, axis))
        else:
            terms = g + np.exp(y) * total(g, axis)
        return [Bound(8, terms, infinite(total(g, axis), a.want[0]), terms=y.shape[axis])]

    return Call("y", {"y": y, "out_grad": draw.upstream(x.shape, y.dtype), "axis": axis}, bounds)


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

    def bounds(a):
        ulps = bound(_spread(a.logits, a), axis) if a.use_softmax else 8
        if not a.soft_label:
            return [Bound(ulps), Bound(ulps)]
        _, terms = a.reference(label=_size(a.label))
        return [Bound(ulps), Bound(ulps, terms, terms=x.shape[axis])]

    return Call("logits", arguments | {"logits": x}, bounds)


def paddle_grad(draw, name):
    x, axis, arguments = _paddle_arguments(draw)
    arguments["softmax"] = saved(draw, reference.softmax, x, axis)
    arguments["loss_grad"] = draw.upstream(_rows(x, axis, keep=True), x.dtype)

    def bounds(a):
        terms, free = 0, infinite(a.loss_grad, a.want[0])
        if not a.use_softmax:  # the quotient may overflow before it is multiplied
            free |= abs(a.reference(loss_grad=1.0)) > np.finfo(a.compute).max
        elif a.soft_label:
            terms = _size(a.loss_grad) * (total(_size(a.label), axis) * a.softmax + _size(a.label))
        return [Bound(8, terms, free)]

    return Call("softmax", arguments, bounds)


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


def _loss_bound(a, x, axis, sizes):
    """`sizes` are the changes that make every term positive."""
    reduced = a.reduction != "none"
    count = x.size if reduced else x.shape[axis]
    ulps = loss_bound(_spread(x, a), axis, a.reduction)
    rows = a.reference(**sizes, reduction="none")
    free = reduced and overflows(rows, np.isfinite(rows), a.compute).any()
    return Bound(ulps, a.reference(**sizes), free, count, reduced=reduced)


def onnx_loss(draw, name):
    x, arguments = _onnx_arguments(draw)

    def bounds(a):
        sizes = {"weights": _size(a.weights), "return_log_prob": False}
        both = [_loss_bound(a, a.scores, 1, sizes), Bound(bound(_spread(a.scores, a), 1))]
        return both[: 1 + a.return_log_prob]

    return Call("scores", arguments | {"scores": x} | draw.options(return_log_prob=BOTH), bounds)


def _out_grad(draw, x, axis, arguments):
    each_row = arguments.get("reduction") == "none"
    return draw.upstream(_rows(x, axis, keep=False) if each_row else (), x.dtype)


def onnx_grad(draw, name):
    x, arguments = _onnx_arguments(draw)
    arguments["log_prob"] = saved(draw, reference.log_softmax, x, 1)
    arguments["out_grad"] = _out_grad(draw, x, 1, arguments)
    return Call("log_prob", arguments, lambda a: [Bound(free=_infinite_rows(a, 1))])


def _infinite_rows(a, axis):
    if a.out_grad is None or a.reduction != "none":
        return infinite(a.out_grad, a.want[-1])
    rows = np.broadcast_to(a.out_grad, np.delete(a.want[-1].shape, axis))
    return infinite(np.expand_dims(rows, axis), a.want[-1])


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
