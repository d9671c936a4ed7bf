"""Seeded everyday arguments for the ops over rows. Targets are made to fit the logits `x`."""

from typing import Any

import numpy as np

Shape = int | tuple[int, ...]
IGNORED = -100


def logits(shape: Shape, dtype: Any = "f4", deviation: float = 3) -> Any:
    return np.random.default_rng(0).normal(0, deviation, shape).astype(dtype)


def labels_for(x: Any, axis: int = -1, ignored: float = 0.0) -> Any:
    rng = np.random.default_rng(1)
    shape = np.delete(x.shape, axis)
    return np.where(rng.random(shape) < ignored, IGNORED, rng.integers(0, x.shape[axis], shape))


def some_labels(x: Any, axis: int) -> Any:
    """Every seventh from the fourth is ignored."""
    labels = labels_for(x, axis)
    labels.flat[3::7] = IGNORED
    return labels


def probabilities_for(x: Any, axis: int = -1) -> Any:
    """Masked classes get none."""
    q = np.random.default_rng(2).uniform(0.01, 1, x.shape) ** 2 * (x.astype("f8") != -np.inf)
    q = np.where(q.any(axis, keepdims=True), q, 1.0)
    return (q / q.sum(axis, keepdims=True)).astype(x.dtype)


def teacher_for(x: Any, dtype: Any = None) -> Any:
    """It masks what the student masks."""
    teacher = np.random.default_rng(9).normal(0, 3, x.shape)
    return np.where(x.astype("f8") == -np.inf, -np.inf, teacher).astype(dtype or x.dtype)


def mask_for(x: Any, ignored: float = 0.0) -> Any:
    """Mostly 0 and 1, as a resized mask is."""
    rng = np.random.default_rng(10)
    mask = np.clip(rng.normal(0, 2, x.shape), 0, 1)
    return np.where(rng.random(x.shape) < ignored, IGNORED, mask).astype(x.dtype)


def factors(shape: Shape, dtype: Any, seed: int = 3) -> Any:
    return np.random.default_rng(seed).uniform(0.5, 2, shape).astype(dtype)


def sample_weights(shape: Shape, dtype: Any) -> Any:
    """Every fifth item from the third has none."""
    weights = factors(shape, dtype, seed=11)
    weights.flat[2::5] = 0
    return weights
