"""Softmax cross-entropy against ONNX's own tests, and against the frameworks themselves."""

import warnings

import numpy as np
import pytest

from tests.oracle import assert_exact
from tests.peers import assert_agree, with_gradient
from tests.rows.checks import fused
from tests.support import REDUCTIONS, as_tuple, both_precisions, each_value, f32, inf, peer

ONNX_CASES = 34  # newer releases have more


@pytest.fixture(scope="module")
def onnx_cases():
    """Each node test, with its attributes, inputs and outputs."""
    onnx, loader = peer("onnx"), peer("onnx.backend.test.loader")
    with warnings.catch_warnings(action="ignore"):
        every_case = loader.load_model_tests(kind="node")

    def stored(case, kind, count):
        paths = [f"{case.model_dir}/test_data_set_0/{kind}_{i}.pb" for i in range(count)]
        return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]

    cases = []
    for case in every_case:
        if not case.name.startswith("test_sce_") or "_expanded" in case.name:
            continue
        (node,) = (case.model or onnx.load(f"{case.model_dir}/model.onnx")).graph.node
        assert node.op_type == "SoftmaxCrossEntropyLoss"
        attributes = {a.name: a.s.decode() if a.s else a.i for a in node.attribute}
        if case.data_sets:  # newer releases generate the data that older ones store
            (data,) = case.data_sets
        else:
            data = stored(case, "input", len(node.input)), stored(case, "output", len(node.output))
        cases.append((case, attributes, *data))
    return cases


def test_onnx_node_tests(ops, onnx_cases):
    assert len(onnx_cases) >= ONNX_CASES
    for case, attributes, inputs, outputs in onnx_cases:
        got = ops.softmax_cross_entropy_loss(
            *inputs, **attributes, return_log_prob=len(outputs) > 1
        )
        assert_agree(as_tuple(got), outputs, 32)
        for ours, theirs in zip(as_tuple(got), outputs, strict=True):
            np.testing.assert_allclose(ours, theirs, case.rtol, case.atol, err_msg=case.name)


def trials(dtype, count=30):
    """Logits with classes on axis 1, labels, probabilities, and a generator for the options."""
    for seed in range(count):
        rng = np.random.default_rng(seed)
        classes = int(rng.choice([3, 10, 21, 100, 257]))
        rows = (int(rng.integers(8, 20)), *rng.integers(1, 5, rng.integers(0, 3)))
        x = rng.normal(0, 2, (rows[0], classes, *rows[1:])).astype(dtype)
        q = np.moveaxis(rng.dirichlet(np.ones(classes), rows), -1, 1).astype(dtype, order="C")
        yield seed, rng, x, rng.integers(0, classes, rows), q


def ignore_some(rng, labels):
    ignore_index = int(rng.choice([-100, -1, 0]))
    return np.where(rng.random(labels.shape) < 0.2, ignore_index, labels), ignore_index


def draw(rng, shape, dtype):
    return np.asarray(rng.uniform(0.5, 2, shape), dtype)


@both_precisions
@pytest.mark.parametrize("function", ["softmax", "log_softmax"])
@pytest.mark.parametrize("name", ["torch", "paddle"])
def test_softmax(ops, dtype, function, name):
    library = peer(name)
    for _, rng, x, _, _ in trials(dtype, 10):
        axis, g = int(rng.integers(-x.ndim, x.ndim)), rng.normal(size=x.shape).astype(dtype)
        y = getattr(ops, function)(x, axis)
        ours = y, getattr(ops, f"{function}_grad")(y, g, axis)
        theirs = with_gradient(library, getattr(library.nn.functional, function), g, x, axis)
        assert_agree(ours, theirs, 32)


@both_precisions
def test_training_loss_is_pytorchs(ops, dtype):
    torch = peer("torch")

    def theirs(x, target, weight, options):
        return torch.nn.functional.cross_entropy(x, target, weight, **options)

    for seed, rng, x, labels, q in trials(dtype, 60):
        target, ignore_index = (q, -100) if seed % 3 == 0 else ignore_some(rng, labels)
        weight = draw(rng, x.shape[1], dtype) if rng.random() < 0.5 else None
        options = {
            "ignore_index": ignore_index,
            "reduction": str(rng.choice(REDUCTIONS)),
            "label_smoothing": float(rng.choice([0, 0, 0.1, 1])),
        }
        g = draw(rng, labels.shape if options["reduction"] == "none" else (), dtype)
        want = with_gradient(torch, theirs, g, x, target, weight, options)
        ours = fused(ops, x, target, weight=weight, axis=1, out_grad=g, **options)
        assert_agree(ours, want, 32)
        if target is not q and not options.pop("label_smoothing"):
            loss, log_prob = ops.softmax_cross_entropy_loss(
                x, target, weight, return_log_prob=True, **options
            )
            grad = ops.softmax_cross_entropy_loss_grad(log_prob, target, weight, g, **options)
            assert_agree((loss, grad), want, 32)


@both_precisions
@pytest.mark.parametrize("use_softmax", [False, True])
@pytest.mark.parametrize("soft_label", [False, True])
def test_paddles_op(ops, dtype, soft_label, use_softmax):
    paddle = peer("paddle")
    for _, rng, x, labels, q in trials(dtype, 15):
        labels, ignore_index = ignore_some(rng, labels[:, None])
        ignore_index = -100 if soft_label else ignore_index
        x = x if use_softmax else np.exp(x) / np.exp(x).sum(1, keepdims=True)
        axis = int(rng.choice([1, -1]))
        x, label, g = (
            np.ascontiguousarray(np.moveaxis(a, 1, axis))
            for a in (x, q if soft_label else labels, draw(rng, labels.shape, dtype))
        )
        options = soft_label, use_softmax, True, ignore_index, axis
        p, loss = ops.cross_entropy_with_softmax(x, label, *options)
        ours = p, loss, ops.cross_entropy_with_softmax_grad(label, p, g, *options)
        op = paddle._C_ops.cross_entropy_with_softmax
        assert_agree(ours, with_gradient(paddle, op, g, x, label, *options), 32)


@each_value
@pytest.mark.parametrize(
    ("name", "x", "target", "right"),
    [
        ("paddle", [0, 500], 0, 500),
        ("paddle", [30, 0], 0, 9.35762297e-14),
        ("paddle", [0, inf], 1, 0),
        ("torch", [30, 0], 0, 9.35762297e-14),
        ("torch", [0, inf], 1, 0),
        ("torch", [0, 0], -100, 0),
        ("torch", [0, -inf, 0], f32([0.5, 0, 0.5]), 0.693147181),
    ],
)
def test_where_the_peers_differ(ops, name, x, target, right):
    library, x, target = peer(name), f32([x]), np.array([target])
    assert_exact(ops.cross_entropy(x, target), np.float64(right), "cross_entropy", x, target)
    theirs, _ = with_gradient(library, library.nn.functional.cross_entropy, 1, x, target)
    assert theirs.item() != pytest.approx(right, rel=0.01, abs=0)
