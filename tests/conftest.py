import functools

import pytest

import pylossops
from pylossops import _lossops

ISAS = [isa for isa in ("generic", "avx2", "avx512") if _lossops.use_isa(isa) == isa]
_lossops.use_isa(pylossops.info()["isa"])


class Backend:
    """The array functions of pylossops, running in one place."""

    def __init__(self, device):
        self.device = device

    def __getattr__(self, name):
        return functools.partial(getattr(pylossops, name), device=self.device)


@pytest.fixture(params=ISAS)
def cpu_ops(request):
    """Runs a test on every instruction set that this machine has."""
    _lossops.use_isa(request.param)
    yield Backend(None)
    _lossops.use_isa(pylossops.info()["isa"])


@pytest.fixture
def restore_threads():
    before = pylossops.get_num_threads()
    yield
    pylossops.set_num_threads(before)


@pytest.fixture
def ops(cpu_ops):
    """Runs a test on every back end that this machine has."""
    return cpu_ops
