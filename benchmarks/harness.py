"""Times one row of the benchmark. docs/performance.md gives the method."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pylossops.reference._common import as_float64

Work = Callable[[], Any]
ROUNDS = 5
ROUND_SECONDS = 0.04
PEER_SETTLE_SECONDS = 0.3  # a peer's threads go on spinning after it returns
CLOSE_ENOUGH = 2  # a peer that is this much slower than another is not timed again


@dataclass
class Contest:
    ours: Work
    peers: dict[str, Work]
    ours_with_out: Work | None = None
    floor: Work | None = None  # only moves the same bytes
    tolerance: float = 1e-4
    compare: bool = True  # False where the peer is only a yardstick
    wait: Work = field(default=lambda: None)  # for work that is queued on a GPU


@dataclass(frozen=True)
class Case:
    name: str
    target: float  # the least ratio to the fastest peer that we aim for
    prepare: Callable[[], Contest]
    isa: str | None = None


def _leaves(result: Any) -> list[Any]:
    return [as_float64(each) for each in (result if isinstance(result, tuple) else (result,))]


def agrees(ours: Any, theirs: Any, tolerance: float) -> bool:
    return all(
        np.max(abs(a - b.reshape(a.shape))) <= tolerance * np.max(abs(a))
        for a, b in zip(_leaves(ours), _leaves(theirs), strict=True)
    )


def seconds_per_call(work: Work, wait: Work) -> float:
    """The median of batches that are each long enough for the clock."""

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        wait()
        return (time.perf_counter() - start) / calls

    batch(1)
    once = batch(1)
    calls = max(1, int(ROUND_SECONDS / 8 / once))
    return statistics.median(batch(calls) for _ in range(7 if once < ROUND_SECONDS else 1))


def measure(contest: Contest) -> dict[str, float]:
    """Median seconds by contender: "ours", "out=", "floor" and the peers."""
    for name, peer in contest.peers.items():
        if contest.compare and not agrees(contest.ours(), peer(), contest.tolerance):
            raise AssertionError(f"{name} does not compute the same result")
    own = {"ours": contest.ours, "out=": contest.ours_with_out, "floor": contest.floor}
    times: dict[str, list[float]] = {}
    peers = contest.peers
    time.sleep(PEER_SETTLE_SECONDS)
    for _ in range(ROUNDS):
        for name, work in {**own, **peers}.items():
            if work is not None:
                times.setdefault(name, []).append(seconds_per_call(work, contest.wait))
            if name in peers:
                time.sleep(PEER_SETTLE_SECONDS)
        best = min(min(times[name]) for name in peers)
        peers = {n: work for n, work in peers.items() if min(times[n]) < CLOSE_ENOUGH * best}
    return {name: statistics.median(each) for name, each in times.items()}


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e6:.3g} µs" if seconds < 0.9995e-3 else f"{seconds * 1e3:.3g} ms"


HEADER = (
    "| Work | pylossops | `out=` | Floor | Fastest peer | Ratio | Target |\n" + "|---" * 7 + "|"
)


def row(case: Case) -> str:
    contest = case.prepare()
    times = measure(contest)
    peer = min(contest.peers, key=lambda name: times[name])
    ratio = times[peer] / times["ours"]
    cells = [
        case.name,
        *(duration(times.get(name)) for name in ("ours", "out=", "floor")),
        f"{peer}, {duration(times[peer])}",
        f"{ratio:.2f}x",
        f"{case.target:g}x" + ("" if ratio >= case.target else ", missed"),
    ]
    return f"| {' | '.join(cells)} |"
