"""What only the Dice loss has: several summed axes, and a target for each element."""

import itertools
from functools import partial

import numpy as np
import pytest

from pylossops import reference
from tests.cuda.plans import along, reaching
from tests.rows.placements import PLACEMENTS
from tests.rows.training_checks import check
from tests.support import (
    FLOATS,
    LAYOUTS,
    assert_accurate,
    assert_all_same_bits,
    assert_same_at_any_thread_count,
    each_value,
    every_float,
    f32,
    inf,
    nan,
)
from tools.accuracy.hard_rows import DICE
from tools.accuracy.row_inputs import factors, logits, mask_for, sample_weights

IMAGE_AXES = [None, (0, 2, 3), (2, 3), (1, 3), (0, 1, 2, 3)]
every_image_axis = pytest.mark.parametrize("axis", IMAGE_AXES, ids=str)


def check_items(ops, x, mask, axis, **options):
    items = reference.dice_loss(x, mask, axis=axis, reduction="none", validate=False).shape
    arrays = {"sample_weight": sample_weights(items, "f4"), "out_grad": factors(items, "f4")}
    check(ops, DICE, x, mask, axis=axis, reduction="none", **arrays | options)


def each_item(ops, x, mask, **options):
    return ops.dice_loss(x, mask, reduction="none", return_grad=True, **options)


def channels_last(array):
    return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1)


def test_every_set_of_axes(ops):
    x = logits((3, 4, 5, 6))
    for count in range(1, 5):
        for axis in itertools.combinations(range(4), count):
            check_items(ops, x, mask_for(x, ignored=0.2), axis)


@pytest.mark.parametrize("axis", IMAGE_AXES[1:], ids=str)
def test_the_reference_takes_several_axes_as_one(axis):
    x = logits((3, 4, 5, 6), "f8")

    def flat(array):
        last = np.moveaxis(array, axis, range(-len(axis), 0))
        return last.reshape(*last.shape[: -len(axis)], -1)

    loss, grad = each_item(reference, x, mask_for(x, 0.2), axis=axis)
    want = each_item(reference, flat(x), flat(mask_for(x, 0.2)), axis=-1)
    np.testing.assert_allclose(loss, want[0], 1e-14, strict=True)
    np.testing.assert_allclose(flat(grad), want[1], 1e-12)


def test_ways_to_name_the_axes(ops):
    for shape, axis, others in [
        ((3, 4, 5, 6), (1, 2, 3), [None, (3, 1, 2), (-1, -2, -3)]),
        ((3, 4, 5, 6), (0, 2), [(2, 0), (-4, np.int64(2))]),
        ((3, 4), 1, [None, (1,), -1, np.int8(1)]),
        ((7,), 0, [None, (-1,)]),
    ]:
        x = logits(shape)
        want = each_item(ops, x, mask_for(x), axis=axis)
        for other in others:
            assert_all_same_bits(each_item(ops, x, mask_for(x), axis=other), want)
            check(ops, DICE, x, mask_for(x), axis=other, reduction="none")


@every_float
@every_image_axis
def test_channels_last_and_cropped_images(ops, dtype, axis):
    x = logits((2, 3, 9, 19), dtype)
    mask = mask_for(x, ignored=0.1)
    check_items(ops, channels_last(x), channels_last(mask), axis)
    check_items(ops, channels_last(x), mask, axis)
    check_items(ops, x[:, :, 1:-1, 2:], channels_last(mask)[:, :, 2:, :-2], axis)
    check_items(ops, x[::-1, ::2, :, ::3], mask[:, 1:, ::-1, :7], axis)


@each_value
@every_image_axis
@pytest.mark.parametrize("place", PLACEMENTS.values(), ids=PLACEMENTS)
def test_layouts(ops, axis, place):
    x = logits((2, 3, 5, 11))
    for layout in (*LAYOUTS.values(), channels_last):
        on_images = place(lambda a, layout=layout: layout(a) if a.ndim == 4 else a.copy(), ops)
        check_items(on_images, x, mask_for(x, ignored=0.1), axis)


@each_value
@every_image_axis
def test_images_that_are_split_among_threads(cpu_ops, axis):
    x = logits((2, 2, 131, 133))
    for logit_map, mask in [(x, mask_for(x) > 0.5), (channels_last(x), mask_for(x, ignored=0.1))]:
        check(cpu_ops, DICE, logit_map, mask, axis=axis)
        assert_same_at_any_thread_count(partial(each_item, cpu_ops, logit_map, mask, axis=axis))


def test_images_that_are_split_among_blocks(gpu_ops):
    x = logits((2, 2, 131, 133))
    with reaching(gpu_ops, along(parts=4), along(parts=8)) as ops:
        check(ops, DICE, x, mask_for(x) > 0.5, axis=(0, 2, 3))
        check(ops, DICE, x[..., 1:], mask_for(x, ignored=0.1)[..., 1:], axis=(0, 1, 2, 3))


def test_a_sum_of_millions_of_equal_terms(cpu_ops):
    """Their roundings all agree. Copies of an image do not change its unsmoothed loss."""
    x, mask = f32([0.3, -1.7]), np.array([True, False])
    want = reference.dice_loss(x, mask, smooth=0)
    for shape, axis in [((2**21,), 0), ((2**20, 2), (0, 1)), ((2**11, 2**10), (0, 1))]:
        tiled = (np.tile(each, 2**20).reshape(shape) for each in (x, mask))
        assert_accurate(cpu_ops.dice_loss(*tiled, smooth=0, axis=axis), want)


@each_value
@every_float
def test_masks_of_any_dtype(ops, dtype):
    for shape in [(9, 5), (2, 3, 101)]:
        x = logits(shape, dtype)
        for other in ("?", "u1", "i1", "i8", ">i2", *FLOATS):
            check(ops, DICE, x, (mask_for(x) > 0.5).astype(other), reduction="none")


@pytest.mark.parametrize(
    ("ignore_index", "dtype"), [(255, "u1"), (-1, "i1"), (nan, "f4"), (0.5, "f2"), (0, "?")]
)
def test_ignored_elements_hide_anything(ops, ignore_index, dtype):
    for width in (6, 300):
        x = logits((4, width))
        mask = (mask_for(x) > 0.5).astype(dtype)
        x[:, ::2] = np.resize([nan, inf, -inf], width // 2)
        mask[:, ::2], mask[:, 1] = ignore_index, 1
        x[3], mask[3] = nan, ignore_index
        loss, grad = ops.dice_loss(x, mask, ignore_index=ignore_index, return_grad=True)
        assert_accurate(
            loss, reference.dice_loss(x[:3, 1::2], mask[:3, 1::2], ignore_index=ignore_index)
        )
        assert not grad[:, ::2].any()
        assert not grad[3].any()
        check(ops, DICE, x, mask, ignore_index=ignore_index)


def test_nan_spoils_the_elements_of_its_item_that_are_not_ignored(ops):
    loss, grad = each_item(ops, f32([[nan, 0, 0], [0, 0, 0]]), f32([[0, 1, -100]] * 2))
    assert np.isnan(loss).tolist() == [True, False]
    assert np.isnan(grad).tolist() == [[True, True, False], [False] * 3]


def test_a_denominator_of_zero_gives_zero_and_counts_in_a_mean(ops):
    x, mask = f32([[-inf, -inf], [0, -inf]]), f32([[0, 0], [0, 0]])
    for library in (ops, reference):
        loss, grad = library.dice_loss(x, mask, smooth=0, return_grad=True)
        assert loss == 0.5
        assert not grad.any()


def test_infinite_logits_give_the_limit(ops):
    loss, grad = each_item(ops, f32([[inf, -inf], [-inf, inf]]), f32([[1, 0], [1, 0]]), smooth=2)
    assert loss.tolist() == [0, 0.5]
    assert not grad.any()


def test_targets_are_clipped(ops):
    x = logits((2, 4))
    want = each_item(ops, x, f32([[0, 1, 0.5, 1]] * 2))
    for mask, validate in [([-0.009, 1.009, 0.5, 1], True), ([-3, 255, 0.5, inf], False)]:
        assert_all_same_bits(each_item(ops, x, f32([mask] * 2), validate=validate), want)
    loss, _ = each_item(ops, x, f32([[0, nan, 0, 0], [0] * 4]), validate=False)
    assert np.isnan(loss).tolist() == [True, False]


@pytest.mark.parametrize("size", [8, 1024])
def test_an_unchecked_infinite_target_is_clipped(ops, size):
    mask = np.zeros(size, "f4")
    mask[0] = inf
    loss = ops.dice_loss(np.zeros(size, "f4"), mask, validate=False)
    assert_accurate(loss, 1 - 2 / (size / 2 + 2))


@pytest.mark.parametrize("size", [16, 1024])
def test_an_empty_mask_has_no_gradient_under_loss_scaling(ops, size):
    x, mask = np.full(size, -86, "f4"), np.zeros(size, "f4")
    loss, grad = ops.dice_loss(x, mask, smooth=0, return_grad=True, out_grad=65536.0)
    assert loss == 1
    assert not grad.any()


@pytest.mark.parametrize("order", "CF")
def test_a_sparse_mask(ops, order):
    """A few terms near 1 make up most of each sum, so its roundings do not average out."""
    rng = np.random.default_rng(1)
    x = (rng.normal(size=(6000, 279)) - 8).astype("f4", order)
    check(ops, DICE, x, (rng.random(x.shape) < 0.02).astype("f4", order), reduction="sum")


@pytest.mark.parametrize("width", [2, 300])
def test_nan_reaches_an_item_whose_probabilities_underflow(ops, width):
    x, mask = f32([[-200], [-inf], [0]]).repeat(width, 1), f32([[0], [0], [-100]]).repeat(width, 1)
    for name in ("out_grad", "sample_weight"):
        loss, grad = each_item(ops, x, mask, **{name: nan})
        np.testing.assert_array_equal(loss, [0, 0, 0] if name == "out_grad" else [nan, nan, 0])
        np.testing.assert_array_equal(grad, f32([[nan], [nan], [0]]).repeat(width, 1))
