"""Calls during CUDA graph capture, in the emulator: each is recorded, or raises harmlessly."""

import contextlib
import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import pylossops
from pylossops import cuda, reference
from tests.cuda import stand_in_cupy
from tests.cuda.support import Foreign, X, Z, fresh_emulator, loss, training_loss
from tests.support import assert_accurate, assert_same_bits, each_value

WANT = reference.sigmoid_cross_entropy_with_logits(X, Z)
LABELS = np.arange(len(X)) % X.shape[1]
both_kinds_of_stream = pytest.mark.parametrize("blocking", [False, True])


emulator = pytest.fixture(fresh_emulator)


@contextlib.contextmanager
def capture(emulator, blocking=False, stream=None):
    stream = stream or stand_in_cupy.stream.ptr
    graph = SimpleNamespace(replay=lambda: emulator.replay(stream))
    emulator.begin_capture(stream, blocking)
    try:
        yield graph
    finally:
        graph.nodes = emulator.end_capture()
    assert graph.nodes >= 0, "the capture was invalidated"
    assert not emulator.is_relaxed()


def pooling(x, z, labels):
    y, argmax = pylossops.max_pool_with_argmax_v2(x[None], 3, 2, 1)
    gradient = pylossops.max_pool_grad_with_argmax_v2
    return y, gradient(x[None], y, argmax, 3, 2, 1, validate=False)


FUSED = {"return_grad": True, "validate": False}
STEPS = {
    "activation": lambda x, z, labels: [pylossops.relu(x[::-1, ::2])],
    "binary loss": lambda x, z, labels: training_loss(x, z, weight=2.0, out_grad=3.0, **FUSED),
    "nothing to check": lambda x, z, labels: pylossops.mse_loss(x, z, return_grad=True),
    "normalised loss": lambda x, z, labels: [loss(x, z, normalize=True)],
    "softmax loss": lambda x, z, labels: pylossops.cross_entropy(x, labels, weight=z[0], **FUSED),
    "one shard": lambda x, z, labels: pylossops.c_softmax_with_cross_entropy(
        x, labels, validate=False
    ),
    "softmax dice": lambda x, z, labels: pylossops.softmax_dice_loss(
        x[None], labels[None], **FUSED
    ),
    "ms-ssim": lambda x, z, labels: pylossops.ms_ssim_loss(
        x, z, data_range=4, window_size=1, scale_weights=(1, 1), **FUSED
    ),
    "ctc": lambda x, z, labels: pylossops.ctc_loss(x, labels[1:3], **FUSED),
    "alignment": lambda x, z, labels: pylossops.forced_align(x, labels[1:3], validate=False),
    "crf": lambda x, z, labels: pylossops.crf_decode(x[:, :3], z[:3, :3]),
    "pooling": pooling,
    "overlapping out": lambda x, z, labels: [loss(x[:-1], z[:-1], out=x[1:])],
}


@both_kinds_of_stream
@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_the_first_call_is_recorded_and_replays_with_new_values(emulator, cupy, step, blocking):
    emulator.set_arch(0, 91)  # so that a kernel is loaded to try the GPU
    arrays = [cupy.asarray(each) for each in (X * 0, Z, LABELS)]
    with capture(emulator, blocking) as graph:
        results = step(*arrays)
    assert graph.nodes > 0
    assert emulator.queued(cupy.stream.ptr) == emulator.queued(0) == emulator.host_waits() == 0
    for values in (X, -X):
        arrays[0].set(values)
        graph.replay()
        for got, want in zip(results, step(cupy.asarray(values), *arrays[1:]), strict=True):
            assert_same_bits(got.get(), want.get())


CAPTURING = "a CUDA graph is being captured"
REFUSALS = {
    "validation": (lambda a: training_loss(a.x, a.z), "needs validate=False"),
    "labels": (lambda a: pylossops.cross_entropy(a.x, a.labels), "needs validate=False"),
    "host operand": (lambda a: loss(a.x, Z), "label is on the host .* same library and GPU as x"),
    "host scalar": (lambda a: pylossops.softmax_grad(a.x, 2.0), "out_grad is on the host"),
    "host out": (lambda a: loss(a.x, a.z, out=X.copy()), "out is on the host"),
    "other GPU": (lambda a: loss(a.x, a.far), "label is on another GPU"),
    "other stream": (lambda a: loss(a.x, a.ours), "label is on another stream"),
    "other library": (lambda a: loss(a.x, a.foreign), "label is on another stream"),
    "out on another stream": (lambda a: loss(a.x, a.z, out=a.ours), "out is on another stream"),
    "run on the host": (lambda a: loss(a.x, a.z, device="cpu"), CAPTURING),
    "run on another GPU": (lambda a: loss(a.x, a.z, device="cuda:1"), CAPTURING),
    "host arrays": (lambda a: loss(X, Z, device="cuda"), CAPTURING),
    "read by a host call": (lambda a: loss(X, a.z), CAPTURING),
    "DeviceArray result": (lambda a: loss(a.ours, a.ours), CAPTURING),
    "DeviceArray out": (lambda a: loss(a.ours, a.ours, out=a.ours), CAPTURING),
    "to_device": (lambda a: cuda.to_device(a.x), CAPTURING),
    "numpy": (lambda a: a.ours.numpy(), CAPTURING),
    "export": (lambda a: a.ours.__dlpack__(stream=stand_in_cupy.stream.ptr), CAPTURING),
    "empty_cache": (lambda a: pylossops.empty_cache(), CAPTURING),
}


@each_value
@both_kinds_of_stream
@pytest.mark.parametrize(("call", "message"), REFUSALS.values(), ids=REFUSALS)
def test_what_cannot_be_recorded_raises_first(emulator, cupy, call, message, blocking):
    arrays = SimpleNamespace(x=cupy.asarray(X), z=cupy.asarray(Z), labels=cupy.asarray(LABELS))
    arrays.ours, arrays.foreign = cuda.to_device(Z), Foreign(Z, True)
    with cupy.cuda.Device(1):
        arrays.far = cupy.asarray(Z)
    emulator.synchronize()
    with capture(emulator, blocking) as graph, pytest.raises(cuda.CudaError, match=message):
        call(arrays)
    assert graph.nodes == emulator.queued(0) == 0
    call(arrays)


@both_kinds_of_stream
def test_host_calls_and_queries_go_on(emulator, cupy, blocking):
    with capture(emulator, blocking) as graph:
        assert cuda.is_available()
        assert_accurate(loss(X, Z), WANT)
    assert graph.nodes == 0


@both_kinds_of_stream
@pytest.mark.parametrize("exported", [False, True])
def test_freeing_a_device_array_waits_for_the_end(emulator, cupy, exported, blocking):
    x, z, ours = cupy.asarray(X), cupy.asarray(Z), cuda.to_device(X)
    if exported:
        ours = ours.__dlpack__(stream=emulator.new_stream())
    emulator.synchronize()
    with capture(emulator, blocking):
        before = emulator.resources()
        del ours
        loss(x, z, out=x)
        assert emulator.resources() == before
    loss(X, Z)
    assert emulator.resources() == before - 1


def test_held_arrays_are_let_go_only_afterwards(emulator, cupy):
    x = cupy.asarray(X)
    gc.collect()
    loss(cuda.to_device(X), cupy.asarray(Z))
    emulator.synchronize()
    with capture(emulator):
        pylossops.relu(x[:], out=x[:])
        assert len(cupy.exported) == 1
    pylossops.relu(X)
    assert len(cupy.exported) == 0


def test_pytorchs_capture_is_noticed(emulator, monkeypatch):
    stream = emulator.new_stream()
    state = SimpleNamespace(
        is_initialized=lambda: True,
        is_current_stream_capturing=lambda: bool(emulator.is_capturing(stream)),
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=state))
    x = cuda.to_device(X)
    with capture(emulator, stream=stream), pytest.raises(cuda.CudaError, match=CAPTURING):
        loss(x, Z)
    assert_accurate(loss(x, Z).numpy(), WANT)


def test_another_threads_capture_is_not_disturbed(emulator):
    def work():
        mean = training_loss(Foreign(X, True), Z)
        return mean.numpy()

    with capture(emulator, stream=emulator.new_stream()) as graph, ThreadPoolExecutor() as pool:
        mean = pool.submit(work).result()
    assert graph.nodes == 0
    assert_accurate(mean, reference.binary_cross_entropy_with_logits(X, Z))


def test_any_capture_that_blocks_the_default_stream_is_noticed(emulator):
    x, dropped = cuda.to_device(X), cuda.to_device(X)
    with capture(emulator, blocking=True, stream=emulator.new_stream()):
        del dropped
        for call in (lambda: loss(x, Z), x.numpy, pylossops.empty_cache):
            with pytest.raises(cuda.CudaError, match="cannot use the default stream while"):
                call()
    pylossops.empty_cache()
    assert emulator.resources() == 1


@pytest.mark.parametrize("prohibited", ["device wait", "default stream", "upload"])
def test_the_emulator_invalidates_a_capture(emulator, cupy, prohibited):
    x = cupy.asarray(X)
    emulator.begin_capture(cupy.stream.ptr, True)
    if prohibited == "device wait":
        status = emulator.synchronize()
    else:
        stream = cupy.stream.ptr if prohibited == "upload" else 0
        status = emulator.refill(stream, x.memory.address, X.ctypes.data, X.nbytes)
    assert (status >= 900, emulator.end_capture()) == (True, -1)
