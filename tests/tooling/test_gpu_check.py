"""How `make gpu-check` runs and judges its steps, with scripts in place of the GPU's tools."""

import ast
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import ROOT, require, shell_script
from tools.gpu_check import __main__ as gpu_check
from tools.gpu_check import steps
from tools.gpu_check.runner import FAILED, PASSED, Step, run, run_all
from tools.gpu_check.steps import EACH_KERNEL, PYTEST, TEST_PATHS, checks, parallel_options

REFUSAL = 'echo "========= Error: Device not supported. Please refer to the documentation"'


def shell(name, script, seconds=60, runs_tests=False):
    return Step(name, ["sh", "-c", script], seconds, runs_tests)


def summary(folder):
    return (folder / "summary.txt").read_text()


@pytest.fixture
def step_of(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # they take long to import
    monkeypatch.chdir(ROOT)

    def make(source, *options):
        (tmp_path / "test_it.py").write_text(f"import os, pytest\n{textwrap.dedent(source)}")
        return Step("it", [*PYTEST, f"--rootdir={tmp_path}", str(tmp_path), *options], 120)

    return make


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("def test_a(): pass\ndef test_b(): pytest.skip()", "it: passed (1 tests passed"),
        ("def test_a(): pytest.importorskip('not_installed')", "it: FAILED (no test ran"),
        ("", "it: FAILED (exit status 5, 0 tests passed"),
        ("import not_installed", "it: FAILED (exit status 1, 0 tests passed"),
        ("def test_a(): pass\ndef test_b(): assert 0", "it: FAILED (exit status 1, 1 tests passed"),
    ],
)
def test_a_step_passes_only_if_a_test_did_and_none_failed(step_of, tmp_path, source, line):
    run(step_of(source), tmp_path)
    assert summary(tmp_path).startswith(line)


def test_a_failure_is_explained_even_if_pytest_never_ends(step_of, tmp_path):
    source = "def test_a(): assert 6 * 7 == 41\ndef test_b(): os.kill(os.getpid(), 9)"
    assert run(step_of(source), tmp_path) == FAILED
    assert "assert (6 * 7) == 41" in (tmp_path / "it.log").read_text()


def test_a_file_that_cannot_be_imported_leaves_the_other_tests(step_of, tmp_path, monkeypatch):
    (tmp_path / "test_broken.py").write_text("import not_installed")
    named = [f"{tmp_path}/test_broken.py::test_a", f"{tmp_path}/test_it.py::test_b"]
    monkeypatch.setattr(steps, "EACH_KERNEL", named)
    step = step_of("def test_b_card(): pass\ndef test_c_card(): pass")
    run(replace(step, command=[*step.command[:-1], *steps.each_kernel("card")]), tmp_path)
    assert summary(tmp_path).startswith("it: FAILED (exit status 1, 1 tests passed")
    assert "No module named 'not_installed'" in (tmp_path / "it.log").read_text()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_new_process_goes_on_after_a_kernels_fault(step_of, tmp_path, workers):
    source = """
        from tools.gpu_check import plugin
        faults = []
        plugin.gpu_works = lambda: not faults
        @pytest.mark.parametrize("n", range(8))
        def test_a(n):
            faults.extend([n] * (n in (0, 4)))
            assert not faults
    """
    if workers > 1:
        require("xdist")
    options = ["-p", "xdist.plugin", *parallel_options(workers)] if workers > 1 else []
    run(step_of(source, *options), tmp_path)
    assert summary(tmp_path).startswith("it: FAILED (exit status 1, 6 tests passed")
    assert ("[gw1]" in (tmp_path / "it.log").read_text()) == (workers > 1)


def test_tests_run_in_parallel_only_with_xdist_and_without_the_sanitizer(monkeypatch):
    def parallel_steps():
        return [step.name for step in checks(False, 3) if "--numprocesses=3" in step.command]

    monkeypatch.setattr(steps.importlib.util, "find_spec", lambda name: True)
    assert parallel_steps() == ["kernels", "softmax", "arrays", "suite", "grids"]
    monkeypatch.setattr(steps.importlib.util, "find_spec", lambda name: None)
    assert parallel_steps() == []


def test_the_tests_that_reach_each_kernel_exist():
    for file, name in (test.split("::") for test in EACH_KERNEL):
        assert f"\ndef {name}(" in (ROOT / file).read_text()


def test_each_test_file_is_in_one_step():
    def has(command, file):
        within = [str(path) for path in (file, *file.parents)]
        is_ignored = any(f"--ignore={path}" in command for path in within)
        return any(path in command for path in within) and not is_ignored

    commands = [step.command for step in checks(False) if step.name in TEST_PATHS]
    for file in ROOT.glob("tests/**/test_*.py"):
        assert sum(has(command, file.relative_to(ROOT)) for command in commands) == 1, file


def test_a_test_that_skips_without_a_gpu_is_chosen_by_the_steps():
    """The steps choose their tests with `-k hardware`, which also looks at the file's name."""
    missed = []
    for file in set(ROOT.glob("tests/**/*.py")) - {Path(__file__)}:
        text = file.read_text()
        if "hardware" in file.name or "cuda.is_available" not in text:
            continue
        for node in ast.parse(text).body:
            source, name = ast.unparse(node), getattr(node, "name", "")
            skips = re.search(r"skipif\(not .*cuda.is_av|not .*cuda.is_av.*\s+pytest.skip", source)
            missed += [f"{file.name}::{name}"] if skips and "hardware" not in name else []
    assert not missed


def test_a_rehearsal_runs_the_first_chosen_case_of_each_test(step_of, tmp_path):
    source = """
        @pytest.mark.parametrize("n", [1, 2])
        @pytest.mark.parametrize("where", ["host", "card"])
        def test_a(where, n): assert (where, n) == ("card", 1)
        def test_b_card(): pass
    """
    assert run(step_of(source, "--first-cases", "-k", "card"), tmp_path) == PASSED
    assert "2 tests passed" in summary(tmp_path)


def test_the_time_limit_keeps_the_output_and_ends_the_children(tmp_path):
    os.mkfifo(tmp_path / "held")
    reader = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    slow = shell("slow", f"sleep 60 > {tmp_path}/held & echo so far; wait", seconds=1)
    assert run_all([slow, shell("next", "true")], tmp_path) == "these steps failed: slow"
    assert (tmp_path / "slow.log").read_text() == "so far\n"
    assert "slow: FAILED (stopped at its time limit" in summary(tmp_path)
    assert "next: passed" in summary(tmp_path)
    start = time.monotonic()
    os.set_blocking(reader, True)
    assert os.read(reader, 1) == b""  # once no process has it open
    assert time.monotonic() - start < 30
    os.close(reader)


@pytest.mark.parametrize(
    ("script", "line", "complaint"),
    [
        ("echo 'a PASSED'", "memcheck: passed", None),
        (f"{REFUSAL}; exit 1", "memcheck: NOT RUN (compute-sanitizer does not support", None),
        (f"{REFUSAL}; echo 'a PASSED'", "memcheck: NOT RUN", None),
        (f"printf 'tests/a.py::t[hardware] '; {REFUSAL}; exit 1", "memcheck: NOT RUN", None),
        ("echo 'a PASSED'; exit 1", "memcheck: FAILED (exit status 1", "memcheck"),
        ("echo '========= ERROR SUMMARY: 0 errors'", "memcheck: FAILED (no test ran", "memcheck"),
        (None, "memcheck: FAILED ([Errno 2] No such file", "memcheck"),
    ],
)
def test_the_steps_go_on_after_the_sanitizer(tmp_path, monkeypatch, script, line, complaint):
    sanitizer = tmp_path / "compute-sanitizer"
    if script:
        shell_script(sanitizer, script)
    monkeypatch.setattr(steps, "find_sanitizer", lambda: str(sanitizer))
    (memcheck,) = (step for step in checks(False) if step.name == "memcheck")
    said = run_all([memcheck, shell("next", "true")], tmp_path)
    assert said == (complaint and f"these steps failed: {complaint}")
    first, second = summary(tmp_path).splitlines()
    assert first.startswith(line)
    assert second.startswith("next: passed")


def test_a_refusal_alone_is_no_success(tmp_path):
    assert run_all([shell("memcheck", REFUSAL)], tmp_path) == "no step could run"


@pytest.fixture
def main(tmp_path, monkeypatch):
    """The command, with a GPU and with steps that only print."""
    printing = [replace(step, command=["echo", "a PASSED"]) for step in checks(rehearse=False)]
    monkeypatch.setattr(gpu_check, "checks", lambda *_, **__: printing)
    build = ["sh", "-c", "sleep 0.1; echo $PYLOSSOPS_CUDA $PYLOSSOPS_CUDA_LIBRARY"]
    monkeypatch.setattr(gpu_check, "BUILD", replace(gpu_check.BUILD, command=build))
    monkeypatch.setattr(gpu_check, "LIST_GPUS", "print('A card')")
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setenv("PYLOSSOPS_CUDA", "0")
    monkeypatch.setenv("PYLOSSOPS_CUDA_LIBRARY", "")

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpu_check", *arguments, "--out", str(tmp_path)])
        return gpu_check.main()

    return call


def titles(folder):
    return " ".join(line.partition(":")[0] for line in summary(folder).splitlines())


def test_steps_are_chosen_by_name_and_their_results_add_up(main, tmp_path):
    assert main("racecheck", "kernels") is None
    assert titles(tmp_path) == "build GPUs racecheck kernels"
    assert (tmp_path / "build.log").read_text() == "1\n"
    assert main() is None
    assert titles(tmp_path).endswith(
        "kernels build GPUs " + " ".join(s.name for s in checks(False))
    )
    with pytest.raises(SystemExit):
        main("everything")


def test_what_is_lacking_is_named_before_any_step(main, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_check, "LIST_GPUS", "raise OSError('no driver')")
    assert main() == "no GPU can be used"
    assert summary(tmp_path).endswith("GPUs: none. OSError: no driver\n")
    monkeypatch.setattr(gpu_check, "BUILD", shell("build", "false"))
    assert main() == "the build failed"


def test_a_missing_package_is_named_and_stops_no_step(main, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_check, "NEEDED", ["numpy", "not_installed"])
    main("kernels")
    assert summary(tmp_path).startswith("packages: missing not_installed;")
    assert titles(tmp_path) == "packages build GPUs kernels"


def test_the_build_has_no_time_limit_and_takes_the_library(main, tmp_path):
    assert gpu_check.BUILD.seconds is None
    main("kernels", "--seconds=0.01", "--library=given.so")
    assert summary(tmp_path).startswith("build: passed")
    assert (tmp_path / "build.log").read_text() == "1 given.so\n"


@pytest.mark.parametrize("usable", [False, True])
def test_a_listed_gpu_must_also_run_a_kernel(tmp_path, monkeypatch, usable):
    card = f"cuda._gpu_names = lambda: ['A card']; cuda.is_available = lambda: {usable}"
    program = f"from pylossops import cuda; {card}; {gpu_check.LIST_GPUS}"
    monkeypatch.setattr(gpu_check, "LIST_GPUS", program)
    monkeypatch.chdir(ROOT)
    assert gpu_check.has_gpu(tmp_path) == usable
    assert summary(tmp_path).startswith("GPUs: A card\n" if usable else "GPUs: A card. no kernel")


def test_a_driver_that_hangs(main, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_check, "LIST_GPUS", "import time; time.sleep(60)")
    monkeypatch.setattr(gpu_check, "LIST_SECONDS", 0.1)
    assert main() == "no GPU can be used"
    assert summary(tmp_path).endswith("GPUs: no answer in 0.1 s\n")


def test_an_outer_time_limit_ends_the_running_step(tmp_path):
    program = f"""
        import sys
        from tools.gpu_check import __main__ as gpu_check, runner
        step = "echo $$; kill $PPID; exec sleep 60"
        gpu_check.BUILD = runner.Step("build", ["sh", "-c", "sleep 0.2; " + step], 60)
        sys.argv[1:] = ["--out", {str(tmp_path)!r}]
        gpu_check.main()
    """
    command = [sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "terminated\n")
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "build.log").read_text()), 0)
