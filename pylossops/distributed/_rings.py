"""The groups that the ``c_`` ops know by number, and what ``rank`` and ``nranks`` mean."""

import operator
from typing import Any

import numpy as np

from ._engines import Engine, engine_of
from ._exchange import refuse

_rings: dict[int, Engine] = {}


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


def register(function: str, group: Any, ring_id: int) -> None:
    ring_id = _count(function, "ring_id", ring_id)
    ring = engine_of(function, group).for_ring()
    unregister(function, ring_id)
    _rings[ring_id] = ring


def unregister(function: str, ring_id: int) -> None:
    if ring := _rings.pop(_count(function, "ring_id", ring_id), None):
        ring.close()


def locate(function: str, ring_id: int, rank: int, nranks: int) -> tuple[int, int]:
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


def join(function: str, ring_id: int, rank: int, nranks: int) -> Engine | None:
    """The ring of a forward call, or None if this rank works alone."""
    try:
        if locate(function, ring_id, rank, nranks)[1] == 1:
            return None
    except (TypeError, ValueError) as error:
        ring = _rings.get(_count(function, "ring_id", ring_id))
        alone = isinstance(nranks, int | np.integer) and nranks is not True and nranks == 1
        if ring and ring.size > 1 and not alone:  # the others are waiting for this rank
            refuse(function, ring, error)
        raise
    if ring := _rings.get(operator.index(ring_id)):
        return ring
    raise _unregistered(function, ring_id, rank, nranks)
