"""Holds the training losses over rows to their documented bounds, with any of their options."""

from typing import Any, NamedTuple

import numpy as np
import pytest

from pylossops import reference
from tests.rows.checks import (
    bound,
    compare,
    factors,
    gradient_terms,
    labels_for,
    probabilities_for,
    total,
)
from tests.support import compute_type, inf

NLL, KL, DICE = "nll_loss", "kl_div_with_logits", "dice_loss"


class Sizes(NamedTuple):
    """Of each item before `sample_weight`, with the summed axes kept. Terms of 0 ask for a
    relative error."""

    counts: Any  # in a mean's denominator
    ulps: Any = 8
    loss_terms: Any = 0
    grad_terms: Any = 0
    more_grad_ulps: Any = 0


def _size(array):
    return abs(np.asarray(1 if array is None else array).astype("f8"))


def _finite(terms):
    return np.where(np.isfinite(terms), terms, 0)


def _at_labels(values, target, axis, options):
    """Times the labels' weights. A bad label gives 1."""
    given = {name: options[name] for name in ("weight", "ignore_index") if name in options}
    picked = reference.nll_loss(
        values, target, axis=axis, reduction="none", validate=False, **given
    )
    return np.expand_dims(np.nan_to_num(abs(picked), nan=1, posinf=0), axis)


def _cross_entropy(x, target, axis, options):
    is_soft = target.shape == x.shape and x.shape[axis] > 1
    counts = 1 if is_soft else _at_labels(np.ones(x.shape), target, axis, options)
    cap, z_loss, y = options.get("softcap"), options.get("z_loss"), x.astype("f8")
    ulps, slope, more, terms = bound(x, axis), 1, 0, 0
    if cap:  # the slope's exponential has the rounded argument 2 * x / cap
        more = 2 * np.fmin(2 * abs(y) / cap, -np.log(np.finfo(compute_type(x.dtype)).tiny))
        ulps, slope = 8 + 2 * 4 * cap, np.cosh(y / cap) ** -2
        y = np.where(y == -inf, y, cap * np.tanh(y / cap))
    if is_soft or z_loss or options.get("label_smoothing"):
        target = _size(target) if is_soft else target.reshape(np.delete(x.shape, axis))
        alone = options | {"out_grad": None, "weight": _size(options.get("weight"))}
        terms = gradient_terms(y, target, axis, "sum", alone)
    if not z_loss:
        return Sizes(counts, ulps, 0, terms * slope, more)
    log_p = reference.log_softmax(y, axis)
    log_sum = abs(y.max(axis, keepdims=True)) - log_p.max(axis, keepdims=True)
    terms = terms + 2 * z_loss * log_sum * np.exp(log_p)
    return Sizes(counts, ulps, z_loss * log_sum**2, terms * slope, more)


def _nll(x, target, axis, options):
    """Entries above 0, which are no log-probabilities, cancel the others in a sum."""
    terms = _at_labels(x, target, axis, options)
    return Sizes(_at_labels(np.ones(x.shape), target, axis, options), loss_terms=terms)


def _kl(x, teacher, axis, options):
    temperature, compute = options.get("temperature", 1), compute_type(x.dtype)
    rows = [each.astype("f8") for each in (x, teacher)]
    rows = [(each - _finite(each.max(axis, keepdims=True))) / temperature for each in rows]
    spread = np.fmax(*(bound(each, axis) for each in rows))
    ulps = np.fmin(spread, bound(np.array([0, 1e3], compute)))  # the compute type's limit
    log_p, log_q = (reference.log_softmax(each, axis) for each in rows)
    loss_terms = temperature**2 * total(_finite(-np.exp(log_q) * (log_q + log_p)), axis)
    return Sizes(1, ulps, loss_terms, temperature * (np.exp(log_p) + np.exp(log_q)))


def _dice(x, target, axes, options):
    t, smooth, ignored = (
        target.astype("f8"),
        options.get("smooth", 1),
        options.get("ignore_index", -100),
    )
    kept = ignored is None or ~np.isclose(t, ignored, rtol=0, atol=1e-5, equal_nan=True)
    p, t = (np.where(kept, each, 0) for each in (reference.sigmoid(x), np.clip(t, 0, 1)))
    size = total(p + t, axes) + smooth
    terms = ((2 * total(p * t, axes) + smooth) / size + 2 * t) * p / size
    counts = np.broadcast_to(kept, x.shape).any(axes, keepdims=True)
    return Sizes(counts, grad_terms=terms * reference.sigmoid(-x.astype("f8")))


_SIZES = {"cross_entropy": _cross_entropy, NLL: _nll, KL: _kl, DICE: _dice}


def summed_axes(name, x, options):
    axis = options.get("axis", None if name == DICE else -1)
    return tuple(range(1, x.ndim)) or 0 if axis is None else axis


@np.errstate(all="ignore")
def allowances(name, x, target, options):
    """The dtype, the ULP and the summed magnitudes of terms, for the loss, gradient and Hessian."""
    axis, reduction = summed_axes(name, x, options), options.get("reduction", "mean")
    sizes, items = _SIZES[name](x, target, axis, options), np.delete(x.shape, axis)

    def for_each_item(factor):
        return np.expand_dims(np.broadcast_to(_size(factor), items), axis)

    share = for_each_item(options.get("sample_weight"))
    if reduction == "mean":
        share = share / (np.sum(share * sizes.counts) or 1)
    ulps = np.broadcast_to(sizes.ulps, share.shape)
    terms = _finite(share * sizes.loss_terms)
    if reduction == "none":
        loss = ulps.reshape(items), terms.reshape(items)
    else:
        loss = ulps.max(initial=8), terms.sum()
    grad_terms = _finite(share * for_each_item(options.get("out_grad")) * sizes.grad_terms)
    grad = x.dtype, ulps + sizes.more_grad_ulps, grad_terms
    return (compute_type(x.dtype), *loss), grad, (x.dtype, ulps, 0)


def count_results(options):
    return 3 if options.get("return_hess") else 2 if options.get("return_grad") else 1


def check(ops, name, x, target, **options):
    """Against the reference, with the gradient unless the options say otherwise."""
    options = {"return_grad": True} | options
    bounds = allowances(name, x, target, options)[: count_results(options)]
    compare(ops, name, (x, target), options, *bounds)


def teacher_for(x, dtype=None):
    """It masks what the student masks."""
    teacher = np.random.default_rng(9).normal(0, 3, x.shape)
    return np.where(x.astype("f8") == -inf, -inf, teacher).astype(dtype or x.dtype)


def mask_for(x, ignored=0.0):
    """Mostly 0 and 1, as a resized mask is."""
    rng = np.random.default_rng(10)
    mask = np.clip(rng.normal(0, 2, x.shape), 0, 1)
    return np.where(rng.random(x.shape) < ignored, -100, mask).astype(x.dtype)


def sample_weights(shape, dtype):
    """Every fifth item from the third has none."""
    weights = factors(shape, dtype, seed=11)
    weights.flat[2::5] = 0
    return weights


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
        return getattr(ops, self.name)(x, target, **options | changes)

    def check(self, ops, x, axis=-1, **changes):
        target, options = self.arguments(x, axis)
        if self.target is probabilities_for and x.shape[axis] == 1:
            target = target.squeeze(axis) * 0  # one class has no probabilities
        check(ops, self.name, x, target, **options | changes)


def some_labels(x, axis):
    labels = labels_for(x, axis)
    labels.flat[3::7] = -100
    return labels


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
    "kl": Form(KL, lambda x, axis: teacher_for(x), {"temperature": 2.5}, ("sample_weight",)),
    "dice": Form(DICE, lambda x, axis: mask_for(x, ignored=0.1), {}, ("sample_weight",)),
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
