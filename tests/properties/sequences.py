"""CTC and its alignment, RNN-T and the CRF."""

import numpy as np

from tests.sequences.checks import joined, labels
from tests.support import FLOATS, INTEGERS, cast, inf, nan

from .draw import Call
from .images import with_item_keywords
from .softmax_loss import BOTH, IGNORED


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


def _targets(draw, items, width, classes, blank, may_join):
    """With their lengths, if they need any."""
    targets = labels((*items, width), max(classes, 2), blank, draw.getrandbits(32))
    lengths, form = _lengths(draw, items, width), draw.one_of("padded", "ended", "joined")
    each = np.broadcast_to(lengths, items)
    if form == "ended":
        targets = np.where(np.arange(width) < each[..., None], targets, draw.one_of(-1, -100))
    elif form == "joined" and items and may_join:
        targets = joined(targets, each)
    arguments = {"targets": _whole_numbers(draw, targets, [-1, blank, classes])}
    if form != "ended":
        arguments["target_lengths"] = _whole_numbers(draw, lengths, [-1, 0, width + 1])
    return arguments


def with_targets(draw, name):
    is_rnnt = name == "rnnt_loss"
    frames, count, classes = (
        draw.length(most) * draw.chance(0.98)
        for most in (draw.one_of(8, 20 if is_rnnt else 70), 5, 70)
    )
    items = (count,) * draw.chance(0.85)
    width = draw.randint(0, draw.one_of(frames // 2, frames + 1)) * (classes > 1)
    x = _logits(
        draw, (*items, frames, width + 1, classes) if is_rnnt else (frames, *items, classes)
    )
    options = draw.options(blank=[0, -1, draw.randint(-classes - 1, classes)], use_softmax=BOTH)
    arguments = {"logits": x} | _targets(
        draw, items, width, classes, options.get("blank", 0), not is_rnnt
    )
    if draw.chance(0.7):
        lengths = _lengths(draw, items, frames)
        arguments["input_lengths"] = _whole_numbers(draw, lengths, [-1, frames + 1])
    if name == "forced_align":
        return Call("logits", arguments | options | draw.options(validate=BOTH))
    options |= draw.options(zero_infinity=BOTH, **{"fastemit": [0, 0.01, 2.0]} if is_rnnt else {})
    return with_item_keywords(draw, "logits", arguments | options, items)


def crf(draw, name):
    steps, count, tags = (draw.length(most) * draw.chance(0.98) for most in (20, 5, 20))
    items = (count,) * draw.chance(0.85)
    x = _logits(draw, (*items, steps, tags))
    arguments = {"emissions": x}
    for key, shape in {"transitions": (tags, tags), "start": tags, "end": tags}.items():
        if key == "transitions" or draw.chance(0.5):
            values = draw.rng.normal(0, draw.one_of(1, 3, 300), shape)
            arguments[key] = draw.typed(values, x.dtype, [-inf, -1e4, -1e9], 0.4)
    if draw.chance(0.5):
        arguments["mask"] = cast(draw.rng.random(x.shape[:-1]) < 0.7, draw.one_of(bool, "i8", "f4"))
    if name != "crf_loss":
        return Call("emissions", arguments)
    arguments |= draw.options(ignore_index=IGNORED)
    arguments["tags"] = draw.labels(x.shape[:-1], tags, arguments.get("ignore_index", -100))
    return with_item_keywords(draw, "emissions", arguments, items)


GENERATORS = dict.fromkeys(["ctc_loss", "forced_align", "rnnt_loss"], with_targets)
GENERATORS |= dict.fromkeys(["crf_loss", "crf_marginals", "crf_decode"], crf)
