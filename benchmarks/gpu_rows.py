"""The rows of the GPU benchmark. benchmarks.gpu times them, and tools.gpu_budget counts their
instructions. Both make a row's arrays from a sample along the first axis.
"""

import functools
import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import pylossops
from tools.pointwise.row import Loss

from . import swiglu
from .activation_data import Data, op_name
from .activation_table import ACTIVATIONS, Activation, array_names
from .gpu_row_losses import row_loss_rows
from .gpu_work import DTYPES, ELEMENTS, Arrays, Kind, Row, logits, normal
from .harness import numpy_dtype
from .pointwise import ROWS as POINTWISE_ROWS
from .pointwise_formula import mean_results, torch_loss

# Activations


@functools.cache
def _activation_data(size: int) -> Data:
    return Data(lambda seed: normal(size, seed=seed))


def activation_row(activation: Activation, is_gradient: bool, dtype: str) -> Row:
    op = getattr(pylossops, op_name(activation, is_gradient))
    names = [p.name for p in inspect.signature(op).parameters.values() if p.default is p.empty]
    unread = {"y": None} if "x" in names and "y" in names else {}
    formula = activation.formulas(is_gradient)[1]

    def batch(size: int) -> Arrays:
        data, wanted = _activation_data(size), numpy_dtype(dtype)
        return {n: data.array(activation, n).astype(wanted) for n in names if n not in unread}

    def theirs(torch: Any, **arrays: Any) -> Any:
        # On a GPU, PyTorch's logsigmoid saves nothing.
        given: Arrays = arrays | {"g": arrays.get("out_grad"), "decay": arrays.get("x")}
        if "decay" in array_names(formula) and not given["x"].is_cuda:
            given["decay"] = (-given["x"].abs()).exp()
        main = next(iter(arrays.values()))  # its hardsigmoid_backward reads x, where ours reads y
        if "x" not in given and "x" in array_names(formula):
            given["x"] = (main - 0.5) * 6
        return formula(torch.ops.aten, *(given[name] for name in array_names(formula)))

    name = f"`{op.__name__}`, 2^26, {dtype}"
    return Row(name, Kind.ELEMENTWISE, ELEMENTS, batch, partial(op, **unread), theirs)


def swiglu_row(is_gradient: bool, dtype: str) -> Row:
    op: Any = pylossops.swiglu_grad if is_gradient else pylossops.swiglu
    names = ("x", "y", "out_grad")[: 2 + is_gradient]

    def batch(size: int) -> Arrays:
        return {name: normal(size, dtype, seed) for seed, name in enumerate(names)}

    name = f"`{op.__name__}`, 2^26, {dtype}"
    return Row(name, Kind.ELEMENTWISE, ELEMENTS, batch, partial(op), swiglu.formula)


def activation_rows() -> Iterator[Row]:
    for dtype in (*DTYPES, "float64"):
        for activation in ACTIVATIONS:
            yield from (activation_row(activation, grad, dtype) for grad in (False, True))
    for dtype in DTYPES:
        yield from (swiglu_row(grad, dtype) for grad in (False, True))

        def batch(size: int, dtype: str = dtype) -> Arrays:
            return {"x": logits(size, dtype)}

        yield Row(
            f"`silu`, 2^26, off a 16-byte boundary, {dtype}", Kind.ELEMENTWISE, ELEMENTS, batch,
            partial(pylossops.silu), lambda torch, x: torch.nn.functional.silu(x), offset=1,
        )  # fmt: skip
        yield Row(
            f"`silu_grad`, 2^26, scalar upstream, {dtype}", Kind.ELEMENTWISE, ELEMENTS, batch,
            partial(pylossops.silu_grad),
            lambda torch, x, out_grad: torch.ops.aten.silu_backward(out_grad.expand_as(x), x),
            {"out_grad": np.array(0.5, numpy_dtype(dtype))},
        )  # fmt: skip


# Pointwise losses


def _their_binary_loss(
    torch: Any,
    logits: Any,
    target: Any,
    out_grad: Any = None,
    reduction: str = "mean",
    **weights: Any,
) -> Any:
    function = torch.nn.functional.binary_cross_entropy_with_logits
    if "sample_weight" in weights:
        weight = weights["sample_weight"]
        return function(logits, target, weight) / weight.mean()
    return function(logits, target.to(logits.dtype), reduction=reduction, **weights)


def binary_row(
    dtype: str,
    detail: str = "",
    *,
    with_grad: bool = True,
    labels: str = "",
    classes: int = 1024,
    row_weights: str = "",
    offset: int = 0,
    **shared: Any,
) -> Row:
    def batch(size: int) -> Arrays:
        target = (normal((size, classes), seed=1) > 0.5).astype(numpy_dtype(labels or dtype))
        weights = {row_weights: abs(normal((size, 1), seed=2))} if row_weights else {}
        return {"logits": logits((size, classes), dtype), "target": target, **weights}

    work = "mean loss and gradient" if with_grad else "mean loss"
    return Row(
        ", ".join(filter(None, (f"Sigmoid {work}", "2^26", detail, dtype))),
        Kind.ELEMENTWISE,
        ELEMENTS // classes,
        batch,
        partial(pylossops.binary_cross_entropy_with_logits, return_grad=with_grad, validate=False),
        _their_binary_loss,
        shared,
        offset,
        by_autograd=with_grad,
        is_headline=with_grad and not detail,
    )


def binary_rows(dtype: str) -> Iterator[Row]:
    def batch(size: int) -> Arrays:
        return {
            "x": logits(size, dtype),
            "label": (normal(size, seed=1) > 0.5).astype(numpy_dtype(dtype)),
        }

    yield Row(
        f"Sigmoid loss, 2^26, {dtype}", Kind.ELEMENTWISE, ELEMENTS, batch,
        partial(pylossops.sigmoid_cross_entropy_with_logits),
        lambda torch, x, label: _their_binary_loss(torch, x, label, reduction="none"),
        is_headline=True,
    )  # fmt: skip
    yield binary_row(dtype, with_grad=False)
    yield binary_row(dtype)
    yield binary_row(dtype, "scalar upstream", out_grad=np.array(1, np.float32))
    for classes in (10, 1024):
        weights = abs(normal(classes, seed=2))
        yield binary_row(dtype, f"`weight` for {classes} classes", classes=classes, weight=weights)
        yield binary_row(
            dtype, f"`weight` for rows of {classes}", classes=classes, row_weights="weight"
        )
    yield binary_row(dtype, "`pos_weight` for 10 classes", classes=10, pos_weight=abs(normal(10)))
    yield binary_row(dtype, "`sample_weight` for rows of 1024", row_weights="sample_weight")
    for labels in ("bool", "int16", "int64"):
        yield binary_row(dtype, f"{labels} labels", labels=labels)
    yield binary_row(dtype, "off a 16-byte boundary", offset=1)


def pointwise_row(work: str, loss: Loss, with_hess: bool, dtype: str) -> Row:
    def batch(size: int) -> Arrays:
        return dict(
            zip((loss.first, "target"), loss.batch((size,), numpy_dtype(dtype)), strict=True)
        )

    is_native = not with_hess and loss.torch is not None

    def theirs(torch: Any, **arrays: Any) -> Any:
        native = torch_loss(loss, torch.nn.functional) if is_native else None
        return (native or mean_results(loss, torch, with_hess))(*arrays.values())

    function = getattr(pylossops, loss.name)
    ours = partial(function, return_grad=True, return_hess=with_hess, validate=False)
    name = f"{work}, 2^26, {dtype}"
    return Row(name, Kind.ELEMENTWISE, ELEMENTS, batch, ours, theirs, by_autograd=is_native)


# Softmax and its loss

SOFTMAX_WORK = ("Softmax alone", "Softmax mean loss", "Softmax mean loss and gradient")
SOFTMAX_SHAPES: dict[Kind, list[tuple[int, ...]]] = {
    Kind.LONG_ROWS: [
        (2**18, 256), (2**18, 257), (2**16, 1000), (32768, 8192), (2048, 50257), (8192, 131072),
        (2048, 262144),
    ],
    Kind.FEW_LONG_ROWS: [(4, 262144)],
    Kind.SHORT_ROWS: [
        (2**24, 2), (2**24, 3), (2**23, 5), (65536, 10), (2**22, 10), (2**21, 17), (2**21, 33),
        (2**20, 100), (2**19, 129), (2**18, 255), (2048, 2, 64, 64), (8, 21, 256, 256),
        (2048, 150, 16, 16),
    ],
}  # fmt: skip
HEADLINES = [(1, (32768, 8192)), (2, (8192, 131072))]


def softmax_row(work: int, kind: Kind, shape: tuple[int, ...], dtype: str) -> Row:
    def batch(size: int) -> Arrays:
        x = logits((size, *shape[1:]), dtype)
        labels = np.random.default_rng(1).integers(shape[1], size=(size, *shape[2:]))
        return {"logits": x, "target": labels} if work else {"x": x}

    def their_loss(torch: Any, logits: Any, target: Any) -> Any:
        return torch.nn.functional.cross_entropy(logits, target)

    loss = partial(pylossops.cross_entropy, axis=1, return_grad=work == 2, validate=False)
    return Row(
        f"{SOFTMAX_WORK[work]}, {' x '.join(map(str, shape))}, {dtype}",
        kind,
        shape[0],
        batch,
        loss if work else partial(pylossops.softmax, axis=1),
        their_loss if work else lambda torch, x: torch.softmax(x, 1),
        by_autograd=work == 2,
        is_headline=dtype == "bfloat16" and (work, shape) in HEADLINES,
    )


# Pooling


def pooling_rows(kernel: int, pad: int) -> Iterator[Row]:
    planes, side = 2048, 112
    geometry: dict[str, Any] = {"kernel_size": kernel, "strides": 2, "pads": pad}
    forward = partial(pylossops.max_pool_with_argmax_v2, **geometry)

    def batch(size: int) -> Arrays:
        return {"x": normal((size, 1, side, side))}

    def results(size: int) -> Arrays:
        return dict(zip(("grad", "argmax"), forward(**batch(size)), strict=True))

    def gradient(grad: Any, argmax: Any, **options: Any) -> Any:
        shape = (*grad.shape[:2], side, side)
        return pylossops.max_pool_grad_with_argmax_v2(shape, grad, argmax, **options)

    def their_gradient(torch: Any, grad: Any, argmax: Any) -> Any:
        x = grad.new_empty((*grad.shape[:2], side, side))
        pairs = [(size, size) for size in (kernel, 2, pad, 1)]
        return torch.ops.aten.max_pool2d_with_indices_backward(grad, x, *pairs, False, argmax)

    detail = f"{planes} planes of {side} x {side}, {kernel}x{kernel}/2, float32"
    yield Row(
        f"Max pooling, {detail}", Kind.POOLING, planes, batch, forward,
        lambda torch, x: torch.nn.functional.max_pool2d(x, kernel, 2, pad, return_indices=True),
    )  # fmt: skip
    yield Row(
        f"Max pooling gradient, {detail}", Kind.POOLING, planes, results,
        partial(gradient, **geometry, validate=False), their_gradient,
    )  # fmt: skip


ROWS = [
    *(row for dtype in DTYPES for row in binary_rows(dtype)),
    *(pointwise_row(w, *row, dtype) for w, row in POINTWISE_ROWS.items() for dtype in DTYPES),
    *(
        softmax_row(work, kind, shape, dtype)
        for kind, shapes in SOFTMAX_SHAPES.items()
        for shape in shapes
        for work in range(len(SOFTMAX_WORK))
        for dtype in DTYPES
    ),
    *(row for dtype in DTYPES for row in row_loss_rows(dtype)),
    *pooling_rows(2, 0),
    *pooling_rows(3, 1),
    *activation_rows(),
]
