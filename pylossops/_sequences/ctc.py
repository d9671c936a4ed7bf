"""Connectionist temporal classification, and its likeliest path."""

import numpy as np

from .. import _lossops
from .._declarations import differentiates
from .._interop.products import to_numpy
from .._types import Array, ArrayLike, Reduction

__all__ = ["ctc_loss", "forced_align"]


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


def _longest_if_joined(targets: ArrayLike, target_lengths: ArrayLike | None) -> int:
    """Targets that lie end to end have no width, so `spans` takes it from their lengths."""
    if targets is None or target_lengths is None:
        return 0
    shape = _lossops.describe_array(targets, "forced_align", "targets")[2]
    _lossops.describe_array(target_lengths, "forced_align", "target_lengths")  # for its errors
    if len(shape) != 1:
        return 0
    lengths = to_numpy(target_lengths).astype(np.float64)
    return int(lengths.max(initial=0, where=lengths <= shape[0]))


def forced_align(
    logits: ArrayLike, targets: ArrayLike, input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None, *, blank: int = 0, use_softmax: bool = True,
    device: str | None = None, validate: bool = True,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """``(path, scores, spans)`` of the likeliest path that spells each target.

    The arguments and errors are those of `ctc_loss`. One sequence has no ``N`` axis. Among paths
    that tie, read from the last frame backwards, it ends on the last label rather than the blank,
    and then stays, or else steps back one state, or else skips the blank.

    Returns:
        path: ``(T, N)``, each frame's class. It is -1 past a length, or for an impossible target.
        scores: ``(T, N)``, that class's log-probability. It is 0 past a length, and ``-inf`` for an
            impossible target.
        spans: ``(N, S, 2)``, each label's first frame and one past its last, or else -1.

    >>> path, scores, spans = forced_align([[0.0, 3, 0], [3, 0, 0], [0, 0, 3], [0, 0, 3]], [1, 2])
    >>> path.tolist(), spans.tolist()
    ([1, 0, 2, 2], [[0, 1], [2, 4]])
    """
    results: tuple[Array, Array, Array] = _lossops.forced_align(
        logits, targets, input_lengths, target_lengths, blank, use_softmax,
        _longest_if_joined(targets, target_lengths), validate, None, device,
    )  # fmt: skip
    return results
