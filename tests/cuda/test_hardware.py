"""What needs a real GPU: the real array libraries, real streams, and real sizes."""

import gc

import numpy as np
import pytest

import pylossops
from pylossops import cuda, reference
from tests.cuda.support import X, Z, loss, training_loss
from tests.pooling.checks import STEM, assert_identical, every_dtype, scatter, tied_case, upstream
from tests.support import assert_accurate, assert_same_bits, every_float, peer, run_python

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


def autograd_batch(torch, name, dtype):
    """Logits with the classes on a strided axis 1, a target, and weights."""
    torch.manual_seed(0)
    x = (3 * torch.randn(6, 7, 300, device="cuda")).to(dtype).transpose(1, 2)
    if name == "cross_entropy":
        target = torch.randint(300, (6, 7), device="cuda")
        return x.requires_grad_(), target, torch.rand(300, device="cuda")
    return x.requires_grad_(), torch.rand_like(x), torch.rand(7, device="cuda")


def assert_like_pytorch(torch, function, name, x, target, weight, reduction="mean"):
    """With a scaled loss, against PyTorch's own in float64."""
    got = function(x, target, weight, reduction=reduction)
    wide = [each.double() if each.is_floating_point() else each for each in (x, target, weight)]
    want = getattr(torch.nn.functional, name)(*wide, reduction=reduction)
    grads = [
        torch.autograd.grad(value, logits, torch.full_like(value, 1024))[0]
        for value, logits in ((got, x), (want, wide[0]))
    ]
    for ours, theirs in ((got, want), grads):
        eps = torch.finfo(ours.dtype).eps
        bound = (1 if ours.itemsize == 2 else 100) * eps * theirs.abs().max().item()
        torch.testing.assert_close(ours.double(), theirs, rtol=0, atol=bound)
    return got


both_autograd_losses = pytest.mark.parametrize(
    "name", ["cross_entropy", "binary_cross_entropy_with_logits"]
)


@both_autograd_losses
@every_float
def test_autograd(torch, name, dtype):
    function = getattr(peer("pylossops.torch"), name)
    x, target, weight = autograd_batch(torch, name, getattr(torch, dtype.name))
    for reduction in ("none", "sum", "mean"):
        got = assert_like_pytorch(torch, function, name, x, target, weight, reduction)
        assert (got.device, got.dtype) == (x.device, x.dtype)


@both_autograd_losses
def test_autograd_compiled_on_a_side_stream(torch, name):
    function = getattr(peer("pylossops.torch"), name)
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        x, target, weight = autograd_batch(torch, name, torch.float32)
        for each in (function, compiled):
            assert_like_pytorch(torch, each, name, x, target, weight)
            with pytest.raises(ValueError, match="target"):
                each(x, target + 300, weight)


def test_autocast_allocates_only_the_gradient(torch):
    cross_entropy = peer("pylossops.torch").cross_entropy
    x = torch.randn(512, 50257, dtype=torch.float16, device="cuda", requires_grad=True)
    labels = torch.randint(50257, (512,), device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with torch.autocast("cuda"):
        mean = cross_entropy(x, labels)
    torch.amp.GradScaler().scale(mean).backward()
    assert (mean.dtype, x.grad.dtype) == (torch.float32, torch.float16)
    assert x.nbytes <= torch.cuda.max_memory_allocated() - before < 1.1 * x.nbytes


def test_cupy_arrays():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        got = loss(cupy.asarray(X).T[::-1], cupy.asarray(Z).T[::-1])
        assert type(got) is cupy.ndarray
        assert_accurate(got.get(), WANT.T[::-1])


def test_cupy_managed_memory_on_every_gpu():
    cupy = pytest.importorskip("cupy")
    for number in range(cupy.cuda.runtime.getDeviceCount()):
        with cupy.cuda.Device(number), cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
            x, z, out = cupy.asarray(X), cupy.asarray(Z), cupy.empty(X.shape, X.dtype)
        got = loss(x, z)
        assert got.device.id == number
        assert cuda.to_device(x).__dlpack_device__() == (2, number)
        assert_accurate(got.get(), WANT)
        assert_accurate(loss(cupy.asarray(X), z, out=out).get(), WANT)


def test_a_pytorch_graph_replays_with_new_values(torch):
    x, z = torch.zeros(X.shape, device="cuda"), torch.tensor(Z, device="cuda")
    labels = torch.arange(len(X), device="cuda") % X.shape[1]

    def step():
        return (
            *training_loss(x, z, weight=2.0, return_grad=True, validate=False),
            *pylossops.cross_entropy(x, labels, return_grad=True, validate=False),
        )

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = step()
    for values in (X, -X):
        x.copy_(torch.tensor(values))
        graph.replay()
        for got, want in zip(results, step(), strict=True):
            assert_same_bits(got.cpu().numpy(), want.cpu().numpy())


@pytest.mark.usefixtures("torch")
def test_the_first_call_of_a_process_can_be_captured():
    check = """
        import pylossops, torch
        x, labels = torch.zeros(8, 4, device="cuda"), torch.zeros(8, device="cuda").long()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            mean = pylossops.cross_entropy(x, labels, validate=False)
        graph.replay()
        print(round(mean.exp().item(), 3))
    """
    assert run_python(check).stdout.strip() == "4.0"


def test_refusals_and_frees_leave_a_pytorch_capture_valid(torch):
    x, z = torch.tensor(X, device="cuda"), torch.tensor(Z, device="cuda")
    ours = cuda.to_device(Z)
    with torch.cuda.stream(torch.cuda.Stream()):
        exported = torch.from_dlpack(cuda.to_device(X))
    refused = [
        lambda: training_loss(x, z),
        lambda: loss(x, Z),
        lambda: loss(x, ours),
        lambda: loss(ours, ours),
        lambda: loss(x, z, device="cpu"),
        lambda: torch.from_dlpack(ours),
        ours.numpy,
        pylossops.empty_cache,
    ]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in refused:
            with pytest.raises(cuda.CudaError, match="is being captured"):
                call()
        del exported
        gc.collect()
        got = loss(x, z)
    graph.replay()
    assert_accurate(got.cpu().numpy(), WANT)


@pytest.mark.parametrize("non_blocking", [False, True])
def test_a_cupy_graph(non_blocking):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        x, z, mean = cupy.asarray(X), cupy.asarray(Z), cupy.zeros((), "f4")
        stream.begin_capture()
        try:
            with pytest.raises(cuda.CudaError, match="is being captured"):
                cuda.to_device(X)
            training_loss(x, z, validate=False, out=mean)
        finally:
            graph = stream.end_capture()
        assert mean.item() == 0
        graph.launch(stream)
        assert_accurate(mean.get(), reference.binary_cross_entropy_with_logits(X, Z))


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
