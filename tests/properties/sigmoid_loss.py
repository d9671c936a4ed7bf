"""Paddle's sigmoid cross-entropy op."""

import numpy as np

from pylossops import reference
from tests.support import FLOATS
from tools.pointwise.domains import BINARY

from .draw import Bound, Call, overflows
from .pointwise import IGNORED, draw_targets, draw_weights, is_infinite, not_ignored, size_of

MODES = ["standard", "paddle_op", "paddle_op_2023"]


def _terms(x, z, w, mode):
    """The summed magnitudes in the loss and its slope. For labels 0 and 1, those are their own."""
    up, down = reference.sigmoid(x), reference.sigmoid(-x)
    above, below = np.logaddexp(0, x), np.logaddexp(0, -x)
    if mode == "paddle_op":
        return abs((1 - z) * x) + w * below, abs(1 - z) + w * down
    if mode == "paddle_op_2023":
        return np.maximum(x, 0) + abs(x * z) + w * np.minimum(above, below), w * up + abs(z)
    return w * abs(z) * below + abs(1 - z) * above, w * abs(z) * down + abs(1 - z) * up


def paddle_op(draw, name):
    shape, dtype = draw.shape(), draw.main_dtype()
    in_place, backward = name.endswith("_"), name.endswith("_grad")
    arguments = draw.options(normalize=[False, True], ignore_index=IGNORED, pos_weight_mode=MODES)
    arguments["x"] = draw.reals(shape, draw.choice(FLOATS) if in_place else dtype)
    ignore_index = arguments.get("ignore_index", -100)
    arguments["label"] = draw_targets(draw, BINARY, shape, dtype, ignore_index, 0.15)
    arguments["pos_weight"] = draw_weights(draw, shape, dtype)
    if backward:
        arguments["out_grad"] = draw.upstream(shape, dtype)

    def bounds(a):
        x, z = a.x.astype("f8"), a.label.astype("f8")
        mode = "standard" if a.pos_weight is None else a.pos_weight_mode
        kept = not_ignored(z, a.ignore_index)
        scale = _terms(x, z, size_of(a.pos_weight), mode)[backward] * kept
        free = kept & np.isinf(x) & (mode != "standard") | overflows(
            scale, np.isfinite(x), a.compute
        )
        scale = scale / (kept.sum() if a.normalize else 1)
        if backward:
            scale, free = scale * size_of(a.out_grad), free | is_infinite(a.out_grad, kept)
        return [Bound(8, scale, free)]

    return Call("x", arguments, bounds)


GENERATORS = {
    "sigmoid_cross_entropy_with_logits": paddle_op,
    "sigmoid_cross_entropy_with_logits_": paddle_op,
    "sigmoid_cross_entropy_with_logits_grad": paddle_op,
}
