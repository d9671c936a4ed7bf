"""What `help()` and tab completion show. The examples themselves run as doctests."""

import doctest
import importlib
import inspect
import re
import rlcompleter

import pytest

import pylossops
from tests.support import ROOT, peer

SUBMODULES = [name for name in pylossops.__all__ if inspect.ismodule(getattr(pylossops, name))]

# A formula is code with an operator or a call in it, or else a standard function by its name.
FORMULA = r"``[^`]*(\w\(| [-+*/<>]=? )[^`]*``|\b(logarithm|sine|cosine|tangent)\b"
PARTS = {
    "a formula": FORMULA,
    "shapes": r"[Ss]hape|[Bb]roadcast|``\[\.\.\., ",
    "errors": r"(Type|Value)Error|errors are those of",
}


def public(module):
    return {name: getattr(module, name) for name in module.__all__}


def lacks(function):
    """A function that is no op, such as a setting, needs only an example."""
    text = inspect.getdoc(function) or ""
    prose = " ".join(text.partition(">>>")[0].split())
    is_op = {"x", "y", "input", "device"} & inspect.signature(function).parameters.keys()
    missing = [part for part, pattern in PARTS.items() if is_op and not re.search(pattern, prose)]
    examples = doctest.DocTestParser().get_examples(text)
    runs = [each.source for each in examples if doctest.SKIP not in each.options]
    if not any(f"{function.__name__}(" in source for source in runs):
        missing.append("an example")
    return missing


def test_each_part_can_be_found_lacking():
    def bare(x):
        """Does something to ``x``.

        >>> bare(1)  # doctest: +SKIP
        """

    assert lacks(bare) == [*PARTS, "an example"]


@pytest.mark.parametrize("name", ["", *(n for n in SUBMODULES if n != "reference"), "torch"])
def test_docstrings(name):
    if name == "torch":
        peer("torch")
    module = importlib.import_module(f"pylossops.{name}") if name else pylossops
    functions = [each for each in public(module).values() if inspect.isfunction(each)]
    assert functions
    assert {each.__name__: lacks(each) for each in functions if lacks(each)} == {}


@pytest.mark.parametrize("path", ["pylossops", *(f"pylossops.{name}" for name in SUBMODULES)])
def test_tab_completion_shows_the_public_names_alone(path):
    offered = rlcompleter.Completer({"pylossops": pylossops}).attr_matches(f"{path}.")
    names = {each.removeprefix(f"{path}.").rstrip("()") for each in offered}
    names.discard("torch")  # it appears once it is imported
    assert names == set(importlib.import_module(path).__all__)


def test_the_api_page_names_every_function():
    page = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text()))
    # The page gives the activations' first gradients by a rule.
    assert [n for n in pylossops.__all__ if not {n, n.removesuffix("_grad")} & page] == []
