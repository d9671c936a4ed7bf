"""Prints the GPU benchmark: python -m benchmarks.gpu [--rehearse].

A rehearsal runs each row once on small CPU tensors, and prints no times.
"""

import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.nn import functional

import pylossops

from .harness import Work, agrees, duration, seconds_per_call

REHEARSAL = "--rehearse" in sys.argv
DEVICE = "cpu" if REHEARSAL else "cuda"
ELEMENTS = 2**12 if REHEARSAL else 2**26


@dataclass
class Row:
    ours: Work
    theirs: Callable[..., Any]  # the loss in PyTorch
    arrays: tuple[Any, ...]
    with_grad: bool
    moved: int  # the bytes that must be read and written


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


def peers_of(row: Row) -> list[Work]:
    first, *rest = row.arrays
    if not row.with_grad:
        compiled = torch.compile(row.theirs, dynamic=False)
        return [partial(row.theirs, *row.arrays), partial(compiled, *row.arrays)]
    leaf = first.detach().requires_grad_()
    joint = torch.compile(torch.func.grad_and_value(lambda *a: row.theirs(*a)), dynamic=False)

    def eager() -> Any:
        value = row.theirs(leaf, *rest)
        return value.detach(), *torch.autograd.grad(value, leaf)

    return [eager, lambda: joint(first, *rest)[::-1]]


def sample(result: Any) -> Any:
    """Enough of a result to compare, without copying gigabytes to the host."""
    return tuple(map(sample, result)) if isinstance(result, tuple) else result.flatten()[-(2**20) :]


def measure(row: Row) -> str:
    torch.compiler.reset()
    peers = peers_of(row)
    tolerance = 2e-3 if row.arrays[0].itemsize > 2 else 0.1
    if not all(agrees(sample(row.ours()), sample(peer()), tolerance) for peer in peers):
        raise AssertionError("PyTorch does not compute the same result")
    source = row.arrays[0]
    contenders: list[Work] = [row.ours, partial(torch.empty_like(source).copy_, source), *peers]
    wait: Work = (lambda: None) if REHEARSAL else torch.cuda.synchronize
    rounds = [[seconds_per_call(work, wait) for work in contenders] for _ in range(3)]
    ours, copy, eager, compiled = map(statistics.median, zip(*rounds, strict=True))
    share = (row.moved / ours) / (2 * source.nbytes / copy)
    cells = f"{duration(ours)} | {share:.0%} | {eager / ours:.2f}x | {compiled / ours:.2f}x"
    return "rehearsed | | |" if REHEARSAL else cells


def main() -> None:
    print("| Work | pylossops | Of copy bandwidth | PyTorch eager | PyTorch compiled |")
    print("|---" * 5 + "|")
    for name, prepare in ROWS.items():
        print(f"| {name} | {measure(prepare())} |", flush=True)


if __name__ == "__main__":
    main()
