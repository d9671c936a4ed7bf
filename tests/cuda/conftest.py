import sys

import pytest

from tests.cuda import stand_in_cupy


@pytest.fixture
def cupy(emulator, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", stand_in_cupy)
    for gpu, stream in enumerate(stand_in_cupy.streams):
        with stand_in_cupy.cuda.Device(gpu):
            monkeypatch.setattr(stream, "ptr", emulator.new_stream())
    return stand_in_cupy
