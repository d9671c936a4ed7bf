"""Connectionist temporal classification."""

import numpy as np

from tests.ctc.checks import joined, labels
from tests.support import FLOATS, INTEGERS, cast, inf, nan

from .images import with_item_keywords
from .softmax_loss import BOTH


def _whole_numbers(draw, values, bad):
    """In any dtype that holds them, and now and then with a few bad ones."""
    values = draw.sprinkle(np.asarray(values), [*bad, 2**32, -(2**63), 2**63 - 1], 0.07)
    narrow = cast(values, draw.choice([*INTEGERS, *FLOATS]))
    if draw.chance(0.4) or (narrow.astype("f8") != values).any():
        return values
    return draw.sprinkle(narrow, [0.5, nan, inf], 0.07) if narrow.dtype in FLOATS else narrow


def _logits(draw, shape):
    """One special value spoils a whole sequence, so most calls have none but masks."""
    dtype = draw.main_dtype()
    if draw.chance(0.35):
        return draw.reals(shape, dtype)
    return draw.typed(draw.rng.normal(0, draw.one_of(1, 3, 30), shape), dtype, [-inf, -1e4])


def _lengths(draw, items, most):
    lengths = draw.rng.integers(draw.one_of(0, most // 2, most), most + 1, items)
    return np.asarray(draw.randint(0, most) if draw.chance(0.1) else lengths)


def _targets(draw, items, frames, classes, blank):
    """With their lengths, if they need any."""
    width = draw.randint(0, draw.one_of(frames // 2, frames + 1)) * (classes > 1)
    targets = labels((*items, width), max(classes, 2), blank, draw.getrandbits(32))
    lengths, form = _lengths(draw, items, width), draw.one_of("padded", "ended", "joined")
    each = np.broadcast_to(lengths, items)
    if form == "ended":
        targets = np.where(np.arange(width) < each[..., None], targets, draw.one_of(-1, -100))
    elif form == "joined" and items:
        targets = joined(targets, each)
    arguments = {"targets": _whole_numbers(draw, targets, [-1, blank, classes])}
    if form != "ended":
        arguments["target_lengths"] = _whole_numbers(draw, lengths, [-1, 0, width + 1])
    return arguments


def ctc_loss(draw, name):
    frames, count, classes = (
        draw.length(most) * draw.chance(0.98) for most in (draw.one_of(8, 70), 5, 70)
    )
    items = (count,) * draw.chance(0.85)
    x = _logits(draw, (frames, *items, classes))
    options = draw.options(
        blank=[0, -1, draw.randint(-classes - 1, classes)], use_softmax=BOTH, zero_infinity=BOTH
    )
    arguments = {"logits": x} | _targets(draw, items, frames, classes, options.get("blank", 0))
    if draw.chance(0.7):
        lengths = _lengths(draw, items, frames)
        arguments["input_lengths"] = _whole_numbers(draw, lengths, [-1, frames + 1])
    return with_item_keywords(draw, "logits", arguments | options, items)


GENERATORS = {"ctc_loss": ctc_loss}
