"""Host arrays of other libraries."""

from functools import partial

import numpy as np
import pytest

import pylossops
from pylossops import reference
from pylossops.testing import ulp_error
from tests.support import BFLOAT16, assert_same_bits, each_value, every_float, f32, nan, peer

loss = pylossops.sigmoid_cross_entropy_with_logits
X, Z = f32([[1, -2, 3], [0.5, 8, -4]]), f32([[0, 1, 1], [1, 0, 0]])


@each_value
@every_float
def test_tensors_give_tensors(ops, dtype):
    torch = peer("torch")
    x = torch.tensor(X).to(getattr(torch, dtype.name)).T
    mean, grad = ops.binary_cross_entropy_with_logits(x, torch.tensor(Z).T > 0, return_grad=True)
    want = ops.binary_cross_entropy_with_logits(X.astype(dtype).T, Z.T, return_grad=True)
    assert (type(mean), mean.shape, grad.dtype) == (torch.Tensor, (), x.dtype)
    assert_same_bits(mean.numpy(), want[0])
    assert ulp_error(grad, want[1]).max() == 0


def test_ctc_takes_the_tensors_that_pytorchs_does(ops):
    torch = peer("torch")
    x = torch.linspace(-3, 3, 40).reshape(2, 5, 4).transpose(0, 1)
    arguments = x, torch.tensor([1, 3, 2], dtype=torch.int32), (5, 4), torch.tensor([2, 1])
    want = ops.ctc_loss(*map(np.asarray, arguments), return_grad=True)
    for got, wanted in zip(ops.ctc_loss(*arguments, return_grad=True), want, strict=True):
        assert isinstance(got, torch.Tensor)
        assert_same_bits(got.numpy(), wanted)


def test_the_main_operand_alone_sets_the_library():
    torch = peer("torch")
    assert type(loss(X, torch.tensor(Z))) is np.ndarray
    assert type(loss(torch.tensor(X), Z.tolist())) is torch.Tensor
    assert loss(torch.zeros(0, 3), torch.zeros(0, 3)).shape == (0, 3)


def test_lazy_negation_is_honoured():
    torch = peer("torch")
    negated = torch.complex(torch.zeros(2, 3), torch.tensor(X)).conj().imag
    assert negated.is_neg()
    assert_same_bits(loss(negated, Z).numpy(), loss(-X, Z))
    with pytest.raises(TypeError, match="out is a lazily negated view"):
        loss(X, Z, out=negated)


def test_autograd_notices_a_write():
    torch = peer("torch")
    saved = torch.tensor(X)
    product = (torch.ones(2, 3, requires_grad=True) * saved).sum()
    assert pylossops.sigmoid_cross_entropy_with_logits_(saved, Z) is saved
    assert_same_bits(saved.numpy(), loss(X, Z))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_an_inference_tensor_as_out(ops):
    torch = peer("torch")
    with torch.inference_mode():
        out = torch.zeros(2, 3)
    assert ops.relu(X, out=out) is out
    assert_same_bits(out.numpy(), ops.relu(X))


def test_unusable_tensors():
    torch = peer("torch")
    x = torch.tensor(X)
    with pytest.raises(TypeError, match=r"label requires grad.*pylossops\.torch"):
        loss(x, x.clone().requires_grad_())
    for bad in (x.to_sparse(), x.to("meta"), x.to(torch.complex64), x.to(torch.float8_e5m2)):
        with pytest.raises(TypeError, match=r"logits\(\): x "):
            loss(bad, Z)
    with pytest.raises(ValueError, match="share memory"):
        loss(x, Z, out=torch.zeros(3).expand(2, 3))


@pytest.mark.parametrize("dtype", [np.dtype("f4"), BFLOAT16], ids=str)
def test_jax_arrays_are_read_and_never_written(dtype):
    x = peer("jax").numpy.asarray(X.astype(dtype))
    assert_same_bits(loss(x, Z), loss(X.astype(dtype), Z))
    with pytest.raises(TypeError, match="expected a writable"):
        pylossops.sigmoid_cross_entropy_with_logits_(x, Z)


def test_paddle_tensors():
    paddle = peer("paddle")
    assert_same_bits(loss(paddle.to_tensor(X), Z), loss(X, Z))
    with pytest.raises(TypeError, match="requires grad"):
        loss(paddle.to_tensor(X, stop_gradient=False), Z)


class OldProducer:
    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return (1, 0)

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def test_a_producer_of_old_capsules():
    assert_same_bits(loss(OldProducer(X[:, ::-1]), OldProducer(Z)), loss(X[:, ::-1], Z))


def test_pooling_gradient_for_an_input_with_no_shape_attribute():
    dx = pylossops.max_pool_grad_with_argmax_v2(OldProducer(np.ones((2, 2))), [[5.0]], [[1]])
    assert dx.tolist() == [[0, 5], [0, 0]]


def test_pandas():
    frame = peer("pandas").DataFrame({"x": X[0], "z": Z[0] > 0})
    assert_same_bits(loss(frame.x, frame.z), loss(X[0], Z[0]))


NUMERIC_COLUMNS = ["Float64", "Float32", "Int64", "UInt8", "boolean"]
NUMERIC_COLUMNS += [f"{name}[pyarrow]" for name in ("double", "int32", "bool")]


def test_a_nullable_table(ops):
    table = peer("pandas").DataFrame({"a": [0.5], "b": [2]}).convert_dtypes()
    assert_same_bits(ops.tanh(table), ops.tanh(np.array([[0.5, 2]])))
    np.testing.assert_allclose(reference.tanh(table), [[0.462117157, 0.964027580]], rtol=1e-9)


@each_value
@pytest.mark.parametrize("dtype", NUMERIC_COLUMNS)
def test_missing_pandas_values_are_nan(ops, dtype):
    pd = peer("pandas")
    if "pyarrow" in dtype:
        peer("pyarrow")
    column, want = pd.array([True, None, False]).astype(dtype), np.array([1, nan, 0])
    cases = [(kind(column), want) for kind in (pd.array, pd.Series, pd.Index)]
    table = pd.DataFrame({"a": column, "b": [True, False, True], "c": f32([2, 3, 4])})
    cases.append((table, np.c_[want, [1, 0, 1], [2, 3, 4]]))
    for data, values in cases:
        for module in (ops, reference):
            # What NumPy itself makes floats of keeps its precision.
            keeps = module is ops and np.asarray(data).dtype == "f4"
            got = module.leaky_relu(data)
            assert got.dtype == ("f4" if keeps else "f8")
            np.testing.assert_array_equal(got, values)
    assert ulp_error(table, cases[-1][1]).max() == 0


def test_nullable_tables_as_other_operands(ops):
    pd = peer("pandas")
    p = np.array([[0.25, 0.75, 0], [0.5, 0.5, 0]])
    labels = np.array([[0, nan, 1], [1, 0.5, nan]])
    for module in (ops, reference):
        got = module.cross_entropy(X, pd.DataFrame(p).convert_dtypes())
        assert_same_bits(got, module.cross_entropy(X, p))
        binary = partial(module.binary_cross_entropy_with_logits, X, ignore_index=nan)
        assert_same_bits(binary(pd.DataFrame(labels).convert_dtypes()), binary(labels))


def test_pandas_data_that_is_not_numeric(ops):
    pd = peer("pandas")
    numbers = pd.array([1, None])
    others = [pd.array(["1", "2"], "string"), pd.to_datetime([0, 1]), np.array([1, 2], object)]
    tables = [pd.DataFrame({"a": numbers, "b": each}) for each in [*others, [1j, 2]]]
    for data in [*tables, *map(pd.Series, others), pd.MultiIndex.from_tuples([(1, 2)])]:
        for module in (ops, reference):
            with pytest.raises(TypeError, match="has dtype"):
                module.relu(data)


def test_the_reference_takes_the_same_arrays():
    out = peer("torch").zeros(2, 3)
    assert reference.relu(OldProducer(X), out=out) is out
    assert out.tolist() == np.maximum(X, 0).tolist()


@pytest.mark.parametrize("in_place", [False, True])
def test_autograd_notices_what_a_failed_call_has_written(ops, in_place):
    torch = peer("torch")
    leaf, saved = torch.ones(2, requires_grad=True), torch.ones(2)
    product = (leaf * saved).sum()
    with pytest.raises(ValueError, match="target is 255"):
        ops.binary_cross_entropy_with_logits(
            saved if in_place else torch.ones(2), [0, 255], reduction="none", out=saved
        )
    if in_place:  # an input survives an error
        assert torch.autograd.grad(product, leaf)[0].tolist() == [1, 1]
    else:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.backward()
