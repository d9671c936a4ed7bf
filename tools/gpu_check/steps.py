"""What each step runs, and for how long."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

from .runner import Step

PYTEST = [
    *(sys.executable, "-m", "pytest", "-p", "tools.gpu_check.plugin", "-p", "no:cacheprovider"),
    *("--verbose", "--color=no", "--no-header", "--tb=short", "-rsfE"),
    "--continue-on-collection-errors",
]
# These reach each kind of kernel, and use no other library's kernels.
EACH_KERNEL = [
    "tests/cuda/test_row_schedules.py::test_every_op_that_has_its_own_kernel",
    "tests/cuda/test_row_schedules.py::test_every_team_size",
    "tests/cuda/test_row_schedules.py::test_several_tiles_and_rows_that_are_split",
    "tests/rows/test_dice_loss.py::test_images_that_are_split_among_blocks",
    "tests/cuda/test_shared_memory.py::test_the_kernel_with_the_most_static_memory",
    "tests/pointwise/test_sigmoid_loss.py::test_whole_range",
    "tests/pointwise/test_sigmoid_loss.py::test_denominator_wherever_the_ignored_labels_are",
    "tests/interop/test_arrays.py::test_random_views",
    "tests/cuda/test_arrays.py::test_round_trip_of_odd_inputs",
    "tests/cuda/test_dense_kernels.py::test_each_array_at_its_own_offset",
    "tests/cuda/test_dense_kernels.py::test_broadcast_weights",
    "tests/images/test_softmax_dice.py::test_special_values",
    "tests/images/test_ssim.py::test_other_windows",
    "tests/sequences/test_ctc_shapes.py::test_target_lengths_beside_each_vector_width",
    "tests/sequences/test_ctc_shapes.py::test_a_checkpointed_sequence_on_a_gpu",
    "tests/sequences/test_ctc_errors.py::test_unchecked_random_bits",
    "tests/sequences/test_alignment.py::test_sizes",
    "tests/sequences/test_rnnt.py::test_sizes",
    "tests/sequences/test_crf.py::test_against_every_path",
    "tests/interop/test_in_place.py::test_the_other_ops_on_a_gpu",
    "tests/pooling/test_values.py::test_one_index_outside_its_window",
    "tests/pooling/test_values.py::test_values_are_compared_and_copied_exactly",
    "tests/distributed/test_kernels.py::test_each_kind_of_kernel",
]
# Each of these steps leaves out the paths above its own, so together they have every test once.
TEST_PATHS = {
    "softmax": ["tests/cuda/test_row_schedules.py", "tests/rows"],
    "grids": ["tests/cuda/test_later_trips.py", "tests/cuda/test_dense_kernels.py"],
    "arrays": ["tests/cuda"],
    "suite": ["tests"],
}
MAIN_ROWS = (
    "Sigmoid|pooling|x 50257|x 32000|x 131072|65536 x 10,|x 21 x|`(relu|silu|gelu|ctc_loss)`"
)
BUILD = Step(
    "build",
    [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"],
    seconds=None,
    runs_tests=False,
)
REHEARSAL_SECONDS = 600  # for each step, on a small machine
MOST_WORKERS = 8  # each has a CUDA context, and they share the GPU's time


def find_sanitizer() -> str:
    name, nvcc = "compute-sanitizer", shutil.which("nvcc")
    folders = [*os.get_exec_path(), f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
    folders += [str(Path(nvcc).resolve().parent)] if nvcc else []
    return shutil.which(name, path=os.pathsep.join(folders)) or name


def parallel_options(workers: int | None = None) -> list[str]:
    workers = workers or min(os.cpu_count() or 1, MOST_WORKERS)
    if workers == 1 or not importlib.util.find_spec("xdist"):
        return []
    return [f"--numprocesses={workers}", "--max-worker-restart=100"]


def each_kernel(where: str) -> list[str]:
    """By file and -k, since pytest runs nothing if it cannot collect one test that is named."""
    files, names = zip(*(test.split("::") for test in EACH_KERNEL), strict=True)
    return [*dict.fromkeys(files), "-k", f"{where} and ({' or '.join(names)})"]


def checks(rehearse: bool, workers: int | None = None) -> list[Step]:
    """The most informative first."""
    where = "emulator" if rehearse else "hardware"
    serial = [*PYTEST, "--first-cases"] if rehearse else PYTEST
    parallel = [*serial, *parallel_options(workers)]

    def tests(name: str, seconds: float) -> Step:
        earlier = list(TEST_PATHS.values())[: list(TEST_PATHS).index(name)]
        ignored = [f"--ignore={path}" for paths in earlier for path in paths]
        return Step(name, [*parallel, *TEST_PATHS[name], *ignored, "-k", where], seconds)

    def sanitised(tool: str, seconds: float) -> Step:
        options = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
        sanitizer = [] if rehearse else [find_sanitizer(), *options]
        return Step(tool, [*sanitizer, *serial, *each_kernel(where)], seconds)

    benchmark = [sys.executable, "-m", "benchmarks.gpu", MAIN_ROWS, *["--rehearse"] * rehearse]
    return [
        Step("kernels", [*parallel, *each_kernel(where)], 40),
        tests("softmax", 90),
        tests("arrays", 60),
        sanitised("memcheck", 50),
        tests("suite", 120),
        Step("benchmark", benchmark, 110, runs_tests=False),
        tests("grids", 60),
        sanitised("racecheck", 50),
    ]
