"""NVIDIA GPUs. Importing this needs no driver: the kernels are loaded on first use."""

import contextlib as _contextlib
import os as _os
import sys as _sys

from . import _lossops
from ._interop.device_array import DeviceArray, to_device

__all__ = ["CudaError", "DeviceArray", "is_available", "is_built", "to_device"]

# A plain shared library, which the build names as it names the extension beside it.
_library = "_cuda_kernels".join(_lossops.__file__.rsplit("_lossops", 1))
_gpu_names = _lossops.gpu_names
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
    """Whether a kernel can run on the current GPU, which is the one that ``device="cuda"`` means.

    That takes a driver, and a GPU that has memory pools and that this build has code for.
    ``python -m pylossops`` says what is missing, for each GPU.

    >>> import pylossops
    >>> pylossops.relu([-1.0, 2.0], device="cuda" if is_available() else "cpu").tolist()
    [0.0, 2.0]
    """
    try:
        _lossops.current_gpu("cuda.is_available")
    except (CudaError, MemoryError):  # a full GPU has no room for a context
        return False
    return True


def _library_is_capturing() -> bool:
    """Whether CuPy's or PyTorch's current stream is capturing a graph. This creates no context."""
    cupy, torch = _sys.modules.get("cupy"), _sys.modules.get("torch")
    # A library that is still being imported, or cannot use CUDA, is not capturing.
    with _contextlib.suppress(AttributeError, RuntimeError):
        if cupy and (stream := cupy.cuda.get_current_stream()).ptr and stream.is_capturing():
            return True
    with _contextlib.suppress(AttributeError, RuntimeError):
        if torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            return True
    return False


def _require_library(function: str) -> bytes:
    if not is_built():
        raise CudaError(
            f"{function}(): this pylossops was built without CUDA; on Linux, install it again with"
            " nvcc on the PATH"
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
