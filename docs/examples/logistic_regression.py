"""Trains a class-weighted logistic regression on scikit-learn's breast-cancer data."""

import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import pylossops

Floats = NDArray[np.float32]


def loss_and_grad(logits: Floats, target: Floats, pos_weight: float) -> tuple[np.floating, Floats]:
    return pylossops.binary_cross_entropy_with_logits(
        logits, target, pos_weight=pos_weight, return_grad=True
    )


def with_numpy(logits: Floats, target: Floats, pos_weight: float) -> tuple[float, Floats]:
    decay = np.exp(-np.abs(logits))
    both = 1 + (pos_weight - 1) * target
    loss = (1 - target) * logits + both * (np.log1p(decay) + np.maximum(-logits, 0))
    grad = (1 - target) - both * np.where(logits > 0, decay, 1) / (1 + decay)
    return loss.mean(), grad / len(logits)


def microseconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=5, repeat=9)) / 5 * 1e6


def main() -> None:
    features, benign = load_breast_cancer(return_X_y=True)
    train, test, target, truth = train_test_split(
        np.float32(features), np.float32(1 - benign), random_state=0, stratify=benign
    )
    mean, spread = train.mean(0), train.std(0)
    train, test = (train - mean) / spread, (test - mean) / spread
    pos_weight = float((1 - target).sum() / target.sum())  # malignant is the rarer class

    print("pylossops {version}: {isa}, {threads} threads".format(**pylossops.info()))
    weights, bias = np.zeros(train.shape[1], np.float32), np.float32(0)
    for step in range(301):
        loss, grad = loss_and_grad(train @ weights + bias, target, pos_weight)
        weights -= 0.3 * (grad @ train + 0.01 * weights)
        bias -= 0.3 * grad.sum()
        if step % 100 == 0:
            print(f"step {step:3}: loss {loss:.4f}")
    print(f"held-out accuracy: {np.mean((test @ weights + bias > 0) == truth):.1%}")

    # The data set is too small to need threads, so time it repeated as well.
    for size in (len(target), 2**20):
        batch = np.resize(train @ weights + bias, size), np.resize(target, size), pos_weight
        ours, plain = (microseconds(partial(f, *batch)) for f in (loss_and_grad, with_numpy))
        print(
            f"loss and gradient of {size} logits: {ours:.1f} us;"
            f" plain NumPy {plain:.1f} us ({plain / ours:.1f}x)"
        )


if __name__ == "__main__":
    main()
