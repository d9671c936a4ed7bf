"""What a row of the GPU benchmark consists of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any

import numpy as np

from .harness import numpy_dtype

Arrays = dict[str, Any]  # by the name of our parameter, with the main operand first
ELEMENTS, DTYPES = 2**26, ("float32", "bfloat16")


class Kind(Enum):
    ELEMENTWISE = auto()
    LONG_ROWS = auto()
    FEW_LONG_ROWS = auto()
    SHORT_ROWS = auto()  # or a class axis that is not last
    POOLING = auto()
    SEQUENCES = auto()  # bound by latency, and not by bytes


@dataclass(frozen=True)
class Row:
    name: str
    kind: Kind
    size: int  # of the first axis
    batch: Callable[[int], Arrays]  # the arrays that have that axis, for any size of it
    ours: "partial[Any]"
    theirs: Callable[..., Any]  # takes the torch module, and then the arrays by their names
    shared: Arrays = field(default_factory=dict)  # the arrays that do not have that axis
    offset: int = 0  # the batch's arrays start this many elements after an aligned address
    by_autograd: bool = False  # `theirs` gives a loss, and autograd its gradient
    is_headline: bool = False
    own_passes: int = 0  # how many it needs beside those of a softmax loss
    tolerance: float = 0  # where PyTorch is less accurate than is usual for the dtype


def normal(shape: Any, dtype: str = "float32", seed: int = 0) -> Any:
    return np.random.default_rng(seed).standard_normal(shape, np.float32).astype(numpy_dtype(dtype))


def logits(shape: Any, dtype: str) -> Any:
    return (3 * normal(shape)).astype(numpy_dtype(dtype))
