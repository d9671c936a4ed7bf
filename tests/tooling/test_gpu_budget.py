"""That `make gpu-budget` can fail: on a slow kernel, and on each of its other limits."""

import dataclasses
import importlib.metadata
import shutil

import pytest

import setup
from benchmarks.gpu_rows import ROWS
from tests.support import ROOT
from tools.gpu_budget.budgets import OWN_BUDGETS, excesses
from tools.gpu_budget.measure import Estimate, estimate
from tools.gpu_budget.sass import kernels_in

STORE = "*(Bits *)address_of(plan.y, at) = best;"
# Right, but with a loop that the compiler cannot remove.
SLOW_STORE = f"""
    for (int i = 0; i < 60 * rows.stride; i++)
        asm volatile("shf.l.wrap.b32 %0, %0, %0, 8;" : "+r"(planted));
    best ^= (Bits)(planted - threadIdx.x);
    {STORE}"""
WITHIN = Estimate(3, 0, "", 128, 32, 9, 1, 1, 1, 128)


def row_named(name):
    return next(row for row in ROWS if name in row.name)


def pooling_kernels(tmp_path, store):
    nvcc = shutil.which("nvcc")
    if not nvcc or not list(importlib.metadata.distributions(name="nvidia-cuda-nvdisasm")):
        pytest.skip("needs nvcc and the gpu-budget extra")
    source, cubin = tmp_path / "pooling.cu", tmp_path / "pooling.cubin"
    text = (ROOT / "csrc/cuda/kernels/pooling.cu").read_text()
    assert text.count(STORE) == 1
    source.write_text(text.replace(STORE, store))
    flags = [f"-I{ROOT / 'csrc'}", "-DREAL_BITS=32", "-arch=sm_90", "-cubin"]
    setup.run([nvcc, *setup.NVCC_FLAGS, *flags, str(source), "-o", str(cubin)])
    return {"pooling.cuda_32": kernels_in(cubin)}


def test_a_slow_kernel_is_over_budget(tmp_path):
    row = row_named("Max pooling,")
    slow = "uint32_t planted = threadIdx.x;" + SLOW_STORE
    usual, planted = (estimate(row, pooling_kernels(tmp_path, store)) for store in (STORE, slow))
    assert not list(excesses(row, usual))
    assert ["instructions a byte" in each for each in excesses(row, planted)] == [True]


def test_wrong_machine_code_is_not_counted(tmp_path):
    with pytest.raises(AssertionError, match="does not give the CPU's results"):
        estimate(row_named("Max pooling,"), pooling_kernels(tmp_path, f"best ^= 1 << 20; {STORE}"))


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("`relu`", {"per_byte": 9.7}, "instructions a byte"),
        ("65536 x 10", {"per_byte": 15.1}, "instructions a byte"),
        ("`relu`", {"widest": 0.5}, "16 at a time"),
        ("gradient, 2048 x 50257, float32", {"passes": 2}, "passes"),
        ("gradient, 2048 x 262144", {"passes": 3}, "passes"),
        ("65536 x 10", {"coalescing": 0.2}, "sectors"),
        ("4 x 262144", {"busy_blocks": 64}, "blocks have work"),
        ("Sigmoid mean loss and gradient", {"launches": 4}, "launches"),
        ("Sigmoid mean loss and gradient", {"waits": 1}, "waits"),
    ],
)
def test_each_limit(name, change, complaint):
    row = row_named(name)
    assert not list(excesses(row, WITHIN))
    (found,) = excesses(row, dataclasses.replace(WITHIN, **change))
    assert complaint in found


def test_own_budgets_name_rows():
    assert set(OWN_BUDGETS) <= {row.name for row in ROWS}
