"""NVIDIA GPUs. Importing this needs no driver: the kernels are loaded on first use."""

import os as _os

from . import _lossops
from ._device_array import DeviceArray, to_device

__all__ = ["CudaError", "DeviceArray", "is_available", "is_built", "to_device"]

# A plain shared library, which the build names as it names the extension beside it.
_library = "_cuda_kernels".join(_lossops.__file__.rsplit("_lossops", 1))
_HOST = -1


class CudaError(RuntimeError):
    """There is no usable GPU, or CUDA has reported an error."""


def is_built() -> bool:
    """Whether this installation has the CUDA kernels.

    >>> is_built() or not is_available()
    True
    """
    return _os.path.exists(_library)


def is_available() -> bool:
    """Whether the kernels are built, and there is a driver and a GPU to run them.

    >>> import pylossops
    >>> pylossops.relu([-1.0, 2.0], device="cuda" if is_available() else "cpu").tolist()
    [0.0, 2.0]
    """
    try:
        return bool(_gpu_names())
    except CudaError:
        return False


def _gpu_names() -> list[str]:
    return _lossops.gpu_names()


def _require_library(function: str) -> bytes:
    if not is_built():
        raise CudaError(
            f"{function}(): this pylossops was built without CUDA; install it again with nvcc on"
            " the PATH"
        )
    return _os.fsencode(_library)


def _device_number(device: object, function: str) -> int:
    """Reads ``device=`` for the extension."""
    if isinstance(device, str):
        if device == "cpu":
            return _HOST
        kind, colon, number = device.partition(":")
        if kind == "cuda" and not colon:
            return _lossops.current_gpu(function)
        if kind == "cuda" and number.isdecimal() and len(number) < 10:
            return int(number)
    raise (ValueError if isinstance(device, str) else TypeError)(
        f"{function}(): device is {device!r}, expected None, 'cpu', 'cuda' or 'cuda:N'"
    )
