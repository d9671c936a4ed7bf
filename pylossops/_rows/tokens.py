"""Each token's log-probability and entropy, as reinforcement learning takes them."""

from .. import _lossops
from .._declarations import differentiates, each_row
from .._types import Array, ArrayLike

__all__ = ["token_log_probs", "token_log_probs_grad"]

UPSTREAMS = ("log_prob_grad", "entropy_grad")


def token_log_probs_grad(
    logits: ArrayLike, target: ArrayLike, log_prob_grad: ArrayLike | None,
    entropy_grad: ArrayLike | None = None, *, temperature: float = 1.0,
    softcap: float | None = None, ignore_index: int | None = -100, axis: int = -1,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """The gradient of ``sum(log_prob_grad * log_prob + entropy_grad * entropy)``, for ``logits``.

    The other arguments and the errors are those of `token_log_probs`. A row that is ignored, or
    whose two upstream gradients are 0, has a gradient of exactly 0 even if it holds NaN.
    ``out=logits`` writes the gradient over the logits.

    Args:
        log_prob_grad, entropy_grad: Each broadcasts to the rows. None means 0.

    >>> token_log_probs_grad([[0.0, 0.0]], [1], [2.0]).tolist()
    [[-1.0, 1.0]]
    """
    return _lossops.token_log_probs_grad(
        logits, target, log_prob_grad, entropy_grad, temperature, softcap, ignore_index, axis,
        validate, out, device,
    )  # fmt: skip


@differentiates("logits", items=each_row, outputs=UPSTREAMS, gradient=token_log_probs_grad)
def token_log_probs(
    logits: ArrayLike, target: ArrayLike, *, temperature: float = 1.0,
    softcap: float | None = None, ignore_index: int | None = -100, axis: int = -1,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> tuple[Array, Array]:  # fmt: skip
    """``(log(p[target]), -sum(p * log(p)))`` for each row, with ``p = softmax(logits / T)``.

    Both come from one reading of the logits, and are float32 for 16-bit logits. An ignored row
    gives ``(0, 0)``. A class at ``-inf`` adds nothing to the entropy, and a confident row keeps the
    digits of both small results. `token_log_probs_grad` gives the gradient.

    Args:
        logits: One axis or more, with the classes on ``axis``.
        target: A class label for each row.
        temperature: ``T``, above 0.
        softcap: With ``c``, the logits first become ``c * tanh(logits / c)``.
        ignore_index: The label of a row to ignore, or None.
        validate: False skips the check of the labels. A bad one then makes its row NaN.

    Raises:
        ValueError: A shape or the axis does not fit, there are no classes, a label is neither a
            class nor ``ignore_index``, or an option is out of range.
        TypeError: An array is not of real numbers.

    >>> log_prob, entropy = token_log_probs([[0.0, 1.0, 2.0]] * 2, [0, -100], temperature=0.5)
    >>> log_prob.round(4).tolist(), entropy.round(4).tolist()
    ([-4.1429, 0.0], [0.4411, 0.0])
    """
    results: tuple[Array, Array] = _lossops.token_log_probs(
        logits, target, temperature, softcap, ignore_index, axis, validate, out, device
    )
    return results
