"""Every row of the CPU benchmark."""

from . import (
    activations,
    autograd,
    ctc,
    linear,
    pointwise,
    pooling,
    row_losses,
    sigmoid_loss,
    softmax_loss,
    swiglu,
)

# The rows of a batch are in memory together, and are timed together.
BATCHES = [
    sigmoid_loss.CASES,
    pointwise.CASES,
    softmax_loss.CASES,
    row_losses.CASES,
    linear.CASES,
    ctc.CASES,
    *activations.BATCHES,
    swiglu.CASES,
    *pooling.BATCHES,
    autograd.CASES,
]
