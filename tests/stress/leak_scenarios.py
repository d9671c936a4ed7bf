"""What test_memory.py runs in a child process to look for leaks."""

import ctypes
import functools
import gc
import sys

import ml_dtypes
import numpy as np

import pylossops
from pylossops import _interop, _lossops
from pylossops._interop import overlap
from tests.stress.every_call import (
    ACTIVATIONS,
    Call,
    calls_without_out,
    every_call,
    fits,
    outputs_like,
    stretched,
)
from tests.stress.limit_scenarios import mapped_bytes

ERRORS = (TypeError, ValueError, MemoryError)
PERIODS = 3  # the median growth counts


class MallocInfo(ctypes.Structure):
    _fields_ = [
        ("before", ctypes.c_size_t * 7),
        ("in_use", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    ]


mallinfo = ctypes.CDLL(None).mallinfo2
mallinfo.restype = MallocInfo


class Exporter:
    """An array that is known only through DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def good_variants(call):
    out = outputs_like(call())
    yield call
    yield functools.partial(call, out=out)
    yield call.with_arrays(Exporter)
    yield call.with_arrays(np.ndarray.tolist)
    first = call.arguments[0]
    if fits(out[0], first):  # in place, and overlapping
        own = Call(call.name, (first.copy(), *call.arguments[1:]), call.options)
        for target in (own.arguments[0], np.flip(own.arguments[0])):
            yield functools.partial(overwrite, own, first, (target, *out[1:]))


def overwrite(call, values, out):
    call.arguments[0][...] = values
    call(out=out)


def bad_variants(call):
    """They fail at each stage: reading arguments, planning, allocating, out= and running."""
    last, count = call.arrays[-1], len(call())
    yield call.with_arrays(lambda a: a.astype("c8") if a is last else a)
    yield call.with_arrays(lambda a: np.ma.masked_array(a) if a is last else a)
    yield call.with_arrays(lambda a: stretched(a, 2**46))
    yield functools.partial(call, device="abacus")
    yield functools.partial(call, out=(*[None] * (count - 1), np.ones(99, "f4")))
    if len(call.arrays) > 1:
        yield call.with_arrays(lambda a: np.ones(99, a.dtype) if a is last else a)
    if "sigmoid" not in call.name and any(a.dtype.kind == "i" for a in call.arrays):
        yield call.with_arrays(lambda a: a + 999 if a.dtype.kind == "i" else a)


def refused(call):
    try:
        call()
    except ERRORS:
        return
    raise AssertionError(f"{call} was accepted")


def reachable(roots):
    """The arrays, options and containers that the calls are given."""
    found, pending = {}, list(roots)
    while pending:
        item = pending.pop()
        if id(item) not in found:
            found[id(item)] = item
            if isinstance(item, functools.partial | Call | Exporter | tuple | list | dict):
                pending += gc.get_referents(item)
    return list(found.values())


def usage(watched):
    """Python's blocks, malloc's bytes, mapped bytes, and each object's references."""
    pylossops.empty_cache()
    sys._clear_type_cache()  # it holds the names of attributes
    gc.collect()
    totals = sys.getallocatedblocks(), mallinfo().in_use, mapped_bytes()
    return [*totals, *map(sys.getrefcount, watched)]


def many_calls(total):
    small = every_call(3, 8)
    calls = [variant for call in small for variant in good_variants(call)]
    calls += [functools.partial(refused, bad) for call in small for bad in bad_variants(call)]
    calls += every_call(3, 8, ml_dtypes.bfloat16) + every_call(3, 130, "f8", ACTIVATIONS)
    calls += calls_without_out(3, 8) + calls_without_out(64, 40)
    calls += every_call(64, 520)  # with threads, and through the cache
    dtypes = [np.dtype(kind) for kind in ("f4", "f8", "i4", "i8", "?", ml_dtypes.bfloat16)]
    watched = reachable([calls, dtypes, ERRORS, None, True, False, (), np.ndarray, np.float32])
    for module in (_interop, _lossops, overlap):  # what the C code calls
        watched += [module, *vars(module).values()]

    # A leak grows in every period, unlike the caches of Python, NumPy and malloc.
    rounds = -(-total // (PERIODS * len(calls)))
    history = np.zeros((PERIODS + 1, 3 + len(watched)), "i8")
    for record, repeats in zip(history, [3, *[rounds] * PERIODS], strict=True):
        for _ in range(repeats):
            for call in calls:
                call()
        record[:] = usage(watched)
    blocks, heap, mapped, *references = np.sort(np.diff(history, axis=0), axis=0)[PERIODS // 2]
    # One leak in just one of the calls would cost a block, 32 bytes or 128 KiB in every round.
    assert blocks < rounds / 2, f"{blocks} more Python blocks"
    assert heap < rounds * 16, f"{heap} more bytes from malloc"
    assert mapped < 2**20, f"{mapped} more bytes are mapped"
    drifted = [pair for pair in zip(watched, references, strict=True) if abs(pair[1]) >= rounds / 2]
    assert not drifted, f"{len(drifted)} reference counts drift, such as {drifted[0]}"
