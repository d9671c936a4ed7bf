"""Runs the benchmark, and prints it as Markdown tables."""

import argparse
import gc
import os
import re
from pathlib import Path

import pylossops
from pylossops import _lossops

from . import activations, harness, report, results, sigmoid_loss, softmax_loss

# The rows of a batch are in memory together, and are timed together.
BATCHES = [sigmoid_loss.CASES, softmax_loss.CASES, *activations.BATCHES]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, mode = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("pattern", nargs="?", default="", help="a regular expression that picks rows")
    add("--threads", type=int, metavar="N", help="for every contender")
    add("--json", type=Path, metavar="FILE", help="add or replace these rows' raw times there")
    mode("--no-peers", action="store_true", help="time only pylossops and the floor")
    mode("--check", action="store_true", help="compile and compare the peers, but time nothing")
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


def main() -> None:
    options = parse_options()
    if options.threads is not None:
        limit_threads(options.threads)
    batches = chosen_batches(options.pattern)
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
        for case, seconds in zip(cases, harness.measure(cases, not options.no_peers), strict=True):
            finished.append(results.Result(case.name, setting, case.target, case.labels, seconds))
            print(report.row(finished[-1]), flush=True)
        if options.json:
            results.update(options.json, finished)
    print(*report.activation_summary(finished), sep="\n")


if __name__ == "__main__":
    main()
