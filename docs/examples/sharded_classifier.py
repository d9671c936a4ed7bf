"""Trains a softmax classifier whose weights and logits are split by class over MPI ranks.

    mpiexec -n 2 python docs/examples/sharded_classifier.py

Any number of ranks prints the same losses, up to rounding.
"""

import numpy as np
from mpi4py import MPI

from pylossops import distributed

CLASSES, FEATURES, BATCH, STEPS, RATE = 1001, 32, 256, 200, 8.0


def main() -> None:
    world = MPI.COMM_WORLD
    mine = np.array_split(np.arange(CLASSES), world.size)[world.rank]  # widths may differ
    weights = np.zeros((FEATURES, len(mine)), np.float32)
    bias = np.zeros(len(mine), np.float32)
    if world.rank == 0:
        print(f"{CLASSES} classes over {world.size} rank(s)")

    # One seed gives every rank the same batches: noisy copies of a point for each class.
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((CLASSES, FEATURES), np.float32)
    for step in range(STEPS + 1):
        labels = rng.integers(0, CLASSES, BATCH)
        features = centres[labels] + 0.5 * rng.standard_normal((BATCH, FEATURES), np.float32)
        logits = features @ weights + bias
        # The only communication. The gradient of this rank's logits is written over them.
        loss, grad = distributed.cross_entropy(
            logits, labels, world, label_smoothing=0.05, return_grad=True, out=(None, logits)
        )
        weights -= RATE * features.T @ grad
        bias -= RATE * grad.sum(0)
        if world.rank == 0 and step % 40 == 0:
            print(f"step {step:3}: loss {loss:.6f}")


if __name__ == "__main__":
    main()
