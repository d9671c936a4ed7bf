"""The ops over rows in long double, with the classes last. They share no code with the package."""

from typing import Any

import numpy as np

WIDE = np.longdouble
HAS_LONG_DOUBLE = np.finfo(WIDE).eps < np.finfo(np.float64).eps
# Each row's loss and share of a mean's denominator, with the class axis kept, and its derivatives.
Parts = tuple[Any, Any, list[Any]]


def _total(terms: Any) -> Any:
    return np.ascontiguousarray(terms).sum(-1, keepdims=True)  # only then is the sum pairwise


def _one_hot(labels: Any, x: Any) -> Any:
    return labels[:, None] == np.arange(x.shape[-1])


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def log_softmax(x: Any) -> Any:
    """With the largest term apart, so that a confident row needs no more digits."""
    below = x - x.max(-1, keepdims=True)
    return below - np.log1p(_total(np.exp(below) * ~_one_hot(x.argmax(-1), x)))


def softmax(x: Any) -> Any:
    return np.exp(log_softmax(x))


def softmax_grad(y: Any, g: Any) -> Any:
    return y * (g - _total(g * y))


def log_softmax_grad(y: Any, g: Any) -> Any:
    return g - np.exp(y) * _total(g)


def _cross_entropy(
    x: Any, target: Any, weight: Any = 1, label_smoothing: float = 0, softcap: float = 0,
    z_loss: float = 0, return_hess: bool = False,
) -> Parts:  # fmt: skip
    q = target if target.ndim == 2 else _one_hot(target, x).astype(WIDE)
    counts, kept = (1, 1) if target.ndim == 2 else (_total(q * weight), _total(q))
    q = kept * weight * ((1 - WIDE(label_smoothing)) * q + WIDE(label_smoothing) / x.shape[-1])
    slope = 1 / np.cosh(x / softcap) ** 2 if softcap else 1
    x = softcap * np.tanh(x / softcap) if softcap else x
    log_p = log_softmax(x)
    p, rest, whole = np.exp(log_p), -np.expm1(log_p), _total(q)
    log_sum = kept * (x.max(-1, keepdims=True) - log_p.max(-1, keepdims=True))
    loss = z_loss * log_sum**2 - _total(q * log_p)
    grad = slope * ((whole - q) * p - q * rest + 2 * z_loss * log_sum * p)
    return loss, counts, [grad, whole * p * rest] if return_hess else [grad]


def _nll_loss(x: Any, target: Any, weight: Any = 1) -> Parts:
    q = _one_hot(target, x).astype(WIDE) * weight
    return -_total(q * x), _total(q), [-q]


def _softmax_focal_loss(x: Any, target: Any, gamma: float = 2) -> Parts:
    losses, counts, (grad,) = _cross_entropy(x, target)
    rest = np.maximum(-np.expm1(-losses), np.finfo(WIDE).tiny)
    focus = rest ** WIDE(gamma)
    return focus * losses, counts, [grad * focus * (1 + gamma * np.exp(-losses) * losses / rest)]


def _softened(x: Any, temperature: float) -> Any:
    return log_softmax((x - x.max(-1, keepdims=True)) / temperature)


def _kl_div_with_logits(
    x: Any, teacher: Any, reverse: bool = False, temperature: float = 1
) -> Parts:
    log_p, log_q = _softened(x, temperature), _softened(teacher, temperature)
    p, q = np.exp(log_p), np.exp(log_q)
    if reverse:
        kl = _total(p * (log_p - log_q))
        return WIDE(temperature) ** 2 * kl, 1, [temperature * p * (log_p - log_q - kl)]
    return WIDE(temperature) ** 2 * _total(q * (log_q - log_p)), 1, [temperature * (p - q)]


def _js_div_with_logits(x: Any, teacher: Any, beta: float = 0.5, temperature: float = 1) -> Parts:
    log_p, log_q = _softened(x, temperature), _softened(teacher, temperature)
    p, q, rest = np.exp(log_p), np.exp(log_q), 1 - WIDE(beta)

    def log_over_mixture(log_ratio: Any, share: Any, others_share: Any) -> Any:
        near = np.log1p(others_share * np.expm1(np.clip(log_ratio, -1, 1)))
        far = np.logaddexp(np.log(share), np.log(others_share) + log_ratio)
        return -np.where(abs(log_ratio) < 1, near, far)

    of_p = log_over_mixture(log_q - log_p, rest, WIDE(beta))
    of_q = log_over_mixture(log_p - log_q, WIDE(beta), rest)
    loss = WIDE(temperature) ** 2 * _total(beta * q * of_q + rest * p * of_p)
    return loss, 1, [temperature * rest * p * (of_p - _total(p * of_p))]


def token_log_probs(x: Any, labels: Any, temperature: float) -> list[Any]:
    """Each row's log-probability and entropy, and their two gradients."""
    log_p, at_label = _softened(x, temperature), _one_hot(labels, x)
    entropy, _, (of_entropy,) = _softmax_entropy(x, None, temperature)
    of_log_prob = -np.where(at_label, np.expm1(log_p), np.exp(log_p)) / temperature
    return [log_p[at_label], entropy[:, 0], of_log_prob, of_entropy]


def _softmax_entropy(x: Any, target: Any, temperature: float = 1) -> Parts:
    gaps = (x - x.max(-1, keepdims=True)) / temperature
    log_p = log_softmax(gaps)
    p = np.exp(log_p)
    return -_total(p * log_p), 1, [p * (_total(p * gaps) - gaps) / temperature]


def _dice_loss(x: Any, t: Any, smooth: float = 1) -> Parts:
    p, rest = _sigmoid(x), _sigmoid(-x)
    size = _total(p + t) + smooth
    grad = ((2 * _total(p * t) + smooth) / size - 2 * t) * p * rest / size
    return _total(p * (1 - t) + rest * t) / size, 1, [grad]


_LOSSES: dict[str, Any] = {
    "cross_entropy": _cross_entropy,
    "nll_loss": _nll_loss,
    "softmax_focal_loss": _softmax_focal_loss,
    "kl_div_with_logits": _kl_div_with_logits,
    "js_div_with_logits": _js_div_with_logits,
    "softmax_entropy": _softmax_entropy,
    "dice_loss": _dice_loss,
}


def loss(
    op: str, x: Any, target: Any, reduction: str, sample_weight: Any = 1, **options: Any
) -> list[Any]:
    """The loss and its derivatives. A label that is no class is ignored."""
    losses, counts, derivatives = _LOSSES[op](x.astype(WIDE), target.astype(WIDE), **options)
    share = np.broadcast_to(sample_weight, len(x)).astype(WIDE)[:, None]
    if reduction == "mean":
        share = share / (share * counts).sum()
    losses = (share * losses)[:, 0]
    return [losses if reduction == "none" else losses.sum(), *(share * d for d in derivatives)]
