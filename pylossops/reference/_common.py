"""What the reference functions share."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np

from .. import _lossops
from .._interop import RefusedError, as_ndarray, missing_values
from .._interop.tensor_checks import empty_stand_in
from .._types import ArrayLike

Float64: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def reference_op(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Turns off floating-point warnings, names the function in its errors, and gives it help."""

    @functools.wraps(function)
    def wrapped(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            with np.errstate(all="ignore"):
                return function(*args, **kwargs)
        except ValueError as error:
            raise ValueError(f"reference.{function.__name__}(): {error}") from None

    wrapped.__doc__ = function.__doc__ or f"See `pylossops.{function.__name__}`."
    return wrapped


def _require_values(name: str, array: ArrayLike) -> None:
    if cause := missing_values(array):
        raise TypeError(f"{name} {cause}")


def on_host(array: ArrayLike) -> np.ndarray[Any, Any]:
    _require_values("an array", array)
    if type(array).__module__.startswith("torch"):
        array = empty_stand_in(array).detach().cpu().resolve_neg()
        if str(array.dtype) == "torch.bfloat16":  # NumPy cannot take it
            array = array.float()
    elif type(array).__module__.startswith("cupy"):
        array = array.get()
    elif type(array).__module__ == "pylossops.cuda":
        array = array.numpy()
    elif hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
        _lossops.describe_array(array, "reference", "an array")  # NumPy would trust any pointer
        array = np.from_dlpack(array)
    try:
        host = as_ndarray(array)
    except RefusedError as error:
        raise TypeError(f"an array {error}") from None
    if host.dtype.kind not in "biuf" and host.dtype.name != "bfloat16":
        raise TypeError(f"an array has dtype {host.dtype}, expected real numbers")
    return host


def dtype_name(array: Any) -> str:
    if str(getattr(array, "dtype", "")) == "torch.bfloat16":  # which reaches the host widened
        return "bfloat16"
    return str(on_host(array).dtype.name)


def as_float64(array: ArrayLike) -> Float64:
    return on_host(array).astype(np.float64, copy=False)


def with_shape(name: str, array: ArrayLike, shape: tuple[int, ...]) -> Float64:
    values = as_float64(array)
    if values.shape != shape:
        raise ValueError(f"{name} has shape {values.shape}, expected {shape}")
    return values


def broadcast(name: str, array: ArrayLike | None, shape: tuple[int, ...]) -> Float64:
    """Weights or an upstream gradient, where None means 1."""
    try:
        return np.broadcast_to(as_float64(1.0 if array is None else array), shape)
    except ValueError:
        given = as_float64(array).shape
        raise ValueError(f"{name} has shape {given}, expected to broadcast to {shape}") from None


def sample_weights(given: ArrayLike | None, items: tuple[int, ...]) -> Float64:
    shape = as_float64(1.0 if given is None else given).shape
    if math.prod(shape) > 1 and len(shape) < len(items):
        own, added = [":"] * len(shape), ["None"] * (len(items) - len(shape))
        require(
            not all(n in (1, size) for n, size in zip(shape, items, strict=False)),
            f"sample_weight has shape {shape}, which fits the first axes of {items}: pass"
            f" w[{', '.join(own + added)}] for those, or w[{', '.join(added + own)}] for the last",
        )
    return broadcast("sample_weight", given, items)


def require_mean_weights(share: Any, reduction: str, validate: bool) -> None:
    """`share` holds the sample weights of the items that are not ignored."""
    require(
        not (validate and reduction == "mean" and np.any(share < 0)),
        'sample_weight is negative, expected 0 or more in a mean; use reduction="sum" and divide',
    )


def unless_masked(upstream: Any, derivative: Any) -> Float64:
    """An item whose upstream gradient is 0 has derivatives of 0, even if it holds NaN."""
    return np.where(upstream == 0, 0.0, derivative)


def holds_floats(array: ArrayLike) -> bool:
    return "float" in on_host(array).dtype.name


def require(holds: object, message: str) -> None:
    if not np.all(np.asarray(holds)):
        raise ValueError(message)


def weighted(weight: Any, term: Any) -> Float64:
    """The product, where a weight of 0 removes an infinite term."""
    return np.where((weight == 0) & np.isinf(term), 0.0, weight * term)


def safe_divide(values: Any, denominator: float) -> Any:
    return values / denominator if denominator != 0 else np.zeros_like(values)


def reduce(losses: Float64, reduction: str, denominator: float) -> Any:
    require(reduction in ("none", "sum", "mean"), f"reduction is {reduction!r}")
    if reduction == "none":
        return losses
    divisor = denominator if reduction == "mean" else 1.0
    total = np.sum(losses)
    if math.isinf(total):  # perhaps only on the way
        return np.float64(np.sum(safe_divide(losses, divisor)))
    return np.float64(safe_divide(total, divisor))


def softplus(x: Any) -> Any:
    return np.logaddexp(0.0, x)


def sigmoid(x: Any) -> Any:
    decay = np.exp(-np.abs(x))
    return np.where(x > 0, 1.0, decay) / (1 + decay)


def times_exp(factor: Any, x: Any, constant: float = 1.0) -> Any:
    """``constant * factor * exp(x)``, where the exponential alone may overflow or underflow."""
    inner = np.clip(x, -600, 600)
    outer = np.exp((np.clip(x, -1500, 1500) - inner) / 2)
    return factor * outer * outer * (constant * np.exp(inner))


def write_out(result: Any, out: Any) -> Any:
    """Writes a result, or a tuple of them, to ``out`` where that is not None."""
    if out is None:
        return result
    if isinstance(out, tuple):
        if not isinstance(result, tuple):
            return write_out(result, *out)
        return tuple(write_out(*pair) for pair in zip(result, out, strict=True))
    _require_values("out", out)
    shape = np.shape(result)
    require(shape == out.shape, f"the result has shape {shape}, expected {out.shape}")
    is_tensor = type(out).__module__.startswith("torch")
    out[...] = out.new_tensor(np.array(result)) if is_tensor else result
    return out


def chosen_gradients(grads: dict[str, Any], wrt: str | Sequence[str] | None) -> tuple[Any, ...]:
    names = list(grads if wrt is None else [wrt] if isinstance(wrt, str) else wrt)
    require(set(names) <= set(grads), f"wrt is {wrt!r}, expected some of {tuple(grads)}")
    return tuple(grad if name in names else None for name, grad in grads.items())
