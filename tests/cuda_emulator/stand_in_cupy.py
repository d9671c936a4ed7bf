"""The little of CuPy that pylossops calls, over emulated memory: views, devices and streams."""

import contextlib
import ctypes
import weakref
from types import SimpleNamespace

import numpy as np

import pylossops

stream = SimpleNamespace(ptr=0)
cuda = SimpleNamespace(
    get_current_stream=lambda device: stream, Device=lambda device: contextlib.nullcontext()
)
exported = weakref.WeakSet()  # the arrays that a capsule has been made of, while they live

_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_kept_forever = []  # like a library's pool, which never unmaps


class ndarray:
    """`layout` is a NumPy view of `mirror`, and this is the same view of `memory`."""

    device = SimpleNamespace(id=0)

    def __init__(self, memory, mirror, layout):
        self.memory, self.mirror, self.layout = memory, mirror, layout
        self.strides, self.itemsize = layout.strides, layout.itemsize

    def _view(self, layout):
        return ndarray(self.memory, self.mirror, layout)

    def __getitem__(self, index):
        return self._view(self.layout[index])

    def transpose(self, axes):
        return self._view(self.layout.transpose(axes))

    def __dlpack__(self, stream):
        assert stream == -1
        # NumPy's capsule, which keeps this object alive, with the device and address replaced.
        owner = np.asarray(
            SimpleNamespace(__array_interface__=self.layout.__array_interface__, a=self)
        )
        capsule = owner.__dlpack__()
        base = ctypes.c_uint64.from_address(
            _pointer_in(own := self.memory.__dlpack__(), b"dltensor")
        )
        tensor = _pointer_in(capsule, b"dltensor")
        ctypes.c_uint64.from_address(tensor).value += base.value - self.mirror.ctypes.data
        ctypes.c_int32.from_address(tensor + 8).value = 2
        del own
        exported.add(self)
        return capsule

    def get(self):
        host = np.empty(self.layout.shape, self.layout.dtype)
        return pylossops._lossops.numpy(self, host, None)


def asarray(values):
    mirror = np.array(values, order="C")
    memory = pylossops.cuda.to_device(mirror)
    memory.numpy()  # wait, so that it is ready on every stream
    _kept_forever.append(memory)
    return ndarray(memory, mirror, mirror)


def empty(shape, dtype):
    return asarray(np.full(shape, np.nan, dtype))
