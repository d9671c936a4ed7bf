"""The rows for softmax cross-entropy. Classes are on axis 1 of every shape."""

from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

import pylossops

from .floor import floors
from .harness import OURS, Case, Contest, Work

Shape = tuple[int, ...]


def batch(shape: Shape, dtype: Any = np.float32, deviation: float = 3) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    x = (deviation * rng.standard_normal(shape, np.float32)).astype(dtype)
    return x, rng.integers(0, shape[1], (shape[0], *shape[2:]))


def loss_contest(shape: Shape, with_grad: bool, dtype: Any = np.float32) -> Contest:
    x, labels = batch(shape, dtype)

    def peers() -> dict[str, Work]:
        from .peers.softmax_loss import loss_peers

        return loss_peers(with_grad, x, labels)

    ours = partial(pylossops.cross_entropy, x, labels, axis=1, return_grad=with_grad)
    tolerance = 2e-3 if x.itemsize > 2 else 0.1
    if not with_grad:
        return Contest(ours, peers, tolerance=tolerance)
    out = np.zeros_like(x)
    return Contest(ours, peers, partial(ours, out=(None, out)), floors(out, x), tolerance)


def softmax_contest(shape: Shape) -> Contest:
    x, _ = batch(shape)

    def peers() -> dict[str, Work]:
        from .peers.softmax_loss import softmax_peers

        return softmax_peers(x)

    ours, out = partial(pylossops.softmax, x, 1), np.zeros_like(x)
    return Contest(ours, peers, partial(ours, out=out), floors(out, x), 2e-3)


def awkward_contest(shape: Shape, masked: bool) -> Contest:
    """Logits whose exponentials underflow, against our own time on ordinary ones."""
    ordinary, labels = batch(shape)
    x, _ = batch(shape, deviation=3 if masked else 20)
    if masked:
        hidden = np.random.default_rng(1).random(shape) < 0.5
        np.put_along_axis(hidden, labels[:, None], False, 1)
        x[hidden] = -np.inf
    work = partial(pylossops.cross_entropy, target=labels, axis=1, return_grad=True)
    yardstick: dict[str, Work] = {f"{OURS} on ordinary logits": partial(work, ordinary)}
    return Contest(partial(work, x), yardstick.copy, tolerance=None)


def name(work: str, shape: Shape, *notes: str) -> str:
    return ", ".join([f"Softmax {work}", " x ".join(map(str, shape)), *notes])


FUSED = "mean loss and gradient"
TYPICAL = (4096, 1000)
TARGETS: dict[Shape, float] = {
    (64, 10): 8,
    (65536, 10): 3,
    TYPICAL: 4,
    (512, 50257): 6,
    (8, 21, 256, 256): 3,
    (4, 262144): 2,
}

CASES = [
    *(
        Case(name(FUSED, shape), target, partial(loss_contest, shape, True))
        for shape, target in TARGETS.items()
    ),
    *(
        Case(name(FUSED, shape), 3, partial(loss_contest, shape, True))
        for shape in ((65536, 2), (65536, 4), (65536, 16), (16384, 96))
    ),
    *(
        Case(name(FUSED, TYPICAL, dtype.name), 2, partial(loss_contest, TYPICAL, True, dtype))
        for dtype in (np.dtype(np.float64), np.dtype(ml_dtypes.bfloat16))
    ),
    Case(name(FUSED, TYPICAL, "AVX2"), 2, partial(loss_contest, TYPICAL, True), isa="avx2"),
    *(
        Case(name(FUSED, TYPICAL, note), 0.83, partial(awkward_contest, TYPICAL, masked))
        for masked, note in ((True, "half masked"), (False, "standard deviation 20"))
    ),
    *(
        Case(name("mean loss", shape), 1.5, partial(loss_contest, shape, False))
        for shape in TARGETS
    ),
    *(Case(name("alone", shape), 1.5, partial(softmax_contest, shape)) for shape in TARGETS),
]
