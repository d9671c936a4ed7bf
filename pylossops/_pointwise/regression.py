"""Regression losses."""

from .. import _lossops
from .._declarations import Arguments, differentiates, widened
from .._types import Array, ArrayLike, Reduction

__all__ = ["huber_loss", "l1_loss", "log_cosh_loss", "mse_loss", "pinball_loss", "smooth_l1_loss"]


def _for_the_target(arguments: Arguments) -> Arguments:
    """Its gradient is the prediction's negated, which must not be rounded to another's 16 bits."""
    prediction = arguments["prediction"]
    if prediction.dtype.itemsize == 2 and prediction.dtype != arguments["target"].dtype:
        prediction = widened(prediction, 4)
    return arguments | {"prediction": prediction, "out_grad": -arguments.get("out_grad", 1.0)}


_of_a_difference = differentiates("prediction", others={"target": _for_the_target})


@_of_a_difference
def mse_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """The squared error ``(prediction - target)**2``, and its derivatives on request.

    The unreduced loss and the derivatives are shaped like ``prediction``. The loss of 16-bit
    predictions is float32.

    Args:
        target: Has exactly the shape of ``prediction``.
        ignore_index: Targets within 1e-5 of it have loss 0. NaN skips missing targets.
        sample_weight: Broadcast to ``prediction``. It multiplies the elements, and 0 ignores one.
        reduction: ``"mean"`` divides the sum by the number of targets that are not ignored, or by
            their summed ``sample_weight``.
        return_grad: Gives ``(loss, grad)``.
        return_hess: Gives ``(loss, grad, hess)``, with the diagonal of the Hessian.
        out_grad: The derivatives are those of ``sum(out_grad * loss)``. None means 1.
        out: ``(None, prediction)`` writes the gradient over the predictions.
        validate: False skips the checks of a mean's weights, and of targets that have a range.

    Raises:
        ValueError: A shape does not fit, ``sample_weight`` fits the first axes but lacks the last,
            or in a mean it is negative or averages outside 1e-15 to 1e15 in float32.
        TypeError: An array is not of real numbers.

    >>> loss, grad, hess = mse_loss([1.0, 5.0], [3.0, 4.0], return_hess=True)
    >>> float(loss), grad.tolist(), hess.tolist()
    (2.5, [-2.0, 1.0], [1.0, 1.0])
    """
    return _lossops.mse_loss(
        prediction, target, ignore_index, sample_weight, reduction, return_grad, return_hess,
        out_grad, validate, out, device,
    )  # fmt: skip


@_of_a_difference
def l1_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """The absolute error ``abs(prediction - target)``. Its slope at 0 is 0, and its Hessian 0.

    The shapes, keywords and errors are those of `mse_loss`.

    >>> loss, grad = l1_loss([1.0, 4.0], [3.0, 4.0], return_grad=True)
    >>> float(loss), grad.tolist()
    (1.0, [-0.5, 0.0])
    """
    return _lossops.l1_loss(
        prediction, target, ignore_index, sample_weight, reduction, return_grad, return_hess,
        out_grad, validate, out, device,
    )  # fmt: skip


@_of_a_difference
def huber_loss(
    prediction: ArrayLike, target: ArrayLike, *, delta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array:  # fmt: skip
    """``d**2 / 2`` where ``abs(d) <= delta``, else ``delta * (abs(d) - delta / 2)``.

    ``d`` is ``prediction - target``. The Hessian is 1 on that closed band, and 0 outside it. The
    shapes, keywords and errors are those of `mse_loss`, and ``ValueError`` unless ``delta > 0``.

    >>> huber_loss([0.25, 3.0], [0.0, 0.0], delta=2.0, reduction="none").tolist()
    [0.03125, 4.0]
    """
    return _lossops.huber_loss(
        prediction, target, ignore_index, sample_weight, reduction, return_grad, return_hess,
        out_grad, validate, delta, out, device,
    )  # fmt: skip


@_of_a_difference
def smooth_l1_loss(
    prediction: ArrayLike, target: ArrayLike, *, beta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array:  # fmt: skip
    """`huber_loss` with ``delta=beta``, divided by ``beta``, so that its outer slopes are 1.

    ``beta=0`` gives `l1_loss`. The shapes, keywords and errors are those of `mse_loss`, and
    ``ValueError`` for a negative ``beta``.

    >>> smooth_l1_loss([0.25, 3.0], [0.0, 0.0], beta=2.0, reduction="none").tolist()
    [0.015625, 2.0]
    """
    return _lossops.smooth_l1_loss(
        prediction, target, ignore_index, sample_weight, reduction, return_grad, return_hess,
        out_grad, validate, beta, out, device,
    )  # fmt: skip


@_of_a_difference
def log_cosh_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """``log(cosh(prediction - target))``, accurate near 0 and for any large error.

    It is a smooth Huber loss, whose Hessian is positive. The shapes, keywords and errors are those
    of `mse_loss`.

    >>> log_cosh_loss([1.0, 1000.0], [0.0, 0.0], reduction="none").round(4).tolist()
    [0.4338, 999.3069]
    """
    return _lossops.log_cosh_loss(
        prediction, target, ignore_index, sample_weight, reduction, return_grad, return_hess,
        out_grad, validate, out, device,
    )  # fmt: skip


@_of_a_difference
def pinball_loss(
    prediction: ArrayLike, target: ArrayLike, *, quantile: float = 0.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array:  # fmt: skip
    """``max(-quantile * d, (1 - quantile) * d)``, whose minimum is that quantile of the targets.

    ``d`` is ``prediction - target``. The slope at 0 is 0, and the Hessian 0. The shapes, keywords
    and errors are those of `mse_loss`, and ``ValueError`` for a ``quantile`` outside [0, 1].

    >>> pinball_loss([-1.0, 3.0], [1.0, 1.0], quantile=0.75, reduction="none").tolist()
    [1.5, 0.5]
    """
    return _lossops.pinball_loss(
        prediction, target, ignore_index, sample_weight, reduction, return_grad, return_hess,
        out_grad, validate, quantile, out, device,
    )  # fmt: skip
