"""The back ends that this machine has, and how a test runs on one."""

import contextlib
import functools

import pylossops
from pylossops import _lossops
from tools import cuda_emulator

ISAS = [isa for isa in ("generic", "avx2", "avx512") if _lossops.use_isa(isa) == isa]
_lossops.use_isa(pylossops.info()["isa"])
GPUS = ["emulator", *(["hardware"] if pylossops.cuda.is_available() else [])]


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
