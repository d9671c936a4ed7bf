"""Prints the worst errors as Markdown."""

from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from ..pointwise.table import VARIANTS
from .cases import HIGHER, PAIRS, Case
from .errors import DTYPES, Worst
from .losses import RESULTS

PYTORCH = "PyTorch"
# By a case's name, then by dtype, then by instruction set or PYTORCH.
Findings = dict[str, dict[Any, dict[str, Worst]]]
# For the ops over rows: by a line's name, then by dtype and by instruction set or PYTORCH, the
# largest share of the bound that each result uses.
Shares = dict[str, dict[tuple[Any, str], Any]]

LEGEND = """\
A cell gives the worst error in ULP, PyTorch's worst in brackets, and the input that gives ours.
Errors are raw: only the absolute allowance is taken off. † marks ULP of the summed magnitudes of
the terms. Where the bound grows with x, a percentage gives the most that any input uses of it.
"16-bit" is the worst over every float16 and bfloat16 value, in their ULP; rounding takes 0.5."""
LOSS_LEGEND = """\
A cell gives the worst error in ULP of the loss, the gradient and the Hessian. The loss of 16-bit
input is float32, and is measured in float32's ULP."""
SHARES_LEGEND = """\
A cell gives the worst error as a share of the bound. For a loss, it gives the loss, the gradient
and any Hessian. `linear_cross_entropy` has three gradients: hidden, weight and bias.
`token_log_probs` gives the log-probability and the entropy."""


def number(ulps: float) -> str:
    return f"{ulps:.1f}" if 0 < ulps < 99.95 else f"{ulps:.3g}" if ulps < 999 else f"{ulps:.0e}"


def shortest(value: float, dtype: Any) -> str:
    """The fewest digits that give the same float."""
    return str(np.float64(value) if dtype == np.float64 else np.float32(value))


def _ours(by_contender: dict[str, Worst]) -> Worst:
    worst = Worst()
    for contender, found in by_contender.items():
        if contender != PYTORCH:
            worst |= found
    return worst


def _cell(case: Case, dtype: Any, findings: Findings) -> str:
    if case.name not in findings:
        return ""
    found = findings[case.name][dtype]
    ours = _ours(found)
    text = number(ours.ulps) + "†" * ours.cancels
    if PYTORCH in found:
        text += f" ({number(found[PYTORCH].ulps)})"
    if ours.ulps:
        text += f" at {shortest(ours.at, dtype)}"
    if ours.varies:
        text += f"; {ours.share:.0%}"
    return f"**{text}, over the bound**" if ours.share > 1 else text


def _line(cases: tuple[Case, ...], findings: Findings) -> list[str]:
    measured = [findings[case.name] for case in cases if case.name in findings]
    if not measured:
        return []
    narrow = max(_ours(found[dtype]).ulps for found in measured for dtype in DTYPES[2:])
    cells = [_cell(case, dtype, findings) for dtype in DTYPES[:2] for case in cases]
    return [f"| `{cases[0].name}` | {' | '.join(cells)} | {narrow:.2f} |"]


def _table(columns: list[str], groups: list[Any], findings: Findings) -> list[str]:
    lines = [line for cases in groups for line in _line(cases, findings)]
    header = [f"| Op | {' | '.join(columns)} | 16-bit |", "|---" * (len(columns) + 2) + "|"]
    return ["", *header, *lines] if lines else []


def loss_result(variant: object, result: str) -> str:
    """The name under which the findings have one of a loss's results."""
    return f"{variant}, {result}"


def _loss_table(findings: Findings) -> list[str]:
    def cell(name: str, dtypes: list[Any]) -> str:
        worst = reduce(or_, (_ours(findings[name][dtype]) for dtype in dtypes))
        text = number(worst.ulps) + "†" * worst.cancels
        return f"**{text}, over the bound**" if worst.share > 1 else text

    lines = []
    for variant in VARIANTS:
        names = [loss_result(variant, result) for result in RESULTS]
        if names[0] in findings:
            groups = DTYPES[:1], DTYPES[1:2], DTYPES[2:]
            cells = [" / ".join(cell(name, dtypes) for name in names) for dtypes in groups]
            lines.append(f"| `{variant}` | {' | '.join(cells)} |")
    header = ["| Loss | float32 | float64 | 16-bit |", "|---|---|---|---|"]
    return ["", LOSS_LEGEND, "", *header, *lines] if lines else []


def percent(share: float) -> str:
    if share >= 10:
        return f"{float(f'{share:.2g}'):,.0f} times"
    return f"{share:.0%}" if share >= 0.01 else f"{share:.1%}" if share >= 0.001 else "<0.1%"


def _shares_table(shares: Shares, with_pytorch: bool) -> list[str]:
    def cell(found: dict[tuple[Any, str], Any], dtype: Any, is_ours: bool) -> str:
        each = [v for (of, by), v in found.items() if of == dtype and (by != PYTORCH) == is_ours]
        worst = np.max(each, 0)
        text = " / ".join(map(percent, worst))
        return f"**{text}, over the bound**" if is_ours and worst.max() > 1 else text

    columns = {str(dtype): (dtype, True) for dtype in DTYPES[:2]}
    if with_pytorch:
        columns[f"{PYTORCH}, float32"] = DTYPES[0], False
    lines = [
        f"| {name} | {' | '.join(cell(found, *column) for column in columns.values())} |"
        for name, found in shares.items()
        if ((DTYPES[0], PYTORCH) in found) == with_pytorch
    ]
    header = [f"| Op | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
    return ["", *header, *lines] if lines else []


def markdown(findings: Findings, shares: Shares) -> str:
    first = _table(["float32", "Its gradient", "float64", "Its gradient"], PAIRS, findings)
    higher = _table(["float32", "float64"], [(case,) for case in HIGHER], findings)
    lines = ["", LEGEND, *first, *higher] if first or higher else []
    lines += _loss_table(findings)
    if shares:
        lines += ["", SHARES_LEGEND, *_shares_table(shares, False), *_shares_table(shares, True)]
    return "\n".join(lines)
