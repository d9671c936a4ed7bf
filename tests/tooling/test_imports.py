"""No imports form a circle, whether at the top of a module or inside a function."""

import ast
import graphlib
import importlib.util

import pytest

from tests.support import ROOT


def with_parents(name):
    parts = name.split(".")
    return {".".join(parts[: i + 1]) for i in range(len(parts))}


def import_graph(root, packages):
    files = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for package in packages
        # A stub counts only where no source follows it.
        for path in [*(root / package).rglob("*.pyi"), *(root / package).rglob("*.py")]
    }
    graph = {}
    for module, path in files.items():
        package = ".".join(path.parent.relative_to(root).parts)
        named = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                named |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                source = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), package
                )
                members = (f"{source}.{alias.name}" for alias in node.names)
                named |= {member if member in files else source for member in members}
        # An import also runs the packages above its target, but for those above the importer.
        above = set().union(*map(with_parents, named)) - with_parents(module)
        graph[module] = (named | above) & files.keys()
    return graph


def find_circle(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return None


def test_no_import_circles():
    graph = import_graph(ROOT, ["pylossops", "benchmarks", "tools"])
    assert "pylossops.cuda" in graph["pylossops"]
    assert find_circle(graph) is None


def test_only_tests_import_tests():
    graph = import_graph(ROOT, ["pylossops", "benchmarks", "tools", "tests"])
    assert "tools" in graph["tests.conftest"]
    assert not [m for m in graph if "tests" in graph[m] and not m.startswith("tests")]


@pytest.mark.parametrize(
    ("source", "is_circle"),
    [
        ("from ..first import name", True),
        ("def late():\n    from .. import first", True),
        ("import top.first", True),
        ("from .. import name", True),
        ("from ..other.leaf import name", True),
        ("from . import leaf", False),
    ],
)
def test_a_circle_is_found(tmp_path, source, is_circle):
    for name, text in {
        "__init__": "from .first import name",
        "first": "from .inner import second",
        "inner/__init__": "",
        "inner/second": source,
        "inner/leaf": "",
        "other/__init__": "from .. import first",
        "other/leaf": "",
    }.items():
        path = tmp_path / "top" / f"{name}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    assert bool(find_circle(import_graph(tmp_path, ["top"]))) == is_circle
