"""Takes the linear loss's rows through the products and the loss, a chunk at a time."""

import math
from typing import Any, TypeAlias

import numpy as np

from .._interop.device_array import item_size
from .._interop.products import NumPyLibrary, to_numpy
from .._types import Array, ArrayLike, NumPyArray
from .linear_checks import Operands
from .linear_rows import Rows
from .training import cross_entropy

Gradients: TypeAlias = tuple[Array, Array, Array | None]

LARGEST_CHUNK_BYTES = 256_000_000
# Each chunk reads the whole weight, which below this many rows costs a large part of its time.
EFFICIENT_ROWS = 256


def default_chunk_size(rows: int, operands: Operands, dtype: str) -> int:
    """Half of the rows, up to a limit. That is a power of two, which suits the products' tiles."""
    # A row's logits, and its features and their gradient.
    fitting = LARGEST_CHUNK_BYTES // ((operands.classes + 2 * operands.width) * item_size(dtype))
    limit = 1 << max(fitting.bit_length() - 1, 0)
    return min(limit, (rows + 1) // 2 if rows > EFFICIENT_ROWS else EFFICIENT_ROWS)


class _Layer:
    """The linear layer's products for some rows at a time, and the sums of its gradients."""

    def __init__(
        self, library: NumPyLibrary, operands: Operands, hidden: ArrayLike,
        linear_weight: ArrayLike, linear_bias: ArrayLike | None, return_grad: bool,
    ) -> None:  # fmt: skip
        batch, classes, width, dtype, weight_dtype, _ = operands
        self.library, self.operands = library, operands
        # The dtype of the products. A wider weight is not rounded to 16 bits for them.
        is_narrow = dtype == weight_dtype and dtype in library.narrow_products
        self.dtype = dtype if is_narrow else operands.compute
        self.hidden = library.convert(hidden, dtype)[None]  # so that even one row has an index
        self.matrix = library.dense(library.convert(linear_weight, self.dtype))
        self.bias = None if linear_bias is None else library.convert(linear_bias, self.dtype)
        if return_grad:
            self.hidden_grad = library.zeros((math.prod(batch), width), dtype)
            self.weight_grad = library.zeros((classes, width), operands.compute)
            self.bias_grad = library.zeros((classes, 1), operands.compute)

    def _features(self, positions: NumPyArray) -> Array:
        """A copy of those rows alone. To flatten the batch might copy all of them."""
        index = np.unravel_index(positions, tuple(self.hidden.shape[:-1]))
        rows = self.hidden[tuple(self.library.convert(each, "int64") for each in index)]
        return self.library.convert(rows, self.dtype)

    def forward(self, positions: NumPyArray, logits: Array) -> None:
        self.library.product(self._features(positions), self.matrix.T, logits)
        if self.bias is not None:
            logits += self.bias

    def backward(self, positions: NumPyArray, logits_grad: Array, is_first: bool) -> None:
        library, features = self.library, self._features(positions)
        if is_first and self.dtype == self.operands.compute:  # spares a pass over the sum
            library.product(logits_grad.T, features, self.weight_grad)
        else:
            library.add_product(self.weight_grad, logits_grad.T, features, self.dtype)
        if self.bias is not None:
            ones = library.convert(np.ones((len(positions), 1)), self.dtype)
            library.add_product(self.bias_grad, logits_grad.T, ones, self.dtype)
        features_grad = library.product(logits_grad, self.matrix, out=features)
        rows = library.convert(positions, "int64")
        self.hidden_grad[rows] = library.convert(features_grad, self.operands.dtype)

    def gradients(self) -> Gradients:
        operands, convert = self.operands, self.library.convert
        bias_grad = convert(self.bias_grad.reshape(-1), operands.grad_dtype(operands.bias_dtype))
        return (
            self.hidden_grad.reshape(*operands.batch, operands.width),
            convert(self.weight_grad, operands.grad_dtype(operands.weight_dtype)),
            None if self.bias is None else bias_grad,
        )


def run_chunks(
    library: NumPyLibrary, operands: Operands, rows: Rows, hidden: ArrayLike,
    linear_weight: ArrayLike, linear_bias: ArrayLike | None, chunk_size: int | None,
    upstream: NumPyArray | None, weight: ArrayLike | None, **formula: Any,
) -> tuple[NumPyArray, Gradients | None]:  # fmt: skip
    """The loss of each of `rows` and, given an upstream gradient for each, the gradients."""
    compute, count, return_grad = operands.compute, len(rows.positions), upstream is not None
    layer = _Layer(library, operands, hidden, linear_weight, linear_bias, return_grad)
    weight = None if weight is None else library.convert(weight, compute)
    factors = {"sample_weight": rows.sample_weight, "out_grad": upstream}
    by_row = {name: library.convert(a, compute) for name, a in factors.items() if a is not None}
    by_row["target"] = library.convert(rows.labels, "int64")

    size = max(min(chunk_size or default_chunk_size(count, operands, layer.dtype), count), 1)
    losses = library.zeros((count,), compute)
    buffer = library.zeros((size, operands.classes), layer.dtype)
    for start in range(0, count, size):
        chunk = slice(start, start + size)
        positions = rows.positions[chunk]
        logits = buffer[: len(positions)]
        layer.forward(positions, logits)
        cross_entropy(
            logits, **{name: values[chunk] for name, values in by_row.items()}, **formula,
            weight=weight, ignore_index=None, reduction="none", return_grad=return_grad,
            out=(losses[chunk], logits) if return_grad else losses[chunk], validate=False,
        )  # fmt: skip
        if return_grad:
            layer.backward(positions, logits, is_first=start == 0)
    return to_numpy(losses), layer.gradients() if return_grad else None
