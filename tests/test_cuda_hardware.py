"""What needs a real GPU: the real array libraries, real streams, and real sizes."""

import numpy as np
import pytest
from pooling_support import STEM, assert_identical, every_dtype, scatter, tied_case, upstream
from support import assert_accurate, every_float, peer
from test_cuda import X, Z, loss, training_loss

import pylossops
from pylossops import cuda, reference

pytestmark = pytest.mark.skipif(not cuda.is_available(), reason="needs a GPU")
WANT = reference.sigmoid_cross_entropy_with_logits(X, Z)


@pytest.fixture
def torch():
    torch = peer("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch was built without CUDA")
    return torch


@every_float
def test_tensors(torch, dtype):
    x = torch.tensor(X, device="cuda").to(getattr(torch, dtype.name)).T[1:]
    z = torch.tensor(Z, device="cuda").T[1:]
    before = torch.cuda.memory_allocated()
    got = loss(x, z)
    assert (got.device, got.dtype) == (x.device, x.dtype)
    assert torch.cuda.memory_allocated() > before
    want = reference.sigmoid_cross_entropy_with_logits(x, z)
    assert_accurate(got.double().cpu().numpy().astype(dtype), want)


def test_pytorchs_current_stream_without_waiting(torch):
    values, z = torch.tensor(X, device="cuda"), torch.tensor(Z, device="cuda")
    x, stream = torch.zeros_like(values), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        training_loss(x, z, return_grad=True, validate=False)  # loading a kernel may wait
        torch.cuda.synchronize()
        torch.cuda._sleep(1_000_000_000)
        x.copy_(values)
        mean, _ = training_loss(x, z, return_grad=True, validate=False)
        assert not stream.query()
        assert_accurate(mean.cpu().numpy(), reference.binary_cross_entropy_with_logits(X, Z))


def test_device_array_goes_to_pytorch_without_a_copy(torch):
    ours = loss(cuda.to_device(X), Z)
    with torch.cuda.stream(torch.cuda.Stream()):
        first, second = torch.from_dlpack(ours), torch.from_dlpack(ours)
        del ours
        assert first.data_ptr() == second.data_ptr()
        assert_accurate(first.cpu().numpy(), WANT)


def test_pinned_memory_may_be_reused_on_return(torch):
    x, z = torch.tensor(X, device="cuda"), torch.tensor(Z).pin_memory()
    torch.cuda._sleep(200_000_000)
    got = loss(x, z)
    z.zero_()
    assert_accurate(got.cpu().numpy(), WANT)


def test_cupy_arrays():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        got = loss(cupy.asarray(X).T[::-1], cupy.asarray(Z).T[::-1])
        assert type(got) is cupy.ndarray
        assert_accurate(got.get(), WANT.T[::-1])


def test_jax_arrays(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = peer("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA plug-in")
    got = loss(jax.numpy.asarray(X), jax.numpy.asarray(Z))
    assert type(got) is cuda.DeviceArray
    assert_accurate(np.asarray(jax.dlpack.from_dlpack(got)), WANT)


@pytest.mark.large_memory
def test_more_than_2_to_the_31_elements(torch):
    size = 2**31 + 1001
    x = torch.zeros(size, dtype=torch.float16, device="cuda")
    z = torch.zeros(size, dtype=torch.bool, device="cuda")
    x[-1] = 60000
    for labels in (z, z[:1].expand(size)):  # the dense kernel, and the general one
        total, grad = training_loss(x, labels, reduction="sum", return_grad=True)
        assert_accurate(total.cpu().numpy(), np.log(2) * (size - 1) + 60000)
        assert (grad[:-1].min().item(), grad[:-1].max().item(), grad[-1].item()) == (0.5, 0.5, 1)


@pytest.mark.large_memory
def test_pooling_a_plane_that_starts_past_2_to_the_31_elements(torch):
    case = tied_case((1, 1024, 1024), "i1", STEM, np.int32)
    x = torch.zeros((2050, 1024, 1024), dtype=torch.int8, device="cuda")
    x[-1:] = torch.tensor(case.x)
    y, argmax = case.forward(pylossops, x)
    assert_identical(y[-1:].cpu().numpy(), case.y)
    assert_identical(argmax[-1:].cpu().numpy(), case.argmax)
    assert not y[:-1].any()
    y[-1:] = torch.tensor(case.grad)
    for geometry in (STEM, ()):
        pylossops.max_pool_grad_with_argmax_v2(x, y, argmax, *geometry, out=x.fill_(1))
        assert_identical(x[-1:].cpu().numpy(), case.dx)
        assert not x[:-1].any()


@every_dtype
def test_pooling_gradient_when_many_blocks_add_to_few_elements(dtype):
    argmax = np.random.default_rng(0).integers(15, size=(3, 300, 400))
    grad = upstream(argmax.shape, dtype, any_order=True)
    dx = pylossops.max_pool_grad_with_argmax_v2((3, 3, 5), grad, argmax, device="cuda")
    assert_identical(dx, scatter((3, 3, 5), grad, argmax))
