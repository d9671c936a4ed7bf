"""Fast and accurate loss kernels for NumPy, on SIMD CPUs and CUDA.

Every array function takes ``out=`` and ``device=``. Its first array argument sets the dtype,
library and device of the result. docs/api.md has the rules that all of them share.

To train, start with `cross_entropy` or `binary_cross_entropy_with_logits`. Nothing here records a
graph: those two take ``return_grad=True``, and the other ops have a ``_grad`` function. For
PyTorch's autograd, ``import pylossops.torch``. `reference` and `testing` check your own ops.
"""

from importlib.util import find_spec as _find_spec

if _find_spec("pylossops._lossops") is None:
    raise ImportError(
        f"pylossops was imported from {__path__[0]}, where its C extension is not built. A checkout"
        " hides an installed copy when Python starts in its root: start Python elsewhere, or build"
        " the checkout with `pip install -e .`"
    )

from . import _activations, cuda, distributed, reference, testing
from ._activations.higher_orders import *  # noqa: F403
from ._activations.hyperbolic import *  # noqa: F403
from ._activations.logarithms import *  # noqa: F403
from ._activations.piecewise import *  # noqa: F403
from ._activations.smooth import *  # noqa: F403
from ._activations.trigonometric import *  # noqa: F403
from ._pointwise.sigmoid_loss import (
    binary_cross_entropy_with_logits,
    sigmoid_cross_entropy_with_logits,
    sigmoid_cross_entropy_with_logits_,
    sigmoid_cross_entropy_with_logits_grad,
)
from ._pooling import max_pool_grad_with_argmax_v2, max_pool_with_argmax_v2
from ._public_names import publish as _publish
from ._rows.softmax_loss import (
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
from ._runtime import empty_cache, get_num_threads, info, set_num_threads
from ._version import VERSION as _VERSION
from .distributed._paddle_ops import (
    c_softmax_with_cross_entropy,
    c_softmax_with_cross_entropy_grad,
    c_softmax_with_multi_label_cross_entropy,
    c_softmax_with_multi_label_cross_entropy_grad,
)

__version__ = _VERSION

__all__ = [
    "binary_cross_entropy_with_logits",
    "c_softmax_with_cross_entropy",
    "c_softmax_with_cross_entropy_grad",
    "c_softmax_with_multi_label_cross_entropy",
    "c_softmax_with_multi_label_cross_entropy_grad",
    "cross_entropy",
    "cross_entropy_with_softmax",
    "cross_entropy_with_softmax_grad",
    "cuda",
    "distributed",
    "empty_cache",
    "get_num_threads",
    "info",
    "log_softmax",
    "log_softmax_grad",
    "max_pool_grad_with_argmax_v2",
    "max_pool_with_argmax_v2",
    "reference",
    "set_num_threads",
    "sigmoid_cross_entropy_with_logits",
    "sigmoid_cross_entropy_with_logits_",
    "sigmoid_cross_entropy_with_logits_grad",
    "softmax",
    "softmax_cross_entropy_loss",
    "softmax_cross_entropy_loss_grad",
    "softmax_grad",
    "testing",
]
__all__ += _activations.higher_orders.__all__
__all__ += _activations.hyperbolic.__all__
__all__ += _activations.logarithms.__all__
__all__ += _activations.piecewise.__all__
__all__ += _activations.smooth.__all__
__all__ += _activations.trigonometric.__all__

_publish(__name__, cuda.__name__, distributed.__name__, reference.__name__, testing.__name__)
