"""The losses whose items are images."""

import numpy as np

from tests.support import REDUCTIONS, inf, nan

from .draw import Call
from .pointwise import draw_weights
from .softmax_loss import BOTH, IGNORED, draw_labels, draw_logits


def with_item_keywords(draw, main, arguments, items):
    """Adds the keywords of every training loss."""
    arguments |= draw.options(
        reduction=REDUCTIONS, return_grad=[True, True, True, False], validate=BOTH
    )
    reduction, dtype = arguments.get("reduction", "mean"), arguments[main].dtype
    # Weights of both signs would cancel in a mean's denominator.
    arguments["sample_weight"] = draw_weights(draw, items, dtype, reduction != "mean")
    if arguments.get("return_grad") and draw.chance(0.5):
        arguments["out_grad"] = draw.upstream(items if reduction == "none" else (), dtype)
    return Call(main, arguments)


def softmax_dice_loss(draw, name):
    x, axis = draw_logits(draw)
    if draw.chance(0.9) and axis in (0, -x.ndim):
        x, axis = x[None], 1
    numbers = [0, 0.5, draw.uniform(0, 3), 1, *[-1.0] * draw.chance(0.1)]
    options = draw.options(
        smooth=numbers, alpha=numbers, beta=numbers, batch=BOTH, ignore_index=IGNORED
    )
    labels = draw_labels(draw, x, axis, options.get("ignore_index", -100))
    classes = x.shape[axis:][:1] if -x.ndim <= axis < x.ndim else ()
    if draw.chance(0.3):
        options["weight"] = draw.weights(classes, x.dtype, signed=False)
    items = classes if options.get("batch") else x.shape[:1] + classes
    return with_item_keywords(
        draw, "logits", {"logits": x, "target": labels, "axis": axis} | options, items
    )


def ssim(draw, name):
    options = {"window_size": draw.one_of(1, 3, 3, 5, 11, *[4] * draw.chance(0.1))}
    options |= draw.options(sigma=[1.5, draw.uniform(0.5, 4)])
    scales = draw.randint(1, 3) if name.startswith("ms") else 0
    if scales:
        options["scale_weights"] = tuple(draw.one_of(0, 1, draw.random()) for _ in range(scales))
    least = options["window_size"] << max(scales - 1, 0)
    items = tuple(draw.randint(draw.chance(0.95), 3) for _ in range(draw.randint(0, 2)))
    shape = (
        *items,
        *(least - 2 + draw.length(draw.one_of(9, 40)) + draw.chance(0.9) for _ in "hw"),
    )
    axis = tuple(draw.sample(range(len(shape)), 2))
    span, offset = draw.one_of(1, 1, 255, 1e-3), draw.one_of(0, 0, -0.5, 30)
    y = draw.rng.random(shape) * draw.one_of(0, 0.01, 1, 1, 3)
    x = y + draw.rng.normal(0, draw.one_of(0, 1e-3, 0.1, 1), shape)
    dtype = draw.main_dtype()
    x, y = (
        draw.typed(np.moveaxis(span * (each + offset), (-2, -1), axis), own, [nan, inf, 0], 0.1)
        for each, own in [(x, dtype), (y, draw.other_dtype(dtype))]
    )
    arguments = {"prediction": x, "target": y, "data_range": span, "axis": axis} | options
    return with_item_keywords(draw, "prediction", arguments, items)


GENERATORS = {"softmax_dice_loss": softmax_dice_loss, "ssim_loss": ssim, "ms_ssim_loss": ssim}
