"""Every relative link in the README and under docs/ leads to a file, and to a heading in it."""

import json
import re
from collections import Counter

import pytest

from tests.support import ROOT

PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(ROOT.glob("docs/*/*.ipynb")),
]


def prose(page):
    """A page's Markdown, without its blocks of code."""
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown"]
        text = "\n".join("".join(cell["source"]) for cell in cells)
    return re.sub(r"^ *```.*?^ *```", "", text, flags=re.S | re.M)


def anchors(page):
    """As GitHub makes them. It numbers a heading's repeats."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    names = Counter(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)
    return {f"{name}-{i}" if i else name for name, count in names.items() for i in range(count)}


def broken_links(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# It's `out=`\n```\n# comment\n```\n[a](#its-out) [b](page.md#its-out) `f[0](x)`\n"
        "[c](https://example.com) [`d`](gone.md) [e](#comment) [f](page.md#its-out-1)\n"
    )
    assert broken_links(page) == ["gone.md", "#comment", "page.md#its-out-1"]
