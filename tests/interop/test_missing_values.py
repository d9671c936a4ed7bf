"""Arrays with no values to read, and calls whose derivative or trace would be lost."""

import collections
import contextlib
import ctypes
import functools
import warnings

import numpy as np
import pytest

import pylossops
from pylossops import reference
from tests.support import assert_same_bits, each_value, f32, peer

X, Z = f32([[1, -2, 3], [0.5, 8, -4]]), f32([[0, 1, 1], [1, 0, 0]])
BINARY = "binary_cross_entropy_with_logits"


@pytest.fixture
def torch():
    return peer("torch")


class Forwarder:
    """Hides what kind of array it holds."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return (1, 0)

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def assert_refused(ops, bad, cause, as_out=True):
    """In each position of a call, which must leave the other operands as they were."""
    for name in ["logits", "target", "weight", "pos_weight", "out_grad"]:
        x = X.copy()
        operands = {"logits": x, "target": Z, "reduction": "none", name: bad}
        with pytest.raises(TypeError, match=rf"{BINARY}\(\): {name} .*{cause}"):
            ops.binary_cross_entropy_with_logits(**operands, return_grad=True, out=(None, x))
        assert_same_bits(x, X)
    if isinstance(bad, tuple):  # as `out`, it would list the results
        return
    with pytest.raises(TypeError, match=rf"relu\(\): out .*{cause if as_out else 'writable'}"):
        ops.relu(X, out=bad)


# Tensors without memory. Each maker takes a real tensor and an index, and calls `use` on the slice.


def fake(torch, real, index, use):
    use(peer("torch._subclasses").FakeTensorMode().from_tensor(real)[index])


def meta(torch, real, index, use):
    use(real.to("meta")[index])


def functional(torch, real, index, use):
    torch.func.functionalize(lambda x: (use(x[index]), x)[1])(real)


def batched(torch, real, index, use):
    torch.vmap(lambda x: (use(x[index]), x)[1])(real[None])


def in_grad(torch, real, index, use):
    torch.func.grad(lambda x: (use(x.detach()[index]), x.sum())[1])(real)


def in_jvp(torch, real, index, use):
    torch.func.jvp(lambda x: (use(x.detach()[index]), x)[1], (real,), (real,))


def zero(torch, real, index, use):
    use(torch._efficientzerotensor(real.shape)[index])


def freed(torch, real, index, use):
    part = real[index]
    real.untyped_storage().resize_(0)
    use(part)


def shrunk(torch, real, index, use):
    part = real[index]
    real.untyped_storage().resize_(part[-1, -1].storage_offset() * 4 + 3)  # one byte short
    use(part)


@contextlib.contextmanager
def group_of_one():
    library = peer("torch.distributed")
    store = peer("torch.testing._internal.distributed.fake_pg").FakeStore()  # opens no socket
    library.init_process_group("fake", store=store, rank=0, world_size=1)
    try:
        yield
    finally:
        library.destroy_process_group()


def dtensor(torch, real, index, use):
    library = peer("torch.distributed._tensor")
    with group_of_one():
        use(library.DTensor.from_local(real, library.init_device_mesh("cpu", (1,)))[index])


def pending(torch, real, index, use):
    use(peer("torch.distributed._functional_collectives").AsyncCollectiveTensor(real)[index])


CAUSES = {
    fake: r"FakeTensor with no memory.*pylossops\.torch",
    meta: r"meta tensor.*pylossops\.torch",
    functional: "functional tensor",
    batched: "wrapper with no storage",
    in_grad: "wrapper with no storage",
    in_jvp: "wrapper with no storage",
    zero: "zero tensors",
    freed: "freed or shrunk",
    shrunk: "freed or shrunk",
    dtensor: r"DTensor with no memory.*to_local\(\)",
    pending: r"AsyncCollectiveTensor with no memory.*wait\(\)",
}
# Each gives the shape of X from a (4, 3) tensor.
SLICES = {"start": np.s_[:2], "offset": np.s_[2:], "strided": np.s_[1::2]}
every_kind = pytest.mark.parametrize("make", CAUSES)


def for_each_slice(torch, make, use):
    used = []
    for index in SLICES.values():
        make(torch, torch.rand(4, 3), index, lambda bad: used.append(use(bad)))
    assert len(used) == len(SLICES)


@each_value
@every_kind
def test_a_tensor_without_memory(ops, torch, make):
    def use(bad):
        with warnings.catch_warnings(action="error"):
            assert_refused(ops, bad, CAUSES[make])

    for_each_slice(torch, make, use)


def in_sequences(item):
    return [[item], (item, item), [[(item,)]], collections.deque([item]), [item.shape, [item]]]


@each_value
@every_kind
def test_a_tensor_without_memory_in_a_sequence(ops, torch, make):
    def use(bad):
        for held in in_sequences(bad):
            assert_refused(ops, held, f"has an item that .*{CAUSES[make]}", as_out=False)
            with pytest.raises(TypeError, match=CAUSES[make]):
                reference.relu(held)

    for_each_slice(torch, make, use)


def test_sequences_that_have_their_values(ops, torch):
    rows = torch.tensor(X)
    for held in (list(rows), [list(row) for row in rows], (rows[0], X[1]), [*map(list, X)]):
        assert_same_bits(ops.tanh(held), ops.tanh(X))
    endless = []
    endless += [endless, endless]
    for bad in ([[1], [2, 3]], endless):
        with pytest.raises((TypeError, ValueError), match="cannot be used as an array"):
            ops.relu(bad)


@every_kind
def test_the_other_functions_that_read_a_tensor(torch, make):
    def use(bad):
        for call in [
            lambda: reference.relu(bad),
            lambda: reference.relu(X, out=bad),
            lambda: pylossops.testing.ulp_error(X, bad),
            lambda: pylossops.cuda.to_device(bad),
        ]:
            with pytest.raises(TypeError, match=CAUSES[make]):
                call()

    for_each_slice(torch, make, use)


TRANSFORMED = (functional, batched, in_grad, in_jvp)  # which the bridge takes


@each_value
@pytest.mark.parametrize("make", [each for each in CAUSES if each not in TRANSFORMED])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_as_a_weight_of_the_bridge(torch, make, requires_grad):
    ours = peer("pylossops.torch")
    x, z = torch.tensor(X, requires_grad=requires_grad), torch.tensor(Z)

    def use(bad):
        for call in [
            lambda: ours.binary_cross_entropy_with_logits(x, z, weight=bad),
            lambda: ours.binary_cross_entropy_with_logits(x, z, pos_weight=bad, reduction="none"),
            lambda: ours.cross_entropy(x, torch.tensor([0, 1]), weight=bad),
        ]:
            with pytest.raises(TypeError, match=f"weight .*{CAUSES[make]}"):
                call()

    for_each_slice(torch, make, use)


def test_a_dtensor_as_the_input_of_the_bridge(torch):
    def use(bad):
        with pytest.raises(TypeError, match=r"logits is a DTensor.*\.to_local\(\)"):
            peer("pylossops.torch").cross_entropy(bad, torch.tensor([0, 1]))

    for_each_slice(torch, dtensor, use)


@pytest.mark.parametrize("name", ["target", "weight", "pos_weight"])
def test_a_meta_operand_beside_real_logits_in_the_operator(torch, name):
    operands = {"target": torch.tensor(Z), name: torch.ones(2, 3, device="meta")}
    with torch.device("cpu"), pytest.raises(TypeError, match=f"{name} is a meta tensor"):
        peer("pylossops.torch").binary_cross_entropy_with_logits(torch.tensor(X), **operands)


def test_logits_freed_before_backward(torch):
    x = (2 * torch.ones(4, 3000, requires_grad=True))[2:]  # a small loss does not read them again
    loss = peer("pylossops.torch").cross_entropy(x, torch.tensor([0, 1]))
    x.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match="logits has storage that was freed"):
        loss.backward()


def test_a_lazy_negation_of_freed_storage(ops, torch):
    negated = torch.ones(4, 3, dtype=torch.complex64).conj().imag[2:]
    negated.untyped_storage().resize_(0)
    assert_refused(ops, negated, "freed or shrunk")


@each_value
@pytest.mark.parametrize("make", [fake, zero, freed, batched, functional])
def test_empty_tensors_need_no_memory(ops, torch, make):
    shapes = []
    make(torch, torch.ones(4, 3), np.s_[2:2], lambda x: shapes.append(ops.relu(x).shape))
    make(torch, torch.ones(4, 3), np.s_[2:2], lambda x: shapes.append(reference.relu(x).shape))
    assert shapes == [(0, 3)] * 2


def test_an_empty_meta_tensor_has_no_device_for_a_result(ops, torch):
    assert_refused(ops, torch.ones(0, 3, device="meta"), CAUSES[meta])


def test_tensors_that_have_their_memory(ops, torch):
    class Tagged(torch.Tensor):
        pass

    def cut_to_fit(x):
        x.untyped_storage().resize_(x[-1, -1].storage_offset() * 4 + 4)
        return x

    for x in [
        torch.tensor(X).as_subclass(Tagged),
        torch.nn.Parameter(torch.tensor(X), requires_grad=False),
        torch.from_numpy(X.copy()),
        torch.tensor(X).share_memory_(),
        *(cut_to_fit(torch.randn(4, 3)[index]) for index in SLICES.values()),
    ]:
        want = ops.tanh(x.numpy().copy())
        assert_same_bits(ops.tanh(x).numpy(), want)
        assert ops.tanh(x, out=x) is x
        assert_same_bits(x.numpy(), want)
    assert ops.relu(torch.ones(1).expand(5, 7)).sum() == 35
    assert ops.relu(torch.tensor(2.0)) == 2


# Derivatives and traces


def test_a_tangent(ops, torch):
    forward_ad, x = torch.autograd.forward_ad, torch.tensor(X)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.rand(4, 3), torch.ones(4, 3))[2:]
        assert_refused(ops, dual, "forward-mode tangent")
        for held in in_sequences(dual):
            assert_refused(ops, held, "forward-mode tangent", as_out=False)
        for plain in (x, dual.detach(), x.long()):
            assert_same_bits(ops.tanh(plain).numpy(), ops.tanh(plain.numpy()))


def test_a_function_that_supplies_the_tangent_itself(ops, torch):
    class Tanh(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.y = ops.tanh(x)
            return ctx.y.clone()

        @staticmethod
        def jvp(ctx, tangent):
            return ops.tanh_grad(ctx.y, tangent)

    forward_ad, x = torch.autograd.forward_ad, torch.tensor(X)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, torch.tensor(Z))
        got, want = (forward_ad.unpack_dual(f(dual)) for f in (Tanh.apply, torch.tanh))
        torch.testing.assert_close(got, want)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.* deprecated")
def test_a_jit_trace(ops, torch):
    def model(x):
        assert_refused(ops, x, r"torch\.jit\.trace records.*pylossops\.torch")
        assert_refused(ops, [x[0], x[1]], r"torch\.jit\.trace records", as_out=False)
        return x * float(ops.relu(np.float32(2)))  # no tensor, so it is a constant

    traced = torch.jit.trace(model, torch.tensor(Z), check_trace=False)
    assert traced(torch.tensor(X)).tolist() == (2 * X).tolist()


@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_make_fx(ops, torch, pre_dispatch):
    def model(x):
        assert_refused(ops, x, r"make_fx records.*pylossops\.torch")
        assert_refused(ops, [x[0], x[1]], "make_fx records", as_out=False)
        return x * float(ops.relu(np.float32(2)))

    make_fx = peer("torch.fx.experimental.proxy_tensor").make_fx
    traced = make_fx(model, pre_dispatch=pre_dispatch)(torch.tensor(Z))
    assert traced(torch.tensor(X)).tolist() == (2 * X).tolist()


def test_modes_that_record_no_graph(ops, torch):
    with torch.device("cpu"), peer("torch.utils.flop_counter").FlopCounterMode(display=False):
        got = ops.tanh(torch.tensor(X))
    assert_same_bits(got.numpy(), ops.tanh(X))


def test_torch_compile_runs_the_call_outside_its_graph(torch):
    torch.compiler.reset()
    compiled = torch.compile(lambda x: 2 * pylossops.relu(x + 1), backend="eager")
    with warnings.catch_warnings(action="ignore"):  # of the break in the graph
        for x in (X, Z):
            assert compiled(torch.tensor(x)).tolist() == (2 * np.maximum(x + 1, 0)).tolist()


# Other libraries


def test_jax_tracers(ops):
    jax = peer("jax")

    def model(x):
        assert_refused(ops, x, "is a JAX tracer", as_out=False)
        with pytest.raises(TypeError, match="is a JAX tracer"):
            reference.relu(x)
        return x.sum()

    assert jax.jit(model)(X) == jax.vmap(model)(X[None])[0] == X.sum()
    assert jax.grad(model)(X).tolist() == np.ones_like(X).tolist()


def test_the_callback_that_the_error_suggests():
    jax = peer("jax")
    assert_same_bits(
        jax.jit(lambda x: jax.pure_callback(pylossops.tanh, x, x))(X), pylossops.tanh(X)
    )


def test_deleted_and_donated_jax_arrays(ops):
    jax = peer("jax")
    deleted, donated = jax.numpy.ones((2, 3)), jax.numpy.ones((2, 3))
    deleted.delete()
    jax.jit(lambda x: x + 1, donate_argnums=0)(donated)
    for bad in (deleted, donated):
        assert_refused(ops, bad, "deleted or donated", as_out=False)
        assert_refused(ops, Forwarder(bad), "deleted", as_out=False)


def test_paddle_tensors_without_memory(ops):
    paddle = peer("paddle")
    with paddle.LazyGuard():
        tensors = [paddle.nn.Linear(2, 3).weight]
    for clear in ("_clear", "_clear_data", "_clear_dataptr", "_clear_to_zero_allocation"):
        tensors.append(paddle.ones([4, 3])[2:])
        getattr(tensors[-1], clear)()
    for bad in tensors:
        assert_refused(ops, bad, "uninitialised or was cleared", as_out=False)
        with pytest.raises(TypeError, match="uninitialised or was cleared"):
            reference.relu(bad)
    assert ops.relu(paddle.ones([0, 3])).shape == (0, 3)


@each_value
@pytest.mark.parametrize("make", [fake, zero, freed, pending])
def test_a_wrapper_around_a_tensor_without_memory(ops, torch, make):
    def use(bad):
        # Some versions of PyTorch refuse to export it.
        cause = "(pointer to no memory|cannot be used as an array)"
        assert_refused(ops, Forwarder(bad), cause, as_out=False)
        with pytest.raises(TypeError, match=cause):
            reference.relu(Forwarder(bad))

    for_each_slice(torch, make, use)


class Misplaced:
    """Exports NumPy's capsule, with other values in the fields of its DLTensor."""

    def __init__(self, array, data, byte_offset, device=1):
        self.array, self.data, self.byte_offset, self.device = array, data, byte_offset, device

    def __dlpack_device__(self):
        return (self.device, 0)

    def __dlpack__(self, stream=None):
        capsule = self.array.__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        fields = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint64.from_address(fields).value = self.data
        ctypes.c_int32.from_address(fields + 8).value = self.device
        ctypes.c_uint64.from_address(fields + 40).value = self.byte_offset
        return capsule


@pytest.mark.parametrize("device", [1, 2], ids=["cpu", "cuda"])
def test_a_null_pointer_with_an_offset(ops, device):
    misplaced = functools.partial(Misplaced, X, device=device)
    cases = [(0, 0), (0, 12), (0, X.ctypes.data), (12, 0), (4, 8), (40_000, 0)]
    # The last is beyond AddressSanitizer's own mappings too.
    for data, byte_offset in cases + [(2**62, 0)] * (device == 1):
        assert_refused(ops, misplaced(data, byte_offset), "pointer to no memory", as_out=False)


def test_capsules_whose_pointer_is_sound(ops):
    assert_same_bits(ops.relu(Misplaced(X, X.ctypes.data - 256, 256)), ops.relu(X))
    assert ops.relu(Misplaced(X[:0], 12, 0)).shape == (0, 3)
    large = np.arange(300_000.0)[::-7]
    assert_same_bits(ops.relu(Forwarder(large)), large)
