"""Weights whose shape is ambiguous, that cancel in a mean, or that are all very large or small."""

import re
from functools import partial

import numpy as np
import pytest

import pylossops
from pylossops import c_ops, reference
from tests.peers import assert_agree
from tests.support import (
    assert_all_same_bits,
    assert_printed,
    assert_same_bits,
    cases_of,
    each_value,
    f32,
    inf,
    peer,
)
from tests.training.items import EVERY, OVER_ROWS, POINTWISE

NEGATIVE = r'sample_weight holds -1, .*use reduction="sum" and divide'
# Each is all that a dtype of weights has, beside a compute type.
TOO_EXTREME = [
    *(("f4", np.float32(scale)) for scale in (1e-44, 1e-30, 1e-16, 1e16, 1e35)),
    *(("f4", np.float64(scale)) for scale in (np.exp(-110), 1e50)),
    *(("f8", np.float64(scale)) for scale in (1e-320, 1e-160, 1e160, 1e306)),
]
WIDEST = [("f4", 1e-15), ("f4", 1e15), ("f8", 1e-150), ("f8", 1e150)]
assert_near = partial(assert_agree, epsilons=32)


def assert_refused(ops, items, message, **options):
    """Also in place, which must leave the input as it was."""
    x = items.x.copy()
    out = (None, x, None)[: 2 + items.options.get("return_hess", 0)]
    for place in ({}, {"out": out}):
        with pytest.raises(ValueError, match=rf"^{items.name}\(\): .*{message}"):
            items._replace(x=x).run(ops, **options | place)
    assert_same_bits(x, items.x)


# Shapes


def test_row_weights_do_not_land_on_columns(ops):
    x, t = f32([[1, 1], [0, 0]]), np.zeros((2, 2))
    with pytest.raises(
        ValueError, match=r"w\[:, None\] for the first or w\[None, :\] for the last"
    ):
        ops.mse_loss(x, t, sample_weight=[3, 1])
    assert ops.mse_loss(x, t, sample_weight=[[3], [1]]) == 0.75
    assert ops.mse_loss(x, t, sample_weight=[[3, 1]]) == 0.5


@each_value
@cases_of("make", POINTWISE | OVER_ROWS)
@pytest.mark.parametrize(
    ("shape", "weights", "spellings"),
    [
        ((2, 2), (2,), "w[:, None] for the first or w[None, :] for the last"),
        ((2, 3, 2), (2,), "w[:, None, None] for the first or w[None, None, :] for"),
        ((4, 2, 2), (1, 2), "w[:, :, None] for the first or w[None, :, :] for"),
        ((2, 3), (2,), "along its first axes, pass w[:, None]"),
        ((2, 1), (2,), "along its first axes, pass w[:, None]"),
    ],
)
def test_weights_that_fit_the_first_axes(make, shape, weights, spellings):
    items, options = make(shape, "f4"), {"sample_weight": np.ones(weights), "reduction": "sum"}
    assert_refused(pylossops, items, re.escape(spellings), **options, validate=False)
    with pytest.raises(ValueError, match="fits the first axes"):
        items.run(reference, **options)


@cases_of("make", POINTWISE | OVER_ROWS)
def test_weights_that_have_one_meaning(make):
    for shape, weights in [((2, 3), (3,)), ((1, 2), (2,)), ((2, 2), (1,)), ((2, 2), (2, 1))]:
        items, weight = make(shape, "f8"), np.arange(1.0, np.prod(weights) + 1).reshape(weights)
        want = items.run(reference, sample_weight=np.broadcast_to(weight, shape))
        assert_near(items.run(pylossops, sample_weight=weight), want)


def test_class_weights_stay_on_the_last_axis(ops):
    x, t = np.zeros((2, 2)), np.ones((2, 2))
    for name in ("weight", "pos_weight"):
        loss = ops.binary_cross_entropy_with_logits(x, t, **{name: [3, 1]}, reduction="none")
        np.testing.assert_allclose(loss, np.log(2) * np.array([[3, 1], [3, 1]]))


# Signs


@each_value
@cases_of("make", EVERY)
def test_a_negative_weight(ops, make):
    items, weight = make((70,), "f4"), np.resize([1.0, 0.0], 70)
    weight[-1] = -1
    assert_refused(ops, items, NEGATIVE, sample_weight=weight)
    assert_refused(ops, items, NEGATIVE, sample_weight=-1.0)
    with pytest.raises(ValueError, match='reduction="sum" and divide'):
        items.run(reference, sample_weight=weight)
    for options in ({"reduction": "sum"}, {"reduction": "none"}, {"validate": False}):
        options["sample_weight"] = weight
        assert_near(items.run(ops, **options), items.run(reference, **options))


def test_weights_that_cancel(ops):
    with pytest.raises(ValueError, match=NEGATIVE):
        ops.cross_entropy(f32([[0, 1], [2, 0]]), [0, 0], sample_weight=[1, -1])


@cases_of("make", {key: EVERY[key] for key in ("mse_loss", "poisson_loss", "labels", "dice_loss")})
def test_an_ignored_item_may_have_any_weight(ops, make):
    items = make((4,), "f4")
    items.target[1:] = -100
    got = items.run(ops, ignore_index=-100, sample_weight=[2, -1, inf, 1e-30])
    assert_near(got, items.run(reference, ignore_index=-100))
    for result in items.run(ops, ignore_index=-100, sample_weight=[0, -1, inf, 1e-30]):
        assert not result.any()


def test_a_weighted_mean_over_nothing_may_be_written_over_its_target(ops):
    target = np.full(3, -100.0)
    options = {"ignore_index": -100, "sample_weight": [1, 2, 3], "return_grad": True}
    loss, grad = ops.mse_loss(np.ones(3), target, **options, out=(None, target))
    assert loss == 0
    assert not grad.any()


def test_checking_weights_does_not_refuse_a_nan_target(ops):
    assert np.isnan(ops.mse_loss([0, 0], [1, np.nan], sample_weight=[1, 2]))


# Scale

SOME = {key: EVERY[key] for key in ("mse_loss", "binary_cross_entropy_with_logits", "ctc_loss")}
SOME |= {key: OVER_ROWS[key] for key in ("labels", "kl_div_with_logits", "dice_loss")}
SOME["ssim_loss"] = EVERY["ssim_loss"]


@each_value
@cases_of("make", SOME)
def test_weights_of_an_extreme_scale(ops, make):
    for dtype, scale in TOO_EXTREME:
        items = make((5,), dtype)
        for weight in (np.full(5, scale), np.array([0, scale, 0, 0, 0], scale.dtype), scale):
            assert_refused(ops, items, "sample_weight averages .* rescale", sample_weight=weight)


@cases_of("make", SOME)
def test_a_mean_does_not_depend_on_the_scale(ops, make):
    """Items without weight do not lower the average."""
    for dtype, scale in WIDEST:
        items = make((100,), dtype)
        for weight in (np.resize([0.5, 1.5], 100), np.arange(100) == 7):
            want = items.run(reference, sample_weight=weight)
            assert_near(items.run(ops, sample_weight=weight * scale), want)


def assert_same_means(call, name):
    """`call` takes weights by that name. Their scales are powers of two, so no bit may change."""
    for exponent, out_grad in [(-49, 1e-25), (-49, 1e25), (-20, 1e-30), (20, 1e-30), (49, 1e-25)]:
        got, want = (
            call(out_grad=out_grad, **{name: f32([0.5, 1, 2]) * f32(scale)})
            for scale in (2.0**exponent, 1)
        )
        assert_all_same_bits(got, want)


@cases_of("make", EVERY)
def test_extreme_upstream_gradients_beside_extreme_weights(ops, make):
    items = make((3,), "f4")
    assert_same_means(partial(items.run, ops), "sample_weight")

    def in_place(**options):
        x = items.x.copy()
        out = (None, x, None)[: 2 + items.options.get("return_hess", 0)]
        return items._replace(x=x).run(ops, out=out, **options)

    assert_same_means(in_place, "sample_weight")


@pytest.mark.parametrize("smoothing", [0, 1e-25])
def test_tiny_losses_beside_extreme_class_weights(ops, smoothing):
    x, labels = 60 * np.eye(3, dtype="f4"), np.arange(3)
    options = {"label_smoothing": smoothing, "return_grad": True}

    def linear(**more):
        loss, gradients = pylossops.linear_cross_entropy(x, x / 60, labels, **options, **more)
        return loss, *gradients[:2]

    for call in (partial(ops.cross_entropy, x, labels, **options), linear):
        assert_same_means(call, "weight")
        assert_same_means(call, "sample_weight")
    dice = partial(ops.softmax_dice_loss, x[None], labels[None], return_grad=True)
    assert_same_means(dice, "weight")


def test_a_tiny_gradient_in_pytorchs_backward_pass():
    torch, bridge = peer("torch"), peer("pylossops.torch")
    x = (70 * torch.eye(3)).requires_grad_()
    (2 * bridge.cross_entropy(x, torch.arange(3), weight=torch.full((3,), 1e-9))).backward()
    want = -4 / 3 * np.exp(-70)
    assert x.grad[0, 0].item() == pytest.approx(want, rel=(8 + 2 * 70) * 2**-23, abs=0)


@pytest.mark.parametrize("scale", [1e-37, 3e38])
def test_float32_weights_in_a_float64_mean(ops, scale):
    assert ops.mse_loss([1.0, 2.0], [0, 0], sample_weight=f32([scale] * 2)) == pytest.approx(2.5)
    assert ops.nll_loss([[-1.0], [-4.0]], [0, 0], weight=f32([scale])) == pytest.approx(2.5)


@pytest.mark.parametrize(("dtype", "large", "tiny"), [("f4", 1e9, 1e-30), ("f8", 1e100, 1e-250)])
def test_a_tiny_class_weight_keeps_an_infinite_loss(ops, dtype, large, tiny):
    for classes in (3, 2500):
        bias, weight = np.zeros(classes, dtype), np.full(classes, large)
        bias[-1], weight[-1] = -inf, tiny
        options = {"weight": weight, "label_smoothing": 0.5}
        want = ops.cross_entropy(bias[None], [0], **options, validate=False)
        assert ops.cross_entropy(bias[None], [0], **options) == want == inf
        layer = np.zeros((1, 1), dtype), np.zeros((classes, 1), dtype)
        assert pylossops.linear_cross_entropy(*layer, [0], linear_bias=bias, **options) == inf


def test_rescaling_loses_no_weight(ops):
    assert_printed(ops.mse_loss(f32([0, 1e18]), [0, 0], sample_weight=[1e9, 1e-30]), 1e-3)
    x, eye = f32([[0, 1], [2, 0]]), np.eye(2, dtype="f4")
    for weight, sample_weight in [([1e9, 1e-9], [1e-18, 1]), ([1e9, 1e-30], [1e-15, 1e24])]:
        options = {"weight": weight, "sample_weight": sample_weight}
        assert_printed(ops.cross_entropy(x, [0, 1], **options), 1.72009485)
        assert_printed(pylossops.linear_cross_entropy(x, eye, [0, 1], **options), 1.72009485)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_z_loss_does_depend_on_the_scale_of_class_weights(ops, scale):
    x, labels = np.eye(3), np.arange(3)
    options = {"weight": [scale] * 3, "z_loss": 0.25}
    want = np.log(np.e + 2) - 1 + 0.25 * np.log(np.e + 2) ** 2 / scale
    assert_near([ops.cross_entropy(x, labels, **options)], [want])
    assert_near([pylossops.linear_cross_entropy(x, x, labels, **options)], [want])


def test_paddles_total_weight_is_not_rescaled():
    assert c_ops.nll_loss(f32([[-1]]), [0], f32([2**-30]), -100, "mean") == (1, 2**-30)


def test_a_small_loss_beside_small_weights(ops):
    loss = ops.binary_cross_entropy_with_logits
    assert_printed(loss(f32([20]), [1], sample_weight=[1e-15]), 2.06115362e-9)
    assert_printed(loss(f32([60]), [1], sample_weight=[1e-15]), 8.75651076e-27)
    with pytest.raises(ValueError, match=r"averages 1e-30 in float32 .* 1e-15 to 1e15"):
        loss(f32([20]), [1], sample_weight=[1e-30])


def test_class_weights_of_any_scale(ops):
    labels = np.zeros(1000, int)
    for dtype, scale in WIDEST:
        x = np.zeros((1000, 2), dtype)
        got = ops.cross_entropy(x, labels, weight=[scale, 1], return_grad=True)
        assert_near(got, (np.log(2), np.tile([-5e-4, 5e-4], (1000, 1))))
    for dtype, scale in TOO_EXTREME:
        x, weight = np.zeros((1000, 2), dtype), np.array([scale, 1], scale.dtype)
        for call in (
            lambda x, w: ops.cross_entropy(x, labels, weight=w),
            lambda x, w: ops.nll_loss(x, labels, weight=w),
            lambda x, w: ops.softmax_cross_entropy_loss(x, labels, w),
            lambda x, w: ops.softmax_cross_entropy_loss_grad(x, labels, w, 1.0),
            lambda x, w: c_ops.nll_loss(x, labels, w, -100, "mean"),
        ):
            with pytest.raises(ValueError, match=r"weights? averages .* rescale"):
                call(x, weight)


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-30), ("f8", 1e-200)])
def test_weights_whose_product_underflows(ops, dtype, scale):
    options = {"weight": [scale] * 3, "sample_weight": [scale] * 2}
    items = OVER_ROWS["labels"]((2,), dtype)
    assert_refused(ops, items, "weight times sample_weight averages 0", **options)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_extreme_class_weights_that_sample_weights_make_up_for(ops, scale):
    options = {"weight": [scale] * 3, "sample_weight": [1 / scale] * 2}
    assert_refused(ops, OVER_ROWS["labels"]((2,), "f4"), r"weight averages 1e.30", **options)


def test_class_weights_and_tiny_ones_that_cancel(ops):
    x, message = f32([[0, 1], [2, 0]]), "has negative values, and adds up to 0"
    for each in (ops, reference):
        for loss in (each.cross_entropy, each.nll_loss):
            with pytest.raises(ValueError, match=f"weight {message}"):
                loss(x, [0, 1], weight=[1, -1])
        with pytest.raises(ValueError, match=message):
            each.softmax_cross_entropy_loss(x, [0, 1], [1, -1])
    with pytest.raises(ValueError, match=f"sample_weight {message}"):  # in float32
        ops.mse_loss(f32([1, 2]), [0, 0], sample_weight=[1e-50, -1e-60])
    assert ops.nll_loss(x, [1, 0], weight=[-1, 2]) == 0
    assert ops.nll_loss(x, [-100, 0], weight=[0, -1]) == 0
    assert ops.nll_loss(x, [1, 0], weight=[1, -1], sample_weight=[1, 2]) == -3


def test_a_sum_takes_weights_of_any_scale(ops):
    assert_printed(ops.mse_loss(f32([2]), [0], sample_weight=[1e-30], reduction="sum"), 4e-30)


BAD_WEIGHTS = pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": [[1, -1], [1, 1]]}, NEGATIVE),
        ({"sample_weight": [3, 1]}, r"w\[:, None\]"),
        ({"sample_weight": np.full((2, 2), np.exp(-110))}, "rescale"),
        ({"weight": [1e35] * 3}, "rescale"),
    ],
)


@BAD_WEIGHTS
def test_the_linear_loss(options, message):
    arrays = np.ones((2, 2, 1), "f4"), np.ones((3, 1), "f4"), np.zeros((2, 2), int)
    with pytest.raises(ValueError, match=rf"^linear_cross_entropy\(\): .*{message}"):
        pylossops.linear_cross_entropy(*arrays, **options)


@BAD_WEIGHTS
def test_pytorchs_autograd(options, message):
    torch, bridge = peer("torch"), peer("pylossops.torch")
    loss, x = bridge.differentiable(pylossops.cross_entropy), torch.zeros(2, 2, 3)
    with pytest.raises(ValueError, match=message):
        loss(x.requires_grad_(), torch.zeros(2, 2, dtype=int), **options)


@pytest.mark.parametrize("scale", [np.exp(-110), 1e50])
def test_weights_that_jax_would_round_away(scale):
    jax, bridge = peer("jax"), peer("pylossops.jax")
    loss, x = bridge.differentiable(pylossops.cross_entropy), jax.numpy.zeros((2, 2))
    for name in ("weight", "sample_weight"):
        with pytest.raises(ValueError, match=rf": {name} has values .* rescale"):
            loss(x, [0, 1], **{name: np.full(2, scale)})
    assert_printed(loss(x, [0, 1], sample_weight=[1, 1e-60]), 0.693147181)
