"""Inputs for the linear functions."""

import numpy as np

from tests.support import BFLOAT16, peer


def problem(batch=(3, 7), width=5, classes=11, dtype="f4", ignored=0.25, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.where(rng.random(batch) < ignored, -100, rng.integers(0, classes, batch))
    return {
        "hidden": rng.normal(size=(*batch, width)).astype(dtype),
        "linear_weight": rng.normal(0, max(width, 1) ** -0.5, (classes, width)).astype(dtype),
        "target": labels,
        "linear_bias": rng.normal(size=classes).astype(dtype),
    }


def tensor(array):
    torch = peer("torch")
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view("i2")).view(torch.bfloat16)
    return torch.from_numpy(array)


def converted(arguments, change):
    return {k: change(v) if isinstance(v, np.ndarray) else v for k, v in arguments.items()}
