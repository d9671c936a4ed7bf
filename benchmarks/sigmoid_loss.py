"""The rows for sigmoid cross-entropy."""

from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

import pylossops

from .floor import floors
from .harness import Case, Contest, Work


def contest(
    size: int,
    with_grad: bool,
    dtype: Any = np.float32,
    label_dtype: Any = None,
    classes: int = 0,
    mean: bool = False,
) -> Contest:
    rng = np.random.default_rng(0)
    shape = (size // classes, classes) if classes else (size,)
    x = rng.normal(0, 3, shape).astype(dtype)
    x[x == 0] = 1
    z = (rng.random(shape) < 0.3).astype(label_dtype or dtype)
    pos_weight = rng.uniform(1, 4, classes).astype(dtype) if classes else None

    def peers() -> dict[str, Work]:
        from .peers.sigmoid_loss import loss_peers

        return loss_peers(with_grad, mean or with_grad, x, z, pos_weight)

    if mean:
        return Contest(
            partial(pylossops.binary_cross_entropy_with_logits, x, z), peers, tolerance=2e-3
        )
    out = np.zeros_like(x)
    ours = partial(pylossops.sigmoid_cross_entropy_with_logits, x, z, pos_weight)
    if with_grad:
        fused = pylossops.binary_cross_entropy_with_logits
        ours = partial(fused, x, z, pos_weight=pos_weight, return_grad=True)
    with_out = partial(ours, out=(None, out) if with_grad else out)
    return Contest(ours, peers, with_out, floors(out, x, z), 2e-3 if x.itemsize > 2 else 0.1)


def call_overhead() -> Contest:
    x, z, out = np.linspace(-4, 4, 64, dtype="f4"), np.ones(64, "f4"), np.empty(64, "f4")
    loss, add = pylossops.sigmoid_cross_entropy_with_logits, np.add
    yardstick: dict[str, Work] = {"`numpy.add`": lambda: add(x, z)}
    return Contest(lambda: loss(x, z), yardstick.copy, lambda: loss(x, z, out=out), tolerance=None)


VARIANTS: dict[str, dict[str, Any]] = {
    "float64": {"dtype": np.float64},
    "float16": {"dtype": np.float16},
    "bfloat16": {"dtype": ml_dtypes.bfloat16},
    "bool labels": {"label_dtype": np.bool_},
    "int64 labels": {"label_dtype": np.int64},
    "`pos_weight` for 16 classes": {"classes": 16},
}
WORK = {False: "Sigmoid loss", True: "Sigmoid mean loss and gradient"}

CASES = [
    Case(f"{WORK[False]}, 2^20", 4, partial(contest, 2**20, False)),
    Case("Sigmoid mean loss, 2^20", 4, partial(contest, 2**20, False, mean=True)),
    Case(f"{WORK[True]}, 2^20", 5, partial(contest, 2**20, True)),
    Case(f"{WORK[True]}, 2^24", 8, partial(contest, 2**24, True)),
    Case(f"{WORK[False]}, 64", 0.5, call_overhead),
    *(
        Case(f"{work}, 2^20, {name}", 2, partial(contest, 2**20, with_grad, **options))
        for with_grad, work in WORK.items()
        for name, options in VARIANTS.items()
    ),
    *(
        Case(f"{work}, 2^20, AVX2", 2, partial(contest, 2**20, with_grad), isa="avx2")
        for with_grad, work in WORK.items()
    ),
]
