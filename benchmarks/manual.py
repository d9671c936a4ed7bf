"""Rewrites the tables of docs/performance.md from the results of `python -m benchmarks --json`."""

import argparse
import re
import statistics
from pathlib import Path

from .report import ROW_TITLES, activation_table, cells, header, line
from .results import Result, load
from .rows import FAMILIES

# A table follows a comment that names it, and ends at the next blank line.
_TABLE = re.compile(r"(<!-- table: (.+) -->\n\n)(?:\|.*\n)*")


def by_family(results: list[Result]) -> dict[str, list[Result]]:
    found = {result.name: result for result in results}
    return {
        family: [found[case.name] for cases in batches for case in cases if case.name in found]
        for family, batches in FAMILIES.items()
    }


def summary(families: dict[str, list[Result]]) -> list[str]:
    lines = [header("Family", "Rows", "Typical ratio", "Lowest", "Highest", "Rows lost")]
    for family, results in families.items():
        # The others are measured against a yardstick, and not against the same work.
        ratios = [
            result.ratio
            for result in results
            if result.ratio and not str(result.fastest_peer).startswith(("pylossops", "`numpy."))
        ]
        figures = statistics.geometric_mean(ratios), min(ratios), max(ratios)
        lost = sum(ratio < 1 for ratio in ratios)
        lines.append(line(family, str(len(ratios)), *(f"{x:.2f}x" for x in figures), str(lost)))
    return lines


def tables(results: list[Result]) -> dict[str, list[str]]:
    families = by_family(results)
    found = {"summary": summary(families), "each activation": activation_table(results, False)}
    for family, rows in families.items():
        found[family] = [header(*ROW_TITLES), *(line(*cells(r)) for r in rows if not r.labels)]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.manual", description=__doc__)
    parser.add_argument("file", type=Path, help="the results of one whole run")
    parser.add_argument("page", type=Path)
    options = parser.parse_args()
    new = tables(load(options.file))
    text = _TABLE.sub(lambda old: old[1] + "\n".join(new[old[2]]) + "\n", options.page.read_text())
    options.page.write_text(text)


if __name__ == "__main__":
    main()
