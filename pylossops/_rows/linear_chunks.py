"""Takes a linear function's rows through the layer's products, a chunk at a time."""

import itertools
import math
from collections.abc import Callable, Collection

import numpy as np

from .._interop.device_array import item_size
from .._interop.products import NumPyLibrary, to_numpy
from .._types import Array, ArrayLike, NumPyArray
from .linear_checks import LAYER, Gradients, Operands
from .linear_scale import GradientSums, loss_scale

LARGEST_CHUNK_BYTES = 256_000_000
# Each chunk reads the whole weight, which below this many rows costs a large part of its time.
EFFICIENT_ROWS = 256


def default_chunk_size(rows: int, operands: Operands, dtype: str) -> int:
    """Half of the rows, up to a limit. That is a power of two, which suits the products' tiles."""
    # A row's logits, and its features and their gradient.
    fitting = LARGEST_CHUNK_BYTES // ((operands.classes + 2 * operands.width) * item_size(dtype))
    limit = 1 << max(fitting.bit_length() - 1, 0)
    return min(limit, (rows + 1) // 2 if rows > EFFICIENT_ROWS else EFFICIENT_ROWS)


class Layer:
    """The linear layer's products for some rows at a time, and the sums of its gradients."""

    def __init__(
        self, library: NumPyLibrary, operands: Operands, hidden: ArrayLike,
        linear_weight: ArrayLike, linear_bias: ArrayLike | None, wrt: Collection[str],
        positions: NumPyArray,
    ) -> None:  # fmt: skip
        """`positions` are those of the rows to take, in the flattened batch."""
        _, batch, classes, width, dtype, weight_dtype, _, chunk_size = operands
        self.library, self.operands, self.positions = library, operands, positions
        # The dtype of the products. A wider weight is not rounded to 16 bits for them.
        is_narrow = dtype == weight_dtype and dtype in library.narrow_products
        self.dtype = dtype if is_narrow else operands.compute
        chunk_size = chunk_size or default_chunk_size(len(positions), operands, self.dtype)
        self.chunk_size = max(min(chunk_size, len(positions)), 1)
        self.hidden = library.convert(hidden, dtype)[None]  # so that even one row has an index
        self.matrix = library.dense(library.convert(linear_weight, self.dtype))
        self.bias = None if linear_bias is None else library.convert(linear_bias, self.dtype)
        self.scale = 1.0  # by which the logits' gradient is too large
        shapes = (math.prod(batch), width), (classes, width), (classes, 1)
        self.hidden_grad, self.weight_grad, self.bias_grad = (
            library.zeros(shape, dtype if name == "hidden" else operands.compute)
            if name in wrt
            else None
            for name, shape in zip(LAYER, shapes, strict=True)
        )
        self.specs = operands.gradient_specs(wrt)

    def _features(self, positions: NumPyArray) -> Array:
        """A copy of those rows alone. To flatten the batch might copy all of them."""
        index = np.unravel_index(positions, tuple(self.hidden.shape[:-1]))
        rows = self.hidden[tuple(self.library.convert(each, "int64") for each in index)]
        return self.library.convert(rows, self.dtype)

    def choose_scale(self, with_grad: int, gradient_sums: GradientSums) -> float:
        """The factor that the logits' gradient must then have, for that many first rows."""
        if self.dtype == "float16" and self.operands.width > 0 and with_grad:
            self.scale = loss_scale(
                gradient_sums,
                self.library.row_sizes(self.hidden).reshape(-1)[self.positions[:with_grad]],
                self.library.row_sizes(self.matrix),
                np.zeros(0) if self.bias is None else to_numpy(self.bias), self.operands.width,
                self.chunk_size,
            )  # fmt: skip
        return self.scale

    def _unscaled(self, product: Array) -> Array:
        if self.scale != 1:
            product = self.library.convert(product, "float32")
            product /= self.scale
        return product

    def _forward(self, positions: NumPyArray, logits: Array) -> None:
        self.library.product(self._features(positions), self.matrix.T, logits)
        if self.bias is not None:
            logits += self.bias

    def _backward(self, positions: NumPyArray, logits_grad: Array, is_first: bool) -> None:
        library, features = self.library, self._features(positions)
        if self.weight_grad is not None and is_first and self.dtype == self.operands.compute:
            library.product(logits_grad.T, features, self.weight_grad)  # spares a pass over the sum
        elif self.weight_grad is not None:
            library.add_product(self.weight_grad, logits_grad.T, features, self.dtype)
        if self.bias_grad is not None:
            ones = library.convert(np.ones((len(positions), 1)), self.dtype)
            library.add_product(self.bias_grad, logits_grad.T, ones, self.dtype)
        if self.hidden_grad is not None:
            features_grad = self._unscaled(library.product(logits_grad, self.matrix, out=features))
            rows = library.convert(positions, "int64")
            self.hidden_grad[rows] = library.convert(features_grad, self.operands.dtype)

    def run(self, with_grad: int, visit: Callable[[Array, slice], object]) -> None:
        """Calls ``visit(logits, rows)`` for each chunk, where `rows` indexes the positions.

        For the first `with_grad` rows, which have chunks of their own, it must write the logits'
        gradient over them.
        """
        count, size = len(self.positions), self.chunk_size
        buffer = self.library.zeros((size, self.operands.classes), self.dtype)
        starts = [*range(0, with_grad, size), *range(with_grad, count, size), count]
        for start, end in itertools.pairwise(starts):
            positions, logits = self.positions[start:end], buffer[: end - start]
            self._forward(positions, logits)
            visit(logits, slice(start, end))
            if start < with_grad:
                self._backward(positions, logits, is_first=start == 0)

    def in_batch(self, values: Array) -> Array:
        """From a value for each position, with 0 for the other rows."""
        whole = np.zeros(self.operands.batch, self.operands.compute)
        whole.put(self.positions, to_numpy(values))
        return self.library.convert(whole, self.operands.compute)

    def gradients(self) -> Gradients:
        sums = (
            each if each is None else self._unscaled(each)
            for each in (self.weight_grad, self.bias_grad)
        )
        hidden, weight, bias = (
            spec and self.library.convert(grad, spec.dtype).reshape(spec.shape)
            for grad, spec in zip((self.hidden_grad, *sums), self.specs, strict=True)
        )
        return hidden, weight, bias
