"""Matrix products in NumPy, PyTorch or CuPy, and the conversions that bring operands to them."""

import contextlib
import math
import sys
from typing import Any

import numpy as np

from .. import _lossops
from .._types import Array, ArrayLike, NumPyArray
from . import as_ndarray, is_instance, numpy_dtype

# A block of a product has this share of its left factor's elements, but enough to use every thread.
_BLOCK_SHARE, _LEAST_BLOCK = 1 / 16, 2**18


def to_numpy(array: ArrayLike) -> NumPyArray:
    """Any array that the ops take, on the host. It may be a view."""
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
        return as_ndarray(array)
    if is_instance(array, "jax", "Array"):  # which then needs no copy
        return np.asarray(array)
    _, dtype, shape = _lossops.describe_array(array)
    if dtype == "bfloat16" and is_instance(array, "torch", "Tensor"):  # ml_dtypes may be missing
        return to_numpy(array.float())
    host: NumPyArray = _lossops.numpy(array, np.empty(shape, numpy_dtype(dtype)), None)
    return host


class NumPyLibrary:
    """NumPy, and what the other two share with it. Dtypes are given by name."""

    module: Any = np
    narrow_products: tuple[str, ...] = ()  # the 16-bit dtypes that it has fast products for

    def on_device(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def convert(self, array: ArrayLike, dtype: str) -> Array:
        """As this library's array on its device. One that is already so is not copied."""
        return to_numpy(array).astype(numpy_dtype(dtype), copy=False)

    def scalar(self, value: float, dtype: str) -> Array:
        return self.convert(value, dtype)[()]

    def dense(self, matrix: Array) -> Array:
        """In a layout that BLAS takes, as each product would otherwise make its own copy."""
        return np.require(matrix, requirements=("A", "F" if matrix.flags.f_contiguous else "C"))

    def zeros(self, shape: tuple[int, ...], dtype: str) -> Array:
        """Allocated as our results are, so that a loop of calls faults in no fresh pages."""
        spread = self.module.broadcast_to(self.convert(0.0, dtype), (math.prod(shape),))
        return _lossops.numpy(spread, None, None).reshape(shape)

    def row_sizes(self, array: Array) -> NumPyArray:
        """The largest magnitude along the last axis, on the host, and without a copy of `array`."""
        ends = self.module.amax(array, -1), self.module.amin(array, -1)
        sizes: NumPyArray = np.maximum(to_numpy(ends[0]), -to_numpy(ends[1]), dtype=np.float64)
        return sizes

    def product(self, left: Array, right: Array, out: Array) -> Array:
        return self.module.matmul(left, right, out=out)  # with out, autocast leaves it alone

    def add_product(self, total: Array, left: Array, right: Array, dtype: str) -> None:
        """``total += left @ right`` for factors of `dtype`, with no temporary of `total`'s size."""
        rows, columns = total.shape
        elements = max(int(math.prod(left.shape) * _BLOCK_SHARE), _LEAST_BLOCK)
        step = min(rows, max(elements // max(columns, 1), 1))
        block = self.zeros((step, columns), dtype)
        for start in range(0, rows, step):
            part = total[start : start + step]
            part += self.product(left[start : start + step], right, block[: len(part)])


class _PyTorch(NumPyLibrary):
    narrow_products = ("float16", "bfloat16")

    def __init__(self, device: Any) -> None:
        self.module, self.device = sys.modules["torch"], device

    def convert(self, array: ArrayLike, dtype: str) -> Array:
        if not isinstance(array, self.module.Tensor):
            # PyTorch takes no NumPy array that is bfloat16, read-only, reversed or byte-swapped.
            wide = "float32" if dtype in self.narrow_products else dtype
            array = self.module.from_numpy(to_numpy(array).astype(wide))
        return array.to(self.device, getattr(self.module, dtype))

    def scalar(self, value: float, dtype: str) -> Array:
        return self.convert(value, dtype)  # autograd would not let a view be changed in place

    def dense(self, matrix: Array) -> Array:
        return (matrix if matrix.T.is_contiguous() else matrix.contiguous()).resolve_neg()

    def add_product(self, total: Array, left: Array, right: Array, dtype: str) -> None:
        if total.dtype == left.dtype:
            total.addmm_(left, right)
        else:
            super().add_product(total, left, right, dtype)


class _CuPy(NumPyLibrary):
    narrow_products = ("float16",)

    def __init__(self, device: int) -> None:
        self.module, self.device = sys.modules["cupy"], device

    def on_device(self) -> contextlib.AbstractContextManager[Any]:
        current: contextlib.AbstractContextManager[Any] = self.module.cuda.Device(self.device)
        return current

    def convert(self, array: ArrayLike, dtype: str) -> Array:
        if isinstance(array, self.module.ndarray) and array.device.id == self.device:
            return array.astype(numpy_dtype(dtype), copy=False)
        return self.module.asarray(super().convert(array, dtype))

    def dense(self, matrix: Array) -> Array:
        return matrix if matrix.flags.f_contiguous else self.module.ascontiguousarray(matrix)


def library_of(array: ArrayLike, function: str, argument: str) -> NumPyLibrary:
    if is_instance(array, "torch", "Tensor"):
        return _PyTorch(array.device)
    if is_instance(array, "cupy", "ndarray"):
        return _CuPy(array.device.id)
    if _lossops.describe_array(array, function, argument)[0] < 0:
        return NumPyLibrary()
    raise TypeError(
        f"{function}(): {argument} has type {type(array).__name__} and is on a GPU, expected a"
        " PyTorch or CuPy array there: the matrix products are those libraries'"
    )
