"""The options and dtypes of the softmax functions, and their gradients as derivatives."""

import numpy as np
import pytest

from pylossops import reference
from pylossops.testing import gradcheck
from tests.oracle import check_call
from tests.rows.checks import (
    check_onnx,
    check_paddle,
    check_training,
    every_reduction,
    fused,
    onnx_pair,
    paddle_pair,
)
from tests.support import (
    FLOATS,
    INTEGERS,
    assert_accurate,
    assert_same_bits,
    compute_type,
    every_float,
    f32,
)
from tools.accuracy.row_inputs import factors, labels_for, logits, probabilities_for

# Against the reference


@every_float
@every_reduction
def test_training_options(ops, dtype, reduction):
    rng, wide = np.random.default_rng(7), compute_type(dtype)
    x = logits((5, 19, 7), dtype)
    for trial in range(12):
        axis = int(rng.integers(-3, 3))
        target = labels_for(x, axis, ignored=0.2)
        rows = target.shape if reduction == "none" else ()
        shapes = [(), rows, rows[1:], (*rows[:1], 1)[: len(rows)]]
        options = {
            "weight": factors(x.shape[axis], wide) if rng.random() < 0.5 else None,
            "label_smoothing": rng.choice([0, 0, 0.125, 1]),
            "out_grad": factors(shapes[rng.integers(4)], wide) if rng.random() < 0.7 else None,
        }
        target = [target, np.expand_dims(target, axis), probabilities_for(x, axis)][trial % 3]
        check_training(ops, x, target, axis, reduction, loss_alone=True, **options)


@every_float
@every_reduction
@pytest.mark.parametrize("shape", [(37, 11), (3, 5, 4, 6)], ids=str)
def test_onnx_options(ops, dtype, reduction, shape):
    x = logits(shape, dtype)
    for weights in (None, factors(shape[1], compute_type(dtype))):
        for ignore_index in (None, 2):
            check_onnx(ops, x, labels_for(x, 1), weights, reduction, ignore_index)


@every_float
@pytest.mark.parametrize("axis", [1, -1])
def test_paddle_options(ops, dtype, axis):
    x = logits((3, 21, 37), dtype)
    p, labels = reference.softmax(x, axis).astype(dtype), labels_for(x, axis)
    check_paddle(ops, x, np.expand_dims(labels, axis), axis, ignore_index=2)
    check_paddle(ops, x, labels, axis, ignore_index=None, numeric_stable_mode=False)
    check_paddle(ops, x, factors(x.shape, dtype), axis, soft_label=True)
    with np.errstate(over="ignore"):
        check_paddle(ops, p, labels, axis, use_softmax=False, ignore_index=2)
        check_paddle(ops, p, probabilities_for(x, axis), axis, soft_label=True, use_softmax=False)


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("shape", [(), (7,), (5, 1), (3, 1, 7), (3, 1, 1)], ids=str)
def test_upstream_gradients_broadcast(ops, axis, shape):
    x, g = logits((3, 5, 7)), factors(shape, "f4")
    y, full = f32(reference.softmax(x, axis)), np.broadcast_to(g, x.shape)
    terms = y * (full + (full * y).sum(axis, keepdims=True))
    assert_accurate(ops.softmax_grad(y, g, axis), reference.softmax_grad(y, full, axis), 8, terms)
    want = reference.log_softmax_grad(np.log(y), full, axis)
    terms = full + y * full.sum(axis, keepdims=True)
    assert_accurate(ops.log_softmax_grad(np.log(y), g, axis), want, 8, terms)


@pytest.mark.parametrize("shape", [(), (7,), (3, 1)], ids=str)
def test_upstream_gradients_of_losses_broadcast(ops, shape):
    x, g = logits((3, 5, 7)), factors(shape, "f4")
    y, labels = f32(reference.softmax(x, 1)), labels_for(x, 1)
    kept_axis = g[..., None] if g.ndim == 2 else g
    assert_accurate(
        *(f.cross_entropy_with_softmax_grad(labels, y, kept_axis, axis=1) for f in (ops, reference))
    )
    arguments = np.log(y), labels, None, g, "none"
    assert_accurate(*(f.softmax_cross_entropy_loss_grad(*arguments) for f in (ops, reference)))


@pytest.mark.parametrize("label_dtype", [np.dtype(bool), *INTEGERS, *FLOATS], ids=str)
@pytest.mark.parametrize("axis", [1, 2])
def test_labels_of_any_dtype(ops, label_dtype, axis):
    x = logits((3, 37, 101))
    labels = labels_for(x, axis, ignored=0.2 * (label_dtype.kind not in "bu"))
    labels = labels.astype(label_dtype)
    for pair in (fused, paddle_pair):
        got, want = (pair(ops, x, each, axis=axis) for each in (labels, labels.astype("i8")))
        assert_same_bits(got[0], want[0])
        assert_same_bits(got[1], want[1])


@every_float
@pytest.mark.parametrize("target_dtype", FLOATS, ids=str)
def test_probabilities_of_any_float_dtype(ops, dtype, target_dtype):
    x = logits((5, 70), dtype)
    q = probabilities_for(x.astype(target_dtype))
    check_call(ops, "cross_entropy", x, q, reduction="none", return_grad=True)


def test_integer_logits_count_as_float64(ops):
    x = np.arange(6).reshape(2, 3)
    assert_same_bits(ops.softmax(x), ops.softmax(x.astype("f8")))
    loss = ops.cross_entropy(x.tolist(), [0, 2])
    assert type(loss) is np.float64
    assert_same_bits(loss, ops.cross_entropy(x.astype("f8"), [0, 2]))


# Against finite differences

POINT = logits((2, 3, 2), "f8", deviation=1.5)
LABELS = np.array([[0, 2], [-100, 1]])
TARGETS = {"labels": LABELS, "probabilities": probabilities_for(POINT, 1)}


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("axis", [1, -1])
def test_softmax_gradient_is_the_derivative(ops, name, axis):
    forward, backward = getattr(ops, name), getattr(ops, f"{name}_grad")
    gradcheck(lambda x: forward(x, axis), lambda x, g: backward(forward(x, axis), g, axis), POINT)


@pytest.mark.parametrize("use_softmax", [False, True])
@pytest.mark.parametrize("soft_label", [False, True])
def test_paddle_gradient_is_the_derivative(ops, soft_label, use_softmax):
    label = factors(POINT.shape, "f8") if soft_label else LABELS
    options = {"soft_label": soft_label, "use_softmax": use_softmax, "axis": 1}
    gradcheck(
        lambda x: ops.cross_entropy_with_softmax(x, label, **options)[1],
        lambda x, g: paddle_pair(ops, x, label, g, **options)[1],
        POINT if use_softmax else reference.softmax(POINT, 1),
    )


@every_reduction
def test_onnx_gradient_is_the_derivative(ops, reduction):
    gradcheck(
        lambda x: ops.softmax_cross_entropy_loss(x, LABELS, [1, 2, 3], reduction, -100),
        lambda x, g: onnx_pair(ops, x, LABELS, [1, 2, 3], reduction, out_grad=g)[1],
        POINT,
    )


@every_reduction
@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_training_gradient_is_the_derivative(ops, reduction, target):
    options = {"weight": [1, 2, 3], "label_smoothing": 0.1, "reduction": reduction, "axis": 1}
    gradcheck(
        lambda x: ops.cross_entropy(x, target, **options),
        lambda x, g: fused(ops, x, target, out_grad=g, **options)[1],
        POINT,
    )
