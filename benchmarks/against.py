"""The gain of this build over another commit's, on one thread.

A shared machine's speed drifts from one second to the next. So both builds run as live processes on
one core and take turns, and a row's gain is the median ratio of neighbouring turns. Both processes
use this checkout's rows, which may therefore import only what the other commit has too.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from pylossops import _lossops

from .harness import seconds_for
from .report import duration
from .rows import BATCHES

ROOT = Path(__file__).resolve().parent.parent
TURN_SECONDS, ROW_SECONDS, LEAST_TURNS = 0.001, 1.0, 15


def build(commit: str) -> Path:
    """That commit's tree, with its extension built in place."""
    git = ["git", "-C", str(ROOT)]
    name = subprocess.check_output([*git, "rev-parse", "--short", commit], text=True).strip()
    tree = ROOT / "build/against" / name
    tree.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output([*git, "archive", name])
    subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
    command = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
    subprocess.run(command, cwd=tree, env=os.environ | {"PYLOSSOPS_CUDA": "0"}, check=True)
    return tree


def serve() -> None:
    """Answers a row's name with its time, or 0 if it cannot run, and a number with more calls."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    cases = {case.name: case for batch in BATCHES for case in batch}
    for request in map(str.strip, sys.stdin):
        if request in cases:
            _lossops.use_isa(cases[request].isa or os.environ.get("PYLOSSOPS_ISA"))
            try:
                work = cases[request].prepare().ours
                print(min(seconds_for(work) for _ in range(3)), flush=True)
            except (AttributeError, ImportError, TypeError):  # what it calls came later
                print(0, flush=True)
        else:
            print(seconds_for(work, int(request)), flush=True)


@contextlib.contextmanager
def server(tree: Path) -> Iterator["subprocess.Popen[str]"]:
    start = (
        "import pylossops, sys"  # the tree's own, before this checkout comes first on the path
        f"; sys.path.insert(0, {str(ROOT)!r}); from {__name__} import serve; serve()"
    )
    settings = os.environ | {"PYLOSSOPS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(
        [sys.executable, "-c", start],
        cwd=tree,
        env=settings,
        text=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        yield process


def ask(process: "subprocess.Popen[str]", request: object) -> float:
    assert process.stdin
    assert process.stdout
    print(request, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def compare(commit: str, names: list[str]) -> None:
    with server(build(commit)) as theirs, server(ROOT) as ours:
        print(f"| Work | {commit} | This build | Gain |\n|---|---|---|---|")
        for name in names:
            once = ask(theirs, name)
            if not once or not ask(ours, name):
                continue
            calls, end = max(1, int(TURN_SECONDS / once)), time.monotonic() + ROW_SECONDS
            turns: list[tuple[float, float]] = []
            while len(turns) < LEAST_TURNS or time.monotonic() < end:
                turns.append((ask(theirs, calls), ask(ours, calls)))
            before, now = (duration(statistics.median(each)) for each in zip(*turns, strict=True))
            gain = statistics.median(old / new for old, new in turns)
            print(f"| {name} | {before} | {now} | {gain:.2f}x |", flush=True)
