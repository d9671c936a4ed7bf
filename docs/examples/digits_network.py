"""Trains a NumPy network with one hidden layer on scikit-learn's handwritten digits."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import pylossops

HIDDEN, CLASSES, BATCH, EPOCHS, RATE = 64, 10, 64, 40, 0.5


def main() -> None:
    pixels, digits = load_digits(return_X_y=True)
    train, test, target, truth = train_test_split(
        np.float32(pixels / 16), digits, random_state=0, stratify=digits
    )
    rng = np.random.default_rng(0)
    w1 = rng.normal(0, 0.15, (train.shape[1], HIDDEN)).astype(np.float32)
    w2 = rng.normal(0, 0.15, (HIDDEN, CLASSES)).astype(np.float32)
    b1, b2 = np.zeros(HIDDEN, np.float32), np.zeros(CLASSES, np.float32)

    for epoch in range(1, EPOCHS + 1):
        losses = []
        for batch in np.array_split(rng.permutation(len(train)), len(train) // BATCH):
            hidden = np.maximum(train[batch] @ w1 + b1, 0)
            logits = hidden @ w2 + b2
            # One call gives the loss, and writes its gradient over the logits.
            loss, grad = pylossops.cross_entropy(
                logits, target[batch], label_smoothing=0.05, return_grad=True, out=(None, logits)
            )
            hidden_grad = (grad @ w2.T) * (hidden > 0)
            w2 -= RATE * hidden.T @ grad
            b2 -= RATE * grad.sum(0)
            w1 -= RATE * train[batch].T @ hidden_grad
            b1 -= RATE * hidden_grad.sum(0)
            losses.append(loss)
        if epoch == 1 or epoch % 10 == 0:
            print(f"epoch {epoch:2}: loss {np.mean(losses):.4f}")

    probabilities = pylossops.softmax(np.maximum(test @ w1 + b1, 0) @ w2 + b2)
    print(f"held-out accuracy: {np.mean(probabilities.argmax(1) == truth):.1%}")


if __name__ == "__main__":
    main()
