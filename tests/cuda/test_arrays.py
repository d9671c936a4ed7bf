"""GPU arrays, on the emulator and on any real GPU."""

import gc

import numpy as np
import pytest

import pylossops
from pylossops import cuda, reference
from tests.cuda.support import Foreign, X, Z, loss, training_loss
from tests.support import (
    FLOATS,
    INTEGERS,
    assert_accurate,
    assert_same_bits,
    each_value,
    every_layout,
    f32,
)

pytestmark = pytest.mark.usefixtures("gpu_ops")


@each_value
@every_layout
@pytest.mark.parametrize("dtype", [np.dtype(bool), *INTEGERS, *FLOATS], ids=str)
def test_round_trip(dtype, layout):
    values = (np.arange(24).reshape(2, 3, 4) % 5).astype(dtype)
    on_gpu = cuda.to_device(layout(values))
    assert (on_gpu.shape, on_gpu.dtype) == (values.shape, dtype)
    assert_same_bits(cuda.to_device(on_gpu).numpy(), values)


@pytest.mark.parametrize("values", [2.5, [], [[1, 2]], np.broadcast_to([1.0, 2], (3, 2))], ids=str)
def test_round_trip_of_odd_inputs(values):
    assert_same_bits(cuda.to_device(values).numpy(), np.asarray(values))


def test_the_main_operand_decides_where_results_are():
    x, z = cuda.to_device(X), cuda.to_device(Z)
    want = reference.sigmoid_cross_entropy_with_logits(X, Z, X[0] ** 2)
    for device in (None, "cpu", "cuda", "cuda:0"):
        on_gpu = loss(x, Z, cuda.to_device(X[0] ** 2), device=device)
        assert type(on_gpu) is cuda.DeviceArray
        assert_accurate(on_gpu.numpy(), want)
        assert_accurate(loss(X, z, X[0] ** 2, device=device), want)
    assert_accurate(
        f32(float(training_loss(x, z))), reference.binary_cross_entropy_with_logits(X, Z)
    )


def test_out_may_be_anywhere():
    want = reference.sigmoid_cross_entropy_with_logits(X, Z)
    on_gpu, on_host = cuda.to_device(X), np.zeros_like(X).T.copy().T
    assert loss(on_gpu, Z, out=on_host) is on_host
    assert_accurate(on_host, want)
    assert pylossops.sigmoid_cross_entropy_with_logits_(on_gpu, Z) is on_gpu
    assert_accurate(on_gpu.numpy(), want)
    assert_accurate(loss(X, Z, out=cuda.to_device(X)).numpy(), want)


def test_logits_survive_a_bad_target():
    x, z = cuda.to_device(X), Z.copy()
    z[59, 48] = 255
    with pytest.raises(ValueError, match=r"target is 255 at position \(59, 48\)"):
        training_loss(x, cuda.to_device(z), return_grad=True, out=(None, x))
    assert_same_bits(x.numpy(), X)


@pytest.mark.parametrize("versioned", [False, True])
def test_any_dlpack_producer(versioned):
    x = Foreign(X, versioned)
    got = loss(x, Foreign(Z, versioned))
    assert x.streams == [1]
    with pytest.raises(TypeError, match="expected a writable"):
        loss(x, Z, out=x)
    del x
    gc.collect()
    assert_accurate(got.numpy(), reference.sigmoid_cross_entropy_with_logits(X, Z))


def test_dlpack_export():
    x = cuda.to_device(X)
    assert x.__dlpack_device__() == (2, 0)
    assert '"dltensor"' in repr(x.__dlpack__())
    assert '"dltensor_versioned"' in repr(x.__dlpack__(max_version=(1, 0), copy=True))
    assert '"dltensor"' in repr(x.__dlpack__(dl_device=(1, 0)))
    with pytest.raises(BufferError):
        x.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(ValueError, match="stream is -2"):
        x.__dlpack__(stream=-2)
    with pytest.raises(TypeError, match=r"call \.numpy"):
        np.asarray(x)


def test_a_gpu_that_is_not_there():
    with pytest.raises(cuda.CudaError, match=r"logits\(\): there is no cuda:99"):
        loss(X, Z, device="cuda:99")


def test_out_of_memory_is_survived():
    with pytest.raises(MemoryError, match=r"to_device\(\): CUDA failed while allocating"):
        cuda.to_device(np.broadcast_to(1.0, 2**40))
    assert_same_bits(cuda.to_device(X).numpy(), X)
