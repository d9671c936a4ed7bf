"""Each op again, in short and stable float64 NumPy that shares no code with the kernels.

The functions take the same arguments as the fast ones, and always compute and return float64.
``out=`` receives the result, rounded to its dtype; ``device=`` changes nothing.
"""

from ._sigmoid_loss import (
    binary_cross_entropy_with_logits,
    sigmoid_cross_entropy_with_logits,
    sigmoid_cross_entropy_with_logits_,
    sigmoid_cross_entropy_with_logits_grad,
)

__all__ = [
    "binary_cross_entropy_with_logits",
    "sigmoid_cross_entropy_with_logits",
    "sigmoid_cross_entropy_with_logits_",
    "sigmoid_cross_entropy_with_logits_grad",
]
