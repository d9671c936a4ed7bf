"""The pytest plug-in of the steps that run tests."""

import os
import subprocess
import sys
from collections.abc import Generator
from typing import Any

import pytest

from pylossops import cuda

HAD_GPU = pytest.StashKey[bool]()


def gpu_works() -> bool:
    try:
        cuda.to_device([0.0]).numpy()
    except (cuda.CudaError, MemoryError):
        return False
    return True


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--first-cases", action="store_true", help="one case of each test function")
    parser.addoption("--after", metavar="ID", help="only the tests that follow this one")


@pytest.hookimpl(trylast=True)  # type: ignore[untyped-decorator]
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    """Runs last, so it chooses among the cases that -k has left."""
    config.stash[HAD_GPU] = gpu_works()
    if config.getoption("first_cases"):
        first: dict[str, Any] = {}
        for item in items:
            first.setdefault(item.nodeid.partition("[")[0], item)
        items[:] = first.values()
    if after := config.getoption("after"):
        del items[: [item.nodeid for item in items].index(after) + 1]


@pytest.hookimpl(wrapper=True)  # type: ignore[untyped-decorator]
def pytest_runtest_protocol(item: Any, nextitem: Any) -> Generator[None, Any, Any]:
    """After a kernel's fault every CUDA call of the process fails, so a new process goes on."""
    failures = item.session.testsfailed
    result = yield
    has_failed = item.session.testsfailed > failures
    if has_failed and nextitem and item.config.stash[HAD_GPU] and not gpu_works():
        if hasattr(item.config, "workerinput"):
            os._exit(1)  # xdist replaces the worker
        arguments = [*item.config.invocation_params.args, f"--after={item.nodeid}"]
        subprocess.run([sys.executable, "-m", "pytest", *arguments], check=False)
        pytest.exit(f"the tests after {item.nodeid} ran in a new process", returncode=1)
    return result


def pytest_runtest_logreport(report: Any) -> None:
    """pytest explains failures at the end, which a step that is stopped does not reach."""
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)


def pytest_collectreport(report: Any) -> None:
    pytest_runtest_logreport(report)
