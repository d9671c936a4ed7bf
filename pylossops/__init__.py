"""Fast and accurate loss kernels for NumPy, on SIMD CPUs and CUDA.

Most array functions take ``out=`` and ``device=``. The first array argument sets the dtype,
library and device of the result. docs/api.md has the rules that all of them share.

To train, start with `cross_entropy`, `binary_cross_entropy_with_logits` or `mse_loss`. Nothing here
records a graph: the training losses take ``return_grad=True``, and the other ops have a ``_grad``
function. For autograd, import ``pylossops.torch`` or ``pylossops.jax``. `boosting` makes
objectives for LightGBM and XGBoost, `c_ops` stands in for Paddle's ``_C_ops``, and `reference` and
`testing` check your own ops.
"""

from importlib.util import find_spec as _find_spec

if _find_spec("pylossops._lossops") is None:
    raise ImportError(
        f"pylossops was imported from {__path__[0]}, where its C extension is not built. A checkout"
        " hides an installed copy when Python starts in its root: start Python elsewhere, or build"
        " the checkout with `pip install -e .`"
    )

from . import boosting, c_ops, cuda, distributed, reference, testing
from ._activations.higher_orders import *
from ._activations.hyperbolic import *
from ._activations.logarithms import *
from ._activations.piecewise import *
from ._activations.smooth import *
from ._activations.trigonometric import *
from ._images import *
from ._pointwise.classification import *
from ._pointwise.counts import *
from ._pointwise.regression import *
from ._pointwise.sigmoid_loss import *
from ._pooling import *
from ._public_names import publish as _publish
from ._rows.linear import *
from ._rows.linear_tokens import *
from ._rows.softmax_loss import *
from ._rows.tempered import *
from ._rows.tokens import *
from ._rows.training import *
from ._runtime import *
from ._sequences.crf import *
from ._sequences.ctc import *
from ._sequences.rnnt import *
from ._swiglu import *
from ._version import VERSION as _VERSION
from .distributed._paddle_ops import *

__version__ = _VERSION

_publish(
    __name__,
    boosting.__name__,
    c_ops.__name__,
    cuda.__name__,
    distributed.__name__,
    reference.__name__,
    testing.__name__,
)
