"""Takes the linear loss's rows through the products and the loss, a chunk at a time."""

import functools
import itertools
import math
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np

from .._interop.device_array import item_size
from .._interop.products import NumPyLibrary, to_numpy
from .._types import Array, ArrayLike, NumPyArray
from .linear_checks import LAYER, Operands
from .linear_rows import Rows, label_weights
from .linear_scale import loss_scale
from .training import cross_entropy

Gradients: TypeAlias = tuple[Array | None, ...]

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
        linear_weight: ArrayLike, linear_bias: ArrayLike | None, wrt: Collection[str],
    ) -> None:  # fmt: skip
        batch, classes, width, dtype, weight_dtype, _ = operands
        self.library, self.operands = library, operands
        # The dtype of the products. A wider weight is not rounded to 16 bits for them.
        is_narrow = dtype == weight_dtype and dtype in library.narrow_products
        self.dtype = dtype if is_narrow else operands.compute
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

    def choose_scale(
        self, rows: Rows, upstream: NumPyArray, chunk_size: int, weight: Array | None,
        label_smoothing: float, z_loss: float,
    ) -> None:  # fmt: skip
        if self.dtype != "float16" or self.operands.width == 0:
            return
        sizes = np.ones(1) if weight is None else abs(to_numpy(weight))
        target_sums = abs(label_weights(rows, weight, "float32")) + label_smoothing * sizes.mean()
        self.scale = loss_scale(
            upstream if rows.sample_weight is None else upstream * rows.sample_weight, target_sums,
            self.library.row_sizes(self.hidden).reshape(-1)[rows.positions],
            self.library.row_sizes(self.matrix),
            np.zeros(0) if self.bias is None else to_numpy(self.bias), self.operands.width,
            chunk_size, z_loss,
        )  # fmt: skip

    def _unscaled(self, product: Array) -> Array:
        if self.scale != 1:
            product = self.library.convert(product, "float32")
            product /= self.scale
        return product

    def forward(self, positions: NumPyArray, logits: Array) -> None:
        self.library.product(self._features(positions), self.matrix.T, logits)
        if self.bias is not None:
            logits += self.bias

    def backward(self, positions: NumPyArray, logits_grad: Array, is_first: bool) -> None:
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

    def gradients(self) -> Gradients:
        sums = (
            each if each is None else self._unscaled(each)
            for each in (self.weight_grad, self.bias_grad)
        )
        return tuple(
            spec and self.library.convert(grad, spec.dtype).reshape(spec.shape)
            for grad, spec in zip((self.hidden_grad, *sums), self.specs, strict=True)
        )


def run_chunks(
    library: NumPyLibrary, operands: Operands, rows: Rows, hidden: ArrayLike,
    linear_weight: ArrayLike, linear_bias: ArrayLike | None, chunk_size: int | None,
    upstream: NumPyArray | None, wrt: Collection[str], weight: ArrayLike | None, **formula: Any,
) -> tuple[NumPyArray, Gradients]:  # fmt: skip
    """The loss of each of `rows`, and the gradients of those that have an `upstream` gradient.

    They come first.
    """
    compute, count = operands.compute, len(rows.positions)
    layer = _Layer(library, operands, hidden, linear_weight, linear_bias, wrt)
    size = max(min(chunk_size or default_chunk_size(count, operands, layer.dtype), count), 1)
    weight = None if weight is None else library.convert(weight, compute)
    by_row = {"target": library.convert(rows.labels, "int64")}
    if rows.sample_weight is not None:
        by_row["sample_weight"] = library.convert(rows.sample_weight, compute)
    with_grad = 0 if upstream is None else len(upstream)
    if upstream is not None:
        options = float(formula["label_smoothing"]), float(formula["z_loss"])
        layer.choose_scale(rows.take(slice(with_grad)), upstream, size, weight, *options)
        out_grad = library.convert(upstream * layer.scale, compute)

    losses = library.zeros((count,), compute)
    buffer = library.zeros((size, operands.classes), layer.dtype)
    starts = [*range(0, with_grad, size), *range(with_grad, count, size), count]
    for start, end in itertools.pairwise(starts):
        positions, logits = rows.positions[start:end], buffer[: end - start]
        layer.forward(positions, logits)
        loss = functools.partial(
            cross_entropy, logits, **{name: values[start:end] for name, values in by_row.items()},
            **formula, weight=weight, ignore_index=None, reduction="none", validate=False,
        )  # fmt: skip
        if start < with_grad:
            loss(return_grad=True, out_grad=out_grad[start:end], out=(losses[start:end], logits))
            layer.backward(positions, logits, is_first=start == 0)
        else:
            loss(out=losses[start:end])
    return to_numpy(losses), layer.gradients()
