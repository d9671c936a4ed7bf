"""Prints each op's worst error as Markdown, and fails if one breaks the bound."""

import argparse
import importlib.util
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np

import pylossops
from pylossops import _lossops

from ..pointwise.table import VARIANTS
from .cases import CASES
from .errors import DTYPES, Truth, Worst
from .exhaustive import DEFAULT_CASES, worst_of_all
from .inputs import BUSY_BITS, FLOAT32_BITS, batches
from .losses import RESULTS, LossTruth, pairs
from .row_formulas import HAS_LONG_DOUBLE
from .rows import LINES
from .tables import PYTORCH, Findings, loss_result, markdown, number, percent, shortest

ISAS = [isa for isa in ("avx512", "avx2", "generic") if _lossops.use_isa(isa) == isa]
THOROUGH = {"density": 13, "samples": 20000}
QUICK = {"density": 8, "samples": 1000}
AIM = 0.5  # of the bound
LOSSES = {str(variant): variant for variant in VARIANTS}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.accuracy", description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default="", help="a regular expression that picks ops")
    add("--isa", action="append", choices=ISAS, help="may be repeated; the default is all")
    add("--quick", action="store_true", help="far fewer inputs")
    add(
        "--density",
        type=int,
        choices=range(FLOAT32_BITS + 1),
        metavar="BITS",
        help=f"sweep 2^BITS float32 values for each exponent and sign; {FLOAT32_BITS} is all",
    )
    add(
        "--samples",
        type=int,
        help="how many random inputs, for float64 and for the ops over rows",
    )
    add(
        "--exhaustive",
        action="store_true",
        help="run only the one-argument activations and their gradients, on every float32",
    )
    add("--no-peers", action="store_true", help="leave out PyTorch")
    parser.set_defaults(**(QUICK if parser.parse_args().quick else THOROUGH))
    options = parser.parse_args()
    options.isa = options.isa or ISAS
    options.names = [name for name in CASES if re.search(options.pattern, name)]
    options.losses = [name for name in LOSSES if re.search(options.pattern, name)]
    options.rows = [name for name in LINES if re.search(options.pattern, name.replace("`", ""))]
    if options.rows and not HAS_LONG_DOUBLE:
        print("Leaving out the ops over rows: long double is only float64 here.", file=sys.stderr)
        options.rows = []
    options.peers = not options.no_peers and importlib.util.find_spec("torch") is not None
    if not (options.names or options.losses or options.rows):
        parser.error(f"no op matches {options.pattern!r}")
    return options


def measure(options: argparse.Namespace, name: str) -> dict[Any, dict[str, Worst]]:
    pylossops.set_num_threads(1)  # the processes already fill the CPUs
    case = CASES[name]
    peer = None
    if options.peers:
        from . import pytorch

        peer = pytorch.compute if pytorch.offers(case) else None
    found: dict[Any, dict[str, Worst]] = {dtype: defaultdict(Worst) for dtype in DTYPES}
    for dtype in DTYPES:
        for x in batches(case, dtype, options.density, options.samples):
            truth, arguments = Truth(case, x), case.arguments(x)
            for isa in options.isa:
                _lossops.use_isa(isa)
                found[dtype][isa] |= truth.judge(getattr(pylossops, case.op)(*arguments))
            if peer and dtype.itemsize > 2:
                found[dtype][PYTORCH] |= truth.judge(peer(case, x))
    return found


def measure_loss(options: argparse.Namespace, name: str) -> Findings:
    pylossops.set_num_threads(1)
    variant, names = LOSSES[name], [loss_result(name, result) for result in RESULTS]
    found: Findings = {each: {dtype: defaultdict(Worst) for dtype in DTYPES} for each in names}
    for dtype in DTYPES:
        for x, t in pairs(variant.loss, dtype, options.density, options.samples):
            truth = LossTruth(variant, x, t)
            for isa in options.isa:
                _lossops.use_isa(isa)
                for each, worst in zip(names, truth.judge(pylossops), strict=True):
                    found[each][dtype][isa] |= worst
    return found


def measure_rows(options: argparse.Namespace, name: str) -> dict[tuple[Any, str], Any]:
    pylossops.set_num_threads(1)
    found: dict[tuple[Any, str], Any] = defaultdict(float)
    for dtype in DTYPES[:2]:
        for trial in LINES[name](dtype, options.samples):
            for isa in options.isa:
                _lossops.use_isa(isa)
                found[dtype, isa] = np.maximum(found[dtype, isa], trial.shares(pylossops))
            if options.peers and trial.op == "ctc_loss" and dtype == np.float32:
                from . import pytorch

                theirs = trial.judge(pytorch.ctc_loss(*trial.arguments))
                found[dtype, PYTORCH] = np.maximum(found[dtype, PYTORCH], theirs)
    return found


def beyond(share: float, name: str, found: dict[Any, dict[str, Worst]]) -> Iterator[str]:
    for dtype, by_contender in found.items():
        for contender, worst in by_contender.items():
            if contender != PYTORCH and worst.share > share:
                yield (
                    f"{name}, {contender}, {dtype}: {100 * worst.share:.4g}% of the bound at"
                    f" {shortest(worst.share_at, dtype)}; worst raw error {number(worst.ulps)} ULP"
                    f" at {shortest(worst.at, dtype)}"
                )


def measure_all_inputs(isa: str, name: str) -> Worst:
    pylossops.set_num_threads(1)
    _lossops.use_isa(isa)
    return worst_of_all(CASES[name])


def prove(options: argparse.Namespace) -> str | None:
    names = [case.name for case in DEFAULT_CASES if case.name in options.names]
    if not names:
        return f"no one-argument activation matches {options.pattern!r}"
    broken = []
    with ProcessPoolExecutor(pylossops.get_num_threads(), get_context("fork")) as pool:
        for isa in options.isa:
            found = pool.map(partial(measure_all_inputs, isa), names)
            for name, worst in zip(names, found, strict=True):
                text = f"{worst.share:.0%} of the bound at {shortest(worst.share_at, np.float32)}"
                print(f"{name}, {isa}: {text if worst.share else 'under 7 ULP'}", flush=True)
                broken += [f"{name} ({isa})"] * (worst.share > 1)
    return f"These break the bound: {', '.join(broken)}" if broken else None


def main() -> str | None:
    options = parse_options()
    if options.exhaustive:
        return prove(options)
    findings: Findings = {}
    with ProcessPoolExecutor(pylossops.get_num_threads(), get_context("fork")) as pool:
        results = pool.map(partial(measure, options), options.names)
        findings.update(zip(options.names, results, strict=True))
        for of_loss in pool.map(partial(measure_loss, options), options.losses):
            findings |= of_loss
        of_rows = pool.map(partial(measure_rows, options), options.rows)
        shares = dict(zip(options.rows, of_rows, strict=True))
    for name, found in findings.items():
        for note in beyond(AIM, name, found):
            print(note, file=sys.stderr)
    busy = min(options.density + BUSY_BITS, FLOAT32_BITS)
    print(
        f"The worst of {', '.join(options.isa)}. float32: 2^{options.density} values for each"
        f" exponent and sign, and 2^{busy} near 1. float64: {options.samples} samples."
    )
    print(markdown(findings, shares))
    broken = [name for name, found in findings.items() if any(beyond(1, name, found))]
    broken += [
        f"{name} ({contender}, {dtype}: {percent(each.max())})"
        for name, found in shares.items()
        for (dtype, contender), each in found.items()
        if contender != PYTORCH and each.max() > 1
    ]
    return f"These break the bound: {', '.join(broken)}" if broken else None


if __name__ == "__main__":
    sys.exit(main())
