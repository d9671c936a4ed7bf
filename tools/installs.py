"""Builds packages of the working tree, and installs and tests them outside it."""

import argparse
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TEST_PACKAGES = ["pytest", "mpmath", "ml_dtypes", "setuptools"]
DEMO = ["logistic_regression.py", "digits_network.py"]

Command = list[str | Path]


class CheckError(Exception):
    pass


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise CheckError(complaint)


class Workshop:
    """A folder outside the checkout, for packages and the venvs that they go into."""

    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options
        self.wheels: dict[tuple[bool, str], Path] = {}

    def run(self, *command: str | Path, cwd: Path | None = None, **settings: str) -> str:
        """What a command prints. Nothing in its environment leads Python to the checkout."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("PYTHON", "PYLOSSOPS_")) or name == "PYLOSSOPS_CUDA_ARCHS"
        }
        done = subprocess.run(
            command,
            cwd=cwd or self.folder,
            env=inherited | settings,
            capture_output=True,
            text=True,
        )
        words = " ".join(map(str, command))
        require(done.returncode == 0, f"{words}\n{done.stdout}{done.stderr}exit {done.returncode}")
        return done.stdout.strip()

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def pip(self, python: str | Path, *arguments: str | Path, **settings: str) -> None:
        # With its cache, pip would install the wheel of an earlier build.
        pip: Command = [sys.executable, "-m", "pip", "--python", python, "--no-cache-dir"]
        self.run(*pip, *arguments, cwd=self.folder, **settings)

    def venv(self, python: str = sys.executable) -> Path:
        folder = self.new_folder()
        self.run(python, "-m", "venv", "--without-pip", folder)
        return folder / "bin/python"

    def conda_prefix(self, name: str, *arguments: str) -> Path:
        """An environment of conda-forge's packages, which is kept under build/."""
        prefix, conda = ROOT / "build" / name, os.environ.get("CONDA", "micromamba")
        if not prefix.exists():
            channel = ["--override-channels", "--channel=conda-forge"]
            self.run(conda, "create", "--yes", *channel, "--prefix", prefix, *arguments)
        return prefix

    def copy_of_tree(self, *without: str) -> Path:
        tree = self.new_folder() / "tree"
        shutil.copytree(self.repository, tree, ignore=shutil.ignore_patterns(".git", *without))
        return tree

    @functools.cached_property
    def repository(self) -> Path:
        """The working tree as a commit, without what git ignores."""
        copy = self.new_folder()
        listing = self.run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
        for name in listing.split("\0"):
            if (ROOT / name).is_file():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, copy / name)
        author = ["-c", "user.name=check", "-c", "user.email=check@example.invalid"]
        for verb in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Check"]):
            self.run("git", *verb, cwd=copy)
        return copy

    @functools.cached_property
    def sdist(self) -> Path:
        folder = self.new_folder()
        self.run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, self.repository)
        return next(folder.glob("*.tar.gz"))

    @functools.cached_property
    def path_without_nvcc(self) -> str:
        """PATH, with each folder that has nvcc replaced by links to its other programs."""
        folders = [Path(folder) for folder in os.get_exec_path()]
        for i, folder in enumerate(folders):
            if (folder / "nvcc").exists():
                folders[i] = self.new_folder()
                for program in folder.iterdir():
                    if program.name != "nvcc":
                        (folders[i] / program.name).symlink_to(program)
        return os.pathsep.join(map(str, folders))

    def build_settings(self, nvcc: bool) -> dict[str, str]:
        # The builds share objects, but only where their commands and sources are the same.
        shared = {
            "PYLOSSOPS_BUILD_DIR": str(ROOT / "build/package-objects"),
            "CC": os.environ.get("CC", "gcc"),
        }
        return shared if nvcc else shared | {"PATH": self.path_without_nvcc, "CUDA_HOME": ""}

    def wheel(self, nvcc: bool = False, python: str = sys.executable) -> Path:
        """A wheel that is built from the sdist."""
        if (nvcc, python) not in self.wheels:
            folder, settings = self.new_folder(), self.build_settings(nvcc)
            self.pip(python, "wheel", "--no-deps", "--wheel-dir", folder, self.sdist, **settings)
            self.wheels[nvcc, python] = next(folder.glob("*.whl"))
        return self.wheels[nvcc, python]

    def test(self, python: Command, isa: str | None = None, tests: Sequence[str] = ()) -> None:
        """Runs tests on the CPU, in a copy of the tree that has no pylossops/ of its own."""
        tree = self.copy_of_tree("pylossops")
        describe = (
            "import platform as p, numpy, pylossops; print(p.machine(), 'Python',"
            " p.python_version(), 'NumPy', numpy.__version__, pylossops.info()['isa'])"
        )
        print(description := self.run(*python, "-c", describe))
        require(isa in (None, description.split()[-1]), f"expected the {isa} kernels")
        printed = self.run(
            *python, "-m", "tools.quick_tests", *tests or self.options.tests, cwd=tree
        )
        print(printed.splitlines()[-1])


def run_steps(
    parser: argparse.ArgumentParser, steps: Mapping[str, Callable[[Workshop], object]]
) -> str | None:
    """Runs the steps that the command line names, or all. Returns what sys.exit should say."""
    parser.add_argument("steps", nargs="*", metavar="step", help=f"any of {', '.join(steps)}")
    parser.add_argument("--tests", nargs="+", default=[], help="in place of the quick tests")
    options = parser.parse_args()
    if unknown := [name for name in options.steps if name not in steps]:
        parser.error(f"{unknown[0]!r} is no step, expected any of {', '.join(steps)}")
    failed = []
    with tempfile.TemporaryDirectory(prefix="pylossops-") as folder:
        workshop = Workshop(Path(folder), options)
        for name in options.steps or steps:
            print(f"== {name}", flush=True)
            start = time.monotonic()
            try:
                steps[name](workshop)
            except (CheckError, OSError) as error:
                print(error)
                failed.append(name)
            outcome = "FAILED" if name in failed else "passed"
            print(f"== {name}: {outcome} in {time.monotonic() - start:.0f} s", flush=True)
    return f"these steps failed: {', '.join(failed)}" if failed else None
