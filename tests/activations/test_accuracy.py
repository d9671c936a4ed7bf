"""A quick, seeded part of `make accuracy` on every back end, and checks of its yardstick."""

import inspect

import numpy as np
import pytest

import pylossops
from pylossops import reference
from tests.support import FLOATS, both_precisions, inf, nan
from tools.accuracy.cases import CASES
from tools.accuracy.errors import Truth
from tools.accuracy.exhaustive import DEFAULT_CASES, worst_of_all
from tools.accuracy.inputs import BATCH, batches, near_quarter_turns
from tools.pointwise.exact import mp


@pytest.fixture(scope="module", params=FLOATS, ids=str)
def truths(request):
    """One dtype at a time, for all the back ends."""
    dtype = request.param
    samples = 800 if dtype == "f8" else 8000
    return {
        case: Truth(case, np.concatenate(list(batches(case, dtype, 5, samples))))
        for case in CASES.values()
    }


def test_within_the_bound(truths, ops):
    found = {
        case.name: truth.judge(getattr(ops, case.op)(*case.arguments(truth.x)))
        for case, truth in truths.items()
    }
    broken = [f"{name}: {worst}" for name, worst in found.items() if worst.share > 1]
    assert not broken, "\n".join(broken)


def test_every_activation_is_measured():
    public = filter(inspect.isfunction, vars(pylossops).values())
    activations = {f for f in public if "._activations." in f.__globals__["__name__"]}
    activations |= {pylossops.swiglu, pylossops.swiglu_grad}
    assert activations == {getattr(pylossops, case.op) for case in CASES.values()}


def judge(name, dtype, x, got):
    return Truth(CASES[name], np.array(x, dtype)).judge(np.array(got, dtype))


@both_precisions
def test_the_bound_is_eight_ulp(dtype):
    eps = np.finfo(dtype).eps
    assert judge("relu", dtype, [1, 2], [1 + 8 * eps, 2]).share == 1
    worst = judge("relu", dtype, [1, 2], [1, 2 + 18 * eps])
    assert (worst.ulps, worst.at, worst.share) == (9, 2, 9 / 8)


def test_errors_below_one_ulp_of_float64_are_seen():
    assert judge("log_grad", "f8", [3], [1 / 3]).ulps == pytest.approx(1 / 3)


@both_precisions
def test_special_values_must_match(dtype):
    assert judge("log", dtype, [-1, 0], [nan, -inf]).share == 0
    assert judge("sinh", dtype, [-1000], [-inf]).share == 0
    for x, wrong in ((-1, 0), (0, inf), (0, nan), (0, -1e38), (2, nan), (2, inf)):
        assert judge("log", dtype, [x], [wrong]).share == inf
    assert judge("gelu", dtype, [np.finfo(dtype).max], [inf]).share == inf


def test_allowances():
    assert judge("relu", "f4", [9e-36], [0]).share == 0
    assert judge("relu", "f4", [2e-35], [0]).share > 1
    widened = judge("gelu", "f4", [10], [10 + 101 * 2**-20])
    assert (widened.ulps, widened.share) == pytest.approx((101, 101 / 808))
    # The terms are -0.46875 and 0.5, whose sum's own ULP is a sixteenth of this.
    assert judge("hardsigmoid", "f4", [-2.8125], [2**-5 + 2**-22]).ulps == pytest.approx(4, abs=0.5)


def test_16_bit_results_get_one_rounding():
    rounded = np.float16(reference.sin(1))
    assert judge("sin", "f2", [1], [rounded]).share <= 0
    for direction in np.float16([0, 1]):
        assert judge("sin", "f2", [1], [np.nextafter(rounded, direction)]).share > 1


def test_the_sweep_reaches_every_exponent_and_sign():
    x = np.concatenate(list(batches(CASES["relu"], "f4", 3, 0)))
    counts = np.bincount(x.view("u4") >> 23, minlength=512).reshape(2, 256)
    assert counts[:, :255].min() >= 2**3


@pytest.mark.parametrize(("dtype", "nearest"), [("f4", 1.7e-9), ("f8", 4.7e-19)])
def test_the_hardest_angles_are_tried(dtype, nearest):
    angles = map(mp.mpf, near_quarter_turns(np.dtype(dtype)).tolist())
    assert min(abs(mp.sin(2 * x)) / 2 for x in angles) < nearest


@pytest.mark.parametrize(("steps", "share"), [(0, 0), (2, 0), (7, 7 / 8), (9, 9 / 8)])
def test_the_exhaustive_run_sees_one_wrong_input(monkeypatch, steps, share):
    def relu(x):
        y = x.copy()
        if x.dtype == "f4":
            y.view("u4")[x == 1.001] += steps
        return y

    monkeypatch.setattr(pylossops, "relu", relu)
    one = int(np.float32(1).view("u4"))
    worst = worst_of_all(CASES["relu"], range(one - BATCH, one + 2 * BATCH))
    assert worst.share == pytest.approx(share)
    assert worst.share_at == (np.float32(1.001) if share else 0)


def test_the_exhaustive_run_can_call_each_function():
    one = int(np.float32(1).view("u4"))
    assert max(worst_of_all(case, range(one, one + BATCH)).share for case in DEFAULT_CASES) <= 1
