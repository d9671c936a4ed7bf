"""Sizes, layouts and thread counts that reach each path of the pooling kernels."""

import itertools

import numpy as np
import pytest

import pylossops
from pylossops import cuda, reference
from tests.pooling.checks import (
    DTYPES,
    GENERAL,
    GEOMETRIES,
    HALVING,
    SLIDING,
    STEM,
    Case,
    Geometry,
    assert_identical,
    every_dtype,
    every_geometry,
    scatter,
    tied_case,
    upstream,
)
from tests.support import LAYOUTS, cases_of, each_value, to_host

WIDTHS = [*range(1, 71), 127, 128, 129, 130, 131, 255, 258]  # 64 int8 windows span 128 columns


@every_dtype
def test_every_width(ops, dtype):
    # The emulator is slow, and an odd step still meets every remainder of 8.
    widths = WIDTHS[: 70 : 1 if dtype == "f4" else 9] if ops.device else WIDTHS
    for width, geometry in itertools.product(widths, GEOMETRIES.values()):
        geometry = Geometry(2, ceil_mode=True) if (width, geometry) == (1, HALVING) else geometry
        index_type = np.int32 if (width + DTYPES.index(dtype)) % 3 == 0 else np.int64
        tied_case((2, 4 + width // 2 % 2, width), dtype, geometry, index_type).check(ops)


def test_every_width_of_the_common_kernels_with_other_edges(ops):
    geometries = [Geometry(3, 1), Geometry(3, 2), Geometry(2, 2, 1)]
    geometries += [Geometry(*start, ceil_mode=True) for start in [(2, 2), (3, 2), (3, 2, 1)]]
    for width, geometry in itertools.product(range(3, 71, 9 if ops.device else 1), geometries):
        tied_case((2, 3 + width // 2 % 4, width), "f4", geometry).check(ops)


@each_value
@every_geometry
def test_two_to_four_axes(ops, geometry):
    for shape in [(9, 11), (1, 9, 11), (3, 9, 11), (1, 1, 9, 11), (3, 1, 9, 11), (2, 3, 70, 2)]:
        tied_case(shape, "f4", geometry).check(ops)


@each_value
@pytest.mark.parametrize("leading", [(0,), (0, 3), (3, 0)], ids=str)
def test_no_planes(ops, leading):
    tied_case((*leading, 5, 6), "f4", STEM).check(ops)


@each_value
@every_dtype
def test_many_small_planes(ops, dtype):
    for geometry in (HALVING, STEM, Geometry(7)):
        tied_case((3, 11, 7, 7), dtype, geometry).check(ops)
    tied_case((131, 1, 1), dtype, STEM).check(ops)


def test_rows_and_columns_longer_than_a_tile(ops):
    shapes, dtypes = [(3, 4201), (2101, 3)], ["f4"] if ops.device else ["f2", "f4", "u1"]
    for shape, dtype, geometry in itertools.product(shapes, dtypes, (HALVING, STEM, GENERAL)):
        tied_case(shape, dtype, geometry).check(ops)


LARGEST = 2**63 - 1
HUGE_GEOMETRIES = {
    "kernel": Geometry(2**62, 1, 2**61),
    "kernel, by default also the stride": Geometry(2**62 + 1, None, 2**61),
    "kernel that ceil_mode cuts short": Geometry(2**62, 2**62, ceil_mode=True),
    "kernel beyond 32 bits": Geometry(2**32 + 2, 1, 2**31),
    "stride": Geometry(2, LARGEST),
    "stride with ceil_mode": Geometry(2, LARGEST, 1, ceil_mode=True),
    "stride beyond 32 bits": Geometry(2, 2**32 + 1),
    "dilation": Geometry(3, 1, 2**61, 2**61),
    "dilation beyond 32 bits": Geometry(3, 2, 2**32 + 1, 2**32 + 1),
    "dilation of a kernel of 1": Geometry(1, 1, 0, LARGEST),
    "kernel and dilation": Geometry(2**40 + 1, 1, 3 * 2**39, 3),
}


@each_value
@pytest.mark.parametrize("geometry", HUGE_GEOMETRIES.values(), ids=HUGE_GEOMETRIES)
def test_huge_geometry_on_a_small_plane(ops, geometry):
    for dtype in ("f4", "i1"):
        tied_case((2, 5, 19), dtype, geometry).check(ops)


def test_no_time_is_spent_on_the_huge_plane_of_an_empty_batch(ops):
    x, geometry = np.empty((0, 2**40, 4), "f4"), Geometry(2, 1, 1, 2)
    y, argmax = ops.max_pool_with_argmax_v2(x, *geometry)
    dx = ops.max_pool_grad_with_argmax_v2(x, y, argmax, *geometry)
    assert y.shape == argmax.shape == dx.shape == x.shape


# Layouts and out=


def channels_last(array):
    return np.moveaxis(np.moveaxis(array, -3, -1).copy(), -1, -3)


POOLING_LAYOUTS = {
    **LAYOUTS,
    "channels last": channels_last,
    "sliced channels last": lambda a: np.moveaxis(LAYOUTS["padded"](np.moveaxis(a, 1, -1)), -1, 1),
    "transposed": lambda a: a.swapaxes(-1, -2).copy().swapaxes(-1, -2),
    "batch inside channels": lambda a: a.swapaxes(0, 1).copy().swapaxes(0, 1),
    "upside down": lambda a: np.flip(np.flip(a, -2).copy(), -2),
}
every_layout = cases_of("layout", POOLING_LAYOUTS)


def layout_cases():
    return [
        tied_case((2, 3, 5, 37), "f4", STEM),
        tied_case((2, 19, 4, 5), "f2", HALVING, np.int32),
        tied_case((2, 2, 3, 19), "i8", GENERAL),
        tied_case((2, 3, 3, 19), "u1", SLIDING, np.int32),
    ]


def native(array):
    return array.astype(array.dtype.name)


@each_value
@every_layout
def test_layouts_of_the_inputs(ops, layout):
    for case in layout_cases():
        case.check_forward(ops, layout(case.x))
        for geometry, grad, want in case.gradients(ops):
            for arrays in [(layout(grad), case.argmax), (grad, layout(case.argmax))]:
                dx = ops.max_pool_grad_with_argmax_v2(case.x, *arrays, *geometry)
                assert_identical(dx, want, case.about)


@each_value
@every_layout
def test_layouts_of_out(ops, layout):
    for case in layout_cases():
        y, argmax = layout(np.full_like(case.y, 99)), layout(np.full_like(case.argmax, -1))
        for out in [(y, None), (None, argmax)]:
            got = case.forward(ops, out=out)
            assert all(to is None or to is result for to, result in zip(out, got, strict=True))
            assert_identical(native(got[0]), case.y, case.about)
            assert_identical(native(got[1]), case.argmax, case.about)
        for geometry, grad, want in case.gradients(ops):
            out = layout(np.full_like(case.x, 99))
            assert ops.max_pool_grad_with_argmax_v2(case.x, grad, argmax, *geometry, out=out) is out
            assert_identical(native(out), want, case.about)


@every_dtype
def test_channels_last_throughout(ops, dtype):
    for channels, geometry in [(3, STEM), (16, HALVING), (17, GENERAL), (33, SLIDING), (70, STEM)]:
        case = tied_case(
            (2, channels, 4, 5), dtype, geometry, "int32" if channels == 33 else "int64"
        )
        case.check_forward(ops, channels_last(case.x))
        for given, grad, want in case.gradients(ops):
            arrays = channels_last(grad), channels_last(case.argmax)
            assert_identical(ops.max_pool_grad_with_argmax_v2(case.x, *arrays, *given), want)


@every_geometry
def test_broadcast_inputs(ops, geometry):
    case = tied_case((2, 3, 5, 37), "f4", geometry)
    whole = upstream(case.y.shape, case.y.dtype, any_order=True)
    for axes in [(0,), (1,), (2,), (3,), (0, 1, 2, 3)]:
        first = tuple(slice(1 if axis in axes else None) for axis in range(4))
        x, grad, argmax = (np.broadcast_to(a[first], a.shape) for a in (case.x, whole, case.argmax))
        Case(x, geometry).check_forward(ops)
        for arrays in [(grad, case.argmax), (whole, argmax)]:
            dx = ops.max_pool_grad_with_argmax_v2(x, *arrays, *geometry)
            assert_identical(dx, scatter(x.shape, *arrays), f"broadcast on {axes}")


@pytest.mark.parametrize("geometry", [Geometry(1), SLIDING], ids=["1x1", "3x3"])
def test_results_over_the_inputs(ops, geometry):
    """With one dtype and one shape, any result fits any input."""
    case = tied_case((3, 9, 37), "i8", geometry)
    copy = cuda.to_device if ops.device else np.copy
    for result, want in enumerate((case.y, case.argmax)):
        x = copy(case.x)
        case.forward(ops, x, out=(None, x) if result else (x, None))
        assert_identical(to_host(x), want)
    shuffled = np.random.default_rng(0).permuted(case.argmax, axis=1)
    for argmax, given, over in itertools.product((case.argmax, shuffled), (geometry, ()), range(3)):
        inputs = [copy(a) for a in (case.x, case.grad, argmax)]
        dx = ops.max_pool_grad_with_argmax_v2(*inputs, *given, out=inputs[over])
        want = scatter(case.x.shape, case.grad, argmax)
        assert_identical(to_host(dx), want)


def test_results_that_overlap_the_inputs(ops):
    case = tied_case((3, 9, 37), "f4", STEM)
    x = case.x.copy()
    tail = x.reshape(-1)[-case.y.size :].reshape(case.y.shape)
    assert_identical(case.forward(ops, x, out=(tail, None))[0], case.y)
    tail[...] = case.grad
    assert_identical(ops.max_pool_grad_with_argmax_v2(x, tail, case.argmax, *STEM, out=x), case.dx)


def test_the_reference_writes_64_bit_integers_to_out():
    x, out = np.array([[2**62 + 1, 0]]), (np.zeros((1, 1), "i8"), np.ones((1, 1), "i8"))
    y, argmax = reference.max_pool_with_argmax_v2(x, (1, 2), out=out)
    dx = reference.max_pool_grad_with_argmax_v2(x, y, argmax, out=np.ones_like(x))
    assert y is out[0]
    assert dx.tolist() == x.tolist()


# Threads and large arrays


@each_value
@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize("dtype", ["f2", "f4", "i8"])
@pytest.mark.parametrize("shape", [(40, 151, 7, 7), (3, 211, 401), (701, 503)], ids=str)
def test_same_bits_at_any_thread_count(cpu_ops, dtype, shape):
    cases = [tied_case(shape, dtype, geometry) for geometry in (HALVING, STEM)]
    grad = cases[1].grad
    anywhere = np.random.default_rng(0).integers(shape[-2] * shape[-1], size=grad.shape)
    want = scatter(shape, grad, anywhere)
    for threads in (1, 2, 5):
        pylossops.set_num_threads(threads)
        for case in cases:
            case.check(cpu_ops)
        if len(shape) > 2:
            cases[1].check_forward(cpu_ops, channels_last(cases[1].x))
        for geometry in (STEM, ()):
            dx = cpu_ops.max_pool_grad_with_argmax_v2(shape, grad, anywhere, *geometry)
            assert_identical(dx, want, f"{threads} threads")


def test_more_planes_than_a_gpu_grid_has_rows(ops):
    tied_case((65_539, 1, 1), "f2", STEM).check(ops)


@pytest.mark.large_memory
def test_planes_that_lie_far_apart(cpu_ops):
    def far_apart(array):  # the pages between the two planes are never touched
        memory = np.zeros((2, 2**31 + 64), array.dtype)
        view = memory[:, : array[0].size].reshape(array.shape)
        view[...] = array
        return view

    case = tied_case((2, 5, 37), "i1", STEM)
    case.check_forward(cpu_ops, far_apart(case.x))
    y, _ = case.forward(cpu_ops, out=(far_apart(np.full_like(case.y, 99)), None))
    assert_identical(y, case.y)
    for geometry in (STEM, ()):
        grad, out = far_apart(case.grad), far_apart(case.x)
        cpu_ops.max_pool_grad_with_argmax_v2(case.x, grad, case.argmax, *geometry, out=out)
        assert_identical(out, case.dx)


@pytest.mark.large_memory
def test_a_plane_and_an_index_past_2_to_the_31():
    """Long strides keep the forward op to a few of the pages."""
    memory = np.zeros(2**31 + 2**21, "i1")
    for shape, strides in [((2050, 1024, 1024), 1022), ((65_600, 32_768), (65_598, 32_766))]:
        x = memory.reshape(shape)
        memory[-1] = 7
        y, argmax = pylossops.max_pool_with_argmax_v2(x, 2, strides)
        assert (y.flat[-1], np.count_nonzero(y)) == (7, 1)
        assert argmax.flat[-1] == shape[-2] * shape[-1] - 1
        pylossops.max_pool_grad_with_argmax_v2(shape, -y, argmax, 2, strides, out=x)
        assert (memory[-1], np.count_nonzero(memory)) == (-7, 1)
