"""The groups that the ``c_`` ops know by number, and what ``rank`` and ``nranks`` mean."""

import operator
from typing import Any

import numpy as np

from .._types import Group
from ._communicators import Communicator, communicator_of
from ._forward import raise_on_all_ranks

_rings: dict[int, Communicator] = {}


def _count(function: str, name: str, value: Any) -> int:
    if type(value) is not int:
        try:
            if isinstance(value, bool | np.bool_):
                raise TypeError
            value = operator.index(value)
        except TypeError:
            raise TypeError(
                f"{function}(): {name} has type {type(value).__name__}, expected an integer"
            ) from None
    if not 0 <= value < 2**63:
        came = value if abs(value) < 2**64 else "too large"
        raise ValueError(f"{function}(): {name} is {came}, expected 0 or more, in 64 bits")
    return int(value)


def register_ring(group: Group, ring_id: int = 0) -> None:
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
    function = "distributed.register_ring"
    ring_id = _count(function, "ring_id", ring_id)
    ring = communicator_of(function, group).for_ring()
    unregister_ring(ring_id)
    _rings[ring_id] = ring


def unregister_ring(ring_id: int = 0) -> None:
    """Forgets a ring, if it is registered. The group that it was made from stays usable.

    Every rank of the ring must call this.

    Raises:
        TypeError: ``ring_id`` is no integer.
        ValueError: ``ring_id`` is negative.

    >>> unregister_ring(1)
    """
    if ring := _rings.pop(_count("distributed.unregister_ring", "ring_id", ring_id), None):
        ring.close()


def rank_and_size(function: str, ring_id: int, rank: int, nranks: int) -> tuple[int, int]:
    """The rank and the number of ranks that these arguments stand for."""
    ring_id = _count(function, "ring_id", ring_id)
    rank, nranks = _count(function, "rank", rank), _count(function, "nranks", nranks)
    ring = None if nranks == 1 else _rings.get(ring_id)
    if ring:
        if (rank, nranks) not in ((0, 0), (ring.rank, 0), (ring.rank, ring.size)):
            raise ValueError(
                f"{function}(): rank is {rank} and nranks is {nranks}, expected {ring.rank} and"
                f" {ring.size}, as in ring {ring_id}, or 0 and 0"
            )
        return ring.rank, ring.size
    if not nranks and (ring_id or rank):
        raise _unregistered(function, ring_id, rank, nranks)
    if nranks and rank >= nranks:
        raise ValueError(f"{function}(): rank is {rank}, expected less than nranks, {nranks}")
    return rank, nranks or 1


def _unregistered(function: str, ring_id: int, rank: int, nranks: int) -> ValueError:
    return ValueError(
        f"{function}(): ring_id is {ring_id}, with rank={rank} and nranks={nranks}, expected a ring"
        " from distributed.register_ring"
    )


def ring_of_call(function: str, ring_id: int, rank: int, nranks: int) -> Communicator | None:
    """The ring of a forward call, or None if this rank works alone."""
    try:
        if rank_and_size(function, ring_id, rank, nranks)[1] == 1:
            return None
    except (TypeError, ValueError) as error:
        ring = _rings.get(_count(function, "ring_id", ring_id))
        one_rank = isinstance(nranks, int | np.integer) and nranks is not True and nranks == 1
        if ring and ring.size > 1 and not one_rank:  # the others are waiting for this rank
            raise_on_all_ranks(function, ring, error)
        raise
    if ring := _rings.get(operator.index(ring_id)):
        return ring
    raise _unregistered(function, ring_id, rank, nranks)
