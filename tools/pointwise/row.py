"""What a row of the table says about a loss."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .domains import REALS, Domain

Options = dict[str, Any]


class Known:
    """Results to nine digits, for float32. They are unreduced, unless the options say otherwise."""

    def __init__(
        self, x: Any, t: Any, loss: Any = None, grad: Any = None, hess: Any = None, **options: Any
    ) -> None:
        self.x, self.t, self.results = x, t, (loss, grad, hess)
        self.options = {"reduction": "none", **options}


@dataclass(frozen=True, eq=False)
class Loss:
    name: str
    # (m, x, t, **options) gives the loss, gradient and Hessian. `m` has the functions of exact.py.
    exact: Callable[..., tuple[Any, Any, Any]]
    # (xp, x, t) yields the same three at the default options, as a user of NumPy, PyTorch or JAX
    # would write them. A benchmark stops after those that it needs.
    peer: Callable[..., Iterator[Any]]
    known: Sequence[Known]
    targets: Domain = REALS
    predictions: Domain = REALS
    first: str = "prediction"  # the first parameter's name
    # Its own keywords in order, and ignore_index if that has a default other than None.
    defaults: Options = field(default_factory=dict)
    arrays: tuple[str, ...] = ()  # those of them that are weights, and broadcast
    variants: Sequence[Options] = ()  # valid options other than the defaults
    refused: Sequence[Options] = ()
    torch: Callable[..., Any] | None = None  # (torch.nn.functional, x, t, reduction, **options)
    optax: Callable[..., Any] | None = None  # (optax.losses, x, t, **options), unreduced
    sklearn: Callable[[Any], Any] | None = None  # (sklearn._loss.loss), at the default options
    sklearn_factor: float = 1  # our loss over that one
    speedup: float = 2  # the benchmark's target

    def __str__(self) -> str:
        return self.name

    def batch(self, shape: tuple[int, ...], dtype: Any) -> tuple[Any, Any]:
        """Everyday predictions and targets, the same on every call."""
        rng = np.random.default_rng(0)
        x, t = (np.array(each.draw(rng, shape)) for each in (self.predictions, self.targets))
        return x.astype(dtype), t.astype(dtype)

    def formula_options(self, given: Options, dtype: Any = np.float64) -> Options:
        """With the defaults, and as converted to the compute type.

        `ignore_index` and `weight` act on a whole element, so no formula takes them.
        """
        real = np.float64 if dtype == np.float64 else np.float32
        own = {k: given.get(k, default) for k, default in self.defaults.items()}
        own = {k: 1 if v is None and k in self.arrays else v for k, v in own.items()}
        return {
            name: float(real(value)) if isinstance(value, int | float) else value
            for name, value in own.items()
            if name not in ("ignore_index", "weight")
        }


@dataclass(frozen=True, eq=False)
class Variant:
    """A loss with one choice of options."""

    loss: Loss
    options: Options

    def __str__(self) -> str:
        given = ", ".join(f"{name}={value}" for name, value in self.options.items())
        return f"{self.loss}({given})" if given else self.loss.name
