"""Cross-entropy for classes that are spread over processes. See docs/distributed.md.

A ``group`` is an ``mpi4py`` communicator or a ``torch.distributed`` process group, where None is
the default one. Importing this module imports neither library.
"""

import typing as _typing

from . import _engines, _exchange, _rings
from ._types import Array as _Array
from ._types import ArrayLike as _ArrayLike
from ._types import Group as _Group
from ._types import OutPair as _OutPair
from ._types import Reduction as _Reduction

__all__ = ["cross_entropy", "register_ring", "unregister_ring"]


def register_ring(group: _Group, ring_id: int = 0) -> None:
    """Makes ``group`` the ring that the ``c_`` ops know as ``ring_id``, in place of any before it.

    Every rank of the group must call this, with the same ``ring_id``. The ring gets its own
    duplicate of an MPI communicator, and uses a PyTorch group as it is.

    Raises:
        TypeError: ``group`` is no communicator or process group, or ``ring_id`` no integer.
        ValueError: This process is not in ``group``, or ``ring_id`` is negative.

    >>> from mpi4py import MPI
    >>> from pylossops import c_softmax_with_cross_entropy
    >>> register_ring(MPI.COMM_SELF, ring_id=1)
    >>> c_softmax_with_cross_entropy([[0.0, 0.0]], [1], ring_id=1)[0].tolist()
    [[0.5, 0.5]]
    >>> unregister_ring(1)
    """
    _rings.register("distributed.register_ring", group, ring_id)


def unregister_ring(ring_id: int = 0) -> None:
    """Forgets a ring, if it is registered. The group that it was made from stays usable.

    Every rank of the ring must call this.

    Raises:
        TypeError: ``ring_id`` is no integer.
        ValueError: ``ring_id`` is negative.

    >>> unregister_ring(1)
    """
    _rings.unregister("distributed.unregister_ring", ring_id)


@_typing.overload
def cross_entropy(
    logits: _ArrayLike,
    target: _ArrayLike,
    group: _Group,
    *,
    weight: _ArrayLike | None = ...,
    ignore_index: int | None = ...,
    label_smoothing: float = ...,
    reduction: _Reduction = ...,
    return_grad: _typing.Literal[True],
    out_grad: _ArrayLike | None = ...,
    out: _OutPair | None = ...,
    device: str | None = ...,
    validate: bool = ...,
) -> tuple[_Array, _Array]: ...
@_typing.overload
def cross_entropy(
    logits: _ArrayLike,
    target: _ArrayLike,
    group: _Group,
    *,
    weight: _ArrayLike | None = ...,
    ignore_index: int | None = ...,
    label_smoothing: float = ...,
    reduction: _Reduction = ...,
    return_grad: bool = ...,
    out_grad: _ArrayLike | None = ...,
    out: _Array | None = ...,
    device: str | None = ...,
    validate: bool = ...,
) -> _Array: ...
def cross_entropy(
    logits: _ArrayLike,
    target: _ArrayLike,
    group: _Group,
    *,
    weight: _ArrayLike | None = None,
    ignore_index: int | None = -100,
    label_smoothing: float = 0.0,
    reduction: _Reduction = "mean",
    return_grad: bool = False,
    out_grad: _ArrayLike | None = None,
    out: _Array | None = None,
    device: str | None = None,
    validate: bool = True,
) -> _Array:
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
    engine = _engines.engine_of(function, group)
    arguments = {
        "logits": logits,
        "target": target,
        "weight": weight,
        "ignore_index": ignore_index,
        "label_smoothing": label_smoothing,
        "reduction": reduction,
        "return_grad": return_grad,
        "out_grad": out_grad,
        "validate": validate,
    }
    if engine.size == 1:
        return _exchange.alone(function, arguments, out, device)
    return _exchange.across_ranks(function, engine, None, arguments, out, device)
