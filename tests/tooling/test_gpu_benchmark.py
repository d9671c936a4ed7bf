"""That one bad row of the GPU benchmark fails the command, and leaves the other rows."""

import dataclasses
import functools
import sys

import pytest

import pylossops
from benchmarks.gpu_rows import ROWS
from tests.support import peer

RELU = next(row for row in ROWS if "`relu`" in row.name)


@pytest.fixture
def gpu(monkeypatch):
    peer("torch")
    module = peer("benchmarks.gpu")
    functions = {"wrong": pylossops.silu, "raises": pylossops.mse_loss, "right": RELU.ours}
    rows = [
        dataclasses.replace(RELU, name=name, ours=functools.partial(ours), is_headline=False)
        for name, ours in functions.items()
    ]
    monkeypatch.setattr(module, "ROWS", rows)
    monkeypatch.setattr(module, "CTC_ROWS", [])
    monkeypatch.setattr(sys, "argv", ["gpu", "--rehearse"])
    return module


def test_a_disagreement_or_an_exception_leaves_the_later_rows(gpu, capsys):
    assert gpu.main() == "These rows failed:\nwrong\nraises"
    printed = capsys.readouterr()
    assert "| right | rehearsed" in printed.out
    assert "PyTorch does not compute the same result" in printed.err
    assert "TypeError" in printed.err


def test_a_new_process_goes_on_after_a_kernels_fault(gpu, monkeypatch, capsys):
    def run_here(command, check):
        sys.argv.append(command[-1])
        gpu.main()

    monkeypatch.setattr(gpu, "has_lost_the_gpu", lambda: True)
    monkeypatch.setattr(gpu.subprocess, "run", run_here)
    assert gpu.main() == "These rows failed:\nwrong"
    assert sys.argv[2:] == ["--skip=1", "--skip=2"]
    assert capsys.readouterr().out.count("| right | rehearsed") == 1
