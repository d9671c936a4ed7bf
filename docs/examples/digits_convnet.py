"""Trains a NumPy convolutional network on scikit-learn's handwritten digits.

Its layers are a 3x3 convolution, ReLU, 2x2 max pooling and a linear classifier.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import pylossops

SIDE, FILTERS, CLASSES, BATCH, EPOCHS, RATE = 8, 16, 10, 32, 20, 0.2


def patches_of(images: NDArray[np.float32]) -> NDArray[np.float32]:
    """The 3x3 pixels around each pixel, as (image, 9, pixel): a convolution is then a product."""
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1)))
    return sliding_window_view(padded, (SIDE, SIDE), (1, 2)).reshape(len(images), 9, -1)


def main() -> None:
    digits = load_digits()
    patches = patches_of((digits.images / 16).astype(np.float32))
    train, test, target, truth = train_test_split(
        patches, digits.target, random_state=0, stratify=digits.target
    )
    rng = np.random.default_rng(0)
    filters = rng.normal(0, 0.4, (FILTERS, 9)).astype(np.float32)
    weights = rng.normal(0, 0.05, (FILTERS * (SIDE // 2) ** 2, CLASSES)).astype(np.float32)
    filter_bias, class_bias = np.zeros((FILTERS, 1), np.float32), np.zeros(CLASSES, np.float32)

    def forward(patches: NDArray[np.float32]) -> tuple[NDArray[np.float32], ...]:
        maps = pylossops.relu(filters @ patches + filter_bias).reshape(-1, FILTERS, SIDE, SIDE)
        pooled, argmax = pylossops.max_pool_with_argmax_v2(maps, 2)
        features = pooled.reshape(len(patches), -1)
        return maps, argmax, features, features @ weights + class_bias

    for epoch in range(1, EPOCHS + 1):
        losses = []
        for batch in np.array_split(rng.permutation(len(train)), len(train) // BATCH):
            maps, argmax, features, logits = forward(train[batch])
            loss, grad = pylossops.cross_entropy(logits, target[batch], return_grad=True)
            pooled_grad = (grad @ weights.T).reshape(argmax.shape)
            # Pooling's gradient needs only its input's shape, and ReLU's needs its result.
            maps_grad = pylossops.max_pool_grad_with_argmax_v2(maps.shape, pooled_grad, argmax, 2)
            maps_grad = pylossops.relu_grad(maps, maps_grad).reshape(len(batch), FILTERS, -1)
            weights -= RATE * features.T @ grad
            class_bias -= RATE * grad.sum(0)
            filters -= RATE * (maps_grad @ train[batch].swapaxes(1, 2)).sum(0)
            filter_bias -= RATE * maps_grad.sum((0, 2))[:, None]
            losses.append(loss)
        if epoch == 1 or epoch % 5 == 0:
            print(f"epoch {epoch:2}: loss {np.mean(losses):.4f}")

    logits = forward(test)[-1]
    print(f"held-out accuracy: {np.mean(logits.argmax(1) == truth):.1%}")


if __name__ == "__main__":
    main()
