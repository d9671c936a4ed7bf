"""Prints the GPU benchmark, whose rows are in gpu_rows.py and gpu_ctc.py."""

import argparse
import re
import statistics
import subprocess
import sys
import traceback
from functools import partial
from typing import Any

import torch

from .gpu_ctc import CTC_ROWS
from .gpu_rows import ROWS
from .gpu_work import Arrays, Kind, Row
from .harness import Work, agrees, sample, seconds_per_call
from .report import duration, header, line

ROUNDS, COPY_SHARE_TARGET = 3, 0.9
SAMPLE_SHRINKING, REHEARSAL_SHRINKING = 64, 2**14
TOLERANCES = {2: 0.1, 4: 2e-3, 8: 1e-6}  # by item size


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default="", help="a regular expression that picks rows")
    add("--compile", action="store_true", help="compile PyTorch for every row, not only a few")
    add("--rehearse", action="store_true", help="run on small CPU tensors, and print no times")
    add("--skip", type=int, default=0, metavar="N", help="leave out the first N of those rows")
    return parser.parse_args()


def as_tensor(values: Any, device: str) -> Any:
    if values.dtype.name == "bfloat16":
        return torch.from_numpy(values.view("int16")).view(torch.bfloat16).to(device)
    return torch.from_numpy(values).to(device)


def batch_of(row: Row, size: int, device: str) -> Arrays:
    """Repeats a sample, as drawing all of it on the host would take longer than the benchmark."""
    batch = {}
    for name, values in row.batch(max(2, size // SAMPLE_SHRINKING)).items():
        part = as_tensor(values, device)
        memory = part.new_empty(row.offset + size * part[0].numel())
        batch[name] = memory[row.offset :].view(size, *part.shape[1:])
        for piece in batch[name].split(len(part)):
            piece.copy_(part[: len(piece)])
    return batch


def peers_of(row: Row, arrays: Arrays, backend: str | None) -> list[Work]:
    """PyTorch eager and, given a back end, compiled."""
    (name, first), *others = arrays.items()
    rest = dict(others)
    leaf = first.detach().requires_grad_(row.by_autograd)

    def forward(main: Any) -> Any:
        return row.theirs(torch, **{name: main}, **rest)

    def with_gradient() -> Any:
        value = forward(leaf)
        return value.detach(), *torch.autograd.grad(value, leaf)

    eager = with_gradient if row.by_autograd else partial(forward, first)
    if not backend:
        return [eager]
    torch.compiler.reset()
    function = torch.func.grad_and_value(forward) if row.by_autograd else forward
    compiled = partial(torch.compile(function, dynamic=False, backend=backend), first)
    return [eager, (lambda: compiled()[::-1]) if row.by_autograd else compiled]


def medians(*contenders: Work) -> list[float]:
    wait = torch.cuda.synchronize
    rounds = [[seconds_per_call(work, wait) for work in contenders] for _ in range(ROUNDS)]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def copy_bandwidth() -> float:
    source = torch.zeros(2**26, device="cuda")
    (seconds,) = medians(partial(torch.empty_like(source).copy_, source))
    return float(2 * source.nbytes / seconds)


def checked_contenders(row: Row, options: argparse.Namespace) -> tuple[list[Work], int]:
    """Ours and PyTorch's, and the bytes that the work must move."""
    device = "cpu" if options.rehearse else "cuda"
    batch = batch_of(
        row, max(2, row.size // REHEARSAL_SHRINKING) if options.rehearse else row.size, device
    )
    arrays = batch | {name: as_tensor(values, device) for name, values in row.shared.items()}
    backend = "aot_eager" if options.rehearse else "inductor"  # its C++ is slow to build
    can_compile = row.kind is not Kind.SEQUENCES  # its ctc_loss fails in a compiled torch.func.grad
    compiles = can_compile and (options.compile or row.is_headline)
    peers = peers_of(row, arrays, backend if compiles else None)
    ours = partial(row.ours, **arrays)
    results = ours()
    tolerance = max(row.tolerance, TOLERANCES[next(iter(batch.values())).itemsize])
    if not all(agrees(sample(results), sample(peer()), tolerance, None) for peer in peers):
        raise AssertionError(f"{row.name}: PyTorch does not compute the same result")
    moved = (*batch.values(), *(results if isinstance(results, tuple) else [results]))
    return [ours, *peers], sum(each.nbytes for each in moved)


def cells_of(row: Row, options: argparse.Namespace, bandwidth: float) -> list[str]:
    contenders, moved = checked_contenders(row, options)
    if options.rehearse:
        return ["rehearsed"] * 4
    ours, *theirs = medians(*contenders)
    share = moved / ours / bandwidth
    ratios = [*(f"{seconds / ours:.2f}x" for seconds in theirs), ""][:2]
    falls_short = share < COPY_SHARE_TARGET and row.kind is not Kind.SEQUENCES
    return [duration(ours), f"**{share:.0%}**" if falls_short else f"{share:.0%}", *ratios]


def has_lost_the_gpu() -> bool:
    """After a kernel's fault, every CUDA call of the process fails."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


def main() -> str | None:
    options = parse_options()
    bandwidth = 0 if options.rehearse else copy_bandwidth()
    print(f"Shares under {COPY_SHARE_TARGET:.0%} are bold. Ratios are PyTorch's time over ours.\n")
    print(header("Work", "pylossops", "Of copy bandwidth", "PyTorch eager", "PyTorch compiled"))
    rows = [row for row in (*ROWS, *CTC_ROWS) if re.search(options.pattern, row.name)]
    failed = []
    for done, row in enumerate(rows[options.skip :], options.skip + 1):
        try:
            print(line(row.name, *cells_of(row, options, bandwidth)), flush=True)
        except Exception:
            failed.append(row.name)
            print(line(row.name, "FAILED", "", "", ""), flush=True)
            traceback.print_exc()
            if has_lost_the_gpu():
                subprocess.run([sys.executable, *sys.orig_argv[1:], f"--skip={done}"], check=False)
                break
    return "\n".join(["These rows failed:", *failed]) if failed else None


if __name__ == "__main__":
    sys.exit(main())
