"""Runs the tests of the CPU back ends under the compiler's sanitizers.

Arguments that are not listed here go to pytest, in place of the usual choice of tests.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import setup

BUILD = Path("build/sanitize")
# The tests and their child processes import the pylossops beside them, so they run in a copy.
COPIED = ("pylossops", "tests", "tools", "benchmarks", "docs", "*.md", "*.toml", "setup.py")
NO_GPU_OR_MPI = "not emulator and not hardware and not cuda and not test_processes.py"
WITHOUT_KERNELS = ("tooling", "examples/test_notebook.py", "compatibility/test_typing.py")
# A sanitizer has its own malloc, and maps terabytes.
UNDISTURBED = "not measures_memory and not large_memory"
# The checks that these flags turn off make the row kernels 13 times as slow to compile.
ROW_KERNELS = Path("csrc/cpu/kernels/rows.c")
ROW_KERNEL_FLAGS = (
    "-fno-sanitize-address-use-after-scope",
    "-fno-sanitize=null,alignment,object-size,pointer-overflow",
)


@dataclass(frozen=True)
class Sanitizer:
    flags: str
    libraries: tuple[str, ...]  # Python is not built with them, so they are preloaded
    environment: dict[str, str]
    tests: tuple[str, ...]
    quick_tests: tuple[str, ...]


SANITIZERS = {
    "address": Sanitizer(
        "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all",
        ("libasan.so", "libubsan.so", "libstdc++.so"),  # the last for exceptions in other modules
        {
            # Python does not free everything at exit. tests/stress looks for leaks.
            "ASAN_OPTIONS": "detect_leaks=0 allocator_may_return_null=1",
            "UBSAN_OPTIONS": "print_stacktrace=1",
        },
        (
            *("tests", "pylossops"),
            *(f"--ignore=tests/{path}" for path in WITHOUT_KERNELS),
            # The sanitizer's own malloc hangs in a child if another thread was in it at the fork.
            "--deselect=tests/stress/test_concurrency.py::test_fork",
            "--deselect=tests/runtime/test_runtime.py::test_fork",
        ),
        (
            "tests/stress/test_memory.py",
            "tests/stress/test_page_edges.py::TestEveryTail::test_of_other_layouts",
            "tests/interop/test_arrays.py::test_bad_call_is_explained_and_changes_nothing",
            "tests/pooling/test_errors.py",
            "tests/rows/test_softmax_errors.py",
            "tests/rows/test_shapes.py::test_class_counts_beside_each_limit",
            "tests/rows/test_shapes.py::test_few_long_rows",
            "tests/images/test_softmax_dice.py::test_shapes",
            "tests/images/test_ssim.py::test_other_windows",
            "tests/sequences/test_alignment.py::test_sizes",
            "tests/sequences/test_rnnt.py::test_sizes",
            "tests/sequences/test_crf.py::test_sizes",
            "tests/sequences/test_ctc_errors.py",
            "tests/sequences/test_ctc_shapes.py::test_checkpointed_sequences",
        ),
    ),
    "thread": Sanitizer(
        "-fsanitize=thread",
        ("libtsan.so",),
        {"TSAN_OPTIONS": "halt_on_error=1 die_after_fork=0 allocator_may_return_null=1"},
        (
            "tests/stress/test_concurrency.py",
            "tests/runtime/test_repeatability.py",
            "tests/runtime/test_runtime.py::test_many_callers_while_the_thread_count_changes",
            "tests/runtime/test_runtime.py::test_large_results_are_reused_only_once_free",
            "tests/runtime/test_runtime.py::test_cache_cap",
        ),
        ("tests/runtime/test_runtime.py::test_many_callers_while_the_thread_count_changes",),
    ),
}


def copy_checkout(tree: Path) -> None:
    shutil.rmtree(tree, ignore_errors=True)
    tree.mkdir(parents=True)
    for path in (path for pattern in COPIED for path in Path().glob(pattern)):
        if path.is_dir():
            shutil.copytree(path, tree / path, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
        else:
            shutil.copy(path, tree)


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))


def build(sanitizer: Sanitizer, folder: Path, with_kernels: bool) -> None:
    """The kernels take most of the time. Without them, those of the normal build are linked in."""
    # The added checks bring false warnings.
    flags = ["-O1", "-g1", "-w", "-fno-omit-frame-pointer", *sanitizer.flags.split()]
    with mock.patch.dict(os.environ, CFLAGS=shlex.join(flags)):
        watched = [unit for unit in setup.cpu_units() if with_kernels or unit.variant == "host"]
    for unit in watched:
        if unit.source == ROW_KERNELS:
            unit.command.extend(ROW_KERNEL_FLAGS)
    plain = [unit for unit in setup.cpu_units() if not with_kernels and unit.variant != "host"]
    objects = setup.build_all(watched, folder / "objects") + setup.build_all(plain, setup.OBJECTS)
    extension = folder / "tree/pylossops" / f"_lossops{sysconfig.get_config_var('EXT_SUFFIX')}"
    setup.run([*compiler(), "-shared", "-pthread", *objects, "-lm", "-ldl", "-o", str(extension)])


def find_library(name: str) -> str:
    path = setup.output_of(*compiler(), f"-print-file-name={name}").strip()
    if not os.path.isabs(path):
        sys.exit(f"{compiler()[0]} has no {name}; this needs GCC on Linux, with its sanitizers")
    return path


def passes(name: str, quick: bool, tests: list[str]) -> bool:
    sanitizer, tree = SANITIZERS[name], BUILD / name / "tree"
    preloaded = " ".join(map(find_library, sanitizer.libraries))
    print(f"== {name}: building", flush=True)
    start = time.monotonic()
    copy_checkout(tree)
    build(sanitizer, BUILD / name, with_kernels=not quick)
    built = time.monotonic()
    settings = {
        **sanitizer.environment,
        "LD_PRELOAD": preloaded,
        "PYTHONPATH": str(tree.resolve()),
        "SKIP_PEERS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    # A report ends the process, so it must not be written to a file that pytest has captured.
    options = ["-q", "--capture=sys", "-k", NO_GPU_OR_MPI, "-m", UNDISTURBED]
    usual = sanitizer.quick_tests if quick else sanitizer.tests
    command = [sys.executable, "-m", "pytest", *options, *(tests or usual)]
    passed = subprocess.run(command, cwd=tree, env=os.environ | settings).returncode == 0
    times = f"{built - start:.0f} s to build, {time.monotonic() - built:.0f} s to test"
    print(f"== {name}: {'passed' if passed else 'FAILED'}; {times}", flush=True)
    return passed


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", choices=SANITIZERS)
    parser.add_argument("--quick", action="store_true", help="a few tests, and unwatched kernels")
    chosen, tests = parser.parse_known_args()
    names = [chosen.only] if chosen.only else SANITIZERS
    failed = [name for name in names if not passes(name, chosen.quick, tests)]
    return f"failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())
