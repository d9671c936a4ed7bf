"""Known values, special values and the shared keywords of the training losses over rows."""

import functools
import itertools

import numpy as np
import pytest

from pylossops import reference
from tests.oracle import assert_exact
from tests.rows.checks import special_rows
from tests.rows.training_checks import FORMS, WIDTHS, check, every_form, run
from tests.support import (
    BFLOAT16,
    FLOATS,
    REDUCTIONS,
    assert_accurate,
    assert_same_bits,
    both_precisions,
    compute_type,
    each_value,
    every_float,
    f32,
    inf,
    nan,
)
from tools.accuracy.hard_rows import DICE, ENTROPY, JS, KL, NLL, operands
from tools.accuracy.row_inputs import factors, labels_for, logits

CE = "cross_entropy"
KNOWN = {  # the function, its arguments and options, the loss and the gradient
    "z-loss": (
        CE, [0, 1, 2], 0, {"z_loss": 0.25}, 3.85674758, [-0.801590354, 0.539333334, 1.46606],
    ),
    "a cap keeps a mask": (
        CE, [0, 1, -inf], 0, {"softcap": 2}, 1.25844339, [-0.71590409, 0.563021149, 0],
    ),
    "0 log 0": (KL, [0, 1, -inf], [1, 0, -inf], {}, 0.462117157, [-0.462117157, 0.462117157, 0]),
    "the student masks": (
        KL, [0, 1, -inf], [2, 0, 0], {"reverse": True}, 1.11945881, [-0.5898358, 0.5898358, 0],
    ),
    "mean over rows": (
        KL, [[[0, 1]] * 3] * 2, [[[1, 0]] * 3] * 2, {"temperature": 4}, 0.497412007,
        [[[-0.0829020012, 0.0829020012]] * 3] * 2,
    ),
    "weight 0 on -inf": (
        NLL, [[-inf, 0], [-1, -0.5]], [0, 1], {"weight": [0, 1]}, 0.5, [[0, 0], [0, -1]],
    ),
    "nothing in common": (JS, [0, -inf], [-inf, 0], {}, 0.693147181, [0, 0]),
    "which side beta weighs": (
        JS, [0, 1, 2], [2, 0, 0], {"beta": 0.25, "temperature": 2}, 0.272985136,
        [-0.124834850, 0.0252122938, 0.0996225564],
    ),
    "a masked class": (
        ENTROPY, [0, 1, -inf], None, {}, 0.582203109, [0.196611933, -0.196611933, 0],
    ),
    "a confident row": (
        ENTROPY, [30, 15, 0], None, {}, 4.89443858e-6,
        [-4.58853481e-6, 4.58853200e-6, 2.80728560e-12],
    ),
    "an empty mask": (DICE, [-5] * 4, [0] * 4, {}, 0.0260733826, [0.00630590151] * 4),
}  # fmt: skip


@every_float
def test_known_values(ops, dtype):
    for (name, x, target, options, *want), library in itertools.product(
        KNOWN.values(), (ops, reference)
    ):
        x, exact = np.array(x, dtype), tuple(map(np.array, want))
        got = run(library, name, x, target, return_grad=True, **options)
        if got[0].dtype == "f8":  # they are given to nine digits
            np.testing.assert_allclose(np.append(*got), np.append(*exact), rtol=5e-9)
        else:
            assert_exact(got, exact, name, *operands(name, x, target), return_grad=True, **options)


def test_the_hessian_is_the_same_for_any_label(ops):
    for library, label in itertools.product((ops, reference), range(3)):
        hess = library.cross_entropy(f32([0, 1, 3]), label, return_hess=True, return_grad=False)[2]
        np.testing.assert_allclose(hess, [0.0402452, 0.1011547, 0.1318052], rtol=1e-6)


@every_form
def test_each_reduction_with_and_without_derivatives(ops, form):
    for width in WIDTHS:
        x = logits((9, width))
        for reduction in REDUCTIONS:
            form.check(ops, x, reduction=reduction, out_grad=-1.5)
            alone = {"return_grad": False, "out_grad": None}
            alone |= dict.fromkeys(form.options.keys() & {"return_hess"}, False)
            form.check(ops, x, reduction=reduction, **alone)


# sample_weight


@each_value
@every_form
def test_sample_weight_broadcasts_from_any_dtype(ops, form):
    x = logits((4, 6, 9))
    for shape, dtype in [((), "f8"), ((9,), "f2"), ((4, 1), "i2"), ((1, 9), "?"), ((4, 9), ">f4")]:
        weight = np.asarray(2 * factors(shape, "f2") - 1).astype(dtype)
        form.check(ops, x, 1, sample_weight=weight, reduction="mean", out_grad=None)


@each_value
@every_form
def test_a_whole_sample_weight_repeats_its_item(ops, form):
    x, times = logits((9, 5), "f8"), np.arange(9) % 4
    target, options = form.arguments(x)
    options |= {"reduction": "mean", "out_grad": None, "sample_weight": None}
    function = functools.partial(run, ops, form.name)
    loss, *derivatives = function(x, target, **options | {"sample_weight": times})
    want, *of_copies = function(x.repeat(times, 0), target.repeat(times, 0), **options)
    assert loss == pytest.approx(want, rel=1e-14)
    for got, copies in zip(derivatives, of_copies, strict=True):
        np.testing.assert_allclose(
            got.repeat(times, 0), copies * times.repeat(times)[:, None], 1e-12
        )


@every_form
@pytest.mark.parametrize("axis", [0, 1])
def test_an_item_without_weight_is_not_checked_and_hides_anything(ops, form, axis):
    for width in WIDTHS:
        x = logits((width, 18) if axis == 0 else (18, width))
        target, options = form.arguments(x, axis)
        weight = factors(18, "f4") * (np.arange(18) % 2)
        np.moveaxis(x, axis, 1)[::2] = special_rows(width, "f4")[1::2]
        rows = target if target.ndim == 1 else np.moveaxis(target, axis, 1)
        rows[::2], rows[::4] = 777, nan if target.dtype.kind == "f" else -1
        upstream = np.where(weight, 2, f32([nan, inf, -inf] * 6))
        for reduction, out_grad in [("none", upstream), ("mean", None)]:
            options |= {"sample_weight": weight, "reduction": reduction, "out_grad": out_grad}
            check(ops, form.name, x, target, **options)
            loss, *derivatives = run(ops, form.name, x, target, **options)
            assert np.isfinite(loss).all()
            assert not any(np.moveaxis(each, axis, 1)[::2].any() for each in derivatives)


@each_value
@every_form
def test_a_mean_over_nothing_is_zero(ops, form):
    for x in (logits((9, 5)), np.full((3, 300), nan, "f4")):
        results = form.run(ops, x, sample_weight=0.0, reduction="mean", out_grad=inf)
        assert not any(each.any() for each in results)


def test_a_mean_over_labels_divides_by_both_weights(ops):
    options = {"weight": [1, 3], "sample_weight": [2, 5, 7]}
    x, labels = f32([[-1, -2], [-4, -8], [-16, -32]]), [0, 1, -100]
    assert_accurate(ops.nll_loss(x, labels, **options), np.array((2 * 1 + 15 * 8) / 17))
    loss = ops.cross_entropy(0 * x, labels, z_loss=1, **options)
    assert_accurate(loss, np.array((17 * np.log(2) + 7 * np.log(2) ** 2) / 17))
    loss = ops.cross_entropy(0 * x, f32([[1, 0], [0, 1], [0, 1]]), **options)
    assert_accurate(loss, np.array((2 + 15 + 21) * np.log(2) / 14))


# Special values


@every_form
@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_infinities_and_nan_anywhere_in_a_row(ops, form, dtype):
    for classes, axis in [(10, 1), (40, 1), (70, 1), (300, 1), (10, 0), (131, 0)]:
        x = np.ascontiguousarray(np.moveaxis(special_rows(classes, dtype), 1, axis))
        form.check(ops, x, axis, reduction="none", sample_weight=None)


@every_form
def test_ignored_rows_hide_anything(ops, form):
    for width in WIDTHS:
        x = special_rows(width, "f4")
        target, options = form.arguments(x)
        if form.name == DICE or target.ndim == 1:
            target[...], options["sample_weight"] = -100, np.resize([1, nan, inf], len(x))
        else:
            options["sample_weight"] = np.zeros(len(x))
        options |= {"reduction": "none", "out_grad": np.full(len(x), nan)}
        assert not any(each.any() for each in run(ops, form.name, x, target, **options))


@every_form
def test_masks(ops, form):
    for width in WIDTHS:
        x = logits((9, width))
        x[np.random.default_rng(3).random(x.shape) < 0.4] = -inf
        x[np.arange(9), labels_for(x)] = 1
        changes = dict.fromkeys(form.options.keys() & {"label_smoothing"}, 0.0)
        form.check(ops, x, **changes)
        loss, *derivatives = form.run(ops, x, **changes)
        assert np.isfinite(loss).all()
        assert not any(each[x == -inf].any() for each in derivatives)


@both_precisions
def test_a_cap_takes_in_infinity_and_the_largest_numbers(ops, dtype):
    largest = np.finfo(dtype).max
    x = np.array([[inf, inf, 0], [largest, -largest, inf]], dtype)
    loss, grad = ops.cross_entropy(x, [0, 1], softcap=0.5, reduction="none", return_grad=True)
    capped = np.array([[0.5, 0.5, 0], [0.5, -0.5, 0.5]])
    assert_accurate(loss, reference.cross_entropy(capped, [0, 1], reduction="none"))
    want = np.zeros((2, 3))
    want[0, 2] = reference.softmax(capped)[0, 2]
    assert_accurate(grad, want)


def test_class_weights_do_not_scale_the_z_loss(ops):
    options = {"weight": [0, 5], "z_loss": 0.5, "reduction": "sum", "return_grad": True}
    loss, grad = ops.cross_entropy(f32([[1, 1]]), [0], **options)
    log_sum = 1 + np.log(2)
    assert_accurate(loss, np.array(log_sum**2 / 2))
    assert_accurate(grad, np.full((1, 2), log_sum / 2))


@pytest.mark.parametrize("form", ["sample_weight", "all on labels", "hess", "nll"])
def test_without_validation_a_bad_label_makes_its_row_nan(ops, form):
    form, labels = FORMS[form], np.array([0, 999, -1, 2**40, -100, 4])
    for width in WIDTHS:
        x = logits((6, width))
        options = form.arguments(x)[1] | {"validate": False, "sample_weight": np.arange(1.0, 7)}
        check(ops, form.name, x, labels, **options)
        loss, *derivatives = getattr(ops, form.name)(x, labels, **options | {"reduction": "none"})
        for is_nan in (np.isnan(loss), *(np.isnan(each).all(1) for each in derivatives)):
            assert is_nan.tolist() == [False, True, True, True, False, False]


@pytest.mark.parametrize("name", [CE, NLL])
def test_an_unchecked_label_that_may_be_rounded_counts_as_one(ops, name):
    labels, weight = np.array([312, 7], BFLOAT16), np.full(512, 3.0)
    check(ops, name, logits((2, 512)), labels, weight=weight, validate=False)


# nll_loss


@every_float
def test_nll_reads_only_the_labels_entries(ops, dtype):
    for width in WIDTHS:
        x = logits((9, width), dtype)
        labels = labels_for(x)
        is_label = labels[:, None] == np.arange(width)
        others = np.resize([nan, inf, -inf], x.shape).astype(dtype)
        loss, grad = ops.nll_loss(
            np.where(is_label, x, others), labels, reduction="none", return_grad=True
        )
        assert_same_bits(loss, -x[is_label].astype(compute_type(dtype)))
        assert np.array_equal(grad.astype("f8"), -1.0 * is_label)


def test_nll_of_special_entries(ops):
    x = f32([[-inf, 0], [inf, 0], [nan, 0]])
    loss, grad = ops.nll_loss(x, [0, 0, 0], reduction="none", return_grad=True)
    np.testing.assert_array_equal(loss, [inf, -inf, nan])
    np.testing.assert_array_equal(grad, [[-1, 0], [-1, 0], [nan, nan]])


def test_nll_is_flat_beside_the_label_whatever_the_upstream_holds(ops):
    options = {"reduction": "none", "return_grad": True, "out_grad": [nan, inf]}
    for library in (ops, reference):
        grad = library.nll_loss(f32([[-1, -2]] * 2), [0, 1], **options)[1]
        np.testing.assert_array_equal(grad, [[nan, 0], [0, -inf]])
