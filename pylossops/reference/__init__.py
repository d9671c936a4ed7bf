"""Each op again, in short and stable float64 NumPy that shares no code with the kernels.

The functions take the same arguments as the fast ones, and compute and return float64, except
that pooled values and integer pooling gradients keep their dtype. ``out=`` receives the result,
rounded to its dtype; ``device=`` changes nothing.
"""

from . import _activations, _higher_orders
from ._activations import *  # noqa: F403
from ._class_parallel import (
    c_softmax_with_cross_entropy,
    c_softmax_with_cross_entropy_grad,
    c_softmax_with_multi_label_cross_entropy,
    c_softmax_with_multi_label_cross_entropy_grad,
)
from ._higher_orders import *  # noqa: F403
from ._pooling import max_pool_grad_with_argmax_v2, max_pool_with_argmax_v2
from ._sigmoid_loss import (
    binary_cross_entropy_with_logits,
    sigmoid_cross_entropy_with_logits,
    sigmoid_cross_entropy_with_logits_,
    sigmoid_cross_entropy_with_logits_grad,
)
from ._softmax_loss import (
    cross_entropy,
    cross_entropy_with_softmax,
    cross_entropy_with_softmax_grad,
    log_softmax,
    log_softmax_grad,
    softmax,
    softmax_cross_entropy_loss,
    softmax_cross_entropy_loss_grad,
    softmax_grad,
)

__all__ = [
    "binary_cross_entropy_with_logits",
    "c_softmax_with_cross_entropy",
    "c_softmax_with_cross_entropy_grad",
    "c_softmax_with_multi_label_cross_entropy",
    "c_softmax_with_multi_label_cross_entropy_grad",
    "cross_entropy",
    "cross_entropy_with_softmax",
    "cross_entropy_with_softmax_grad",
    "log_softmax",
    "log_softmax_grad",
    "max_pool_grad_with_argmax_v2",
    "max_pool_with_argmax_v2",
    "sigmoid_cross_entropy_with_logits",
    "sigmoid_cross_entropy_with_logits_",
    "sigmoid_cross_entropy_with_logits_grad",
    "softmax",
    "softmax_cross_entropy_loss",
    "softmax_cross_entropy_loss_grad",
    "softmax_grad",
]
__all__ += _activations.__all__
__all__ += _higher_orders.__all__
