"""Sigmoid cross-entropy."""

import numpy as np

from pylossops import reference
from tests.support import FLOATS, nan

from .draw import Bound, Call, overflows

IGNORED = [-100, -1, 0, 1, 255, 0.5, nan, None]
MODES = ["standard", "paddle_op", "paddle_op_2023"]


def _labels(draw, shape, main, ignore_index, outside):
    dtype = draw.other_dtype(main)
    soft = dtype in FLOATS and draw.chance(0.5)
    values = draw.rng.random(shape) if soft else draw.rng.integers(0, 2, shape)
    labels = draw.typed(values, dtype, [0, 1, 0.5])
    if ignore_index is not None and (dtype in FLOATS or ignore_index in (-100, -1, 0, 1)):
        labels = draw.sprinkle(labels, [ignore_index], 0.5 * (dtype.kind not in "ub"))
    return draw.sprinkle(labels, [-1, 2, 1.5, nan] if dtype in FLOATS else [2], outside)


def _weights(draw, shape, main):
    return draw.weights(draw.broadcastable(shape), main) if draw.chance(0.55) else None


def _size(factor):
    return 1 if factor is None else abs(factor.astype("f8"))


def _kept(z, ignore_index):
    ignored = np.inf if ignore_index is None else ignore_index
    return ~(np.isnan(z) if np.isnan(ignored) else abs(z - ignored) < 1e-5)


def _terms(x, z, w, mode="standard"):
    """The summed magnitudes in the loss and its slope. For labels 0 and 1, those are their own."""
    up, down = reference.sigmoid(x), reference.sigmoid(-x)
    above, below = np.logaddexp(0, x), np.logaddexp(0, -x)
    if mode == "paddle_op":
        return abs((1 - z) * x) + w * below, abs(1 - z) + w * down
    if mode == "paddle_op_2023":
        return np.maximum(x, 0) + abs(x * z) + w * np.minimum(above, below), w * up + abs(z)
    return w * abs(z) * below + abs(1 - z) * above, w * abs(z) * down + abs(1 - z) * up


def _infinite(upstream, kept):
    """Infinity times a slope that was flushed to 0, or that cancelled, is anything."""
    return kept & (upstream is not None and np.isinf(upstream))


def paddle_op(draw, name):
    shape, dtype = draw.shape(), draw.main_dtype()
    in_place, backward = name.endswith("_"), name.endswith("_grad")
    arguments = draw.options(normalize=[False, True], ignore_index=IGNORED, pos_weight_mode=MODES)
    arguments["x"] = draw.reals(shape, draw.choice(FLOATS) if in_place else dtype)
    arguments["label"] = _labels(draw, shape, dtype, arguments.get("ignore_index", -100), 0.15)
    arguments["pos_weight"] = _weights(draw, shape, dtype)
    if backward:
        arguments["out_grad"] = draw.upstream(shape, dtype)

    def bounds(a):
        x, z = a.x.astype("f8"), a.label.astype("f8")
        mode = "standard" if a.pos_weight is None else a.pos_weight_mode
        kept = _kept(z, a.ignore_index)
        scale = _terms(x, z, _size(a.pos_weight), mode)[backward] * kept
        free = kept & np.isinf(x) & (mode != "standard") | overflows(
            scale, np.isfinite(x), a.compute
        )
        scale = scale / (kept.sum() if a.normalize else 1)
        if backward:
            scale, free = scale * _size(a.out_grad), free | _infinite(a.out_grad, kept)
        return [Bound(8, scale, free)]

    return Call("x", arguments, bounds)


def training_loss(draw, name):
    shape, dtype = draw.shape(), draw.main_dtype()
    arguments = draw.options(
        ignore_index=IGNORED,
        label_smoothing=[0, 0.0, 0.1, 1, draw.random(), draw.uniform(-0.1, 1.1)],
        reduction=["none", "none", "sum", "mean"],
        return_grad=[True, True, True, False],
        validate=[True, False],
    )
    arguments["logits"] = draw.reals(shape, dtype)
    arguments["target"] = _labels(draw, shape, dtype, arguments.get("ignore_index", -100), 0.12)
    if draw.chance(0.7):
        arguments |= {key: _weights(draw, shape, dtype) for key in ("weight", "pos_weight")}
        if arguments.get("return_grad") and draw.chance(0.6):
            each = shape if arguments.get("reduction") == "none" else ()
            arguments["out_grad"] = draw.upstream(each, dtype)

    def bounds(a):
        x, z = a.logits.astype("f8"), a.target.astype("f8")
        kept, smoothed = (
            _kept(z, a.ignore_index),
            z * (1 - a.label_smoothing) + a.label_smoothing / 2,
        )
        terms = [np.where(kept, each, 0) for each in _terms(x, smoothed, _size(a.pos_weight))]
        free = overflows(terms[0] * np.fmax(_size(a.weight), 1), np.isfinite(x), a.compute)
        share = _size(a.weight) / (kept.sum() if a.reduction == "mean" else 1)
        loss, slope = (np.where(kept, share * each, 0) for each in terms)
        if a.reduction == "none":
            first = Bound(8, loss, free, wide=True)
        else:
            first = Bound(8, np.nansum(loss), free.any(), terms=x.size, wide=True, reduced=True)
        second = Bound(8, slope * _size(a.out_grad), _infinite(a.out_grad, kept))
        return [first, second][: 1 + a.return_grad]

    return Call("logits", arguments, bounds)


GENERATORS = {
    "sigmoid_cross_entropy_with_logits": paddle_op,
    "sigmoid_cross_entropy_with_logits_": paddle_op,
    "sigmoid_cross_entropy_with_logits_grad": paddle_op,
    "binary_cross_entropy_with_logits": training_loss,
}
