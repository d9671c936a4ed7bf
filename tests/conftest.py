import importlib.util

import pytest

import pylossops
from tests.backends import GPUS, ISAS, backend
from tests.pairs import redundant
from tests.support import FULL
from tools import cuda_emulator

pytest.register_assert_rewrite("tests.oracle", "tests.sequences.checks")


def pytest_itemcollected(item):
    if "emulator" in getattr(item, "fixturenames", ()):
        item.extra_keyword_matches.add("emulator")  # for -k


@pytest.hookimpl(tryfirst=True)  # so that -k picks from the cases of `make test`
def pytest_collection_modifyitems(config, items):
    if not FULL:
        dropped = redundant(items)
        items[:] = [item for item in items if item not in dropped]
        config.hook.pytest_deselected(items=list(dropped))
    if not importlib.util.find_spec("mpi4py"):
        for item in items:
            if isinstance(item, pytest.DoctestItem) and "from mpi4py" in item.dtest.docstring:
                item.add_marker(pytest.mark.skip(reason="needs mpi4py"))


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
