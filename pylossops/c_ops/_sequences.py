"""The ops over sequences, as Paddle runs them on a CPU. They have no ``_grad``."""

import numpy as np

from .. import _lossops
from .._interop.products import to_numpy
from .._types import Array, ArrayLike

__all__ = ["viterbi_decode", "warpctc", "warprnnt"]


def warpctc(
    logits: ArrayLike, label: ArrayLike, logits_length: ArrayLike, labels_length: ArrayLike,
    blank: int, norm_by_times: bool,
) -> Array:  # fmt: skip
    """`pylossops.ctc_loss` of each sequence, as ``(N, 1)``. An impossible target gives 0.

    ``norm_by_times`` changes only Paddle's gradient.
    """
    return _lossops.warpctc(
        logits, label, logits_length, labels_length, blank, True, True, norm_by_times, True, None,
        None,
    )  # fmt: skip


def warprnnt(
    input: ArrayLike, label: ArrayLike, input_lengths: ArrayLike, label_lengths: ArrayLike,
    blank: int, fastemit_lambda: float,
) -> Array:  # fmt: skip
    """`pylossops.rnnt_loss` of each sequence. It takes log-probabilities, and no softmax."""
    return _lossops.warprnnt(
        input, label, input_lengths, label_lengths, blank, False, fastemit_lambda, True, None, None
    )


def viterbi_decode(
    potentials: ArrayLike, transition_params: ArrayLike, lengths: ArrayLike,
    include_bos_eos_tag: bool,
) -> tuple[Array, Array]:  # fmt: skip
    """`pylossops.crf_decode`, as ``(scores, path)``. It reads ``lengths`` on the host.

    The path is as long as the longest sequence, and is padded with 0. With ``include_bos_eos_tag``,
    the last row of the transitions is also ``start``, and the one before it ``end``.
    """
    shape = _lossops.describe_array(potentials, "viterbi_decode", "potentials")[2]
    _lossops.describe_array(lengths, "viterbi_decode", "lengths")  # for its errors
    counts, most = to_numpy(lengths), shape[1] if len(shape) == 3 else 0
    if len(shape) == 3 and not (
        counts.shape == shape[:1] and np.isin(counts, range(most + 1)).all()
    ):
        raise ValueError(
            f"viterbi_decode(): lengths is {counts}, expected a whole number from 0 to {most} for"
            f" each sequence of potentials, which has shape {shape}"
        )
    mask = np.arange(counts.max(initial=0) if most else 0) < counts.reshape(-1, 1)
    path, scores = _lossops.viterbi_decode(
        potentials, transition_params, mask, include_bos_eos_tag, None, None
    )
    return scores, path
