"""Inputs for softmax and the losses over rows, from one list of hard logits."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ... import reference
from ..._types import NumPyArray
from . import IGNORED, SIZES, Case, Draw

_Arguments = Callable[[Draw, NumPyArray, NumPyArray, int], tuple[Any, ...]]


def _softmax(draw: Draw, x: NumPyArray, axis: int) -> NumPyArray:
    return draw.cast(reference.softmax(x, axis))


def _log_softmax(draw: Draw, x: NumPyArray, axis: int) -> NumPyArray:
    return draw.cast(reference.log_softmax(x, axis))


def _teacher(draw: Draw, x: NumPyArray) -> NumPyArray:
    """It masks what the student masks."""
    is_masked = x.astype(np.float64) < -3e4
    return draw.cast(np.where(is_masked, x, draw.normal(*x.shape)))


def _mask(draw: Draw, x: NumPyArray, labels: NumPyArray, axis: int) -> NumPyArray:
    is_ignored = np.expand_dims(labels == IGNORED, axis)
    return draw.cast(np.where(is_ignored, IGNORED, draw.rng.random(x.shape) < 0.3))


def _several(draw: Draw, x: NumPyArray, labels: NumPyArray) -> tuple[NumPyArray, NumPyArray]:
    """Three labels a row, of which two are the same, and their weights."""
    best = np.where(labels < 0, labels, x.astype(np.float64).argmax(-1))
    return np.stack([labels, best, labels], -1), draw.factors(len(x), 3)


def _factored(draw: Draw, x: NumPyArray) -> tuple[NumPyArray, NumPyArray]:
    """Features and a weight: for short finite rows, those whose product is `x`."""
    if x.shape[-1] == _CLASSES and np.isfinite(x.astype(np.float64)).all():
        return x, draw.cast(np.eye(_CLASSES))
    return draw.normal(len(x), 13, deviation=1), draw.normal(x.shape[-1], 13, deviation=1)


# The arguments of each op, from logits `x` and labels `y`, with the classes on `axis`.
ROW_OPS: dict[str, _Arguments] = {
    "softmax": lambda d, x, y, axis: (x,),
    "log_softmax": lambda d, x, y, axis: (x,),
    "softmax_grad": lambda d, x, y, axis: (_softmax(d, x, axis), d.upstream(*x.shape)),
    "log_softmax_grad": lambda d, x, y, axis: (_log_softmax(d, x, axis), d.upstream(*x.shape)),
    "cross_entropy": lambda d, x, y, axis: (x, y),
    "nll_loss": lambda d, x, y, axis: (_log_softmax(d, x, axis), y),
    "kl_div_with_logits": lambda d, x, y, axis: (x, _teacher(d, x)),
    "js_div_with_logits": lambda d, x, y, axis: (x, _teacher(d, x)),
    "token_log_probs": lambda d, x, y, axis: (x, y),
    "token_log_probs_grad": lambda d, x, y, axis: (x, y, *d.upstream(2, *y.shape)),
    "linear_token_log_probs": lambda d, x, y, axis: (*_factored(d, x), y),
    "linear_token_log_probs_grad": lambda d, x, y, axis: (
        *_factored(d, x), y, *d.upstream(2, *y.shape),
    ),
    "softmax_entropy": lambda d, x, y, axis: (x,),
    "softmax_focal_loss": lambda d, x, y, axis: (x, y),
    "softmax_dice_loss": lambda d, x, y, axis: (x[None], y[None]) if x.ndim == 2 else (x, y),
    "dice_loss": lambda d, x, y, axis: (x, _mask(d, x, y, axis)),
    "linear_cross_entropy": lambda d, x, y, axis: (*_factored(d, x), y),
    "cross_entropy_with_softmax": lambda d, x, y, axis: (x, np.expand_dims(y, axis)),
    "cross_entropy_with_softmax_grad": lambda d, x, y, axis: (
        np.expand_dims(y, axis), _softmax(d, x, axis), np.expand_dims(d.upstream(*y.shape), axis),
    ),
    "softmax_cross_entropy_loss": lambda d, x, y, axis: (x, y),
    "softmax_cross_entropy_loss_grad": lambda d, x, y, axis: (
        _log_softmax(d, x, axis), y, None, d.upstream(),
    ),
    "c_softmax_with_cross_entropy": lambda d, x, y, axis: (x, y[:, None]),
    "c_softmax_with_cross_entropy_grad": lambda d, x, y, axis: (
        _softmax(d, x, axis), y[:, None], d.upstream(len(x), 1),
    ),
    "c_softmax_with_multi_label_cross_entropy": lambda d, x, y, axis: (x, *_several(d, x, y)),
    "c_softmax_with_multi_label_cross_entropy_grad": lambda d, x, y, axis: (
        _softmax(d, x, axis), *_several(d, x, y), d.upstream(len(x), 1),
    ),
}  # fmt: skip
_ROWS, _CLASSES = 6, 70


def _usual(draw: Draw, rows: int = _ROWS, classes: int = _CLASSES) -> tuple[Any, Any]:
    """The first row's label is its last class, which also leads the last row."""
    x, labels = draw.rng.normal(0, 3, (rows, classes)), draw.rng.integers(0, classes, rows)
    labels[0], x[-1, -1] = classes - 1, x[-1].max() + 1
    return x, labels


def _logits(draw: Draw) -> Iterator[tuple[str, Any, Any]]:
    for classes in (*SIZES, 50_257):
        yield f"{classes} classes", *_usual(draw, 3 if classes > 1000 else _ROWS, classes)
    yield "one row", *_usual(draw, 1)
    yield "many short rows", *_usual(draw, 1025, 3)
    x, labels = _usual(draw)
    at_label = labels[:, None] == np.arange(_CLASSES)
    yield "confident and right", x + 30 * at_label, labels
    yield "confident and wrong", x - 200 * at_label, labels
    yield "equal logits", 0 * x, labels
    yield "ties", np.round(x / 4), labels
    yield "ascending", np.sort(10 * x), labels
    yield "far above 0", x + 1000, labels
    yield "far below 0", x - 1000, labels
    yield "widely spread", 300 * x, labels
    is_masked = (draw.rng.random(x.shape) < 0.5) & ~at_label
    yield "masked with -inf", np.where(is_masked, -np.inf, x), labels
    yield "masked with -1e9", np.where(is_masked, -1e9, x), labels
    x, labels = _usual(draw, 3, 4099)  # a running maximum then starts at -inf
    yield (
        "the first classes masked",
        np.where(np.arange(4099) < 4096, -np.inf, x),
        4098 - labels % 3,
    )


def _keywords(draw: Draw) -> dict[str, dict[str, Any]]:
    weight, ignoring = draw.factors(_CLASSES), {"ignore_index": IGNORED}
    single: dict[str, list[Any]] = {
        "reduction": ["none", "sum"], "label_smoothing": [0.125, 1.0], "softcap": [3.0, 30.0],
        "z_loss": [0.125], "temperature": [0.5, 4.0], "smooth": [0.0, 0.125], "chunk_size": [4],
        "sum_multi_label_loss": [False], "reverse": [True], "beta": [0.125, 0.875],
        "gamma": [0.0, 0.5, 5.0], "alpha": [0.0, 0.25], "batch": [True],
    }  # fmt: skip
    return {
        **{f"{name}={value}": {name: value} for name in single for value in single[name]},
        "class weights": {"weight": weight},
        "weights": {"weights": weight},
        "sample_weight": {"sample_weight": draw.sample_weights(_ROWS)},
        "a bias": {"linear_bias": draw.normal(_CLASSES)},
        "some ignored": ignoring,
        "all ignored": ignoring,
        "class weights and smoothing": {"weight": weight, "label_smoothing": 0.125},
        "some ignored, with class weights": {"weight": weight, **ignoring},
        "some ignored, with smoothing": {"label_smoothing": 0.125, **ignoring},
        "some ignored, with z_loss": {"z_loss": 0.125, **ignoring},
    }


def _own_cases(name: str, draw: Draw) -> Iterator[Case]:
    x, labels = _usual(draw)
    x = draw.cast(x)
    if name in ("kl_div_with_logits", "js_div_with_logits"):
        yield Case("equal rows", (x, x.copy()))
        yield Case("a close teacher", (x, draw.cast(x + draw.rng.normal(0, 0.01, x.shape))))
        masked = draw.cast(np.where(x < 0, -np.inf, x))
        yield Case("the teacher masks", (x, masked))
        yield Case("the student masks", (masked, x), {"reverse": True} if "kl" in name else {})
        yield Case("nothing in common", (masked, draw.cast(np.where(x < 0, x, -np.inf))))
    elif name == "dice_loss":
        yield Case("an empty mask", (x, draw.cast(np.zeros(x.shape))))
        yield Case("a perfect prediction", (draw.cast(20 * np.sign(x)), draw.cast(x > 0)))
        yield Case("a soft mask", (x, draw.cast(draw.rng.random(x.shape))))
        yield Case("a sparse mask", (draw.cast(x / 3 - 8), draw.cast(x > 6)))
        image = draw.normal(2, 3, 160, 160)  # whose sums overflow float16
        yield Case("images", (image, draw.cast(image > -3)))
        yield Case("by channel", (image, draw.cast(image > 0)), {"axis": (0, 2, 3)})
    elif name == "softmax_dice_loss":
        image, mask = draw.normal(2, 260, 260, 2), draw.rng.integers(0, 2, (2, 260, 260))
        yield Case("images", (image, mask))  # whose sums overflow float16
        yield Case("an absent class", (image[:, :9], 0 * mask[:, :9]))
        yield Case(
            "an ignored sample", (image[:, :9], mask[:, :9] * [[[1]], [[0]]]), {"ignore_index": 0}
        )
        yield Case("the whole batch", (image[:, :9], mask[:, :9]), {"batch": True})
    elif name == "cross_entropy_with_softmax":
        yield Case("soft labels", (x, _softmax(draw, _teacher(draw, x), -1)), {"soft_label": True})
    elif name in ("cross_entropy", "nll_loss", "softmax_cross_entropy_loss"):
        args = ROW_OPS[name](draw, x, labels % 3, -1)
        yield Case("a class is ignored", args, {"ignore_index": 0})
    if name == "cross_entropy":  # by keyword, so that a kernel for labels alone is spared it
        yield Case("probabilities", (x,), {"target": _softmax(draw, _teacher(draw, x), -1)})


def row_cases(op: Callable[..., Any], draw: Draw) -> Iterator[Case]:
    def arguments(x: Any, labels: Any, axis: int = -1) -> tuple[Any, ...]:
        return ROW_OPS[op.__name__](draw, draw.cast(x), labels.copy(), axis)

    for name, x, labels in _logits(draw):
        yield Case(name, arguments(x, labels))
    yield from _own_cases(op.__name__, draw)
    for name, options in _keywords(draw).items():
        x, labels = _usual(draw)
        if op.__name__ == "softmax_dice_loss" and name == "sample_weight":  # its items are classes
            options = {name: draw.sample_weights(1, _CLASSES)}
        if "ignored" in name:
            labels[:: 1 if name.startswith("all") else 3] = IGNORED
        yield Case(name, arguments(x, labels), options)
    if "axis" in inspect.signature(op).parameters:
        x, labels = draw.normal(2, 5, 3, 11), draw.rng.integers(0, 5, (2, 3, 11))
        yield Case("classes on axis 1", arguments(x, labels, 1), {"axis": 1})
    yield Case(
        "transposed",
        tuple(np.asfortranarray(a) if np.ndim(a) else a for a in arguments(*_usual(draw))),
    )
