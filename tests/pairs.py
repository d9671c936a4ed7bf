"""Thins a test's cross-product of parameters to cases that still hold every pair of values."""

import itertools
from collections import defaultdict


def covering(combinations, together=2):
    """The positions of a few of these tuples that have all their pairs, or values, among them."""
    parts = [set(itertools.combinations(enumerate(each), together)) for each in combinations]
    missing, chosen, uses = set().union(*parts), [], defaultdict(int)

    def gain(i):  # a tie goes to the values that have had the fewest turns
        return len(parts[i] & missing), -sum(uses[part] for part in parts[i])

    while missing:
        chosen.append(max(range(len(parts)), key=gain))
        missing -= parts[chosen[-1]]
        for part in parts[chosen[-1]]:
            uses[part] += 1
    return chosen


def redundant(items):
    """The cases that `make test` leaves out. A real GPU is rare, so it gets all."""
    tests = defaultdict(dict)
    for item in items:
        ids = tuple(item.callspec._idlist) if hasattr(item, "callspec") else ()  # one for each list
        together = 1 if item.get_closest_marker("each_value") else 2
        keeps_all = item.get_closest_marker("every_combination") or "hardware" in ids
        if len(ids) > together and not keeps_all:
            is_gpus = (
                together == 1 and "emulator" in ids
            )  # the CPU and the GPU each get every value
            tests[item.parent, item.originalname, is_gpus, together][ids] = item
    found = set()
    for (*_, together), by_ids in tests.items():
        cases = list(by_ids.values())
        found |= set(cases) - {cases[i] for i in covering(by_ids, together)}
    return found
