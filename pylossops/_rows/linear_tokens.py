"""The log-probabilities and entropies of a linear layer's logits, never all held at once."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._declarations import differentiates, each_row
from .._interop import ArraySpec
from .._interop.products import library_of
from .._types import Array, ArrayLike
from .linear_checks import LAYER, check_operands, check_options, check_wrt
from .linear_chunks import Layer
from .linear_rows import at_rows, find_rows
from .tokens import UPSTREAMS, token_log_probs, token_log_probs_grad

__all__ = ["linear_token_log_probs", "linear_token_log_probs_grad"]

_OF_CHUNKS: dict[str, Any] = {"ignore_index": None, "validate": False}  # `find_rows` has done both


def linear_token_log_probs_grad(
    hidden: ArrayLike, linear_weight: ArrayLike, target: ArrayLike,
    log_prob_grad: ArrayLike | None, entropy_grad: ArrayLike | None = None, *,
    wrt: str | Sequence[str] | None = None, linear_bias: ArrayLike | None = None,
    chunk_size: int | None = None, temperature: float = 1.0, softcap: float | None = None,
    ignore_index: int | None = -100, validate: bool = True,
) -> tuple[Array, Array, Array | None]:  # fmt: skip
    """``(hidden_grad, weight_grad, bias_grad)`` for `linear_token_log_probs`.

    The upstream gradients are those of `token_log_probs_grad`, and ``wrt`` and the results are as
    in `linear_cross_entropy`. A row that is ignored, or whose two upstream gradients are 0, takes
    part in no product.

    >>> linear_token_log_probs_grad([[1.0]], [[0.0], [0.0]], [1], 2.0)[1].tolist()
    [[-1.0], [1.0]]
    """
    function = "linear_token_log_probs_grad"
    operands = check_operands(function, hidden, linear_weight, target, linear_bias, chunk_size)
    wanted = check_wrt(wrt, operands)
    formula: dict[str, Any] = {"temperature": temperature, "softcap": softcap}
    check_options(
        operands, token_log_probs_grad, log_prob_grad=log_prob_grad, entropy_grad=entropy_grad,
        **formula, ignore_index=ignore_index, validate=validate,
    )  # fmt: skip
    if isinstance(hidden, ArraySpec):
        return operands.gradient_specs(wanted)

    library = library_of(hidden, function, "hidden")
    with np.errstate(all="ignore"), library.on_device():
        rows = find_rows(operands, target, ignore_index, None, validate)
        given = (0.0 if each is None else each for each in (log_prob_grad, entropy_grad))
        upstreams = np.array([at_rows(each, operands, rows.positions) for each in given], "float64")
        used = np.flatnonzero((upstreams != 0).any(0) & bool(wanted))
        rows, upstreams = rows.take(used), upstreams[:, used]
        layer = Layer(library, operands, hidden, linear_weight, linear_bias, wanted, rows.positions)
        # The magnitudes of the two slopes add up to at most 2 / T, and 2 log(C) / T.
        sums = np.array([2, 2 * math.log(operands.classes)]) @ abs(upstreams) / float(temperature)
        scale = layer.choose_scale(len(used), lambda log_sums: sums)
        log_prob_grads, entropy_grads = library.convert(upstreams * scale, operands.compute)
        labels = library.convert(rows.labels, "int64")

        def visit(logits: Array, chunk: slice) -> None:
            token_log_probs_grad(
                logits, labels[chunk], log_prob_grads[chunk], entropy_grads[chunk], **formula,
                **_OF_CHUNKS, out=logits,
            )  # fmt: skip

        layer.run(len(used), visit)
        return layer.gradients()


@differentiates(
    *LAYER, items=each_row, outputs=UPSTREAMS, gradient=linear_token_log_probs_grad,
    has_products=True,
)  # fmt: skip
def linear_token_log_probs(
    hidden: ArrayLike, linear_weight: ArrayLike, target: ArrayLike, *,
    linear_bias: ArrayLike | None = None, chunk_size: int | None = None, temperature: float = 1.0,
    softcap: float | None = None, ignore_index: int | None = -100, validate: bool = True,
) -> tuple[Array, Array]:  # fmt: skip
    """``token_log_probs(hidden @ linear_weight.T + linear_bias, target)``, a chunk at a time.

    The arrays, ``chunk_size``, the products and the errors are as in `linear_cross_entropy`, and
    the other options as in `token_log_probs`. `linear_token_log_probs_grad` gives the gradients.

    >>> log_prob, entropy = linear_token_log_probs([[1.0], [1.0]], [[0.0], [0.0]], [1, -100])
    >>> log_prob.round(4).tolist(), entropy.round(4).tolist()
    ([-0.6931, 0.0], [0.6931, 0.0])
    """
    function = "linear_token_log_probs"
    operands = check_operands(function, hidden, linear_weight, target, linear_bias, chunk_size)
    formula: dict[str, Any] = {"temperature": temperature, "softcap": softcap}
    specs: tuple[Array, Array] = check_options(
        operands, token_log_probs, **formula, ignore_index=ignore_index, validate=validate
    )
    if isinstance(hidden, ArraySpec):
        return specs

    library = library_of(hidden, function, "hidden")
    with np.errstate(all="ignore"), library.on_device():
        rows = find_rows(operands, target, ignore_index, None, validate)
        layer = Layer(library, operands, hidden, linear_weight, linear_bias, (), rows.positions)
        labels = library.convert(rows.labels, "int64")
        log_prob, entropy = library.zeros((2, len(rows.labels)), operands.compute)

        def visit(logits: Array, chunk: slice) -> None:
            out = log_prob[chunk], entropy[chunk]
            token_log_probs(logits, labels[chunk], **formula, **_OF_CHUNKS, out=out)

        layer.run(0, visit)
        return layer.in_batch(log_prob), layer.in_batch(entropy)
