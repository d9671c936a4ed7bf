"""What the extension needs to know about other array libraries. None is imported from here."""

import sys
from typing import Any

import numpy as np

# As in csrc/python/arrays.h.
NUMPY, TORCH, CUPY, DEVICE_ARRAY, FOREIGN = range(5)

Exported = tuple[Any, int, int]
"""An ndarray or a DLPack capsule, its library, and the CUDA stream on which it is ready."""

DLPACK_CPU, DLPACK_CUDA, DLPACK_MANAGED = 1, 2, 13
NO_SYNCHRONISATION, LEGACY_DEFAULT_STREAM = -1, 1


class _RefusedError(TypeError):
    """Says what an argument is and should be; `export` adds which one it was."""


def export(array: Any, function: str, argument: str, to_write: bool) -> Exported:
    try:
        return _export(array, to_write)
    except _RefusedError as refusal:
        raise TypeError(f"{function}(): {argument} {refusal}") from None
    except (TypeError, ValueError, RuntimeError, BufferError, OverflowError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(
            f"{function}(): {argument} has type {type(array).__name__} and cannot be used as an"
            f" array: {error}"
        ) from error


def _is_instance(array: Any, module: str, name: str) -> bool:
    # A library that nobody has imported cannot have made the array.
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


def _export(array: Any, to_write: bool) -> Exported:
    if _is_instance(array, "torch", "Tensor"):
        return _export_tensor(array, to_write)
    if isinstance(array, np.ndarray):
        if _is_instance(array, "numpy.ma", "MaskedArray"):
            raise _RefusedError("is a masked array, expected a plain one; see ignore_index")
        return array, NUMPY, 0
    if _is_instance(array, "cupy", "ndarray"):
        return _export_cupy(array, to_write)
    if _is_instance(array, "pylossops.cuda", "DeviceArray"):
        return array.__dlpack__(), DEVICE_ARRAY, 0
    if to_write:
        raise _RefusedError(
            f"has type {type(array).__name__}, expected a writable NumPy, PyTorch, CuPy or"
            " DeviceArray array"
        )
    if hasattr(type(array), "__dlpack__") and not isinstance(array, np.generic):
        return _export_foreign(array)
    return np.asarray(array), NUMPY, 0


def _refuse_gradient_tracking() -> _RefusedError:
    return _RefusedError(
        "requires grad, expected a detached tensor: these functions record no gradients. Call"
        " .detach(), or see pylossops.torch for autograd"
    )


def _export_tensor(tensor: Any, to_write: bool) -> Exported:
    torch = sys.modules["torch"]
    if tensor.requires_grad:
        raise _refuse_gradient_tracking()
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise _RefusedError("is a sparse or nested tensor, expected a dense one")
    if tensor.is_neg():  # DLPack would drop the pending negation
        if to_write:
            raise _RefusedError("is a lazily negated view, expected a plain tensor")
        tensor = tensor.resolve_neg()
    stream = torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else 0
    # Unlike __dlpack__, this neither synchronises nor needs the tensor's device to be current.
    return torch.utils.dlpack.to_dlpack(tensor), TORCH, stream


def _capsule(array: Any, **stream: int) -> Any:
    try:
        return array.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # a producer from before DLPack 1.0
        return array.__dlpack__(**stream)


def _export_cupy(array: Any, to_write: bool) -> Exported:
    cuda = sys.modules["cupy"].cuda
    if any(stride % array.itemsize for stride in array.strides):  # DLPack would round them
        if to_write:
            raise _RefusedError("has strides that split elements, expected whole ones")
        with cuda.Device(array.device.id):  # a copy goes to the current device
            array = array.copy()
    stream = cuda.get_current_stream(array.device.id).ptr
    return _capsule(array, stream=NO_SYNCHRONISATION), CUPY, stream


def _export_foreign(array: Any) -> Exported:
    if _is_instance(array, "paddle", "Tensor") and not array.stop_gradient:
        raise _refuse_gradient_tracking()
    try:
        on_gpu = array.__dlpack_device__()[0] in (DLPACK_CUDA, DLPACK_MANAGED)
        # The producer makes the stream that we name wait for the array.
        capsule = _capsule(array, stream=LEGACY_DEFAULT_STREAM) if on_gpu else _capsule(array)
    except (BufferError, TypeError):  # such as an array that is sharded or has gaps
        if not hasattr(array, "__array__"):
            raise
        return np.asarray(array), NUMPY, 0
    return capsule, FOREIGN, 0


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError("a bfloat16 NumPy array needs the ml_dtypes package") from None
    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


def as_tensor(array: np.ndarray[Any, Any], is_bfloat16: bool) -> Any:
    torch = sys.modules["torch"]
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if is_bfloat16 else tensor


def mark_written(tensor: Any) -> Any:
    """Lets autograd notice if it had saved the tensor's old values."""
    sys.modules["torch"].autograd.graph.increment_version(tensor)
    return tensor
