"""Host memory that passes for a GPU array, which emulated kernels can reach like any other."""

import ctypes
from typing import Any

import numpy as np

_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
CUDA, BFLOAT = 2, 4  # DLPack's codes
ALIGNMENT = 256


def data_in(capsule: Any) -> ctypes.c_uint64:
    """The first field of its DLTensor. The device, ndim and dtype follow."""
    return ctypes.c_uint64.from_address(_pointer_in(capsule, b"dltensor"))


def gpu_capsule(layout: Any, moved_by: int = 0, device: tuple[int, int] = (CUDA, 0)) -> Any:
    """NumPy's capsule, which keeps `layout` alive, with the device and address replaced."""
    is_bfloat16 = layout.dtype.name == "bfloat16"  # which NumPy does not export
    capsule = (layout.view(np.uint16) if is_bfloat16 else layout).__dlpack__()
    data = data_in(capsule)
    data.value += moved_by
    (ctypes.c_int32 * 2).from_address(ctypes.addressof(data) + 8)[:] = [*device]
    if is_bfloat16:
        ctypes.c_uint8.from_address(ctypes.addressof(data) + 20).value = BFLOAT
    return capsule


class HostArray:
    """It starts `offset` elements after an aligned address. `values` is untouched until used."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, offset: int = 0) -> None:
        size = np.dtype(dtype).itemsize
        count = int(np.prod(shape)) * size
        memory = np.empty(count + offset * size + 2 * ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % ALIGNMENT + offset * size
        self.values = memory[start : start + count].view(dtype).reshape(shape)
        self.shape = shape
        self.addresses = range(self.values.ctypes.data, self.values.ctypes.data + count)

    @classmethod
    def of(cls, values: Any, offset: int = 0) -> "HostArray":
        array = cls(values.shape, values.dtype, offset)
        array.values[...] = values
        return array

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA, 0

    def __dlpack__(self, stream: int | None = None) -> Any:
        return gpu_capsule(self.values)
