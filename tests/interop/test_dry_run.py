"""An op that is given ArraySpecs checks them and describes its results, without running."""

import numpy as np
import pytest

from pylossops._interop import ArraySpec
from tests.stress.every_call import ACTIVATIONS, every_call, stretched
from tests.support import every_float


def dry_run(call):
    specs = call.with_arrays(lambda array: ArraySpec(array.shape, array.dtype.name))()
    assert all(isinstance(spec, ArraySpec) for spec in specs)
    return [(spec.shape, spec.dtype) for spec in specs]


def described(arrays):
    return [(array.shape, array.dtype.name) for array in arrays]


@every_float
def test_the_specs_are_those_of_the_results(dtype):
    for call in every_call(3, 8, dtype, ACTIVATIONS):
        assert dry_run(call) == described(call()), str(call)


def test_nothing_is_allocated():
    rows = 2**48  # past any address space
    for call in every_call(3, 8, "f4", ACTIVATIONS):
        huge = call.with_arrays(lambda array: stretched(array, rows))
        assert dry_run(huge) == described(stretched(np.asarray(r), rows) for r in call()), str(call)


def test_shape_errors_are_the_same():
    for call in every_call(3, 8, "f4", ACTIVATIONS):
        for spoiled in call.arrays if len(call.arrays) > 1 else []:
            wrong = call.with_arrays(lambda a, s=spoiled: np.ones(99, a.dtype) if a is s else a)
            with pytest.raises(ValueError, match=rf"^{call.name}\(\): ") as real:
                wrong()
            with pytest.raises(ValueError, match=rf"^{call.name}\(\): ") as dry:
                dry_run(wrong)
            assert str(dry.value) == str(real.value)


@pytest.mark.parametrize(
    ("shape", "dtype", "error"),
    [
        ((-1, 3), "float32", ValueError),
        ((1,) * 65, "float32", ValueError),
        ((3,), float, TypeError),
    ],
)
def test_a_spec_of_no_array_is_refused(shape, dtype, error):
    with pytest.raises(error, match=", expected "):
        ArraySpec(shape, dtype)
