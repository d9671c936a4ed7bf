"""What only the emulator can show: waits, leaks, failing CUDA calls, and that it catches faults."""

import gc
import signal

import numpy as np
import pytest

import pylossops
from pylossops import cuda, reference
from tests.cuda.support import Foreign, X, Z, fresh_emulator, loss, training_loss
from tests.support import assert_accurate, assert_same_bits, f32, run_python
from tools import cuda_emulator

WANT = reference.sigmoid_cross_entropy_with_logits(X, Z)
emulator = pytest.fixture(fresh_emulator)


def test_without_validation_nothing_waits(emulator):
    labels = np.where(X > 6, -100, Z)
    x, z = cuda.to_device(X), Foreign(labels, True)
    before = emulator.host_waits()
    normalized = loss(x, z, 2.0, normalize=True)
    mean, grad = training_loss(x, z, weight=abs(X[0]), return_grad=True, validate=False)
    training_loss(x, z, return_grad=True, validate=False, out=(None, x))
    del x, z  # still in use by the queued kernels
    assert emulator.host_waits() == before
    assert emulator.queued(0) > 0
    want = reference.binary_cross_entropy_with_logits(X, labels, weight=abs(X[0]), return_grad=True)
    assert_accurate(mean.numpy(), want[0])
    assert_accurate(grad.numpy(), want[1])
    assert_accurate(
        normalized.numpy(), reference.sigmoid_cross_entropy_with_logits(X, labels, 2, True)
    )
    assert emulator.host_waits() > before


def test_the_callers_device_is_used_and_restored(emulator):
    x = cuda.to_device(X)
    emulator.set_device(1)
    try:
        z = cuda.to_device(Z)
        assert z.__dlpack_device__() == (2, 1)
        for device in (None, "cuda", "cuda:0", "cuda:1"):
            got = loss(x, z, device=device)
            assert (got.__dlpack_device__(), emulator.current_device()) == ((2, 0), 1)
            assert_accurate(got.numpy(), WANT)
    finally:
        emulator.set_device(0)


def test_every_cuda_status_is_checked(emulator):
    def call():
        return training_loss(X.T, Z.T, weight=Z[:, 0], return_grad=True, device="cuda:0")[1]

    want = call()
    for failing in range(1, 1000):
        emulator.fail_call(failing)
        try:
            call()
        except cuda.CudaError as error:
            assert "CUDA failed while" in str(error)  # noqa: PT017
            continue
        assert emulator.fail_call(0) > 0, "a failure went unnoticed"
        break
    assert failing > 20
    assert_same_bits(call(), want)


def test_nothing_is_leaked(emulator):
    gc.collect()
    pylossops.empty_cache()
    before = emulator.resources()
    training_loss(Foreign(X, False), Z, return_grad=True)[1].__dlpack__()
    with pytest.raises(ValueError, match="target is"):
        training_loss(cuda.to_device(X), X)
    alive = cuda.to_device(X)
    assert emulator.resources() > before
    del alive
    gc.collect()
    pylossops.empty_cache()
    assert emulator.resources() == before


def test_work_goes_to_the_librarys_stream(emulator, cupy):
    got = loss(cupy.asarray(X).transpose([1, 0]), cupy.asarray(Z.T))
    assert type(got) is cupy.ndarray
    assert emulator.queued(cupy.stream.ptr) > 0
    assert emulator.queued(0) == 0
    assert_accurate(got.get(), WANT.T)


def test_streams_are_ordered_in_both_directions(cupy):
    x, ones = cupy.asarray(X), cupy.asarray(np.ones_like(X))
    late_labels = pylossops.sigmoid_cross_entropy_with_logits_grad(
        cuda.to_device(X * 0), 1 - Z, 0.0, 2.0
    )
    out = loss(x, late_labels, out=cuda.to_device(X))  # default stream, theirs, default again
    del late_labels
    assert_accurate(out.numpy(), WANT)
    late_ones = pylossops.sigmoid_cross_entropy_with_logits_(ones, Z)  # theirs, then default
    got = loss(cuda.to_device(X), Z, late_ones)
    assert_accurate(got.numpy(), reference.sigmoid_cross_entropy_with_logits(X, Z, late_ones.get()))


def test_an_input_is_not_overwritten_by_its_own_stream_too_early(cupy):
    z = cupy.asarray(Z)
    got = loss(cuda.to_device(X), z)
    pylossops.sigmoid_cross_entropy_with_logits_(z, Z).get()
    assert_accurate(got.numpy(), WANT)


def test_another_librarys_array_is_held_until_the_kernel_ends(cupy):
    gc.collect()
    got = loss(cuda.to_device(X), cupy.asarray(Z))
    assert len(cupy.exported) == 1
    got.numpy()
    assert len(cupy.exported) == 0


def test_strided_unaligned_and_overlapping_views(cupy):
    x, z = cupy.asarray(X), cupy.asarray(Z)
    assert_accurate(loss(x[::-2, 1::3], z[::-2, 1::3]).get(), WANT[::-2, 1::3])
    assert_accurate(loss(x[:-1], z[:-1], out=x[1:]).get(), WANT[:-1])
    raw = cupy.asarray(np.frombuffer(b"\0" + X.tobytes(), "u1"))
    odd = raw._view(raw.layout[1:].view("f4").reshape(X.shape))
    assert_accurate(pylossops.sigmoid_cross_entropy_with_logits_(odd, z).get(), WANT)


FAULTS = {
    "none": ("reduce.cuh", "Every thread of the block", "Each thread of the block", 0),
    "missing barrier": ("reduce.cuh", "WARP] = value;\n    __syncthreads();", "WARP] = value;", 1),
    "overrun": ("map/dense.cuh", "single < plan.size", "single <= plan.size", -signal.SIGSEGV),
    "write into the margin": (
        "map/dense.cuh",
        "store_pack(output.body, number, narrowed",
        "store_pack(output.body - 16, number, narrowed",
        -signal.SIGABRT,
    ),
    "misaligned load": (
        "packs.cuh",
        "bool is_aligned = has_aligned_packs<T, N>(array);",
        "bool is_aligned = true;\n    array += 8;",
        "trap",
    ),
}


@pytest.mark.parametrize(("file", "right", "wrong", "outcome"), FAULTS.values(), ids=FAULTS)
def test_the_emulator_catches(tmp_path, file, right, wrong, outcome):
    library = cuda_emulator.faulty_library(tmp_path, file, right, wrong)
    check = f"""
        import ml_dtypes, numpy as np, pylossops
        pylossops.cuda._library = {library!r}
        x, z = np.array([np.linspace(-3, 3, 1008), np.ones(1008)], ml_dtypes.bfloat16)
        want = pylossops.reference.binary_cross_entropy_with_logits(x, z)
        got, _ = pylossops.binary_cross_entropy_with_logits(x, z, return_grad=True, device="cuda",
                                                            validate=False)
        assert abs(got - want) < 8 * np.spacing(got), "wrong sum"
    """
    done = run_python(check, check=False)
    assert done.returncode in (
        (-signal.SIGILL, -signal.SIGTRAP) if outcome == "trap" else (outcome,)
    )
    assert {1: "wrong sum", -signal.SIGABRT: "outside an allocation"}.get(
        outcome, ""
    ) in done.stderr


def test_a_build_without_cuda_says_so(monkeypatch):
    pylossops._lossops.forget_gpu()
    monkeypatch.setattr(cuda, "_library", "no such file")
    assert [cuda.is_built(), cuda.is_available(), pylossops.info()["cuda_built"]] == [False] * 3
    with pytest.raises(cuda.CudaError, match="built without CUDA"):
        loss(f32([1]), [1], device="cuda")


@pytest.mark.skipif(not cuda.is_built(), reason="built without nvcc")
def test_a_cuda_build_runs_without_a_gpu_and_says_why():
    check = """
        import pylossops
        assert pylossops.sigmoid_cross_entropy_with_logits(-200.0, 1) == 200
        assert not pylossops.cuda.is_available()
        pylossops.cuda.to_device([1.0])
    """
    error = run_python(check, check=False, CUDA_VISIBLE_DEVICES="").stderr
    assert "CudaError: to_device(): " in error
    assert "no NVIDIA driver" in error or "no CUDA-capable device" in error
