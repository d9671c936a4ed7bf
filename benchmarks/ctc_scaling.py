"""Prints how the time and working memory of `ctc_loss` grow. It needs Linux and glibc.

Working memory is the most that resident memory grows during a call whose gradient goes to `out=`.
"""

from functools import partial

import numpy as np

import pylossops

from .ctc import LONG, Size, batch
from .harness import seconds_per_call
from .linear_memory import peak_bytes
from .report import duration, header, line

FRAMES, TIMINGS = (500, 1000, 4000, 10_000, 20_000, 40_000), 3
BYTES_PER_CELL = 8  # a float32 for a label and one for its blank


def megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB"


def measure(size: Size) -> list[str]:
    x, targets = batch(size)
    loss_alone = partial(pylossops.ctc_loss, x, targets)
    with_grad = partial(loss_alone, return_grad=True, out=(None, np.zeros_like(x)))
    cells, figures = size.frames * size.labels, []
    for work in (with_grad, loss_alone):
        peak = peak_bytes(work)
        seconds = min(seconds_per_call(work) for _ in range(TIMINGS))
        figures += [duration(seconds), f"{1e9 * seconds / cells:.2f} ns", megabytes(peak)]
    return [*figures, megabytes(BYTES_PER_CELL * cells)]


def main() -> None:
    pylossops.set_num_threads(1)
    print(
        f"One float32 sequence of {LONG.classes} classes, {pylossops.info()['isa']}, one thread\n"
    )
    each = "Per T·S", "Working memory"
    print(header("T", "S", "Loss and gradient", *each, "Loss alone", *each, "A whole table"))
    for frames in FRAMES:
        size = Size(frames, 1, LONG.classes, frames * LONG.labels // LONG.frames)
        print(line(str(frames), str(size.labels), *measure(size)), flush=True)


if __name__ == "__main__":
    main()
