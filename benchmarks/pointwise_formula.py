"""A row of the table of losses, as another library would compute its mean."""

import math
from collections.abc import Callable
from typing import Any

from tools.pointwise.row import Loss


def mean_results(loss: Loss, xp: Any, with_hess: bool) -> Callable[[Any, Any], Any]:
    """With derivatives written by hand, in NumPy, PyTorch or JAX."""
    formula = loss.peer

    def results(x: Any, t: Any) -> Any:
        each, scale = formula(xp, x, t), 1 / math.prod(x.shape)
        mean, grad = next(each).mean(), next(each) * scale
        return (mean, grad, next(each) * scale) if with_hess else (mean, grad)

    return results


def torch_loss(loss: Loss, functional: Any) -> Callable[[Any, Any], Any] | None:
    """PyTorch's own function, if it has one."""
    native, options = loss.torch, loss.formula_options({})
    if native is None:
        return None
    return lambda x, t: native(functional, x, t, "mean", **options)
