"""Prints how the time and working memory of the long calls grow. It needs Linux and glibc.

Working memory is the most that resident memory grows during a call whose gradient goes to `out=`.
"""

import itertools
from collections.abc import Iterator
from functools import partial

import pylossops

from .ctc import LONG, Size, batch
from .harness import Work, seconds_per_call
from .images import pictures
from .linear_memory import peak_bytes
from .report import duration, header, line

HOUR = Size(180_000, 1, 32, 50_000)  # of speech
PLANES = (1080, 1920), (3416, 6072)  # the second has ten times the pixels


def figures(work: Work, cells: int) -> list[str]:
    peak, seconds = peak_bytes(work), seconds_per_call(work)
    return [duration(seconds), f"{1e9 * seconds / cells:.2f} ns", f"{peak / 1e6:.1f} MB"]


def calls() -> Iterator[tuple[str, Work, int]]:
    """Each with its name, and its count of frames times labels, or of pixels."""
    for frames in (4000, 40_000):
        size = Size(frames, 1, LONG.classes, frames // 5)
        x, targets = batch(size)
        work = partial(pylossops.ctc_loss, x, targets, return_grad=True, out=(None, x.copy()))
        yield f"`ctc_loss`, {size}", work, frames * size.labels
    for size in (Size(18_000, 1, 32, 5000), HOUR):
        work = partial(pylossops.forced_align, *batch(size))
        yield f"`forced_align`, {size}", work, size.frames * size.labels
    for loss, shape in itertools.product(("ssim_loss", "ms_ssim_loss"), PLANES):
        x, y = pictures(shape)
        work = partial(
            getattr(pylossops, loss), x, y, data_range=1, return_grad=True, out=(None, x.copy())
        )
        yield f"`{loss}`, {shape[0]} x {shape[1]}", work, x.size


def main() -> None:
    pylossops.set_num_threads(1)
    print(f"float32, {pylossops.info()['isa']}, one thread. The losses give their gradient too.\n")
    print(header("Work", "Time", "Per frame and label, or pixel", "Working memory"))
    for name, work, cells in calls():
        print(line(name, *figures(work, cells)), flush=True)


if __name__ == "__main__":
    main()
