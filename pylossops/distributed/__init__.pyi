# Written by `python -m tools.write_stubs` from the functions' own signatures. Do not edit.
# ruff: noqa: I001
# fmt: off
from typing import (Literal, overload)
from pylossops._types import (Array, ArrayLike, Group, NumPyArray, NumPyScalar, Reduction, Untyped)

@overload
def cross_entropy(
    logits: Untyped, target: ArrayLike, group: Group, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def cross_entropy(
    logits: NumPyArray, target: ArrayLike, group: Group, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def cross_entropy(
    logits: NumPyArray, target: ArrayLike, group: Group, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[True],
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def cross_entropy(
    logits: NumPyArray, target: ArrayLike, group: Group, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, sample_weight: ArrayLike | None = None, reduction: Literal["none"],
    return_grad: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def cross_entropy(
    logits: NumPyArray, target: ArrayLike, group: Group, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, sample_weight: ArrayLike | None = None, reduction: Literal["none"],
    return_grad: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def cross_entropy(
    logits: ArrayLike, target: ArrayLike, group: Group, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: Literal[True], out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def cross_entropy(
    logits: ArrayLike, target: ArrayLike, group: Group, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array: ...

def register_ring(group: Group, ring_id: int = 0) -> None: ...

def unregister_ring(ring_id: int = 0) -> None: ...
