"""Measures the pointwise losses of tools/pointwise/table.py, with both derivatives."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pylossops import reference
from pylossops.testing._expected import expect

from ..pointwise.exact import by_mpmath, by_numpy
from ..pointwise.row import Loss, Variant
from .errors import Worst, Yardstick
from .inputs import whole_range

RESULTS = ("loss", "gradient", "Hessian")


@np.errstate(all="ignore")
def _within(values: Any, limits: tuple[float, float] | None) -> Any:
    if limits is None:
        return np.zeros(values.shape, bool)
    wide = values.astype("f8")
    return np.isfinite(wide) & (wide >= limits[0]) & (wide <= limits[1])


@np.errstate(all="ignore")
def _targets(loss: Loss, x: Any, rng: np.random.Generator) -> Any:
    """Everyday ones and marks and, where they are valid, any size and those that nearly cancel."""
    domain = loss.targets
    near = x.astype("f8") * (1 + rng.normal(0, 1, x.size) * 2 ** rng.uniform(-30, 0, x.size))
    kind = rng.integers(4, size=x.size)
    usual = np.where(kind % 2, domain.draw(rng, x.shape), rng.choice(domain.marks, x.size))
    wild = np.where(kind % 2, near, rng.permutation(x).astype("f8")).astype(x.dtype)
    return np.where((kind < 2) & _within(wild, domain.limits), wild, usual.astype(x.dtype))


def pairs(loss: Loss, dtype: Any, density: int, samples: int) -> Iterator[tuple[Any, Any]]:
    """The activations' inputs as predictions, each with a target."""
    rng = np.random.default_rng(0)
    for x in whole_range(np.dtype(dtype), density, samples):
        if (x := x[_within(x, loss.predictions.limits)]).size:
            yield x, _targets(loss, x, rng)


class LossTruth:
    """The exact results: by mpmath for float64 or on request, and else in float64."""

    @np.errstate(all="ignore")
    def __init__(self, variant: Variant, x: Any, t: Any, use_mpmath: bool = False) -> None:
        self.variant, self.x, self.t = variant, x, t
        loss, options = variant.loss, variant.options
        if use_mpmath or x.dtype == np.float64:
            exact, residues = by_mpmath(loss, x, t, options)
        else:
            exact, residues = by_numpy(loss, x, t, options), [0] * 3
        self.options = options | {"reduction": "none", "return_hess": True}
        expected = expect(getattr(reference, loss.name), (x, t), self.options, tuple(exact))
        dtypes = np.dtype("f4") if x.itemsize == 2 else x.dtype, x.dtype, x.dtype
        triples = zip(dtypes, expected, residues, strict=True)
        self.yardsticks = [Yardstick(x, *triple) for triple in triples]

    def judge(self, ops: Any) -> list[Worst]:
        """Calls the loss in `ops`, a module or back end."""
        got = getattr(ops, self.variant.loss.name)(self.x, self.t, **self.options)
        return [each.judge(result) for each, result in zip(self.yardsticks, got, strict=True)]
