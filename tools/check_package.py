"""Installs the sdist, a wheel and a git URL as a user would, with and without nvcc."""

import argparse
import os
import re
import sys
import tomllib
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tools.installs import DEMO, ROOT, TEST_PACKAGES, Workshop, require, run_steps
from tools.write_stubs import PACKAGES

LARGEST_WHEEL = 3_000_000
THREAD_TESTS = ["tests/stress/test_concurrency.py", "tests/runtime"]
SOURCES: dict[str, Callable[[Workshop, bool], str]] = {
    "sdist": lambda shop, nvcc: shop.sdist.as_uri(),
    "wheel": lambda shop, nvcc: shop.wheel(nvcc).as_uri(),
    "git": lambda shop, nvcc: f"git+{shop.repository.as_uri()}",
}


def install_and_run_demo(shop: Workshop, source: str, nvcc: bool) -> None:
    python, wanted = shop.venv(), f"pylossops[demo] @ {SOURCES[source](shop, nvcc)}"
    shop.pip(python, "install", "--no-compile", wanted, **shop.build_settings(nvcc))
    report = shop.run(python, "-m", "pylossops")
    print("; ".join(report.splitlines()))
    require(f"cuda_built: {nvcc}" in report, f"expected cuda_built: {nvcc}")
    for example in DEMO:
        print(shop.run(python, shop.repository / "docs/examples" / example).splitlines()[-1])


def contents(shop: Workshop) -> None:
    wheel = shop.wheel()
    print(f"{wheel.name}: {wheel.stat().st_size} bytes")
    require(wheel.stat().st_size < LARGEST_WHEEL, f"expected under {LARGEST_WHEEL} bytes")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    packed = {name for name in packed if not name.startswith("pylossops/_lossops.cpython-")}
    wanted = set(shop.run("git", "ls-files", "pylossops", cwd=shop.repository).splitlines())
    wanted |= {f"{package.replace('.', '/')}/__init__.pyi" for package in PACKAGES}
    require(packed == wanted, f"missing: {wanted - packed}, unexpected: {packed - wanted}")


def audit(shop: Workshop) -> None:
    auditwheel, repaired = [sys.executable, "-m", "auditwheel"], shop.new_folder()
    print(shop.run(*auditwheel, "show", shop.wheel()).split("\n\n")[0].replace("\n", " "))
    with_patchelf = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shop.run(*auditwheel, "repair", "--wheel-dir", repaired, shop.wheel(), PATH=with_patchelf)
    wheel = next(repaired.glob("*.whl"))
    print(wheel.name)
    with zipfile.ZipFile(wheel) as archive:
        copied = [name for name in archive.namelist() if re.search(r"\.libs/.", name)]
    require(not copied, f"the wheel needs libraries that Linux may lack: {copied}")
    python = shop.venv()
    shop.pip(python, "install", "--no-compile", wheel)
    shop.run(python, "-m", "pylossops")


def import_time(shop: Workshop) -> None:
    """CPU time, as a busy machine stretches the clock's tenfold."""
    python = shop.venv()
    timed = (
        "import numpy, time; start = time.thread_time(); import pylossops;"
        " print(time.thread_time() - start)"
    )
    for package, setting in ((shop.wheel(), "alone"), ("threadpoolctl", "beside threadpoolctl")):
        shop.pip(python, "install", package)
        best = min(float(shop.run(python, "-c", timed)) for _ in range(5))
        print(f"import after NumPy, {setting}: {best * 1e3:.1f} ms of CPU at best")


def run_quick_tests(shop: Workshop, numpy: str = "numpy", base: str = sys.executable) -> Path:
    python = shop.venv(base)
    shop.pip(python, "install", "--no-compile", shop.wheel(python=base), numpy, *TEST_PACKAGES)
    shop.test([python])
    return python


def oldest_numpy(shop: Workshop) -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (numpy,) = (each for each in project["dependencies"] if each.startswith("numpy>="))
    run_quick_tests(shop, numpy.replace(">=", "=="))


def other_python(shop: Workshop) -> None:
    require(shop.options.python, "name a second Python with --python")
    run_quick_tests(
        shop, base=shop.run(shop.options.python, "-c", "import sys; print(sys.executable)")
    )


def free_threaded(shop: Workshop) -> None:
    base = shop.conda_prefix("free-threaded", "python-freethreading=3.14") / "bin/python"
    python = run_quick_tests(shop, base=str(base))
    has_gil = shop.run(python, "-c", "import sys, pylossops; print(sys._is_gil_enabled())")
    require(has_gil == "False", "importing pylossops has turned the GIL on")
    shop.test([python], tests=THREAD_TESTS)


STEPS: dict[str, Callable[[Workshop], object]] = {
    "contents": contents,
    "auditwheel": audit,
    "import-time": import_time,
    "oldest-numpy": oldest_numpy,
    "newest-numpy": run_quick_tests,
    "other-python": other_python,
    "free-threaded": free_threaded,
    **{
        source + suffix: partial(install_and_run_demo, source=source, nvcc=nvcc)
        for suffix, nvcc in (("", False), ("-cuda", True))
        for source in SOURCES
    },
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", help="the command or absolute path for other-python")
    sys.exit(run_steps(parser, STEPS))
