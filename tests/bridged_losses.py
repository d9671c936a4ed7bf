"""A small call of each training loss that the bridges serve."""

from typing import NamedTuple

import numpy as np
import pytest

import pylossops
from pylossops import reference
from pylossops._declarations import DECLARED
from tools.pointwise.table import LOSSES


class Problem(NamedTuple):
    name: str
    x: np.ndarray
    target: np.ndarray  # or the sample weights, of a loss that has no target
    arrays: dict  # the further ones
    options: dict
    has_second_order: bool = False

    @property
    def loss(self):
        return getattr(pylossops, self.name)

    def with_target(self, target):
        return {DECLARED[self.name].arrays[1]: target}

    def wanted(self, x=None, **more):
        """The reference's loss and gradient."""
        function, x = getattr(reference, self.name), self.x if x is None else x
        arrays = self.with_target(self.target) | self.arrays
        return function(x, **arrays, **self.options | more, return_grad=True)

    def named_arrays(self):
        return {DECLARED[self.name].names[0]: self.x} | self.with_target(self.target) | self.arrays

    def slope(self, name, upstream, **more):
        """The reference's gradient for that array, by central differences."""

        def total(values):
            arrays = self.named_arrays() | {name: values}
            return np.sum(upstream * getattr(reference, self.name)(**arrays, **self.options | more))

        at = self.named_arrays()[name]
        steps = 1e-6 * np.eye(at.size).reshape(-1, *at.shape)
        return np.reshape([(total(at + h) - total(at - h)) / 2e-6 for h in steps], at.shape)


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
    yield Problem("kl_div_with_logits", x, positive, {}, {"reverse": True, "axis": 0})
    yield Problem("js_div_with_logits", x, positive, by_row, {"beta": 0.25, "temperature": 2.0})
    yield Problem("softmax_entropy", x, positive[..., 0], {}, {"temperature": 2.0})
    yield Problem("dice_loss", x, positive - 0.5, {}, {"axis": (0, 2), "smooth": 0.5})
    yield Problem("softmax_focal_loss", x, labels, weights, {"gamma": 1.5})
    yield Problem("softmax_dice_loss", x, labels, {"weight": positive[0, 0]}, {"alpha": 0.25})
    picture = rng.random((5, 2, 3, 6))
    window = {"data_range": 1.0, "window_size": 3}
    yield Problem("ssim_loss", picture, picture**2, by_row, window.copy())
    window |= {"window_size": 1, "scale_weights": (0.5, 0.25), "axis": (0, 3)}
    yield Problem("ms_ssim_loss", picture, picture**2, {}, window)
    lengths = {"input_lengths": np.array([5, 4]), "target_lengths": np.array([2, 1])}
    yield Problem("ctc_loss", x, np.array([[0, 1], [1, 1]]), lengths, {"blank": 2})
    yield Problem(
        "rnnt_loss", rng.normal(size=(2, 6, 3, 3)), np.array([[2, 1], [1, 1]]), lengths, {}
    )


PROBLEMS = list(_problems())
# One pointwise loss, and each of the others.
VARIED = [next(each for each in PROBLEMS if each.name == "huber_loss"), *PROBLEMS[len(LOSSES) :]]
_HIDDEN, _MATRIX, _BIAS = (np.random.default_rng(1).normal(size=n) for n in [(5, 2, 4), (3, 4), 3])
# Its "target" is the layer's weight.
LINEAR = Problem(
    "linear_cross_entropy", _HIDDEN, _MATRIX,
    {"target": VARIED[1].target, "linear_bias": _BIAS, **VARIED[1].arrays},
    {"softcap": 2.0, "chunk_size": 4},
)  # fmt: skip
_FIELD = {"transitions": _MATRIX[:, :3], "start": _BIAS, "end": _MATRIX[:, 3]}
CRF = Problem("crf_loss", *VARIED[1][1:3], _FIELD | {"mask": _HIDDEN[..., 0] > -1}, {})
# Those that differentiate several arrays.
SEVERAL = [each for each in (*PROBLEMS, CRF, LINEAR) if len(DECLARED[each.name].differentiates) > 1]


def each_problem_of(problems):
    return pytest.mark.parametrize("problem", problems, ids=lambda each: each.name)
