"""The rows for fine-tuning a language model: against peers, and against our own nearest loss."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import pylossops

from .harness import Case, Contest, Work, numpy_dtype
from .softmax_loss import FUSED, Shape, batch


class Batch(NamedTuple):
    x: Any
    labels: Any
    teacher: Any
    upstreams: Any  # of the log-probabilities and the entropies


def language_batch(shape: Shape, dtype: str) -> Batch:
    (x, labels), rng = batch(shape, numpy_dtype(dtype)), np.random.default_rng(1)
    teacher = (x + rng.standard_normal(shape, np.float32)).astype(x.dtype)
    return Batch(x, labels, teacher, rng.standard_normal((2, shape[0]), np.float32))


def outputs(b: Batch) -> Any:
    return pylossops.token_log_probs(b.x, b.labels)


def gradient(b: Batch) -> Any:
    return pylossops.token_log_probs_grad(b.x, b.labels, *b.upstreams)


def outputs_and_gradient(b: Batch) -> Any:
    return np.sum(b.upstreams * outputs(b)), gradient(b)


def divergence(name: str, b: Batch, **options: Any) -> Any:
    return getattr(pylossops, name)(b.x, b.teacher, return_grad=True, **options)


def unreduced(b: Batch) -> Any:
    return pylossops.cross_entropy(b.x, b.labels, reduction="none")


def with_gradient(b: Batch) -> Any:
    return pylossops.cross_entropy(b.x, b.labels, return_grad=True)


forward_kl = partial(divergence, "kl_div_with_logits")
reverse_kl = partial(divergence, "kl_div_with_logits", reverse=True)
js = partial(divergence, "js_div_with_logits")
OnBatch = Callable[[Batch], Any]


def against_peers(ours: OnBatch, formula: str, shape: Shape, dtype: str) -> Contest:
    b = language_batch(shape, dtype)

    def peers() -> dict[str, Work]:
        from .peers.language import PEERS

        return PEERS[formula](
            b.x, *((b.labels, b.upstreams) if formula == "tokens" else [b.teacher])
        )

    return Contest(partial(ours, b), peers, tolerance=2e-3 if dtype == "float32" else 2e-2)


def against_our_own(
    ours: OnBatch, name: str, nearest: OnBatch, shape: Shape, dtype: str
) -> Contest:
    b = language_batch(shape, dtype)
    yardstick: dict[str, Work] = {f"pylossops {name}": partial(nearest, b)}
    return Contest(partial(ours, b), yardstick.copy, tolerance=None)


# The work, the least ratio that we aim for, our call, and the peers' formula.
AGAINST_PEERS: list[tuple[str, float, OnBatch, str]] = [
    ("`token_log_probs` and its gradient", 5, outputs_and_gradient, "tokens"),
    (f"Reverse KL, {FUSED}", 4, reverse_kl, "reverse kl"),
    (f"`js_div_with_logits`, {FUSED}", 5, js, "js"),
]
# The work, the most times the yardstick's time that we aim for, our call, and the yardstick.
AGAINST_OUR_OWN: list[tuple[str, float, OnBatch, str, OnBatch]] = [
    ("`token_log_probs`", 1.4, outputs, "unreduced `cross_entropy`", unreduced),
    ("`token_log_probs_grad`", 1.6, gradient, "`cross_entropy` and gradient", with_gradient),
    ("Reverse KL", 1.25, reverse_kl, "forward KL", forward_kl),
    ("`js_div_with_logits`", 3, js, "forward KL", forward_kl),
]


def _cases(shape: Shape, dtype: str) -> Iterator[Case]:
    size = " x ".join(map(str, shape)) + ("" if dtype == "float32" else f", {dtype}")
    for work, target, ours, formula in AGAINST_PEERS:
        yield Case(f"{work}, {size}", target, partial(against_peers, ours, formula, shape, dtype))
    for work, most_times, ours, name, nearest in AGAINST_OUR_OWN:
        prepare = partial(against_our_own, ours, name, nearest, shape, dtype)
        yield Case(f"{work} beside our nearest, {size}", round(1 / most_times, 3), prepare)


BATCHES = [
    list(_cases(shape, dtype))
    for shape in ((128, 32000), (32, 151936))
    for dtype in ("float32", "bfloat16")
]
