"""A forward call across ranks, in two collectives.

The first tells each rank where its classes start, and that the ranks agree on how much they will
send. The second carries the row statistics. A rank that fails before either still takes part in
it, with its error in the header, so that all ranks raise at the same point and stay in step.
"""

from typing import Any, NoReturn

from .. import _lossops
from .._types import Array
from . import _headers
from ._communicators import Communicator
from ._consistency import Shard, describe, require_consistent
from ._headers import HEADER_BYTES, NO_ERROR, Header

_HEADER_ITEMS = {"float32": HEADER_BYTES // 4, "float64": HEADER_BYTES // 8}


def _exchange_headers(comm: Communicator, header: bytes) -> bytes:
    return comm.exchange(header, *comm.allocate("uint8", HEADER_BYTES, False))


def raise_on_all_ranks(function: str, comm: Communicator, error: Exception) -> NoReturn:
    """Raises `error`, and makes the other ranks raise in their first collective."""
    _exchange_headers(comm, _headers.pack_error(function, error))
    raise error


def _check_and_describe(
    function: str, ring_id: int | None, arguments: dict[str, Any], device: str | None
) -> Shard:
    # The class count is not known yet, so one that any shard fits stands in for it, and the class
    # weights wait for the next check.
    unweighted = {**arguments, "weight": None} if "weight" in arguments else arguments
    step = ("measure", 0, 2**63 - 1, None, None, device)
    statistics = _lossops.dry_run(getattr(_lossops, function), *unweighted.values(), *step)
    return describe(function, ring_id, arguments, device, statistics.shape[0])


def _require_equal_widths(function: str, headers: list[Header]) -> None:
    for rank, header in enumerate(headers):
        if header.width != headers[0].width:
            raise ValueError(
                f"{function}(): logits has {headers[0].width} classes on rank 0 and {header.width}"
                f" on rank {rank}, expected shards of equal width; distributed.cross_entropy takes"
                " any widths"
            )


def across_ranks(
    function: str,
    comm: Communicator,
    ring_id: int | None,
    arguments: dict[str, Any],
    out: Array | None,
    device: str | None,
) -> Any:
    """`arguments` are the kernel's, in its order. A call on a ring needs equal widths."""
    try:
        shard = _check_and_describe(function, ring_id, arguments, device)
        # Now, because a rank that could not allocate these could not join the second collective.
        start = _HEADER_ITEMS[shard.compute_type]
        sent, received = comm.allocate(shard.compute_type, start + shard.statistics, shard.on_gpu)
    except Exception as error:
        raise_on_all_ranks(function, comm, error)
    header = _headers.pack(shard.width, shard.text())
    headers = _headers.unpack(function, _exchange_headers(comm, header))
    require_consistent(function, shard, headers)
    if ring_id is not None:
        _require_equal_widths(function, headers)

    kernel, values = getattr(_lossops, function), arguments.values()
    widths = [each.width for each in headers]
    classes = sum(widths[: comm.rank]), sum(widths)  # this rank's first, and how many in all
    try:
        statistics = kernel(*values, "measure", *classes, None, None, device)
        _lossops.dry_run(kernel, *values, "finish", *classes, statistics, out, device)
        _lossops.numpy(statistics, sent[start:], None)
    except Exception as error:
        comm.exchange(_headers.pack_error(function, error), sent, received)
        raise
    gathered = comm.exchange(NO_ERROR, sent, received)
    if gathered != NO_ERROR * comm.size:
        _headers.unpack(function, gathered)
    return kernel(*values, "finish", *classes, received[:, start:], out, device)


def on_one_rank(
    function: str, arguments: dict[str, Any], out: Array | None, device: str | None
) -> Any:
    return getattr(_lossops, function)(*arguments.values(), "whole", 0, None, None, out, device)
