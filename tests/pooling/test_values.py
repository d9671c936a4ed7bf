"""The values that max pooling and its gradient give."""

import functools
import itertools

import ml_dtypes
import numpy as np
import pytest

import pylossops
from pylossops import reference
from pylossops.testing import gradcheck
from tests.pooling.checks import (
    DTYPES,
    GEOMETRIES,
    SLIDING,
    STEM,
    Case,
    Geometry,
    assert_identical,
    every_dtype,
    every_geometry,
    random_bits,
    scatter,
    tied,
    tied_case,
    upstream,
)
from tests.support import FLOATS, INTEGERS, each_value, every_float, f32, inf, nan, peer

# The row, then kernel, stride, padding and dilation along it, ceil_mode, y and argmax.
KNOWN_ROWS = {
    "-inf and NaN": (f32([-inf, -inf, 1, nan]), 2, 2, 0, 1, False, [-inf, nan], [0, 3]),
    "no extra ceil_mode window": (f32([1, 2, 3]), 2, 2, 1, 1, True, [1, 3], [0, 2]),
    "a short ceil_mode window": (f32([1, 2, 3]), 2, 2, 0, 1, True, [2, 3], [1, 2]),
    "a kernel beyond the row": (f32([1, 2]), 3, 2, 0, 1, True, [2], [1]),
    "dilation with padding": (f32([2, 7, 1, 5]), 2, 1, 1, 2, False, [7, 2, 7, 1], [1, 0, 1, 2]),
    "wide padding": (f32([2, 7, 1, 5]), 2, 1, 2, 3, False, [7, 1, 5, 7, 1], [1, 2, 3, 1, 2]),
    "-inf beside padding": (f32([-inf, -inf]), 2, 1, 1, 1, False, [-inf] * 3, [0, 0, 1]),
    "unsigned zeros": (np.uint8([0, 0]), 2, 2, 0, 1, False, [0], [0]),
    "ties": (f32([7, 7, 7]), 3, 3, 0, 1, False, [7], [0]),
    "the first NaN": (f32([inf, nan, nan]), 3, 3, 0, 1, False, [nan], [1]),
}


@pytest.mark.parametrize("known", KNOWN_ROWS.values(), ids=KNOWN_ROWS)
def test_known_rows_and_columns(ops, known):
    row, kernel, stride, pad, dilation, ceil_mode, want, want_argmax = known
    pairs = [(1, kernel), (1, stride), (0, pad), (1, dilation)]
    for each, order in itertools.product((ops, reference), (1, -1)):
        shape = (1, 1, *(1, -1)[::order])
        x, geometry = row.reshape(shape), [*(pair[::order] for pair in pairs), ceil_mode]
        y, argmax = each.max_pool_with_argmax_v2(x, *geometry)
        assert_identical(y, np.array(want, row.dtype).reshape(shape))
        assert_identical(argmax, np.int64(want_argmax).reshape(shape))
        dx = each.max_pool_grad_with_argmax_v2(x, np.ones_like(y), argmax, *geometry)
        assert dx.ravel().tolist() == np.bincount(want_argmax, minlength=row.size).tolist()


# Random geometry


def random_geometry(rng, for_pytorch):
    """A plane's shape, and a geometry that may not fit it."""
    kernel, strides, dilation = (rng.integers(1, limit, 2) for limit in (6, 5, 4))
    span = dilation * (kernel - 1) + 1
    pads = rng.integers(0, (kernel if for_pytorch else span) // 2 + 1)
    plane = np.maximum(1, span - 2 * pads + rng.integers(-2, [8, 40]))
    pairs = [tuple(pair.tolist()) for pair in (kernel, strides, pads, dilation)]
    if rng.random() < 0.15:
        pairs[1] = None
    return tuple(plane.tolist()), Geometry(*pairs, bool(rng.integers(2)))


@functools.cache
def random_cases(for_pytorch):
    rng, cases, refused = np.random.default_rng(int(for_pytorch)), [], []
    while len(cases) < 150:
        plane, geometry = random_geometry(rng, for_pytorch)
        shape = (*rng.integers(1, 4, rng.integers(3)).tolist(), *plane)
        x = tied(shape, DTYPES[len(cases) % len(DTYPES)], seed=len(cases))
        try:
            cases.append(Case(x, geometry, np.int32 if rng.integers(2) else np.int64))
        except ValueError:
            refused.append((x, geometry))
    return cases, refused


def test_random_geometry(ops):
    cases, refused = random_cases(for_pytorch=False)
    for case in cases:
        case.check(ops)
    assert len(refused) >= 10
    for x, geometry in refused:
        with pytest.raises(ValueError, match=r"^max_pool_with_argmax_v2\(\): "):
            ops.max_pool_with_argmax_v2(x, *geometry)


@pytest.fixture(scope="module")
def pytorchs_answers():
    torch, answers = peer("torch"), []
    for case in random_cases(for_pytorch=True)[0]:
        x = torch.tensor(case.x.astype("f8").reshape(-1, *case.x.shape[-2:]), requires_grad=True)
        y, argmax = torch.nn.functional.max_pool2d_with_indices(x, *case.geometry)
        grad = upstream(y.shape, np.dtype("f8"), any_order=True)
        y.backward(torch.tensor(grad))
        arrays = y.detach().numpy(), argmax.numpy(), grad, x.grad.numpy()
        answers.append((case, *(a.reshape(case.x.shape[:-2] + a.shape[1:]) for a in arrays)))
    return answers


def test_against_pytorch(ops, pytorchs_answers):
    for each, (case, *want, grad, want_dx) in itertools.product((ops, reference), pytorchs_answers):
        y, argmax = case.forward(each)
        assert_identical(y, want[0].astype(case.x.dtype), case.about)
        assert_identical(argmax, want[1].astype(case.index_type), case.about)
        dx = each.max_pool_grad_with_argmax_v2(case.x, grad, argmax, *case.geometry)
        assert_identical(dx, want_dx, case.about)


def test_the_gradient_against_finite_differences():
    x = np.random.default_rng(2).permutation(70).reshape(2, 5, 7) / 10
    argmax = pylossops.max_pool_with_argmax_v2(x, *STEM)[1]
    gradcheck(
        lambda x: pylossops.max_pool_with_argmax_v2(x, *STEM)[0],
        lambda x, grad: pylossops.max_pool_grad_with_argmax_v2(x, grad, argmax, *STEM),
        x,
    )


# Values that a conversion, or a comparison of another kind, would change


def awkward_floats(dtype):
    """Sets of values, from their bits, so that NumPy's conversions have no part in them."""
    bits = f"u{dtype.itemsize}"
    sign, quiet = 1 << (8 * dtype.itemsize - 1), 1 << (ml_dtypes.finfo(dtype).nmant - 1)
    infinity, one = np.array([inf, 1], dtype).view(bits).tolist()
    nans = [infinity | 1, infinity | quiet, infinity | quiet | 5, sign | infinity | 3, 2 * sign - 1]
    sets = [
        [0, sign],
        [0, sign, 1, 2, sign | 1, sign | 2],  # subnormals
        [sign | 1, sign | 2, sign | 2 * quiet],
        [sign | infinity],
        [sign | infinity] * 5 + [sign | (infinity - 1)],
        [one, one + 1, one + 2, sign | one],
        [sign | one, sign | (one + 1), sign | (one + 2)],
        nans,
        nans + [infinity, infinity - 1, one, 0, sign | infinity] * 4,
    ]
    return [np.array(values, bits).view(dtype) for values in sets]


def awkward_integers(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    middle = (low + high + 1) // 2  # where signed and unsigned comparisons part
    sets = [[low], [low] * 5 + [low + 1], [high - 2, high - 1, high], [low, middle - 1, middle]]
    sets += [[n - 1, n, n + 1] for n in (2**24, 2**31, 2**32, 2**53, -(2**53)) if low < n < high]
    return [np.array(values, dtype) for values in sets]


def awkward_planes(dtype):
    rng, plane = np.random.default_rng(3), (6, 75)
    sets = awkward_floats(dtype) if dtype in FLOATS else awkward_integers(dtype)
    planes = [values[rng.integers(len(values), size=plane)] for values in sets]
    return np.stack([*planes, random_bits(plane, dtype, rng)])


@every_dtype
def test_values_are_compared_and_copied_exactly(ops, dtype):
    x = awkward_planes(dtype)
    narrow, channels_last = x[..., :5], np.moveaxis(np.moveaxis(x, 0, -1).copy(), -1, 0)
    for geometry, view in itertools.product(GEOMETRIES.values(), (x, narrow, channels_last)):
        Case(view, geometry).check_forward(ops)


@every_dtype
def test_the_reference_against_a_loop_over_awkward_values(dtype):
    x = awkward_planes(dtype)[..., :12]
    y, argmax = reference.max_pool_with_argmax_v2(x, *STEM)
    with np.errstate(invalid="ignore"):
        values = (x.astype("f8") if dtype in FLOATS else x).tolist()
    for plane, i, j in np.ndindex(y.shape):
        rows, columns = (range(max(0, 2 * n - 1), 2 * n + 2) for n in (i, j))
        window = {(h, w): values[plane][h][w] for h in rows for w in columns}
        nans = [at for at, value in window.items() if value != value]
        h, w = nans[0] if nans else max(window, key=window.get)
        assert argmax[plane, i, j] == 12 * h + w
        assert y[plane, i, j : j + 1].tobytes() == x[plane, h, w : w + 1].tobytes()


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "f2"])
def test_a_window_with_more_positions_than_the_dtype_can_count(ops, dtype):
    x = np.zeros((2, 260, 262), dtype)
    x[0, -1, -2] = x[1, 130, 1] = 1
    Case(x, Geometry(260, 1)).check_forward(ops)


# The gradient at any index


@every_dtype
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_any_index_in_the_plane(ops, dtype, index_type):
    rng = np.random.default_rng(4)
    # Odd planes make neighbouring 8- and 16-bit sums share a word, even across planes.
    for shape, pooled, geometry in [
        ((2, 3, 5, 7), (2, 3, 9, 40), ()),
        ((5, 1, 1), (5, 3, 11), ()),
        ((30, 41), (1, 3), ()),
        ((2, 3, 9, 37), (2, 3, 5, 19), STEM),
        ((3, 6, 70), (3, 3, 35), Geometry(2)),
    ]:
        argmax = rng.integers(shape[-2] * shape[-1], size=pooled).astype(index_type)
        grad = upstream(pooled, dtype, any_order=ops.device is not None)
        want = scatter(shape, grad, argmax)
        dx = ops.max_pool_grad_with_argmax_v2(shape, grad, argmax, *geometry)
        assert_identical(dx, want, f"{shape} {geometry}")


@every_dtype
def test_the_reference_adds_at_any_index(dtype):
    shape, argmax = (2, 3, 5, 7), np.random.default_rng(5).integers(-2, 37, size=(2, 3, 9, 4))
    grad = upstream(argmax.shape, dtype, any_order=True)
    want = scatter(shape, grad if dtype in INTEGERS else grad.astype("f8"), argmax)
    dx = reference.max_pool_grad_with_argmax_v2(shape, grad, argmax, validate=False)
    assert_identical(dx, want)


@every_geometry
def test_one_index_outside_its_window(ops, geometry):
    case = tied_case((2, 7, 37), "f4", geometry)
    grad = upstream(case.y.shape, case.y.dtype, any_order=True)
    # Each step from an index leaves its window, or lands between a dilated window's rows.
    for place, step in itertools.product((0, 17, 18, -1), (-1, 1, -3, 3, -37, 37, 111)):
        argmax = case.argmax.copy()
        argmax.flat[place] = (argmax.flat[place] + step) % (7 * 37)
        for validate in (True, False):
            dx = ops.max_pool_grad_with_argmax_v2(
                case.x, grad, argmax, *geometry, validate=validate
            )
            assert_identical(dx, scatter(case.x.shape, grad, argmax), f"{place} moved by {step}")


def test_terms_are_added_in_output_order(ops):
    # 2^24 swallows a 1, so only the terms after its cancellation count.
    x, argmax = np.zeros((9, 3, 3), "f4"), np.full((9, 3, 3), 4)
    grad = np.ones((9, 9), "f4")
    grad[:, 0] = 2**24
    grad[range(1, 9), range(1, 9)] = -(2**24)
    for geometry in [SLIDING] if ops.device else [SLIDING, ()]:
        dx = ops.max_pool_grad_with_argmax_v2(x, grad.reshape(x.shape), argmax, *geometry)
        assert dx[:, 1, 1].tolist() == [2**24, 7, 6, 5, 4, 3, 2, 1, 0]


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_16_bit_sums_are_rounded_once(ops, dtype):
    # Their own arithmetic would stall at 2048 or at 256.
    grad, argmax = np.ones((48, 64), dtype), np.ones((48, 64), "i4")
    assert ops.max_pool_grad_with_argmax_v2((1, 3), grad, argmax).tolist() == [[0, 3072, 0]]
    grad, argmax = np.ones((3, 3), dtype), np.full((3, 3), 4)
    grad[0, 0], grad[2, 2] = 2048, -2048
    for geometry in (SLIDING, ()):
        assert ops.max_pool_grad_with_argmax_v2((3, 3), grad, argmax, *geometry)[1, 1] == 7


@every_float
@every_geometry
def test_special_gradients_reach_only_their_index(ops, dtype, geometry):
    case = tied_case((2, 7, 37), dtype, geometry)
    values = np.array([inf, -inf, nan, -0.0, -0.0, -0.0, 1, 2], dtype)
    grad = values[np.random.default_rng(6).integers(len(values), size=case.y.shape)]
    want = scatter(case.x.shape, grad, case.argmax)
    for given in (geometry, ()):
        dx = ops.max_pool_grad_with_argmax_v2(case.x, grad, case.argmax, *given)
        assert_identical(np.isnan(dx), np.isnan(want))
        assert_identical(dx[~np.isnan(dx)], want[~np.isnan(want)])  # 0 + -0 is +0


# Ways to pass the arguments


def test_spellings_of_the_geometry(ops):
    case = tied_case((2, 7, 9), "f4", Geometry(3, 3, 1))
    for options in [
        {"kernel_size": 3, "pads": 1},
        {"kernel_size": [3, 3], "strides": [3, 3], "pads": [1, 1], "dilation": [1, 1]},
        {"kernel_size": np.int8(3), "pads": (np.int64(1), 1), "ceil_mode": np.False_},
    ]:
        assert_identical(ops.max_pool_with_argmax_v2(x=case.x, **options)[1], case.argmax)
        arrays = {"x": case.x, "grad": case.grad, "argmax": case.argmax}
        assert_identical(ops.max_pool_grad_with_argmax_v2(**arrays, **options), case.dx)


@pytest.mark.parametrize("name", ["int32", "int64"])
def test_spellings_of_the_index_type(name):
    for each in (pylossops, reference):
        for spelling in (name, np.dtype(name), getattr(np, name)):
            assert each.max_pool_with_argmax_v2([[1]], 1, argmax_type=spelling)[1].dtype == name


def test_only_the_shape_of_x_is_read(ops):
    class Shaped:
        shape = (2, 2)

    for x in [(2, 2), (np.int32(2), 2), [[1, 2], [3, 4]], np.empty((2, 2), object), Shaped()]:
        dx = ops.max_pool_grad_with_argmax_v2(x, [[5]], [[2]], 2)
        assert_identical(dx, np.int64([[0, 0], [5, 0]]))


@each_value
@every_dtype
def test_tensors(ops, dtype):
    torch, case = peer("torch"), tied_case((2, 19, 7, 9), dtype, STEM, np.int32)

    def tensor(array):
        bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
        bits = bits.contiguous(memory_format=torch.channels_last)
        return bits.view(getattr(torch, array.dtype.name))

    def assert_holds(got, want):
        assert got.dtype == getattr(torch, want.dtype.name)
        bits = got.view(getattr(torch, f"int{8 * want.itemsize}"))
        assert_identical(bits.numpy().view(want.dtype), want)

    x = tensor(case.x)
    y, argmax = ops.max_pool_with_argmax_v2(x, *STEM, argmax_type=torch.int32)
    assert_holds(y, case.y)
    assert_holds(argmax, case.argmax)
    for given in (x.shape, torch.zeros(x.shape, requires_grad=True)):
        dx = ops.max_pool_grad_with_argmax_v2(given, tensor(case.grad), argmax, *STEM)
        assert_holds(dx, case.dx)
    assert_identical(ops.max_pool_grad_with_argmax_v2(x, case.grad, argmax, *STEM), case.dx)
