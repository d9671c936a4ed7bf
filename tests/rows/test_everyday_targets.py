"""Class targets as users hold them: top-k teachers, one-hot integers, 16-bit labels."""

import warnings

import numpy as np
import pytest

import pylossops
from pylossops import distributed, reference
from tests.distributed.ranks.sharded import MULTI, SINGLE
from tests.distributed.ranks.teams import ThreadTeam
from tests.rows.checks import WITH_LABELS, every_function_with_labels, fused
from tests.support import (
    BFLOAT16,
    INTEGERS,
    assert_accurate,
    assert_printed,
    assert_same_bits,
    each_value,
    f32,
    inf,
    peer,
)
from tools.accuracy.row_inputs import labels_for, logits


def test_a_top_k_teacher(ops):
    for each in (ops, reference):
        loss, grad = fused(each, f32([0, 1, 2, 3]), [0, 0, 0.25, 0.625])
        assert_printed(f32(loss), 0.635165986)
        want = [0.0280512779, 0.0762512789, -0.0427275342, -0.0615750226]
        assert_accurate(f32(grad), want, scale=[0, 0, 0.45, 1.18])  # the sizes of the two terms


@each_value
@pytest.mark.parametrize("dtype", [np.dtype(bool), *INTEGERS], ids=str)
@pytest.mark.parametrize("shape", [(2,), (2, 2), (40, 300), (3, 5, 40)], ids=str)
def test_one_hot_integers_are_probabilities(ops, dtype, shape):
    x, axis = logits(shape), min(1, len(shape) - 1)
    hot = np.moveaxis(np.eye(shape[axis])[labels_for(x, axis)], -1, axis)
    for each in (ops, reference):
        got, want = (fused(each, x, hot.astype(kind), axis=axis) for kind in (dtype, "f4"))
        assert_same_bits(np.append(*got), np.append(*want))
    assert_printed(ops.cross_entropy(np.zeros((2, 2), "f4"), np.eye(2, dtype=dtype)), 0.693147181)


def test_integers_beside_one_class_are_labels(ops):
    assert ops.cross_entropy(f32([[3], [4]]), [[0], [-100]]) == 0


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_shard_takes_no_one_hot_integers(ranks):
    team = ThreadTeam(ranks)
    x, hot = np.zeros((2, 2)), np.eye(2, dtype=int)
    for outcome in team.outcomes(lambda rank: distributed.cross_entropy(x, hot, team.group)):
        assert "target has shape (2, 2), expected" in str(outcome)


@pytest.mark.parametrize("classes", [3, 300])
def test_an_infinite_weight_for_an_absent_class(ops, classes):
    x = np.pad(f32([0, 1, 2]), (0, classes - 3), constant_values=-inf)
    weight = np.pad([1.0, 2], (0, classes - 2), constant_values=inf)
    for each in (ops, reference):
        for target in (np.eye(classes)[0], 0):
            loss, grad = fused(each, x, target, weight=weight)
            assert_printed(f32(loss), 2.40760596)
            assert_printed(f32(grad[:3]), [-0.909969427, 0.244728471, 0.665240956])


def test_an_infinite_weight_for_the_label_is_not_lost(ops):
    x, weight = f32([[0, 1]]), [inf, 1]
    assert np.isnan(ops.cross_entropy(x, [0], weight=weight))  # infinity over infinity
    loss, grad = fused(ops, x, [0], weight=weight, reduction="sum")
    assert (loss, grad.tolist()) == (inf, [[-inf, inf]])


# Labels in a float type that cannot hold every class

EXACT_UP_TO = {BFLOAT16: 256, np.dtype("f2"): 2048}


@every_function_with_labels
@pytest.mark.parametrize(("dtype", "first"), EXACT_UP_TO.items(), ids=str)
def test_a_label_that_may_have_been_rounded(ops, name, dtype, first):
    def call(module, classes, label, **options):
        x = np.full((1, classes), 0.5, "f4")
        return WITH_LABELS[name][1](
            getattr(module, name), x, np.array([label], dtype), None, **options
        )

    for module in (ops, reference):
        call(module, first + 1, first)
        call(module, 5000, first - 1)
        call(module, 5000, 2**15, ignore_index=2**15)  # no class rounds to that
        for classes, label, ignore_index in [
            (first + 2, first, -100),
            (5000, 4097, -100),
            (first + 4, first + 3, first + 4),  # the last class has become ignore_index
        ]:
            with pytest.raises(ValueError, match="pass integers"):
                call(module, classes, label, ignore_index=ignore_index)


@each_value
@pytest.mark.parametrize(
    "labels",
    [[np.float16(4097)], (np.array(4097, BFLOAT16),), np.array([4097], ">f2")],
    ids=["list", "tuple", "swapped"],
)
def test_a_rounded_label_however_it_is_held(ops, labels):
    for each in (ops, reference):
        with pytest.raises(ValueError, match="pass integers"):
            each.cross_entropy(np.zeros((1, 5000), "f4"), labels)


def test_a_rounded_label_in_a_bfloat16_tensor(ops):
    labels = peer("torch").tensor([300]).bfloat16()
    for each in (ops, reference):
        with pytest.raises(ValueError, match="pass integers"):
            each.cross_entropy(np.zeros((1, 5000), "f4"), labels)


def test_a_negative_label_is_not_blamed_on_rounding(ops):
    for each in (ops, reference):
        with pytest.raises(ValueError, match="is -1 at") as caught:
            each.cross_entropy(np.zeros((1, 5000), "f4"), np.array([-1], BFLOAT16))
        assert "pass integers" not in str(caught.value)


def test_a_float32_label_that_may_have_been_rounded(ops):
    p, wide = np.zeros((1, 2), "f4"), {"rank": 0, "nranks": 2**23 + 1}
    for each in (ops, reference):
        each.c_softmax_with_cross_entropy_grad(p, f32([2**24 - 1]), 1, **wide)
        each.c_softmax_with_cross_entropy_grad(p, np.float64([2**24]), 1, **wide)
        with pytest.raises(ValueError, match="pass integers"):
            each.c_softmax_with_cross_entropy_grad(p, f32([2**24]), 1, **wide)


def test_unvalidated_it_spoils_its_row(ops):
    labels = np.array([4097, 3], BFLOAT16)
    loss = ops.cross_entropy(np.zeros((2, 5000), "f4"), labels, reduction="none", validate=False)
    assert np.isnan(loss).tolist() == [True, False]


# Ranks that hold the same values in different dtypes


@pytest.mark.parametrize("name", ["cross_entropy", SINGLE, MULTI])
def test_labels_that_only_one_rank_has_rounded(ops, name):
    def work(rank):
        x, label = np.zeros((1, 200), "f4"), np.array([[300]], BFLOAT16 if rank else int)
        if name == "cross_entropy":
            return distributed.cross_entropy(x, label, team.group, device=ops.device)
        return getattr(ops, name)(x, label, *[[[1]]] * (name == MULTI))

    with ThreadTeam(2) as team:
        for outcome in team.outcomes(work):
            assert isinstance(outcome, ValueError)
            assert "pass integers" in str(outcome)


def test_weights_in_two_dtypes_give_the_same_bits(ops):
    weights = np.append(0.3, np.random.default_rng(0).random(99))[:, None]

    def work(rank):
        own = weights.astype("f8" if rank else "f4")
        p, loss = getattr(ops, MULTI)(np.zeros((100, 1), "f4"), np.zeros((100, 1), int), own)
        grad = getattr(ops, f"{MULTI}_grad")(p, np.zeros((100, 1), int), own, own, nranks=1)
        return np.append(loss, grad)

    with ThreadTeam(2) as team:
        assert_same_bits(*team.each(work))


# Arguments that have no effect

X, Q = f32([[0, 1, 2]]), [[1.0, 0, 0]]
IDLE = [
    ("cross_entropy", (X, Q), {"ignore_index": 0}),
    ("cross_entropy", (X, [[1, 0, 0]]), {"ignore_index": 255}),
    ("cross_entropy_with_softmax", (X, Q, True), {"ignore_index": 0}),
    ("cross_entropy_with_softmax_grad", (Q, X, 1, True), {"ignore_index": 0}),
    ("cross_entropy", (X, [0]), {"out_grad": 2}),
    ("binary_cross_entropy_with_logits", (X, Q), {"out_grad": 2}),
]


@each_value
@pytest.mark.parametrize(("name", "arguments", "idle"), IDLE)
def test_an_argument_without_effect_is_warned_of(ops, name, arguments, idle):
    with warnings.catch_warnings(action="error"):
        want = getattr(ops, name)(*arguments)
    with pytest.warns(UserWarning, match=rf"{name}\(\): {min(idle)} has no effect") as caught:
        got = getattr(ops, name)(*arguments, **idle)
    assert [each.filename for each in caught] == [__file__]
    np.testing.assert_equal(got, want)


def test_a_warning_that_raises_leaves_the_logits():
    x = X.copy()
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning):
        fused(pylossops, x, Q, ignore_index=0, out=(None, x))
    assert_same_bits(x, X)


def test_each_rank_warns_once():
    team = ThreadTeam(2)
    with pytest.warns(UserWarning, match="out_grad has no effect") as caught:
        team.each(lambda rank: distributed.cross_entropy(X, [0], team.group, out_grad=2))
    assert [each.filename for each in caught] == [__file__] * 2


def test_ranks_give_the_sum_of_a_whole_row(ops):
    team = ThreadTeam(2)
    for outcome in team.outcomes(
        lambda rank: distributed.cross_entropy(X, [[0.5, 0.25, 0]], team.group, device=ops.device)
    ):
        assert "it sums to 1.5," in str(outcome)
