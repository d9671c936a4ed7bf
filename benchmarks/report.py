"""Prints the results that `python -m benchmarks --json FILE` saved, as Markdown tables."""

import argparse
import itertools
import statistics
from collections.abc import Iterable
from pathlib import Path

from .activation_table import ACTIVATIONS
from .activations import DTYPES, MEAN_TARGETS, POWERS
from .harness import FLOORS, OURS, WITH_OUT
from .results import Result, load
from .rows import FAMILIES

# Whether it is the gradient, the dtype and the size.
COLUMNS = list(itertools.product((False, True), DTYPES, POWERS))
# How the names begin of the peers that do other work than ours.
YARDSTICKS = (OURS, "`numpy.add`")


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def header(*titles: str) -> str:
    return f"{line(*titles)}\n{'|---' * len(titles)}|"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e6:.3g} µs" if seconds < 0.9995e-3 else f"{seconds * 1e3:.3g} ms"


ROW_HEADER = header("Work", "pylossops", "`out=`", "Floor", "Fastest peer", "Ratio", "Target")


def _like_for_like(result: Result) -> str:
    return f" ({result.like_for_like:.2f})" if result.like_for_like else ""


def row(result: Result) -> str:
    own = map(duration, (result.median(OURS), result.median(WITH_OUT), result.median(*FLOORS)))
    peer, ratio = result.fastest_peer, result.ratio
    if peer is None or ratio is None:
        return line(result.name, *own, "", "", "")
    theirs = f"{peer}, {duration(result.median(peer))}"
    target = f"{result.target:g}x" + ", missed" * (ratio < result.target)
    return line(result.name, *own, theirs, f"{ratio:.2f}x" + _like_for_like(result), target)


def _ratio(ratio: float, target: float) -> str:
    return f"{ratio:.2f}" if ratio >= target else f"**{ratio:.2f}**"


def _mean(ratios: list[float], target: float) -> str:
    if not ratios:
        return ""
    partly = f" ({len(ratios)} of {len(ACTIVATIONS)})" if len(ratios) < len(ACTIVATIONS) else ""
    return _ratio(statistics.geometric_mean(ratios), target) + partly


def activation_table(results: Iterable[Result]) -> list[str]:
    """A line for each activation, and the geometric means. A miss is bold."""
    table: dict[str, list[str]] = {}
    ratios: list[list[float]] = [[] for _ in COLUMNS]
    for result in results:
        labels = result.labels
        if "activation" in labels and result.ratio:
            power = labels["elements"].bit_length() - 1
            column = COLUMNS.index((labels["gradient"], labels["dtype"], power))
            own = table.setdefault(labels["activation"], [""] * len(COLUMNS))
            own[column] = _ratio(result.ratio, result.target)
            own[column] += _like_for_like(result)
            ratios[column].append(result.ratio)
    if not table:
        return []
    titles = [f"{'Gradient, ' * grad}{dtype}, 2^{power}" for grad, dtype, power in COLUMNS]
    targets = [MEAN_TARGETS[is_gradient] for is_gradient, _, _ in COLUMNS]
    return [
        header("Activation", *titles),
        *(line(f"`{a.name}`", *table[a.name]) for a in ACTIVATIONS if a.name in table),
        line("Geometric mean", *map(_mean, ratios, targets)),
        line("Its target", *(f"{target:g}" for target in targets)),
    ]


def family_table(results: list[Result]) -> list[str]:
    """Without the rows whose other side is only a yardstick."""
    lines = []
    found = {r.name: r.ratio for r in results if not str(r.fastest_peer).startswith(YARDSTICKS)}
    for family, batches in FAMILIES.items():
        if ratios := [x for cases in batches for case in cases if (x := found.get(case.name))]:
            figures = statistics.geometric_mean(ratios), min(ratios), max(ratios)
            counts = map(str, [len(ratios), sum(ratio < 1 for ratio in ratios)])
            lines.append(line(family, *counts, *(f"{x:.2f}x" for x in figures)))
    titles = header("Family", "Rows", "Rows lost", "Geometric mean", "Lowest", "Highest")
    return [titles, *lines] if lines else []


def summary(results: list[Result]) -> list[str]:
    """Nothing if no peer ran."""
    lines = []
    if table := activation_table(results):
        lines += [
            "",
            "The fastest peer's time over ours. Bold figures miss their target.",
            "",
            *table,
        ]
    if table := family_table(results):
        lines += ["", *table]
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--full", action="store_true", help="give the activations' times too")
    options = parser.parse_args()
    saved = load(options.file)
    for setting in dict.fromkeys(result.setting for result in saved):
        results = [result for result in saved if result.setting == setting]
        rows = [row(r) for r in results if options.full or not (r.labels and r.ratio)]
        table = ["", ROW_HEADER, *rows] if rows else []
        print(setting, *table, *summary(results), "", sep="\n")


if __name__ == "__main__":
    main()
