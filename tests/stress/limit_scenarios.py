"""What test_memory.py runs in child processes, which limit their own address space."""

import contextlib
import ctypes
import faulthandler
import os
import resource
from pathlib import Path

import numpy as np

import pylossops
from tests.stress.every_call import (
    ACTIVATIONS,
    bits,
    call,
    every_call,
    fits,
    outputs_like,
    row_calls,
    stretched,
)

MIB = 2**20
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]


def mapped_bytes():
    return int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()


@contextlib.contextmanager
def room_for(more_bytes):
    usual = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (mapped_bytes() + more_bytes, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, usual)


@contextlib.contextmanager
def only_room_for(more_bytes):
    """Also takes what malloc has in store, but for the small pieces that Python lives on."""
    pylossops.empty_cache()
    taken = np.zeros(2**15, np.uintp)
    # These keep nearly empty arenas alive, or Python might spend 1 MiB of the room on a new one.
    _pins = [bytes(400) for _ in range(6000)][::1000]
    try:
        with room_for(0):
            limit, most = resource.getrlimit(resource.RLIMIT_AS)
            for count, block in enumerate(iter(lambda: libc.malloc(4096), None)):
                taken[count] = block
            resource.setrlimit(resource.RLIMIT_AS, (limit + more_bytes, most))
            yield
    finally:
        for block in taken[taken != 0].tolist():
            libc.free(block)


def memory_error(call, **options):
    """The message, or None if the call works."""
    try:
        call(**options)
    except MemoryError as error:
        return str(error)
    return None


def too_large_results():
    faulthandler.dump_traceback_later(60, exit=True)  # a look at each element would take days
    for dtype in ("f2", "f8"):
        for small in every_call(3, 8, dtype, ACTIVATIONS):
            want = bits(small())
            most = 2**54 if small.name == "rnnt_loss" else 2**55  # whose rows are twice as large
            for rows in (2**48, most):  # past any address space, and close to 2**63 bytes
                huge = small.with_arrays(lambda array, rows=rows: stretched(array, rows))
                assert str(memory_error(huge)).startswith(f"{small.name}(): "), str(huge)
            assert bits(small()) == want


def no_room_for_results():
    for small in every_call(3, 8):
        want = bits(small())
        large = small.with_arrays(lambda array: stretched(array, 2**17))
        with only_room_for(MIB):
            assert str(memory_error(large)).startswith(f"{small.name}(): the result"), str(large)
            assert bits(small()) == want
        assert memory_error(large) is None


def no_room_for_scratch(shapes):
    """Gives each call more and more room until it works, so that its allocations fail in turn."""
    refused = set()
    for each in (each for shape in shapes for each in every_call(*shape, "f2")):
        results = each()
        first = each.arguments[0]
        kept = first.copy()
        outs = [outputs_like(results)]
        if fits(results[0], first):  # overlap needs a whole result of scratch
            outs.append((np.flip(first), *outs[0][1:]))
        for out in outs:
            for room in (0, *(2**power for power in range(16, 30))):
                with only_room_for(room):
                    message = memory_error(each, out=out)
                if message is None:
                    break
                if message.startswith(f"{each.name}(): cannot allocate"):
                    refused.add((each.name, out is not outs[0]))
                first[...] = kept
            assert bits(out) == bits(results), str(each)
            first[...] = kept
    own_scratch = {name for name, overlaps in refused if not overlaps}
    assert own_scratch >= {
        *("softmax", "cross_entropy", "c_softmax_with_multi_label_cross_entropy_grad"),
        *("max_pool_with_argmax_v2", "max_pool_grad_with_argmax_v2"),
    }, refused
    assert refused >= {("gelu", True), ("sigmoid_cross_entropy_with_logits", True)}, refused


def cache_gives_way():
    x = np.ones(4 * MIB, "f4")
    row = [0.5] * MIB
    pylossops.relu(x[:9], out=x[8::-1])
    with only_room_for(x.nbytes + 4 * MIB):
        pylossops.relu(x[: 3 * MIB])  # freed, and so kept
        assert memory_error(call("relu", x)) is None

        assert memory_error(call("relu", x, out=x[::-1])) is None  # scratch memory
        pylossops.relu(x)
        assert memory_error(call("cross_entropy", row, 0)) is None  # NumPy's copy of a list

        # The first of two results must not stay behind when there is no room for the second.
        assert memory_error(call("tanh_double_grad", x, x, x))
        assert x.copy().all()


def cache_gives_way_to_class_weights():
    x, weight = np.zeros((2, 10**7), "f4"), np.ones(10**7)
    pylossops.relu(np.broadcast_to(np.float32(1), 50_000_000))
    with room_for(MIB):
        loss = pylossops.cross_entropy(x, [0, 1], weight=weight, label_smoothing=0.1)
    assert abs(loss - 16.118095) < 1e-5


def no_room_for_threads():
    """A worker's stack is 1 MiB. The caller has given malloc a reserve for everything else."""

    def threads():
        return len(os.listdir("/proc/self/task"))

    pylossops.set_num_threads(1)
    known = [(each, each()) for each in every_call(256, 601)]
    known = [(each, outputs_like(results), bits(results)) for each, results in known]
    before = threads()
    pylossops.set_num_threads(6)
    for room, workers in [(MIB // 2, 0), (5 * MIB // 2, 2), (1000 * MIB, 5)]:
        with room_for(room):
            for each, out, want in known:
                for array in out:
                    array[...] = 7
                assert bits(each(out=out)) == want, str(each)
        assert threads() == before + workers, (threads() - before, workers)


def no_full_size_temporary(rows, width, dtype, order):
    """Given `out`, a call takes less than a byte for each element, in place too.

    The other arrays are float64 in the other byte order, so they have to be converted. Pooling and
    SSIM copy what they overwrite.
    """
    over_rows = (each for axis in (0, -1) for each in row_calls(3, width, dtype, axis))
    for each in (*over_rows, *every_call(3, width, dtype, ACTIVATIONS)):
        if each.name in ("ctc_loss", "rnnt_loss"):  # tests/sequences/ measures their tables
            continue
        main = each.main_operand
        own = stretched(main, rows).copy(order)

        def large(a, main=main, own=own, name=each.name):
            converts = a.dtype == dtype and "pool" not in name
            return own if a is main else stretched(a.astype(">f8") if converts else a, rows)

        out = tuple(np.empty_like(stretched(np.asarray(r), rows), order=order) for r in each())
        over, each = (*out[:-1], own), each.with_arrays(large)
        with only_room_for(rows * width):
            assert memory_error(each, out=out) is None, str(each)
            if fits(out[-1], own) and "pool" not in each.name and "ssim" not in each.name:
                assert memory_error(each, out=(*out[:-1], np.flip(own))), "an overlap needs a copy"
                assert memory_error(each, out=over) is None, str(each)
