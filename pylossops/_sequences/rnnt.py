"""The loss of a recurrent neural network transducer."""

from .. import _lossops
from .._declarations import differentiates
from .._types import Array, ArrayLike, Reduction

__all__ = ["rnnt_loss"]


@differentiates("logits", items=lambda shape, options: shape[:-3])
def rnnt_loss(
    logits: ArrayLike, targets: ArrayLike, input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None, *, blank: int = 0, use_softmax: bool = True,
    fastemit: float = 0.0, zero_infinity: bool = False, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """The RNN-T loss of each sequence, ``-log P(target)``, and its gradient on request.

    ``P`` sums over every order of giving the labels and reading the frames. A blank moves on to the
    next frame, and ends a path at the last. So a sequence without frames is impossible. Padding,
    impossible targets and the keywords that are not listed below are as in `ctc_loss`.

    Args:
        logits: ``(N, T, U + 1, C)``: the classes' scores at each frame, after each count of labels.
            One sequence may go without ``N``.
        targets: ``(N, U)``, padded.
        fastemit: 0 or more. It leaves the loss alone, and multiplies the gradient for each label's
            log-probability by ``1 + fastemit``, so that a model learns to give its labels sooner.
        reduction: ``"mean"`` is over sequences, and does not divide by their lengths.

    Raises:
        ValueError: ``fastemit`` is negative, or as in `ctc_loss`.
        TypeError: An array is not of real numbers.

    >>> import numpy as np
    >>> loss = rnnt_loss(np.zeros((1, 2, 2, 3)), [[1]])  # two paths, of three steps each
    >>> round(float(27 * np.exp(-loss)), 4)
    2.0
    """
    return _lossops.rnnt_loss(
        logits, targets, input_lengths, target_lengths, blank, use_softmax, fastemit, zero_infinity,
        sample_weight, reduction, return_grad, out_grad, validate, out, device,
    )  # fmt: skip
