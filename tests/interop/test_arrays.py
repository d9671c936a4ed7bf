"""The rules for every function, shown on the sigmoid family: inputs, out= and errors."""

import array

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import pylossops
from pylossops import reference
from tests.oracle import check_call
from tests.support import (
    BFLOAT16,
    FLOATS,
    LAYOUTS,
    assert_accurate,
    assert_same_bits,
    each_value,
    every_float,
    every_layout,
    f32,
)

loss = pylossops.sigmoid_cross_entropy_with_logits
loss_grad = pylossops.sigmoid_cross_entropy_with_logits_grad
training_loss = pylossops.binary_cross_entropy_with_logits


def operands(shape, dtype="f4"):
    rng = np.random.default_rng(4)
    values = rng.normal(0, 3, shape), rng.integers(0, 2, shape), rng.uniform(1, 2, shape)
    return [np.asarray(each).astype(dtype) for each in values]


@each_value
@every_float
@every_layout
@pytest.mark.parametrize("shape", [(1500,), (5, 3, 41), (3, 1100)], ids=str)
def test_layout_changes_no_bit(ops, dtype, layout, shape):
    arrays = operands(shape, dtype)
    want = ops.sigmoid_cross_entropy_with_logits(*arrays)
    for moved in ([0], [1], [2], [0, 1, 2]):
        given = [layout(a) if i in moved else a for i, a in enumerate(arrays)]
        assert_same_bits(ops.sigmoid_cross_entropy_with_logits(*given), want)
    out, x = layout(np.zeros_like(want)), layout(arrays[0])
    assert ops.sigmoid_cross_entropy_with_logits(*arrays, out=out) is out
    assert ops.sigmoid_cross_entropy_with_logits_(x, *arrays[1:]) is x
    assert_same_bits(out.astype(dtype), want)
    assert_same_bits(x.astype(dtype), want)


@each_value
@pytest.mark.parametrize("classes", [1, 2, 7, 256, 257, 512, 513, 3000])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_broadcast_weights_equal_expanded_ones(ops, classes, dtype):
    x, z, w = operands((3, 9000 // classes, classes), dtype)
    for part in (w[0, 0], w[0, :, :1], w[:, :1], w[0], w[0, 0, 0], w[0, 0].astype("f2")[::-1]):
        expanded = np.broadcast_to(part, x.shape)
        want = ops.sigmoid_cross_entropy_with_logits(x, z, expanded.copy())
        assert_same_bits(ops.sigmoid_cross_entropy_with_logits(x, z, part), want)
        assert_same_bits(ops.sigmoid_cross_entropy_with_logits(x, z, expanded), want)


def test_random_views(ops):
    rng = np.random.default_rng(5)
    for _ in range(60):
        shape = tuple(rng.integers(1, 7, rng.integers(1, 6)))

        def view(values, shape=shape):
            order = rng.permutation(len(shape))
            layout = rng.choice(list(LAYOUTS.values()))
            return layout(values.transpose(order)).transpose(np.argsort(order))

        x, z, w = map(view, operands(shape, FLOATS[rng.integers(4)]))
        w = w[tuple(slice(rng.choice([1, None])) for _ in shape)]
        check_call(ops, "binary_cross_entropy_with_logits", x, z, weight=w, return_grad=True)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_every_16_bit_value_is_read_exactly_and_rounded_once(ops, dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    z = np.zeros(x.shape, bool)
    with np.errstate(all="ignore"):
        want = ops.sigmoid_cross_entropy_with_logits_grad(x.astype("f4"), z, None, x).astype(dtype)
        got = ops.sigmoid_cross_entropy_with_logits_grad(x, z, None, x)
        np.testing.assert_array_equal(got.astype("f4"), want.astype("f4"))


@pytest.mark.parametrize("bits", [0x7FFFFFFF, 0xFFFFFFFF, 0x7F800001])
def test_a_nan_of_any_payload_survives_rounding_to_bfloat16(ops, bits):
    for at in (0, 13, 22, 31, 100):
        upstream = np.ones(101, "f4")
        upstream.view("u4")[at] = bits
        got = ops.relu_grad(np.ones(101, BFLOAT16), upstream)
        assert np.flatnonzero(np.isnan(got.astype("f4"))).tolist() == [at]


@each_value
@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0, 2), (1,) * 31 + (2,)], ids=str)
def test_degenerate_shapes(ops, shape):
    x, z, w = operands(shape)
    got = ops.sigmoid_cross_entropy_with_logits(x, z, w, normalize=True)
    assert type(got) is np.ndarray
    assert_accurate(got, reference.sigmoid_cross_entropy_with_logits(x, z, w, normalize=True))
    mean = ops.binary_cross_entropy_with_logits(x, z)
    assert type(mean) is np.float32
    assert_accurate(mean, reference.binary_cross_entropy_with_logits(x, z))


class Subclass(np.ndarray):
    pass


@pytest.mark.parametrize(
    "x",
    [
        [1.0, -2.0],
        (1, -2),
        array.array("d", [1, -2]),
        np.array([1.0, -2.0]).view(Subclass),
        np.broadcast_to(np.array([1.0, -2.0]), 2),
    ],
    ids=type,
)
def test_array_likes(x):
    got = loss(x, [True, False])
    assert type(got) is np.ndarray
    assert_same_bits(got, loss(np.array([1.0, -2.0]), np.array([1.0, 0.0])))


def test_scalars():
    assert loss(0.0, 1) == loss(0, True) == loss(np.float64(0), 1.0) == pytest.approx(np.log(2))
    assert loss(np.float16(0), 1).dtype == np.float16


@each_value
@pytest.mark.parametrize(
    "pick",
    [
        lambda m: (m[:-1], m[1:]),
        lambda m: (m[1:], m[:-1]),
        lambda m: (m, m[::-1]),
        lambda m: (m.reshape(150, 150), m.reshape(150, 150).T),
        lambda m: (m[::2], m[1::2]),
    ],
)
def test_overlap_acts_as_if_inputs_were_copied(ops, pick):
    x, out = pick(operands(22500)[0])
    z = np.ones(x.shape)
    want = ops.sigmoid_cross_entropy_with_logits(x, z)
    assert_same_bits(ops.sigmoid_cross_entropy_with_logits(x, z, out=out), want)


def test_out_may_hold_an_input_that_is_broadcast(ops):
    x, z, _ = operands((3000, 7))
    want = ops.sigmoid_cross_entropy_with_logits(x, z, x[0].copy())
    assert_same_bits(ops.sigmoid_cross_entropy_with_logits_(x, z, x[0]), want)


def test_several_outputs(ops):
    x, z, _ = operands(100)
    both = np.zeros((100, 2), "f4")
    options = {"reduction": "none", "return_grad": True}
    ops.binary_cross_entropy_with_logits(x, z, out=tuple(both.T), **options)
    assert_same_bits(both.T, ops.binary_cross_entropy_with_logits(x, z, **options))
    mean = np.zeros((), ">f4")
    assert ops.binary_cross_entropy_with_logits(x, z, out=mean) is mean
    assert mean == ops.binary_cross_entropy_with_logits(x, z)


X, Z = f32([[1], [2]]), f32([[0], [1]])
SPARE = np.zeros((3, 1), "f4")
BAD_CALLS = [
    (lambda x: loss(x, [0, 1], out=x), ValueError, r"label has shape \(2,\), expected \(2, 1\)"),
    (lambda x: loss(x, 1.0), ValueError, r"label has shape \(\)"),
    (lambda x: loss(x, Z, [1, 2], out=x), ValueError, r"pos_weight has shape \(2,\).*\(2, 1\)"),
    (lambda x: loss(x, Z, np.ones((1, 2, 1))), ValueError, "pos_weight has shape"),
    (lambda x: loss(x.astype(complex), Z), TypeError, "x has dtype complex128, expected float16"),
    (lambda x: loss(x, Z.astype(object)), TypeError, "label has dtype object"),
    (lambda x: loss(x, Z.astype("m8[s]")), TypeError, "label has dtype timedelta"),
    (lambda x: loss(x, Z.astype("V4")), TypeError, "label has dtype"),
    (lambda x: loss("12", Z), TypeError, "x has dtype <U2"),
    (lambda x: loss(None, Z), TypeError, "x is None"),
    (lambda x: loss([[1], [2, 3]], Z), ValueError, "x has type list and cannot be used"),
    (lambda x: loss(np.ma.array(x), Z), TypeError, "x is a masked array"),
    (lambda x: loss(x, Z, normalize="no"), TypeError, "normalize has type str"),
    (lambda x: loss(x, Z, None, -100), ValueError, "normalize is -100, expected True or False"),
    (lambda x: loss(x, Z, ignore_index="0"), TypeError, "ignore_index has type str"),
    (lambda x: loss(x, Z, ignore_index=True), TypeError, "ignore_index is True"),
    (lambda x: loss(x, Z, ignore_index=Z), TypeError, "ignore_index has type"),
    (lambda x: loss(x, Z, ignore_index=10**400), ValueError, "ignore_index is too large"),
    (lambda x: loss(x, Z, pos_weight_mode="x"), ValueError, "is 'x', expected 'standard', 'padd"),
    (lambda x: loss(x, Z, device="tpu"), ValueError, "device is 'tpu'"),
    (lambda x: loss(x, Z, device="cuda:-1"), ValueError, "device is 'cuda:-1'"),
    (lambda x: loss(x, Z, device=0), TypeError, "device is 0"),
    (lambda x: loss(x, Z, out=[0, 0]), TypeError, "out has type list"),
    (lambda x: loss(x, Z, out=np.float64(x)), TypeError, "out has dtype float64, expected float32"),
    (lambda x: loss(x, Z, out=SPARE), ValueError, r"out has shape \(3, 1\), expected \(2, 1\)"),
    (lambda x: loss(x, Z, out=np.broadcast_to(x, (2, 1))), ValueError, "out is read-only"),
    (lambda x: loss(x, Z, out=as_strided(x, strides=(0, 4))), ValueError, "share memory"),
    (lambda x: loss(x, Z, out=as_strided(x, strides=(2, 4))), ValueError, "share memory"),
    (lambda x: loss(x, Z, out=(x, x)), ValueError, "out has 2 items, expected 1"),
    (lambda x: loss_grad(x, Z, None, True), TypeError, "out_grad is True"),
    (lambda x: loss_grad(x, Z, None, np.False_), TypeError, "out_grad is False"),
    (lambda x: loss_grad(x, Z, None, None), TypeError, "out_grad is None"),
    (lambda x: loss_grad(x, Z, None, SPARE), ValueError, "out_grad has shape"),
    (lambda x: pylossops.sigmoid_cross_entropy_with_logits_([1.0], [1]), TypeError, "x has type"),
    (lambda x: pylossops.sigmoid_cross_entropy_with_logits_(Z > 0, Z), TypeError, "x has dtype"),
    (lambda x: training_loss(x, Z, reduction="avg"), ValueError, "'none', 'sum' or 'mean'"),
    (lambda x: training_loss(x, Z, reduction=None), TypeError, "reduction is None"),
    (lambda x: training_loss(x, Z, label_smoothing=1.5), ValueError, "label_smoothing is 1.5"),
    (lambda x: training_loss(x, Z, label_smoothing=np.nan), ValueError, "label_smoothing is nan"),
    (lambda x: training_loss(x, Z, return_grad=True, out_grad=Z), ValueError, "shape of the loss"),
    (lambda x: training_loss(x, Z, return_grad=True, out=x), TypeError, "expected a tuple"),
    (
        lambda x: training_loss(
            x, Z, reduction="none", return_grad=True, out=(SPARE[1:], SPARE[:2])
        ),
        ValueError,
        r"out\[1\] overlaps out\[0\]",
    ),
    (
        lambda x: training_loss(x, Z * 2, return_grad=True, out=(None, x[::-1])),
        ValueError,
        r"target is 2 at position \(1, 0\)",
    ),
]


@pytest.mark.parametrize(("call", "error", "message"), BAD_CALLS, ids=[c[2] for c in BAD_CALLS])
def test_bad_call_is_explained_and_changes_nothing(call, error, message):
    x = X.copy()
    with pytest.raises(error, match=rf"^\w+_with_logits\w*\(\): .*{message}"):
        call(x)
    assert_same_bits(x, X)


@pytest.mark.parametrize("size", [2**44, 2**62])
def test_result_too_large_to_allocate(size):
    huge = np.broadcast_to(True, size)
    with pytest.raises(MemoryError, match="sigmoid_cross_entropy_with_logits"):
        loss(huge, huge)


def test_more_than_2_to_the_31_elements():
    rows = 2**16 + 1
    x = np.zeros((rows, 1), "f4")
    x[-1] = 1e6
    x = np.broadcast_to(x, (rows, 2**15))
    want = (np.log(2) * (rows - 1) + 1e6) / rows
    assert_accurate(training_loss(x, np.broadcast_to(False, x.shape)), want)


@pytest.mark.parametrize("shape", [(70, 300), (3, 33, 257), (17, 1000)], ids=str)
def test_operands_that_lie_the_other_way_round(cpu_ops, shape):
    """These are walked in blocks, which need not divide the shape."""
    x, z, w = operands(shape)
    turned = np.swapaxes(np.swapaxes(z, -1, -2).copy(), -1, -2)
    turned[..., 5, 200] = z[..., 5, 200] = -100
    options = {"pos_weight": w[(0,) * (len(shape) - 1)], "return_grad": True}
    got = cpu_ops.binary_cross_entropy_with_logits(x, turned, **options)
    want = cpu_ops.binary_cross_entropy_with_logits(x, z, **options)
    assert_accurate(got[0], np.float64(want[0]))
    assert_same_bits(got[1], want[1])


@pytest.mark.parametrize("offset", [0, 1, 4, 15])
def test_a_streamed_result_may_start_anywhere_in_a_cache_line(cpu_ops, offset):
    x = np.resize(np.linspace(-9, 9, 1001, dtype="f4"), 2**23 + 3)
    want = np.resize(cpu_ops.silu(x[:1001]), x.size)
    memory = np.full(x.size + 64, 7, "f4")
    start = -memory.ctypes.data % 64 // 4 + 16 + offset
    assert np.array_equal(cpu_ops.silu(x, out=memory[start : start + x.size]), want)
    assert memory[start - 1] == memory[start + x.size] == 7
