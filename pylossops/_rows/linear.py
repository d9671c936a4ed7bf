"""The cross-entropy of a linear layer's logits, which are never all held at once."""

from collections.abc import Sequence

import numpy as np

from .._declarations import differentiates, each_row
from .._interop import ArraySpec
from .._interop.products import library_of
from .._types import Array, ArrayLike, Reduction
from .._warnings import warn
from .linear_checks import (
    FUNCTION,
    LAYER,
    check_chunk_size,
    check_operands,
    check_options,
    check_wrt,
)
from .linear_chunks import run_chunks
from .linear_rows import at_rows, check_mean_weights, find_rows, mean_denominator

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
    operands = check_operands(hidden, linear_weight, target, linear_bias)
    chunk_size, wanted = check_chunk_size(chunk_size), check_wrt(wrt, operands)
    formula = {"label_smoothing": label_smoothing, "softcap": softcap, "z_loss": z_loss}
    loss = check_options(
        operands, **formula, weight=weight, ignore_index=ignore_index, sample_weight=sample_weight,
        reduction=reduction, return_grad=return_grad, out_grad=out_grad, validate=validate,
    )  # fmt: skip
    if isinstance(hidden, ArraySpec):
        return (loss, operands.gradient_specs(wanted)) if return_grad else loss
    for name, value in (("out_grad", out_grad), ("wrt", wrt)):
        if value is not None and not return_grad:
            warn(FUNCTION, f"{name} has no effect without return_grad=True")

    library = library_of(hidden, FUNCTION, "hidden")
    with np.errstate(all="ignore"), library.on_device():
        rows = find_rows(operands, target, ignore_index, sample_weight, validate)
        denominator = 1.0
        if reduction == "mean":
            if validate and (weight is not None or sample_weight is not None):
                weights = {"weight": weight, "sample_weight": sample_weight}
                check_mean_weights(operands, target, ignore_index=ignore_index, **weights)
            denominator = mean_denominator(rows, weight, operands.compute)
        if denominator == 0:  # every result is then exactly 0
            rows = rows.take(slice(0))
        upstream = None
        if return_grad and wanted:
            upstream = at_rows(1.0 if out_grad is None else out_grad, operands, rows.positions)
            # A row that is masked afterwards may hold NaN, so it stays out of the gradients.
            rows = rows.take(np.argsort(upstream == 0, kind="stable"))
            upstream = np.divide(upstream[upstream != 0], denominator, dtype=np.float64)
        losses, grads = run_chunks(
            library, operands, rows, hidden, linear_weight, linear_bias, chunk_size, upstream,
            wanted if return_grad else (), weight, **formula,
        )  # fmt: skip
        if reduction == "none":
            unreduced = np.zeros(operands.batch, operands.compute)
            unreduced.put(rows.positions, losses)
            loss = library.convert(unreduced, operands.compute)
        else:  # dividing first keeps a float64 mean from overflowing on the way
            total = np.sum(np.divide(losses, denominator, dtype=np.float64))
            loss = library.scalar(total, operands.compute)
    return (loss, grads) if return_grad else loss
