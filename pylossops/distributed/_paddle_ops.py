"""Paddle's softmax cross-entropy ops for classes that are spread over the ranks of a ring."""

from .. import _lossops
from .._types import Array, ArrayLike, OutPair
from ._forward import across_ranks, on_one_rank
from ._outside_graph import outside_graph
from ._rings import rank_and_size, ring_of_call

__all__ = [
    "c_softmax_with_cross_entropy", "c_softmax_with_cross_entropy_grad",
    "c_softmax_with_multi_label_cross_entropy", "c_softmax_with_multi_label_cross_entropy_grad",
]  # fmt: skip


@outside_graph
def _forward(
    function: str,
    arguments: dict[str, object],
    ring_id: int,
    rank: int,
    nranks: int,
    out: OutPair | None,
    device: str | None,
) -> tuple[Array, Array]:
    if ring := ring_of_call(function, ring_id, rank, nranks):
        softmax, loss = across_ranks(function, ring, int(ring_id), arguments, out, device)
    else:
        softmax, loss = on_one_rank(function, arguments, out, device)
    return softmax, loss


def c_softmax_with_cross_entropy(
    logits: ArrayLike, label: ArrayLike, ignore_index: int | None = -100, ring_id: int = 0,
    rank: int = 0, nranks: int = 0, *, out: OutPair | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]:  # fmt: skip
    """`cross_entropy_with_softmax` over the classes of all ranks: ``(softmax shard, loss)``.

    A row's loss is ``logsumexp(row) - row[label]``, where the row is the ranks' shards joined in
    rank order. It has shape ``[..., 1]`` and the same bits on every rank. Both results have the
    dtype of ``logits``. Every rank of the ring must make the call; without a ring, the defaults
    work in one process.

    Args:
        logits: This rank's shard, ``[..., width]``, with the same width on every rank.
        label: Global class numbers, ``[...]`` or ``[..., 1]``, the same on every rank.
        ignore_index: Rows with this label have loss 0. None ignores nothing.
        ring_id: A ring from `distributed.register_ring`.
        rank: This process's rank in the ring. With ``nranks=0`` it may be left at 0.
        nranks: 0 takes the rank and size from the ring, or means one rank if ring 0 is not
            registered. 1 uses no ring. Any other must be the ring's size.
        validate: False makes the loss of a bad label NaN, and does not compare the ranks' labels.

    Raises:
        ValueError: A shape does not fit, there are no classes, a label is neither a class nor
            ``ignore_index``, the ring does not fit, or the ranks disagree on width, batch shape,
            dtype, labels or options. An error on one rank is raised on all.
        TypeError: An array is not of real numbers.

    >>> p, loss = c_softmax_with_cross_entropy([[0.0, 0.0], [0.0, 0.0]], [1, -100])
    >>> p.tolist(), loss.round(4).tolist()
    ([[0.5, 0.5], [0.5, 0.5]], [[0.6931], [0.0]])
    """
    arguments = {
        "logits": logits,
        "label": label,
        "ignore_index": ignore_index,
        "validate": validate,
    }
    return _forward("c_softmax_with_cross_entropy", arguments, ring_id, rank, nranks, out, device)


def c_softmax_with_cross_entropy_grad(
    softmax: ArrayLike, label: ArrayLike, loss_grad: ArrayLike, ignore_index: int | None = -100,
    ring_id: int = 0, rank: int = 0, nranks: int = 0, *, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """This rank's shard of ``loss_grad * (softmax - one_hot(label))``, shaped like ``softmax``.

    ``softmax`` is the first **result** of `c_softmax_with_cross_entropy`, and ``loss_grad`` is
    broadcast to the loss, ``[..., 1]``. This never communicates, and needs no ring when ``nranks``
    is given. The other arguments are those of the forward function.

    Raises:
        ValueError: A shape or the ring does not fit, there are no classes, or a label is neither a
            class nor ``ignore_index``. The other ranks do not learn of it.
        TypeError: An array is not of real numbers.

    >>> c_softmax_with_cross_entropy_grad([[0.25, 0.5]], [3], 2.0, rank=1, nranks=2).tolist()
    [[0.5, -1.0]]
    """
    ranks = rank_and_size("c_softmax_with_cross_entropy_grad", ring_id, rank, nranks)
    return _lossops.c_softmax_with_cross_entropy_grad(
        softmax, label, loss_grad, ignore_index, validate, *ranks, out, device
    )


def c_softmax_with_multi_label_cross_entropy(
    logits: ArrayLike, label: ArrayLike, smooth_weight: ArrayLike, ignore_index: int | None = -100,
    sum_multi_label_loss: bool = True, ring_id: int = 0, rank: int = 0, nranks: int = 0,
    *, out: OutPair | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]:  # fmt: skip
    """`c_softmax_with_cross_entropy` for ``K`` weighted labels a row: ``(softmax shard, loss)``.

    Term ``j`` of a row is ``smooth_weight[j] * (logsumexp(row) - row[label[j]])``, or 0 if that
    label is ignored. The other arguments are those of the single-label function.

    Args:
        label: Global class numbers, ``[..., K]``. A row may repeat one.
        smooth_weight: ``[..., K]``, the same on every rank. A row need not sum to 1.
        sum_multi_label_loss: The loss is the sum of the terms, ``[..., 1]``. False keeps them
            apart, as ``[..., K]``.

    Raises:
        ValueError: As in `c_softmax_with_cross_entropy`, or the ranks disagree on ``K`` or the
            weights.
        TypeError: An array is not of real numbers.

    >>> _, loss = c_softmax_with_multi_label_cross_entropy([[0.0, 0.0]], [[0, -100]], [[2, 5]])
    >>> loss.round(4).tolist()
    [[1.3863]]
    """
    arguments = {
        "logits": logits,
        "label": label,
        "smooth_weight": smooth_weight,
        "ignore_index": ignore_index,
        "sum_multi_label_loss": sum_multi_label_loss,
        "validate": validate,
    }
    function = "c_softmax_with_multi_label_cross_entropy"
    return _forward(function, arguments, ring_id, rank, nranks, out, device)


def c_softmax_with_multi_label_cross_entropy_grad(
    softmax: ArrayLike, label: ArrayLike, smooth_weight: ArrayLike, loss_grad: ArrayLike,
    ignore_index: int | None = -100, sum_multi_label_loss: bool = True, ring_id: int = 0,
    rank: int = 0, nranks: int = 0, *, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array:  # fmt: skip
    """This rank's shard of the gradient of `c_softmax_with_multi_label_cross_entropy`.

    It is the sum, over the labels ``j`` that are not ignored, of
    ``loss_grad[j] * smooth_weight[j] * (softmax - one_hot(label[j]))``, which is right for any
    weights. ``softmax`` is the first **result** of the forward function, and ``loss_grad`` is
    broadcast to the loss. Rings are as in `c_softmax_with_cross_entropy_grad`.

    Raises:
        ValueError: A shape or the ring does not fit, there are no classes, or a label is neither a
            class nor ``ignore_index``. The other ranks do not learn of it.
        TypeError: An array is not of real numbers.

    >>> p, label, weight = [[0.5, 0.5]], [[0, -100]], [[2, 5]]
    >>> c_softmax_with_multi_label_cross_entropy_grad(p, label, weight, 1.0).tolist()
    [[-1.0, 1.0]]
    """
    ranks = rank_and_size("c_softmax_with_multi_label_cross_entropy_grad", ring_id, rank, nranks)
    options = ignore_index, sum_multi_label_loss, validate
    return _lossops.c_softmax_with_multi_label_cross_entropy_grad(
        softmax, label, smooth_weight, loss_grad, *options, *ranks, out, device
    )
