"""Softmax, and its losses with the signatures of Paddle and ONNX."""

from .. import _lossops
from .._types import Array, ArrayLike, OutPair, Reduction

__all__ = [
    "cross_entropy_with_softmax", "cross_entropy_with_softmax_grad", "log_softmax",
    "log_softmax_grad", "softmax", "softmax_cross_entropy_loss", "softmax_cross_entropy_loss_grad",
    "softmax_grad",
]  # fmt: skip


def softmax(
    x: ArrayLike, axis: int = -1, *, out: Array | None = None, device: str | None = None
) -> Array:
    """``exp(x) / sum(exp(x))`` along ``axis``, shaped like ``x``.

    ``-inf`` masks a class, and one ``+inf`` takes all the probability. A row with a NaN, with two
    ``+inf`` or with only ``-inf`` is NaN.

    Raises:
        ValueError: ``x`` has no such axis, or no classes on it.
        TypeError: ``x`` is not of real numbers.

    >>> softmax([1000.0, -float("inf"), 1000.0]).tolist()
    [0.5, 0.0, 0.5]
    """
    return _lossops.softmax(x, axis, out, device)


def softmax_grad(
    y: ArrayLike, out_grad: ArrayLike, axis: int = -1, *, out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    """The gradient of `softmax` for ``x``: ``y * (out_grad - sum(out_grad * y))`` along ``axis``.

    ``y`` is the **result** of `softmax`. The gradient has its shape, and ``out_grad`` is broadcast
    to it.

    Raises:
        ValueError: A shape or the axis does not fit, or there are no classes.
        TypeError: An array is not of real numbers.

    >>> softmax_grad([0.5, 0.5], [1.0, 0.0]).tolist()
    [0.25, -0.25]
    """
    return _lossops.softmax_grad(y, out_grad, axis, out, device)


def log_softmax(
    x: ArrayLike, axis: int = -1, *, out: Array | None = None, device: str | None = None
) -> Array:
    """``x - log(sum(exp(x)))`` along ``axis``, shaped like ``x``.

    Unlikely classes do not saturate, and a nearly certain one does not round to 0. Special values
    are those of `softmax`.

    Raises:
        ValueError: ``x`` has no such axis, or no classes on it.
        TypeError: ``x`` is not of real numbers.

    >>> [f"{value:.4g}" for value in log_softmax([50.0, 0.0])]
    ['-1.929e-22', '-50']
    """
    return _lossops.log_softmax(x, axis, out, device)


def log_softmax_grad(
    y: ArrayLike, out_grad: ArrayLike, axis: int = -1, *, out: Array | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    """The gradient of `log_softmax` for ``x``: ``out_grad - exp(y) * sum(out_grad)`` on ``axis``.

    ``y`` is the **result** of `log_softmax`. The gradient has its shape, and ``out_grad`` is
    broadcast to it.

    Raises:
        ValueError: A shape or the axis does not fit, or there are no classes.
        TypeError: An array is not of real numbers.

    >>> log_softmax_grad(log_softmax([0.0, 0.0]), [1.0, 0.0]).round(4).tolist()
    [0.5, -0.5]
    """
    return _lossops.log_softmax_grad(y, out_grad, axis, out, device)


def cross_entropy_with_softmax(
    logits: ArrayLike, label: ArrayLike, soft_label: bool = False, use_softmax: bool = True,
    numeric_stable_mode: bool = True, ignore_index: int | None = -100, axis: int = -1,
    *, out: OutPair | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]:  # fmt: skip
    """Paddle's op: ``(softmax, loss)``, where the loss keeps the class axis with size 1.

    With ``p`` the softmax, a row's loss is ``-log(p[label])``, or ``-sum(label * log(p))`` for
    soft labels. Both results have the dtype of ``logits``. Special values are as in `softmax`.

    Args:
        logits: One axis or more, with the classes on ``axis``.
        label: Class numbers, in the shape of ``logits`` without the class axis or with size 1
            there.
        soft_label: ``label`` has the shape of ``logits``, and is neither checked nor ignored.
        use_softmax: False takes ``logits`` as ``p`` itself, and the first result is a copy of it.
        numeric_stable_mode: Changes nothing: every path is stable.
        ignore_index: Rows with this label have loss 0. None ignores nothing.
        validate: False makes the loss of a bad label NaN and, on a GPU, does not wait for a check.

    Raises:
        ValueError: A shape or the axis does not fit, there are no classes, or a label is neither a
            class nor ``ignore_index``.
        TypeError: An array is not of real numbers.

    >>> p, loss = cross_entropy_with_softmax([[0.0, 0.0], [0.0, 0.0]], [1, -100])
    >>> p.tolist(), loss.round(4).tolist()
    ([[0.5, 0.5], [0.5, 0.5]], [[0.6931], [0.0]])
    """
    return _lossops.cross_entropy_with_softmax(  # type: ignore[no-any-return]
        logits, label, soft_label, use_softmax, numeric_stable_mode, ignore_index, axis, validate,
        out, device,
    )  # fmt: skip


def cross_entropy_with_softmax_grad(
    label: ArrayLike, softmax: ArrayLike, loss_grad: ArrayLike, soft_label: bool = False,
    use_softmax: bool = True, numeric_stable_mode: bool = True, ignore_index: int | None = -100,
    axis: int = -1, *, out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """The gradient of `cross_entropy_with_softmax` for ``logits``: ``loss_grad`` times

    ===================== =================================
    class labels          ``softmax - one_hot(label)``
    soft labels           ``sum(label) * softmax - label``
    ``use_softmax=False`` ``-label / softmax``
    ===================== =================================

    ``softmax`` is the first **result** of the forward function, and sets the gradient's shape,
    dtype, library and device. Once it has rounded to 1, the label's gradient is 0; `cross_entropy`
    keeps it. ``loss_grad`` is broadcast to the loss, which has the class axis with size 1. The
    other arguments are those of the forward function.

    Raises:
        ValueError: A shape or the axis does not fit, there are no classes, or a label is neither a
            class nor ``ignore_index``.
        TypeError: An array is not of real numbers.

    >>> cross_entropy_with_softmax_grad([1], [[0.25, 0.75]], 2.0).tolist()
    [[0.5, -0.5]]
    """
    return _lossops.cross_entropy_with_softmax_grad(
        label, softmax, loss_grad, soft_label, use_softmax, numeric_stable_mode, ignore_index, axis,
        validate, out, device,
    )  # fmt: skip


def softmax_cross_entropy_loss(
    scores: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None,
    reduction: Reduction = "mean", ignore_index: int | None = None,
    *, return_log_prob: bool = False, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array:  # fmt: skip
    """ONNX's ``SoftmaxCrossEntropyLoss`` (opset 13): the loss, or ``(loss, log_prob)``.

    With ``log_prob = log_softmax(scores, axis=1)``, a row's loss is
    ``-weights[label] * log_prob[label]``. Both results have the dtype of ``scores``.

    Args:
        scores: Logits of shape ``(N, C, D1, ..., Dk)``, where k may be 0.
        labels: Class numbers of shape ``(N, D1, ..., Dk)``, which the unreduced loss also has.
        weights: Shape ``(C,)``.
        reduction: ``"mean"`` divides the sum by the summed weights of the labels that are not
            ignored, and gives 0 where that is 0.
        ignore_index: Rows with this label have loss 0. None ignores nothing.
        validate: False makes the loss of a bad label NaN and, on a GPU, does not wait for a check.

    Raises:
        ValueError: A shape does not fit, there are no classes, the reduction is unknown, a label
            is neither a class nor ``ignore_index``, or a mean's weights cancel or are extreme.
        TypeError: An array is not of real numbers.

    >>> scores = [[0.0, 0.0], [0.0, 500.0]]
    >>> softmax_cross_entropy_loss(scores, [1, 0], [1, 2], "none").round(4).tolist()
    [1.3863, 500.0]
    """
    return _lossops.softmax_cross_entropy_loss(
        scores, labels, weights, reduction, ignore_index, return_log_prob, validate, out, device
    )


def softmax_cross_entropy_loss_grad(
    log_prob: ArrayLike, labels: ArrayLike, weights: ArrayLike | None, out_grad: ArrayLike,
    reduction: Reduction = "mean", ignore_index: int | None = None, *, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """The gradient of `softmax_cross_entropy_loss` for ``scores``, shaped like ``log_prob``.

    A row's gradient is ``out_grad * weights[label] * (exp(log_prob) - one_hot(label))``, over the
    loss's denominator for ``"mean"``. ``log_prob`` is the second **result** of the forward
    function, and ``out_grad`` is broadcast to the loss. The other arguments are those of the
    forward function.

    Raises:
        ValueError: A shape does not fit, there are no classes, the reduction is unknown, a label
            is neither a class nor ``ignore_index``, or a mean's weights cancel or are extreme.
        TypeError: An array is not of real numbers.

    >>> _, log_prob = softmax_cross_entropy_loss([[0.0, 0.0]], [1], return_log_prob=True)
    >>> softmax_cross_entropy_loss_grad(log_prob, [1], None, 1.0).round(4).tolist()
    [[0.5, -0.5]]
    """
    return _lossops.softmax_cross_entropy_loss_grad(
        log_prob, labels, weights, out_grad, reduction, ignore_index, validate, out, device
    )
