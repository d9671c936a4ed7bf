"""The inputs of `cases`, by family. A family also yields calls with keywords that an op lacks."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._types import NumPyArray

# On either side of where vectors, warps and blocks end.
SIZES = (2, 3, 7, 8, 9, 15, 17, 31, 33, 65, 127, 129, 257, 1025, 4099)
IGNORED = -100


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """One call, ``op(*case.args, **case.kwargs)``. ``str(case)`` is its name."""

    __module__ = "pylossops.testing"
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Case {self.name!r}>"


class Draw:
    """Seeded random arrays of one dtype."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype, self.rng = dtype, np.random.default_rng(0)

    def cast(self, values: Any) -> NumPyArray:
        """A finite value stays finite."""
        wide = np.asarray(values, np.float64)
        largest = 6e4 if self.dtype == np.float16 else 1e38
        return np.where(np.isinf(wide), wide, wide.clip(-largest, largest)).astype(self.dtype)

    def holds(self, values: Any) -> Any:
        """Whether the dtype has room for each, and for a factor of up to 2."""
        return np.isfinite(np.asarray(2 * values).astype(self.dtype).astype(np.float64))

    def normal(self, *shape: int, deviation: float = 3) -> NumPyArray:
        return self.cast(self.rng.normal(0, deviation, shape))

    def factors(self, *shape: int) -> NumPyArray:
        return self.cast(self.rng.uniform(0.5, 2, shape))

    def upstream(self, *shape: int) -> NumPyArray:
        return self.cast(self.rng.uniform(0.5, 2, shape) * self.rng.choice([-1, 1], shape))

    def sample_weights(self, *shape: int) -> NumPyArray:
        """Every third is 0."""
        return self.cast(self.factors(*shape) * np.resize([1, 0, 1], shape))
