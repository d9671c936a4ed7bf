"""Thins a test's cross-product of parameters to cases that still hold every pair of values."""

import itertools
from collections import defaultdict


def covering(combinations):
    """The positions of a few of these tuples that have all of their pairs between them."""
    pairs = [set(itertools.combinations(enumerate(each), 2)) for each in combinations]
    missing, chosen = set().union(*pairs), []
    while missing:
        chosen.append(max(range(len(pairs)), key=lambda i: len(pairs[i] & missing)))
        missing -= pairs[chosen[-1]]
    return chosen


def redundant(items):
    """Of the tests with three or more lists of parameters. A real GPU is rare, so it gets all."""
    tests = defaultdict(dict)
    for item in items:
        ids = tuple(item.callspec._idlist) if hasattr(item, "callspec") else ()  # one for each list
        keeps_all = item.get_closest_marker("every_combination") or "hardware" in ids
        if len(ids) > 2 and not keeps_all:
            tests[item.parent, item.originalname][ids] = item
    found = set()
    for by_ids in tests.values():
        cases = list(by_ids.values())
        found |= set(cases) - {cases[i] for i in covering(by_ids)}
    return found
