"""What `help()` and tab completion show. The examples themselves run as doctests."""

import doctest
import importlib
import inspect
import re
import rlcompleter

import pytest

import pylossops
from tests.support import ROOT, peer

BRIDGES = ("torch", "jax")
SUBMODULES = [name for name in pylossops.__all__ if inspect.ismodule(getattr(pylossops, name))]


def public(module):
    return {name: getattr(module, name) for name in module.__all__}


def has_running_example(function):
    examples = doctest.DocTestParser().get_examples(inspect.getdoc(function) or "")
    runs = [each.source for each in examples if doctest.SKIP not in each.options]
    return any(f"{function.__name__}(" in source for source in runs)


def test_a_skipped_example_does_not_count():
    def bare(x):
        """Does something to ``x``.

        >>> bare(1)  # doctest: +SKIP
        """

    assert not has_running_example(bare)


# The functions of the other two point to their namesakes.
@pytest.mark.parametrize("name", ["", *sorted({*SUBMODULES} - {"c_ops", "reference"}), *BRIDGES])
def test_every_function_has_a_running_example(name):
    if name in BRIDGES:
        peer(name)
    module = importlib.import_module(f"pylossops.{name}") if name else pylossops
    functions = [each for each in public(module).values() if inspect.isfunction(each)]
    assert functions
    assert [each.__name__ for each in functions if not has_running_example(each)] == []


@pytest.mark.parametrize("path", ["pylossops", *(f"pylossops.{name}" for name in SUBMODULES)])
def test_tab_completion_shows_the_public_names_alone(path):
    offered = rlcompleter.Completer({"pylossops": pylossops}).attr_matches(f"{path}.")
    names = {each.removeprefix(f"{path}.").rstrip("()") for each in offered}
    names -= {*BRIDGES}  # each appears once it is imported
    assert names == set(importlib.import_module(path).__all__)


def test_the_api_page_names_every_function():
    page = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text("utf-8")))
    # The page gives the activations' first gradients by a rule.
    assert [n for n in pylossops.__all__ if not {n, n.removesuffix("_grad")} & page] == []
