"""pylossops' training losses as JAX functions, on a CPU. See docs/jax.md."""

import functools as _functools
import inspect as _inspect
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
from ._declarations import DECLARED as _DECLARED
from ._declarations import Arguments as _Arguments
from ._declarations import Declaration as _Declaration
from ._declarations import declaration_of as _declaration_of
from ._declarations import plain_number as _plain_number
from ._interop import ArraySpec as _ArraySpec
from .reference._common import on_host as _on_host

__all__ = ["differentiable"]

_FRESH_BYTES = 4 << 20  # from which a result of JAX's is likely to lie in untouched pages


def differentiable(loss: _Callable[..., _Any]) -> _Callable[..., _Any]:
    """A training loss, or `token_log_probs` or its linear form, for ``jit``, ``grad`` and ``vmap``.

    It takes the loss's arguments, less ``return_grad``, ``return_hess``, ``out_grad``, ``wrt``,
    ``out`` and ``device``. Options such as ``reduction`` are static. The first array has a
    first-order gradient in reverse mode, and so have a linear layer's weight and bias, a teacher's
    logits and a regression's target. Any other derivative raises. A bad target gives JAX's runtime
    error.

    Raises:
        TypeError: ``loss`` is none of those.

    >>> import jax, pylossops
    >>> huber = differentiable(pylossops.huber_loss)
    >>> jax.grad(lambda x: huber(x, [0.0, 0.0], delta=2.0))(jax.numpy.array([1.0, 5.0])).tolist()
    [0.5, 1.0]
    """
    return _ADAPTERS[_declaration_of(loss).name]


def _adapter(loss: _Declaration) -> _Callable[..., _Any]:
    def function(*args: _Any, **keywords: _Any) -> _Any:
        arrays, options = loss.bind(args, keywords)
        for name, value in options.items():
            if isinstance(value, _jax.core.Tracer):
                raise TypeError(f"{loss.name}(): {name} is traced, expected a static option")
        text = _json.dumps(options, default=_plain_number)  # a key, also for lists and NaN
        arrays = {name: _as_jax_array(value, loss.name, name) for name, value in arrays.items()}
        arrays, call = _with_common_sharding(arrays), _with_gradient(loss, text)
        if _jax.sharding.get_abstract_mesh().manual_axes:  # eager shard_map has no symbolic zeros
            call = _jax.jit(call, static_argnums=0)
        return call((), arrays)[0]

    loss.describe(function, __name__)
    return function


_ADAPTERS = {name: _adapter(loss) for name, loss in _DECLARED.items()}
vars(differentiable).update(_ADAPTERS)  # where pickle looks for them


def _as_jax_array(value: _Any, function: str, name: str) -> _Any:
    """`jax.numpy.asarray`, but it takes and refuses the host data that the plain loss does."""

    def is_jax(each: _Any) -> bool:
        return isinstance(each, _jax.Array) or hasattr(each, "__jax_array__")

    if is_jax(value):
        return _jax.numpy.asarray(value)
    if isinstance(value, list | tuple) and any(map(is_jax, _jax.tree.leaves(value))):
        return _jax.numpy.asarray([_as_jax_array(each, function, name) for each in value])
    _lossops.describe_array(value, function, name)
    host = _on_host(value)
    dtype = _jax.dtypes.canonicalize_dtype(host.dtype.name)
    is_factor = "weight" in name and name not in _DECLARED[function].differentiates
    if is_factor and host.dtype.kind == "f" and dtype.itemsize < host.itemsize:
        largest, held = float(abs(host[_np.isfinite(host)]).max(initial=0)), _np.finfo(dtype)
        if largest and not float(held.tiny) <= largest <= float(held.max):
            raise ValueError(
                f"{function}(): {name} has values of up to {largest:.3g}, which JAX's {dtype}"
                " cannot hold; rescale the weights"
            )
    narrowed = host.astype(dtype, copy=False)
    if host.dtype.kind in "iu" and (narrowed != host).any():  # wrapped around in 32 bits
        return _jax.numpy.asarray(host.astype(float))
    return _jax.numpy.asarray(narrowed)


def _with_common_sharding(arrays: _Arguments) -> _Arguments:
    """Each whole along explicit mesh axes, and varying along `shard_map`'s axes if any does.

    JAX differentiates both steps, which splits a gradient again or sums it over the shards.
    """
    varying = frozenset().union(*map(_varying_axes, arrays.values()))

    def convert(array: _Any) -> _Any:
        sharding, whole = _jax.typeof(array).sharding, _jax.P(*[None] * array.ndim)
        if sharding.spec != whole:
            array = _jax.reshard(array, sharding.update(spec=whole))
        return _jax.lax.pcast(array, tuple(varying - _varying_axes(array)), to="varying")

    return {name: convert(array) for name, array in arrays.items()}


def _varying_axes(array: _Any) -> _Any:
    return _jax.typeof(array).manual_axis_type.varying


# JAX compiles each new callback, and keeps the result. So calls outside jit share theirs.
@_functools.lru_cache(maxsize=256)
def _with_gradient(loss: _Declaration, option_text: str) -> _Any:
    """A `custom_vjp` from ``(wrt, arrays)`` to the outputs and a dictionary of gradients.

    Its rules call it again, so an outer derivative may pass over them. Only the backward rule
    refuses a derivative, as only it knows whether `stop_gradient` has made that needless.
    """
    options, numpy = _json.loads(option_text), _jax.numpy
    no_second = f"{loss.name}(): pylossops.jax has no second derivative"

    def unjitted(wrt: tuple[str, ...], arrays: _Arguments) -> _Any:
        is_float = numpy.issubdtype(arrays[loss.names[0]].dtype, numpy.floating)
        if not is_float and not _jax.config.jax_enable_x64:  # the results would be float64
            dtype = arrays[loss.names[0]].dtype
            raise TypeError(f"{loss.name}(): {loss.names[0]} has dtype {dtype}, expected floats")
        outputs, grads = loss.vjp(_run, arrays | options, wrt)
        if loss.outputs[0] in arrays:  # a backward call
            outputs = None
        elif outputs is None:
            outputs = _run(loss.function, arrays | options)
        return outputs, {name: grad.astype(arrays[name].dtype) for name, grad in grads.items()}

    call = _jax.jit(unjitted, static_argnums=0)
    function = _jax.custom_vjp(lambda *args: call(*args), nondiff_argnums=(0,))

    def forward(wrt: tuple[str, ...], arrays: _Arguments) -> _Any:
        perturbed = {name: None for name in arrays if arrays[name].perturbed}  # keys are static
        arrays = _jax.custom_derivatives.custom_vjp_primal_tree_values(arrays)
        needed = [name for name in loss.differentiates if name in perturbed]
        # One pass gives both. Under jit, scaling by the usual upstream gradient of 1 costs nothing.
        # But an unreduced loss has many, and the kernel must scale before it rounds to 16 bits.
        in_one_pass = not (wrt or loss.is_unreduced(options)) and all(
            arrays[name].dtype.itemsize > 2 for name in (loss.names[0], *needed)
        )
        try:
            outputs, grads = function(tuple(needed) if in_one_pass else wrt, arrays)
        except TypeError as error:
            if "forward-mode" in str(error):  # over this reverse mode, as in jax.hessian
                raise NotImplementedError(no_second) from error
            raise
        if in_one_pass:
            return (outputs, {}), (perturbed, dict.fromkeys(arrays), grads)
        return (outputs, grads), (perturbed, arrays, None)

    def backward(wrt: tuple[str, ...], saved: _Any, cotangents: _Any) -> _Any:
        (perturbed, arrays, grads), zero = saved, _jax.custom_derivatives.SymbolicZero
        upstreams, of_grads = map(_jax.tree.leaves, cotangents)
        if not all(isinstance(each, zero) for each in of_grads):
            raise NotImplementedError(no_second)
        if all(isinstance(each, zero) for each in upstreams):
            return (None,)
        for name in perturbed:
            if name not in loss.differentiates:  # JAX would take a missing gradient for 0
                stop = f"jax.lax.stop_gradient({name})"
                raise NotImplementedError(loss.no_gradient_for(name, "is differentiated", stop))
        if grads is None:  # this checks the targets again, as jit may drop the forward call
            filled = [numpy.zeros((), u.dtype) if isinstance(u, zero) else u for u in upstreams]
            grads = function(
                tuple(perturbed), arrays | dict(zip(loss.outputs, filled, strict=True))
            )[1]
        else:
            grads = {name: _scaled(grad, upstreams[0]) for name, grad in grads.items()}
        return ({name: grads.get(name) for name in arrays},)

    function.defvjp(forward, backward, symbolic_zeros=True)
    return function


def _scaled(grad: _Any, upstream: _Any) -> _Any:
    """0 times NaN or infinity is 0 here. A finite product stays, as it has a derivative."""
    numpy = _jax.numpy
    keep = (numpy.isfinite(upstream) | (grad != 0)) & (numpy.isfinite(grad) | (upstream != 0))
    return numpy.where(keep, grad * upstream, 0).astype(grad.dtype)


def _run(function: _Callable[..., _Any], arguments: _Arguments) -> _Any:
    """The function's results. If it takes `out`, they are written straight into JAX's memory."""
    arrays = {name: each for name, each in arguments.items() if isinstance(each, _jax.Array)}
    takes_out, tree = "out" in _inspect.signature(function).parameters, _jax.tree
    function = _functools.partial(
        function, **{k: v for k, v in arguments.items() if k not in arrays}
    )
    specs = {name: _ArraySpec(array.shape, array.dtype.name) for name, array in arrays.items()}
    results = tree.map(
        lambda each: _jax.ShapeDtypeStruct(each.shape, each.dtype), function(**specs)
    )
    first = tree.leaves(results)[0]

    def run(context: _Any, buffers: _Any, *operands: _Any) -> None:
        out = [_np.asarray(each) for each in tree.leaves(buffers)]
        for each in out:
            if each.nbytes >= _FRESH_BYTES:
                _lossops.use_huge_pages(each)
        mapped = out[0].shape[: out[0].ndim - first.ndim]  # vmap's axes
        batch = {
            name: _np.broadcast_to(_np.asarray(each), mapped + specs[name].shape)
            for name, each in zip(specs, operands, strict=True)
        }
        for index in _np.ndindex(mapped):
            sample = {name: each[*index, ...] for name, each in batch.items()}
            places = tuple(each[*index, ...] for each in out)
            if takes_out:
                function(**sample, out=places)
                continue
            for place, result in zip(places, tree.leaves(function(**sample)), strict=True):
                place[...] = result

    outputs = _buffer_callback(run, results, vmap_method="expand_dims")(*arrays.values())
    # A callback's results have no mesh, and JAX takes them to be the same on every shard.
    meshes = (_jax.typeof(array).sharding.mesh for array in arrays.values())
    if mesh := next((each for each in meshes if each.explicit_axes), None):
        outputs = _jax.reshard(outputs, _jax.NamedSharding(mesh, _jax.P()))
    varying = frozenset().union(*map(_varying_axes, arrays.values()))
    return _jax.lax.pcast(outputs, tuple(varying), to="varying")
