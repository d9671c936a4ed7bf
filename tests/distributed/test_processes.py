"""The class-parallel ops in separate processes, over real MPI and Gloo.

Each team is started once and goes through all of its scenarios, which are in ranks/.
"""

import re
import sys

import numpy as np
import pytest

import pylossops
from tests.backends import GPUS
from tests.distributed.ranks.processes import Run, mpiexec, run_together, scenarios_for
from tests.support import require, size
from tools import cuda_emulator

LIBRARIES = {"mpi": "mpi4py", "gloo": "torch"}
TEAMS = [(library, ranks) for library in LIBRARIES for ranks in size((2, 3), (1, 2, 3, 4))]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def start(library, *team):
        require(LIBRARIES[library])
        return Run(tmp_path_factory.mktemp(library), library, *team)

    return start


@pytest.mark.parametrize(("library", "ranks"), TEAMS)
def test_every_scenario_and_a_quiet_end(run, library, ranks):
    finished = run(library, ranks)
    failures = {name: finished.failure(name) for name in scenarios_for(library, ranks)}
    if any(failures.values()):
        pytest.fail("\n".join(f"{k} {v}" for k, v in failures.items() if v), pytrace=False)
    assert not any(finished.statuses), finished.output
    assert "Warning" not in finished.output


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize("library", LIBRARIES)
def test_gpu_shards_send_their_statistics_through_the_host(run, library, gpu):
    kernels = cuda_emulator.library() if gpu == "emulator" else pylossops.cuda._library
    if failure := run(library, 2, kernels).failure("shards_on_a_gpu"):
        pytest.fail(failure, pytrace=False)


def test_example_learns_as_one_process_does(tmp_path):
    require("mpi4py")

    def curve(ranks):
        command = [*mpiexec(ranks), sys.executable, "docs/examples/sharded_classifier.py"]
        log = tmp_path / f"{ranks}.log"
        assert run_together([command], log) == [0], log.read_text()
        assert f"over {ranks} rank" in log.read_text()
        return np.array(re.findall(r"loss ([\d.]+)", log.read_text()), float)

    sharded = curve(2)
    assert len(sharded) >= 5
    assert (np.diff(sharded) < 0).all()
    assert sharded[-1] < sharded[0] / 4
    np.testing.assert_allclose(sharded, curve(1), rtol=1e-5)
