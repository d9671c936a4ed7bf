"""Runs a step under its time limit, with its output going straight to a file, and judges it."""

import contextlib
import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

PASSED, FAILED, REFUSED = "passed", "FAILED", "NOT RUN"
REFUSAL = re.compile(r"=+ Error: Device not supported")  # may follow a test's name on its line
PASSED_TEST = re.compile(r"\bPASSED\b")
SHOWN_LINES = 20
# By default, the first process that uses JAX takes most of the GPU's memory.
SETTINGS = {"PYTHONUNBUFFERED": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


@dataclass(frozen=True)
class Step:
    name: str
    command: list[str]
    seconds: float | None  # None for no limit
    runs_tests: bool = True


def exit_status(step: Step, log: Path) -> int | None:
    """None if the time ran out."""
    with log.open("w") as output:
        process = subprocess.Popen(
            step.command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | SETTINGS,
            start_new_session=True,
        )
    try:
        return process.wait(step.seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # its children would disturb the benchmark
        process.wait()


def judge(step: Step, status: int | None, output: str) -> tuple[str, str]:
    """The outcome, and its reason."""
    passed = len(PASSED_TEST.findall(output))
    count = [f"{passed} tests passed"] if step.runs_tests else []
    if REFUSAL.search(output):
        return REFUSED, "compute-sanitizer does not support this device"
    if status != 0:
        ending = "stopped at its time limit" if status is None else f"exit status {status}"
        return FAILED, ", ".join([ending, *count])
    if step.runs_tests and not passed:  # pytest is content when every test skips
        return FAILED, "no test ran"
    return PASSED, "".join(count)


def note(folder: Path, line: str) -> None:
    print(f"== {line}", flush=True)
    with (folder / "summary.txt").open("a") as summary:
        print(line, file=summary)


def run(step: Step, folder: Path) -> str:
    log, start = folder / f"{step.name}.log", time.monotonic()
    print(f"\n== {step.name}: writing {log}", flush=True)
    try:
        status = exit_status(step, log)
    except OSError as error:
        outcome, reason = FAILED, str(error)
    else:
        output = log.read_text(errors="replace")
        outcome, reason = judge(step, status, output)
        shown = output.splitlines()
        if step.runs_tests:
            shown = [line for line in shown if not PASSED_TEST.search(line)][-SHOWN_LINES:]
        print(*shown, sep="\n")
    seconds = f"{time.monotonic() - start:.0f} s"
    note(folder, f"{step.name}: {outcome} ({', '.join(filter(None, [reason, seconds]))})")
    return outcome


def run_all(steps: list[Step], folder: Path) -> str | None:
    """Runs every step, whatever became of the others. Returns what sys.exit should say."""
    outcomes = {step.name: run(step, folder) for step in steps}
    if failed := [name for name, outcome in outcomes.items() if outcome == FAILED]:
        return f"these steps failed: {', '.join(failed)}"
    return None if PASSED in outcomes.values() else "no step could run"
