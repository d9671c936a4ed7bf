"""pylossops' training losses as JAX functions, on a CPU. See docs/jax.md."""

import functools as _functools
import json as _json
from collections.abc import Callable as _Callable
from typing import Any as _Any

import numpy as _np

try:
    import jax as _jax
    from jax.experimental.buffer_callback import buffer_callback as _buffer_callback
except ModuleNotFoundError as _error:
    raise ModuleNotFoundError(
        'pylossops.jax needs JAX 0.10 or later: run `pip install "pylossops[jax]"`. The rest of'
        " pylossops works without it",
        name=_error.name,
    ) from _error

from . import _lossops
from ._interop import ArraySpec as _ArraySpec
from ._training_losses import LINEAR as _LINEAR
from ._training_losses import LOSSES as _LOSSES
from ._training_losses import TrainingLoss as _TrainingLoss
from ._training_losses import find_loss as _find_loss
from ._training_losses import plain_number as _plain_number

__all__ = ["differentiable"]

_FRESH_BYTES = 4 << 20  # from which a result of JAX's is likely to lie in untouched pages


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
    return _ADAPTERS[_find_loss(loss).name]


def _adapter(loss: _TrainingLoss) -> _Callable[..., _Any]:
    def function(*args: _Any, **keywords: _Any) -> _Any:
        arrays, options = loss.bind(args, keywords)
        for name, value in options.items():
            if isinstance(value, _jax.core.Tracer):
                raise TypeError(f"{loss.name}(): {name} is traced, expected a static option")
        text = _json.dumps(options, default=_plain_number)  # a key, also for lists and NaN
        return _with_gradient(loss, tuple(arrays), text)(*map(_jax.numpy.asarray, arrays.values()))

    loss.describe(function, __name__)
    return function


_ADAPTERS = {name: _adapter(loss) for name, loss in _LOSSES.items() if name != _LINEAR}
vars(differentiable).update(_ADAPTERS)  # where pickle looks for them


# JAX compiles each new callback, and keeps the result. So calls outside jit share theirs.
@_functools.lru_cache(maxsize=256)
def _with_gradient(loss: _TrainingLoss, names: tuple[str, ...], option_text: str) -> _Any:
    options = _json.loads(option_text)

    def unjitted(arrays: _Any, return_grad: bool = False) -> _Any:
        operands = dict(zip([*names, "out_grad"], arrays, strict=False))
        return _call(loss, options | {"return_grad": return_grad}, operands)

    call = _jax.jit(unjitted, static_argnames="return_grad")

    def forward(*primals: _Any) -> _Any:
        for name, primal in zip(names[1:], primals[1:], strict=True):
            if primal.perturbed:  # JAX would take a missing gradient for 0
                raise NotImplementedError(
                    f"{loss.name}(): pylossops.jax has a gradient for {names[0]} alone. Pass"
                    f" jax.lax.stop_gradient({name})"
                )
        arrays = [primal.value for primal in primals]
        if options.get("reduction") == "none" or arrays[0].dtype.itemsize == 2:
            return call(arrays), (arrays, None)  # the kernel must scale before it rounds
        # One pass gives both. Under jit, scaling by the usual upstream gradient of 1 costs nothing.
        value, grad = call(arrays, return_grad=True)
        return value, (None, grad)

    def backward(saved: _Any, upstream: _Any) -> _Any:
        (arrays, grad), numpy = saved, _jax.numpy
        if isinstance(upstream, _jax.custom_derivatives.SymbolicZero):
            grad = None
        elif grad is None:  # this checks the targets again, as jit may drop the forward call
            grad = call([*arrays, upstream], return_grad=True)[1]
        else:  # an ignored item keeps its 0
            grad = numpy.where(numpy.isfinite(upstream) | (grad != 0), grad * upstream, 0)
        return grad, *(None,) * (len(names) - 1)

    function = _jax.custom_vjp(lambda *arrays: call(arrays))
    function.defvjp(forward, backward, symbolic_zeros=True)
    return function


def _call(loss: _TrainingLoss, options: dict[str, _Any], arrays: dict[str, _Any]) -> _Any:
    """The loss's own results, written straight into JAX's memory."""
    function, tree = _functools.partial(loss.function, **options), _jax.tree
    specs = {name: _ArraySpec(array.shape, array.dtype.name) for name, array in arrays.items()}
    results = tree.map(
        lambda each: _jax.ShapeDtypeStruct(each.shape, each.dtype), function(**specs)
    )
    first = tree.leaves(results)[0]
    if first.dtype == "float64" and not _jax.config.jax_enable_x64:
        raise TypeError(f"{loss.name}(): {loss.names[0]} is not of floats, expected floats")

    def run(context: _Any, buffers: _Any, *operands: _Any) -> None:
        out = [_np.asarray(each) for each in tree.leaves(buffers)]
        if out[-1].nbytes >= _FRESH_BYTES:
            _lossops.use_huge_pages(out[-1])
        mapped = out[0].shape[: out[0].ndim - first.ndim]  # vmap's axes
        batch = {
            name: _np.broadcast_to(_np.asarray(each), mapped + specs[name].shape)
            for name, each in zip(specs, operands, strict=True)
        }
        for index in _np.ndindex(mapped):
            sample = {name: each[*index, ...] for name, each in batch.items()}
            function(**sample, out=tuple(each[*index, ...] for each in out))

    def refuse(*_: _Any) -> None:
        raise NotImplementedError(f"{loss.name}(): pylossops.jax has no second derivative")

    call = _jax.custom_jvp(_buffer_callback(run, results, vmap_method="expand_dims"))
    call.defjvp(refuse)
    return call(*arrays.values())
