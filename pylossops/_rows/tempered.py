"""The losses of a softmax at a temperature: its divergences from a teacher's, and its entropy."""

from .. import _lossops
from .._declarations import Arguments, differentiates, each_row, swapped
from .._types import Array, ArrayLike, Reduction

__all__ = ["js_div_with_logits", "kl_div_with_logits", "softmax_entropy"]

_swapped = swapped("logits", "teacher_logits")


def _kl_for_the_teacher(arguments: Arguments) -> Arguments:
    return _swapped(arguments) | {"reverse": not arguments.get("reverse", False)}


@differentiates("logits", others={"teacher_logits": _kl_for_the_teacher}, items=each_row)
def kl_div_with_logits(
    logits: ArrayLike, teacher_logits: ArrayLike,
    *, reverse: bool = False, temperature: float = 1.0, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """The distillation loss ``T**2 * sum(q * (log(q) - log(p)))``, and its gradient on request.

    ``p`` and ``q`` are the softmaxes of ``logits / T`` and ``teacher_logits / T``, where ``T`` is
    the temperature. The loss is never negative, and equal rows give a loss and gradient of exactly
    0. The gradient is for ``logits``. The other keywords are those of `cross_entropy`.

    Args:
        logits: The student's, with the classes on ``axis``. Log-probabilities are logits too.
        teacher_logits: Has exactly the shape of ``logits``. A class that it masks with ``-inf``
            adds nothing, and one that only the student masks makes the loss infinite.
        reverse: True exchanges ``p`` and ``q``, and so what a mask does. The student then seeks
            the teacher's modes, where otherwise it covers them all.
        temperature: Above 0.
        reduction: ``"mean"`` is over rows, as PyTorch's ``"batchmean"`` is for two axes.
        validate: False skips the check of a mean's weights. Any logits are valid.

    Raises:
        ValueError: A shape or the axis does not fit, there are no classes, ``temperature`` is out
            of range, or the weights are refused as in `mse_loss`.
        TypeError: An array is not of real numbers.

    >>> loss, grad = kl_div_with_logits([0.0, 1.0], [1.0, 0.0], return_grad=True)
    >>> round(float(loss), 4), grad.round(4).tolist()
    (0.4621, [-0.4621, 0.4621])
    """
    return _lossops.kl_div_with_logits(
        logits, teacher_logits, reverse, temperature, axis, sample_weight, reduction, return_grad,
        out_grad, validate, out, device,
    )  # fmt: skip


def _js_for_the_teacher(arguments: Arguments) -> Arguments:
    """``1 - beta`` would round a small share away, so the kernel exchanges the two shares."""
    return _swapped(arguments) | {"beta": {"of_student": arguments.get("beta", 0.5)}}


@differentiates("logits", others={"teacher_logits": _js_for_the_teacher}, items=each_row)
def js_div_with_logits(
    logits: ArrayLike, teacher_logits: ArrayLike,
    *, beta: float = 0.5, temperature: float = 1.0, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """The Jensen-Shannon divergence ``T**2 * (beta * KL(q, m) + (1 - beta) * KL(p, m))``.

    ``p``, ``q``, ``T`` and the other arguments are as in `kl_div_with_logits`, and ``m`` is the
    mixture ``beta * q + (1 - beta) * p``. The loss is finite whatever either side masks with
    ``-inf``. It is never negative, and equal rows give a loss and gradient of exactly 0.

    Args:
        beta: The teacher's share of the mixture, at least 1e-30 and below 1.

    Raises:
        ValueError: ``beta`` is out of range, or as in `kl_div_with_logits`.
        TypeError: An array is not of real numbers.

    >>> inf = float("inf")
    >>> round(float(js_div_with_logits([0.0, -inf], [-inf, 0.0])), 4)
    0.6931
    """
    share = beta.get("of_student", beta) if isinstance(beta, dict) else beta
    return _lossops.js_div_with_logits(
        logits, teacher_logits, share, share is not beta, temperature, axis, sample_weight,
        reduction, return_grad, out_grad, validate, out, device,
    )  # fmt: skip


@differentiates("logits", items=each_row)
def softmax_entropy(
    logits: ArrayLike, *, temperature: float = 1.0, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """The entropy ``-sum(p * log(p))`` of ``p = softmax(logits / temperature)``, in nats.

    A class at ``-inf`` adds nothing. The entropy is never negative, and a confident row keeps the
    digits of its small one. The other keywords are those of `cross_entropy`.

    Args:
        logits: One axis or more, with the classes on ``axis``.
        temperature: Above 0.
        validate: False skips the check of a mean's weights. Any logits are valid.

    Raises:
        ValueError: A shape or the axis does not fit, there are no classes, ``temperature`` is out
            of range, or the weights are refused as in `mse_loss`.
        TypeError: An array is not of real numbers.

    >>> entropy, grad = softmax_entropy([0.0, 1.0, -float("inf")], return_grad=True)
    >>> round(float(entropy), 4), grad.round(4).tolist()
    (0.5822, [0.1966, -0.1966, 0.0])
    """
    return _lossops.softmax_entropy(
        logits, temperature, axis, sample_weight, reduction, return_grad, out_grad, validate, out,
        device,
    )  # fmt: skip
