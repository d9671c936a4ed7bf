"""Times a batch of rows of the benchmark. docs/performance.md gives the method."""

import functools
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np

import pylossops
from pylossops import _lossops

Work = Callable[[], Any]
Samples = dict[str, list[float]]  # seconds per call in each round, by contender
OURS, WITH_OUT, FLOORS = "pylossops", "pylossops out=", ("floor", "floor streaming")
ROUNDS = 5
TURN_SECONDS = 0.015
LONG_CALL_SECONDS = 0.03
SETTLE_SECONDS = 0.3  # another library's threads go on spinning after it returns
CLOSE_ENOUGH = 2  # a peer that is this much slower than another is not timed again
COMPARED_IN_FULL, SAMPLE_STEP = 2**20, 61


@dataclass
class Contest:
    ours: Work
    peers: Callable[[], dict[str, Work]]  # a name's first word is its library
    ours_with_out: Work | None = None
    floors: dict[str, Work] = field(default_factory=dict)
    tolerance: float | None = 1e-4  # None where the peer is only a yardstick
    scale: float | None = None  # see `agrees`


@dataclass(frozen=True)
class Case:
    name: str
    target: float  # the least ratio to the fastest peer that we aim for
    prepare: Callable[[], Contest]
    isa: str | None = None
    labels: dict[str, Any] = field(default_factory=dict)  # saved with the times, for reports
    helped: tuple[str, ...] = ()  # peers that are handed work which our call has to do


def numpy_dtype(name: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def sample(result: Any) -> list[Any]:
    """Each array of a result in float64, thinned if it is large."""
    from pylossops.reference._common import as_float64  # not at import: see against.py

    if isinstance(result, tuple):
        return [values for each in result for values in sample(each)]
    flat = result.reshape([-1])
    return [as_float64(flat if flat.shape[0] <= COMPARED_IN_FULL else flat[::SAMPLE_STEP])]


def agrees(ours: list[Any], theirs: list[Any], tolerance: float, scale: float | None) -> bool:
    """Errors are relative to each element or to `scale`, by default the largest element."""
    return all(
        np.all(abs(a - b) <= tolerance * np.maximum(abs(a), scale or np.max(abs(a))))
        for a, b in zip(ours, theirs, strict=True)
    )


def seconds_for(work: Work, calls: int = 1, wait: Work = lambda: None) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    wait()
    return (time.perf_counter() - start) / calls


def seconds_per_call(work: Work, wait: Work = lambda: None) -> float:
    """The median of runs that are each long enough for the clock. `wait` waits for a GPU."""
    cold = seconds_for(work, 1, wait)
    if cold > LONG_CALL_SECONDS:  # cold caches and sleeping threads add little to that
        return cold
    once = seconds_for(work, 1, wait)
    runs = min(5, int(TURN_SECONDS / once))
    if runs < 3:
        return once
    calls = int(TURN_SECONDS / runs / once)
    return statistics.median(seconds_for(work, max(calls, 1), wait) for _ in range(runs))


class _Row:
    """A contest whose peers have compiled and agreed with us."""

    def __init__(self, case: Case, with_peers: bool) -> None:
        self.isa = case.isa or pylossops.info()["isa"]
        contest = case.prepare()
        self.peers = contest.peers() if with_peers else {}
        self.contenders = {OURS: contest.ours, **contest.floors, **self.peers}
        if contest.ours_with_out:
            self.contenders[WITH_OUT] = contest.ours_with_out
        self.samples: Samples = {}
        self.best: dict[str, float] = {}
        _lossops.use_isa(self.isa)
        ours = sample(contest.ours())
        for name, peer in self.peers.items():
            start = time.perf_counter()
            result = peer()
            self.best[name] = time.perf_counter() - start  # a second chance to stay in
            if contest.tolerance is None:
                continue
            if not agrees(ours, sample(result), contest.tolerance, contest.scale):
                raise AssertionError(f"{case.name}: {name} does not compute the same result")

    def time(self, library: str, timer: Callable[[Work], float]) -> None:
        _lossops.use_isa(self.isa)
        for name, work in self.contenders.items():
            if _library(name) == library:
                self.samples.setdefault(name, []).append(timer(work))

    def drop_slow_peers(self) -> None:
        self.best = {name: min(best, *self.samples[name]) for name, best in self.best.items()}
        limit = CLOSE_ENOUGH * min(self.best.values(), default=math.inf)
        for name, best in self.best.items():
            # A thread that loses its core stalls for milliseconds, so a short call gets two rounds.
            if best >= limit and (best > LONG_CALL_SECONDS or len(self.samples[name]) > 1):
                self.contenders.pop(name, None)


def _library(contender: str) -> str:
    return contender.split()[0]


def check(cases: list[Case]) -> None:
    """Compiles the peers and compares their results, without timing them."""
    for case in cases:
        _Row(case, with_peers=True)


def measure(cases: list[Case], with_peers: bool) -> list[Samples]:
    """In each round a library runs all of its rows, so a batch needs few pauses."""
    rows = [_Row(case, with_peers) for case in cases]
    unsettled = with_peers
    for _ in range(ROUNDS):
        timer = functools.cache(seconds_per_call)  # rows may share a floor
        for library in dict.fromkeys(_library(name) for row in rows for name in row.contenders):
            if unsettled:
                time.sleep(SETTLE_SECONDS)
            for row in rows:
                row.time(library, timer)
            unsettled = library not in (OURS, *FLOORS)
        for row in rows:
            row.drop_slow_peers()
    time.sleep(SETTLE_SECONDS if unsettled else 0)
    return [row.samples for row in rows]
