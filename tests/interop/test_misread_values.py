"""Data that `numpy.asarray` would take for something else, and errors on the way through it."""

import signal
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

import pylossops
from pylossops import reference, testing
from tests.support import f32, peer

MASKED = np.ma.array([1.0, -999.0], mask=[0, 1])


class Variable:
    """As netCDF4's, which gives its values as a masked array."""

    def __array__(self, dtype=None, copy=None):
        return MASKED


HIDDEN_MASKS = {
    "alone": MASKED,
    "in a list": [MASKED],
    "deep in other sequences": (deque([[1.0, 2.0], MASKED]),),
    "as its items": list(MASKED),
    "behind __array__": Variable(),
    "behind __array__ in a list": [Variable()],
}
READERS = {
    "prediction": lambda a: pylossops.mse_loss(a, np.zeros(2)),
    "target": lambda a: pylossops.mse_loss(np.zeros(2), a),
    "linear": lambda a: pylossops.linear_cross_entropy(a, np.zeros((2, 2)), 0),
    "reference": lambda a: reference.mse_loss(np.zeros(2), a),
    "testing": lambda a: testing.ulp_error(np.zeros(2), a),
}
every_hidden_mask = pytest.mark.parametrize("array", HIDDEN_MASKS.values(), ids=HIDDEN_MASKS)
every_reader = pytest.mark.parametrize("read", READERS.values(), ids=READERS)


@every_reader
def test_a_mask_is_not_dropped(read):
    for array in HIDDEN_MASKS.values():
        with pytest.raises(TypeError, match="is a masked array"):
            read(array)


@every_hidden_mask
@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_a_mask_is_not_dropped_by_a_bridge(library, array):
    x, bridge = peer(library).zeros(2), peer(f"pylossops.{library.partition('.')[0]}")
    with pytest.raises(TypeError, match=r"target .*is a masked array"):
        bridge.differentiable(pylossops.mse_loss)(x, array)


def test_paddles_bfloat16():
    tensor = peer("paddle").to_tensor([1.0, 2.0]).astype("bfloat16")
    for ops in (pylossops, reference):
        assert ops.relu(tensor).tolist() == [1, 2]
        assert ops.relu([tensor]).tolist() == [[1, 2]]
        assert ops.mse_loss(f32([[[1, 2]]]), ([tensor],)) == 0
    testing.assert_ulp(tensor, [1, 2], 0)
    testing.assert_ulp([tensor], [[1, 2]], 0)
    testing.assert_ulp(f32([1, 2]), tensor, 0)


@every_reader
def test_paddles_8_bit_floats(read):
    tensor = peer("paddle").to_tensor([1.0, 2.0]).astype("float8_e4m3fn")
    for array in (tensor, [tensor]):
        with pytest.raises(TypeError, match="dtype"):
            read(array)


def test_nullable_columns_in_a_list():
    column = peer("pandas").Series([1, None], dtype="Int64")
    np.testing.assert_array_equal(pylossops.relu([column]), [[1, np.nan]])


@every_reader
def test_only_the_cuda_array_interface(read):
    interface = {"shape": (2,), "typestr": "<f4", "data": (0, False), "version": 3}
    array = SimpleNamespace(__cuda_array_interface__=interface)
    for each in (array, [array]):
        with pytest.raises(TypeError, match=r"__cuda_array_interface__, expected .*DLPack"):
            read(each)


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_an_interrupt_while_a_list_is_converted(error):
    def interrupt(*_):
        raise error

    numbers = [[0.5] * 8] * 1_000_000  # NumPy looks for signals after each row
    before = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
        with pytest.raises(error):
            pylossops.relu(numbers)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
