"""Prints the GPU benchmark: python -m benchmarks.gpu [--rehearse].

A rehearsal runs each row on small CPU tensors, and prints no times.
"""

import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.nn import functional

import pylossops
from tools.pointwise.row import Loss

from .activation_data import Data, our_call
from .activation_table import ACTIVATIONS, Activation, array_names
from .harness import Work, agrees, sample, seconds_per_call
from .pointwise import ROWS as POINTWISE_ROWS
from .pointwise_formula import mean_results, torch_loss
from .report import duration, header, line

REHEARSAL = "--rehearse" in sys.argv
DEVICE = "cpu" if REHEARSAL else "cuda"
ELEMENTS = 2**12 if REHEARSAL else 2**26
BACKEND = "aot_eager" if REHEARSAL else "inductor"  # whose C++ for a CPU is slow to compile
ROUNDS = 1 if REHEARSAL else 3
COPY_SHARE_TARGET = 0.9
ACTIVATION_DTYPES = {"float32": 1e-4, "float64": 1e-6, "bfloat16": 0.1}  # with their tolerances


@dataclass
class Row:
    ours: Work
    theirs: Callable[..., Any]  # the loss in PyTorch
    arrays: tuple[Any, ...]
    with_grad: bool
    moved: int  # the bytes that must be read and written
    by_autograd: bool = True  # otherwise `theirs` gives the derivatives too


def sigmoid_loss(dtype: Any, with_grad: bool) -> Row:
    x = (3 * torch.randn(ELEMENTS, device=DEVICE)).to(dtype)
    z = (torch.rand(ELEMENTS, device=DEVICE) < 0.3).to(dtype)
    ours = partial(pylossops.sigmoid_cross_entropy_with_logits, x, z)
    if with_grad:
        fused = pylossops.binary_cross_entropy_with_logits
        ours = partial(fused, x, z, return_grad=True, validate=False)
    reduction = "mean" if with_grad else "none"
    theirs = partial(functional.binary_cross_entropy_with_logits, reduction=reduction)
    return Row(ours, theirs, (x, z), with_grad, 3 * x.nbytes)


def pointwise_loss(loss: Loss, with_hess: bool) -> Row:
    x, t = (torch.from_numpy(each).to(DEVICE) for each in loss.batch((ELEMENTS,), "float32"))
    function = getattr(pylossops, loss.name)
    ours = partial(function, x, t, return_grad=True, return_hess=with_hess, validate=False)
    native = None if with_hess else torch_loss(loss, functional)
    theirs = native or mean_results(loss, torch, with_hess)
    return Row(ours, theirs, (x, t), True, (3 + with_hess) * x.nbytes, native is not None)


def softmax_loss(rows: int, classes: int, with_grad: bool) -> Row:
    if REHEARSAL:
        rows, classes = 8, 512
    x = torch.empty(rows, classes, dtype=torch.bfloat16, device=DEVICE).normal_(0, 3)
    labels = torch.randint(classes, (rows,), device=DEVICE)
    ours = partial(pylossops.cross_entropy, x, labels, return_grad=with_grad, validate=False)
    moved = (2 if with_grad else 1) * x.nbytes
    return Row(ours, functional.cross_entropy, (x, labels), with_grad, moved)


ROWS: dict[str, Callable[[], Row]] = {
    f"Sigmoid {work}, 2^26, {name}": partial(sigmoid_loss, getattr(torch, name), with_grad)
    for with_grad, work in ((False, "loss"), (True, "mean loss and gradient"))
    for name in ("float32", "bfloat16")
} | {
    "Softmax mean loss, 32768 x 8192, bfloat16": partial(softmax_loss, 32768, 8192, False),
    "Softmax mean loss and gradient, 8192 x 131072, bfloat16": partial(
        softmax_loss, 8192, 131072, True
    ),
}
ROWS |= {
    f"{work}, 2^26, float32": partial(pointwise_loss, *row) for work, row in POINTWISE_ROWS.items()
}


def peers_of(row: Row) -> list[Work]:
    first, *rest = row.arrays
    compile_ = partial(torch.compile, dynamic=False, backend=BACKEND)
    if not (row.with_grad and row.by_autograd):
        compiled = compile_(row.theirs)
        return [partial(row.theirs, *row.arrays), partial(compiled, *row.arrays)]
    leaf = first.detach().requires_grad_()
    joint = compile_(torch.func.grad_and_value(lambda *a: row.theirs(*a)))

    def eager() -> Any:
        value = row.theirs(leaf, *rest)
        return value.detach(), *torch.autograd.grad(value, leaf)

    return [eager, lambda: joint(first, *rest)[::-1]]


def require_agreement(
    name: str, ours: Work, peer: Work, tolerance: float, scale: float | None = None
) -> None:
    if not agrees(sample(ours()), sample(peer()), tolerance, scale):
        raise AssertionError(f"{name}: PyTorch does not compute the same result")


def medians(*contenders: Work) -> list[float]:
    wait: Work = (lambda: None) if REHEARSAL else torch.cuda.synchronize
    rounds = [[seconds_per_call(work, wait) for work in contenders] for _ in range(ROUNDS)]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def copy_bandwidth(source: Any) -> float:
    (seconds,) = medians(partial(torch.empty_like(source).copy_, source))
    return float(2 * source.nbytes / seconds)


def loss_cells(name: str, row: Row) -> list[str]:
    torch.compiler.reset()
    peers = peers_of(row)
    for peer in peers:
        require_agreement(name, row.ours, peer, 2e-3 if row.arrays[0].itemsize > 2 else 0.1)
    ours, eager, compiled = medians(row.ours, *peers)
    share = row.moved / ours / copy_bandwidth(row.arrays[0])
    return [duration(ours), f"{share:.0%}", f"{eager / ours:.2f}x", f"{compiled / ours:.2f}x"]


def pooling_cells(geometry: tuple[int, int, int], is_gradient: bool) -> list[str]:
    x = torch.randn((2, 4, 16, 16) if REHEARSAL else (32, 64, 112, 112), device=DEVICE)
    y, argmax = pylossops.max_pool_with_argmax_v2(x, *geometry)
    ours: Work = partial(pylossops.max_pool_with_argmax_v2, x, *geometry)
    peer: Work = partial(functional.max_pool2d, x, *geometry, return_indices=True)
    if is_gradient:
        gradient = pylossops.max_pool_grad_with_argmax_v2
        ours = partial(gradient, x, y, argmax, *geometry, validate=False)
        pairs = [(size, size) for size in (*geometry, 1)]
        peer = partial(torch.ops.aten.max_pool2d_with_indices_backward, y, x, *pairs, False, argmax)
    require_agreement("max pooling", ours, peer, 1e-5)
    own, eager = medians(ours, peer)
    share = (x.nbytes + y.nbytes + argmax.nbytes) / own / copy_bandwidth(x)
    return [duration(own), f"{share:.0%}", f"{eager / own:.2f}x", ""]


def activation_cell(
    activation: Activation, is_gradient: bool, data: Data, bandwidth: float, tolerance: float
) -> str:
    work, formula = our_call(activation, is_gradient, data), activation.formulas(is_gradient)[1]
    peer = partial(
        formula, torch.ops.aten, *(data.array(activation, n) for n in array_names(formula))
    )
    require_agreement(work.func.__name__, work, peer, tolerance, 1)
    ours, eager = medians(work, peer)
    share = (3 if is_gradient else 2) * data.upstream.nbytes / ours / bandwidth
    text = f"{share:.0%}" if share >= COPY_SHARE_TARGET else f"**{share:.0%}**"
    return f"{text}, {eager / ours:.2f}x"


def show_activations(dtype: str, tolerance: float) -> None:
    def normal(seed: int) -> Any:
        torch.manual_seed(seed)
        return torch.randn(ELEMENTS, device=DEVICE, dtype=getattr(torch, dtype))

    data = Data(normal)
    bandwidth = copy_bandwidth(data.upstream)
    print(f"\n{header(f'Activation, 2^26, {dtype}', 'Value', 'Gradient')}")
    for each in ACTIVATIONS:
        cells = [activation_cell(each, grad, data, bandwidth, tolerance) for grad in (False, True)]
        show(f"`{each.name}`", cells)


def show(name: str, cells: Sequence[str]) -> None:
    print(line(name, *(["rehearsed"] * len(cells) if REHEARSAL else cells)), flush=True)


def main() -> None:
    print(header("Work", "pylossops", "Of copy bandwidth", "PyTorch eager", "PyTorch compiled"))
    for name, prepare in ROWS.items():
        show(name, loss_cells(name, prepare()))
    for kernel, pad in ((2, 0), (3, 1)):
        for is_gradient, work in ((False, "Max pooling"), (True, "Max pooling gradient")):
            name = f"{work}, 32 x 64 x 112 x 112, {kernel}x{kernel}/2"
            show(name, pooling_cells((kernel, 2, pad), is_gradient))
    print(f"\nThe share of copy bandwidth, bold if under {COPY_SHARE_TARGET:.0%}, and eager")
    print("PyTorch's time over ours.")
    for dtype, tolerance in ACTIVATION_DTYPES.items():
        show_activations(dtype, tolerance)


if __name__ == "__main__":
    main()
