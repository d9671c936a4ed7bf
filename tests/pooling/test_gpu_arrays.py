"""Pooling arrays that are already on a GPU, in the emulator."""

import itertools
import sys

import numpy as np
import pytest

import pylossops
from pylossops import cuda
from tests.cuda import stand_in_cupy
from tests.cuda.support import fresh_emulator
from tests.pooling.checks import HALVING, STEM, assert_identical, scatter, tied_case, upstream

emulator = pytest.fixture(fresh_emulator)


def test_without_validation_nothing_waits(emulator):
    case = tied_case((3, 9, 37), "f2", STEM)
    whole = upstream(case.y.shape, case.y.dtype, any_order=True)
    x, grad = cuda.to_device(case.x), cuda.to_device(whole)
    before = emulator.host_waits()
    y, argmax = case.forward(pylossops, x)
    gradients = [
        pylossops.max_pool_grad_with_argmax_v2(x, grad, argmax, *geometry, validate=False)
        for geometry in (STEM, ())
    ]
    assert emulator.host_waits() == before
    assert_identical(y.numpy(), case.y)
    for dx in gradients:
        assert_identical(dx.numpy(), scatter(x.shape, whole, case.argmax))


@pytest.mark.usefixtures("emulator")
@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", "f8"])
def test_views_of_gpu_memory(monkeypatch, dtype):
    """Host views reach a GPU as dense copies. These reach the kernels as they are."""
    monkeypatch.setitem(sys.modules, "cupy", stand_in_cupy)

    def placed(array, index):
        """A larger array on the GPU, which is zero but for `array` at `index`."""
        steps = [abs(part.step or 1) for part in index]
        sizes = zip(array.shape, steps, index, strict=True)
        whole = np.zeros([n * step + (part.start or 0) for n, step, part in sizes], array.dtype)
        whole[index] = array
        return whole, stand_in_cupy.asarray(whole)

    views = np.s_[1:, :, :], np.s_[:, 1:, 1:], np.s_[::-1, ::2, ::-2]
    for geometry, index in itertools.product((HALVING, STEM), views):
        case = tied_case((3, 5, 19), dtype, geometry)
        grad = upstream(case.y.shape, case.y.dtype, any_order=True)
        x, on_gpu = (placed(array, index)[1][index] for array in (case.x, grad))
        wanted = case.y, case.argmax, *[scatter(case.x.shape, grad, case.argmax)] * 2
        results = [placed(np.full_like(want, 99), index)[1] for want in wanted]
        y, argmax, gathered, scattered = (result[index] for result in results)
        case.forward(pylossops, x, out=(y, argmax))
        pylossops.max_pool_grad_with_argmax_v2(case.x, on_gpu, argmax, *geometry, out=gathered)
        pylossops.max_pool_grad_with_argmax_v2(case.x, on_gpu, argmax, out=scattered)
        for result, want in zip(results, wanted, strict=True):
            assert_identical(result.get(), placed(want, index)[0], f"{case.about} at {index}")
