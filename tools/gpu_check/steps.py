"""What each step runs, and for how long."""

import shutil
import sys
from pathlib import Path

from .runner import Step

PYTEST = [
    *(sys.executable, "-m", "pytest", "-p", "tools.gpu_check.plugin", "-p", "no:cacheprovider"),
    *("--verbose", "--color=no", "--no-header", "--tb=short", "-rsfE"),
]
# These reach each kind of kernel, and use no other library's kernels.
EACH_KERNEL = [
    "tests/pointwise/test_sigmoid_loss.py::test_whole_range",
    "tests/pointwise/test_sigmoid_loss.py::test_denominator_wherever_the_ignored_labels_are",
    "tests/interop/test_arrays.py::test_random_views",
    "tests/cuda/test_arrays.py::test_round_trip_of_odd_inputs",
    "tests/cuda/test_dense_kernels.py::test_each_array_at_its_own_offset",
    "tests/cuda/test_dense_kernels.py::test_broadcast_weights",
    "tests/rows/test_softmax_shapes.py::test_every_team_size",
    "tests/cuda/test_row_schedules.py::test_every_op_that_has_its_own_kernel",
    "tests/rows/test_training_shapes.py::test_several_tiles_and_rows_that_are_split_on_a_gpu",
    "tests/rows/test_dice_loss.py::test_images_that_are_split_among_blocks",
    "tests/ctc/test_shapes.py::test_target_lengths_beside_each_vector_width",
    "tests/ctc/test_shapes.py::test_a_checkpointed_sequence_on_a_gpu",
    "tests/ctc/test_errors.py::test_unchecked_random_bits",
    "tests/activations/test_values.py::test_results_may_overwrite_any_input",
    "tests/pooling/test_values.py::test_one_index_outside_its_window",
    "tests/pooling/test_values.py::test_values_are_compared_and_copied_exactly",
    "tests/distributed/test_kernels.py::test_each_kind_of_kernel",
]
MAIN_ROWS = (
    "Sigmoid|pooling|x 50257|x 32000|x 131072|65536 x 10,|x 21 x|`(relu|silu|gelu|ctc_loss)`"
)
BUILD = Step(
    "build",
    [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"],
    100,
    runs_tests=False,
)
REHEARSAL_SECONDS = 600  # for each step, on a small machine


def find_sanitizer(nvcc: str | None) -> str:
    name = "compute-sanitizer"
    beside_nvcc = nvcc and shutil.which(name, path=Path(nvcc).resolve().parent)
    return shutil.which(name) or beside_nvcc or name


def checks(rehearse: bool, sanitizer: str = "compute-sanitizer") -> list[Step]:
    """The most informative first. A kernel's fault fails all later tests of its process."""
    where = "emulator" if rehearse else "hardware"
    pytest = [*PYTEST, "--first-cases"] if rehearse else PYTEST
    kernels = [*pytest, *EACH_KERNEL, "-k", where]

    def sanitised(tool: str) -> list[str]:
        options = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
        return kernels if rehearse else [sanitizer, *options, *kernels]

    benchmark = [
        sys.executable,
        "-m",
        "benchmarks.gpu",
        MAIN_ROWS,
        *(["--rehearse"] if rehearse else []),
    ]
    return [
        Step("kernels", kernels, 30),
        Step("arrays", [*pytest, "tests/cuda", "-k", where], 70),
        Step("memcheck", sanitised("memcheck"), 50),
        Step("suite", [*pytest, "tests", "--ignore=tests/cuda", "-k", where], 150),
        Step("benchmark", benchmark, 110, runs_tests=False),
        Step("racecheck", sanitised("racecheck"), 50),
    ]
