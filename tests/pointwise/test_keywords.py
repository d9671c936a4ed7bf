"""The keywords that every loss of the table shares."""

import itertools

import numpy as np
import pytest

from tests.pointwise.checks import all_three, assert_weighted, every_loss, every_variant
from tests.support import (
    REDUCTIONS,
    assert_all_same_bits,
    assert_same_bits,
    each_value,
    every_float,
    inf,
    nan,
)

SHAPE = (5, 37)
WEIGHT_SHAPES = [None, (), (5, 1), (37,), SHAPE]
FLAGS = [{}, {"return_grad": True}, {"return_hess": True}]  # each has kernels of its own


def weights(shape):
    """The second is 0."""
    if shape is None:
        return None
    values = np.array(np.random.default_rng(1).uniform(0.5, 2, shape), "f4")
    values.flat[1:2] = 0
    return values


def each_form(ops, loss, x, t, **options):
    """The results of each choice of flags, as tuples."""
    function = getattr(ops, loss.name)
    return [(function(x, t, **options),), *(function(x, t, **options, **f) for f in FLAGS[1:])]


@every_float
@every_variant
def test_every_reduction_and_weight(ops, variant, dtype):
    loss = variant.loss
    x, t = loss.batch(SHAPE, dtype)
    for reduction, weight in itertools.product(REDUCTIONS, map(weights, WEIGHT_SHAPES)):
        options = {"reduction": reduction, **variant.options}
        alone, two, three = each_form(ops, loss, x, t, sample_weight=weight, **options)
        assert_weighted(three, loss, x, t, 1 if weight is None else weight, **options)
        assert_all_same_bits(alone + two, three[:1] + three[:2])


@each_value
@every_float
@every_loss
def test_out_grad_scales_both_derivatives(ops, loss, dtype):
    x, t = loss.batch(SHAPE, dtype)
    upstreams = [("none", -weights(shape)) for shape in WEIGHT_SHAPES[1:]]
    for reduction, out_grad in [*upstreams, ("sum", 0.75), ("mean", -3)]:
        for weight, flags in itertools.product((None, weights((37,))), FLAGS[1:]):
            options = {"reduction": reduction, "out_grad": out_grad}
            got = getattr(ops, loss.name)(x, t, sample_weight=weight, **options, **flags)
            assert_weighted(got, loss, x, t, 1 if weight is None else weight, **options)


@each_value
@every_float
@every_loss
def test_a_weight_of_zero_ignores_an_element_unchecked(ops, loss, dtype):
    x, t = loss.batch(SHAPE, dtype)
    weight = weights((37,))
    weight[36] = -0.0
    wild_x, wild_t = x.copy(), t.copy()
    wild_x[:, 1] = np.resize([nan, inf, -inf, *loss.predictions.bad], 5)
    wild_t[:, 36] = np.resize([nan, -inf, *loss.targets.bad], 5)
    for reduction in REDUCTIONS:
        for got in each_form(ops, loss, wild_x, wild_t, sample_weight=weight, reduction=reduction):
            assert_weighted(got, loss, x, t, weight, reduction)


@each_value
@every_loss
def test_nothing_left_gives_zeros(ops, loss):
    x, t = np.full((2, *SHAPE), nan, "f4")
    ways = {"sample_weight": 0}, {"sample_weight": np.zeros(37)}, {"ignore_index": nan}
    for reduction, way in itertools.product(REDUCTIONS, ways):
        for result in itertools.chain(*each_form(ops, loss, x, t, reduction=reduction, **way)):
            assert_same_bits(result, np.zeros_like(result))


@each_value
@every_loss
def test_a_nan_weight(ops, loss):
    """It spoils its own element and, through a mean's denominator, all that are not ignored."""
    x, t = loss.batch((4,), "f4")
    for reduction, spoiled in {"none": [1], "sum": [1], "mean": [0, 1, 3]}.items():
        got = all_three(ops, loss, x, t, sample_weight=[1, nan, 0, 2], reduction=reduction)
        wanted = spoiled if reduction == "none" else [0], spoiled, spoiled
        assert tuple(np.flatnonzero(np.isnan(each)).tolist() for each in got) == wanted


@each_value
@every_float
@every_loss
def test_ignore_index(ops, loss, dtype):
    x, t = loss.batch(SHAPE, dtype)
    valid = loss.targets.marks[1]
    for ignored, weight in itertools.product((-7, nan, valid), (None, weights((5, 1)))):
        marked = t.copy()
        marked[:, ::3] = ignored
        kept = ~np.isnan(marked) & (marked != ignored)
        wild = np.where(kept, x, np.array(nan, dtype))
        for reduction in REDUCTIONS:
            options = {"ignore_index": ignored, "sample_weight": weight, "reduction": reduction}
            for got in each_form(ops, loss, wild, marked, **options):
                share = kept if weight is None else kept * weight
                assert_weighted(got, loss, x, t, share, reduction)


@each_value
@every_loss
def test_ignore_index_none_and_its_default(ops, loss):
    x, t = loss.batch((4,), "f4")
    t[1] = -100
    assert_weighted(all_three(ops, loss, x, t, ignore_index=None, validate=False), loss, x, t)
    share = t != loss.defaults.get("ignore_index")
    assert_weighted(all_three(ops, loss, x, t, validate=False), loss, x, t, share)


@each_value
@every_loss
@pytest.mark.parametrize("at", [0, 8191, 8192, 16384, 20_000])  # a CPU's chunks have 8192
def test_one_ignored_element_wherever_it_is(ops, loss, at):
    x, t = loss.batch((20_001,), "f4")
    marked, kept = t.copy(), np.arange(t.size) != at
    marked[at] = nan
    for way in ({"ignore_index": nan}, {"sample_weight": kept}):
        for got in each_form(ops, loss, x, marked, **way):
            assert_weighted(got, loss, x, t, kept)


@each_value
@every_float
@every_loss
@pytest.mark.parametrize("shape", [(), (0,), (3, 0)], ids=str)
def test_no_axes_and_no_elements(ops, loss, dtype, shape):
    x, t = loss.batch(shape, dtype)
    for reduction, weight in itertools.product(REDUCTIONS, (None, 2.0)):
        for got in each_form(ops, loss, x, t, sample_weight=weight, reduction=reduction):
            assert_weighted(got, loss, x, t, weight or 1, reduction)
