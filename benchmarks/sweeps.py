"""Prints the time for each element over class counts and pooling windows, to show any cliff."""

import statistics
from functools import partial

import numpy as np

import pylossops

from .harness import Work, seconds_for
from .report import header, line
from .softmax_loss import batch

SIZE, ROUNDS = 2**20, 15
# With both sides of each schedule's limits.
CLASSES = (2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 32, 64, 96, 128, 129, 256, 512, 513, 1024, 2048)
WINDOWS = (2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64)


def row_calls(classes: int) -> dict[str, Work]:
    x, labels = batch((SIZE // classes, classes))
    some_ignored = np.where(np.random.default_rng(1).random(len(x)) < 0.2, -100, labels)
    fused = partial(pylossops.cross_entropy, x, return_grad=True)
    return {
        "Loss and gradient": partial(fused, labels),
        "With class weights": partial(fused, labels, weight=np.linspace(1, 2, classes, dtype="f4")),
        "Bool labels": partial(fused, labels > 0),
        "A fifth ignored": partial(fused, some_ignored),
        "Loss": partial(pylossops.cross_entropy, x, labels),
        "`softmax`": partial(pylossops.softmax, x),
        "`log_softmax`": partial(pylossops.log_softmax, x),
    }


def pooling_calls(window: int) -> dict[str, Work]:
    x = np.random.default_rng(0).standard_normal(SIZE, np.float32)
    pool = partial(pylossops.max_pool_with_argmax_v2, x.reshape(1, -1, 256, 256), window)
    planes = x[: SIZE // window**2 * window**2].reshape(1, -1, window, window)
    return {
        "Stride 1": partial(pool, 1),
        "Stride 2": partial(pool, 2),
        "Stride of a window": partial(pool, window),
        "Global": partial(pylossops.max_pool_with_argmax_v2, planes, window),
    }


def print_table(title: str, rows: dict[int, dict[str, Work]]) -> None:
    """Each round times the whole table, so that the machine's drift reaches all of it."""
    seconds: dict[Work, list[float]] = {work: [] for row in rows.values() for work in row.values()}
    for _ in range(ROUNDS):
        for work, samples in seconds.items():
            work()
            samples.append(seconds_for(work))
    print(header(title, *next(iter(rows.values()))))
    for size, row in rows.items():
        times = (statistics.median(seconds[work]) for work in row.values())
        print(line(str(size), *(f"{time / SIZE * 1e9:.2f}" for time in times)))
    print()


def main() -> None:
    pylossops.set_num_threads(1)
    print("Nanoseconds for each of 2^20 float32 elements, on one thread.\n")
    print_table("Classes", {classes: row_calls(classes) for classes in CLASSES})
    print_table("Window", {window: pooling_calls(window) for window in WINDOWS})


if __name__ == "__main__":
    main()
