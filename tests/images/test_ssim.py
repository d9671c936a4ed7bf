"""`ssim_loss` and `ms_ssim_loss`."""

import mpmath
import numpy as np
import pytest

import pylossops
from pylossops import reference
from pylossops.testing import cases
from tests.oracle import assert_exact, check_call, checked
from tests.support import (
    assert_all_same_bits,
    assert_printed,
    assert_same_at_any_thread_count,
    assert_same_bits,
    both_precisions,
    cases_of,
    each_value,
    every_float,
    every_reduction,
    exactly,
    f32,
    inf,
    linux_only,
    nan,
    run_python,
)

SSIM, MS = "ssim_loss", "ms_ssim_loss"
EACH = {"data_range": 1, "reduction": "none", "return_grad": True}
# Each takes planes of 44 x 44 or more.
FORMS = {"ssim": (SSIM, EACH), "three scales": (MS, EACH | {"scale_weights": (0.25, 0.5, 0.125)})}
both_losses = cases_of(("name", "options"), FORMS)


def pictures(shape, dtype="f4"):
    y, noise = np.random.default_rng(0).random((2, *shape))
    return (0.75 * y + 0.25 * noise).astype(dtype), y.astype(dtype)


def test_known_values(ops):
    flat, board = np.ones((11, 11), "f4"), f32(np.indices((16, 16)).sum(0) % 2)
    pairs = [(flat / 4, flat / 2), (0 * flat, 0 * flat)]
    pairs += [(offset + board / 4, offset + board / 8) for offset in (0, 1000)]
    for each in (ops, reference):
        got = [each.ssim_loss(*pair, data_range=1) for pair in pairs]
        assert_printed(f32(got), [0.199936020, 0, 0.352127970, 0.191189968])


@mpmath.workdps(80)
def exact_loss(x, y, powers):
    """The usual formulas, with a window of 3."""
    bell = [mpmath.exp(-mpmath.mpf(k * k) / 2) for k in (-1, 0, 1)]
    taps = np.outer(bell, bell) / sum(bell) ** 2

    def blur(a):
        return sum(
            t * a[i : len(a) - 2 + i, j : a.shape[1] - 2 + j] for (i, j), t in np.ndenumerate(taps)
        )

    product, (c1, c2) = 1, (mpmath.mpf(k) ** 2 / 10**4 for k in (1, 3))
    for left, power in zip(range(len(powers), 0, -1), powers, strict=True):
        mx, my = blur(x), blur(y)
        term = (2 * (blur(x * y) - mx * my) + c2) / (blur(x * x + y * y) - mx * mx - my * my + c2)
        term *= (2 * mx * my + c1) / (mx * mx + my * my + c1) if left == 1 else 1
        product *= (term.sum() / term.size) ** power
        x, y = ((a[:-1:2] + a[1::2]) / 2 for a in (x, y))
        x, y = ((a[:, :-1:2] + a[:, 1::2]) / 2 for a in (x, y))
    return 1 - product


@both_precisions
@pytest.mark.parametrize("powers", [(1,), (0.25, 0.5)], ids=[SSIM, MS])
@pytest.mark.parametrize(("offset", "gap"), [(0, 1), (1000, 1), (0, 1e-4)])
@each_value
def test_against_mpmath(ops, dtype, powers, offset, gap):
    x, y = pictures((6, 7), "f8")
    x, y = (offset + y + gap * (x - y)).astype(dtype), (offset + y).astype(dtype)
    with mpmath.workdps(80):
        a, b = (np.frompyfunc(mpmath.mpf, 1, 1)(each.astype("f8")) for each in (x, y))
        loss, step = exact_loss(a, b, powers), mpmath.mpf(10) ** -30
        moved = (exact_loss(a + step * unit.reshape(x.shape), b, powers) for unit in np.eye(x.size))
        values = [loss, *((each - loss) / step for each in moved)]
    wide = exactly(lambda i: values[int(i)], np.arange(len(values)))
    name, options = (SSIM, {}) if len(powers) == 1 else (MS, {"scale_weights": powers})
    options |= EACH | {"window_size": 3, "sigma": 1.0}
    for each in (ops, reference):
        got = getattr(each, name)(x, y, **options)
        assert_exact(got, (wide[0], wide[1:].reshape(x.shape)), name, x, y, **options)


def hard_pairs(dtype):
    """Each plane spans at most 1."""
    yield from (
        (case.name, *case.args)
        for case in cases(pylossops.ssim_loss, dtype=dtype, options=[])
        if case.kwargs["data_range"] == 1
    )
    rows, columns = np.indices((30, 600))
    halves, spot = 1.0 * (columns < 299), 1.0 * ((rows == 15) & (columns == 300))
    y = (1000 + pictures((24, 24), "f8")[1] / 1000).astype(dtype)
    yield "opposite offsets", y - 2000, y
    for offset in (0, 0.3, 1000):
        for name, x, y in [
            ("opposite halves", 0.99 * halves, 0.93 * (1 - halves)),
            ("one odd pixel in the middle", 0.97 * spot, 0.91 * (1 - spot)),
            ("a gentle ramp", columns / 600, 0.5 + 0 * rows),
        ]:
            yield f"{name} at {offset}", (x + offset).astype(dtype), (y + offset).astype(dtype)


@both_precisions
def test_the_errors_that_the_manual_promises(ops, dtype):
    of_loss, of_largest = (1e-4, 1e-3) if dtype == "f4" else (1e-12, 1e-11)
    for name, x, y in hard_pairs(dtype):
        (loss, grad), want = (each.ssim_loss(x, y, **EACH) for each in (ops, reference))
        assert abs(loss - want[0]).max() <= of_loss, name
        assert abs(grad - want[1]).max() <= of_largest * abs(want[1]).max(), name


@both_losses
@every_float
@each_value
def test_equal_planes_give_exactly_0(ops, name, options, dtype):
    x = pictures((2, 45, 47), dtype)[0] + dtype.type(30)
    for result in getattr(ops, name)(x, x, **options):
        assert not result.astype("f8").any()


@both_losses
@every_float
@each_value
@pytest.mark.parametrize("shape", [(44, 44), (2, 45, 67), (65, 2, 47)])
def test_shapes(ops, name, options, dtype, shape):
    axis = (-2, -1) if shape[-2] > 2 else (2, 0)
    x, y = pictures(shape, dtype)
    loss, _ = checked(ops, name, x, y, axis=axis, **options)
    alone = checked(ops, name, x, y, axis=axis, **options | {"return_grad": False})
    assert ops.device or loss.tobytes() == alone.tobytes()


@both_losses
@pytest.mark.parametrize("shape", [(45, 1159), (1157, 44), (578, 577)], ids=str)
def test_planes_of_several_tiles(cpu_ops, name, options, shape):
    x, y = pictures(shape)
    check_call(
        cpu_ops,
        name,
        x,
        y,
        **options | {"window_size": 5} | ({} if 578 in shape else {"window_size": 11}),
    )
    assert_same_at_any_thread_count(lambda: getattr(cpu_ops, name)(x, y, **options))


@both_losses
@each_value
@pytest.mark.parametrize(("window", "sigma"), [(1, 1.5), (3, 1e-30), (7, 1e30), (25, 4.0)])
def test_other_windows(ops, name, options, window, sigma):
    side = window * (1 if name == SSIM else 4)
    check_call(
        ops, name, *pictures((side + 3, side + 18)), window_size=window, sigma=sigma, **options
    )


def test_the_default_scales(ops):
    check_call(ops, MS, *pictures((176, 179)), **EACH)


@both_losses
@pytest.mark.parametrize("scale", [1e-25, 255, 1e25])
def test_any_data_range(ops, name, options, scale):
    x, y = (each * np.float32(scale) for each in pictures((44, 45)))
    check_call(ops, name, x, y, **options | {"data_range": scale})


def test_a_target_of_bytes(ops):
    x, y = (255 * each for each in pictures((2, 20, 21, 3)))
    check_call(ops, SSIM, x, y.astype("u1"), data_range=255, axis=(1, 2), return_grad=True)


@both_losses
@every_reduction
@each_value
def test_weights_and_nan(ops, name, options, reduction):
    """A plane without a weight may hold anything."""
    x, y = pictures((2, 2, 44, 44))
    x[0, 1, 22, 22] = nan
    options = options | {"reduction": reduction, "out_grad": -2.0}
    loss, grad = checked(ops, name, x, y, sample_weight=[[1, 0], [2, 3]], **options)
    assert np.isfinite(loss).all()
    assert not grad[0, 1].any()
    y[1, 0, 0, 0] = inf
    assert np.isnan(checked(ops, name, x, y, **options)[0]).any()


def test_nan_in_an_edge_that_pooling_drops(ops):
    x = f32([[1, 1, nan], [1, 1, 1]])
    assert np.isnan(ops.ms_ssim_loss(x, x, data_range=1, window_size=1, scale_weights=(1, 1)))


def test_a_factor_below_0(ops):
    y = pictures((2, 44, 44))[1]
    x = np.stack([1 - y[0], y[1] / 2])
    loss, grad = checked(ops, MS, x, y, **FORMS["three scales"][1])
    assert loss[0] == 1
    assert not grad[0].any()
    assert grad[1].all()
    assert ops.ssim_loss(x[0], y[0], data_range=1) > 1
    assert checked(ops, MS, x, y, data_range=1, scale_weights=(0, 0)) == 0


@both_losses
def test_a_plane_has_the_same_bits_in_any_batch(cpu_ops, name, options):
    x, y = pictures((5, 50, 70))
    whole, alone = (
        getattr(cpu_ops, name)(x[at], y[at], **options) for at in (np.s_[:], np.s_[3:4])
    )
    assert_all_same_bits(alone, [each[3:4] for each in whole])


REFUSED = {
    "a small plane": (SSIM, {"window_size": 13}, "planes are 12 x 14, expected at least 13 x 13"),
    "a small last scale": (MS, {}, "expected at least 176 x 176 for a window of 11 at each of 5"),
    "channels last": (SSIM, {"axis": (1, 0)}, r"for channels last, pass axis=\(-3, -2\)"),
    "an even window": (SSIM, {"window_size": 4}, "window_size is 4, expected an odd"),
    "a negative window": (SSIM, {"window_size": -3}, "window_size is -3"),
    "sigma": (SSIM, {"sigma": 0}, "sigma is 0"),
    "no range": (SSIM, {"data_range": 0}, "data_range is 0"),
    "one axis": (SSIM, {"axis": 1}, "expected the two axes"),
    "an axis twice": (SSIM, {"axis": (1, -2)}, "twice"),
    "another shape": (SSIM, {"target": np.ones((12, 14))}, "target has shape"),
    "no scales": (MS, {"scale_weights": []}, "scale_weights has 0 items"),
    "a negative power": (MS, {"scale_weights": [-1]}, "scale_weights holds -1"),
    "a negative weight": (SSIM, {"sample_weight": [1, -1, 1]}, "sample_weight holds -1"),
}


@each_value
@cases_of(("name", "options", "message"), REFUSED)
def test_bad_arguments(ops, name, options, message):
    x, y = pictures((3, 12, 14))
    with pytest.raises(ValueError, match=rf"^{name}\(\): .*{message}"):
        getattr(ops, name)(
            x, **{"target": y, "data_range": 1} | options, return_grad=True, out=(None, x)
        )
    assert_same_bits(x, pictures(x.shape)[0])


@pytest.mark.measures_memory
@linux_only
def test_working_memory():
    run_python(
        """
        import numpy as np
        from tests.stress.every_call import call
        from tests.stress.limit_scenarios import MIB, memory_error, only_room_for

        x, y, grad = np.zeros((3, 4096, 2048), "f4")  # of 32 MiB each
        options = {"data_range": 1, "return_grad": True, "out": (None, grad)}
        with only_room_for(2 * MIB):
            assert memory_error(call("ssim_loss", x, y, **options)) is None
            assert memory_error(call("ms_ssim_loss", x, y, **options))
        with only_room_for(34 * MIB):  # three arrays for each smaller scale
            assert memory_error(call("ms_ssim_loss", x, y, **options)) is None
        """,
        PYLOSSOPS_NUM_THREADS="1",
    )
