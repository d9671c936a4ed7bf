"""The training losses over rows."""

from collections.abc import Sequence
from typing import Any

from .. import _lossops
from .._declarations import Arguments, differentiates, each_row
from .._types import Array, ArrayLike, Reduction

__all__ = ["cross_entropy", "dice_loss", "nll_loss", "softmax_focal_loss"]


def _without_warning(arguments: Arguments) -> Arguments:
    """Drops `ignore_index` beside probabilities, as the call warns that it has no effect."""
    shape, axis = arguments["logits"].shape, arguments.get("axis", -1)
    has_probabilities = arguments["target"].shape == shape and shape[axis] > 1
    return arguments | {"ignore_index": None} if has_probabilities else arguments


@differentiates(
    "logits", items=each_row, repeated=_without_warning,
    remedies={"target": "give a teacher's logits to kl_div_with_logits, or probabilities to"
              " torch.nn.functional.cross_entropy or optax, which differentiate them"},
)  # fmt: skip
def cross_entropy(
    logits: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array:  # fmt: skip
    """The multi-class training loss and, with ``return_grad=True``, ``(loss, grad)`` in one call.

    A row's loss is ``-sum(weight * q * log_softmax(logits))``, where for ``C`` classes
    ``q = (1 - label_smoothing) * target + label_smoothing / C`` and a class label counts as its
    one-hot row. Unreduced, the loss has the shape of ``logits`` without the class axis. The
    gradient is shaped like ``logits``. The loss of 16-bit logits is float32. Special values are as
    in `softmax`.

    Args:
        logits: One axis or more, with the classes on ``axis``. PyTorch's class axis is 1.
        target: Class numbers, in the shape of ``logits`` without the class axis or with size 1
            there. An array with the shape of ``logits`` holds probabilities or one-hot rows
            instead: two classes or more, none negative, and each row summing to at most 1.05.
        weight: Shape ``(C,)``.
        ignore_index: Rows with this label have loss and gradient 0. None ignores nothing. It is
            not used for probabilities, where one of 0 or more gives a UserWarning.
        softcap: Above 0. Each logit ``x`` first becomes ``softcap * tanh(x / softcap)``, but
            ``-inf`` still masks its class.
        z_loss: 0 or more. Adds ``z_loss * logsumexp(logits)**2`` to each row that is not ignored.
        sample_weight: Broadcast to the unreduced loss. It multiplies the rows, and 0 ignores one
            without checking its target.
        reduction: ``"mean"`` divides the sum by that of ``sample_weight * weight[label]`` over the
            rows that are not ignored, without ``weight`` for probabilities. It is 0 where that is.
        return_hess: Gives ``(loss, grad, hess)``, with the diagonal of the Hessian. Not with
            ``softcap`` or ``z_loss``.
        out_grad: Broadcast to the loss. The gradient is that of ``sum(out_grad * loss)``. None
            means 1.
        out: ``(None, logits)`` writes the gradient over the logits.
        validate: False makes the row of a bad label NaN, takes probabilities as they are and, on
            a GPU, does not wait for a check.

    Raises:
        ValueError: A shape or the axis does not fit, there are no classes, a label is neither a
            class nor ``ignore_index``, a row of probabilities is not as above, an option is out of
            range, or the weights are refused as in `mse_loss`.
        TypeError: An array is not of real numbers.

    >>> loss, grad = cross_entropy([[0.0, 0.0], [3.0, 1.0]], [0, -100], return_grad=True)
    >>> round(float(loss), 4), grad.tolist()
    (0.6931, [[-0.5, 0.5], [0.0, 0.0]])
    """
    return _lossops.cross_entropy(
        logits, target, weight, ignore_index, label_smoothing, softcap, z_loss, sample_weight,
        reduction, return_grad, out_grad, validate, return_hess, axis, out, device,
    )  # fmt: skip


@differentiates("log_probs", items=each_row)
def nll_loss(
    log_probs: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """``-weight[label] * log_probs[label]`` for each row, and its gradient on request.

    Only those entries of ``log_probs`` are read. ``target`` holds class labels, never
    probabilities. The shapes, the mean and the other keywords are those of `cross_entropy`, which
    is this loss of `log_softmax`, and both faster and more accurate than the two in turn.

    Raises:
        ValueError: A shape or the axis does not fit, there are no classes, a label is neither a
            class nor ``ignore_index``, or the weights are refused as in `mse_loss`.
        TypeError: An array is not of real numbers.

    >>> loss, grad = nll_loss([[-0.5, -1.0], [-3.0, -0.25]], [0, 1], return_grad=True)
    >>> float(loss), grad.tolist()
    (0.375, [[-0.5, 0.0], [0.0, -0.5]])
    """
    return _lossops.nll_loss(
        log_probs, target, weight, ignore_index, axis, sample_weight, reduction, return_grad,
        out_grad, validate, out, device,
    )  # fmt: skip


@differentiates("logits", items=each_row)
def softmax_focal_loss(
    logits: ArrayLike, target: ArrayLike,
    *, gamma: float = 2.0, weight: ArrayLike | None = None, ignore_index: int | None = -100,
    axis: int = -1, sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """``-weight[label] * (1 - p)**gamma * log(p)``, for the label's ``p`` in ``softmax(logits)``.

    The other arguments are those of `cross_entropy` with class labels, which this is at
    ``gamma=0``. So a mean divides by the labels' summed weights.

    Args:
        gamma: 0 or more. The larger it is, the less a row counts that is already right.

    Raises:
        ValueError: A shape or the axis does not fit, there are no classes, ``gamma`` is negative,
            a label is neither a class nor ``ignore_index``, or the weights are refused as in
            `mse_loss`.
        TypeError: An array is not of real numbers.

    >>> loss, grad = softmax_focal_loss([0.0, 1.0], 0, return_grad=True)
    >>> round(float(loss), 4), grad.round(4).tolist()
    (0.7019, [-0.7682, 0.7682])
    """
    return _lossops.softmax_focal_loss(
        logits, target, gamma, weight, ignore_index, axis, sample_weight, reduction, return_grad,
        out_grad, validate, out, device,
    )  # fmt: skip


def _each_image(shape: Sequence[Any], options: Arguments) -> Sequence[Any]:
    return each_row(shape, options) if options["axis"] is not None else shape[:-1][:1]


@differentiates("logits", items=_each_image)
def dice_loss(
    logits: ArrayLike, target: ArrayLike, *, smooth: float = 1.0,
    ignore_index: float | None = -100, axis: int | tuple[int, ...] | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """``1 - (2 * sum(p * t) + smooth) / (sum(p) + sum(t) + smooth)``, with ``p = sigmoid(logits)``.

    The sums run along ``axis``, which the unreduced loss lacks. A denominator of 0 gives 0. The
    other keywords are those of `cross_entropy`. For a map of labels, see `softmax_dice_loss`.

    Args:
        target: The mask ``t``, with exactly the shape of ``logits`` and values in [0, 1]. One
            within 0.01 of that range is clipped to it.
        smooth: 0 or more.
        ignore_index: Targets within 1e-5 of it stay out of the sums, and NaN skips missing ones. An
            item with no other is ignored.
        axis: None means every axis but the first, or the only one. For ``(N, C, H, W)``, ``(2, 3)``
            gives a loss for each image and channel, and ``(0, 2, 3)`` one for each channel.
        validate: False clips the targets unchecked and, on a GPU, does not wait for a check.

    Raises:
        ValueError: A shape does not fit, an axis is missing, empty or repeated, ``smooth`` is
            negative, a target is neither in [0, 1] nor ``ignore_index``, or the weights are refused
            as in `mse_loss`.
        TypeError: An array is not of real numbers.

    >>> dice_loss([[0.0, 0.0], [9.0, -9.0]], [[1, 0], [1, 0]], reduction="none").round(4).tolist()
    [0.3333, 0.0001]
    """
    return _lossops.dice_loss(
        logits, target, smooth, ignore_index, axis, sample_weight, reduction, return_grad, out_grad,
        validate, out, device,
    )  # fmt: skip
