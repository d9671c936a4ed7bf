"""The table that drives the activation tests. A new activation adds one row to ACTIVATIONS."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from math import log, pi

import ml_dtypes
import numpy as np

import pylossops
from pylossops import reference
from tests.oracle import Through, check_call
from tests.support import cast, compute_type, inf, nan


@dataclasses.dataclass(frozen=True)
class Row:
    name: str
    known: dict  # x: (value, slope) with default attributes, at infinities, domain ends and kinks
    domain: tuple = (-inf, inf)
    odd: bool = False
    piecewise_linear: bool = False
    variants: tuple = ()  # attributes to try beside the defaults
    refused: tuple = ()  # attributes that raise ValueError, beside NaN
    higher: tuple = ()  # "double" and "triple", where they exist
    torch: str | Callable | None = None  # its name, if that differs, or f(torch, x, *attributes)
    paddle: str | Callable | None = None


def composed_mish(library, x, threshold):
    functional = library.nn.functional
    return (
        functional.mish(x) if threshold == 20 else x * functional.softplus(x, 1, threshold).tanh()
    )


SELU_FLOOR = 1.0507009873554805 * 1.6732632423543772
UNDEFINED = {-inf: (nan, nan), inf: (nan, nan)}
RAMP = {-inf: (0, 0), inf: (inf, 1)}
SHRINK = {-inf: (-inf, 1), -0.5: (0, 0), 0: (0, 0), 0.5: (0, 0), inf: (inf, 1)}
THRESHOLDS = {"variants": ({"threshold": 0.3}, {"threshold": 0}), "refused": ({"threshold": -0.1},)}

# fmt: off
ACTIVATIONS = [
    Row("sin", {**UNDEFINED, 0: (0, 1)}, odd=True),
    Row("cos", {**UNDEFINED, 0: (1, 0)}),
    Row("tan", {**UNDEFINED, 0: (0, 1)}, odd=True),
    Row("asin", {-1: (-pi / 2, inf), 1: (pi / 2, inf), 2: (nan, nan)}, (-1, 1), odd=True),
    Row("acos", {-1: (pi, -inf), 1: (0, -inf), 2: (nan, nan)}, (-1, 1)),
    Row("atan", {-inf: (-pi / 2, 0), inf: (pi / 2, 0)}, odd=True),
    Row("sinh", {-inf: (-inf, inf), inf: (inf, inf)}, odd=True),
    Row("cosh", {-inf: (inf, -inf), 0: (1, 0), inf: (inf, inf)}),
    Row("asinh", {-inf: (-inf, 0), inf: (inf, 0)}, odd=True),
    Row("acosh", {-1.25: (nan, 4 / 3), -1: (nan, inf), 0: (nan, nan), 1: (0, inf), inf: (inf, 0)},
        (1, inf)),
    Row("atanh", {-1: (-inf, inf), 1: (inf, inf), 3: (nan, -1 / 8)}, (-1, 1), odd=True),
    Row("log", {-2: (nan, -0.5), 0: (-inf, inf), 1: (0, 1), inf: (inf, 0)}, (0, inf),
        higher=("double",)),
    Row("log2", {-1: (nan, -1 / log(2)), 0: (-inf, inf), inf: (inf, 0)}, (0, inf)),
    Row("log10", {-1: (nan, -1 / log(10)), 0: (-inf, inf), inf: (inf, 0)}, (0, inf)),
    Row("log1p", {-3: (nan, -0.5), -1: (-inf, inf), 0: (0, 1), inf: (inf, 0)}, (-1, inf)),
    Row("silu", {**RAMP, 0: (0, 0.5)}),
    Row("tanh_shrink", {-inf: (-inf, 1), 0: (0, 0), inf: (inf, 1)}, odd=True,
        torch="tanhshrink", paddle="tanhshrink"),
    Row("logsigmoid", {-inf: (-inf, 1), 0: (-log(2), 0.5), inf: (0, 0)}, paddle="log_sigmoid"),
    Row("tanh", {-inf: (-1, 0), 0: (0, 1), inf: (1, 0)}, odd=True, higher=("double", "triple")),
    Row("sigmoid", {-inf: (0, 0), 0: (0.5, 0.25), inf: (1, 0)}, higher=("double", "triple")),
    Row("elu", {-inf: (-1, 0), 0: (0, 1), inf: (inf, 1)},
        variants=({"alpha": 0.3}, {"alpha": -1.5}, {"alpha": 0}), higher=("double",)),
    Row("gelu", {**RAMP, 0: (0, 0.5)}, variants=({"approximate": True},),
        torch=lambda torch, x, rough: torch.nn.GELU("tanh" if rough else "none")(x)),
    Row("softplus", {**RAMP, 0: (log(2), 0.5), 21: (21, 1)},
        variants=({"beta": 2, "threshold": 1}, {"beta": -0.7}, {"beta": 3, "threshold": inf},
                  {"threshold": -2}),
        refused=({"beta": 0}, {"beta": -0.0})),
    Row("selu", {-inf: (-SELU_FLOOR, 0), 0: (0, SELU_FLOOR), inf: (inf, 1.0507009873554805)},
        variants=({"scale": 2.5, "alpha": 0.3},), refused=({"scale": 0}, {"alpha": -1}),
        torch=lambda torch, x, scale, alpha: scale * torch.nn.functional.elu(x, alpha)),
    Row("mish", {**RAMP, 0: (0, 0.6)}, variants=({"threshold": 1}, {"threshold": -2}),
        torch=composed_mish, paddle=composed_mish),
    Row("hardswish", {**RAMP, -3: (0, 0), 0: (0, 0.5), 3: (3, 1)}),
    Row("relu6", {-inf: (0, 0), 0: (0, 0), 1: (1, 1), 6: (6, 0), inf: (6, 0)},
        piecewise_linear=True),
    Row("relu", {**RAMP, 0: (0, 0)}, piecewise_linear=True, higher=("double",)),
    Row("leaky_relu", {-inf: (-inf, 0.01), 0: (0, 0.01), inf: (inf, 1)}, piecewise_linear=True,
        variants=({"negative_slope": 2.5}, {"negative_slope": -0.3}, {"negative_slope": 0}),
        higher=("double",)),
    Row("thresholded_relu", {**RAMP, 1: (0, 0)}, piecewise_linear=True,
        variants=({"threshold": -0.3, "value": 7.1},), torch="threshold"),
    Row("softshrink", {**SHRINK, -2: (-1.5, 1)}, piecewise_linear=True, **THRESHOLDS),
    Row("hardshrink", {**SHRINK, -2: (-2, 1)}, piecewise_linear=True, **THRESHOLDS),
    Row("hardtanh", {-inf: (-1, 0), -1: (-1, 0), 0: (0, 1), 1: (1, 0), inf: (1, 0)},
        piecewise_linear=True, refused=({"t_min": 2}, {"t_max": -2}),
        variants=({"t_min": 0.1, "t_max": 2.7}, {"t_min": 1}, {"t_min": -inf, "t_max": inf})),
    Row("hardsigmoid",
        {-inf: (0, 0), -4: (0, 0), -3: (0, 0), 0: (0.5, 1 / 6), 3: (1, 0), inf: (1, 0)},
        piecewise_linear=True,
        variants=({"slope": 0.2, "offset": 0.4}, {"slope": -0.5}, {"slope": 0}),
        torch=lambda torch, x, slope, offset: (slope * x + offset).clamp(0, 1)),
]
# fmt: on


@dataclasses.dataclass(frozen=True, eq=False)
class Op:
    """One function of a row with one choice of attributes. Order 0 is the forward op."""

    row: Row
    order: int
    given: dict

    def __str__(self):
        return f"{self.name}{self.given or ''}"

    @functools.cached_property
    def name(self):
        return self.row.name + ["", "_grad", "_double_grad", "_triple_grad"][self.order]

    @functools.cached_property
    def _parameters(self):
        return inspect.signature(getattr(pylossops, self.name)).parameters.values()

    @functools.cached_property
    def arrays(self):
        """The names of the arrays that it reads: the main operand, then upstream gradients."""
        main, *others = (p.name for p in self._parameters if p.default is p.empty)
        return [main, *(name for name in others if name != "y")]

    @property
    def results(self):
        """A higher order has a result for each array of the order below, unless it is linear."""
        return 1 if self.order < 2 or self.row.piecewise_linear else self.order

    def at_order(self, order):
        return dataclasses.replace(self, order=order)

    def attributes(self, dtype="f8"):
        """All of them, in order, as converted to the compute type."""
        defaults = {p.name: p.default for p in self._parameters if p.default not in (p.empty, None)}
        convert = compute_type(np.dtype(dtype)).type
        return {
            name: value if isinstance(value, bool) else float(convert(value))
            for name, value in (defaults | self.given).items()
        }

    def __call__(self, ops, main, *upstream, **options):
        """Its results, always as a tuple."""
        unread = [None] if self.name == "elu_grad" else []
        got = getattr(ops, self.name)(main, *unread, *upstream, **self.given | options)
        return got if self.results > 1 else (got,)

    def main_operand(self, x):
        """What it takes where the forward op's input is x."""
        if self.arrays[0] == "x":
            return x
        return cast(self.at_order(0)(reference, x, **self.attributes(x.dtype))[0], x.dtype)

    def operands(self, x):
        """The main operand for x, and random upstream gradients."""
        rng = np.random.default_rng(1)
        shape = (len(self.arrays) - 1, *x.shape)
        upstream = rng.uniform(1, 2, shape) * rng.choice([-1, 1], shape)
        return [self.main_operand(x), *upstream.astype(x.dtype)]

    def check(self, ops, *arrays):
        """Holds it to the documented bound, around the reference."""
        self(Through(functools.partial(check_call, ops)), *arrays)


OPS = [
    Op(row, order, given)
    for row in ACTIVATIONS
    for given in ({}, *row.variants)
    for order in range(2 + len(row.higher))
]
DEFAULT_OPS = [op for op in OPS if not op.given]
GRADIENTS = [op for op in OPS if op.order > 0]


@functools.cache
def _any_domain(dtype):
    rng = np.random.default_rng(0)
    info = ml_dtypes.finfo(dtype)
    sizes = [
        2 ** rng.uniform(info.minexp - info.nmant, info.maxexp, 150),
        1 + rng.choice([-1, 1], 50) * 2 ** rng.uniform(-info.nmant, 0, 50),
        *(rng.uniform(0, top, 100) for top in (1, 4, 20, 110, 750)),
        [inf, nan, *map(float, (info.smallest_subnormal, info.tiny, info.max))],
        log(2) * info.maxexp
        + np.array([-0.1, 0.1, 0.6, 0.8]),  # around where exp and cosh overflow
    ]
    return cast(np.concatenate(sizes), dtype)


def whole_range(op, dtype):
    """Both signs of every magnitude, and each possible kink with its two neighbours."""
    marks = [0, 0.5, 1, 2, 3, 6, *op.attributes().values()]
    bits = abs(cast(marks, dtype)).view(f"u{dtype.itemsize}")
    around = np.concatenate([bits, bits[bits > 0] - 1, bits[np.isfinite(marks)] + 1]).view(dtype)
    sizes = np.concatenate([_any_domain(dtype), around])
    return np.concatenate([sizes, -sizes])


def ordinary(op, dtype, size):
    """Moderate values, well inside the domain."""
    low, high = op.row.domain
    x = np.random.default_rng(2).uniform(max(low + 0.1, -4), min(high - 0.1, 4), size)
    return x.astype(dtype)
