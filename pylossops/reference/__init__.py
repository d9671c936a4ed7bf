"""Each op again, in short and stable float64 NumPy that shares no code with the kernels.

The functions take the same arguments as the fast ones, and compute and return float64, except
that pooled values and integer pooling gradients keep their dtype. ``out=`` receives the result,
rounded to its dtype; ``device=`` changes nothing.
"""

from ._activations import *
from ._class_parallel import *
from ._classification import *
from ._counts import *
from ._crf import *
from ._ctc_loss import *
from ._dice_loss import *
from ._divergences import *
from ._entropy import *
from ._forced_align import *
from ._higher_orders import *
from ._linear import *
from ._loss_ops import *
from ._pooling import *
from ._regression import *
from ._rnnt_loss import *
from ._row_losses import *
from ._sigmoid_loss import *
from ._softmax import *
from ._softmax_dice import *
from ._softmax_focal import *
from ._ssim import *
from ._swiglu import *
