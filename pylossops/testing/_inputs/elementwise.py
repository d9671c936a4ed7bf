"""Inputs for the activations, their gradients and the pointwise losses."""

import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ... import reference
from ..._types import NumPyArray
from . import IGNORED, SIZES, Case, Draw

_MAGNITUDES: dict[str, Any] = {
    "zeros and whole numbers": np.arange(8),
    "tiny": np.geomspace(1e-30, 1e-3, 40),
    "small": np.geomspace(1e-3, 1, 40),
    "near 1": 1 + np.outer([-1, 1], np.geomspace(1e-7, 0.1, 20)),
    "around the usual kinks": np.outer([0.5, 3, 6, 20], [0.99, 1, 1.01]),
    "saturated": np.linspace(5, 40, 36),
    "where exp overflows": np.add.outer([11, 44, 88, 355, 709], [-1, 0, 0.5, 1, 2]),
    "near multiples of pi/2": np.pi / 2 * np.array([1, 2, 3, 4, 7, 100, 1001, 10**4]),
    "far out": np.geomspace(100, 1e4, 20),
    "where squares overflow": [300, 1e10, 2e19, 1e30],
    "infinite": [np.inf],
}
# Values other than the defaults, for any op that has the keyword.
_OPTIONS: dict[str, list[Any]] = {
    "alpha": [0.625], "approximate": [True], "beta": [0.25, 4.0], "negative_slope": [-0.25, 2.5],
    "offset": [0.375], "scale": [2.5], "slope": [0.25], "t_max": [2.5], "t_min": [0.25],
    "threshold": [2.0], "value": [-0.5], "delta": [0.25, 4.0], "gamma": [0.0, 0.5, 5.0],
    "label_smoothing": [0.125], "normalize": [True], "power": [1.125, 1.875],
    "quantile": [0.125, 1.0], "reduction": ["none", "sum"],
}  # fmt: skip


def _values(draw: Draw) -> Iterator[tuple[str, NumPyArray]]:
    for size in (1, *SIZES):
        yield f"{size} elements", draw.normal(size)
    for name, sizes in _MAGNITUDES.items():
        yield name, draw.cast(np.outer([1, -1], sizes).ravel())
    yield "a matrix", draw.normal(5, 13)


def _options() -> Iterator[tuple[str, dict[str, Any]]]:
    for name, values in _OPTIONS.items():
        for value in values:
            yield f"{name}={value}", {name: value}


def _transposed(arrays: tuple[Any, ...]) -> Case:
    return Case("transposed", tuple(each.T if np.ndim(each) else each for each in arrays))


def activation_cases(op: Callable[..., Any], draw: Draw) -> Iterator[Case]:
    parameters = inspect.signature(op).parameters
    forward = getattr(reference, re.sub(r"(_double|_triple)?_grad$", "", op.__name__))
    is_gated = forward is reference.swiglu
    names = [name for name, p in parameters.items() if p.default is p.empty or name == "y"]

    def arguments(x: NumPyArray, **options: Any) -> tuple[Any, ...]:
        saved = {"x": x} if is_gated else {"x": x, "y": draw.cast(forward(x, **options))}
        return tuple(saved[name] if name in saved else draw.upstream(*x.shape) for name in names)

    def has_answer(x: NumPyArray, **options: Any) -> Any:
        results = op(*arguments(x, **options), **options), forward(*[x] * (1 + is_gated), **options)
        of_op = results[0] if isinstance(results[0], tuple) else results[:1]
        # The results get room for other upstream gradients.
        return np.all([~np.isnan(results[1]), *(draw.holds(16 * each) for each in of_op)], 0)

    def usual(*shape: int, **options: Any) -> NumPyArray:
        """Within the op's domain."""
        x = draw.normal(20 * int(np.prod(shape)) + 100)
        return np.resize(x[has_answer(x, **options)], shape)

    for name, x in _values(draw):
        x = x[has_answer(x)] if name in _MAGNITUDES else usual(*x.shape)
        if x.size:
            yield Case(name, arguments(x))
    yield _transposed(arguments(usual(9, 7)))
    for name, options in _options():
        if options.keys() <= parameters.keys():
            yield Case(name, arguments(usual(200, **options), **options), options)


def _targets(name: str, x: NumPyArray, draw: Draw) -> dict[str, Any]:
    """The usual ones first."""
    bits = draw.rng.integers(0, 2, x.shape)
    if name == "hinge_loss":
        return {"": 2 * bits - 1}
    if "cross_entropy" in name or "focal" in name:
        soft = {"soft targets": draw.rng.random(x.shape)}
        return {"": bits, **soft, "no positives": 0 * bits, "no negatives": 1 + 0 * bits}
    if name == "gamma_loss":
        return {"": draw.factors(*x.shape), "large targets": 1000 * draw.factors(*x.shape)}
    if name in ("poisson_loss", "tweedie_loss"):
        counts = draw.rng.poisson(2, x.shape)
        return {"": counts, "targets of 0": 0 * counts, "large targets": 1000 * counts}
    close = x + draw.rng.normal(0, 1e-3, x.shape)
    whole = draw.rng.integers(-2, 3, x.shape)
    return {"": draw.normal(*x.shape), "equal": x, "nearly equal": close, "at kinks": x + whole}


def pointwise_cases(op: Callable[..., Any], draw: Draw) -> Iterator[Case]:
    name, parameters = op.__name__, inspect.signature(op).parameters

    def arguments(x: NumPyArray, kind: str = "") -> tuple[Any, ...]:
        x = draw.cast(reference.sigmoid(x)) if name == "binary_cross_entropy" else x
        more = (None, draw.upstream(*x.shape)) if name.endswith("_grad") else ()
        return x, draw.cast(_targets(name, x, draw)[kind]), *more

    def with_answers(x: NumPyArray, t: NumPyArray, *more: Any) -> tuple[Any, ...]:
        flags = {"reduction": "none", "return_hess": True} if "reduction" in parameters else {}
        fits = draw.holds(np.reshape(op(x, t, *more, **flags), (-1, x.size))).all(0)
        return tuple(each[fits] if np.ndim(each) else each for each in (x, t, *more))

    for label, x in _values(draw):
        args = with_answers(*arguments(np.tile(x, 2))) if label in _MAGNITUDES else arguments(x)
        if args[0].size:
            yield Case(label, args)
    for kind in list(_targets(name, x, draw))[1:]:
        yield Case(kind, arguments(draw.cast(np.arange(-100, 100) / 8), kind))
    yield Case("a long mean", arguments(draw.normal(100_003, deviation=1)))
    yield _transposed(arguments(draw.normal(9, 7)))
    shape = (6, 17)
    weights = {"weight": draw.factors(17), "pos_weight": 4 * draw.factors(17)}
    weights["sample_weight"] = draw.sample_weights(*shape)
    for label, options in [*_options(), *((key, {key: weights[key]}) for key in weights)]:
        yield Case(label, arguments(draw.normal(*shape)), options)
    for label, step in (("some ignored", 3), ("all ignored", 1)):
        x, t, *more = arguments(draw.normal(*shape))
        t.flat[::step] = IGNORED
        yield Case(label, (x, t, *more), {"ignore_index": IGNORED})
