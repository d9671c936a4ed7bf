"""Regression losses."""

from .. import _lossops
from .._types import Array, ArrayLike, Reduction

__all__ = ["mse_loss"]


def mse_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """The squared error ``(prediction - target)**2``, and its derivatives on request.

    ``target`` has exactly the shape of ``prediction``, and ``ignore_index=nan`` skips missing
    targets. The keywords and results are as for `binary_cross_entropy_with_logits`.

    Raises:
        ValueError: A shape does not fit.
        TypeError: An array is not of real numbers.

    >>> loss, grad, hess = mse_loss([1.0, 5.0], [3.0, 4.0], return_hess=True)
    >>> float(loss), grad.tolist(), hess.tolist()
    (2.5, [-2.0, 1.0], [1.0, 1.0])
    """
    return _lossops.mse_loss(
        prediction, target, ignore_index, sample_weight, reduction, return_grad, return_hess,
        out_grad, validate, out, device,
    )  # fmt: skip
