"""Starts a team of processes, and is the module that each of them runs."""

import contextlib
import faulthandler
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
import traceback
from pathlib import Path

import pylossops
from tests.support import ROOT, skip_as_missing

from . import libraries, scenarios, teams

SECONDS = 150  # for a whole team
# One thread a rank, and nothing but shared memory and the loopback interface.
SETTINGS = {
    "PYTHONPATH": os.pathsep.join([str(ROOT), os.getenv("PYTHONPATH", "")]),
    "PYLOSSOPS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    "HYDRA_IFACE": "lo" if sys.platform == "linux" else "lo0",
    "UCX_TLS": "self,sm",
    "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1",  # a waiting rank sleeps, as there may be too few cores
}


def mpiexec(size):
    """The one beside this Python comes first, as it goes with the MPI that mpi4py loads."""
    found = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if not found:
        skip_as_missing("mpiexec")
    return [found, "-n", str(size)]


def run_together(commands, log):
    """Their exit statuses. Any that outlast the time limit are ended, with their children."""
    options = {"env": os.environ | SETTINGS, "cwd": ROOT, "start_new_session": True}
    with log.open("a") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        processes = [subprocess.Popen(command, **options, **streams) for command in commands]
    deadline = time.monotonic() + SECONDS
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            for process in processes:
                process.wait(max(0, deadline - time.monotonic()))
    finally:
        for process in processes:
            for sign in (signal.SIGTERM, signal.SIGKILL):  # mpiexec passes the first to its ranks
                if process.poll() is None:
                    os.killpg(process.pid, sign)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(5)
    return [process.returncode for process in processes]


def scenarios_for(library, size, gpu_library=None):
    own = {"mpi": libraries.ON_MPI, "gloo": libraries.ON_GLOO}[library]
    table = libraries.ON_GPUS if gpu_library else scenarios.SCENARIOS | libraries.ON_BOTH | own
    return {name: check for name, (check, sizes) in table.items() if size in sizes}


class Run:
    """A finished team. With `gpu_library`, it ran the scenarios for a GPU on that."""

    def __init__(self, folder, library, size, gpu_library=""):
        self.folder, self.size = folder, size
        worker = [sys.executable, "-m", __name__, folder, library, str(size), gpu_library]
        if library == "mpi":
            commands = [mpiexec(size) + worker]
        else:
            commands = [[*worker, str(rank)] for rank in range(size)]
        self.statuses = run_together(commands, folder / "log")
        self.output = (folder / "log").read_text()

    def failure(self, name):
        for rank in range(self.size):
            report = self.folder / f"{name}.{rank}"
            if not report.exists():
                return f"rank {rank} did not get through it:\n{self.output}"
            if error := report.read_text():
                return f"on rank {rank}:\n{error}"
        return None


def main(folder, library, size, gpu_library, rank=None):
    faulthandler.dump_traceback_later(SECONDS - 10, exit=True)  # shows where a rank hangs
    pylossops.cuda._library = gpu_library or pylossops.cuda._library
    store = Path(folder, "store")
    team = teams.MpiTeam() if library == "mpi" else teams.GlooTeam(store, int(rank), int(size))
    assert team.size == int(size), "mpiexec is not that of the MPI that mpi4py loaded"
    with team:
        for name, check in scenarios_for(library, team.size, gpu_library).items():
            error = ""
            try:
                check(team)
            except BaseException:  # pytest.fail raises no Exception
                error = traceback.format_exc()
            Path(folder, f"{name}.{team.rank}").write_text(error)
        team.gather("done")
        team.close()  # first, as a program may well leave its rings for later


if __name__ == "__main__":
    main(*sys.argv[1:])
