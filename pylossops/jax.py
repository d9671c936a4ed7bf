"""pylossops' training losses as JAX functions, on a CPU. See docs/jax.md."""

import functools as _functools
from collections.abc import Callable as _Callable
from typing import Any as _Any

import numpy as _np

try:
    import jax as _jax
    from jax.experimental.buffer_callback import buffer_callback as _buffer_callback
except ModuleNotFoundError as _error:
    raise ModuleNotFoundError(
        'pylossops.jax needs JAX 0.7 or later: run `pip install "pylossops[jax]"`. The rest of'
        " pylossops works without it",
        name=_error.name,
    ) from _error

from ._interop import ArraySpec as _ArraySpec
from ._training_losses import TrainingLoss as _TrainingLoss
from ._training_losses import find_loss as _find_loss

__all__ = ["differentiable"]


def differentiable(loss: _Callable[..., _Any]) -> _Callable[..., _Any]:
    """A training loss of pylossops as a function that ``jit``, ``grad`` and ``vmap`` can transform.

    It takes the loss's arguments, less ``return_grad``, ``return_hess``, ``out_grad``, ``out`` and
    ``device``. Options such as ``reduction`` are static. The first array has a first-order gradient
    in reverse mode, and any other derivative raises. A bad target gives JAX's runtime error.

    Raises:
        TypeError: ``loss`` is no training loss, or is `pylossops.linear_cross_entropy`.

    >>> import jax, pylossops
    >>> huber = differentiable(pylossops.huber_loss)
    >>> jax.grad(lambda x: huber(x, [0.0, 0.0], delta=2.0))(jax.numpy.array([1.0, 5.0])).tolist()
    [0.5, 1.0]
    """
    entry = _find_loss(loss)

    def function(*args: _Any, **keywords: _Any) -> _Any:
        arrays, options = {}, {}
        for name, value in entry.bind(args, keywords).items():
            if name in entry.arrays and value is not None:
                arrays[name] = _jax.numpy.asarray(value)
            elif isinstance(value, _jax.core.Tracer):
                raise TypeError(f"{entry.name}(): {name} is traced, expected a static option")
            else:
                options[name] = value
        return _with_gradient(entry, list(arrays), options)(*arrays.values())

    entry.describe(function, __name__)
    return function


def _with_gradient(loss: _TrainingLoss, names: list[str], options: dict[str, _Any]) -> _Any:
    @_jax.custom_vjp  # type: ignore[untyped-decorator]
    def value(*arrays: _Any) -> _Any:
        return _call(loss, options, dict(zip(names, arrays, strict=True)))

    def forward(*primals: _Any) -> _Any:
        for name, primal in zip(names[1:], primals[1:], strict=True):
            if primal.perturbed:  # JAX would take a missing gradient for 0
                raise NotImplementedError(
                    f"{loss.name}(): pylossops.jax has a gradient for {names[0]} alone. Pass"
                    f" jax.lax.stop_gradient({name})"
                )
        arrays = [primal.value for primal in primals]
        return _call(loss, options, dict(zip(names, arrays, strict=True))), arrays

    def backward(arrays: list[_Any], upstream: _Any) -> _Any:
        others = (None,) * (len(names) - 1)
        if isinstance(upstream, _jax.custom_derivatives.SymbolicZero):
            return None, *others
        operands = dict(zip(names, arrays, strict=True), out_grad=upstream)
        return _call(loss, options | {"return_grad": True, "validate": False}, operands), *others

    value.defvjp(forward, backward, symbolic_zeros=True)
    return value


def _call(loss: _TrainingLoss, options: dict[str, _Any], arrays: dict[str, _Any]) -> _Any:
    """The loss or, if the options ask for it, the gradient."""
    function, is_gradient = _functools.partial(loss.function, **options), "out_grad" in arrays
    specs = {name: _ArraySpec(array.shape, array.dtype.name) for name, array in arrays.items()}
    spec = function(**specs)[1] if is_gradient else function(**specs)
    if spec.dtype == "float64" and not _jax.config.jax_enable_x64:
        raise TypeError(f"{loss.name}(): {loss.names[0]} is not of floats, expected floats")

    def run(context: _Any, result: _Any, *buffers: _Any) -> None:
        out, operands = _np.asarray(result), [_np.asarray(each) for each in buffers]
        mapped = out.shape[: out.ndim - len(spec.shape)]  # vmap's axes, of size 1 if unmapped
        for index in _np.ndindex(mapped):
            sample = {
                name: _np.broadcast_to(each, mapped + specs[name].shape)[*index, ...]
                for name, each in zip(specs, operands, strict=True)
            }
            function(**sample, out=(None, out[*index, ...]) if is_gradient else out[*index, ...])

    def refuse(*_: _Any) -> None:
        raise NotImplementedError(f"{loss.name}(): pylossops.jax has no second derivative")

    result = _jax.ShapeDtypeStruct(spec.shape, _jax.numpy.dtype(spec.dtype))
    call = _jax.custom_jvp(_buffer_callback(run, result, vmap_method="expand_dims"))
    call.defjvp(refuse)
    return call(*arrays.values())
