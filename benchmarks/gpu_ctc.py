"""The GPU benchmark's rows for `ctc_loss`.

Each frame waits for the one before, so latency bounds the time, and tools.gpu_budget, which counts
instructions for each byte, leaves these rows out.
"""

from functools import partial
from typing import Any

import numpy as np

import pylossops

from .ctc import CHARACTERS, LONG, WORD_PIECES, Size
from .gpu_work import Arrays, Kind, Row, normal


def batch_first(size: Size, dtype: str, sequences: int) -> Arrays:
    targets = np.random.default_rng(1).integers(1, size.classes, (sequences, size.labels))
    return {"logits": normal((sequences, size.frames, size.classes), dtype), "targets": targets}


def ours(logits: Any, targets: Any) -> Any:
    x = logits.swapaxes(0, 1)
    loss, grad = pylossops.ctc_loss(x, targets, return_grad=True, validate=False)
    return loss, grad.swapaxes(0, 1)


def theirs(torch: Any, logits: Any, targets: Any) -> Any:
    log_probs = logits.swapaxes(0, 1).log_softmax(-1, dtype=torch.float32)
    lengths = ([each.shape[1]] * len(each) for each in (logits, targets))
    return torch.nn.functional.ctc_loss(log_probs, targets, *lengths)


def row(size: Size, dtype: str = "float32") -> Row:
    return Row(
        f"`ctc_loss`, {size}, {dtype}", Kind.SEQUENCES, size.sequences,
        partial(batch_first, size, dtype), partial(ours), theirs,
        by_autograd=True, tolerance=size.tolerance,
    )  # fmt: skip


CTC_ROWS = [
    *map(row, (CHARACTERS, CHARACTERS._replace(sequences=512), WORD_PIECES, LONG)),
    row(WORD_PIECES, "bfloat16"),
]
