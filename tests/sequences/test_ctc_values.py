"""Known values, the sum over every path, random problems, and special values."""

import functools

import numpy as np
import pytest

from pylossops import reference
from tests.oracle import assert_exact, assert_expected
from tests.sequences.checks import (
    EACH,
    Problem,
    both_inputs,
    by_enumeration,
    joined,
    labels,
    logits,
    random_problem,
)
from tests.support import (
    assert_all_same_bits,
    assert_printed,
    both_precisions,
    every_float,
    every_reduction,
    f32,
    inf,
    nan,
)

THIRD, SIXTH = 1 / 3, 1 / 6
TWO, THREE = np.zeros((2, 3), "f4"), np.zeros((3, 3), "f4")
UNIFORM, SCORES = TWO + np.log(f32(THIRD)), {"use_softmax": False}
KNOWN = {
    "a repeat with no room": (TWO, [1, 1], {}, inf, TWO),
    "zero_infinity": (TWO, [1, 1], {"zero_infinity": True}, 0, TWO),
    "a repeat": (THREE, [1, 1], {}, 3.29583687, THIRD - np.eye(3)[[1, 0, 1]]),
    "an empty target": (TWO, [], {}, 2.19722458, [[-2 * THIRD, THIRD, THIRD]] * 2),
    "no frames": (TWO[:0], [], {}, 0, TWO[:0]),
    "a label and no frames": (TWO[:0], [1], {}, inf, TWO[:0]),
    "logits": (UNIFORM, [1], {}, 1.09861229, [[0, -THIRD, THIRD]] * 2),
    "scores": (UNIFORM, [1], SCORES, 1.09861229, [[-THIRD, -2 * THIRD, 0]] * 2),
    "scores above 0": (TWO, [1], SCORES, -1.09861229, [[-THIRD, -2 * THIRD, 0]] * 2),
    "a masked class": (f32([[0, 0, -inf]] * 2), [1], {}, 0.287682072, [[SIXTH, -SIXTH, 0]] * 2),
    "NaN in padding": (
        f32([[0] * 3, [0] * 3, [nan] * 3]), [1], {"input_lengths": 2},
        1.09861229, [[0, -THIRD, THIRD]] * 2 + [[0] * 3],
    ),
}  # fmt: skip


@pytest.mark.parametrize(("x", "target", "options", "loss", "grad"), KNOWN.values(), ids=KNOWN)
def test_known_values(ops, x, target, options, loss, grad):
    problem = Problem(x, target, reduction="sum", **options)
    problem.want = np.float64(loss), np.array(grad, "f8")
    problem.check(ops)
    problem.compare(problem.run(reference))


def test_the_mean_divides_by_each_targets_length(ops):
    x, targets = np.zeros((3, 2, 3), "f4"), [[1, -1], [1, 2]]
    assert_exact(ops.ctc_loss(x, targets), 1.17363844, "ctc_loss", x, targets)
    assert_printed(f32(reference.ctc_loss(x, targets)), 1.17363844)


TINY_TARGETS = [[], [1], [2, 2], [1, 2], [1, 2, 1], [1, 1, 2], [2, 2, 2], [1, 1, 1, 2], [1, 2] * 2]


def tiny_logits(kind, dtype):
    x = logits((5, len(TINY_TARGETS), 3), "f8")
    chosen = np.random.default_rng(2).random(x.shape) < 0.3
    if kind == "masked":
        x[chosen & ~chosen.all(-1, keepdims=True)] = -inf
    elif kind.startswith("a mask of"):  # most targets must pass through it
        x[..., 1] += float(kind.split()[-1])
    elif kind.startswith("masks of"):
        x[chosen] = float(kind.split()[-1])
    elif kind != "ordinary":
        operation, number = kind.split()
        x = x * float(number) if operation == "times" else x + float(number)
    return x.astype(dtype)


@functools.cache
def tiny_problem(kind, dtype, use_softmax):
    return by_enumeration(tiny_logits(kind, dtype), TINY_TARGETS, 0, use_softmax)


MODERATE = ["ordinary", "masked", "times 30", "times 1e3", "plus 1e6", "plus -1e6", "masks of -1e4"]
HUGE = ["times 1e6", "times 1e12", "a mask of -1e4", "a mask of -1e9", "masks of -1e9"]


@both_inputs
@both_precisions
@pytest.mark.parametrize("kind", MODERATE + HUGE)
def test_the_sum_over_every_path(ops, kind, dtype, use_softmax):
    tiny_problem(kind, dtype, use_softmax).check(ops)


@both_inputs
@pytest.mark.parametrize("kind", MODERATE)
def test_the_reference_is_the_sum_over_every_path(kind, use_softmax):
    problem = tiny_problem(kind, np.dtype("f8"), use_softmax)
    problem.compare(problem.run(reference))


@pytest.mark.parametrize("blank", [1, 3])
def test_another_blank(ops, blank):
    problem = by_enumeration(logits((4, 3, 4)), [[0], [2, 0], [0, 0]], blank)
    for each in (blank, blank - 4):
        problem.options["blank"] = each
        problem.check(ops)
        problem.compare(problem.run(reference))


@both_precisions
@pytest.mark.parametrize("kind", ["times 1e20", "times 1e36", "masks of -1e30"])
def test_losses_too_large_for_an_exact_gradient(ops, kind, dtype):
    problem = tiny_problem(kind, dtype, True)
    loss, grad = problem.run(ops)
    assert_expected(loss, problem.expected[0])
    usual = tiny_problem("ordinary", dtype, True).expected[1].allowed.max()
    assert (abs(grad) <= 1 + usual).all()
    assert (abs(grad.sum(-1)) <= usual).all()


@both_inputs
@both_precisions
def test_a_loss_that_overflows_is_impossible(ops, dtype, use_softmax):
    x = np.zeros((3, 2, 3), dtype)
    x[..., 1] = 0.6 * np.finfo(dtype).min
    for zero_infinity in (False, True):
        options = {"use_softmax": use_softmax, "zero_infinity": zero_infinity}
        loss, grad = ops.ctc_loss(x, [[1, 1], [1, -1]], **EACH, **options)
        assert loss[0] == (0 if zero_infinity else inf)
        assert not grad[:, 0].any()
        assert grad[:, 1].any()


@both_inputs
@both_precisions
@pytest.mark.parametrize("share", [0.5, 0.99])
def test_a_loss_that_nearly_overflows(ops, dtype, use_softmax, share):
    x = np.array([[0, share * np.finfo(dtype).min]], dtype)
    loss = ops.ctc_loss(x, [1], use_softmax=use_softmax)
    assert_exact(loss, -np.float64(x[0, 1]), "ctc_loss", x, [1], use_softmax=use_softmax)


@both_precisions
@pytest.mark.parametrize("score", [1e6, 1e15, 1e20])
def test_a_huge_score_that_no_path_can_use(ops, dtype, score):
    Problem(np.array([[score, -1.25]], dtype), [1], use_softmax=False).check(ops)


@both_inputs
@every_float
def test_random_problems(ops, dtype, use_softmax):
    for seed in range(2 if ops.device else 8):
        random_problem(seed, dtype, use_softmax).check(ops)


@every_reduction
@both_precisions
def test_weights_and_upstream_gradients(ops, reduction, dtype):
    problem = random_problem(3, dtype).but(reduction=reduction, zero_infinity=True)
    upstream = f32([1, 2, -3, 0.5, 0, 1024]) if reduction == "none" else -1024.0
    problem.check(ops)
    problem.but(sample_weight=f32([2, 1, 0.25, 3, 0, 7]), out_grad=upstream).check(ops)
    problem.but(sample_weight=3, out_grad=0.125).check(ops)


@pytest.mark.parametrize("library", ["ops", "reference"])
def test_the_means_denominator(ops, library):
    """The impossible second sequence counts, and the ignored third does not."""
    ctc_loss = (ops if library == "ops" else reference).ctc_loss
    x, targets = np.zeros((2, 3, 3)), [[1, -1], [1, 1], [2, -1]]
    mean = ctc_loss(x, targets, sample_weight=[1, 3, 0], zero_infinity=True)
    np.testing.assert_allclose(mean, np.log(3) / 4, 1e-13)
    assert ctc_loss(x, targets, sample_weight=[1, 3, 0]) == inf
    loss, grad = ctc_loss(x, targets, sample_weight=0, return_grad=True)
    assert loss == 0
    assert not grad.any()


def test_every_way_to_give_targets(ops):
    problem = random_problem(4)
    lengths, want = problem.options["target_lengths"], problem.check(ops)
    is_padding = np.arange(problem.targets.shape[1]) >= lengths[:, None]
    ended = np.where(is_padding, -100, problem.targets)
    for other in [
        problem.but(targets=joined(problem.targets, lengths)),
        problem.but(targets=ended, target_lengths=None),
        problem.but(targets=np.where(is_padding, nan, problem.targets)),
    ]:
        assert_all_same_bits(other.run(ops), want)
        problem.compare(other.run(reference))


@both_inputs
def test_padding_is_never_used(ops, use_softmax):
    problem = random_problem(5, use_softmax=use_softmax)
    x, want = problem.x.copy(), problem.run(ops)
    for value in (nan, inf, -inf):
        x[np.arange(len(x))[:, None] >= problem.options["input_lengths"]] = value
        assert_all_same_bits(problem.but(x=x).run(ops), want)


# A frame of blank, the target's class and two others: the loss with a softmax, and without.
FRAMES = [
    ([nan, 0, 0, 0], nan, nan),
    ([0, nan, 0, 0], nan, nan),
    ([0, 0, 0, nan], nan, "finite"),
    ([inf, 0, 0, 0], "finite", nan),
    ([0, inf, 0, 0], "finite", nan),
    ([0, 0, inf, 0], inf, "finite"),
    ([0, 0, inf, inf], nan, "finite"),
    ([-inf] * 4, nan, inf),
    ([-inf, -inf, 0, 0], inf, inf),
    ([-inf, 0, -inf, -inf], "finite", "finite"),
    ([0, 0, 0, 0], "finite", "finite"),
]


@both_inputs
@every_float
def test_special_values_stay_in_their_sequence(ops, dtype, use_softmax):
    frames, *outcomes = zip(*FRAMES, strict=True)
    for at, classes in [(0, 4), (3, 37)]:
        x = np.full((5, len(frames), classes), -inf, dtype)
        x[..., :4] = logits((5, len(frames), 4))
        x[at, :, :4] = frames
        problem = Problem(x, [[1]] * len(frames), input_lengths=4, use_softmax=use_softmax)
        loss, grad = problem.check(ops)
        kinds = ["finite" if np.isfinite(each) else str(each) for each in loss]
        assert kinds == list(map(str, outcomes[not use_softmax]))
        assert np.isnan(grad[:4, np.isnan(loss)]).all()
        assert not grad[:, np.isinf(loss)].any()


@both_inputs
def test_nan_wins_over_impossible_unless_the_target_is_too_long(ops, use_softmax):
    x = logits((3, 3, 3))
    x[2, :, 1], x[0, 1, :2] = nan, -inf
    targets = [[1, 1, 1, -1], [1, -1, -1, -1], [1, 2, 1, 2]]
    for zero_infinity in (False, True):
        problem = Problem(x, targets, use_softmax=use_softmax, zero_infinity=zero_infinity)
        loss, _ = problem.check(ops)
        np.testing.assert_array_equal(loss, [nan, nan, 0 if zero_infinity else inf])


@both_precisions
def test_a_perfect_prediction_is_never_negative(ops, dtype):
    """Runs of each label, with a frame between them that may be either."""
    path = np.repeat([0, 1, 2, 0, 2, 3], 3)
    margins = np.linspace(12, 45, 12)
    x = logits((len(path), len(margins), 4), "f8", 0.5)
    x[range(len(path)), :, path] += margins
    x[[2, 5], :, [1, 2]] += margins
    loss, _ = Problem(x.astype(dtype), [[1, 2, 2, 3]] * len(margins)).check(ops)
    assert (loss < 1e-3).all()


@functools.cache
def sure_of_blank(dtype, frames, size):
    x = logits((frames, 2, 6), "f8", 1)
    x[..., 0] += [20, 100]
    return Problem(x.astype(dtype), labels((2, size), 6))


@both_precisions
def test_a_model_that_is_all_but_sure_of_blank(ops, dtype):
    """Prefixes that can still finish are far too unlikely to share a scale with the likeliest."""
    loss, _ = sure_of_blank(dtype, 130, 60).check(ops)
    assert loss[1] > 5000
