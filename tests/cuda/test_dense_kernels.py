"""The GPU's dense elementwise kernels: each way to read an input, at every alignment."""

from functools import partial

import numpy as np
import pytest

import pylossops
from pylossops import reference
from tests.cuda.plans import multiprocessors, planned, planned_counts
from tests.cuda.support import View, training_loss
from tests.oracle import assert_right, check_call
from tests.support import (
    FLOATS,
    INTEGERS,
    assert_accurate,
    assert_all_same_bits,
    assert_same_bits,
    compute_type,
    each_value,
    every_float,
    f32,
    to_host,
)
from tools.accuracy.row_inputs import factors, logits
from tools.cuda_emulator.host_array import HostArray

pytestmark = pytest.mark.usefixtures("gpu_ops")


def planned_mean(count, shape, dtype, **weights):
    """The first launch, and the elements that its grid takes on one trip."""
    x = HostArray(shape, dtype)
    launch = planned(count, training_loss.__name__, x, x, return_grad=True, **weights)[0]
    pack = 16 // x.values.itemsize if "map_dense" in launch.name else 1
    return launch, launch.blocks * launch.threads * pack


def long_logits(dtype="f4"):
    """No whole number of packs. A mean's grid reaches the last third only on a later trip."""

    def size_for(count):
        return max(30_000, count * 40_000 // np.dtype(dtype).itemsize) + 3

    for count in planned_counts():
        assert planned_mean(count, (size_for(count),), dtype)[1] < size_for(count) * 2 // 3
    return logits(size_for(multiprocessors()), dtype)


def labels_like(x, dtype=None):
    return (np.random.default_rng(1).random(x.shape) < 0.4).astype(dtype or x.dtype)


def check(x, target, place=pylossops.cuda.to_device, **options):
    """The loss and gradient, as a mean and one by one. Returns the former."""
    arrays = {k: place(v) if np.ndim(v) else v for k, v in options.items()}
    for reduction in ("none", "mean"):
        settings = {"reduction": reduction, "return_grad": True}
        got = tuple(map(to_host, training_loss(place(x), place(target), **arrays, **settings)))
        assert_right(got, training_loss.__name__, x, target, **options, **settings)
    return got


@every_float
@pytest.mark.parametrize("label_type", [bool, *INTEGERS, *FLOATS], ids=lambda t: np.dtype(t).name)
def test_labels_of_any_dtype_give_the_same_bits_at_any_address(dtype, label_type):
    x = logits(1203, dtype)
    target = labels_like(x, label_type)
    want = check(x, target)
    for offset in (1, 2, 3, 5):
        got = training_loss(View(x, offset), View(target, offset), return_grad=True)
        assert_all_same_bits(got, want)
    check(x, target, partial(View, offset=3))


@every_float
@pytest.mark.parametrize("size", [1, 7, 8, 23, 1001])
def test_each_array_at_its_own_offset(dtype, size):
    x, g = logits(size, dtype), factors(size, dtype)
    want = pylossops.silu_grad(x, g, device="cuda")
    for first in range(8):
        out = View(np.zeros_like(x), first * 3 % 8)
        pylossops.silu_grad(View(x, first), View(g, 7 - first), out=out)
        assert_same_bits(out.numpy(), want)


@every_float
def test_a_mean_writes_its_gradient_off_a_boundary(dtype):
    x = logits(1001, dtype)
    want = training_loss(x, labels_like(x), return_grad=True, device="cuda")
    placed = View(x, 1)
    mean, _ = training_loss(placed, View(labels_like(x), 2), return_grad=True, out=(None, placed))
    assert_same_bits(mean.numpy(), want[0])
    assert_same_bits(placed.numpy(), want[1])


@every_float
def test_a_scalar_upstream_on_the_gpu(dtype):
    x = long_logits(dtype)
    on_gpu = pylossops.cuda.to_device
    got = pylossops.silu_grad(on_gpu(x), on_gpu(np.array(2, dtype))).numpy()
    assert_same_bits(got, pylossops.silu_grad(x, np.full_like(x, 2), device="cuda"))
    options = {"return_grad": True, "out_grad": np.array(0.3, compute_type(dtype))}
    want = reference.binary_cross_entropy_with_logits(x, labels_like(x), **options)
    options["out_grad"] = on_gpu(options["out_grad"])
    assert_accurate(training_loss(on_gpu(x), on_gpu(labels_like(x)), **options)[1].numpy(), want[1])


def broadcasts(count):
    """The shapes of logits and weights, for `count` multiprocessors."""
    return {
        "3 classes": ((10_001 * count, 3), (3,)),
        "16 classes": ((2000 * count, 16), (16,)),
        "more classes than threads": ((5, 6006 * count + 1), (6006 * count + 1,)),
        "short rows": ((10_001 * count, 3), (10_001 * count, 1)),
        "rows of whole packs": ((1300 * count, 24), (1300 * count, 1)),
        "channels": ((40 * count, 7, 110), (7, 1)),
        "all but the channels": ((9 * count, 7, 110), (9 * count, 1, 110)),
    }


@each_value
@every_float
@pytest.mark.parametrize(("shape", "weights"), broadcasts(1).values(), ids=broadcasts(1))
def test_broadcast_weights(dtype, shape, weights):
    x = logits(shape, dtype)
    target, wide = labels_like(x), factors(weights, compute_type(dtype))
    check(x, target, weight=factors(weights, dtype, seed=4))
    check(x, labels_like(x, bool), sample_weight=wide)
    check(x, target, lambda values: View(values, 3), pos_weight=wide)


@pytest.mark.parametrize("name", broadcasts(1))
def test_weights_beyond_the_usual_grid(name):
    for count in planned_counts():
        shape, weights = broadcasts(count)[name]
        launch, taken = planned_mean(count, shape, "f4", weight=HostArray(weights, "f4"))
        assert ("map_general" in launch.name) == (name == "all but the channels")
        if name == "more classes than threads":  # the grid grows instead of looping
            assert taken > planned_mean(count, shape, "f4")[1]
        else:
            assert taken < np.prod(shape)
    shape, weights = broadcasts(multiprocessors())[name]
    x = logits(shape)
    check(x, labels_like(x), weight=factors(weights, "f4"))


def test_cycles_of_two_lengths():
    x = logits((300 * multiprocessors(), 7, 15))
    check(x, labels_like(x), weight=factors((7, 1), "f4"), pos_weight=factors(15, "f4", seed=4))


@each_value
@every_float
@pytest.mark.parametrize("ignored", ["first", "last", "late"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_failed_guess_still_counts(dtype, ignored, weighted):
    x = long_logits(dtype)
    target = labels_like(x)
    target[{"first": 0, "last": -1, "late": slice(x.size * 2 // 3, None, 3)}[ignored]] = -100
    check(x, target, **({"weight": factors(x.size, dtype)} if weighted else {}))


@every_float
def test_an_unchecked_target_does_not_fail_the_guess(gpu_ops, dtype):
    x = long_logits(dtype)
    target = labels_like(x)
    for name, target[0] in [(training_loss.__name__, 2), ("mse_loss", np.nan)]:
        check_call(gpu_ops, name, x, target, return_grad=True, validate=False)


def test_several_weights_on_equal_16_bit_logits(gpu_ops):
    weights = {"weight": f32(1.8), "pos_weight": f32(0.96), "sample_weight": f32(1.4)}
    x = np.full(3, 11.0078125, "f2")
    check_call(gpu_ops, training_loss.__name__, x, np.ones(3), reduction="sum", **weights)


def test_a_bad_target_is_found_after_the_guess_has_failed():
    x = long_logits()
    target, bad = labels_like(x), x.size * 5 // 6
    target[: x.size * 2 // 3], target[bad] = -100, 2
    with pytest.raises(ValueError, match=str(bad)):
        training_loss(x, target, return_grad=True, device="cuda")


@pytest.mark.parametrize("dtype", [dtype for dtype in FLOATS if np.dtype(dtype).itemsize == 2])
def test_every_16_bit_logit(dtype):
    """Their mean has kernels of its own, with a less exact exponential."""
    x = np.arange(2**16, dtype="u2").view(dtype)
    x = x[abs(x.astype("f4")) < 1000]
    for label in (0, 1):
        check(x, np.full_like(x, label), weight=factors(x.shape, "f4"))


def test_a_weighted_mean_leaves_room_for_the_exponential(gpu_ops):
    x = logits((20_000, 16))
    options = {"sample_weight": factors(16, "f4"), "return_grad": True, "out_grad": np.float32(0.7)}
    check_call(gpu_ops, training_loss.__name__, x, labels_like(x), **options)


def test_a_mean_survives_a_pack_whose_sum_overflows(gpu_ops):
    x = np.full(4096, 3e38, "f4")
    check_call(gpu_ops, training_loss.__name__, x, np.zeros_like(x), return_grad=True)
