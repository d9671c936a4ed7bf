"""Connectionist temporal classification."""

from . import _lossops
from ._declarations import differentiates
from ._types import Array, ArrayLike, Reduction

__all__ = ["ctc_loss"]


@differentiates("logits", items=lambda shape, options: shape[1:-1])
def ctc_loss(
    logits: ArrayLike, targets: ArrayLike, input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None, *, blank: int = 0, use_softmax: bool = True,
    zero_infinity: bool = False, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """The CTC loss of each sequence, ``-log P(target)``, and its gradient on request.

    ``P`` sums over every path of one class a frame that spells the target, once repeats are merged
    and blanks dropped. An empty target is the all-blank path. A target that no path can give has
    loss ``inf`` and gradient 0. Padding and frames past a length are never used, and their
    gradient is 0. The keywords that are not listed below are those of `cross_entropy`.

    Args:
        logits: ``(T, N, C)`` for ``T`` frames, ``N`` sequences and ``C`` classes, or ``(T, C)`` for
            one sequence. Pass batch-first data as ``x.swapaxes(0, 1)``, which is not copied.
        targets: Class numbers other than ``blank``. ``(N, S)``, padded, or with ``target_lengths``
            also all targets end to end. ``(S,)`` for one sequence.
        input_lengths: The frames of each sequence. None means ``T``.
        target_lengths: None takes the negative entries at the end of a target as padding.
        blank: The blank's class. A negative one counts from the end.
        use_softmax: False takes ``logits`` as log-scores, normalised or not. Either way the
            gradient is the true one for that input.
        zero_infinity: Gives an impossible target a loss of 0.
        reduction: As in PyTorch, ``"mean"`` first divides each loss by the length of its target,
            or by 1 if that is empty.
        validate: False makes the sequence of a bad label or length NaN and, on a GPU, does not
            wait for a check.

    Raises:
        ValueError: A shape does not fit, a label is the blank or no class, a length is negative or
            too large, ``blank`` is no class, or the weights are refused as in `mse_loss`.
        TypeError: An array is not of real numbers.

    >>> loss, grad = ctc_loss([[0.0, 0.0], [0.0, 0.0]], [1], return_grad=True)  # 3 of 4 paths
    >>> round(float(loss), 4), grad.round(4).tolist()
    (0.2877, [[0.1667, -0.1667], [0.1667, -0.1667]])
    """
    return _lossops.ctc_loss(
        logits, targets, input_lengths, target_lengths, blank, use_softmax, zero_infinity,
        sample_weight, reduction, return_grad, out_grad, validate, out, device,
    )  # fmt: skip
