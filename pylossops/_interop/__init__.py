"""What the extension needs to know about other array libraries. None is imported from here."""

import functools
import sys
from collections import UserList, deque
from typing import Any, NoReturn

import numpy as np

from .tensor_checks import empty_stand_in, lost_tracking, missing_memory, storage_end

# As in csrc/python/arrays.h.
NUMPY, TORCH, CUPY, DEVICE_ARRAY, FOREIGN, ARRAY_SPEC = range(6)

Exported = tuple[Any, int, int, int]
"""An ndarray or a capsule, its library, the CUDA stream it is ready on, its storage's end or 0."""

DLPACK_CPU, DLPACK_CUDA, DLPACK_MANAGED = 1, 2, 13
NO_SYNCHRONISATION, LEGACY_DEFAULT_STREAM = -1, 1
_REQUIRES_GRAD = (
    "requires grad, expected a detached tensor: these functions record no gradients. Call"
    " .detach(), or see pylossops.torch for autograd"
)
_PLAIN_NUMBERS = (int, float, np.generic)
_MASKED = "is a masked array, expected a plain one; see ignore_index"


class ArraySpec:
    """An array's shape and dtype name, without memory.

    An op that is given one does not run: it checks its arguments and returns its results' specs.
    """

    def __init__(self, shape: tuple[int, ...], dtype: str) -> None:
        self.shape, self.dtype = tuple(shape), dtype
        if len(self.shape) > 64 or any(size < 0 for size in self.shape):
            raise ValueError(f"the shape is {shape}, expected up to 64 sizes of 0 or more")
        if not isinstance(dtype, str):
            raise TypeError(f"the dtype is {dtype!r}, expected its name, such as 'float32'")

    def __repr__(self) -> str:
        return f"ArraySpec({self.shape}, {self.dtype!r})"


class RefusedError(TypeError):
    """Says what an argument is and should be; `refuse` adds which one it was."""


_BASES = (
    "torch.Tensor", "numpy.ma.MaskedArray", "numpy.ndarray", "cupy.ndarray", "jax.core.Tracer",
    "jax.Array", "paddle.Tensor", "pylossops.cuda.DeviceArray", "pylossops._interop.ArraySpec",
)  # fmt: skip


@functools.lru_cache(maxsize=256)
def _base(kind: type) -> str:
    """The first of `_BASES` that a type derives from, else "sequence", "dlpack" or nothing."""
    for base in _BASES:
        module, _, name = base.rpartition(".")
        # A library that nobody has imported cannot have made the type.
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return base
    if hasattr(kind, "__dlpack__") and not issubclass(kind, np.generic):
        return "dlpack"
    return "sequence" if issubclass(kind, (list, tuple, deque, UserList)) else ""


def export(array: Any, to_write: bool) -> Exported | Exception:
    """Returns an error for `refuse`, so that only a failure pays for the argument's name."""
    try:
        if (base := _base(array.__class__)) == "torch.Tensor":
            return _export_tensor(array, to_write)
        return _export(array, base, to_write)
    except (TypeError, ValueError, RuntimeError, BufferError, OverflowError) as error:
        return error


def refuse(error: Exception, array: Any, function: str, argument: str) -> NoReturn:
    cause: object = error if isinstance(error, RefusedError) else None
    # PyTorch does not export a nested tensor, and some versions check the bounds themselves.
    if cause := cause or (is_instance(array, "torch", "Tensor") and missing_values(array)):
        raise TypeError(f"{function}(): {argument} {cause}")
    raise (ValueError if isinstance(error, ValueError) else TypeError)(
        f"{function}(): {argument} has type {type(array).__name__} and cannot be used as an"
        f" array: {error}"
    ) from error


def is_instance(array: Any, module: str, name: str) -> bool:
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


def _export(array: Any, base: str, to_write: bool) -> Exported:
    if base == "numpy.ma.MaskedArray":
        raise RefusedError(_MASKED)
    if base == "numpy.ndarray":
        return array, NUMPY, 0, 0
    if base == "cupy.ndarray":
        return _export_cupy(array, to_write)
    if base == "pylossops.cuda.DeviceArray":
        return array.__dlpack__(), DEVICE_ARRAY, 0, 0
    if to_write:
        raise RefusedError(
            f"has type {type(array).__name__}, expected a writable NumPy, PyTorch, CuPy or"
            " DeviceArray array"
        )
    if base == "pylossops._interop.ArraySpec":
        return (array.shape, array.dtype), ARRAY_SPEC, 0, 0
    if base != "dlpack" and (cause := missing_values(array, untracked=True)):
        raise RefusedError(cause)
    if base == "paddle.Tensor" and not array.stop_gradient:
        raise RefusedError(_REQUIRES_GRAD)
    return (as_ndarray(array), NUMPY, 0, 0) if base in ("sequence", "") else _export_foreign(array)


def as_ndarray(array: Any) -> np.ndarray[Any, Any]:
    """`numpy.asarray`, but for where that would drop a mask or misread the values."""
    base = _base(array.__class__)
    if base == "sequence" and not all(issubclass(t, _PLAIN_NUMBERS) for t in set(map(type, array))):
        try:
            array = [as_ndarray(item) for item in array]
        except RefusedError as error:
            raise RefusedError(f"has an item that {error}") from None
    elif base == "" and _has_only_cuda_interface(array):
        raise RefusedError(
            f"has type {type(array).__name__} and offers only __cuda_array_interface__, expected"
            " an array with DLPack's __dlpack__; cupy.asarray gives one without a copy"
        )
    host = np.asanyarray(array)
    if is_instance(host, "numpy.ma", "MaskedArray"):
        raise RefusedError(_MASKED)
    if base == "paddle.Tensor" and host.dtype.kind in "iu" and "FLOAT" in array.dtype.name:
        if array.dtype.name != "BFLOAT16":
            raise RefusedError(f"has dtype {array.dtype}, expected floats of 16 bits or more")
        host = host.view(numpy_dtype("bfloat16"))  # Paddle has given its bits
    return _from_pandas(array, host) if host.dtype.kind == "O" else np.asarray(host)


def _has_only_cuda_interface(array: Any) -> bool:
    return not hasattr(array, "__array__") and hasattr(array, "__cuda_array_interface__")


def _from_pandas(array: Any, host: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """float64 where `host` holds objects that are pandas' numbers."""
    if (pandas := sys.modules.get("pandas")) is None:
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


def _export_tensor(tensor: Any, to_write: bool) -> Exported:
    torch = sys.modules["torch"]
    if tensor.requires_grad:
        raise RefusedError(_REQUIRES_GRAD)
    # These are far cheaper than the diagnosis. A pre-dispatch trace shows only as a function mode.
    core, has_levels = torch._C, torch.autograd.forward_ad._current_level >= 0
    has_modes = core._len_torch_dispatch_stack() or core._is_torch_function_mode_enabled()
    if (has_levels or has_modes or core._is_tracing()) and (cause := lost_tracking(torch, tensor)):
        raise RefusedError(cause)
    # The extension compares a usual tensor's bounds with `end`, which is far cheaper there.
    if not (end := storage_end(torch, tensor)) or tensor.is_neg():
        if cause := missing_memory(torch, tensor):
            raise RefusedError(cause)
        if to_write and tensor.is_neg():
            raise RefusedError("is a lazily negated view, expected a plain tensor")
        tensor, end = empty_stand_in(tensor).resolve_neg(), 0  # DLPack would drop the negation
    stream = torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else 0
    # Unlike __dlpack__, this neither synchronises nor needs the tensor's device to be current.
    return core._to_dlpack(tensor), TORCH, stream, end


def _capsule(array: Any, **stream: int) -> Any:
    try:
        return array.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # a producer from before DLPack 1.0
        return array.__dlpack__(**stream)


def _export_cupy(array: Any, to_write: bool) -> Exported:
    cuda = sys.modules["cupy"].cuda
    if any(stride % array.itemsize for stride in array.strides):  # DLPack would round them
        if to_write:
            raise RefusedError("has strides that split elements, expected whole ones")
        with cuda.Device(array.device.id):  # a copy goes to the current device
            array = array.copy()
    stream = cuda.get_current_stream(array.device.id).ptr
    return _capsule(array, stream=NO_SYNCHRONISATION), CUPY, stream, 0


def missing_values(array: Any, untracked: bool = False) -> str | None:
    """As `missing_memory`, for an array of any library, or for a sequence that holds some."""
    if (base := _base(array.__class__)) == "torch.Tensor":
        torch = sys.modules["torch"]
        return (untracked and lost_tracking(torch, array)) or missing_memory(torch, array)
    if base == "sequence" and any(map(_base, set(map(type, array)))):
        for item in array:
            if cause := missing_values(item, untracked):
                return f"has an item that {cause}"
    if base == "jax.core.Tracer":
        return (
            "is a JAX tracer, expected an array with values. Call this outside jit, grad and vmap,"
            " or through jax.pure_callback. For a training loss, see pylossops.jax"
        )
    if base == "jax.Array" and array.is_deleted():
        return "is a JAX array that was deleted or donated, expected one with values"
    if base == "paddle.Tensor" and not array._is_initialized() and array.size != 0:
        return "is a Paddle tensor that is uninitialised or was cleared, expected one with values"
    return None


def _export_foreign(array: Any) -> Exported:
    try:
        on_gpu = array.__dlpack_device__()[0] in (DLPACK_CUDA, DLPACK_MANAGED)
        # The producer makes the stream that we name wait for the array.
        capsule = _capsule(array, stream=LEGACY_DEFAULT_STREAM) if on_gpu else _capsule(array)
    except (BufferError, TypeError):  # such as an array that is sharded or has gaps
        if not hasattr(array, "__array__"):
            raise
        return as_ndarray(array), NUMPY, 0, 0
    return capsule, FOREIGN, 0, 0


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError("a bfloat16 NumPy array needs the ml_dtypes package") from None
    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


def as_bfloat16_tensor(bits: np.ndarray[Any, Any]) -> Any:
    torch = sys.modules["torch"]
    return torch.from_numpy(bits).view(torch.bfloat16)


def mark_written(tensor: Any) -> None:
    """Lets autograd notice if it had saved the tensor's old values."""
    if not tensor.is_inference():  # it has no version, and PyTorch 2.4 would raise
        sys.modules["torch"].autograd.graph.increment_version(tensor)
