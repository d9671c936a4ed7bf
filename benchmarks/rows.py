"""Every row of the CPU benchmark."""

from . import (
    activations,
    autograd,
    ctc,
    images,
    language,
    linear,
    pointwise,
    pooling,
    row_losses,
    sequences,
    sigmoid_loss,
    softmax_loss,
    swiglu,
)

# The rows of a batch are in memory together, and are timed together.
FAMILIES = {
    "Pointwise losses": [sigmoid_loss.CASES, pointwise.CASES],
    "Softmax and cross-entropy": [softmax_loss.CASES],
    "Other losses over rows": [row_losses.CASES, linear.CASES],
    "Language models": language.BATCHES,
    "Images": images.BATCHES,
    "CTC": [ctc.CASES],
    "Other sequences": [sequences.CASES],
    "Activations": [*activations.BATCHES, swiglu.CASES],
    "Max pooling": pooling.BATCHES,
    "In PyTorch and JAX": [autograd.CASES],
}
BATCHES = [batch for batches in FAMILIES.values() for batch in batches]
