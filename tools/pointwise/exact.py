"""Evaluates a row's exact formula: in mpmath, or faster in float64 for float32's sake."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import mpmath
import numpy as np

from .row import Loss, Options

mp = mpmath.mp.clone()
mp.prec = 160


def _functions(library: Any, exp: Any, where: Any, real: Any, rounded: Any) -> SimpleNamespace:
    """A formula's `m`. `rounded` is for a step that the contract does in the compute type."""
    return SimpleNamespace(
        **{name: getattr(library, name) for name in ("log", "log1p", "sign", "sinh")},
        exp=exp,
        where=where,
        rounded=rounded,
        tiny=float(np.finfo(real or np.float64).tiny),
        clip=lambda x, low, high: where(x < low, low, where(x > high, high, x)),
        weigh=lambda weight, term: where(weight == 0, 0, weight * term),
        sigmoid=lambda x: 1 / (1 + exp(-x)),
        softplus=lambda x: where(x > 0, x, 0) + library.log1p(exp(-abs(x))),
    )


def mpmath_functions(real: Any = None) -> SimpleNamespace:
    """`real` is the compute type. Without one, nothing is rounded."""
    return _functions(
        mp,
        exp=lambda x: mp.exp(max(-5000, min(x, 5000))),  # it would labour over that of 1e308
        where=lambda condition, yes, no: yes if condition else no,
        real=real,
        rounded=lambda x: mp.mpf(float(real(float(x)))) if real else x,
    )


def _compute_type(dtype: Any) -> Any:
    return np.float64 if dtype == np.float64 else np.float32


@np.errstate(all="ignore")
def by_numpy(loss: Loss, x: Any, t: Any, options: Options) -> list[Any]:
    """The loss, gradient and Hessian. The dtype of `x` sets the compute type."""
    real = _compute_type(x.dtype)
    m = _functions(np, np.exp, np.where, real, lambda value: np.float64(real(value)))
    own, zeros = loss.formula_options(options, real), np.zeros(x.shape)
    return [zeros + each for each in loss.exact(m, x.astype("f8"), t.astype("f8"), **own)]


def _split(value: Any) -> tuple[float, float]:
    if isinstance(value, mp.mpc):  # outside its domain
        return np.nan, 0
    high = float(value)
    return high, float(value - high) if np.isfinite(high) else 0


def split(results: Iterable[Iterable[Any]]) -> Any:
    """From each input's results in mpmath to two float64 arrays that add up to them, by result."""
    return np.array([list(map(_split, each)) for each in results], np.float64).T


@np.errstate(all="ignore")
def by_mpmath(loss: Loss, x: Any, t: Any, options: Options) -> Any:
    """As `by_numpy`, for finite vectors, and `split` in two."""
    real = _compute_type(x.dtype)
    m, own = mpmath_functions(real), loss.formula_options(options, real)
    own = {name: value if value is None else mp.mpf(value) for name, value in own.items()}
    pairs = zip(x.astype("f8").tolist(), t.astype("f8").tolist(), strict=True)
    return split(loss.exact(m, *map(mp.mpf, pair), **own) for pair in pairs)
