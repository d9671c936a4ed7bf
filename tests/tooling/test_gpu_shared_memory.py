"""That the check of shared memory reads the sizes that ptxas reports, and can fail."""

import re
import shutil
import subprocess

import pytest

from tests.support import ROOT
from tools.check_shared_memory import excesses, static_bytes, usual_dynamic_bytes
from tools.cuda_emulator.symbols import listed_static_shared

SOURCE = """
template <bool IS_DYNAMIC> __global__ void swap(int *values) {
    __shared__ int fixed[1000];
    extern __shared__ int more[];
    fixed[threadIdx.x] = values[0];
    if (IS_DYNAMIC)
        more[threadIdx.x] = values[1];
    __syncthreads();
    values[0] = fixed[values[2]] + (IS_DYNAMIC ? more[values[2]] : 0);
}
template __global__ void swap<true>(int *);
template __global__ void swap<false>(int *);
"""


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_sizes_are_those_of_ptxas(tmp_path):
    (tmp_path / "swap.cu").write_text(SOURCE)
    command = ["nvcc", "-arch=sm_90", "-cubin", "--keep", "-Xptxas=-v", "swap.cu"]
    done = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)
    assert re.findall(r"(\d+) bytes smem", done.stdout + done.stderr) == ["4000", "4000"]
    ptx = (tmp_path / "swap.ptx").read_text()
    assert static_bytes(ptx, tmp_path / "swap.cubin") == {"swap<true>": 4000}


def test_the_limit(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert not excesses(listed_static_shared(), usual_dynamic_bytes())
    assert excesses({"fits": 8192, "over": 8208}, 40960) == [
        "over: 8208 static and 40960 dynamic bytes are over 49152"
    ]
