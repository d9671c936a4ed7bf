# Written by `python -m tools.write_stubs` from the functions' own signatures. Do not edit.
# ruff: noqa: I001
# fmt: off
from typing import (Any, Literal, overload)
from pylossops._types import (
    Array, ArrayLike, IndexType, IntOrPair, NumPyArray, NumPyScalar, OutPair, OutTriple,
    PosWeightMode, Reduction, Untyped,
)
from . import (
    boosting as boosting, c_ops as c_ops, cuda as cuda, distributed as distributed,
    reference as reference, testing as testing,
)

__version__: str

@overload
def acos(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def acos(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def acos(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def acos_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def acos_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def acos_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def acosh(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def acosh(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def acosh(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def acosh_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def acosh_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def acosh_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def asin(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def asin(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def asin(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def asin_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def asin_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def asin_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def asinh(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def asinh(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def asinh(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def asinh_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def asinh_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def asinh_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def atan(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def atan(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def atan(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def atan_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def atan_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def atan_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def atanh(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def atanh(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def atanh(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def atanh_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def atanh_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def atanh_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def binary_cross_entropy(
    prediction: Untyped, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def binary_cross_entropy(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[False] = False, return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def binary_cross_entropy(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def binary_cross_entropy(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: bool = False, return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray, NumPyArray]: ...
@overload
def binary_cross_entropy(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"],
    return_grad: Literal[False] = False, return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def binary_cross_entropy(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: Literal[True],
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def binary_cross_entropy(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: bool = False,
    return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def binary_cross_entropy(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def binary_cross_entropy(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array, Array]: ...
@overload
def binary_cross_entropy(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...

@overload
def binary_cross_entropy_with_logits(
    logits: Untyped, target: ArrayLike, *, weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None, ignore_index: float | None = -100,
    label_smoothing: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...
@overload
def binary_cross_entropy_with_logits(
    logits: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None, ignore_index: float | None = -100,
    label_smoothing: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[False] = False,
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def binary_cross_entropy_with_logits(
    logits: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None, ignore_index: float | None = -100,
    label_smoothing: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[True],
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def binary_cross_entropy_with_logits(
    logits: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None, ignore_index: float | None = -100,
    label_smoothing: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: bool = False,
    return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray, NumPyArray]: ...
@overload
def binary_cross_entropy_with_logits(
    logits: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None, ignore_index: float | None = -100,
    label_smoothing: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[False] = False,
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def binary_cross_entropy_with_logits(
    logits: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None, ignore_index: float | None = -100,
    label_smoothing: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def binary_cross_entropy_with_logits(
    logits: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None, ignore_index: float | None = -100,
    label_smoothing: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: bool = False, return_hess: Literal[True],
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def binary_cross_entropy_with_logits(
    logits: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None, ignore_index: float | None = -100,
    label_smoothing: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def binary_cross_entropy_with_logits(
    logits: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None, ignore_index: float | None = -100,
    label_smoothing: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: Literal[True],
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array, Array]: ...
@overload
def binary_cross_entropy_with_logits(
    logits: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None, ignore_index: float | None = -100,
    label_smoothing: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...

@overload
def brelu(
    x: Untyped, t_min: float = -1.0, t_max: float = 1.0, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def brelu(
    x: NumPyArray, t_min: float = -1.0, t_max: float = 1.0, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def brelu(
    x: ArrayLike, t_min: float = -1.0, t_max: float = 1.0, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def brelu_grad(
    x: Untyped, out_grad: ArrayLike, t_min: float = -1.0, t_max: float = 1.0, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def brelu_grad(
    x: NumPyArray, out_grad: ArrayLike, t_min: float = -1.0, t_max: float = 1.0, *,
    out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def brelu_grad(
    x: ArrayLike, out_grad: ArrayLike, t_min: float = -1.0, t_max: float = 1.0, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def c_softmax_with_cross_entropy(
    logits: Untyped, label: ArrayLike, ignore_index: int | None = -100, ring_id: int = 0,
    rank: int = 0, nranks: int = 0, *, out: OutPair | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def c_softmax_with_cross_entropy(
    logits: NumPyArray, label: ArrayLike, ignore_index: int | None = -100, ring_id: int = 0,
    rank: int = 0, nranks: int = 0, *,
    out: tuple[NumPyArray | None, NumPyArray | None] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def c_softmax_with_cross_entropy(
    logits: ArrayLike, label: ArrayLike, ignore_index: int | None = -100, ring_id: int = 0,
    rank: int = 0, nranks: int = 0, *, out: OutPair | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...

@overload
def c_softmax_with_cross_entropy_grad(
    softmax: Untyped, label: ArrayLike, loss_grad: ArrayLike, ignore_index: int | None = -100,
    ring_id: int = 0, rank: int = 0, nranks: int = 0, *, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def c_softmax_with_cross_entropy_grad(
    softmax: NumPyArray, label: ArrayLike, loss_grad: ArrayLike, ignore_index: int | None = -100,
    ring_id: int = 0, rank: int = 0, nranks: int = 0, *, out: NumPyArray | None = None,
    device: str | None = None, validate: bool = True,
) -> NumPyArray: ...
@overload
def c_softmax_with_cross_entropy_grad(
    softmax: ArrayLike, label: ArrayLike, loss_grad: ArrayLike, ignore_index: int | None = -100,
    ring_id: int = 0, rank: int = 0, nranks: int = 0, *, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array: ...

@overload
def c_softmax_with_multi_label_cross_entropy(
    logits: Untyped, label: ArrayLike, smooth_weight: ArrayLike, ignore_index: int | None = -100,
    sum_multi_label_loss: bool = True, ring_id: int = 0, rank: int = 0, nranks: int = 0, *,
    out: OutPair | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def c_softmax_with_multi_label_cross_entropy(
    logits: NumPyArray, label: ArrayLike, smooth_weight: ArrayLike, ignore_index: int | None = -100,
    sum_multi_label_loss: bool = True, ring_id: int = 0, rank: int = 0, nranks: int = 0, *,
    out: tuple[NumPyArray | None, NumPyArray | None] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def c_softmax_with_multi_label_cross_entropy(
    logits: ArrayLike, label: ArrayLike, smooth_weight: ArrayLike, ignore_index: int | None = -100,
    sum_multi_label_loss: bool = True, ring_id: int = 0, rank: int = 0, nranks: int = 0, *,
    out: OutPair | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]: ...

@overload
def c_softmax_with_multi_label_cross_entropy_grad(
    softmax: Untyped, label: ArrayLike, smooth_weight: ArrayLike, loss_grad: ArrayLike,
    ignore_index: int | None = -100, sum_multi_label_loss: bool = True, ring_id: int = 0,
    rank: int = 0, nranks: int = 0, *, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...
@overload
def c_softmax_with_multi_label_cross_entropy_grad(
    softmax: NumPyArray, label: ArrayLike, smooth_weight: ArrayLike, loss_grad: ArrayLike,
    ignore_index: int | None = -100, sum_multi_label_loss: bool = True, ring_id: int = 0,
    rank: int = 0, nranks: int = 0, *, out: NumPyArray | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def c_softmax_with_multi_label_cross_entropy_grad(
    softmax: ArrayLike, label: ArrayLike, smooth_weight: ArrayLike, loss_grad: ArrayLike,
    ignore_index: int | None = -100, sum_multi_label_loss: bool = True, ring_id: int = 0,
    rank: int = 0, nranks: int = 0, *, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...

@overload
def cos(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def cos(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def cos(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def cos_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def cos_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def cos_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def cosh(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def cosh(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def cosh(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def cosh_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def cosh_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def cosh_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def cross_entropy(
    logits: Untyped, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...
@overload
def cross_entropy(
    logits: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[False] = False,
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def cross_entropy(
    logits: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[True],
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def cross_entropy(
    logits: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: bool = False,
    return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray, NumPyArray]: ...
@overload
def cross_entropy(
    logits: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[False] = False,
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def cross_entropy(
    logits: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def cross_entropy(
    logits: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: bool = False, return_hess: Literal[True],
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def cross_entropy(
    logits: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def cross_entropy(
    logits: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: Literal[True],
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array, Array]: ...
@overload
def cross_entropy(
    logits: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, label_smoothing: float = 0.0, softcap: float | None = None,
    z_loss: float = 0.0, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...

@overload
def cross_entropy_with_softmax(
    logits: Untyped, label: ArrayLike, soft_label: bool = False, use_softmax: bool = True,
    numeric_stable_mode: bool = True, ignore_index: int | None = -100, axis: int = -1, *,
    out: OutPair | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def cross_entropy_with_softmax(
    logits: NumPyArray, label: ArrayLike, soft_label: bool = False, use_softmax: bool = True,
    numeric_stable_mode: bool = True, ignore_index: int | None = -100, axis: int = -1, *,
    out: tuple[NumPyArray | None, NumPyArray | None] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def cross_entropy_with_softmax(
    logits: ArrayLike, label: ArrayLike, soft_label: bool = False, use_softmax: bool = True,
    numeric_stable_mode: bool = True, ignore_index: int | None = -100, axis: int = -1, *,
    out: OutPair | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]: ...

@overload
def cross_entropy_with_softmax_grad(
    label: ArrayLike, softmax: Untyped, loss_grad: ArrayLike, soft_label: bool = False,
    use_softmax: bool = True, numeric_stable_mode: bool = True, ignore_index: int | None = -100,
    axis: int = -1, *, out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def cross_entropy_with_softmax_grad(
    label: ArrayLike, softmax: NumPyArray, loss_grad: ArrayLike, soft_label: bool = False,
    use_softmax: bool = True, numeric_stable_mode: bool = True, ignore_index: int | None = -100,
    axis: int = -1, *, out: NumPyArray | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def cross_entropy_with_softmax_grad(
    label: ArrayLike, softmax: ArrayLike, loss_grad: ArrayLike, soft_label: bool = False,
    use_softmax: bool = True, numeric_stable_mode: bool = True, ignore_index: int | None = -100,
    axis: int = -1, *, out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...

@overload
def ctc_loss(
    logits: Untyped, targets: ArrayLike, input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None, *, blank: int = 0, use_softmax: bool = True,
    zero_infinity: bool = False, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def ctc_loss(
    logits: NumPyArray, targets: ArrayLike, input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None, *, blank: int = 0, use_softmax: bool = True,
    zero_infinity: bool = False, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def ctc_loss(
    logits: NumPyArray, targets: ArrayLike, input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None, *, blank: int = 0, use_softmax: bool = True,
    zero_infinity: bool = False, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[True],
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def ctc_loss(
    logits: NumPyArray, targets: ArrayLike, input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None, *, blank: int = 0, use_softmax: bool = True,
    zero_infinity: bool = False, sample_weight: ArrayLike | None = None, reduction: Literal["none"],
    return_grad: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def ctc_loss(
    logits: NumPyArray, targets: ArrayLike, input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None, *, blank: int = 0, use_softmax: bool = True,
    zero_infinity: bool = False, sample_weight: ArrayLike | None = None, reduction: Literal["none"],
    return_grad: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def ctc_loss(
    logits: ArrayLike, targets: ArrayLike, input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None, *, blank: int = 0, use_softmax: bool = True,
    zero_infinity: bool = False, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: Literal[True], out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def ctc_loss(
    logits: ArrayLike, targets: ArrayLike, input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None, *, blank: int = 0, use_softmax: bool = True,
    zero_infinity: bool = False, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...

@overload
def dice_loss(
    logits: Untyped, target: ArrayLike, *, smooth: float = 1.0, ignore_index: float | None = -100,
    axis: int | tuple[int, ...] | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def dice_loss(
    logits: NumPyArray, target: ArrayLike, *, smooth: float = 1.0,
    ignore_index: float | None = -100, axis: int | tuple[int, ...] | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def dice_loss(
    logits: NumPyArray, target: ArrayLike, *, smooth: float = 1.0,
    ignore_index: float | None = -100, axis: int | tuple[int, ...] | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def dice_loss(
    logits: NumPyArray, target: ArrayLike, *, smooth: float = 1.0,
    ignore_index: float | None = -100, axis: int | tuple[int, ...] | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"],
    return_grad: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def dice_loss(
    logits: NumPyArray, target: ArrayLike, *, smooth: float = 1.0,
    ignore_index: float | None = -100, axis: int | tuple[int, ...] | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: Literal[True],
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def dice_loss(
    logits: ArrayLike, target: ArrayLike, *, smooth: float = 1.0, ignore_index: float | None = -100,
    axis: int | tuple[int, ...] | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: Literal[True], out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def dice_loss(
    logits: ArrayLike, target: ArrayLike, *, smooth: float = 1.0, ignore_index: float | None = -100,
    axis: int | tuple[int, ...] | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...

@overload
def elu(
    x: Untyped, alpha: float = 1.0, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def elu(
    x: NumPyArray, alpha: float = 1.0, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def elu(
    x: ArrayLike, alpha: float = 1.0, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def elu_double_grad(
    x: Untyped, grad_out: ArrayLike, grad_x_grad: ArrayLike, alpha: float = 1.0, *,
    out: OutPair | None = None, device: str | None = None,
) -> tuple[Array, Array]: ...
@overload
def elu_double_grad(
    x: NumPyArray, grad_out: ArrayLike, grad_x_grad: ArrayLike, alpha: float = 1.0, *,
    out: tuple[NumPyArray | None, NumPyArray | None] | None = None, device: str | None = None,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def elu_double_grad(
    x: ArrayLike, grad_out: ArrayLike, grad_x_grad: ArrayLike, alpha: float = 1.0, *,
    out: OutPair | None = None, device: str | None = None,
) -> tuple[Array, Array]: ...

@overload
def elu_grad(
    x: Untyped, y: ArrayLike | None, out_grad: ArrayLike, alpha: float = 1.0, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def elu_grad(
    x: NumPyArray, y: ArrayLike | None, out_grad: ArrayLike, alpha: float = 1.0, *,
    out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def elu_grad(
    x: ArrayLike, y: ArrayLike | None, out_grad: ArrayLike, alpha: float = 1.0, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...

def empty_cache() -> None: ...

@overload
def gamma_loss(
    prediction: Untyped, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def gamma_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[False] = False, return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def gamma_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def gamma_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: bool = False, return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray, NumPyArray]: ...
@overload
def gamma_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"],
    return_grad: Literal[False] = False, return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def gamma_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: Literal[True],
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def gamma_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: bool = False,
    return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def gamma_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def gamma_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array, Array]: ...
@overload
def gamma_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...

@overload
def gelu(
    x: Untyped, approximate: bool = False, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def gelu(
    x: NumPyArray, approximate: bool = False, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def gelu(
    x: ArrayLike, approximate: bool = False, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def gelu_grad(
    x: Untyped, out_grad: ArrayLike, approximate: bool = False, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def gelu_grad(
    x: NumPyArray, out_grad: ArrayLike, approximate: bool = False, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def gelu_grad(
    x: ArrayLike, out_grad: ArrayLike, approximate: bool = False, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

def get_num_threads() -> int: ...

@overload
def hard_shrink(
    x: Untyped, threshold: float = 0.5, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def hard_shrink(
    x: NumPyArray, threshold: float = 0.5, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def hard_shrink(
    x: ArrayLike, threshold: float = 0.5, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def hard_shrink_grad(
    x: Untyped, out_grad: ArrayLike, threshold: float = 0.5, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def hard_shrink_grad(
    x: NumPyArray, out_grad: ArrayLike, threshold: float = 0.5, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def hard_shrink_grad(
    x: ArrayLike, out_grad: ArrayLike, threshold: float = 0.5, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def hard_sigmoid(
    x: Untyped, slope: float = 0.16666666666666666, offset: float = 0.5, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def hard_sigmoid(
    x: NumPyArray, slope: float = 0.16666666666666666, offset: float = 0.5, *,
    out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def hard_sigmoid(
    x: ArrayLike, slope: float = 0.16666666666666666, offset: float = 0.5, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def hard_sigmoid_grad(
    y: Untyped, out_grad: ArrayLike, slope: float = 0.16666666666666666, offset: float = 0.5, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def hard_sigmoid_grad(
    y: NumPyArray, out_grad: ArrayLike, slope: float = 0.16666666666666666, offset: float = 0.5, *,
    out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def hard_sigmoid_grad(
    y: ArrayLike, out_grad: ArrayLike, slope: float = 0.16666666666666666, offset: float = 0.5, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def hardshrink(
    x: Untyped, threshold: float = 0.5, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def hardshrink(
    x: NumPyArray, threshold: float = 0.5, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def hardshrink(
    x: ArrayLike, threshold: float = 0.5, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def hardshrink_grad(
    x: Untyped, out_grad: ArrayLike, threshold: float = 0.5, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def hardshrink_grad(
    x: NumPyArray, out_grad: ArrayLike, threshold: float = 0.5, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def hardshrink_grad(
    x: ArrayLike, out_grad: ArrayLike, threshold: float = 0.5, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def hardsigmoid(
    x: Untyped, slope: float = 0.16666666666666666, offset: float = 0.5, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def hardsigmoid(
    x: NumPyArray, slope: float = 0.16666666666666666, offset: float = 0.5, *,
    out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def hardsigmoid(
    x: ArrayLike, slope: float = 0.16666666666666666, offset: float = 0.5, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def hardsigmoid_grad(
    y: Untyped, out_grad: ArrayLike, slope: float = 0.16666666666666666, offset: float = 0.5, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def hardsigmoid_grad(
    y: NumPyArray, out_grad: ArrayLike, slope: float = 0.16666666666666666, offset: float = 0.5, *,
    out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def hardsigmoid_grad(
    y: ArrayLike, out_grad: ArrayLike, slope: float = 0.16666666666666666, offset: float = 0.5, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def hardswish(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def hardswish(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def hardswish(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def hardswish_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def hardswish_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def hardswish_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def hardtanh(
    x: Untyped, t_min: float = -1.0, t_max: float = 1.0, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def hardtanh(
    x: NumPyArray, t_min: float = -1.0, t_max: float = 1.0, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def hardtanh(
    x: ArrayLike, t_min: float = -1.0, t_max: float = 1.0, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def hardtanh_grad(
    x: Untyped, out_grad: ArrayLike, t_min: float = -1.0, t_max: float = 1.0, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def hardtanh_grad(
    x: NumPyArray, out_grad: ArrayLike, t_min: float = -1.0, t_max: float = 1.0, *,
    out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def hardtanh_grad(
    x: ArrayLike, out_grad: ArrayLike, t_min: float = -1.0, t_max: float = 1.0, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def hinge_loss(
    prediction: Untyped, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def hinge_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[False] = False, return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def hinge_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def hinge_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: bool = False, return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray, NumPyArray]: ...
@overload
def hinge_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"],
    return_grad: Literal[False] = False, return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def hinge_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: Literal[True],
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def hinge_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: bool = False,
    return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def hinge_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def hinge_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array, Array]: ...
@overload
def hinge_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...

@overload
def huber_loss(
    prediction: Untyped, target: ArrayLike, *, delta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...
@overload
def huber_loss(
    prediction: NumPyArray, target: ArrayLike, *, delta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[False] = False,
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def huber_loss(
    prediction: NumPyArray, target: ArrayLike, *, delta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[True],
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def huber_loss(
    prediction: NumPyArray, target: ArrayLike, *, delta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: bool = False,
    return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray, NumPyArray]: ...
@overload
def huber_loss(
    prediction: NumPyArray, target: ArrayLike, *, delta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[False] = False,
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def huber_loss(
    prediction: NumPyArray, target: ArrayLike, *, delta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def huber_loss(
    prediction: NumPyArray, target: ArrayLike, *, delta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: bool = False, return_hess: Literal[True],
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def huber_loss(
    prediction: ArrayLike, target: ArrayLike, *, delta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def huber_loss(
    prediction: ArrayLike, target: ArrayLike, *, delta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: Literal[True],
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array, Array]: ...
@overload
def huber_loss(
    prediction: ArrayLike, target: ArrayLike, *, delta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...

def info() -> dict[str, Any]: ...

@overload
def kl_div_with_logits(
    logits: Untyped, teacher_logits: ArrayLike, *, temperature: float = 1.0, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def kl_div_with_logits(
    logits: NumPyArray, teacher_logits: ArrayLike, *, temperature: float = 1.0, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def kl_div_with_logits(
    logits: NumPyArray, teacher_logits: ArrayLike, *, temperature: float = 1.0, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def kl_div_with_logits(
    logits: NumPyArray, teacher_logits: ArrayLike, *, temperature: float = 1.0, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"],
    return_grad: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def kl_div_with_logits(
    logits: NumPyArray, teacher_logits: ArrayLike, *, temperature: float = 1.0, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: Literal[True],
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def kl_div_with_logits(
    logits: ArrayLike, teacher_logits: ArrayLike, *, temperature: float = 1.0, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: Literal[True], out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def kl_div_with_logits(
    logits: ArrayLike, teacher_logits: ArrayLike, *, temperature: float = 1.0, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array: ...

@overload
def l1_loss(
    prediction: Untyped, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def l1_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[False] = False, return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def l1_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def l1_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: bool = False, return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray, NumPyArray]: ...
@overload
def l1_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"],
    return_grad: Literal[False] = False, return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def l1_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: Literal[True],
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def l1_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: bool = False,
    return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def l1_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def l1_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array, Array]: ...
@overload
def l1_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...

@overload
def leaky_relu(
    x: Untyped, negative_slope: float = 0.01, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def leaky_relu(
    x: NumPyArray, negative_slope: float = 0.01, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def leaky_relu(
    x: ArrayLike, negative_slope: float = 0.01, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def leaky_relu_double_grad(
    x: Untyped, grad_x_grad: ArrayLike, negative_slope: float = 0.01, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def leaky_relu_double_grad(
    x: NumPyArray, grad_x_grad: ArrayLike, negative_slope: float = 0.01, *,
    out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def leaky_relu_double_grad(
    x: ArrayLike, grad_x_grad: ArrayLike, negative_slope: float = 0.01, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def leaky_relu_grad(
    x: Untyped, out_grad: ArrayLike, negative_slope: float = 0.01, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def leaky_relu_grad(
    x: NumPyArray, out_grad: ArrayLike, negative_slope: float = 0.01, *,
    out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def leaky_relu_grad(
    x: ArrayLike, out_grad: ArrayLike, negative_slope: float = 0.01, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def linear_cross_entropy(
    hidden: Untyped, linear_weight: ArrayLike, target: ArrayLike, *,
    linear_bias: ArrayLike | None = None, chunk_size: int | None = None,
    weight: ArrayLike | None = None, ignore_index: int | None = -100, label_smoothing: float = 0.0,
    softcap: float | None = None, z_loss: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    validate: bool = True,
) -> Array: ...
@overload
def linear_cross_entropy(
    hidden: NumPyArray, linear_weight: ArrayLike, target: ArrayLike, *,
    linear_bias: ArrayLike | None = None, chunk_size: int | None = None,
    weight: ArrayLike | None = None, ignore_index: int | None = -100, label_smoothing: float = 0.0,
    softcap: float | None = None, z_loss: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[False] = False,
    out_grad: ArrayLike | None = None, validate: bool = True,
) -> NumPyScalar: ...
@overload
def linear_cross_entropy(
    hidden: NumPyArray, linear_weight: ArrayLike, target: ArrayLike, *,
    linear_bias: ArrayLike | None = None, chunk_size: int | None = None,
    weight: ArrayLike | None = None, ignore_index: int | None = -100, label_smoothing: float = 0.0,
    softcap: float | None = None, z_loss: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[True],
    out_grad: ArrayLike | None = None, validate: bool = True,
) -> tuple[NumPyScalar, tuple[NumPyArray, NumPyArray, NumPyArray | None]]: ...
@overload
def linear_cross_entropy(
    hidden: NumPyArray, linear_weight: ArrayLike, target: ArrayLike, *,
    linear_bias: ArrayLike | None = None, chunk_size: int | None = None,
    weight: ArrayLike | None = None, ignore_index: int | None = -100, label_smoothing: float = 0.0,
    softcap: float | None = None, z_loss: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[False] = False,
    out_grad: ArrayLike | None = None, validate: bool = True,
) -> NumPyArray: ...
@overload
def linear_cross_entropy(
    hidden: NumPyArray, linear_weight: ArrayLike, target: ArrayLike, *,
    linear_bias: ArrayLike | None = None, chunk_size: int | None = None,
    weight: ArrayLike | None = None, ignore_index: int | None = -100, label_smoothing: float = 0.0,
    softcap: float | None = None, z_loss: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[True], out_grad: ArrayLike | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, tuple[NumPyArray, NumPyArray, NumPyArray | None]]: ...
@overload
def linear_cross_entropy(
    hidden: ArrayLike, linear_weight: ArrayLike, target: ArrayLike, *,
    linear_bias: ArrayLike | None = None, chunk_size: int | None = None,
    weight: ArrayLike | None = None, ignore_index: int | None = -100, label_smoothing: float = 0.0,
    softcap: float | None = None, z_loss: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: Literal[True], out_grad: ArrayLike | None = None,
    validate: bool = True,
) -> tuple[Array, tuple[Array, Array, Array]]: ...
@overload
def linear_cross_entropy(
    hidden: ArrayLike, linear_weight: ArrayLike, target: ArrayLike, *,
    linear_bias: ArrayLike | None = None, chunk_size: int | None = None,
    weight: ArrayLike | None = None, ignore_index: int | None = -100, label_smoothing: float = 0.0,
    softcap: float | None = None, z_loss: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    validate: bool = True,
) -> Array: ...

@overload
def log(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def log(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def log(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def log10(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def log10(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def log10(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def log10_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def log10_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def log10_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def log1p(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def log1p(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def log1p(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def log1p_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def log1p_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def log1p_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def log2(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def log2(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def log2(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def log2_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def log2_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def log2_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def log_cosh_loss(
    prediction: Untyped, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def log_cosh_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[False] = False, return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def log_cosh_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def log_cosh_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: bool = False, return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray, NumPyArray]: ...
@overload
def log_cosh_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"],
    return_grad: Literal[False] = False, return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def log_cosh_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: Literal[True],
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def log_cosh_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: bool = False,
    return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def log_cosh_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def log_cosh_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array, Array]: ...
@overload
def log_cosh_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...

@overload
def log_double_grad(
    x: Untyped, grad_out: ArrayLike, grad_x_grad: ArrayLike, *, out: OutPair | None = None,
    device: str | None = None,
) -> tuple[Array, Array]: ...
@overload
def log_double_grad(
    x: NumPyArray, grad_out: ArrayLike, grad_x_grad: ArrayLike, *,
    out: tuple[NumPyArray | None, NumPyArray | None] | None = None, device: str | None = None,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def log_double_grad(
    x: ArrayLike, grad_out: ArrayLike, grad_x_grad: ArrayLike, *, out: OutPair | None = None,
    device: str | None = None,
) -> tuple[Array, Array]: ...

@overload
def log_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def log_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def log_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def log_softmax(
    x: Untyped, axis: int = -1, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def log_softmax(
    x: NumPyArray, axis: int = -1, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def log_softmax(
    x: ArrayLike, axis: int = -1, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def log_softmax_grad(
    y: Untyped, out_grad: ArrayLike, axis: int = -1, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def log_softmax_grad(
    y: NumPyArray, out_grad: ArrayLike, axis: int = -1, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def log_softmax_grad(
    y: ArrayLike, out_grad: ArrayLike, axis: int = -1, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def logsigmoid(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def logsigmoid(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def logsigmoid(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def logsigmoid_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def logsigmoid_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def logsigmoid_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def max_pool_grad_with_argmax_v2(
    x: ArrayLike | tuple[int, ...], grad: Untyped, argmax: ArrayLike,
    kernel_size: IntOrPair | None = None, strides: IntOrPair | None = None, pads: IntOrPair = 0,
    dilation: IntOrPair = 1, ceil_mode: bool = False, *, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def max_pool_grad_with_argmax_v2(
    x: ArrayLike | tuple[int, ...], grad: NumPyArray, argmax: ArrayLike,
    kernel_size: IntOrPair | None = None, strides: IntOrPair | None = None, pads: IntOrPair = 0,
    dilation: IntOrPair = 1, ceil_mode: bool = False, *, out: NumPyArray | None = None,
    device: str | None = None, validate: bool = True,
) -> NumPyArray: ...
@overload
def max_pool_grad_with_argmax_v2(
    x: ArrayLike | tuple[int, ...], grad: ArrayLike, argmax: ArrayLike,
    kernel_size: IntOrPair | None = None, strides: IntOrPair | None = None, pads: IntOrPair = 0,
    dilation: IntOrPair = 1, ceil_mode: bool = False, *, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array: ...

@overload
def max_pool_with_argmax_v2(
    x: Untyped, kernel_size: IntOrPair, strides: IntOrPair | None = None, pads: IntOrPair = 0,
    dilation: IntOrPair = 1, ceil_mode: bool = False, argmax_type: IndexType = ..., *,
    out: OutPair | None = None, device: str | None = None,
) -> tuple[Array, Array]: ...
@overload
def max_pool_with_argmax_v2(
    x: NumPyArray, kernel_size: IntOrPair, strides: IntOrPair | None = None, pads: IntOrPair = 0,
    dilation: IntOrPair = 1, ceil_mode: bool = False, argmax_type: IndexType = ..., *,
    out: tuple[NumPyArray | None, NumPyArray | None] | None = None, device: str | None = None,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def max_pool_with_argmax_v2(
    x: ArrayLike, kernel_size: IntOrPair, strides: IntOrPair | None = None, pads: IntOrPair = 0,
    dilation: IntOrPair = 1, ceil_mode: bool = False, argmax_type: IndexType = ..., *,
    out: OutPair | None = None, device: str | None = None,
) -> tuple[Array, Array]: ...

@overload
def mish(
    x: Untyped, threshold: float = 20.0, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def mish(
    x: NumPyArray, threshold: float = 20.0, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def mish(
    x: ArrayLike, threshold: float = 20.0, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def mish_grad(
    x: Untyped, out_grad: ArrayLike, threshold: float = 20.0, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def mish_grad(
    x: NumPyArray, out_grad: ArrayLike, threshold: float = 20.0, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def mish_grad(
    x: ArrayLike, out_grad: ArrayLike, threshold: float = 20.0, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def mse_loss(
    prediction: Untyped, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def mse_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[False] = False, return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def mse_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def mse_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: bool = False, return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray, NumPyArray]: ...
@overload
def mse_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"],
    return_grad: Literal[False] = False, return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def mse_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: Literal[True],
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def mse_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: bool = False,
    return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def mse_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def mse_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array, Array]: ...
@overload
def mse_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...

@overload
def nll_loss(
    log_probs: Untyped, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def nll_loss(
    log_probs: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def nll_loss(
    log_probs: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[True],
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def nll_loss(
    log_probs: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def nll_loss(
    log_probs: NumPyArray, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def nll_loss(
    log_probs: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: Literal[True], out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def nll_loss(
    log_probs: ArrayLike, target: ArrayLike, *, weight: ArrayLike | None = None,
    ignore_index: int | None = -100, axis: int = -1, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...

@overload
def pinball_loss(
    prediction: Untyped, target: ArrayLike, *, quantile: float = 0.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...
@overload
def pinball_loss(
    prediction: NumPyArray, target: ArrayLike, *, quantile: float = 0.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[False] = False,
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def pinball_loss(
    prediction: NumPyArray, target: ArrayLike, *, quantile: float = 0.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[True],
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def pinball_loss(
    prediction: NumPyArray, target: ArrayLike, *, quantile: float = 0.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: bool = False,
    return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray, NumPyArray]: ...
@overload
def pinball_loss(
    prediction: NumPyArray, target: ArrayLike, *, quantile: float = 0.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[False] = False,
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def pinball_loss(
    prediction: NumPyArray, target: ArrayLike, *, quantile: float = 0.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def pinball_loss(
    prediction: NumPyArray, target: ArrayLike, *, quantile: float = 0.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: bool = False, return_hess: Literal[True],
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def pinball_loss(
    prediction: ArrayLike, target: ArrayLike, *, quantile: float = 0.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def pinball_loss(
    prediction: ArrayLike, target: ArrayLike, *, quantile: float = 0.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: Literal[True],
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array, Array]: ...
@overload
def pinball_loss(
    prediction: ArrayLike, target: ArrayLike, *, quantile: float = 0.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...

@overload
def poisson_loss(
    prediction: Untyped, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def poisson_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[False] = False, return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def poisson_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def poisson_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["sum", "mean"] = "mean",
    return_grad: bool = False, return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray, NumPyArray]: ...
@overload
def poisson_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"],
    return_grad: Literal[False] = False, return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def poisson_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: Literal[True],
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def poisson_loss(
    prediction: NumPyArray, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Literal["none"], return_grad: bool = False,
    return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def poisson_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def poisson_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array, Array]: ...
@overload
def poisson_loss(
    prediction: ArrayLike, target: ArrayLike, *, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...

@overload
def relu(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def relu(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def relu(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def relu6(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def relu6(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def relu6(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def relu6_grad(
    y: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def relu6_grad(
    y: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def relu6_grad(
    y: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def relu_double_grad(
    y: Untyped, grad_x_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def relu_double_grad(
    y: NumPyArray, grad_x_grad: ArrayLike, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def relu_double_grad(
    y: ArrayLike, grad_x_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def relu_grad(
    y: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def relu_grad(
    y: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def relu_grad(
    y: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def selu(
    x: Untyped, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def selu(
    x: NumPyArray, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, *,
    out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def selu(
    x: ArrayLike, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def selu_grad(
    y: Untyped, out_grad: ArrayLike, scale: float = 1.0507009873554805,
    alpha: float = 1.6732632423543772, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def selu_grad(
    y: NumPyArray, out_grad: ArrayLike, scale: float = 1.0507009873554805,
    alpha: float = 1.6732632423543772, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def selu_grad(
    y: ArrayLike, out_grad: ArrayLike, scale: float = 1.0507009873554805,
    alpha: float = 1.6732632423543772, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

def set_num_threads(n: int) -> None: ...

@overload
def sigmoid(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def sigmoid(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def sigmoid(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def sigmoid_cross_entropy_with_logits(
    x: Untyped, label: ArrayLike, pos_weight: ArrayLike | None = None, normalize: bool = False,
    ignore_index: float | None = -100, *, pos_weight_mode: PosWeightMode = "standard",
    out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def sigmoid_cross_entropy_with_logits(
    x: NumPyArray, label: ArrayLike, pos_weight: ArrayLike | None = None, normalize: bool = False,
    ignore_index: float | None = -100, *, pos_weight_mode: PosWeightMode = "standard",
    out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def sigmoid_cross_entropy_with_logits(
    x: ArrayLike, label: ArrayLike, pos_weight: ArrayLike | None = None, normalize: bool = False,
    ignore_index: float | None = -100, *, pos_weight_mode: PosWeightMode = "standard",
    out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def sigmoid_cross_entropy_with_logits_(
    x: Untyped, label: ArrayLike, pos_weight: ArrayLike | None = None, normalize: bool = False,
    ignore_index: float | None = -100, *, pos_weight_mode: PosWeightMode = "standard",
    device: str | None = None,
) -> Array: ...
@overload
def sigmoid_cross_entropy_with_logits_(
    x: NumPyArray, label: ArrayLike, pos_weight: ArrayLike | None = None, normalize: bool = False,
    ignore_index: float | None = -100, *, pos_weight_mode: PosWeightMode = "standard",
    device: str | None = None,
) -> NumPyArray: ...
@overload
def sigmoid_cross_entropy_with_logits_(
    x: Array, label: ArrayLike, pos_weight: ArrayLike | None = None, normalize: bool = False,
    ignore_index: float | None = -100, *, pos_weight_mode: PosWeightMode = "standard",
    device: str | None = None,
) -> Array: ...

@overload
def sigmoid_cross_entropy_with_logits_grad(
    x: Untyped, label: ArrayLike, pos_weight: ArrayLike | None, out_grad: ArrayLike,
    normalize: bool = False, ignore_index: float | None = -100, *,
    pos_weight_mode: PosWeightMode = "standard", out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def sigmoid_cross_entropy_with_logits_grad(
    x: NumPyArray, label: ArrayLike, pos_weight: ArrayLike | None, out_grad: ArrayLike,
    normalize: bool = False, ignore_index: float | None = -100, *,
    pos_weight_mode: PosWeightMode = "standard", out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def sigmoid_cross_entropy_with_logits_grad(
    x: ArrayLike, label: ArrayLike, pos_weight: ArrayLike | None, out_grad: ArrayLike,
    normalize: bool = False, ignore_index: float | None = -100, *,
    pos_weight_mode: PosWeightMode = "standard", out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def sigmoid_double_grad(
    y: Untyped, grad_out: ArrayLike, grad_x_grad: ArrayLike, *, out: OutPair | None = None,
    device: str | None = None,
) -> tuple[Array, Array]: ...
@overload
def sigmoid_double_grad(
    y: NumPyArray, grad_out: ArrayLike, grad_x_grad: ArrayLike, *,
    out: tuple[NumPyArray | None, NumPyArray | None] | None = None, device: str | None = None,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def sigmoid_double_grad(
    y: ArrayLike, grad_out: ArrayLike, grad_x_grad: ArrayLike, *, out: OutPair | None = None,
    device: str | None = None,
) -> tuple[Array, Array]: ...

@overload
def sigmoid_focal_loss(
    logits: Untyped, target: ArrayLike, *, alpha: float | None = 0.25, gamma: float = 2.0,
    ignore_index: float | None = -100, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...
@overload
def sigmoid_focal_loss(
    logits: NumPyArray, target: ArrayLike, *, alpha: float | None = 0.25, gamma: float = 2.0,
    ignore_index: float | None = -100, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[False] = False,
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def sigmoid_focal_loss(
    logits: NumPyArray, target: ArrayLike, *, alpha: float | None = 0.25, gamma: float = 2.0,
    ignore_index: float | None = -100, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[True],
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def sigmoid_focal_loss(
    logits: NumPyArray, target: ArrayLike, *, alpha: float | None = 0.25, gamma: float = 2.0,
    ignore_index: float | None = -100, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: bool = False,
    return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray, NumPyArray]: ...
@overload
def sigmoid_focal_loss(
    logits: NumPyArray, target: ArrayLike, *, alpha: float | None = 0.25, gamma: float = 2.0,
    ignore_index: float | None = -100, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[False] = False,
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def sigmoid_focal_loss(
    logits: NumPyArray, target: ArrayLike, *, alpha: float | None = 0.25, gamma: float = 2.0,
    ignore_index: float | None = -100, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def sigmoid_focal_loss(
    logits: NumPyArray, target: ArrayLike, *, alpha: float | None = 0.25, gamma: float = 2.0,
    ignore_index: float | None = -100, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: bool = False, return_hess: Literal[True],
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def sigmoid_focal_loss(
    logits: ArrayLike, target: ArrayLike, *, alpha: float | None = 0.25, gamma: float = 2.0,
    ignore_index: float | None = -100, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def sigmoid_focal_loss(
    logits: ArrayLike, target: ArrayLike, *, alpha: float | None = 0.25, gamma: float = 2.0,
    ignore_index: float | None = -100, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: Literal[True],
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array, Array]: ...
@overload
def sigmoid_focal_loss(
    logits: ArrayLike, target: ArrayLike, *, alpha: float | None = 0.25, gamma: float = 2.0,
    ignore_index: float | None = -100, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...

@overload
def sigmoid_grad(
    y: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def sigmoid_grad(
    y: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def sigmoid_grad(
    y: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def sigmoid_triple_grad(
    y: Untyped, grad_out: ArrayLike, grad_x_grad: ArrayLike, y_grad_grad: ArrayLike | None,
    grad_out_grad_grad: ArrayLike | None, *, out: OutTriple | None = None,
    device: str | None = None,
) -> tuple[Array, Array, Array]: ...
@overload
def sigmoid_triple_grad(
    y: NumPyArray, grad_out: ArrayLike, grad_x_grad: ArrayLike, y_grad_grad: ArrayLike | None,
    grad_out_grad_grad: ArrayLike | None, *,
    out: tuple[NumPyArray | None, NumPyArray | None, NumPyArray | None] | None = None,
    device: str | None = None,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def sigmoid_triple_grad(
    y: ArrayLike, grad_out: ArrayLike, grad_x_grad: ArrayLike, y_grad_grad: ArrayLike | None,
    grad_out_grad_grad: ArrayLike | None, *, out: OutTriple | None = None,
    device: str | None = None,
) -> tuple[Array, Array, Array]: ...

@overload
def silu(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def silu(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def silu(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def silu_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def silu_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def silu_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def sin(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def sin(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def sin(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def sin_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def sin_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def sin_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def sinh(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def sinh(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def sinh(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def sinh_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def sinh_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def sinh_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def smooth_l1_loss(
    prediction: Untyped, target: ArrayLike, *, beta: float = 1.0, ignore_index: float | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, return_hess: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def smooth_l1_loss(
    prediction: NumPyArray, target: ArrayLike, *, beta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[False] = False,
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def smooth_l1_loss(
    prediction: NumPyArray, target: ArrayLike, *, beta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[True],
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def smooth_l1_loss(
    prediction: NumPyArray, target: ArrayLike, *, beta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: bool = False,
    return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray, NumPyArray]: ...
@overload
def smooth_l1_loss(
    prediction: NumPyArray, target: ArrayLike, *, beta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[False] = False,
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def smooth_l1_loss(
    prediction: NumPyArray, target: ArrayLike, *, beta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def smooth_l1_loss(
    prediction: NumPyArray, target: ArrayLike, *, beta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: bool = False, return_hess: Literal[True],
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def smooth_l1_loss(
    prediction: ArrayLike, target: ArrayLike, *, beta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def smooth_l1_loss(
    prediction: ArrayLike, target: ArrayLike, *, beta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: Literal[True],
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array, Array]: ...
@overload
def smooth_l1_loss(
    prediction: ArrayLike, target: ArrayLike, *, beta: float = 1.0,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...

@overload
def soft_shrink(
    x: Untyped, threshold: float = 0.5, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def soft_shrink(
    x: NumPyArray, threshold: float = 0.5, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def soft_shrink(
    x: ArrayLike, threshold: float = 0.5, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def soft_shrink_grad(
    x: Untyped, out_grad: ArrayLike, threshold: float = 0.5, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def soft_shrink_grad(
    x: NumPyArray, out_grad: ArrayLike, threshold: float = 0.5, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def soft_shrink_grad(
    x: ArrayLike, out_grad: ArrayLike, threshold: float = 0.5, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def softmax(
    x: Untyped, axis: int = -1, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def softmax(
    x: NumPyArray, axis: int = -1, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def softmax(
    x: ArrayLike, axis: int = -1, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def softmax_cross_entropy_loss(
    scores: Untyped, labels: ArrayLike, weights: ArrayLike | None = None,
    reduction: Reduction = "mean", ignore_index: int | None = None, *,
    return_log_prob: bool = False, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...
@overload
def softmax_cross_entropy_loss(
    scores: NumPyArray, labels: ArrayLike, weights: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", ignore_index: int | None = None, *,
    return_log_prob: Literal[False] = False,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def softmax_cross_entropy_loss(
    scores: NumPyArray, labels: ArrayLike, weights: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", ignore_index: int | None = None, *,
    return_log_prob: Literal[True], out: NumPyArray | tuple[NumPyArray | None, ...] | None = None,
    device: str | None = None, validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def softmax_cross_entropy_loss(
    scores: NumPyArray, labels: ArrayLike, weights: ArrayLike | None, reduction: Literal["none"],
    ignore_index: int | None = None, *, return_log_prob: Literal[False] = False,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def softmax_cross_entropy_loss(
    scores: NumPyArray, labels: ArrayLike, weights: ArrayLike | None = None, *,
    reduction: Literal["none"], ignore_index: int | None = None,
    return_log_prob: Literal[False] = False,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def softmax_cross_entropy_loss(
    scores: NumPyArray, labels: ArrayLike, weights: ArrayLike | None, reduction: Literal["none"],
    ignore_index: int | None = None, *, return_log_prob: Literal[True],
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def softmax_cross_entropy_loss(
    scores: NumPyArray, labels: ArrayLike, weights: ArrayLike | None = None, *,
    reduction: Literal["none"], ignore_index: int | None = None, return_log_prob: Literal[True],
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def softmax_cross_entropy_loss(
    scores: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None,
    reduction: Reduction = "mean", ignore_index: int | None = None, *,
    return_log_prob: Literal[True], out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def softmax_cross_entropy_loss(
    scores: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None,
    reduction: Reduction = "mean", ignore_index: int | None = None, *,
    return_log_prob: bool = False, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...

@overload
def softmax_cross_entropy_loss_grad(
    log_prob: Untyped, labels: ArrayLike, weights: ArrayLike | None, out_grad: ArrayLike,
    reduction: Reduction = "mean", ignore_index: int | None = None, *, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array: ...
@overload
def softmax_cross_entropy_loss_grad(
    log_prob: NumPyArray, labels: ArrayLike, weights: ArrayLike | None, out_grad: ArrayLike,
    reduction: Reduction = "mean", ignore_index: int | None = None, *,
    out: NumPyArray | None = None, device: str | None = None, validate: bool = True,
) -> NumPyArray: ...
@overload
def softmax_cross_entropy_loss_grad(
    log_prob: ArrayLike, labels: ArrayLike, weights: ArrayLike | None, out_grad: ArrayLike,
    reduction: Reduction = "mean", ignore_index: int | None = None, *, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array: ...

@overload
def softmax_grad(
    y: Untyped, out_grad: ArrayLike, axis: int = -1, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def softmax_grad(
    y: NumPyArray, out_grad: ArrayLike, axis: int = -1, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def softmax_grad(
    y: ArrayLike, out_grad: ArrayLike, axis: int = -1, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def softplus(
    x: Untyped, beta: float = 1.0, threshold: float = 20.0, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def softplus(
    x: NumPyArray, beta: float = 1.0, threshold: float = 20.0, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def softplus(
    x: ArrayLike, beta: float = 1.0, threshold: float = 20.0, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def softplus_grad(
    x: Untyped, out_grad: ArrayLike, beta: float = 1.0, threshold: float = 20.0, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def softplus_grad(
    x: NumPyArray, out_grad: ArrayLike, beta: float = 1.0, threshold: float = 20.0, *,
    out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def softplus_grad(
    x: ArrayLike, out_grad: ArrayLike, beta: float = 1.0, threshold: float = 20.0, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def softshrink(
    x: Untyped, threshold: float = 0.5, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def softshrink(
    x: NumPyArray, threshold: float = 0.5, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def softshrink(
    x: ArrayLike, threshold: float = 0.5, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def softshrink_grad(
    x: Untyped, out_grad: ArrayLike, threshold: float = 0.5, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def softshrink_grad(
    x: NumPyArray, out_grad: ArrayLike, threshold: float = 0.5, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def softshrink_grad(
    x: ArrayLike, out_grad: ArrayLike, threshold: float = 0.5, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def swiglu(
    x: Untyped, y: ArrayLike | None = None, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def swiglu(
    x: NumPyArray, y: ArrayLike | None = None, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def swiglu(
    x: ArrayLike, y: ArrayLike | None = None, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def swiglu_grad(
    x: Untyped, y: ArrayLike | None, out_grad: ArrayLike, *, out: OutPair | None = None,
    device: str | None = None,
) -> tuple[Array, Array | None]: ...
@overload
def swiglu_grad(
    x: NumPyArray, y: ArrayLike | None, out_grad: ArrayLike, *,
    out: tuple[NumPyArray | None, NumPyArray | None] | None = None, device: str | None = None,
) -> tuple[NumPyArray, NumPyArray | None]: ...
@overload
def swiglu_grad(
    x: ArrayLike, y: ArrayLike | None, out_grad: ArrayLike, *, out: OutPair | None = None,
    device: str | None = None,
) -> tuple[Array, Array | None]: ...

@overload
def tan(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def tan(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def tan(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def tan_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def tan_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def tan_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def tanh(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def tanh(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def tanh(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def tanh_double_grad(
    y: Untyped, grad_out: ArrayLike, grad_x_grad: ArrayLike, *, out: OutPair | None = None,
    device: str | None = None,
) -> tuple[Array, Array]: ...
@overload
def tanh_double_grad(
    y: NumPyArray, grad_out: ArrayLike, grad_x_grad: ArrayLike, *,
    out: tuple[NumPyArray | None, NumPyArray | None] | None = None, device: str | None = None,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def tanh_double_grad(
    y: ArrayLike, grad_out: ArrayLike, grad_x_grad: ArrayLike, *, out: OutPair | None = None,
    device: str | None = None,
) -> tuple[Array, Array]: ...

@overload
def tanh_grad(
    y: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def tanh_grad(
    y: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def tanh_grad(
    y: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def tanh_shrink(x: Untyped, *, out: Array | None = None, device: str | None = None) -> Array: ...
@overload
def tanh_shrink(
    x: NumPyArray, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def tanh_shrink(x: ArrayLike, *, out: Array | None = None, device: str | None = None) -> Array: ...

@overload
def tanh_shrink_grad(
    x: Untyped, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def tanh_shrink_grad(
    x: NumPyArray, out_grad: ArrayLike, *, out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def tanh_shrink_grad(
    x: ArrayLike, out_grad: ArrayLike, *, out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def tanh_triple_grad(
    y: Untyped, grad_out: ArrayLike, grad_x_grad: ArrayLike, y_grad_grad: ArrayLike | None,
    grad_out_grad_grad: ArrayLike | None, *, out: OutTriple | None = None,
    device: str | None = None,
) -> tuple[Array, Array, Array]: ...
@overload
def tanh_triple_grad(
    y: NumPyArray, grad_out: ArrayLike, grad_x_grad: ArrayLike, y_grad_grad: ArrayLike | None,
    grad_out_grad_grad: ArrayLike | None, *,
    out: tuple[NumPyArray | None, NumPyArray | None, NumPyArray | None] | None = None,
    device: str | None = None,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def tanh_triple_grad(
    y: ArrayLike, grad_out: ArrayLike, grad_x_grad: ArrayLike, y_grad_grad: ArrayLike | None,
    grad_out_grad_grad: ArrayLike | None, *, out: OutTriple | None = None,
    device: str | None = None,
) -> tuple[Array, Array, Array]: ...

@overload
def thresholded_relu(
    x: Untyped, threshold: float = 1.0, value: float = 0.0, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...
@overload
def thresholded_relu(
    x: NumPyArray, threshold: float = 1.0, value: float = 0.0, *, out: NumPyArray | None = None,
    device: str | None = None,
) -> NumPyArray: ...
@overload
def thresholded_relu(
    x: ArrayLike, threshold: float = 1.0, value: float = 0.0, *, out: Array | None = None,
    device: str | None = None,
) -> Array: ...

@overload
def thresholded_relu_grad(
    x: Untyped, out_grad: ArrayLike, threshold: float = 1.0, value: float = 0.0, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...
@overload
def thresholded_relu_grad(
    x: NumPyArray, out_grad: ArrayLike, threshold: float = 1.0, value: float = 0.0, *,
    out: NumPyArray | None = None, device: str | None = None,
) -> NumPyArray: ...
@overload
def thresholded_relu_grad(
    x: ArrayLike, out_grad: ArrayLike, threshold: float = 1.0, value: float = 0.0, *,
    out: Array | None = None, device: str | None = None,
) -> Array: ...

@overload
def tweedie_loss(
    prediction: Untyped, target: ArrayLike, *, power: float = 1.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...
@overload
def tweedie_loss(
    prediction: NumPyArray, target: ArrayLike, *, power: float = 1.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[False] = False,
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyScalar: ...
@overload
def tweedie_loss(
    prediction: NumPyArray, target: ArrayLike, *, power: float = 1.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: Literal[True],
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray]: ...
@overload
def tweedie_loss(
    prediction: NumPyArray, target: ArrayLike, *, power: float = 1.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["sum", "mean"] = "mean", return_grad: bool = False,
    return_hess: Literal[True], out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyScalar, NumPyArray, NumPyArray]: ...
@overload
def tweedie_loss(
    prediction: NumPyArray, target: ArrayLike, *, power: float = 1.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[False] = False,
    return_hess: Literal[False] = False, out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> NumPyArray: ...
@overload
def tweedie_loss(
    prediction: NumPyArray, target: ArrayLike, *, power: float = 1.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray]: ...
@overload
def tweedie_loss(
    prediction: NumPyArray, target: ArrayLike, *, power: float = 1.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Literal["none"], return_grad: bool = False, return_hess: Literal[True],
    out_grad: ArrayLike | None = None,
    out: NumPyArray | tuple[NumPyArray | None, ...] | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[NumPyArray, NumPyArray, NumPyArray]: ...
@overload
def tweedie_loss(
    prediction: ArrayLike, target: ArrayLike, *, power: float = 1.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: Literal[True], return_hess: Literal[False] = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array]: ...
@overload
def tweedie_loss(
    prediction: ArrayLike, target: ArrayLike, *, power: float = 1.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: Literal[True],
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> tuple[Array, Array, Array]: ...
@overload
def tweedie_loss(
    prediction: ArrayLike, target: ArrayLike, *, power: float = 1.5,
    ignore_index: float | None = None, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, return_hess: bool = False,
    out_grad: ArrayLike | None = None, out: Array | None = None, device: str | None = None,
    validate: bool = True,
) -> Array: ...
