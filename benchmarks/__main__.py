"""Runs the benchmark, and prints it as Markdown tables."""

import argparse
import contextlib
import gc
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import pylossops
from pylossops import _lossops

from . import against, harness, report, results
from .rows import BATCHES

BUSY_CORES = 0.15


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, mode = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("pattern", nargs="?", default="", help="a regular expression that picks rows")
    add("--threads", type=int, metavar="N", help="for every contender")
    add("--json", type=Path, metavar="FILE", help="add or replace these rows' raw times there")
    mode("--no-peers", action="store_true", help="time only pylossops and the floor")
    mode("--check", action="store_true", help="compile and compare the peers, but time nothing")
    mode("--against", metavar="COMMIT", help="print the gain over that commit, on one thread")
    options = parser.parse_args()
    if not any(re.search(options.pattern, case.name) for cases in BATCHES for case in cases):
        parser.error(f"no row matches {options.pattern!r}")
    return options


def limit_threads(threads: int) -> None:
    pylossops.set_num_threads(threads)
    if hasattr(os, "sched_setaffinity"):  # JAX has no setting, and takes every CPU that it may
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])


def chosen_batches(pattern: str) -> list[list[harness.Case]]:
    def is_chosen(case: harness.Case) -> bool:
        runs_here = case.isa is None or _lossops.use_isa(case.isa) == case.isa
        return runs_here and re.search(pattern, case.name) is not None

    return [chosen for cases in BATCHES if (chosen := list(filter(is_chosen, cases)))]


def others_cpu_seconds() -> float:
    """What other processes have used, where Linux tells."""
    stat = Path("/proc/stat")
    if not stat.exists():
        return 0
    user, nice, system = map(int, stat.read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


@contextlib.contextmanager
def warning_if_busy() -> Iterator[None]:
    """OpenMP suffers far more from a shared core than our pool does, which flatters us."""
    start, before = time.monotonic(), others_cpu_seconds()
    yield
    cores = (others_cpu_seconds() - before) / max(time.monotonic() - start, 1)
    if cores > BUSY_CORES:
        print(f"Other processes took {cores:.1f} cores during the next rows.", file=sys.stderr)


def main() -> None:
    options = parse_options()
    if options.threads is not None:
        limit_threads(options.threads)
    batches = chosen_batches(options.pattern)
    if options.against:
        against.compare(options.against, [case.name for cases in batches for case in cases])
        return
    if options.check:
        for cases in batches:
            harness.check(cases)
        print(f"The peers agree with pylossops in {sum(map(len, batches))} rows.")
        return
    setting = "pylossops {version}, {isa}, {threads} threads".format(**pylossops.info())
    print(f"{setting}\n\n{report.ROW_HEADER}", flush=True)
    finished: list[results.Result] = []
    for cases in batches:
        gc.collect()  # the last batch's arrays
        with warning_if_busy():
            samples = harness.measure(cases, with_peers=not options.no_peers)
        for case, seconds in zip(cases, samples, strict=True):
            finished.append(
                results.Result(case.name, setting, case.target, case.labels, seconds, case.helped)
            )
            print(report.row(finished[-1]), flush=True)
        if options.json:
            results.update(options.json, finished)
    print(*report.summary(finished), sep="\n")


if __name__ == "__main__":
    main()
