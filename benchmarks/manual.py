"""Rewrites the table of docs/performance.md from the results of `python -m benchmarks --json`."""

import argparse
import re
from pathlib import Path

from .harness import OURS
from .headlines import Headline, headlines_of
from .report import duration, header, line
from .results import load

_TABLE = re.compile(r"(?<=<!-- headline rows -->\n\n)(?:\|.*\n)*")


def row(headline: Headline) -> str:
    ours, theirs = "", headline.peer
    if result := headline.result:
        ours = duration(result.median(OURS))
        theirs += f", {duration(result.median(headline.peer))}"
    return line(
        headline.title, headline.size.replace(" x ", "x"), ours, theirs, headline.ratio_text
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.manual", description=__doc__)
    parser.add_argument("file", type=Path, help="the results of one whole run")
    parser.add_argument("page", type=Path)
    options = parser.parse_args()
    titles = header("Work", "Size", "pylossops", "Fastest peer", "Ratio")
    table = "\n".join([titles, *map(row, headlines_of(load(options.file))), ""])
    text, tables = _TABLE.subn(table, options.page.read_text("utf-8"))
    if tables != 1:
        parser.error(f"{options.page} has {tables} tables of headline rows, expected 1")
    options.page.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
