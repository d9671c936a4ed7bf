"""The training losses over rows."""

import numpy as np

from tests.support import REDUCTIONS, inf, nan
from tools.accuracy.hard_rows import DICE, ENTROPY, FOCAL, JS, KL, NLL
from tools.pointwise.domains import BINARY

from . import pointwise
from .draw import Call
from .softmax_loss import (
    BOTH,
    IGNORED,
    draw_class_weights,
    draw_distributions,
    draw_labels,
    draw_logits,
)


def _choices(draw, *valid):
    return [*valid, *valid, *[draw.one_of(-1.0, inf, nan)] * draw.chance(0.2)]


def _shared_keywords(draw):
    return draw.options(reduction=REDUCTIONS, return_grad=[True, True, True, False], validate=BOTH)


def _call(draw, name, arguments):
    """Adds the weights of the items. The logits are the first argument."""
    main = next(iter(arguments))
    x, reduction = arguments[main], arguments.get("reduction", "mean")
    axis = arguments.get("axis", None if name == DICE else -1)
    axes = np.ravel(tuple(range(1, x.ndim)) or 0 if axis is None else axis)
    items = tuple(n for i, n in enumerate(x.shape) if i not in axes and i - x.ndim not in axes)
    # Weights of both signs would cancel in a mean's denominator.
    arguments["sample_weight"] = pointwise.draw_weights(draw, items, x.dtype, reduction != "mean")
    if arguments.get("return_grad") and draw.chance(0.5):
        arguments["out_grad"] = draw.upstream(items if reduction == "none" else (), x.dtype)
    return Call(main, arguments)


def _class_arguments(draw, x, axis):
    options = _shared_keywords(draw) | draw.options(ignore_index=IGNORED)
    labels = draw_labels(draw, x, axis, options.get("ignore_index", -100))
    weight = draw_class_weights(draw, x, axis, options.get("reduction", "mean"))
    return {"target": labels, "weight": weight, "axis": axis} | options


def cross_entropy(draw, name, axis=None):
    x, axis = draw_logits(draw, axis)
    arguments = {"logits": x} | _class_arguments(draw, x, axis)
    arguments |= draw.options(
        label_smoothing=[0, 0.0, 0.1, 1, draw.random(), draw.uniform(-0.1, 1.1)]
    )
    if draw.chance(0.3):
        arguments["target"] = draw_distributions(draw, x, axis)
    if draw.chance(0.4):
        arguments |= draw.options(
            softcap=_choices(draw, None, 30, draw.uniform(0.1, 5)),
            z_loss=_choices(draw, 0, 1e-4, draw.random()),
        )
    if name == "cross_entropy" and draw.chance(0.2):  # a sharded call has none
        arguments["return_hess"] = True
    return _call(draw, "cross_entropy", arguments)


def nll_loss(draw, name):
    x, axis = draw_logits(draw)
    return _call(draw, name, {"log_probs": x} | _class_arguments(draw, x, axis))


def focal(draw, name):
    x, axis = draw_logits(draw)
    options = draw.options(gamma=_choices(draw, 0, 2, 0.5, draw.uniform(0, 6)))
    return _call(draw, name, {"logits": x} | _class_arguments(draw, x, axis) | options)


def tempered(draw, name):
    x, axis = draw_logits(draw)
    arguments = {"logits": x}
    if name != ENTROPY:
        arguments["teacher_logits"] = (
            x.copy() if draw.chance(0.1) else draw.reals(x.shape, draw.other_dtype(x.dtype))
        )
    if name == KL:
        arguments |= draw.options(reverse=[False, True, True])
    if name == JS:
        arguments |= draw.options(beta=_choices(draw, 0.5, 1e-6, 1 - 1e-6, draw.random(), 0.1))
    arguments |= {"axis": axis} | _shared_keywords(draw)
    arguments |= draw.options(temperature=_choices(draw, 1, 2.0, draw.uniform(0.05, 10)))
    return _call(draw, name, arguments)


def tokens(draw, name):
    x, axis = draw_logits(draw)
    options = draw.options(
        temperature=_choices(draw, 1, 2.0, draw.uniform(0.05, 10)), ignore_index=IGNORED,
        softcap=_choices(draw, None, None, 30, draw.uniform(0.1, 5)), validate=BOTH,
    )  # fmt: skip
    labels = draw_labels(draw, x, axis, options.get("ignore_index", -100))
    arguments = {"logits": x, "target": labels, "axis": axis} | options
    rows = tuple(n for i, n in enumerate(x.shape) if axis not in (i, i - x.ndim))
    for key in ("log_prob_grad", "entropy_grad") * name.endswith("_grad"):
        arguments[key] = draw.upstream(rows, x.dtype) if draw.chance(0.8) else None
    return Call("logits", arguments)


def dice_loss(draw, name):
    x, axis = draw_logits(draw)
    several = draw.sample(range(x.ndim), draw.randint(min(x.ndim, 1), x.ndim))
    options = _shared_keywords(draw) | draw.options(
        smooth=_choices(draw, 0, 1e-5, draw.uniform(0, 3)),
        ignore_index=pointwise.IGNORED,
        axis=[None, axis, tuple(several), tuple(each - x.ndim for each in several)],
    )
    ignore_index = options.get("ignore_index", -100)
    target = pointwise.draw_targets(draw, BINARY, x.shape, x.dtype, ignore_index, 0.12)
    return _call(draw, name, {"logits": x, "target": target} | options)


GENERATORS = {
    "cross_entropy": cross_entropy,
    NLL: nll_loss,
    FOCAL: focal,
    KL: tempered,
    JS: tempered,
    ENTROPY: tempered,
    "token_log_probs": tokens,
    "token_log_probs_grad": tokens,
    DICE: dice_loss,
}
