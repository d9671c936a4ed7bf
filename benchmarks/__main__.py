"""Prints the benchmark as a Markdown table: python -m benchmarks [regular expression]."""

import argparse
import re

import pylossops
from pylossops import _lossops

from . import sigmoid_loss, softmax_loss
from .harness import HEADER, row

CASES = [*sigmoid_loss.CASES, *softmax_loss.CASES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the rows that match")
    pattern = parser.parse_args().pattern
    print("pylossops {version}, {isa}, {threads} threads\n".format(**pylossops.info()))
    print(HEADER)
    for case in CASES:
        isa = case.isa or pylossops.info()["isa"]
        if re.search(pattern, case.name) and _lossops.use_isa(isa) == isa:
            print(row(case), flush=True)


if __name__ == "__main__":
    main()
