"""The options and dtypes of the softmax functions, and their gradients as derivatives."""

import itertools
from functools import partial

import numpy as np
import pytest

from pylossops import reference
from pylossops.testing import gradcheck
from tests.oracle import check_call
from tests.rows.checks import (
    check_onnx,
    check_paddle,
    check_training,
    fused,
    onnx_pair,
    paddle_pair,
)
from tests.support import (
    FLOATS,
    INTEGERS,
    REDUCTIONS,
    assert_all_same_bits,
    compute_type,
    each_value,
    every_float,
    every_reduction,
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


@each_value
@every_float
@every_reduction
@pytest.mark.parametrize("shape", [(37, 11), (3, 5, 4, 6)], ids=str)
def test_onnx_options(ops, dtype, reduction, shape):
    x = logits(shape, dtype)
    for weights in (None, factors(shape[1], compute_type(dtype))):
        for ignore_index in (None, 2):
            check_onnx(ops, x, labels_for(x, 1), weights, reduction, ignore_index)


@each_value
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


def test_upstream_gradients_broadcast(ops):
    x = logits((3, 5, 7))
    for axis, shape in itertools.product((1, 2), [(), (7,), (5, 1), (3, 1, 7), (3, 1, 1)]):
        y = f32(reference.softmax(x, axis))
        check_call(ops, "softmax_grad", y, factors(shape, "f4"), axis)
        check_call(ops, "log_softmax_grad", np.log(y), factors(shape, "f4"), axis)
    y, labels = f32(reference.softmax(x, 1)), labels_for(x, 1)
    for g in (factors(shape, "f4") for shape in [(), (7,), (3, 1)]):
        kept_axis = g[..., None] if g.ndim == 2 else g
        check_call(ops, "cross_entropy_with_softmax_grad", labels, y, kept_axis, axis=1)
        check_call(ops, "softmax_cross_entropy_loss_grad", np.log(y), labels, None, g, "none")


@pytest.mark.parametrize("axis", [1, 2])
def test_targets_of_any_dtype(ops, axis):
    x = logits((3, 37, 101))
    for dtype, pair in itertools.product(
        [np.dtype(bool), *INTEGERS, *FLOATS], (fused, paddle_pair)
    ):
        labels = labels_for(x, axis, ignored=0.2 * (dtype.kind not in "bu")).astype(dtype)
        assert_all_same_bits(*(pair(ops, x, a, axis=axis) for a in (labels, labels.astype("i8"))))
    for dtype, other in itertools.product(FLOATS, FLOATS):
        q = probabilities_for(x[:2, :, :20].astype(other), axis)
        check_training(ops, x[:2, :, :20].astype(dtype), q, axis, "none")


# Against finite differences

POINT = logits((2, 3, 2), "f8", deviation=1.5)
LABELS = np.array([[0, 2], [-100, 1]])


def test_softmax_gradients_are_the_derivatives(ops):
    for name, axis in itertools.product(("softmax", "log_softmax"), (1, -1)):
        f, grad_f = (partial(getattr(ops, name + end), axis=axis) for end in ("", "_grad"))
        gradcheck(f, lambda x, g, f=f, grad_f=grad_f: grad_f(f(x), g), POINT)


def check_pair(pair, x=POINT):
    """`pair(x, out_grad)` gives a loss and its gradient."""
    gradcheck(lambda x: pair(x, 1.0)[0], lambda x, g: pair(x, g)[1], x)


def test_the_gradients_of_the_losses_are_the_derivatives(ops):
    for label, use_softmax in itertools.product(
        (LABELS, factors(POINT.shape, "f8")), (True, False)
    ):
        options = {"soft_label": label is not LABELS, "use_softmax": use_softmax, "axis": 1}
        point = POINT if use_softmax else reference.softmax(POINT, 1)
        check_pair(lambda x, g, a=label, k=options: paddle_pair(ops, x, a, g, **k), point)
    for reduction, target in itertools.product(REDUCTIONS, (LABELS, probabilities_for(POINT, 1))):
        options = {"weight": [1, 2, 3], "reduction": reduction}
        check_pair(lambda x, g, k=options: onnx_pair(ops, x, LABELS, out_grad=g, **k))
        options = options | {"target": target, "label_smoothing": 0.1, "axis": 1}
        check_pair(lambda x, g, k=options: fused(ops, x, out_grad=g, **k))
