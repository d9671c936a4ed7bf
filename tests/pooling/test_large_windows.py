"""Windows and strides that the CPU pools separably, and planes that it turns round."""

import numpy as np
import pytest

from tests.pooling.checks import Case, Geometry, every_dtype, random_bits, tied
from tests.support import each_value, every_float, every_layout, inf, nan

CASES = {
    "stride 3": ((1, 2, 17, 71), Geometry(5, 3, 2, ceil_mode=True)),
    "overlapping": ((1, 1, 26, 45), Geometry((19, 13), 1, (4, 6))),
    "dilated": ((1, 1, 45, 60), Geometry((18, 9), (2, 1), (9, 4), (2, 3))),
    "global": ((1, 3, 46, 47), Geometry((46, 47))),
    "global, of many planes": ((2, 21, 7, 7), Geometry(7)),
    "global, in several blocks": ((1, 11, 63, 64), Geometry((63, 64))),
    "global, with padding": ((1, 9, 5, 7), Geometry((7, 8), 9, (1, 1))),
    "all but a column": ((1, 9, 6, 7), Geometry(6)),
    "stride 2": ((1, 1, 13, 75), Geometry((5, 7), 2, (2, 3))),
    "wide and apart": ((2, 1, 5, 300), Geometry((2, 37), (1, 33), (1, 18), ceil_mode=True)),
    "narrow": ((1, 1, 90, 3), Geometry((40, 2), (9, 3), (7, 1))),
    "column": ((9, 1, 70, 1), Geometry((3, 3), (2, 1), (1, 1))),
    "huge dilation": ((1, 1, 4, 100), Geometry(3, (1, 3), (2**61, 0), (2**61, 1))),
    "several blocks": ((1, 1, 4, 7000), Geometry((3, 4), (1, 3), (1, 2))),
}
every_case = pytest.mark.parametrize(("shape", "geometry"), CASES.values(), ids=CASES)


@every_dtype
def test_ties_and_any_bits(ops, dtype):
    for shape, geometry in CASES.values():
        for x in (tied(shape, dtype), random_bits(shape, dtype, np.random.default_rng(0))):
            Case(x, geometry).check_forward(ops)


@each_value
@every_float
@every_case
def test_special_values_and_padding_that_ties(ops, shape, geometry, dtype):
    rng = np.random.default_rng(0)
    for rare in (-inf, nan, -0.0):
        x = rng.choice([-inf, rare, -rare if rare == 0 else -inf], shape, p=[0.98, 0.01, 0.01])
        Case(x.astype(dtype), geometry).check_forward(ops)


@each_value
@every_layout
@every_case
def test_layouts(ops, shape, geometry, layout):
    case = Case(tied(shape), geometry, np.int32)
    case.check_forward(ops, layout(case.x))


def test_every_window_size(ops):
    x = np.random.default_rng(0).integers(0, 300, (1, 1, 66, 68)).astype("f4")
    for size in range(2, 65, 3):
        Case(x, Geometry(size, max(size // 4, 3), size // 3)).check_forward(ops)


@each_value
@every_dtype
def test_gradient_of_windows_that_share_their_maxima(ops, dtype):
    x = random_bits((1, 2, 40, 230), "u1", np.random.default_rng(0)).astype(dtype)
    Case(x, Geometry((33, 40), 1)).check(ops)
