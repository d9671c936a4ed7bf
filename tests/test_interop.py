"""Host arrays of other libraries."""

import numpy as np
import pytest
from support import BFLOAT16, assert_same_bits, every_float, f32, peer

import pylossops
from pylossops.testing import ulp_error

loss = pylossops.sigmoid_cross_entropy_with_logits
X, Z = f32([[1, -2, 3], [0.5, 8, -4]]), f32([[0, 1, 1], [1, 0, 0]])


@every_float
def test_tensors_give_tensors(ops, dtype):
    torch = peer("torch")
    x = torch.tensor(X).to(getattr(torch, dtype.name)).T
    mean, grad = ops.binary_cross_entropy_with_logits(x, torch.tensor(Z).T > 0, return_grad=True)
    want = ops.binary_cross_entropy_with_logits(X.astype(dtype).T, Z.T, return_grad=True)
    assert (type(mean), mean.shape, grad.dtype) == (torch.Tensor, (), x.dtype)
    assert_same_bits(mean.numpy(), want[0])
    assert ulp_error(grad, want[1]).max() == 0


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


def test_the_reference_takes_the_same_arrays():
    class OnlyDlpack:
        __dlpack__, __dlpack_device__ = X.__dlpack__, X.__dlpack_device__

    out = peer("torch").zeros(2, 3)
    assert pylossops.reference.relu(OnlyDlpack(), out=out) is out
    assert out.tolist() == np.maximum(X, 0).tolist()
