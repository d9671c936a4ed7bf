"""Types in the public signatures. tools/write_stubs.py narrows them for NumPy operands."""

from typing import Any, Literal, Never, TypeAlias

import numpy as np

ArrayLike: TypeAlias = Any
"""Anything that ``numpy.asarray`` takes, or a DLPack array."""

Array: TypeAlias = Any
"""A NumPy array or scalar, a PyTorch or CuPy array, or a DeviceArray, as the main operand is."""

NumPyArray: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[Any]]
NumPyScalar: TypeAlias = np.floating[Any]

Untyped: TypeAlias = Never
"""Only ``Any`` matches it. Without this first overload, pyright takes ``Any`` for a NumPy array."""

Group: TypeAlias = Any
"""An mpi4py communicator, or a torch.distributed process group or None for its default one."""

Reduction: TypeAlias = Literal["none", "sum", "mean"]
PosWeightMode: TypeAlias = Literal["standard", "paddle_op", "paddle_op_2023"]
OutPair: TypeAlias = tuple[Array | None, Array | None]
OutTriple: TypeAlias = tuple[Array | None, Array | None, Array | None]


IntOrPair: TypeAlias = int | tuple[int, int] | list[int]
"""One value for both axes of a plane, or one for its height and one for its width."""

IndexType: TypeAlias = Any
"""int32 or int64, as a NumPy or PyTorch type or by name."""
