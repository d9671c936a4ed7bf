"""Prints the worst errors as Markdown."""

from typing import Any

import numpy as np

from ..pointwise.table import VARIANTS
from .cases import HIGHER, PAIRS, Case
from .errors import DTYPES, Worst
from .losses import RESULTS

PYTORCH = "PyTorch"
# By a case's name, then by dtype, then by instruction set or PYTORCH.
Findings = dict[str, dict[Any, dict[str, Worst]]]

LEGEND = """\
A cell gives the worst error in ULP, PyTorch's worst in brackets, and the input that gives ours.
Errors are raw: only the absolute allowance is taken off. † marks ULP of the summed magnitudes of
the terms. Where the bound grows with x, a percentage gives the most that any input uses of it.
"16-bit" is the worst over every float16 and bfloat16 value, in their ULP; rounding takes 0.5."""
LOSS_LEGEND = """\
A cell gives the worst error in ULP of the loss, the gradient and the Hessian. The loss of 16-bit
input is float32, and is measured in float32's ULP."""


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
    text = number(ours.ulps) + ("†" if case.term else "")
    if PYTORCH in found:
        text += f" ({number(found[PYTORCH].ulps)})"
    if ours.ulps:
        text += f" at {shortest(ours.at, dtype)}"
    if case.extra_ulps:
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


def _loss_table(findings: Findings, cancelling: set[str]) -> list[str]:
    def cell(name: str, dtypes: list[Any]) -> str:
        found = [_ours(findings[name][dtype]) for dtype in dtypes]
        text = number(max(worst.ulps for worst in found)) + "†" * (name in cancelling)
        return f"**{text}, over the bound**" if any(worst.share > 1 for worst in found) else text

    lines = []
    for variant in VARIANTS:
        names = [loss_result(variant, result) for result in RESULTS]
        if names[0] in findings:
            groups = DTYPES[:1], DTYPES[1:2], DTYPES[2:]
            cells = [" / ".join(cell(name, dtypes) for name in names) for dtypes in groups]
            lines.append(f"| `{variant}` | {' | '.join(cells)} |")
    header = ["| Loss | float32 | float64 | 16-bit |", "|---|---|---|---|"]
    return ["", LOSS_LEGEND, "", *header, *lines] if lines else []


def markdown(findings: Findings, cancelling: set[str]) -> str:
    first = _table(["float32", "Its gradient", "float64", "Its gradient"], PAIRS, findings)
    higher = _table(["float32", "float64"], [(case,) for case in HIGHER], findings)
    return "\n".join([LEGEND, *first, *higher, *_loss_table(findings, cancelling)])
