"""The training loss over a group of ranks, whose shards may have any widths."""

from .._types import Array, ArrayLike, Group, Reduction
from ._communicators import communicator_of
from ._forward import across_ranks, on_one_rank
from ._outside_graph import outside_graph


@outside_graph
def cross_entropy(
    logits: ArrayLike, target: ArrayLike, group: Group, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """`pylossops.cross_entropy` over the classes of all ranks: the loss, or ``(loss, grad shard)``.

    A row is the ranks' shards joined in rank order, with ``C`` classes in all. Its loss is
    ``-sum(weight * q * log_softmax(row))``, where
    ``q = (1 - label_smoothing) * target + label_smoothing / C``. Every rank of ``group`` must make
    the call, and each gets the same loss bits. The keywords are those of `pylossops.cross_entropy`.

    Args:
        logits: This rank's shard, ``[..., width]``. Widths may differ, and may be 0.
        target: Global class numbers, ``[...]`` or ``[..., 1]``, the same on every rank. A float
            array with the shape of ``logits`` holds this rank's shard of the probabilities instead.
        group: An ``mpi4py`` communicator, or a ``torch.distributed`` process group or None.
        weight: Shape ``(C,)``, the same on every rank.
        sample_weight: Broadcast to the rows, the same on every rank.
        out: ``(None, logits)`` writes the gradient over the logits.
        validate: False also skips comparing the ranks' labels and weights.

    Raises:
        ValueError: As in `pylossops.cross_entropy`, or the ranks disagree on batch shape, dtype,
            labels, weights or options. An error on one rank is raised on all.
        TypeError: An array is not of real numbers, or ``group`` is not a group.

    >>> from mpi4py import MPI
    >>> loss, grad = cross_entropy([[0.0, 0.0]], [1], MPI.COMM_SELF, return_grad=True)
    >>> round(float(loss), 4), grad.tolist()
    (0.6931, [[0.5, -0.5]])
    """
    function = "distributed.cross_entropy"
    comm = communicator_of(function, group)
    arguments = {
        "logits": logits,
        "target": target,
        "weight": weight,
        "ignore_index": ignore_index,
        "label_smoothing": label_smoothing,
        "softcap": softcap,
        "z_loss": z_loss,
        "sample_weight": sample_weight,
        "reduction": reduction,
        "return_grad": return_grad,
        "out_grad": out_grad,
        "validate": validate,
    }
    if comm.size == 1:
        return on_one_rank(function, arguments, out, device)
    return across_ranks(function, comm, None, arguments, out, device)
