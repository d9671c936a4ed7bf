"""Bad shapes, options, labels and lengths, with and without `validate`."""

import re

import numpy as np
import pytest

from pylossops import reference
from tests.sequences.checks import Problem, both_inputs, joined, labels, logits
from tests.support import BFLOAT16, INTEGERS, assert_same_bits, each_value, inf, nan

X, TARGETS = logits((6, 3, 4)), np.array([[1, 2, 3], [3, 3, 1], [2, 1, 2]])
GOOD = Problem(X, TARGETS, input_lengths=[6, 5, 4], target_lengths=[3, 2, 1])
JOINED = GOOD.but(targets=joined(TARGETS, [3, 2, 1]))


def with_label(value):
    targets = TARGETS.astype(type(value))
    targets[1, 1] = value
    return targets


def assert_refused(ops, problem, message, error=ValueError):
    x = problem.x.copy()
    with pytest.raises(error, match=rf"^ctc_loss\(\): .*{message}"):
        problem.but(x=x).run(ops, out=(None, x))
    assert_same_bits(x, problem.x)
    if error is ValueError:
        with pytest.raises(ValueError, match=message):
            problem.run(reference)


BAD_SHAPES = {
    "one axis": ({"x": X[0, 0]}, "logits"),
    "four axes": ({"x": X[None]}, "logits"),
    "no classes": ({"x": X[..., :0]}, "logits"),
    "too few targets": ({"targets": TARGETS[:2]}, "targets"),
    "one target for all": ({"targets": TARGETS[:1]}, "targets"),
    "a scalar target": ({"targets": 1}, "targets"),
    "targets with three axes": ({"targets": TARGETS[..., None]}, "targets"),
    "joined with no lengths": ({"targets": TARGETS[0], "target_lengths": None}, "target"),
    "a batch of targets for one sequence": (
        {"x": X[:, 0], "targets": TARGETS[:1], "input_lengths": 6, "target_lengths": 3}, "targets",
    ),
    "one input length": ({"input_lengths": [6]}, "input_lengths"),
    "a column of input lengths": ({"input_lengths": [[6]] * 3}, "input_lengths"),
    "too many target lengths": ({"target_lengths": [1] * 4}, "target_lengths"),
    "a weight for each class": ({"sample_weight": [1] * 4}, "sample_weight"),
    "an upstream for a mean": ({"out_grad": [1] * 3, "reduction": "mean"}, "out_grad"),
    "blank past the end": ({"blank": 4}, "blank is 4"),
    "blank before the start": ({"blank": -5}, "blank is -5"),
    "reduction": ({"reduction": "batchmean"}, "reduction is 'batchmean'"),
}  # fmt: skip


@each_value
@pytest.mark.parametrize(("changes", "message"), BAD_SHAPES.values(), ids=BAD_SHAPES)
def test_bad_shapes_and_options(ops, changes, message):
    for validate in (True, False):
        assert_refused(ops, GOOD.but(**changes, validate=validate), message)


@each_value
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("blank", 1.0),
        ("blank", None),
        ("use_softmax", "no"),
        ("zero_infinity", None),
        ("targets", TARGETS.astype(complex)),
        ("input_lengths", "654"),
        ("target_lengths", np.ma.array([3, 2, 1])),
        ("out_grad", True),
    ],
)
def test_bad_types(ops, name, value):
    assert_refused(ops, GOOD.but(**{name: value}), name, TypeError)


@pytest.mark.parametrize("label", [0, 4, -1, 2**32 + 1, 1.5, nan, inf], ids=str)
def test_a_bad_label(ops, label):
    message = f"targets is {label} "
    assert_refused(ops, GOOD.but(targets=with_label(label)), re.escape(message))
    assert_refused(ops, GOOD.but(targets=joined(with_label(label), [3, 2, 1])), message)
    # Even in a target that no path could give.
    assert_refused(ops, GOOD.but(targets=with_label(label), input_lengths=1), message)


def test_a_label_that_its_dtype_may_have_rounded(ops):
    problem = Problem(logits((4, 2, 400)), np.array([[255], [300]], BFLOAT16))
    assert_refused(ops, problem, "targets is 300 ")
    assert nan_frames(problem, ops) == [0, 4]


def test_a_blank_in_the_target(ops):
    assert_refused(ops, Problem(np.zeros((2, 3), "f4"), [0]), "targets is 0 ")
    assert_refused(ops, GOOD.but(blank=-1), "targets is 3 ")


@each_value
@pytest.mark.parametrize("name", ["input_lengths", "target_lengths"])
@pytest.mark.parametrize("length", [-1, 7, 2**32 + 1, 1.5, nan, inf], ids=str)
def test_a_bad_length(ops, name, length):
    for problem in (GOOD, JOINED):
        assert_refused(ops, problem.but(**{name: [3, length, 1]}), f"{name} is {length} ")
    assert_refused(ops, GOOD.but(**{name: length}), f"{name} is {length}")


def test_a_target_length_beyond_the_padding(ops):
    assert_refused(ops, GOOD.but(target_lengths=[3, 4, 1]), "target_lengths is 4 ")


@each_value
@pytest.mark.parametrize("lengths", [[3, 2, 0], [3, 2, 2], 1, 3], ids=str)
def test_joined_targets_must_be_used_up(ops, lengths):
    assert_refused(ops, JOINED.but(target_lengths=lengths), "target_lengths")


def test_labels_for_no_sequence(ops):
    problem = Problem(X[:, :0], [1], target_lengths=np.zeros(0, int))
    assert_refused(ops, problem, "target_lengths")


def test_an_ignored_sequence_is_not_checked(ops):
    x = X.copy()
    x[:, 1] = nan
    ignoring = GOOD.but(x=x, sample_weight=[1, 0, 2], input_lengths=[6, 99, 4])
    for problem in [
        ignoring.but(targets=with_label(77)),
        ignoring.but(target_lengths=[3, -5, 1]),
        ignoring.but(targets=joined(with_label(77), [3, 2, 1])),
    ]:
        loss, grad = problem.check(ops)
        assert loss[1] == 0
        assert not grad[:, 1].any()
        problem.but(reduction="mean").check(ops)
    # The later targets start where its own ends.
    problem = ignoring.but(targets=JOINED.targets, target_lengths=[3, -5, 1])
    assert_refused(ops, problem, "target_lengths is -5 ")


WILD = [-1, 7, 2**31, 2**32 + 1, 2**63 - 1, -(2**63), 1.5, -1e300, 1e19, nan, inf]


def nan_frames(problem, ops):
    """How many each sequence has in its gradient."""
    loss, grad = problem.but(validate=False).check(ops)
    assert np.array_equal(np.isnan(grad).all(-1), np.isnan(grad).any(-1))
    counts = np.isnan(grad).all(-1).sum(0)
    assert np.array_equal(np.isnan(loss), counts > 0)
    return counts.tolist()


@pytest.mark.parametrize("wild", WILD, ids=str)
def test_an_unchecked_value_spoils_its_sequence(ops, wild):
    assert nan_frames(GOOD.but(targets=with_label(wild), zero_infinity=True), ops) == [0, 5, 0]
    assert nan_frames(GOOD.but(input_lengths=[6, wild, 4]), ops) == [0, 6, 0]
    assert nan_frames(JOINED.but(input_lengths=[6, wild, 4]), ops) == [0, 6, 0]
    assert nan_frames(GOOD.but(target_lengths=[3, wild, 1]), ops) == [0, 5, 0]
    assert nan_frames(JOINED.but(target_lengths=[3, wild, 1]), ops) == [0, 5, 4]


def test_an_unchecked_blank(ops):
    assert nan_frames(GOOD.but(targets=with_label(0)), ops) == [0, 5, 0]
    assert nan_frames(GOOD.but(targets=with_label(0), input_lengths=[6, 1, 4]), ops) == [0, 1, 0]
    assert np.isnan(ops.ctc_loss(X, with_label(0), validate=False))


def test_unchecked_joined_targets_need_not_add_up(ops):
    assert nan_frames(JOINED.but(target_lengths=[1, 2, 1]), ops) == [0, 0, 0]
    assert nan_frames(JOINED.but(target_lengths=[3, 2, 2]), ops) == [0, 0, 4]
    assert nan_frames(JOINED.but(target_lengths=[3, 4, 0]), ops) == [0, 5, 4]
    assert nan_frames(JOINED.but(target_lengths=[2**63 - 1] * 2 + [2]), ops) == [6, 5, 4]


@both_inputs
def test_unchecked_random_bits(ops, use_softmax):
    """Mostly for the sanitizers, which see a stray access that leaves the results right."""
    rng = np.random.default_rng(0)

    def spoiled(values, dtype):
        bits = np.frombuffer(rng.bytes(values.size * dtype.itemsize), dtype).reshape(values.shape)
        return np.where(rng.random(values.shape) < 0.06, bits, values.astype(dtype))

    for dtype in (*INTEGERS, np.dtype("f4"), np.dtype("f8")):
        targets, sizes = labels((8, 5), 6), rng.integers(0, 6, 8)
        for given in (targets, joined(targets, sizes)):
            Problem(
                logits((9, 8, 6)), spoiled(given, dtype), use_softmax=use_softmax, validate=False,
                input_lengths=spoiled(rng.integers(0, 10, 8), dtype),
                target_lengths=spoiled(sizes, dtype),
            ).check(ops, loss_alone=False)  # fmt: skip


@pytest.mark.parametrize("width", [3, 600])
def test_a_hole_in_a_target(ops, width):
    targets = np.full((3, width), -1)
    targets[:, 0], targets[1, -1] = 1, 2
    problem = Problem(X, targets)
    assert_refused(ops, problem, r"targets is -1 at position \(1, 1\)")
    assert_refused(ops, Problem(X[:, 1], targets[1]), r"targets is -1 at position \(1,\)")
    loss, _ = problem.but(validate=False, reduction="none").run(ops)
    assert np.isnan(loss).tolist() == [False, True, False]
