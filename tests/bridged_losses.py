"""A small call of each training loss that the bridges serve."""

from typing import NamedTuple

import numpy as np
import pytest

import pylossops
from pylossops import reference
from tools.pointwise.table import LOSSES


class Problem(NamedTuple):
    name: str
    x: np.ndarray
    target: np.ndarray
    arrays: dict  # the further ones
    options: dict
    has_second_order: bool = False

    @property
    def loss(self):
        return getattr(pylossops, self.name)

    def wanted(self, x=None, **more):
        """The reference's loss and gradient."""
        function, x = getattr(reference, self.name), self.x if x is None else x
        return function(x, self.target, **self.arrays, **self.options | more, return_grad=True)


def _problems():
    rng = np.random.default_rng(0)
    x, positive = rng.normal(size=(5, 2, 3)), rng.uniform(0.5, 1.5, (5, 2, 3))
    labels, by_row = rng.integers(0, 3, (5, 2)), {"sample_weight": positive[..., 0]}
    labels[0, 0] = -100
    for loss in LOSSES:
        options = next((each for each in loss.variants if not {*each} & {*loss.arrays}), {})
        weights = {"sample_weight": positive[0]} | dict.fromkeys(loss.arrays, positive[1, 0])
        yield Problem(loss.name, *loss.batch(x.shape, "f8"), weights, options, True)
    weights = {"weight": positive[0, 0], **by_row}
    yield Problem("cross_entropy", x, labels, weights, {"label_smoothing": 0.25}, True)
    yield Problem("cross_entropy", x, positive / 3, {}, {"axis": 1}, True)
    yield Problem("cross_entropy", x, labels, {}, {"softcap": 2.0, "z_loss": 0.25})
    yield Problem("nll_loss", x, labels, weights, {})
    yield Problem("kl_div_with_logits", x, positive, by_row, {"temperature": 2.0})
    yield Problem("dice_loss", x, positive - 0.5, {}, {"axis": (0, 2), "smooth": 0.5})
    lengths = {"input_lengths": np.array([5, 4]), "target_lengths": np.array([2, 1])}
    yield Problem("ctc_loss", x, np.array([[0, 1], [1, 1]]), lengths, {"blank": 2})


PROBLEMS = list(_problems())
# One pointwise loss, and each of the others.
VARIED = [next(each for each in PROBLEMS if each.name == "huber_loss"), *PROBLEMS[len(LOSSES) :]]


def each_problem_of(problems):
    return pytest.mark.parametrize("problem", problems, ids=lambda each: each.name)
