"""Rows on which a plain formula loses digits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pylossops import reference

from .row_inputs import logits

CE, NLL, KL, DICE = "cross_entropy", "nll_loss", "kl_div_with_logits", "dice_loss"
ENTROPY, JS, FOCAL = "softmax_entropy", "js_div_with_logits", "softmax_focal_loss"
Rows = Callable[[int, Any], tuple[Any, Any]]  # from a width and a dtype, to logits and a target


def operands(name: str, x: Any, target: Any) -> tuple[Any, ...]:
    """Inputs are made with a target for every loss, though an entropy takes none."""
    return (x,) if name == ENTROPY else (x, target)


def confident(width: int, dtype: Any) -> tuple[Any, Any]:
    """The first class leads by more and more, and is the label of every other row."""
    gaps = np.repeat([3, 12, 20, 45, 75, *[300, 650] * (dtype == "f8")], 2)
    x = logits((len(gaps), width), "f8", deviation=0.5)
    x[:, 0] += gaps
    return x, np.arange(len(x)) % 2


def spread(*deviations: float, offset: float = 0) -> Rows:
    def rows(width: int, dtype: Any) -> tuple[Any, Any]:
        x = logits((2 * len(deviations), width), "f8", 1) * np.repeat(deviations, 2)[:, None]
        x += offset * (-1) ** np.arange(len(x))[:, None]
        return x, np.where(np.arange(len(x)) % 2, x.argmax(1), 1)

    return rows


def log_probabilities(width: int, dtype: Any) -> tuple[Any, Any]:
    """Their logsumexp is nearly 0."""
    x, labels = spread(0.1, 1, 5)(width, dtype)
    return reference.log_softmax(x), labels


def with_teacher(rows: Rows, *distances: float) -> Rows:
    def pair(width: int, dtype: Any) -> tuple[Any, Any]:
        x = rows(width, dtype)[0]
        noise = np.random.default_rng(1).normal(size=x.shape)
        return x, (x + noise * np.resize(distances, len(x))[:, None]).astype(dtype)

    return pair


def opposed(width: int, dtype: Any) -> tuple[Any, Any]:
    x = confident(width, dtype)[0]
    return x, x[:, ::-1].astype(dtype)


def nearly_perfect(share: float) -> Rows:
    def rows(width: int, dtype: Any) -> tuple[Any, Any]:
        margins = np.array([3, 10, 18, 40, 70, *[300, 650] * (dtype == "f8")])[:, None]
        mask = np.arange(width) < share * width + np.zeros_like(margins)
        return np.where(mask, margins, -margins) + logits(mask.shape, "f8", 1), mask

    return rows


def soft_masks(width: int, dtype: Any) -> tuple[Any, Any]:
    x = spread(0.01, 3, 20)(width, dtype)[0]
    return x, np.random.default_rng(1).random(x.shape).astype(dtype)


CASES: dict[str, tuple[str, Rows, dict[str, Any]]] = {
    "hess where p is near 1": (CE, confident, {"return_hess": True}),
    "hess of level and spread rows": (CE, spread(0.01, 1, 10), {"return_hess": True}),
    "z_loss of confident rows": (CE, confident, {"z_loss": 1e-4}),
    "z_loss with an offset": (CE, spread(0.1, 3, offset=1000), {"z_loss": 0.3}),
    "z_loss of log-probabilities": (CE, log_probabilities, {"z_loss": 10}),
    "a cap on confident rows": (CE, confident, {"softcap": 30}),
    "a saturated cap": (CE, spread(3, 10, 25), {"softcap": 0.7}),
    "a cap far above the logits": (CE, spread(1e-3, 1), {"softcap": 50}),
    "a cap with z_loss": (CE, spread(1, 30, 300), {"softcap": 30, "z_loss": 1e-4}),
    "kl of distant rows": (KL, with_teacher(spread(0.1, 3, 10), 1, 5), {"temperature": 1}),
    "kl of nearly equal rows": (KL, with_teacher(spread(0.1, 3), 1e-2, 1e-5), {"temperature": 2}),
    "kl of confident rows": (KL, with_teacher(confident, 1e-3, 1), {"temperature": 1}),
    "kl of opposed rows": (KL, opposed, {"temperature": 1.1}),
    "kl with an offset": (KL, with_teacher(spread(1, 3, offset=1e4), 2), {"temperature": 3}),
    "kl when cold": (KL, with_teacher(spread(0.1, 1, offset=100), 0.1), {"temperature": 0.07}),
    "kl when hot": (KL, with_teacher(spread(1, 30), 3), {"temperature": 1000}),
    "entropy of confident rows": (ENTROPY, confident, {"temperature": 1}),
    "entropy of level and spread rows": (ENTROPY, spread(1e-4, 1, 10), {"temperature": 1.1}),
    "entropy when cold": (ENTROPY, spread(0.1, 1, offset=100), {"temperature": 0.07}),
    "focal loss of confident rows": (FOCAL, confident, {"gamma": 0.25}),
    "focal loss of level and spread rows": (FOCAL, spread(0.01, 1, 10), {"gamma": 2}),
    "focal loss with an offset": (FOCAL, spread(0.1, 3, offset=1000), {"gamma": 4.5}),
    "nearly perfect dice": (DICE, nearly_perfect(0.4), {"smooth": 1}),
    "nearly perfect dice, unsmoothed": (DICE, nearly_perfect(0.4), {"smooth": 0}),
    "dice of an empty mask": (DICE, nearly_perfect(0), {"smooth": 1e-5}),
    "dice of a full mask": (DICE, nearly_perfect(1), {"smooth": 1}),
    "dice of soft masks": (DICE, soft_masks, {"smooth": 0.3}),
}
_OTHER_DIVERGENCES: dict[str, Any] = {
    "reverse kl": (KL, {"reverse": True}),
    "js": (JS, {"beta": 0.25}),
}
CASES |= {
    case.replace("kl", title): (op, rows, options | more)
    for case, (name, rows, options) in CASES.items()
    for title, (op, more) in _OTHER_DIVERGENCES.items()
    if name == KL
}
CASES["js that leans on the teacher"] = JS, opposed, {"temperature": 1, "beta": 1 - 2**-20}

LONG_KINDS = ["random", "equal", "equal and sure", "costly"]


def long_sequence(kind: str, frames: int) -> tuple[Any, Any]:
    """Float32 logits and a target for `ctc_loss`."""
    x = logits((frames, 5), "f8", 3)
    if kind == "equal":  # every frame rounds the same way
        x[:] = [0.3, -0.1, 0.2, 0.1, -1.3]
    elif kind == "equal and sure":
        x[:] = [9.3, -0.1, 0.2, 0.1, -1.3]
    elif kind == "costly":  # a loss in the millions
        x[:, 4] += 150
    return x.astype("f4"), np.random.default_rng(1).integers(1, 4, 12)
