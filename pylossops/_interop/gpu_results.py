"""Allocates a result on a GPU, from the library that the main operand came from."""

import sys
from typing import Any

from . import CUPY, TORCH, numpy_dtype
from .device_array import DeviceArray, item_size


def _empty_tensor(device: int, dtype: str, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    torch = sys.modules["torch"]
    steps = [stride // item_size(dtype) for stride in strides]
    try:
        return torch.empty_strided(shape, steps, dtype=getattr(torch, dtype), device=device)
    except torch.cuda.OutOfMemoryError as error:
        raise MemoryError(str(error)) from error


def _empty_cupy(device: int, dtype: str, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    cupy = sys.modules["cupy"]
    order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    with cupy.cuda.Device(device):
        block = cupy.empty([shape[axis] for axis in order], numpy_dtype(dtype))
    return block.transpose([order.index(axis) for axis in range(len(shape))])


def empty(function: str, library: int, *layout: Any) -> Any:
    """`layout` is the device, dtype, shape and dense strides."""
    own = {TORCH: _empty_tensor, CUPY: _empty_cupy}.get(library)
    return own(*layout) if own else DeviceArray._empty(function, *layout)
