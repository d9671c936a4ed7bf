"""The training losses over rows."""

import numpy as np

from tests.rows.checks import REDUCTIONS
from tests.rows.training_checks import DICE, KL, NLL, allowances, summed_axes
from tests.support import inf, nan
from tools.pointwise.domains import BINARY

from . import pointwise
from .draw import Bound, Call, overflows
from .pointwise import size_of
from .softmax_loss import (
    BOTH,
    IGNORED,
    draw_class_weights,
    draw_distributions,
    draw_labels,
    draw_logits,
    infinite,
)

WEIGHTS = ("weight", "sample_weight")


def _choices(draw, *valid):
    return [*valid, *valid, *[draw.one_of(-1.0, inf, nan)] * draw.chance(0.2)]


def _shared_keywords(draw):
    return draw.options(reduction=REDUCTIONS, return_grad=[True, True, True, False], validate=BOTH)


def _positive_terms(name, x, target, axis, a):
    """The changes that give the loss alone, and leave no terms to cancel."""
    changes = {key: False for key in ("return_grad", "return_hess", "validate") if key in vars(a)}
    changes |= {key: size_of(vars(a).get(key)) for key in WEIGHTS if vars(a).get(key) is not None}
    if name == NLL:
        changes["log_probs"] = -size_of(x)
    elif name == "cross_entropy" and target.shape == x.shape and x.shape[axis] > 1:
        changes["target"] = size_of(target)
    return changes


def _hangs_on_an_underflow(a, each_row):
    """A class whose teacher probability underflows adds nothing, even if the student masks it."""
    teacher, info = a.teacher_logits.astype("f8"), np.finfo(a.compute)
    underflows = teacher - teacher.max(a.axis, keepdims=True) < a.temperature * np.log(
        4 * info.tiny
    )
    without = a.reference(**each_row | {"teacher_logits": np.where(underflows, -inf, teacher)})
    return ~np.isclose(without, a.reference(**each_row), info.eps, info.tiny, equal_nan=True)


def _has_loose_gradient(name, a, items):
    """The two cases of docs/accuracy.md, for each item."""
    info = np.finfo(a.compute)
    if name == DICE:
        return (items < info.tiny / min(a.smooth or 1, 1)) & np.isnan(size_of(a.out_grad))
    return (items > info.max) & bool(vars(a).get("z_loss"))


def _bounds(name, x, target, a):
    axis, reduced = summed_axes(name, x, vars(a)), a.reduction != "none"
    (_, ulps, terms), *derivatives = allowances(name, x.astype(a.compute), target, vars(a))
    positive = _positive_terms(name, x, target, axis, a)
    each = positive | {"reduction": "none"}
    items = np.fmax(a.reference(**each), a.reference(**each | {"sample_weight": None}))
    free = overflows(items, np.isfinite(items), a.compute)
    if name == KL:
        free = free | _hangs_on_an_underflow(a, each)
    if vars(a).get("weight") is not None and (a.weight < 0).any():
        free = free | np.isinf(items)  # terms of both signs may overflow beside the infinite one
    count = x.size if reduced else x.size // max(items.size, 1)
    if divides := name == DICE and 0 < a.smooth < 1:  # the allowance for subnormals, too
        count /= a.smooth
    terms = np.fmax(terms, a.reference(**positive))
    bounds = [Bound(ulps, terms, free.any() if reduced else free, count, True, reduced)]
    upstream = np.expand_dims(np.broadcast_to(size_of(a.out_grad), items.shape), axis)
    for (_, ulps, terms), want in zip(derivatives, a.want[1:], strict=False):
        loose = infinite(upstream, want) | np.expand_dims(_has_loose_gradient(name, a, items), axis)
        bounds.append(Bound(ulps, terms, loose, 1 / a.smooth if divides else 1))
    return bounds


def _call(draw, name, arguments):
    """Adds the weights of the items. The logits and the target are the first two arguments."""
    main, second = list(arguments)[:2]
    x, reduction = arguments[main], arguments.get("reduction", "mean")
    axes = np.ravel(summed_axes(name, x, arguments))
    items = tuple(n for i, n in enumerate(x.shape) if i not in axes and i - x.ndim not in axes)
    # Weights of both signs would cancel in a mean's denominator.
    arguments["sample_weight"] = pointwise.draw_weights(draw, items, x.dtype, reduction != "mean")
    if arguments.get("return_grad") and draw.chance(0.5):
        arguments["out_grad"] = draw.upstream(items if reduction == "none" else (), x.dtype)
    return Call(main, arguments, lambda a: _bounds(name, vars(a)[main], vars(a)[second], a))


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


def kl_div_with_logits(draw, name):
    x, axis = draw_logits(draw)
    teacher = x.copy() if draw.chance(0.1) else draw.reals(x.shape, draw.other_dtype(x.dtype))
    arguments = {"logits": x, "teacher_logits": teacher, "axis": axis} | _shared_keywords(draw)
    arguments |= draw.options(temperature=_choices(draw, 1, 2.0, draw.uniform(0.05, 10)))
    return _call(draw, name, arguments)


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
    KL: kl_div_with_logits,
    DICE: dice_loss,
}
