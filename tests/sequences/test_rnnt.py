"""`rnnt_loss`."""

import itertools

import mpmath
import numpy as np
import pytest

from pylossops import reference
from tests.oracle import assert_exact, check_call, checked
from tests.sequences.checks import EACH, both_inputs, labels, logits
from tests.support import (
    assert_all_same_bits,
    assert_printed,
    assert_same_at_any_thread_count,
    assert_same_bits,
    both_precisions,
    cases_of,
    each_value,
    every_float,
    every_reduction,
    f32,
    inf,
    nan,
    to_long_double,
)

RNNT = "rnnt_loss"


def test_known_values(ops):
    x = np.zeros((2, 2, 3), "f4")
    masked = x.copy()
    masked[0, 0, 1] = -inf
    for each in (ops, reference):
        for given, options, want in [
            (x, {}, [2.60268969, -1 / 6, -1 / 6, 1 / 3]),
            (masked, {}, [2.89037176, -0.5, 0, 0.5]),
            (x[:1], {"fastemit": 0.5}, [2.19722458, 0.5, -1, 0.5]),
        ]:
            loss, grad = each.rnnt_loss(given[None], [[1]], **options, return_grad=True)
            assert_printed(f32([loss, *grad[0, 0, 0]]), want)
        assert not each.rnnt_loss(masked, [1], **EACH)[1][0, 1].any()
        assert_printed(f32(each.rnnt_loss(x[:, :1], np.zeros(0, int))), 2.19722458)


def over_every_path(x, target, use_softmax, fastemit):
    e = np.frompyfunc(mpmath.exp, 1, 1)(x.astype("f8"))
    p = e / e.sum(-1, keepdims=True) if use_softmax else e
    total, through = 0, np.zeros(x.shape, object)
    steps = len(x) - 1 + len(target)
    for at_labels in itertools.combinations(range(steps), len(target)):
        arcs, t, u = [], 0, 0
        for step in range(steps + 1):
            arcs.append((t, u, target[u] if step in at_labels else 0))
            t, u = (t, u + 1) if step in at_labels else (t + 1, u)
        chance = mpmath.fprod(p[arc] for arc in arcs)
        total += chance
        for arc in arcs:
            through[arc] += chance * (1 + fastemit * (arc[2] != 0))
    grad = (int(use_softmax) * p * through.sum(-1, keepdims=True) - through) / total
    return np.array(to_long_double(-mpmath.log(total))), grad.astype("f8")


@both_inputs
@both_precisions
@pytest.mark.parametrize(("deviation", "fastemit"), [(1, 0.0), (200, 0.25)])
def test_against_every_path(ops, dtype, use_softmax, deviation, fastemit):
    for frames, target in [(1, [2, 1]), (4, [1, 1, 2]), (3, [])]:
        x, target = logits((frames, len(target) + 1, 3), dtype, deviation), np.array(target, int)
        options = EACH | {"use_softmax": use_softmax, "fastemit": fastemit}
        want = over_every_path(x, target, use_softmax, fastemit)
        for each in (ops, reference):
            assert_exact(each.rnnt_loss(x, target, **options), want, RNNT, x, target, **options)


def batch(frames, length, classes=5, dtype="f4"):
    """Whose padding holds NaN and bad labels."""
    x, targets = logits((4, frames, length + 1, classes), dtype), labels((4, length), classes)
    ends, sizes = (
        np.array([frames, frames // 2 + 1, 1, frames]),
        np.array([length, 0, length, length // 2]),
    )
    for n, (end, size) in enumerate(zip(ends, sizes, strict=True)):
        x[n, end:], x[n, :, size + 1 :], targets[n, size:] = nan, nan, 77
    return x, targets, ends, sizes


@both_inputs
@every_float
@each_value
@pytest.mark.parametrize(
    ("frames", "length", "classes"), [(2, 37, 3), (37, 2, 70), (9, 8, 2), (17, 17, 300)]
)
def test_sizes(ops, dtype, use_softmax, frames, length, classes):
    arrays = batch(frames, length, classes, dtype)
    loss, grad = checked(ops, RNNT, *arrays, use_softmax=use_softmax, **EACH)
    assert not grad[np.isnan(arrays[0].astype("f4"))].astype("f4").any()
    assert_same_bits(loss, ops.rnnt_loss(*arrays, use_softmax=use_softmax, reduction="none"))


def test_a_long_sequence(cpu_ops):
    x = np.broadcast_to(f32([9.3, -0.1, 0.2]), (5000, 21, 3))  # every node rounds the same way
    check_call(cpu_ops, RNNT, x, labels(20, 3), **EACH)


@every_reduction
@each_value
def test_weights_and_impossible_sequences(ops, reduction):
    x, targets, ends, sizes = batch(6, 4)
    ends[1], x[2, :, :, targets[2, 0]] = 0, -inf
    options = {
        "reduction": reduction,
        "return_grad": True,
        "sample_weight": [1, 2, 3, 0],
        "out_grad": 2,
    }
    loss, grad = checked(ops, RNNT, x, targets, ends, sizes, **options)
    assert np.isinf(loss).any()
    assert grad[0].any()
    assert not grad[1:].any()
    assert np.isfinite(
        checked(ops, RNNT, x, targets, ends, sizes, zero_infinity=True, **options)[0]
    ).all()


def test_nan_and_bad_labels_spoil_only_their_sequence(ops):
    x, targets, ends, sizes = batch(6, 4)
    x[1, 0, 0, 3], targets[2, 1] = nan, 0
    loss = checked(ops, RNNT, x, targets, ends, sizes, validate=False, **EACH)[0]
    assert np.isnan(loss).tolist() == [False, True, True, False]


def test_a_sequence_has_the_same_bits_in_any_batch(cpu_ops):
    arrays = batch(40, 30)
    assert_same_at_any_thread_count(lambda: cpu_ops.rnnt_loss(*arrays, **EACH))
    alone = cpu_ops.rnnt_loss(*(each[3:] for each in arrays), **EACH)
    assert_all_same_bits(alone, [each[3:] for each in cpu_ops.rnnt_loss(*arrays, **EACH)])


REFUSED = {
    "targets as long as the nodes": ({"targets": [[1, 1, 1]]}, r"expected \(1, 2\), as logits has"),
    "the blank as a label": ({"targets": [[1, 0]]}, r"targets is 0 at position \(0, 1\)"),
    "too many frames": ({"input_lengths": [5]}, "input_lengths is 5 .* on axis 1 of logits"),
    "too many labels": ({"target_lengths": [3]}, "target_lengths is 3"),
    "fastemit": ({"fastemit": -0.1}, "fastemit is -0.1"),
    "blank": ({"blank": 3}, "blank is 3"),
}


@cases_of(("options", "message"), REFUSED)
@each_value
def test_bad_arguments(ops, options, message):
    x = logits((1, 4, 3, 3))
    with pytest.raises(ValueError, match=rf"^rnnt_loss\(\): .*{message}"):
        ops.rnnt_loss(x, **{"targets": [[1, 2]]} | options, return_grad=True, out=(None, x))
    assert_same_bits(x, logits(x.shape))
