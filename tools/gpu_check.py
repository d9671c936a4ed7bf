"""Builds, tests, sanitises and benchmarks on a GPU, offline, with this Python's packages.

With --rehearse the emulator stands in for the GPU, to check the steps themselves.
"""

import argparse
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import setup

PYTHON = [sys.executable]
PYTEST = [*PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-rs"]
NEEDED = ("numpy", "setuptools", "pytest", "mpmath", "ml_dtypes")
# These reach each kind of kernel, and use no other library's kernels.
SANITISED = [
    "tests/test_sigmoid_loss.py::test_whole_range",
    "tests/test_sigmoid_loss.py::test_denominator_wherever_the_ignored_labels_are",
    "tests/test_arrays.py::test_random_views",
    "tests/test_cuda.py::test_round_trip_of_odd_inputs",
    "tests/test_softmax_shapes.py::test_every_team_size",
    "tests/test_activations.py::test_results_may_overwrite_any_input",
    "tests/test_pooling.py::test_one_index_outside_its_window",
    "tests/test_pooling.py::test_values_are_compared_and_copied_exactly",
    "tests/test_class_parallel.py::test_each_kind_of_kernel",
]


def step(title: str, command: list[str], seconds: int) -> bool:
    print(f"\n== {title}", flush=True)
    start = time.monotonic()
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            print(f"stopped after {seconds} s")
        finally:
            if process.poll() is None:  # with its children, or they would disturb the benchmark
                os.killpg(process.pid, signal.SIGKILL)
    passed = process.returncode == 0
    print(f"== {title}: {'passed' if passed else 'FAILED'} in {time.monotonic() - start:.0f} s")
    return passed


def sanitise(where: str) -> bool:
    tests = [*PYTEST, *SANITISED, "-k", where]
    if where == "emulator":
        return step("the sanitiser's tests, without it", tests, 90)
    beside_nvcc = Path(setup.find_nvcc() or "").resolve().parent
    name = "compute-sanitizer"
    sanitizer = shutil.which(name) or shutil.which(name, path=beside_nvcc)
    if not sanitizer:
        print(f"== {name}: FAILED, as it is not installed")
        return False
    options = ["--error-exitcode=1", "--report-api-errors=no"]
    outcomes = [
        step(tool, [sanitizer, f"--tool={tool}", *options, *tests], 45)
        for tool in ("memcheck", "racecheck")
    ]
    return all(outcomes)


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    rehearse = parser.parse_args().rehearse
    if missing := [name for name in NEEDED if not importlib.util.find_spec(name)]:
        return f"these packages are needed: {', '.join(missing)}"
    os.environ["PYLOSSOPS_CUDA"] = "1"
    build = [*PYTHON, "setup.py", "--quiet", "build_ext", "--inplace"]
    if not step("build", build, 600 if rehearse else 100):
        return "the build failed"
    find_gpu = "import pylossops; print(*pylossops.cuda._gpu_names(), sep='\\n')"
    if not rehearse and not step("GPUs", [*PYTHON, "-c", find_gpu], 20):
        return "no GPU can be used"
    where = "emulator" if rehearse else "hardware"
    outcomes = [
        step(f"tests on the {where}", [*PYTEST, "tests", "-k", where], 600 if rehearse else 140),
        sanitise(where),
        step(
            "benchmark", [*PYTHON, "-m", "benchmarks.gpu", *sys.argv[1:]], 240 if rehearse else 110
        ),
    ]
    if rehearse:
        print("\nThis was a rehearsal: nothing ran on a GPU.")
    return None if all(outcomes) else "a step failed"


if __name__ == "__main__":
    sys.exit(main())
