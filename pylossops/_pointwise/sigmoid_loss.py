"""Sigmoid cross-entropy."""

from .. import _lossops
from .._declarations import differentiates, pytorch_has
from .._types import Array, ArrayLike, PosWeightMode, Reduction

__all__ = [
    "binary_cross_entropy_with_logits", "sigmoid_cross_entropy_with_logits",
    "sigmoid_cross_entropy_with_logits_", "sigmoid_cross_entropy_with_logits_grad",
]  # fmt: skip


def sigmoid_cross_entropy_with_logits(
    x: ArrayLike, label: ArrayLike, pos_weight: ArrayLike | None = None, normalize: bool = False,
    ignore_index: float | None = -100, *, pos_weight_mode: PosWeightMode = "standard",
    out: Array | None = None, device: str | None = None,
) -> Array:  # fmt: skip
    """The sigmoid cross-entropy of each logit, shaped like ``x``.

    With ``z`` the label, ``w`` the ``pos_weight`` and ``sp(t) = log(1 + exp(t))``:

    ==================== ==========================================
    ``"standard"``       ``w * z * sp(-x) + (1 - z) * sp(x)``
    ``"paddle_op"``      ``(1 - z) * x + w * sp(-x)``
    ``"paddle_op_2023"`` ``max(x, 0) - x * z + w * sp(-abs(x))``
    ==================== ==========================================

    The default differs from Paddle's ``_C_ops`` function on purpose. That op is ``"paddle_op"``,
    which expects ``1 + (p - 1) * z`` for a class weight ``p``, and pushes negatives towards
    positive if it is given ``p`` itself. On 0/1 labels ``"standard"`` is right for both.

    Args:
        x: Logits of any shape.
        label: Any real values, with exactly the shape of ``x``.
        pos_weight: Broadcast to ``x``. Without one, the modes agree.
        normalize: Divide each element by the number that are not ignored.
        ignore_index: Labels within 1e-5 of it have loss 0. NaN ignores NaN labels.

    Raises:
        ValueError: A shape does not fit, or the mode is unknown.
        TypeError: An array is not of real numbers.

    >>> sigmoid_cross_entropy_with_logits([-200.0, 0.0, 3.0], [1, 0, -100]).round(4).tolist()
    [200.0, 0.6931, 0.0]
    """
    return _lossops.sigmoid_cross_entropy_with_logits(
        x, label, pos_weight, normalize, ignore_index, pos_weight_mode, out, device
    )


def sigmoid_cross_entropy_with_logits_(
    x: Array, label: ArrayLike, pos_weight: ArrayLike | None = None, normalize: bool = False,
    ignore_index: float | None = -100, *, pos_weight_mode: PosWeightMode = "standard",
    device: str | None = None,
) -> Array:  # fmt: skip
    """`sigmoid_cross_entropy_with_logits`, written over ``x``, which is returned.

    By default each element becomes ``pos_weight * label * sp(-x) + (1 - label) * sp(x)``, where
    ``sp(t) = log(1 + exp(t))``. ``label`` has the shape of ``x``, and ``pos_weight`` is broadcast
    to it. After either error below, ``x`` is unchanged.

    Raises:
        ValueError: ``x`` is read-only, a shape does not fit, or the mode is unknown.
        TypeError: ``x`` is not an array of a float type, or another array is not of real numbers.

    >>> import numpy as np
    >>> x = np.array([-200.0, 0.0])
    >>> sigmoid_cross_entropy_with_logits_(x, [1, 0]) is x, x.round(4).tolist()
    (True, [200.0, 0.6931])
    """
    return _lossops.sigmoid_cross_entropy_with_logits_(
        x, label, pos_weight, normalize, ignore_index, pos_weight_mode, None, device
    )


def sigmoid_cross_entropy_with_logits_grad(
    x: ArrayLike, label: ArrayLike, pos_weight: ArrayLike | None, out_grad: ArrayLike,
    normalize: bool = False, ignore_index: float | None = -100,
    *, pos_weight_mode: PosWeightMode = "standard", out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    """The gradient of `sigmoid_cross_entropy_with_logits` for ``x``: ``out_grad`` times

    ==================== ===============================================
    ``"standard"``       ``(1 - z) * sigmoid(x) - w * z * sigmoid(-x)``
    ``"paddle_op"``      ``(1 - z) - w * sigmoid(-x)``
    ``"paddle_op_2023"`` ``w * sigmoid(x) - z``
    ==================== ===============================================

    The last reproduces old runs, and is not the derivative of its loss. The gradient is shaped like
    ``x``, to which ``out_grad`` is broadcast. The other arguments are the forward function's.

    Raises:
        ValueError: A shape does not fit, or the mode is unknown.
        TypeError: An array is not of real numbers, or ``out_grad`` is True or False.

    >>> sigmoid_cross_entropy_with_logits_grad([0.0, 0.0], [0, 1], 4.0, 1.0).tolist()
    [0.5, -2.0]
    """
    return _lossops.sigmoid_cross_entropy_with_logits_grad(
        x, label, pos_weight, normalize, ignore_index, pos_weight_mode, out_grad, out, device
    )


@differentiates("logits", remedies=pytorch_has("binary_cross_entropy_with_logits"))
def binary_cross_entropy_with_logits(
    logits: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None, ignore_index: float | None = -100,
    label_smoothing: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array:  # fmt: skip
    """The binary training loss and, with ``return_grad=True``, ``(loss, grad)`` from one pass.

    An element's loss is ``weight * (pos_weight * z * sp(-x) + (1 - z) * sp(x))``, where
    ``sp(t) = log(1 + exp(t))`` and ``z = target * (1 - label_smoothing) + label_smoothing / 2``.
    The gradient and the unreduced loss are shaped like ``logits``. The loss of 16-bit logits is
    float32.

    Args:
        logits: Any shape.
        target: Values in [0, 1], or within 0.01 of it, with exactly the shape of ``logits``.
        weight, pos_weight: Broadcast to ``logits``. Where ``weight`` is 0, the target is not
            checked and the loss and gradient are 0, but the element counts in a mean.
        ignore_index: Targets within 1e-5 of it have loss and gradient 0. NaN ignores NaN targets.
        sample_weight: Broadcast to ``logits``. It multiplies the elements, and 0 ignores one.
        reduction: ``"mean"`` divides the sum by the number of targets that are not ignored, or by
            their summed ``sample_weight``.
        return_hess: Gives ``(loss, grad, hess)``, with the diagonal of the Hessian.
        out_grad: The gradient is that of ``sum(out_grad * loss)``. None means 1.
        out: ``(None, logits)`` writes the gradient over the logits.
        validate: False takes any target as it is and, on a GPU, does not wait for the check.

    Raises:
        ValueError: A shape does not fit, a target is not as above, ``label_smoothing`` is
            outside [0, 1], or ``sample_weight`` is refused as in `mse_loss`.
        TypeError: An array is not of real numbers.

    >>> loss, grad = binary_cross_entropy_with_logits([0.0, 0.0], [0, 1], return_grad=True)
    >>> round(float(loss), 4), grad.tolist()
    (0.6931, [0.25, -0.25])
    """
    return _lossops.binary_cross_entropy_with_logits(
        logits, target, ignore_index, sample_weight, reduction, return_grad, return_hess, out_grad,
        validate, weight, pos_weight, label_smoothing, out, device,
    )  # fmt: skip
