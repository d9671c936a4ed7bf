"""Which GPUs can be used, and which one an array is on. All of it runs in the emulator."""

import runpy

import numpy as np
import pytest

from pylossops import cuda, reference
from tests.cuda.support import X, Z, fresh_emulator, loss
from tests.support import assert_accurate

WANT = reference.sigmoid_cross_entropy_with_logits(X, Z)
FLAWS = {
    "no code": (
        lambda emulator, gpu: emulator.set_arch(gpu, 70),
        r"no code that runs on cuda:{}, an sm_70 \(no kernel image.*PYLOSSOPS_CUDA_ARCHS=70",
    ),
    "no pools": (
        lambda emulator, gpu: emulator.remove_pools(gpu),
        "cuda:{} has no memory pools.*use another GPU",
    ),
}
every_flaw = pytest.mark.parametrize(("spoil", "reason"), FLAWS.values(), ids=FLAWS)


emulator = pytest.fixture(fresh_emulator)


@every_flaw
def test_an_unusable_gpu_is_not_available_and_calls_say_why(emulator, cupy, spoil, reason):
    spoil(emulator, 0)
    assert not cuda.is_available()
    x = cupy.asarray(X)
    for call in (
        lambda: loss(X, Z, device="cuda"),
        lambda: loss(X, Z, device="cuda:0"),
        lambda: loss(x, x),
        lambda: loss(x[::2], Z[::2], device="cuda:1"),  # gathering it takes a kernel
        lambda: cuda.to_device(X),
        lambda: cuda.to_device(x),
    ):
        with pytest.raises(cuda.CudaError, match=reason.format(0)):
            call()
    assert_accurate(loss(x, Z, device="cpu", out=np.empty_like(X)), WANT)


@every_flaw
def test_the_current_gpu_decides_among_mixed_ones(emulator, capsys, spoil, reason):
    spoil(emulator, 1)
    assert cuda.is_available()
    assert_accurate(loss(X, Z, device="cuda"), WANT)
    assert not emulator.has_context(1)
    emulator.set_device(1)
    assert not cuda.is_available()
    assert_accurate(loss(X, Z, device="cuda:0"), WANT)
    with pytest.raises(cuda.CudaError, match=reason.format(1)) as refusal:
        loss(X, Z, device="cuda")
    runpy.run_module("pylossops", run_name="__main__")
    first, second = capsys.readouterr().out.splitlines()[-2:]
    assert first == "cuda:0: emulator, sm_90, 1024 MiB"
    assert second.endswith(f"MiB, unusable: {str(refusal.value).partition(': ')[2]}")


def test_a_gpu_that_was_built_for_is_judged_without_a_context(emulator):
    emulator.remove_pools(1)
    assert cuda.is_available()
    assert ["unusable" in name for name in cuda._gpu_names()] == [False, True]
    assert [emulator.has_context(gpu) for gpu in (0, 1)] == [False, False]


@pytest.mark.parametrize(("arch", "driver"), [(91, 13000), (90, 12080)])
def test_any_other_is_tried(emulator, arch, driver):
    emulator.set_arch(0, arch)
    emulator.set_driver(driver)
    assert cuda.is_available()
    assert [emulator.has_context(gpu) for gpu in (0, 1)] == [True, False]
    assert_accurate(loss(X, Z, device="cuda"), WANT)


def test_a_gpu_that_takes_no_process_is_not_available(emulator):
    emulator.prohibit(0)
    assert not cuda.is_available()
    with pytest.raises(cuda.CudaError, match="busy or unavailable"):
        cuda.to_device(X)


def test_a_passing_failure_is_not_remembered(emulator):
    emulator.set_arch(0, 91)
    for failing in range(1, 100):
        emulator.fail_call(failing)
        if cuda.is_available():
            break
    assert 5 < failing < 99
    assert emulator.fail_call(0) > 0, "a failure went unnoticed"


@pytest.fixture(params=[lambda gpu: 0, lambda gpu: gpu], ids=["id 0", "own id"])
def managed(request, cupy, monkeypatch):
    """Makes managed arrays on GPU 1, as DLPack says to export them and as newer CuPy does."""
    monkeypatch.setattr(cupy, "managed_id", request.param)

    def on_second_gpu(values):
        with cupy.cuda.Device(1):
            return cupy.asarray(values)

    return on_second_gpu


def test_managed_memory_runs_on_its_own_gpu(emulator, cupy, managed):
    got = loss(managed(X)[1:], managed(Z)[1:])
    assert (got.device.id, emulator.current_device()) == (1, 0)
    assert [emulator.queued(stream.ptr) > 0 for stream in cupy.streams] == [False, True]
    assert emulator.host_waits() == 0
    assert_accurate(got.get(), WANT[1:])


def test_managed_memory_beside_ordinary_memory_is_not_copied(emulator, cupy, managed):
    with cupy.cuda.Device(1):
        x = cuda.to_device(X)
    out = managed(np.zeros_like(X))
    assert loss(x, managed(Z), out=out) is out
    assert emulator.host_waits() == 0
    assert_accurate(out.get(), WANT)


def test_managed_memory_of_another_gpu_is_ordered_on_its_own_stream(cupy, managed):
    z, out = managed(1 - Z), managed(np.zeros_like(X))
    with cupy.cuda.Device(1):
        z.set(Z)
        out.set(7)
    assert_accurate(loss(cuda.to_device(X), z, out=out).get(), WANT)


def test_managed_memory_of_any_dlpack_producer(managed):
    class Producer:
        def __dlpack_device__(self):
            return 13, 0

        def __dlpack__(self, stream):
            return managed(X).__dlpack__(stream=-1)

    got = loss(Producer(), Z)
    assert got.__dlpack_device__() == (2, 1)
    assert_accurate(got.numpy(), WANT)


def test_a_cupy_array_that_must_be_copied_stays_on_its_gpu(cupy):
    records = np.zeros(X.shape, "f4,u1")
    records["f0"] = X
    with cupy.cuda.Device(1):
        packed = cupy.asarray(records)
    got = loss(packed._view(packed.layout["f0"]), Z)
    assert got.device.id == 1
    assert_accurate(got.get(), WANT)


@pytest.mark.parametrize(
    ("gpu", "error", "message"),
    [(-1, ValueError, "is on GPU -1"), (64, cuda.CudaError, "there is no cuda:64")],
)
def test_an_array_on_a_gpu_that_is_not_there(cupy, gpu, error, message):
    z = cupy.asarray(Z)
    z.memory.dlpack_device = 2, gpu
    with pytest.raises(error, match=message):
        loss(X, z)
