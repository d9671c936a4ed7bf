"""Finds a row's kernels through the emulator, and runs their machine code on a sample."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from benchmarks.gpu_work import Row
from benchmarks.harness import agrees, sample
from tools import cuda_emulator
from tools.cuda_emulator.host_array import HostArray
from tools.cuda_emulator.launches import H100_MULTIPROCESSORS, Launch, intercepting

from .interpreter import Grid
from .sass import Kernel
from .traffic import Traffic

# A sample is this many times smaller than the row, on a GPU that is as much smaller, so each thread
# has its usual share of work. A row of up to SAMPLE_ELEMENTS is taken whole.
SHRINKING, SAMPLE_ELEMENTS = 128, 2**20
TOLERANCES = {2: 2e-2, 4: 1e-5, 8: 1e-12}  # by item size

Kernels = dict[str, dict[str, Kernel]]  # by build_name, and then by their own


@dataclass(frozen=True)
class Estimate:
    launches: int
    waits: int
    kernel: str  # this and the next two are of the launch that issues the most
    blocks: int
    registers: int
    per_byte: float  # instructions of all launches, for each byte of operands and results
    passes: float  # over the main operand
    widest: float  # the share of bytes that move 16 at a time
    coalescing: float  # the share of the touched sectors' bytes that is asked for
    busy_blocks: int  # of the sample, those that read the main operand


def _call(row: Row, arrays: dict[str, HostArray]) -> tuple[Any, ...]:
    results = row.ours(**arrays)
    return results if isinstance(results, tuple) else (results,)


def _plan(row: Row, batch: dict[str, Any]) -> tuple[list[Launch], int]:
    """The launches at full size, and the waits. No kernel runs, so no memory is touched."""
    launches: list[Launch] = []
    arrays = {name: HostArray.of(values) for name, values in row.shared.items()}
    for name, values in batch.items():
        arrays[name] = HostArray((row.size, *values.shape[1:]), values.dtype, row.offset)
    with intercepting(H100_MULTIPROCESSORS, launches.append) as emulator:
        before = emulator.host_waits()
        _call(row, arrays)
        waits = emulator.host_waits() - before
    return launches, waits


def _working_kernels(launches: Iterable[Launch]) -> list[str]:
    """A sample may be one block's work, which leaves no parts to merge."""
    return [launch.name for launch in launches if "merge_parts" not in launch.name]


def _sample_size(row: Row) -> int:
    fitting = SAMPLE_ELEMENTS // int(next(iter(row.batch(1).values())).size)
    enough = max(2 * fitting, 16)  # fewer rows would be split among blocks
    return row.size if row.size <= fitting else max(min(row.size // SHRINKING, enough), 2)


def estimate(row: Row, kernels: Kernels) -> Estimate:
    with cuda_emulator.in_place_of_the_gpu():
        return _estimate(row, kernels)


def _estimate(row: Row, kernels: Kernels) -> Estimate:
    size = _sample_size(row)
    batch = row.batch(size)
    planned, waits = _plan(row, batch)

    arrays = {name: HostArray.of(values, row.offset) for name, values in batch.items()}
    main = next(iter(batch.values()))
    streams = [
        arrays[name].addresses
        for name, values in batch.items()
        if values.shape == main.shape and values.itemsize >= main.itemsize
    ]
    arrays |= {name: HostArray.of(values) for name, values in row.shared.items()}
    runs: list[tuple[int, Launch, Traffic]] = []

    def interpret(launch: Launch) -> None:
        traffic = Traffic(streams, launch.threads)
        runs.append(
            (Grid(kernels[launch.build][launch.name], launch, traffic).run(), launch, traffic)
        )
        traffic.repeat()

    with intercepting(max(1, H100_MULTIPROCESSORS * size // row.size), interpret):
        on_gpu = _call(row, arrays)
    results = tuple(each.numpy() for each in on_gpu)
    if _working_kernels(launch for _, launch, _ in runs) != _working_kernels(planned):
        raise AssertionError(f"{row.name}: the sample launches other kernels than the row")
    on_cpu = row.ours(**batch, **row.shared)
    if not agrees(sample(results), sample(on_cpu), TOLERANCES[main.itemsize], None):
        raise AssertionError(f"{row.name}: the machine code does not give the CPU's results")

    _, launch, traffic = max(runs, key=lambda run: run[0])
    moved = sum(values.nbytes for values in batch.values())
    return Estimate(
        launches=len(planned),
        waits=waits,
        kernel=launch.name,
        blocks=max(each.blocks for each in planned if each.name == launch.name),
        registers=kernels[launch.build][launch.name].registers,
        per_byte=sum(issued for issued, _, _ in runs) / (moved + sum(r.nbytes for r in results)),
        passes=sum(each.main_bytes for _, _, each in runs) / main.nbytes,
        widest=traffic.in_widest / traffic.requested,
        coalescing=traffic.requested / traffic.in_sectors,
        busy_blocks=len(traffic.reading_blocks),
    )
