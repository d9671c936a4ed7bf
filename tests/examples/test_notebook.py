"""Runs the tour in a real Jupyter kernel, and reads what its reader would see."""

import re

import pytest

from tests.support import ROOT, inf, peer, require

nbformat = peer("nbformat")


def read_tour():
    return nbformat.read(ROOT / "docs/examples/tour.ipynb", as_version=4)


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def test_the_tour_is_stored_as_one_run_left_it():
    tour = read_tour()
    nbformat.validate(tour)
    counts = [cell.execution_count for cell in tour.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    check_outputs(outputs_of(tour))


def test_the_tour_runs(tmp_path, monkeypatch):
    require("nbclient", "ipykernel", "matplotlib", "tqdm")
    from jupyter_client import AsyncKernelManager
    from jupyter_client.kernelspec import KernelSpecManager
    from nbclient import NotebookClient

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    # With no folders to search, the kernel is this Python and not one that the user has installed.
    specs = KernelSpecManager(kernel_dirs=[])
    kernel = AsyncKernelManager(kernel_spec_manager=specs)
    client = NotebookClient(read_tour(), km=kernel, timeout=120)
    check_outputs(outputs_of(client.execute(cwd=ROOT, cleanup_kc=True)))


def check_outputs(outputs):
    text, progress = (
        "".join(output.text for output in outputs if output.get("name") == stream)
        for stream in ("stdout", "stderr")
    )

    def numbers(title):
        line = re.search(rf"^{title}(.*)", text, re.M)[1]
        return [float(word) for word in re.sub(r"[][%]", " ", line).split()]

    assert sum("image/png" in output.get("data", {}) for output in outputs) == 6
    assert "Warning" not in progress
    assert numbers("with padding:") == pytest.approx([*numbers("two items:"), 0])
    assert "training: 100%" in progress
    assert numbers("held-out accuracy:")[0] >= 95
    assert numbers("error after boosting:")[0] < numbers("error before boosting:")[0] / 5
    assert re.findall(r"spells (\w*)", text)[-1] == "hello"
    assert numbers("SSIM loss after:")[0] < numbers("SSIM loss before:")[0] / 10
    assert numbers("frames of each letter:") == sorted(numbers("frames of each letter:"))
    assert numbers("best tag of each word:") == [0, 2, 2]
    assert numbers("best path:") == [1, 2, 2]
    assert numbers("textbook  ")[::4] == [inf, 0]
    assert max(numbers("pylossops error, ULP")) <= 8
