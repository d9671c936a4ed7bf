"""Builds, tests, sanitises and benchmarks on a GPU, offline, with this Python's packages."""

import argparse
import importlib.util
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from .runner import PASSED, note, run, run_all
from .steps import BUILD, REHEARSAL_SECONDS, checks

NEEDED = Path(__file__).with_name("requirements.txt").read_text().split()
LIST_GPUS = (
    "from pylossops import cuda; print(*cuda._gpu_names(), sep=', ', flush=True);"
    " raise SystemExit(0 if cuda.is_available() else 'no kernel can run on the current one')"
)
LIST_SECONDS = 20


def parse_options() -> argparse.Namespace:
    names = [step.name for step in checks(rehearse=False)]
    parser = argparse.ArgumentParser(prog="python -m tools.gpu_check", description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="step", help=f"any of {', '.join(names)}")
    parser.add_argument("--out", type=Path, default=Path("build/gpu-check"), help="for the logs")
    parser.add_argument("--seconds", type=float, help="in place of each step's time limit")
    parser.add_argument("--library", type=Path, help="a CUDA library that is already built")
    parser.add_argument("--workers", type=int, help="test processes, if xdist is installed")
    parser.add_argument("--rehearse", action="store_true", help="check the steps, without a GPU")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.steps if name not in names]:
        parser.error(f"{unknown[0]!r} is no step, expected any of {', '.join(names)}")
    options.steps = options.steps or names
    return options


def has_gpu(folder: Path) -> bool:
    command = [sys.executable, "-c", LIST_GPUS]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=LIST_SECONDS)
    except subprocess.TimeoutExpired:
        note(folder, f"GPUs: no answer in {LIST_SECONDS} s")
        return False
    names, usable = done.stdout.strip() or "none", done.returncode == 0
    reason = done.stderr.strip().rpartition("\n")[2]
    note(folder, f"GPUs: {names}" if usable else f"GPUs: {names}. {reason}")
    return usable


def main() -> str | None:
    options = parse_options()
    # An outer time limit must end the running step too, which is in a session of its own.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    options.out.mkdir(parents=True, exist_ok=True)
    steps = {step.name: step for step in checks(options.rehearse, options.workers)}
    chosen = [steps[name] for name in options.steps]
    if seconds := options.seconds or (options.rehearse and REHEARSAL_SECONDS):
        chosen = [replace(step, seconds=seconds) for step in chosen]
    if options.rehearse:
        note(options.out, "A rehearsal: nothing runs on a GPU.")
    if not options.rehearse or not os.environ.get("PYLOSSOPS_CUDA"):
        os.environ["PYLOSSOPS_CUDA"] = "1"
    if options.library:
        os.environ["PYLOSSOPS_CUDA_LIBRARY"] = str(options.library)
    if missing := [name for name in NEEDED if not importlib.util.find_spec(name)]:
        note(options.out, f"packages: missing {', '.join(missing)}; steps that need one will fail")

    if run(BUILD, options.out) != PASSED:
        return "the build failed"
    if not options.rehearse and not has_gpu(options.out):
        return "no GPU can be used"
    complaint = run_all(chosen, options.out)
    print(f"\n{(options.out / 'summary.txt').read_text()}", end="")
    return complaint


if __name__ == "__main__":
    sys.exit(main())
