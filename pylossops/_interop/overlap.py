"""Exact tests for shared memory, once an address range has suggested it."""

from types import SimpleNamespace
from typing import Any

import numpy as np

Layout = tuple[int, tuple[int, ...], tuple[int, ...], int]
"""An array's address, shape, strides and item size."""

_MAX_WORK = 1_000_000  # the problem is NP-complete; past this, overlap is assumed


def _view(layout: Layout) -> np.ndarray[Any, Any]:
    """An array with that layout. It is never read, so the address may be a GPU's."""
    address, shape, strides, size = layout
    interface = {"version": 3, "data": (address, True), "shape": shape, "strides": strides}
    return np.asarray(SimpleNamespace(__array_interface__={**interface, "typestr": f"|V{size}"}))


def _share(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> bool:
    try:
        return np.shares_memory(a, b, max_work=_MAX_WORK)  # type: ignore[arg-type,unused-ignore]
    except np.exceptions.TooHardError:
        return True


def overlap(a: Layout, b: Layout) -> bool:
    return _share(_view(a), _view(b))


def overlaps_itself(layout: Layout) -> bool:
    # Two elements that collide can be shifted until their common indices, and one more, are 0.
    array = _view(layout)
    while array.ndim:
        if _share(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False
