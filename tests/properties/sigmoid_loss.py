"""Paddle's sigmoid cross-entropy op."""

from tests.support import FLOATS
from tools.pointwise.domains import BINARY

from .draw import Call
from .pointwise import IGNORED, draw_targets, draw_weights

MODES = ["standard", "paddle_op", "paddle_op_2023"]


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
    return Call("x", arguments)


GENERATORS = {
    "sigmoid_cross_entropy_with_logits": paddle_op,
    "sigmoid_cross_entropy_with_logits_": paddle_op,
    "sigmoid_cross_entropy_with_logits_grad": paddle_op,
}
