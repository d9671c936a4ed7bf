"""Holds the training losses over rows to their documented bounds, with any of their options."""

from typing import Any, NamedTuple

import numpy as np

from tests.oracle import check_call
from tests.support import cases_of, compute_type
from tools.accuracy.hard_rows import DICE, ENTROPY, FOCAL, JS, KL, NLL, operands
from tools.accuracy.row_inputs import (
    factors,
    mask_for,
    probabilities_for,
    sample_weights,
    some_labels,
    teacher_for,
)

WIDTHS = (5, 40, 300)  # one for each kind of kernel along the last axis


def check(ops, name, x, target, **options):
    """Against the reference, with the gradient unless the options say otherwise."""
    check_call(ops, name, *operands(name, x, target), **{"return_grad": True} | options)


def run(ops, name, x, target, **options):
    return getattr(ops, name)(*operands(name, x, target), **options)


class Form(NamedTuple):
    """A loss with a choice of target and options. Each of `arrays` is made to fit the logits."""

    name: str
    target: Any
    options: dict
    arrays: tuple = ()

    def arguments(self, x, axis=-1):
        """The target and the options, which ask for derivatives."""
        items, compute = np.delete(x.shape, axis), compute_type(x.dtype)
        makers = {
            "weight": lambda: factors(x.shape[axis], compute),
            "sample_weight": lambda: sample_weights(items, compute),
            "out_grad": lambda: factors(items, compute, seed=5),
        }
        arrays = {name: makers[name]() for name in self.arrays}
        return self.target(x, axis), {"axis": axis, "return_grad": True} | self.options | arrays

    def run(self, ops, x, axis=-1, **changes):
        target, options = self.arguments(x, axis)
        return run(ops, self.name, x, target, **options | changes)

    def check(self, ops, x, axis=-1, **changes):
        target, options = self.arguments(x, axis)
        if self.target is probabilities_for and x.shape[axis] == 1:
            target = target.squeeze(axis) * 0  # one class has no probabilities
        check(ops, self.name, x, target, **options | changes)


EACH_ROW, ALL_ARRAYS = {"reduction": "none"}, ("weight", "sample_weight", "out_grad")
CAP_AND_Z, SMOOTHED = {"softcap": 3.0, "z_loss": 0.125}, {"label_smoothing": 0.125}
HESS = {"return_hess": True}
SHARDED_FORMS = {
    "sample_weight": Form("cross_entropy", some_labels, {}, ("weight", "sample_weight")),
    "softcap": Form("cross_entropy", some_labels, {"softcap": 3.0}),
    "z_loss": Form("cross_entropy", some_labels, {"z_loss": 0.125}),
    "all on labels": Form(
        "cross_entropy", some_labels, CAP_AND_Z | SMOOTHED | EACH_ROW, ALL_ARRAYS
    ),
    "all on probabilities": Form("cross_entropy", probabilities_for, CAP_AND_Z, ALL_ARRAYS[:2]),
}
FORMS = SHARDED_FORMS | {
    "hess": Form("cross_entropy", some_labels, HESS),
    "soft hess": Form("cross_entropy", probabilities_for, HESS | SMOOTHED | EACH_ROW, ALL_ARRAYS),
    "nll": Form(NLL, some_labels, {}, ("weight", "sample_weight")),
    "focal": Form(FOCAL, some_labels, {"gamma": 1.5}, ("weight", "sample_weight")),
    "squared focal": Form(FOCAL, some_labels, EACH_ROW, ("out_grad",)),
    "kl": Form(KL, lambda x, axis: teacher_for(x), {"temperature": 2.5}, ("sample_weight",)),
    "reverse kl": Form(KL, lambda x, axis: teacher_for(x), {"reverse": True}, ("sample_weight",)),
    "js": Form(
        JS, lambda x, axis: teacher_for(x), {"beta": 0.3, "temperature": 1.5}, ("sample_weight",)
    ),
    "entropy": Form(ENTROPY, lambda x, axis: x.copy(), {"temperature": 0.75}, ("sample_weight",)),
    "dice": Form(DICE, lambda x, axis: mask_for(x, ignored=0.1), {}, ("sample_weight",)),
}
# One for each formula and kind of target, where the arrays are large.
MAIN_FORMS = [
    "all on labels",
    "all on probabilities",
    "hess",
    "nll",
    "focal",
    "kl",
    "reverse kl",
    "js",
    "entropy",
    "dice",
]
every_form = cases_of("form", FORMS)
main_forms = cases_of("form", {name: FORMS[name] for name in MAIN_FORMS})
