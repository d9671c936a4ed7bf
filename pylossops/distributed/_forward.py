"""A forward call across ranks, in two collectives.

The first tells each rank where its classes start, and that the ranks agree on how much they will
send. The second carries the row statistics. A rank that fails before either still takes part in
it, with its error as the notice, so that all ranks raise at the same point and stay in step.
"""

from typing import Any, NoReturn

from . import _lossops, _notices
from ._agreement import Shard, describe, require_agreement
from ._engines import Engine
from ._notices import ALL_IS_WELL, NOTICE_BYTES, Notice
from ._types import Array

_NOTICE_VALUES = {"float32": NOTICE_BYTES // 4, "float64": NOTICE_BYTES // 8}


def _exchange_headers(engine: Engine, notice: bytes) -> bytes:
    return engine.exchange(notice, *engine.allocate("uint8", NOTICE_BYTES, False))


def refuse(function: str, engine: Engine, error: Exception) -> NoReturn:
    """Raises `error`, and makes the other ranks raise in their first collective."""
    _exchange_headers(engine, _notices.report(function, error))
    raise error


def _check_and_describe(
    function: str, ring_id: int | None, arguments: dict[str, Any], device: str | None
) -> Shard:
    # The class count is not known yet, so one that any shard fits stands in for it, and the class
    # weights wait for the next check.
    unweighted = {**arguments, "weight": None} if "weight" in arguments else arguments
    step = ("measure", 0, 2**63 - 1, None, None, device)
    _lossops.rehearse(getattr(_lossops, function), *unweighted.values(), *step)
    return describe(function, ring_id, arguments, device)


def _require_equal_widths(function: str, headers: list[Notice]) -> None:
    for rank, header in enumerate(headers):
        if header.width != headers[0].width:
            raise ValueError(
                f"{function}(): logits has {headers[0].width} classes on rank 0 and {header.width}"
                f" on rank {rank}, expected shards of equal width; distributed.cross_entropy takes"
                " any widths"
            )


def across_ranks(
    function: str,
    engine: Engine,
    ring_id: int | None,
    arguments: dict[str, Any],
    out: Array | None,
    device: str | None,
) -> Any:
    """`arguments` are the kernel's, in its order. A call on a ring needs equal widths."""
    try:
        shard = _check_and_describe(function, ring_id, arguments, device)
        # Now, because a rank that could not allocate these could not join the second collective.
        start = _NOTICE_VALUES[shard.compute_type]
        sent, received = engine.allocate(shard.compute_type, start + shard.statistics, shard.on_gpu)
    except Exception as error:
        refuse(function, engine, error)
    header = _notices.announce(shard.width, shard.text())
    headers = _notices.read(function, _exchange_headers(engine, header))
    require_agreement(function, shard, headers)
    if ring_id is not None:
        _require_equal_widths(function, headers)

    kernel, values = getattr(_lossops, function), arguments.values()
    widths = [each.width for each in headers]
    place = sum(widths[: engine.rank]), sum(widths)
    try:
        statistics = kernel(*values, "measure", *place, None, None, device)
        _lossops.rehearse(kernel, *values, "finish", *place, statistics, out, device)
        _lossops.numpy(statistics, sent[start:], None)
    except Exception as error:
        engine.exchange(_notices.report(function, error), sent, received)
        raise
    notices = engine.exchange(ALL_IS_WELL, sent, received)
    if notices != ALL_IS_WELL * engine.size:
        _notices.read(function, notices)
    return kernel(*values, "finish", *place, received[:, start:], out, device)


def alone(function: str, arguments: dict[str, Any], out: Array | None, device: str | None) -> Any:
    return getattr(_lossops, function)(*arguments.values(), "whole", 0, None, None, out, device)
