"""The rows for softmax cross-entropy. Classes are on axis 1 of every shape."""

from functools import partial
from typing import Any

import jax
import numpy as np
import onnxruntime
import torch
from onnx import helper

import pylossops

from .floor import floor
from .harness import Case, Contest, Work
from .peers import BFLOAT16, jax_peer, paddle, paddle_peer, torch_peers

Shape = tuple[int, ...]


def batch(shape: Shape, dtype: Any = np.float32, deviation: float = 3) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    x = (deviation * rng.standard_normal(shape, np.float32)).astype(dtype)
    return x, rng.integers(0, shape[1], (shape[0], *shape[2:]))


def numpy_softmax(x: Any) -> Any:
    p = x - x.max(1, keepdims=True)
    np.exp(p, out=p)
    p /= p.sum(1, keepdims=True)
    return p


def numpy_loss(with_grad: bool, x: Any, labels: Any) -> Any:
    if x.itemsize == 2:
        x = x.astype(np.float32)
    at = labels[:, None]
    terms = x - x.max(1, keepdims=True)
    picked = np.take_along_axis(terms, at, 1)
    total = np.exp(terms, out=terms).sum(1, keepdims=True)
    loss = (np.log(total) - picked).mean()
    if not with_grad:
        return loss
    terms /= total * labels.size
    np.put_along_axis(terms, at, np.take_along_axis(terms, at, 1) - 1 / labels.size, 1)
    return loss, terms


def jax_loss(x: Any, labels: Any) -> Any:
    if x.itemsize == 2:
        x = x.astype(np.float32)
    picked = jax.numpy.take_along_axis(x, labels[:, None], 1)[:, 0]
    return (jax.nn.logsumexp(x, 1) - picked).mean()


def torch_loss(x: Any, labels: Any) -> Any:
    return torch.nn.functional.cross_entropy(x, labels)


def paddle_loss(x: Any, labels: Any) -> Any:
    return paddle.nn.functional.cross_entropy(x, labels, axis=1)


def onnx_runtime_peer(op: str, *arrays: Any, **attributes: Any) -> dict[str, Work]:
    feed = {f"input{i}": array for i, array in enumerate(arrays)}
    types = [helper.np_dtype_to_tensor_dtype(array.dtype) for array in arrays]
    inputs = list(map(helper.make_tensor_value_info, feed, types, (a.shape for a in arrays)))
    node = helper.make_node(op, list(feed), ["result"], **attributes)
    result = helper.make_tensor_value_info("result", types[0], None)
    graph = helper.make_graph([node], op, inputs, [result])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = pylossops.get_num_threads()
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return {"ONNX Runtime": lambda: session.run(None, feed)[0]}


def loss_contest(shape: Shape, with_grad: bool, dtype: Any = np.float32) -> Contest:
    x, labels = batch(shape, dtype)
    peers: dict[str, Work] = {
        "NumPy": partial(numpy_loss, with_grad, x, labels),
        **torch_peers(torch_loss, with_grad, x, labels),
        **jax_peer(jax_loss, with_grad, x, labels),
        **paddle_peer(paddle_loss, with_grad, x, labels[:, None]),
    }
    ours = partial(pylossops.cross_entropy, x, labels, axis=1, return_grad=with_grad)
    tolerance = 2e-3 if x.itemsize > 2 else 0.1
    if not with_grad:
        peers |= onnx_runtime_peer("SoftmaxCrossEntropyLoss", x, labels)
        return Contest(ours, peers, tolerance=tolerance)
    out = np.zeros_like(x)
    return Contest(ours, peers, partial(ours, out=(None, out)), floor(out, x), tolerance)


def softmax_contest(shape: Shape) -> Contest:
    x, _ = batch(shape)
    peers: dict[str, Work] = {
        "NumPy": partial(numpy_softmax, x),
        **torch_peers(lambda x: torch.softmax(x, 1), False, x),
        **jax_peer(partial(jax.nn.softmax, axis=1), False, x),
        **paddle_peer(partial(paddle.nn.functional.softmax, axis=1), False, x),
        **onnx_runtime_peer("Softmax", x, axis=1),
    }
    ours, out = partial(pylossops.softmax, x, 1), np.zeros_like(x)
    return Contest(ours, peers, partial(ours, out=out), floor(out, x), 2e-3)


def awkward_contest(shape: Shape, masked: bool) -> Contest:
    """Logits whose exponentials underflow, against our own time on ordinary ones."""
    ordinary, labels = batch(shape)
    x, _ = batch(shape, deviation=3 if masked else 20)
    if masked:
        hidden = np.random.default_rng(1).random(shape) < 0.5
        np.put_along_axis(hidden, labels[:, None], False, 1)
        x[hidden] = -np.inf
    work = partial(pylossops.cross_entropy, target=labels, axis=1, return_grad=True)
    return Contest(partial(work, x), {"ordinary logits": partial(work, ordinary)}, compare=False)


def name(work: str, shape: Shape, *notes: str) -> str:
    return ", ".join([f"Softmax {work}", " x ".join(map(str, shape)), *notes])


FUSED = "mean loss and gradient"
TYPICAL = (4096, 1000)
TARGETS: dict[Shape, float] = {
    (64, 10): 8,
    (65536, 10): 3,
    TYPICAL: 4,
    (512, 50257): 6,
    (8, 21, 256, 256): 3,
    (4, 262144): 2,
}

CASES = [
    *(
        Case(name(FUSED, shape), target, partial(loss_contest, shape, True))
        for shape, target in TARGETS.items()
    ),
    *(
        Case(name(FUSED, TYPICAL, dtype.name), 2, partial(loss_contest, TYPICAL, True, dtype))
        for dtype in (np.dtype(np.float64), BFLOAT16)
    ),
    Case(name(FUSED, TYPICAL, "AVX2"), 2, partial(loss_contest, TYPICAL, True), isa="avx2"),
    *(
        Case(name(FUSED, TYPICAL, note), 0.83, partial(awkward_contest, TYPICAL, masked))
        for masked, note in ((True, "half masked"), (False, "standard deviation 20"))
    ),
    *(
        Case(name("mean loss", shape), 1.5, partial(loss_contest, shape, False))
        for shape in TARGETS
    ),
    *(Case(name("alone", shape), 1.5, partial(softmax_contest, shape)) for shape in TARGETS),
]
