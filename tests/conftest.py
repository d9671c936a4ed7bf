import contextlib
import functools
import importlib.util

import cuda_emulator
import pytest

import pylossops
from pylossops import _lossops

ISAS = [isa for isa in ("generic", "avx2", "avx512") if _lossops.use_isa(isa) == isa]
_lossops.use_isa(pylossops.info()["isa"])
GPUS = ["emulator", *(["hardware"] if pylossops.cuda.is_available() else [])]


def pytest_itemcollected(item):
    if "emulator" in getattr(item, "fixturenames", ()):
        item.extra_keyword_matches.add("emulator")  # for -k


def pytest_collection_modifyitems(items):
    if not importlib.util.find_spec("mpi4py"):
        for item in items:
            if isinstance(item, pytest.DoctestItem) and "from mpi4py" in item.dtest.docstring:
                item.add_marker(pytest.mark.skip(reason="needs mpi4py"))


class Backend:
    """The array functions of pylossops, running in one place."""

    def __init__(self, device):
        self.device = device

    def __getattr__(self, name):
        return functools.partial(getattr(pylossops, name), device=self.device)


@contextlib.contextmanager
def backend(name):
    if name == "emulator":
        with cuda_emulator.in_place_of_the_gpu():
            yield Backend("cuda")
    elif name == "hardware":
        yield Backend("cuda")
    else:
        _lossops.use_isa(name)
        yield Backend(None)
        _lossops.use_isa(pylossops.info()["isa"])


def backend_fixture(names):
    @pytest.fixture(params=names)
    def fixture(request):
        with backend(request.param) as chosen:
            yield chosen

    return fixture


ops = backend_fixture(ISAS + GPUS)  # every back end that this machine has
cpu_ops = backend_fixture(ISAS)
gpu_ops = backend_fixture(GPUS)


@pytest.fixture
def emulator():
    with cuda_emulator.in_place_of_the_gpu() as controls:
        yield controls


@pytest.fixture
def restore_threads():
    before = pylossops.get_num_threads()
    yield
    pylossops.set_num_threads(before)
