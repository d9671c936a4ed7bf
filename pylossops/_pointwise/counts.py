"""Losses for counts and amounts, whose prediction is the log of the mean."""

from .. import _lossops
from .._declarations import differentiates, pytorch_has
from .._types import Array, ArrayLike, Reduction

__all__ = ["gamma_loss", "poisson_loss", "tweedie_loss"]


@differentiates("prediction", remedies=pytorch_has("poisson_nll_loss"))
def poisson_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """``exp(prediction) - target * prediction``, where ``prediction`` is the **log** of the mean.

    It is the Poisson negative log-likelihood without ``log(target!)``. The shapes, keywords and
    errors are those of `mse_loss`, and ``ValueError`` for a negative, infinite or NaN target.

    >>> loss, grad = poisson_loss([0.0, 0.0], [0, 3], return_grad=True)
    >>> float(loss), grad.tolist()
    (1.0, [0.5, -1.0])
    """
    return _lossops.poisson_loss(
        prediction, target, ignore_index, sample_weight, reduction, return_grad, return_hess,
        out_grad, validate, out, device,
    )  # fmt: skip


@differentiates("prediction")
def gamma_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """``prediction + target * exp(-prediction)``, where ``prediction`` is the **log** of the mean.

    It is half the Gamma deviance, but for terms of the target alone. The shapes, keywords and
    errors are those of `mse_loss`, and ``ValueError`` for a target that is not finite and above 0.

    >>> loss, grad = gamma_loss([0.0, 0.0], [1.0, 3.0], return_grad=True)
    >>> float(loss), grad.tolist()
    (2.0, [0.0, -1.0])
    """
    return _lossops.gamma_loss(
        prediction, target, ignore_index, sample_weight, reduction, return_grad, return_hess,
        out_grad, validate, out, device,
    )  # fmt: skip


@differentiates("prediction")
def tweedie_loss(
    prediction: ArrayLike, target: ArrayLike, *, power: float = 1.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array:  # fmt: skip
    """``exp((2 - p) * x) / (2 - p) + target * exp((1 - p) * x) / (p - 1)``, with ``p`` the power.

    ``x`` is ``prediction``, the **log** of the mean. It suits amounts that are often exactly 0,
    such as insurance claims. The shapes, keywords and errors are those of `mse_loss`, and
    ``ValueError`` for a negative, infinite or NaN target, or unless ``1 < power < 2``.

    >>> loss, grad = tweedie_loss([0.0, 0.0], [0.0, 3.0], return_grad=True)
    >>> float(loss), grad.tolist()
    (5.0, [0.5, -1.0])
    """
    return _lossops.tweedie_loss(
        prediction, target, ignore_index, sample_weight, reduction, return_grad, return_hess,
        out_grad, validate, power, out, device,
    )  # fmt: skip
