"""The interpreter of `make gpu-budget`, on listings of a few instructions."""

import struct

import numpy as np
import pytest

from tools.cuda_emulator.launches import Launch
from tools.gpu_budget.interpreter import Grid
from tools.gpu_budget.sass import INSTRUCTION_BYTES, Kernel
from tools.gpu_budget.traffic import Traffic

LANES = np.arange(32)


def run_warp(text, immediate=0):
    """The registers at the end, and the instructions issued. Each has `immediate` in its bytes."""
    lines = [line.strip() for line in text.strip().splitlines()]
    listing = "\n".join(line if line.endswith(":") else f"  /*0000*/  {line} ;" for line in lines)
    encoding = struct.pack("<4xI", immediate).ljust(INSTRUCTION_BYTES, b"\0") * len(lines)
    launch = Launch("", "kernel", 1, len(LANES), 0, b"")
    grid = Grid(Kernel(8, 0, listing, encoding, b""), launch, Traffic([], launch.threads))
    issued = grid.run()
    return grid.registers.words, issued // len(LANES)


def test_both_arms_of_a_branch_use_one_barrier_register():
    """Each arm leaves for a later address, so that both have set B1 before either waits for it."""
    registers, issued = run_warp("""
        S2R R0, SR_TID.X
        ISETP.GE.AND P0, PT, R0, 0x10, PT
        ISETP.GE.AND P1, PT, R0, 0x8, PT
        BSSY B0, `(.end)
        @P0 BRA `(.second)
        BSSY B1, `(.first_joined)
        @P1 BRA `(.first_apart)
        .first_joins:
        BSYNC B1
        .first_joined:
        IADD3 R1, R1, 0x1, RZ
        BRA `(.all_join)
        .second:
        BSSY B1, `(.second_joined)
        BSYNC B1
        .second_joined:
        IADD3 R1, R1, 0x2, RZ
        .all_join:
        BSYNC B0
        .end:
        EXIT
        .first_apart:
        MOV R1, 0x4
        BRA `(.first_joins)
    """)
    assert registers["R1"].tolist() == [1] * 8 + [5] * 8 + [2] * 16
    assert issued == 17  # each once, as the first arm's threads did wait for each other


@pytest.mark.parametrize(
    ("printed", "value"),
    [("+QNAN", np.inf), ("-QNAN", -np.inf), ("+QNAN", np.finfo("f8").max), ("+QNAN", np.nan)],
)
def test_fsel_selects_the_high_word_of_a_double(printed, value):
    high = int(np.float64(value).view("u8")) >> 32
    text = f"""
        S2R R0, SR_TID.X
        ISETP.GE.AND P0, PT, R0, 0x10, PT
        FSEL R1, R0, {printed} , P0
        EXIT
    """
    assert run_warp(text, high)[0]["R1"].tolist() == np.where(LANES < 16, high, LANES).tolist()
