"""GPU arrays that belong to no other library."""

import math
from typing import Any

import numpy as np

from .. import _lossops
from .._types import ArrayLike
from . import DLPACK_CPU, DLPACK_CUDA, LEGACY_DEFAULT_STREAM, numpy_dtype


class DeviceArray:
    """An array in GPU memory, from `to_device` or from an op on another library's GPU array.

    Pass it to any op, bring it back with `numpy`, or hand it over without a copy through
    ``torch.from_dlpack``, ``cupy.from_dlpack`` or ``jax.dlpack.from_dlpack``.
    """

    __slots__ = ("_device", "_dtype_name", "_memory", "_shape")
    __module__ = "pylossops.cuda"
    _device: int
    _dtype_name: str
    _memory: object
    _shape: tuple[int, ...]

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("a DeviceArray comes from pylossops.cuda.to_device")

    @classmethod
    def _empty(
        cls,
        function: str,
        device: int,
        dtype: str,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
    ) -> "DeviceArray":
        array = object.__new__(cls)
        array._memory = _lossops.allocate_on_gpu(function, device, dtype, shape, strides)
        array._device, array._dtype_name, array._shape = device, dtype, shape
        return array

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self._dtype_name)

    def numpy(self) -> np.ndarray[Any, Any]:
        """A copy on the host. This waits for the GPU."""
        copy = np.empty(self.shape, self.dtype)
        _lossops.numpy(self, copy, None)
        return copy

    def __float__(self) -> float:
        return float(self.numpy().item())

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray[Any, Any]:
        raise TypeError("a DeviceArray is on the GPU; call .numpy() to copy it to the host")

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self._dtype_name}, cuda:{self._device})"

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self._device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if dl_device[0] != DLPACK_CPU or copy is False:
                raise BufferError(f"{self!r} cannot be exported to DLPack device {dl_device}")
            return self.numpy().__dlpack__()
        if stream is not None and (type(stream) is not int or stream < -1):
            raise ValueError(f"__dlpack__(): stream is {stream!r}, expected None or a CUDA stream")
        source = to_device(self) if copy else self
        versioned = max_version is not None and max_version[0] >= 1
        # The standard rules out 0, but consumers have long sent it for the default stream.
        return _lossops.export_gpu_memory(
            source._memory, versioned, stream or LEGACY_DEFAULT_STREAM
        )


def item_size(dtype: str) -> int:
    return 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize


def to_device(a: ArrayLike) -> DeviceArray:
    """Copies an array to the current GPU, or to its own if it is on one. Its dtype is kept.

    Raises CudaError if there is no usable GPU, and TypeError unless it holds real numbers.

    >>> from pylossops import cuda, relu
    >>> if cuda.is_available():
    ...     assert relu(to_device([-1.0, 2.0])).numpy().tolist() == [0.0, 2.0]
    """
    device, dtype, shape = _lossops.describe_array(a)
    if device < 0:
        device = _lossops.current_gpu("to_device")
    size = item_size(dtype)
    if size * math.prod(shape) >= 2**63:
        raise MemoryError(f"to_device(): an array of shape {shape} is too large")
    strides = tuple(size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    copy = DeviceArray._empty("to_device", device, dtype, shape, strides)
    _lossops.to_device(a, copy, f"cuda:{device}")
    return copy
