"""Plants one fault at a time in a copy of the sources, and requires that the tests fail on each."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

TREE = Path("build/faults")
COPIED = (
    "csrc",
    "pylossops",
    "tests",
    "tools",
    "benchmarks",
    "setup.py",
    "pyproject.toml",
    "README.md",
)


class Fault(NamedTuple):
    file: str  # under csrc/
    right: str
    wrong: str
    tests: str  # under tests/
    on_gpu: bool = False  # of a shared formula that only a GPU uses


# fmt: off
FAULTS = {
    "a dropped sample weight": Fault(
        "core/loss_job.c", "*input++ = job->sample_weight;", "*input++ = (map_input){NULL, 1};",
        "pointwise"),
    "a guess that is never checked": Fault(
        "cpu/loss.c", "guesses && counted.count", "false && counted.count", "pointwise"),
    "inputs overwritten after a failed check": Fault(
        "cpu/loss.c", "has_results(job) && counted.first_bad == NO_POSITION", "has_results(job)",
        "pointwise"),
    "chunks that depend on the thread count": Fault(
        "cpu/map.c", "round_up(divide_up(size, MAX_CHUNKS), TILE_BYTES)",
        "round_up(divide_up(size, thread_limit()), 32)",
        "runtime/test_repeatability.py"),
    "segments that depend on the number of rows": Fault(
        "cpu/rows.c", "SEGMENT_BYTES / real_size / least_rows;",
        "SEGMENT_BYTES / real_size / least_rows / (1 + (plan->rows < 4));",
        "rows/test_neighbours.py"),
    "a split into parts that are no subtrees": Fault(
        "cpu/rows.c", "part_segments *= 2;", "part_segments *= 3;",
        "runtime/test_repeatability.py"),
    "segments added one after another": Fault(
        "cpu/kernels/rows.c", "(int64_t)1 << (63 - __builtin_clzll((uint64_t)count - 1));",
        "count - 1;", "rows distributed/test_kernels.py"),
    "exponentials that are saved over the target": Fault(
        "cpu/kernels/rows.c", "which != EMITTED || may_save_in_result(plan)",
        "may_save_in_result(plan) || true", "interop/test_in_place.py::test_ops_over_rows"),
    "SSIM tiles that count their neighbours' windows": Fault(
        "cpu/kernels/ssim.c", "row >= t->rows.first && task->measures", "task->measures", "images"),
    "Dice chunks that run into the next sample": Fault(
        "cpu/kernels/softmax_dice.c", "(group + 1) * job->positions",
        "job->groups * job->positions", "images"),
    "a masked long row that keeps its NaN": Fault(
        "cpu/kernels/rows/emit.h", "rows->has_gradient[row] == 0", "rows->has_gradient[row] < 0",
        "training"),
    "a lean sum whose last logarithms are stale": Fault(
        "cpu/kernels/loss_sums.c", "tile->e[v] = K(0);", "tile->e[v] += K(0);", "pointwise"),
    "a lean sum that counts ignored targets": Fault(
        "cpu/kernels/loss_sums.c", "tile->start - (int64_t)ignored;", "tile->start;", "pointwise"),
    "a lean sum that checks only its least target": Fault(
        "cpu/kernels/loss_sums.c", "is_valid(K(0), targets.largest)",
        "is_valid(K(0), targets.least)", "pointwise"),
    "a masked short row that keeps its NaN": Fault(
        "cpu/kernels/rows/emit.h", "s->kind.inner ? K(1) :", "s->rows ? K(1) :", "training"),
    "a few classes that keep an infinite maximum": Fault(
        "cpu/kernels/rows/few_classes.h", "zeros += max[0] - max[0];", "", "rows"),
    "an overlapping vector that is summed twice": Fault(
        "cpu/kernels/rows/measure.h", "first_lanes(repeated)", "first_lanes(repeated - 1)", "rows"),
    "a pending panel that is never emitted": Fault(
        "cpu/kernels/rows.c", "else if (before && before->is_pending)", "else if (false)", "rows"),
    "infinite losses that are never taken again": Fault(
        "cpu/kernels/rows/finish.h", "return !any_lane(is_nan(zeros));",
        "return !any_lane(less(zeros, zeros));", "rows"),
    "a mean that forgets the class weights": Fault(
        "ops/targets.c", "weighs && job->labels ?", "weighs && false ?",
        "rows"),
    "a merge that loses the label's logit": Fault(
        "math/rows/stats.h", "a.picked += b.picked;", "", "rows"),
    "a softcap without its slope": Fault(
        "math/rows/softcap.h", "gradient, gradient * slope)", "gradient, gradient + 0 * slope)",
        "rows"),
    "a teacher's part whose gaps do not all grow": Fault(
        "math/rows/divergence.h", "mass = K(1) + ", "mass = K(1) + 0 * ", "rows", on_gpu=True),
    "a mask that is always ordinary": Fault(
        "math/rows/dice.h", "less(t * (K(1) - t), K(0))", "less(t, t)", "rows"),
    "a sum that follows each rank's own shard": Fault(
        "ops/shards.c", "storage->shape[job.axis] = 1;", "storage->shape[job.axis] += 1;",
        "distributed/test_kernels.py"),
    "a pooling index one past the plane": Fault(
        "ops/pooling.c", "{plane_size(input_of(c))}", "{plane_size(input_of(c)) + 1}", "pooling"),
    "a CTC path that skips between equal labels": Fault(
        "cpu/kernels/ctc.c", " && w->classes[i] != w->classes[i - 1]", "", "sequences"),
    "a long CTC sequence left in float32": Fault(
        "math/sequences/ctc_loss.h", "FRAMES = 4096", "FRAMES = 40960", "sequences"),
    "a missing barrier between CTC's backward frames": Fault(
        "cuda/sequences/ctc.cuh", "= label;\n        }\n        __syncthreads();",
        "= label;\n        }", "sequences"),
    "an alignment that breaks a tie by moving": Fault(
        "math/sequences/alignment.h", "blank >= label_before", "blank > label_before", "sequences"),
    "an RNN-T table whose diagonals overlap": Fault(
        "math/sequences/rnnt.h", "frames + LANE_REALS;", "frames;", "sequences"),
    "a CRF that loses a tag which starts unlikely": Fault(
        "math/sequences/crf.h", "max_in_team(needs_logarithms) == 0",
        "max_in_team(needs_logarithms) >= 0", "sequences"),
    "a missing barrier after the block's partial sums": Fault(
        "cuda/reduce.cuh", "WARP] = value;\n    __syncthreads();", "WARP] = value;", "rows"),
    "a missing barrier before a row is overwritten": Fault(
        "cuda/rows/along.cuh", "row.synchronize(); ", "", "cuda/test_row_schedules.py"),
    "every block of a split row picks the label": Fault(
        "cuda/rows/along.cuh", "part ? (int64_t)NO_LABEL : ", "", "rows"),
    "a tile that is read before all of it has arrived": Fault(
        "cuda/rows/across.cuh", "copies();\n        __syncthreads();", "copies();",
        "cuda/test_row_schedules.py"),
    "a grid's step that ignores the weights' cycle": Fault(
        "cuda/map/passes.cuh", "cycle / std::gcd(cycle, pack_size)", "pack_size / pack_size",
        "cuda/test_dense_kernels.py"),
    "a counter of arrivals that is never zeroed": Fault(
        "cuda/totals.cuh", "*plan.arrivals = 0;", "", "cuda/test_dense_kernels.py"),
    "a correcting pass that is always skipped": Fault(
        "cuda/totals.cuh", "count == (double)plan.guess", "true", "pointwise"),
}
# fmt: on


def needs_gpu(fault: Fault) -> bool:
    return fault.on_gpu or fault.file.startswith("cuda/")


def copy_sources() -> None:
    """The objects stay from one run to the next, so only what a fault touches is compiled again."""
    for name in COPIED:
        if Path(name).is_dir():
            shutil.rmtree(TREE / name, ignore_errors=True)
            shutil.copytree(name, TREE / name, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
        else:
            shutil.copy(name, TREE)


def first_failure(fault: Fault) -> str | None:
    """What the tests say of the tree, or None if they pass. A crash counts, but no other error."""
    settings = os.environ | {"PYLOSSOPS_CUDA": "0", "SKIP_PEERS": "1", "CFLAGS": ""}
    build = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
    subprocess.run(build, cwd=TREE, env=settings, check=True, capture_output=True)
    where = "emulator" if needs_gpu(fault) else "not emulator and not hardware"
    tests = [f"tests/{each}" for each in fault.tests.split()]
    command = [sys.executable, "-m", "pytest", "-qx", "--tb=no", "-k", where, *tests]
    done = subprocess.run(command, cwd=TREE, env=settings, capture_output=True, text=True)
    if failed := re.search(r"^FAILED (\S+)", done.stdout, re.MULTILINE):
        return failed[1]
    if done.returncode > 0:
        sys.exit(done.stdout + done.stderr)
    return f"signal {-done.returncode}" if done.returncode else None


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", help="a regular expression that picks faults"
    )
    pattern, missed = parser.parse_args().pattern, []
    passing: set[tuple[str, bool]] = set()
    TREE.mkdir(parents=True, exist_ok=True)
    for name, fault in FAULTS.items():
        if not re.search(pattern, name):
            continue
        copy_sources()
        source = TREE / "csrc" / fault.file
        if source.read_text().count(fault.right) != 1:
            return f"{name}: {fault.file} does not have {fault.right!r} exactly once"
        if (fault.tests, needs_gpu(fault)) not in passing:
            if failure := first_failure(fault):
                return f"{failure} fails without a fault"
            passing.add((fault.tests, needs_gpu(fault)))
        source.write_text(source.read_text().replace(fault.right, fault.wrong))
        caught_by = first_failure(fault)
        print(f"{name}: {f'caught by {caught_by}' if caught_by else 'MISSED'}", flush=True)
        missed += [] if caught_by else [name]
    return f"the tests missed: {', '.join(missed)}" if missed else None


if __name__ == "__main__":
    sys.exit(main())
