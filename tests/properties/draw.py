"""Random shapes and values, and the description of a call."""

import math
import random
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tests.support import FLOATS, INTEGERS, cast, inf, nan

BOOL = np.dtype(bool)


class Call(NamedTuple):
    main: str
    arguments: dict  # arrays are plain ndarrays
    is_exact: bool = False  # with these values, no step rounds but the last, to 16 bits


class Draw(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.rng = np.random.default_rng(seed)

    def chance(self, probability):
        return self.random() < probability

    def one_of(self, *choices):
        return self.choice(choices)

    def options(self, **choices):
        """Some of the options, so that the others keep their defaults."""
        return {name: self.choice(each) for name, each in choices.items() if self.chance(0.6)}

    def length(self, most):
        """Often beside a power of two, where vectors, tiles and chunks end."""
        near = 2 ** self.randint(0, max(most, 1).bit_length() - 1) + self.randint(-1, 1)
        return max(1, near if self.chance(0.6) else self.randint(1, max(most, 1)))

    def shape(self, least_axes=0, most_axes=5):
        room = self.choices([40, 600, 9000, 300_000], [35, 45, 18, 2])[0]
        axes = self.choice(
            [n for n in (0, 1, 1, 2, 2, 2, 3, 3, 4, 5) if least_axes <= n <= most_axes]
        )
        sizes = [self.length(room // 4) if self.chance(0.85) else 1]
        while len(sizes) < axes - 1:
            sizes.append(self.length(room // 2 // math.prod(sizes)))
        sizes.append(max(1, int(room * self.uniform(0.2, 1)) // math.prod(sizes)))
        sizes = self.sample(sizes, axes)
        if axes and self.chance(0.04):
            sizes[self.randrange(axes)] = 0
        return tuple(sizes)

    def broadcastable(self, shape):
        if self.chance(0.45):
            return shape
        return tuple(self.one_of(n, 1) for n in shape[self.randint(0, len(shape)) :])

    def main_dtype(self):
        return self.choice([*INTEGERS, BOOL] if self.chance(0.06) else [*FLOATS, *FLOATS[2:]])

    def other_dtype(self, main):
        return main if self.chance(0.65) else self.main_dtype()

    def sprinkle(self, array, specials, probability=0.25):
        """Puts some of `specials` in one place, a few, or most."""
        if not array.size or not self.chance(probability):
            return array
        count = self.one_of(1, 1, 3, 1 + array.size // 10, 2 * array.size)
        chosen = cast(self.sample(specials, self.randint(1, min(3, len(specials)))), array.dtype)
        array = array.copy()
        array.flat[self.rng.integers(0, array.size, count)] = self.rng.choice(chosen, count)
        return array

    def typed(self, values, dtype, specials, probability=0.25):
        if dtype not in FLOATS:
            return cast(np.clip(values, -100 * (dtype.kind == "i"), 100), dtype)
        return self.sprinkle(cast(values, dtype), specials, probability)

    def reals(self, shape, dtype, marks=()):
        """Anything that the dtype holds."""
        info = ml_dtypes.finfo(dtype if dtype in FLOATS else "f8")
        values = self.rng.normal(self.one_of(0, 0, 0, 0, 1, -50), 1, shape)
        if self.chance(0.1):
            values = np.sign(values) * 2 ** self.rng.uniform(info.minexp, info.maxexp, shape)
        elif self.chance(0.1):
            values = np.round(values)  # ties
        else:
            values = values * self.one_of(1e-4, 0.3, 1, 1, 3, 3, 10, 40, 300)
        ends = [float(end) for end in (info.max, -info.max, info.tiny, info.smallest_subnormal)]
        return self.typed(values, dtype, [nan, inf, -inf, -inf, 0, -0.0, 1, -1, *ends, *marks], 0.4)

    def upstream(self, shape, main):
        """Of moderate size, as the product with it is an ordinary multiplication."""
        shape, dtype = self.broadcastable(shape), self.other_dtype(main)
        values = self.rng.uniform(0.1, 4, shape) * self.rng.choice([-1, 1], shape)
        return self.typed(
            values, FLOATS[3] if dtype == BOOL else dtype, [0, 1, nan, inf, -inf], 0.15
        )

    def weights(self, shape, main, signed=True):
        values = self.rng.uniform(0.1, 4, shape)
        if signed and self.chance(0.1):
            values = values * self.rng.choice([-1, 1], shape)
        return self.typed(values, self.other_dtype(main), [0, 0, 1, nan])

    def labels(self, shape, classes, ignore_index):
        """Class numbers, of which some may be ignored and a few bad."""
        labels = np.asarray(self.rng.integers(0, max(classes, 1), shape))
        if ignore_index is not None:
            labels = self.sprinkle(labels, [ignore_index], 0.5)
        labels = self.sprinkle(labels, [-1, classes, 2**32, -(2**63), 2**63 - 1], 0.12)
        dtype = self.choice([*INTEGERS, *FLOATS, BOOL])
        narrow = cast(labels, dtype)
        if self.chance(0.4) or (narrow.astype("f8") != labels).any():
            return labels
        return self.sprinkle(narrow, [0.5, nan, inf], 0.1) if dtype in FLOATS else narrow
