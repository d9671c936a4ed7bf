"""No pointwise loss lacks its row in tools/pointwise/table.py."""

import inspect
import re

import pylossops
from tests.support import ROOT
from tools.pointwise.table import LOSSES

ROWS = sorted(loss.name for loss in LOSSES)


def test_every_loss_of_the_c_table_has_a_row():
    lines = re.findall(r"(?<!// )\bL\(X, (\w+)", (ROOT / "csrc/core/losses.h").read_text())
    # The binary loss chooses between two formulas, so it is among the header's other losses.
    assert sorted([*lines, "binary_cross_entropy_with_logits"]) == ROWS


def test_every_public_pointwise_loss_has_a_row():
    public = [
        name
        for name, value in vars(pylossops).items()
        if inspect.isfunction(value) and "._pointwise." in value.__globals__["__name__"]
        if "reduction" in inspect.signature(value).parameters
    ]
    assert sorted(public) == ROWS
