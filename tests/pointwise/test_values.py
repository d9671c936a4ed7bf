"""Each loss of the table, element by element. This includes a quick part of `make accuracy`."""

import functools
import itertools

import numpy as np
import pytest

from pylossops import reference
from pylossops.testing import gradcheck
from tests.oracle import Through
from tests.pointwise.checks import all_three, every_loss, every_variant
from tests.support import (
    FLOATS,
    REDUCTIONS,
    assert_printed,
    cast,
    each_value,
    every_float,
    f32,
    nan,
)
from tools.accuracy.losses import RESULTS, LossTruth, pairs
from tools.pointwise.exact import mp, mpmath_functions
from tools.pointwise.row import Variant
from tools.pointwise.table import VARIANTS


@every_loss
def test_known_values(ops, loss):
    assert loss.known
    for each, known in itertools.product((ops, reference), loss.known):
        got = all_three(each, loss, f32(known.x), f32(known.t), **known.options)
        for result, want in zip(got, known.results, strict=True):
            if want is not None:
                assert_printed(cast(result, "f4"), want)


@functools.cache
def truths(variant, dtype):
    """A sample by mpmath, after a sweep where float64 is exact enough for that."""
    batches = pairs(variant.loss, dtype, density=4, samples=600 if dtype == "f8" else 4000)
    x, t = map(np.concatenate, zip(*batches, strict=True))
    if dtype == "f8":
        return [LossTruth(variant, x, t)]
    some = np.random.default_rng(0).choice(x.size, 300)
    return [LossTruth(variant, x, t), LossTruth(variant, x[some], t[some], use_mpmath=True)]


def broken(truth, ops):
    found = zip(RESULTS, truth.judge(ops), strict=True)
    return {result: worst for result, worst in found if worst.share > 1}


@every_float
def test_whole_range(ops, dtype):
    assert not {
        str(v): b for v in VARIANTS for each in truths(v, dtype) if (b := broken(each, ops))
    }


def test_the_reference_over_the_whole_range():
    assert not {str(v): b for v in VARIANTS if (b := broken(truths(v, FLOATS[3])[0], reference))}


@every_loss
def test_an_error_in_any_result_is_seen(loss):
    def wrong(index, name, *arrays, **options):
        results = enumerate(getattr(reference, name)(*arrays, **options))
        return [each * (1 + 1e-3) + 1e-30 if i == index else each for i, each in results]

    truth = LossTruth(Variant(loss, {}), *loss.batch((50,), "f8"))
    for index, result in enumerate(RESULTS):
        assert list(broken(truth, Through(functools.partial(wrong, index)))) == [result]


@every_variant
def test_the_rows_derivatives_are_mpmaths(variant):
    loss, m = variant.loss, mpmath_functions()
    options = loss.formula_options(variant.options)

    def formula(t, order, x):
        return loss.exact(m, x, mp.mpf(t), **options)[order]

    for x, t in zip(*loss.batch((12,), "f8"), strict=True):
        _, *derivatives = mp.diffs(functools.partial(formula, t, 0), mp.mpf(x), 2)
        for order, want in enumerate(derivatives, 1):
            assert mp.almosteq(formula(t, order, mp.mpf(x)), want, 1e-14, 1e-30)


@each_value
@every_variant
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_finite_differences(ops, variant, reduction):
    x, t = variant.loss.batch((3,), "f8")
    options = {"reduction": reduction, "sample_weight": [2, 0, 0.5], **variant.options}
    three = functools.partial(all_three, ops, variant.loss, t=t, **options)
    gradcheck(lambda x: three(x)[0], lambda x, g: three(x, out_grad=g)[1], x)
    gradcheck(lambda x: three(x)[1], lambda x, g: g * three(x)[2], x)


@every_float
@every_variant
def test_nan_reaches_all_three_results(ops, variant, dtype):
    for spoiled in range(2):
        arrays = variant.loss.batch((37,), dtype)
        arrays[spoiled][[3, 36]] = nan
        options = {"validate": False, **variant.options}
        for result in all_three(ops, variant.loss, *arrays, reduction="none", **options):
            assert np.flatnonzero(np.isnan(result)).tolist() == [3, 36]
        mean, grad = getattr(ops, variant.loss.name)(*arrays, return_grad=True, **options)
        assert np.isnan(mean)
        assert np.flatnonzero(np.isnan(grad)).tolist() == [3, 36]
