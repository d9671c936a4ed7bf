"""What the extension needs to know about other array libraries. None is imported from here."""

import sys
from typing import Any

import numpy as np

from .tensor_memory import TRACEABLE, missing_memory

# As in csrc/python/arrays.h.
NUMPY, TORCH, CUPY, DEVICE_ARRAY, FOREIGN, ARRAY_SPEC = range(6)

Exported = tuple[Any, int, int]
"""An ndarray or a DLPack capsule, its library, and the CUDA stream on which it is ready."""

DLPACK_CPU, DLPACK_CUDA, DLPACK_MANAGED = 1, 2, 13
NO_SYNCHRONISATION, LEGACY_DEFAULT_STREAM = -1, 1


class ArraySpec:
    """An array's shape and dtype name, without memory.

    An op that is given one does not run: it checks its arguments and returns its results' specs.
    """

    def __init__(self, shape: tuple[int, ...], dtype: str) -> None:
        self.shape, self.dtype = tuple(shape), dtype


class _RefusedError(TypeError):
    """Says what an argument is and should be; `export` adds which one it was."""


def export(array: Any, function: str, argument: str, to_write: bool) -> Exported:
    torch = sys.modules.get("torch")
    try:
        # First and inline, as small calls feel it.
        if isinstance(array, getattr(torch, "Tensor", ())):
            return _export_tensor(torch, array, to_write)
        return _export(array, to_write)
    except _RefusedError as refusal:
        raise TypeError(f"{function}(): {argument} {refusal}") from None
    except (TypeError, ValueError, RuntimeError, BufferError, OverflowError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(
            f"{function}(): {argument} has type {type(array).__name__} and cannot be used as an"
            f" array: {error}"
        ) from error


def is_instance(array: Any, module: str, name: str) -> bool:
    # A library that nobody has imported cannot have made the array.
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


def _export(array: Any, to_write: bool) -> Exported:
    if isinstance(array, np.ndarray):
        if is_instance(array, "numpy.ma", "MaskedArray"):
            raise _RefusedError("is a masked array, expected a plain one; see ignore_index")
        return array, NUMPY, 0
    if is_instance(array, "cupy", "ndarray"):
        return _export_cupy(array, to_write)
    if is_instance(array, "pylossops.cuda", "DeviceArray"):
        return array.__dlpack__(), DEVICE_ARRAY, 0
    if to_write:
        raise _RefusedError(
            f"has type {type(array).__name__}, expected a writable NumPy, PyTorch, CuPy or"
            " DeviceArray array"
        )
    if isinstance(array, ArraySpec):
        return (array.shape, array.dtype), ARRAY_SPEC, 0
    if hasattr(type(array), "__dlpack__") and not isinstance(array, np.generic):
        return _export_foreign(array)
    return as_ndarray(array), NUMPY, 0


def as_ndarray(array: Any) -> np.ndarray[Any, Any]:
    """`numpy.asarray`, but float64 where that would make objects of pandas' numbers."""
    host = np.asarray(array)
    if host.dtype.kind != "O" or (pandas := sys.modules.get("pandas")) is None:
        return host
    if isinstance(array, pandas.DataFrame):
        dtypes = list(array.dtypes)
    elif isinstance(array, (pandas.Series, pandas.Index, pandas.api.extensions.ExtensionArray)):
        dtypes = [array.dtype]
    else:
        return host
    numeric = pandas.api.types.is_numeric_dtype  # not Arrow's bool, but its decimals, and complex
    if all(each.kind == "b" or (numeric(each) and each.kind != "c") for each in dtypes):
        host = array.to_numpy(np.float64, na_value=np.nan)
    return host


def _refuse_gradient_tracking() -> _RefusedError:
    return _RefusedError(
        "requires grad, expected a detached tensor: these functions record no gradients. Call"
        " .detach(), or see pylossops.torch for autograd"
    )


def _export_tensor(torch: Any, tensor: Any, to_write: bool) -> Exported:
    if tensor.requires_grad:
        raise _refuse_gradient_tracking()
    if torch._C._is_tracing():
        raise _RefusedError(
            "is a tensor while torch.jit.trace records, expected a call outside it: the trace would"
            f" hold the result as a constant. {TRACEABLE}"
        )
    if cause := missing_memory(torch, tensor):
        raise _RefusedError(cause)
    forward_ad = torch.autograd.forward_ad  # its level is far cheaper to read than a tangent
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
        raise _RefusedError(
            "has a forward-mode tangent, expected a detached tensor: these functions would drop it"
        )
    if tensor.is_neg():  # DLPack would drop the pending negation
        if to_write:
            raise _RefusedError("is a lazily negated view, expected a plain tensor")
        tensor = tensor.resolve_neg()
    stream = torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else 0
    # Unlike __dlpack__, this neither synchronises nor needs the tensor's device to be current.
    return torch.to_dlpack(tensor), TORCH, stream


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


def missing_values(array: Any) -> str | None:
    """As `missing_memory`, for an array of any library."""
    if is_instance(array, "torch", "Tensor"):
        return missing_memory(sys.modules["torch"], array)
    if is_instance(array, "jax.core", "Tracer"):
        return (
            "is a JAX tracer, expected an array with values. Call this outside jit, grad and vmap,"
            " or through jax.pure_callback"
        )
    if is_instance(array, "jax", "Array") and array.is_deleted():
        return "is a JAX array that was deleted or donated, expected one with values"
    if is_instance(array, "paddle", "Tensor") and not array._is_initialized() and array.size != 0:
        return "is a Paddle tensor that is uninitialised or was cleared, expected one with values"
    return None


def _export_foreign(array: Any) -> Exported:
    if cause := missing_values(array):
        raise _RefusedError(cause)
    if is_instance(array, "paddle", "Tensor") and not array.stop_gradient:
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
    if not tensor.is_inference():  # it has no version, and PyTorch 2.4 would raise
        sys.modules["torch"].autograd.graph.increment_version(tensor)
    return tensor
