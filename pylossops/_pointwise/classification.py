"""The binary losses beside sigmoid cross-entropy."""

from .. import _lossops
from .._declarations import differentiates, pytorch_has
from .._types import Array, ArrayLike, Reduction

__all__ = ["binary_cross_entropy", "hinge_loss", "sigmoid_focal_loss"]


@differentiates("prediction")
def hinge_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """``max(0, 1 - s * prediction)``, where ``s`` is 1 for a target of 1, and -1 for 0 or -1.

    The slope at the kink is 0, and the Hessian 0. The shapes, keywords and errors are those of
    `mse_loss`, and ``ValueError`` for any other target.

    >>> hinge_loss([0.25, 0.25, 2.0], [1, 0, 1], reduction="none").tolist()
    [0.75, 1.25, 0.0]
    """
    return _lossops.hinge_loss(
        prediction, target, ignore_index, sample_weight, reduction, return_grad, return_hess,
        out_grad, validate, out, device,
    )  # fmt: skip


@differentiates("prediction", remedies=pytorch_has("binary_cross_entropy"))
def binary_cross_entropy(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """``-target * log(p) - (1 - target) * log(1 - p)``, for a **probability** ``p``.

    ``p`` is ``prediction``. Prefer `binary_cross_entropy_with_logits` if you have the logits, as a
    probability near 1 has lost its digits. Each logarithm stops at -100. The derivatives have no
    such floor, but 1e-12 stands in for a ``p`` or ``1 - p`` that is 0 or subnormal. A target
    within 0.01 of [0, 1] is clipped to it.

    The shapes, keywords and errors are those of `mse_loss`, and ``ValueError`` for any other
    target or a prediction outside [0, 1].

    >>> binary_cross_entropy([0.5, 0.0], [1, 1], reduction="none").round(4).tolist()
    [0.6931, 100.0]
    """
    return _lossops.binary_cross_entropy(
        prediction, target, ignore_index, sample_weight, reduction, return_grad, return_hess,
        out_grad, validate, out, device,
    )  # fmt: skip


@differentiates("logits")
def sigmoid_focal_loss(
    logits: ArrayLike, target: ArrayLike, *, alpha: float | None = 0.25, gamma: float = 2.0,
    ignore_index: float | None = -100, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array:  # fmt: skip
    """`binary_cross_entropy_with_logits` times ``a * m**gamma``, which plays down easy elements.

    With ``t`` the target, ``m = t * sigmoid(-logits) + (1 - t) * sigmoid(logits)`` is the
    probability of a miss, and ``a = alpha * t + (1 - alpha) * (1 - t)``, or 1 for ``alpha=None``.
    A target within 0.01 of [0, 1] is clipped to it. The Hessian is negative for some confident
    mistakes.

    The shapes, keywords and errors are those of `mse_loss`, and ``ValueError`` for any other
    target, an ``alpha`` outside [0, 1] or a negative ``gamma``.

    >>> sigmoid_focal_loss([0.0, 3.0], [1, 1], alpha=None, reduction="none").round(4).tolist()
    [0.1733, 0.0001]
    """
    return _lossops.sigmoid_focal_loss(
        logits, target, ignore_index, sample_weight, reduction, return_grad, return_hess, out_grad,
        validate, alpha, gamma, out, device,
    )  # fmt: skip
