"""Trains a critic with a gradient penalty, which differentiates through a backward pass.

A critic whose slope is held at 1 measures the Wasserstein distance between two samples.
"""

import numpy as np
from numpy.typing import NDArray

import pylossops

Floats = NDArray[np.float64]
Weights = list[Floats]  # of score(x) = tanh(x @ w + b) @ u


def mean_score(weights: Weights, x: Floats) -> tuple[float, Weights]:
    w, b, u = weights
    y = pylossops.tanh(x @ w + b)
    z_grad = pylossops.tanh_grad(y, u / len(x))
    return float(np.mean(y @ u)), [x.T @ z_grad, z_grad.sum(0), y.mean(0)]


def penalty(weights: Weights, x: Floats) -> tuple[float, Weights]:
    """The mean of (|d score / d x| - 1)^2, and its gradient for the weights."""
    w, b, u = weights
    y = pylossops.tanh(x @ w + b)
    z_grad = pylossops.tanh_grad(y, u)
    slope = z_grad @ w.T
    norm = np.linalg.norm(slope, axis=1, keepdims=True)

    # Now backwards through those lines. tanh_grad took (y, u), so tanh_double_grad returns the
    # gradients for y and for u.
    for_slope = 2 * (norm - 1) / norm * slope / len(x)
    for_y, for_u = pylossops.tanh_double_grad(y, u, for_slope @ w)
    # The first is for tanh's RESULT. One more tanh_grad takes it to tanh's input.
    for_z = pylossops.tanh_grad(y, for_y)
    for_w = for_slope.T @ z_grad + x.T @ for_z
    return float(np.mean((norm - 1) ** 2)), [for_w, for_z.sum(0), for_u.sum(0)]


def check_penalty(weights: Weights, x: Floats, i: int) -> None:
    def at(value: Floats) -> tuple[float, Weights]:
        return penalty([*weights[:i], value, *weights[i + 1 :]], x)

    pylossops.testing.gradcheck(lambda a: at(a)[0], lambda a, g: g * at(a)[1][i], weights[i])


def main() -> None:
    rng = np.random.default_rng(0)
    shift = np.array([1.2, -1.6])
    weights = [rng.normal(0, 0.3, shape) for shape in [(2, 16), (16,), (16,)]]
    for i in range(len(weights)):
        check_penalty(weights, rng.normal(size=(8, 2)), i)
    print("the penalty's gradient matches finite differences")

    for step in range(1501):
        fake, real = rng.normal(0, 0.3, (256, 2)), rng.normal(shift, 0.3, (256, 2))
        between = fake + rng.random((256, 1)) * (real - fake)
        high, raise_real = mean_score(weights, real)
        low, raise_fake = mean_score(weights, fake)
        excess, steepen = penalty(weights, between)
        for weight, up, down, back in zip(weights, raise_real, raise_fake, steepen, strict=True):
            weight += 0.003 * (up - down - 30 * back)
        if step % 500 == 0:
            print(f"step {step:4}: gap {high - low:.3f}, penalty {excess:.4f}")
    print(f"estimated distance: {high - low:.2f} (true: {np.linalg.norm(shift):.2f})")


if __name__ == "__main__":
    main()
