"""Paddle 3's ``_C_ops`` for losses and activations, on NumPy arrays.

Each function has Paddle's name, positional arguments, results and formula, and the dtypes, shapes,
checks and accuracy of the rest of pylossops. A name that ends in ``_`` works in place.
docs/c_ops.md lists the ops, and where they differ from Paddle's.

>>> import numpy as np
>>> from pylossops import c_ops as _C_ops
>>> x = np.array([-2.0, 0.5, 3.0])
>>> _C_ops.huber_loss(x, np.zeros(3), 1.0).tolist()
[1.5, 0.125, 2.5]
>>> _C_ops.relu_(x) is x, x.tolist()
(True, [0.0, 0.5, 3.0])
"""

from ._activations import *
from ._pointwise import *
from ._rows import *
from ._sequences import *
from ._unary import *
