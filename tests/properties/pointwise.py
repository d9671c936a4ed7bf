"""Every loss of tools/pointwise/table.py."""

import functools

import numpy as np

from tests.support import FLOATS, inf, nan
from tools.pointwise.table import LOSSES

from .draw import Call

IGNORED = [-100, -1, 0, 1, 255, 0.5, nan, None]


def _values(draw, domain, shape, dtype):
    if domain.limits == (-inf, inf):
        return draw.reals(shape, dtype, domain.marks)
    soft = dtype in FLOATS and draw.chance(0.5)
    values = domain.draw(draw.rng, shape) if soft else draw.rng.choice(domain.marks[:2], shape)
    return draw.typed(values, dtype, domain.marks)


def _spoiled(draw, values, domain, probability):
    """Without infinities, whose results are not promised if they go unchecked."""
    whole = range(-128 * (values.dtype.kind == "i"), 128)
    bad = [v for v in domain.bad if (not np.isinf(v) if values.dtype in FLOATS else v in whole)]
    return draw.sprinkle(values, bad, probability) if bad else values


def draw_targets(draw, domain, shape, main, ignore_index, outside):
    dtype = draw.other_dtype(main)
    targets = _values(draw, domain, shape, dtype)
    if ignore_index is not None and (dtype in FLOATS or ignore_index in (-100, -1, 0, 1)):
        targets = draw.sprinkle(targets, [ignore_index], 0.5 * (dtype.kind not in "ub"))
    return _spoiled(draw, targets, domain, outside)


def draw_weights(draw, shape, main, signed=True):
    return draw.weights(draw.broadcastable(shape), main, signed) if draw.chance(0.55) else None


def _choices(draw, loss, name):
    """The row's values for an option, one between them, and now and then a refused one."""
    valid = [each[name] for each in (loss.defaults, *loss.variants) if name in each]
    numbers = [value for value in valid if value is not None]
    refused = [each[name] for each in loss.refused if name in each and draw.chance(0.1)]
    return [*valid, *valid, draw.uniform(min(numbers), max(numbers)), *refused]


def training_loss(loss, draw, _name):
    shape, dtype = draw.shape(), draw.main_dtype()
    numbers = [name for name in loss.defaults if name not in ("ignore_index", *loss.arrays)]
    arguments = draw.options(
        ignore_index=IGNORED,
        reduction=["none", "none", "sum", "mean"],
        return_grad=[True, True, True, False],
        return_hess=[True, False],
        validate=[True, False],
        **{name: _choices(draw, loss, name) for name in numbers},
    )
    x = _values(draw, loss.predictions, shape, dtype)
    arguments[loss.first] = _spoiled(draw, x, loss.predictions, 0.1)
    ignore_index = (loss.defaults | arguments).get("ignore_index")
    arguments["target"] = draw_targets(draw, loss.targets, shape, dtype, ignore_index, 0.12)
    if draw.chance(0.7):
        reduction = arguments.get("reduction", "mean")
        arguments |= {name: draw_weights(draw, shape, dtype) for name in loss.arrays}
        # Weights of both signs would cancel in a mean's denominator.
        arguments["sample_weight"] = draw_weights(draw, shape, dtype, reduction != "mean")
        if (arguments.get("return_grad") or arguments.get("return_hess")) and draw.chance(0.6):
            arguments["out_grad"] = draw.upstream(shape if reduction == "none" else (), dtype)
    return Call(loss.first, arguments)


GENERATORS = {loss.name: functools.partial(training_loss, loss) for loss in LOSSES}
