"""Types in the public signatures."""

from typing import Any, Literal, TypeAlias

ArrayLike: TypeAlias = Any
"""Anything that ``numpy.asarray`` takes, or a DLPack array."""

Array: TypeAlias = Any
"""A NumPy array or scalar, a PyTorch or CuPy array, or a DeviceArray, as the main operand is."""

Group: TypeAlias = Any
"""An mpi4py communicator, or a torch.distributed process group or None for its default one."""

Reduction: TypeAlias = Literal["none", "sum", "mean"]
PosWeightMode: TypeAlias = Literal["standard", "paddle_op", "paddle_op_2023"]
OutPair: TypeAlias = tuple[Array | None, Array | None]
OutTriple: TypeAlias = tuple[Array | None, Array | None, Array | None]
