"""The cross-entropy of a linear layer's logits, which are never all held at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._declarations import differentiates, each_row
from .._interop import ArraySpec
from .._interop.products import library_of, to_numpy
from .._types import Array, ArrayLike, NumPyArray, Reduction
from .._warnings import warn
from .linear_checks import LAYER, check_operands, check_options, check_wrt
from .linear_chunks import Layer
from .linear_rows import (
    Rows,
    at_rows,
    check_mean_weights,
    find_rows,
    label_weights,
    mean_denominator,
    rescale_weights,
)
from .training import cross_entropy

__all__ = ["linear_cross_entropy"]


@differentiates(*LAYER, items=each_row, has_products=True)
def linear_cross_entropy(
    hidden: ArrayLike, linear_weight: ArrayLike, target: ArrayLike, *,
    linear_bias: ArrayLike | None = None, chunk_size: int | None = None,
    weight: ArrayLike | None = None, ignore_index: int | None = -100, label_smoothing: float = 0.0,
    softcap: float | None = None, z_loss: float = 0.0, sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    wrt: str | Sequence[str] | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """``cross_entropy(hidden @ linear_weight.T + linear_bias, target)``, a chunk of rows at a time.

    With ``return_grad=True`` it gives ``(loss, (hidden_grad, weight_grad, bias_grad))``, the last
    None without a bias. The gradients have the dtype, library and device of ``hidden``. Beside
    16-bit ``hidden``, the loss is float32, and so is the gradient of a wider weight or bias. The
    keywords that are not listed below are those of `cross_entropy`. An ignored row takes part in
    no product, so it costs no time and may hold NaN.

    The products are those of NumPy, PyTorch or CuPy, as ``hidden`` is, and have that library's
    accuracy, repeatability and threads. NumPy's are never 16-bit: it takes a float32 copy of
    ``linear_weight``. ``weight_grad`` and ``bias_grad`` are summed over chunks in at least float32.
    float16 products are scaled inside, so a mean needs no loss scale. On a GPU the call waits,
    whatever ``validate`` is.

    Args:
        hidden: Shape ``(..., H)``.
        linear_weight: Shape ``(C, H)``, as in PyTorch's ``Linear``.
        target: Class numbers, in the shape of ``hidden`` without its last axis or with size 1
            there. Probabilities are not taken.
        linear_bias: Shape ``(C,)``. ``-inf`` masks a class.
        chunk_size: The most rows of logits to hold. None takes half of the rows that are not
            ignored, or all of up to 256, but never more than 256 MB.
        wrt: The names of the arrays whose gradients to compute, such as ``"hidden"`` for a frozen
            layer. The other gradients are None, and cost no time or memory. None means all.

    Raises:
        ValueError: A shape does not fit, there are no classes, a label is neither a class nor
            ``ignore_index``, an option is outside its range, or a mean's weights are not as
            `cross_entropy` needs them.
        TypeError: An array is not of real numbers, or ``hidden`` is on a GPU and is neither
            PyTorch's nor CuPy's.

    >>> hidden, matrix = [[1.0], [float("nan")]], [[0.0], [0.0]]
    >>> loss, grads = linear_cross_entropy(hidden, matrix, [0, -100], return_grad=True)
    >>> round(float(loss), 4), grads[1].tolist()
    (0.6931, [[-0.5], [0.5]])
    """
    function = "linear_cross_entropy"
    operands = check_operands(function, hidden, linear_weight, target, linear_bias, chunk_size)
    wanted = check_wrt(wrt, operands)
    formula = {"label_smoothing": label_smoothing, "softcap": softcap, "z_loss": z_loss}
    specs = check_options(
        operands, cross_entropy, **formula, weight=weight, ignore_index=ignore_index,
        sample_weight=sample_weight, reduction=reduction, return_grad=return_grad,
        out_grad=out_grad, validate=validate,
    )  # fmt: skip
    if isinstance(hidden, ArraySpec):
        return (specs[0], operands.gradient_specs(wanted)) if return_grad else specs
    for name, value in (("out_grad", out_grad), ("wrt", wrt)):
        if value is not None and not return_grad:
            warn(function, f"{name} has no effect without return_grad=True")

    library = library_of(hidden, function, "hidden")
    with np.errstate(all="ignore"), library.on_device():
        rows = find_rows(operands, target, ignore_index, sample_weight, validate)
        denominator = 1.0
        if reduction == "mean":
            if validate and (weight is not None or sample_weight is not None):
                weights = {"weight": weight, "sample_weight": sample_weight}
                check_mean_weights(operands, target, ignore_index=ignore_index, **weights)
                rows, weight = rescale_weights(rows, weight, z_loss, operands.compute)
            denominator = mean_denominator(rows, weight, operands.compute)
        if denominator == 0:  # every result is then exactly 0
            rows = rows.take(slice(0))
        upstream = np.zeros(0)
        if return_grad and wanted:
            upstream = at_rows(1.0 if out_grad is None else out_grad, operands, rows.positions)
            # A row that is masked afterwards may hold NaN, so it stays out of the gradients.
            rows = rows.take(np.argsort(upstream == 0, kind="stable"))
            upstream = np.divide(upstream[upstream != 0], denominator, dtype=np.float64)
        layer = Layer(
            library, operands, hidden, linear_weight, linear_bias, wanted if return_grad else (),
            rows.positions,
        )  # fmt: skip
        losses = _run_chunks(layer, rows, upstream, weight, **formula)
        if reduction == "none":
            loss = layer.in_batch(losses)
        else:  # dividing first keeps a float64 mean from overflowing on the way
            total = np.sum(np.divide(to_numpy(losses), denominator, dtype=np.float64))
            loss = library.scalar(total, operands.compute)
        return (loss, layer.gradients()) if return_grad else loss


def _run_chunks(
    layer: Layer, rows: Rows, upstream: NumPyArray, weight: ArrayLike | None, **formula: Any
) -> Array:
    """The loss of each row. The first rows have an `upstream` gradient, and add to the layer's."""
    library, compute, with_grad = layer.library, layer.operands.compute, len(upstream)
    weight = None if weight is None else library.convert(weight, compute)
    by_row = {"target": library.convert(rows.labels, "int64")}
    if rows.sample_weight is not None:
        by_row["sample_weight"] = library.convert(rows.sample_weight, compute)

    def gradient_sums(log_sums: NumPyArray) -> Any:
        """A row's gradient is ``(sum(t) + 2 z logsumexp) p - t``, times its factors."""
        own = rows.take(slice(with_grad))
        factors = upstream if own.sample_weight is None else upstream * own.sample_weight
        spread = 1 if weight is None else abs(to_numpy(weight)).mean()
        sums = (
            abs(label_weights(own, weight, "float32")) + float(formula["label_smoothing"]) * spread
        )
        return 2 * abs(factors) * (sums + float(formula["z_loss"]) * log_sums)

    scale = layer.choose_scale(with_grad, gradient_sums)
    out_grad = library.convert(upstream * scale, compute)
    losses = library.zeros((len(rows.labels),), compute)

    def visit(logits: Array, chunk: slice) -> None:
        results = {"out": losses[chunk]}
        if chunk.start < with_grad:
            results = {
                "return_grad": True,
                "out_grad": out_grad[chunk],
                "out": (losses[chunk], logits),
            }
        cross_entropy(
            logits, **{name: values[chunk] for name, values in by_row.items()}, **formula,
            **results, weight=weight, ignore_index=None, reduction="none", validate=False,
        )  # fmt: skip

    layer.run(with_grad, visit)
    return losses
