"""The little of CuPy that pylossops calls, over emulated memory: views, devices and streams."""

import contextlib
import weakref
from types import SimpleNamespace

import numpy as np

import pylossops
from tools.cuda_emulator import Controls
from tools.cuda_emulator.host_array import gpu_capsule

exported = weakref.WeakSet()  # the arrays that a capsule has been made of, while they live
# None for ordinary memory. Else it is managed, and this maps its GPU to the exported device_id.
managed_id = None


def _emulator():
    return Controls(pylossops.cuda._library)


class Stream:
    ptr = 0

    def is_capturing(self):
        return bool(_emulator().is_capturing(self.ptr))


streams = Stream(), Stream()  # the current one of each GPU
stream = streams[0]


def _current_stream(device=None):
    return streams[_emulator().current_device() if device is None else device]


@contextlib.contextmanager
def _device(number):
    before = _emulator().current_device()
    _emulator().set_device(number)
    try:
        yield
    finally:
        _emulator().set_device(before)


cuda = SimpleNamespace(get_current_stream=_current_stream, Device=_device)


class ndarray:
    """`layout` is a NumPy view of `mirror`, and this is the same view of `memory`."""

    def __init__(self, memory, mirror, layout):
        self.memory, self.mirror, self.layout = memory, mirror, layout
        self.strides, self.itemsize = layout.strides, layout.itemsize
        self.device = SimpleNamespace(id=memory.device)

    def _view(self, layout):
        return ndarray(self.memory, self.mirror, layout)

    def __getitem__(self, index):
        return self._view(self.layout[index])

    def transpose(self, axes):
        return self._view(self.layout.transpose(axes))

    def copy(self):
        """On the current device, as CuPy's is. It has the values that the array was made with."""
        return asarray(self.layout)

    def __dlpack__(self, stream):
        assert stream == -1
        owner = np.asarray(  # which keeps this object alive
            SimpleNamespace(__array_interface__=self.layout.__array_interface__, a=self)
        )
        exported.add(self)
        moved_by = self.memory.address - self.mirror.ctypes.data
        return gpu_capsule(owner, moved_by, self.memory.dlpack_device)

    def set(self, values):
        """Replaces the whole of the memory, in the order of the current stream."""
        self.mirror[...] = values
        source = self.mirror.ctypes.data, self.mirror.nbytes
        assert _emulator().refill(_current_stream().ptr, self.memory.address, *source) == 0

    def get(self):
        host = np.empty(self.layout.shape, self.layout.dtype)
        return pylossops._lossops.numpy(self, host, None)


def asarray(values):
    mirror = np.array(values, order="C")
    device = _emulator().current_device()
    memory = SimpleNamespace(
        address=_emulator().foreign_memory(mirror.ctypes.data, mirror.nbytes, bool(managed_id)),
        device=device,
        dlpack_device=(13, managed_id(device)) if managed_id else (2, device),
    )
    return ndarray(memory, mirror, mirror)


def empty(shape, dtype):
    return asarray(np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 99, dtype))
