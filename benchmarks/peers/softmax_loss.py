"""Softmax cross-entropy in other libraries. Classes are on axis 1."""

from functools import partial
from typing import Any

import jax
import numpy as np
import onnxruntime
import torch
from onnx import helper

import pylossops

from ..harness import Work
from .libraries import jax_peer, paddle, paddle_peer, torch_peers

# With a pool for each session, one row's spinning threads would slow the next.
onnxruntime.set_global_thread_pool_sizes(pylossops.get_num_threads(), 1)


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


def jax_picked(x: Any, labels: Any) -> Any:
    return jax.numpy.take_along_axis(x, labels[:, None], 1)[:, 0]


def jax_loss(x: Any, labels: Any) -> Any:
    if x.itemsize == 2:
        x = x.astype(np.float32)
    return (jax.nn.logsumexp(x, 1) - jax_picked(x, labels)).mean()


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
    options.use_per_session_threads = False
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return {"ONNX Runtime": lambda: session.run(None, feed)[0]}


def loss_peers(with_grad: bool, x: Any, labels: Any) -> dict[str, Work]:
    return {
        "NumPy": partial(numpy_loss, with_grad, x, labels),
        **torch_peers(torch_loss, with_grad, x, labels),
        **jax_peer(jax_loss, with_grad, x, labels),
        **paddle_peer(paddle_loss, with_grad, x, labels[:, None]),
        **({} if with_grad else onnx_runtime_peer("SoftmaxCrossEntropyLoss", x, labels)),
    }


def softmax_peers(x: Any) -> dict[str, Work]:
    return {
        "NumPy": partial(numpy_softmax, x),
        **torch_peers(lambda x: torch.softmax(x, 1), False, x),
        **jax_peer(partial(jax.nn.softmax, axis=1), False, x),
        **paddle_peer(partial(paddle.nn.functional.softmax, axis=1), False, x),
        **onnx_runtime_peer("Softmax", x, axis=1),
    }
