"""The pytest plug-in of the steps that run tests."""

from typing import Any

import pytest


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--first-cases", action="store_true", help="one case of each test function")


@pytest.hookimpl(trylast=True)  # type: ignore[untyped-decorator]
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    """Runs last, so it chooses among the cases that -k has left."""
    if config.getoption("first_cases"):
        first: dict[str, Any] = {}
        for item in items:
            first.setdefault(item.nodeid.partition("[")[0], item)
        items[:] = first.values()


def pytest_runtest_logreport(report: Any) -> None:
    """pytest explains failures at the end, which a step that is stopped does not reach."""
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)
