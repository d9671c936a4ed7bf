"""Times the class-parallel loss and gradient: python -m benchmarks.class_parallel.

It starts its own ranks, of one thread each, which take the contenders in turn. For the one-process
time, rank 0 works on whole rows with a thread for each rank while the others sleep.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import pylossops
from pylossops import distributed

from .harness import ROUNDS, SETTLE_SECONDS, Work, agrees, sample
from .report import duration

CALLS = 5  # in each round
LEAST_OVER_PYTORCH, MOST_OVER_ONE_PROCESS = 3, 1.25
ONE_PROCESS = "pylossops, one process"
SumOrMax = Callable[[Any, str], None]


def pytorch_peers(shard: Any, labels: Any, first: int, all_reduce: SumOrMax) -> dict[str, Work]:
    """The usual three all-reduces: the maximum, the label's logit and the sum of exponentials.

    The gradient is written by hand, without autograd, into memory that is kept between calls.
    """
    import torch

    x, kept = torch.from_numpy(shard), torch.from_numpy(np.zeros_like(shard))
    rows, width = x.shape

    def label_logits() -> tuple[Any, Any, Any]:
        local = torch.from_numpy(labels)[:, None] - first
        owned = ((local >= 0) & (local < width)).to(x.dtype)
        at = local.clamp(0, width - 1)
        return at, owned, x.gather(1, at) * owned

    def three_steps(maxima: Any, sums: Any, scale: Any) -> tuple[Any, Any]:
        top = maxima(x)
        all_reduce(top, "MAX")
        at, owned, picked = label_logits()
        all_reduce(picked, "SUM")
        total = sums(x, top, kept)
        all_reduce(total, "SUM")
        scale(x, top, 1 / (total * rows), kept)
        return (total.log() + top - picked).mean(), kept.scatter_add_(1, at, owned / -rows)

    def maxima(x: Any) -> Any:
        return x.amax(1, keepdim=True)

    def sums_keeping_terms(x: Any, top: Any, kept: Any) -> Any:
        return torch.sub(x, top, out=kept).exp_().sum(1, keepdim=True)

    def scale_kept_terms(x: Any, top: Any, factor: Any, kept: Any) -> None:
        kept.mul_(factor)

    # Fused, computing the exponentials twice moves fewer bytes than keeping them.
    def sums_alone(x: Any, top: Any, kept: Any) -> Any:
        return (x - top).exp().sum(1, keepdim=True)

    def scale_new_terms(x: Any, top: Any, factor: Any, kept: Any) -> None:
        kept.copy_((x - top).exp() * factor)

    compiled = (torch.compile(f, dynamic=False) for f in (maxima, sums_alone, scale_new_terms))
    return {
        "eager": partial(three_steps, maxima, sums_keeping_terms, scale_kept_terms),
        "compiled": partial(three_steps, *compiled),
    }


def contenders(world: Any, rows: int, classes: int) -> dict[str, Work]:
    import torch.distributed
    from mpi4py import MPI

    rng = np.random.default_rng(0)
    whole = 3 * rng.standard_normal((rows, classes), np.float32)
    labels = rng.integers(0, classes, rows)
    first, end = (classes * rank // world.size for rank in (world.rank, world.rank + 1))
    shard = whole[:, first:end].copy()

    def on_gloo(tensor: Any, how: str) -> None:
        torch.distributed.all_reduce(tensor, getattr(torch.distributed.ReduceOp, how))

    def on_mpi(tensor: Any, how: str) -> None:
        world.Allreduce(MPI.IN_PLACE, tensor.numpy(), getattr(MPI, how))

    ours = partial(distributed.cross_entropy, shard, labels, return_grad=True)
    works: dict[str, Work] = {}
    for engine, group, all_reduce in [("MPI", world, on_mpi), ("Gloo", None, on_gloo)]:
        works[f"pylossops, {engine}"] = partial(ours, group)
        for form, work in pytorch_peers(shard, labels, first, all_reduce).items():
            works[f"PyTorch {form}, {engine}"] = work

    one_process = partial(pylossops.cross_entropy, whole, labels, return_grad=True)
    loss, grad = pylossops.cross_entropy(whole, labels, return_grad=True)
    for name, work in works.items():
        if not agrees(sample((loss, grad[:, first:end])), sample(work()), 1e-3, None):
            raise AssertionError(f"{name} does not compute the same result")
    return works | {ONE_PROCESS: one_process if world.rank == 0 else lambda: None}


def measure(world: Any, works: dict[str, Work]) -> dict[str, float]:
    """Median seconds a call, on the slowest rank."""
    import torch.distributed

    def seconds(work: Work) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(ROUNDS):
        for name, work in works.items():
            pylossops.set_num_threads(world.size if name == ONE_PROCESS else 1)
            work()
            own = statistics.median(seconds(work) for _ in range(CALLS))
            torch.distributed.barrier()  # sleeps, where MPI would spin and take a core
            times[name].append(max(world.allgather(own)))
            time.sleep(SETTLE_SECONDS)
    return {name: statistics.median(each) for name, each in times.items()}


def report(times: dict[str, float]) -> None:
    print("| Work | Time |\n|---|---|")
    for name, seconds in times.items():
        print(f"| {name} | {duration(seconds)} |")
    print(
        "\n| Engine | Fastest PyTorch over pylossops | pylossops over one process |\n|---|---|---|"
    )
    for engine in ("MPI", "Gloo"):
        ours = times[f"pylossops, {engine}"]
        gain = min(times[f"PyTorch {form}, {engine}"] for form in ("eager", "compiled")) / ours
        cost = ours / times[ONE_PROCESS]
        cells = [
            f"{gain:.2f}x, target {LEAST_OVER_PYTORCH}x" + ", missed" * (gain < LEAST_OVER_PYTORCH),
            f"{cost:.2f}x, target {MOST_OVER_ONE_PROCESS}x"
            + ", missed" * (cost > MOST_OVER_ONE_PROCESS),
        ]
        print(f"| {engine} | {' | '.join(cells)} |")


def run_rank(store: str, rows: int, classes: int) -> None:
    import torch.distributed
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    torch.distributed.init_process_group(
        "gloo", f"file://{store}", world_size=world.size, rank=world.rank
    )
    times = measure(world, contenders(world, rows, classes))
    if world.rank == 0:
        print("pylossops {version}, {isa}".format(**pylossops.info()), end=". ")
        print(f"Mean loss and gradient, {rows} x {classes}, float32, {world.size} ranks\n")
        report(times)
    torch.distributed.destroy_process_group()


def start_ranks(ranks: int) -> int:
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"
    loopback = "lo" if sys.platform == "linux" else "lo0"
    settings = {"OMP_NUM_THREADS": "1", "PYLOSSOPS_NUM_THREADS": "1"}
    settings |= {"GLOO_SOCKET_IFNAME": loopback, "HYDRA_IFACE": loopback}
    with tempfile.TemporaryDirectory() as folder:
        # Under `-m mpi4py`, an exception on one rank ends them all.
        rank = [sys.executable, "-m", "mpi4py", "-m", "benchmarks.class_parallel", *sys.argv[1:]]
        command = [mpiexec, "-n", str(ranks), *rank, "--store", f"{folder}/store"]
        return subprocess.run(command, env=os.environ | settings).returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=512)
    parser.add_argument("--classes", type=int, default=131072)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--store", help=argparse.SUPPRESS)  # given to the ranks
    options = parser.parse_args()
    if options.store is None:
        sys.exit(start_ranks(options.ranks))
    run_rank(options.store, options.rows, options.classes)


if __name__ == "__main__":
    main()
