"""`forced_align`."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

from pylossops import reference
from tests.oracle import check_call, checked
from tests.sequences.checks import both_inputs, joined, labels, logits, random_problem
from tests.support import (
    assert_all_same_bits,
    assert_printed,
    assert_same_at_any_thread_count,
    each_value,
    every_float,
    every_layout,
    f32,
    inf,
    nan,
)

ALIGN = "forced_align"


def test_a_tie_above_a_worse_move(ops):
    x = np.log(f32([[0.1, 0.8, 0.1], [0.45, 0.45, 0.1], [0.1, 0.1, 0.8]]))
    for each in (ops, reference):
        path, scores, spans = each.forced_align(x, [1, 2])
        assert (path.tolist(), spans.tolist()) == ([1, 0, 2], [[0, 1], [2, 3]])
        assert_printed(f32(scores.sum()), -1.24479480)


def test_everything_ties(ops):
    for each in (ops, reference):
        for target, want in [([1, 2], [1, 2, 2, 2, 2]), ([1, 1], [1, 0, 1]), ([1, 1], [-1, -1])]:
            path, scores, spans = each.forced_align(np.zeros((len(want), 3), "f4"), target)
            assert path.tolist() == want
        assert (scores.tolist(), spans.tolist()) == ([-inf] * 2, [[-1, -1]] * 2)


def spelt(path):
    return [label for label, _ in itertools.groupby(path) if label != 0]


@both_inputs
def test_against_every_path(ops, use_softmax):
    """Scores of a few values tie often. The state numbers say which of those paths must win."""

    def rank(path):
        begun = itertools.accumulate(
            a != 0 and a != b for a, b in zip(path, (0, *path), strict=False)
        )
        states = [2 * count - (label != 0) for count, label in zip(begun, path, strict=True)]
        return sum(map(Fraction, x[range(6), path].tolist())), -states[-1], states[-2::-1]

    paths = list(itertools.product(range(3), repeat=6))
    for seed, target in enumerate([[], [1], [1, 2], [2, 2], [1, 2, 1], [1, 1, 2, 2]] * 2):
        x = np.round(logits((6, 3), deviation=0.7, seed=seed))
        best = max((path for path in paths if spelt(path) == target), key=rank)
        for each in (ops, reference):
            assert (
                tuple(each.forced_align(x, np.array(target, int), use_softmax=use_softmax)[0])
                == best
            )


@both_inputs
@every_float
@each_value
def test_random_problems(ops, dtype, use_softmax):
    for seed in range(3):
        problem = random_problem(seed, dtype, use_softmax)
        options = {
            k: v for k, v in problem.options.items() if k not in ("reduction", "return_grad")
        }
        padded = checked(ops, ALIGN, problem.x, problem.targets, **options)
        ends = joined(problem.targets, options["target_lengths"])
        assert_all_same_bits(checked(ops, ALIGN, problem.x, ends, **options), padded)


@pytest.mark.parametrize(
    ("frames", "length"), [(0, 0), (0, 2), (1, 1), (40, 40), (300, 130), (900, 9)]
)
def test_sizes(ops, frames, length):
    """A target without repeats leaves no frame to spare, or crosses many segments."""
    check_call(ops, ALIGN, logits((frames, 5)), np.arange(length) % 4 + 1)


def test_a_long_sequence_whose_best_path_wins_by_little(cpu_ops):
    """Float32 sums would be off by more than the gaps between these paths."""
    x = f32(-3 + logits((20_000, 4), deviation=1e-4))
    check_call(cpu_ops, ALIGN, x, labels(300, 4), use_softmax=False)


@every_layout
@each_value
def test_layouts(ops, layout):
    x, targets = logits((20, 3, 6)), labels((3, 5), 6)
    check_call(ops, ALIGN, layout(x), layout(targets))


def test_a_sequence_does_not_disturb_its_batch(ops):
    x, targets = logits((9, 5, 4)), labels((5, 3), 4)
    alone = ops.forced_align(x[:, 0], targets[0])
    x[2, 1, 0], x[:, 2, targets[2, 0]], targets[3, 1], x[8, 4] = nan, -inf, 0, nan
    lengths = [9, 9, 9, 9, 8]
    path, scores, spans = checked(ops, ALIGN, x, targets, lengths, validate=False)
    assert_all_same_bits(alone, [path[:, 0], scores[:, 0], spans[0]])
    assert (path[:, 1:4] == -1).all()
    np.testing.assert_equal(scores[0, 1:4], [nan, -inf, nan])
    with pytest.raises(ValueError, match=r"^forced_align\(\): targets is 0 at position \(3, 1\)"):
        ops.forced_align(x, targets, lengths)


def test_any_thread_count(cpu_ops):
    x, targets = logits((400, 5, 6)), labels((5, 90), 6)
    assert_same_at_any_thread_count(lambda: cpu_ops.forced_align(x, targets))
