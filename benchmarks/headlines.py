"""The rows of the manual's table and the README's chart. They are shown whether we win or lose."""

import statistics
import sys
from dataclasses import dataclass

from .results import Result

_FUSED = "mean loss and gradient"
_AUTOGRAD = "Autograd softmax loss and backward"
_POOLED = "32 x 64 x 112 x 112, 3x3/2, padding 1"
_ACTIVATIONS = {"dtype": "float32", "elements": 2**20}
# A title, a size, and the row's name in the benchmark, in which {} is that size. A geometric mean
# has instead the labels of its rows.
CHOSEN: list[tuple[str, str, str | dict[str, object]]] = [
    ("Sigmoid loss", "2^20", f"Sigmoid {_FUSED}, {{}}"),
    ("Huber loss", "2^20", f"`huber_loss`, {_FUSED}, {{}}"),
    ("Cross-entropy", "64 x 10", f"Softmax {_FUSED}, {{}}"),
    ("Cross-entropy", "4096 x 1000", f"Softmax {_FUSED}, {{}}"),
    ("Cross-entropy", "512 x 50257", f"Softmax {_FUSED}, {{}}"),
    ("The same in PyTorch", "512 x 50257", f"{_AUTOGRAD}, {{}}"),
    ("The same in PyTorch", "64 x 10", f"{_AUTOGRAD}, {{}}"),
    ("Softmax alone", "4096 x 1000", "Softmax alone, {}"),
    ("Frozen linear loss", "1024 x 768 x 50257", "Autograd linear loss, frozen head, {}"),
    ("Log-probability, entropy", "128 x 32000", "`token_log_probs` and its gradient, {}"),
    ("KL divergence", "256 x 32000", f"`kl_div_with_logits`, {_FUSED}, {{}}"),
    ("JS divergence", "128 x 32000", f"`js_div_with_logits`, {_FUSED}, {{}}"),
    ("Softmax Dice", "4 x 19 x 256 x 256", f"`softmax_dice_loss`, {_FUSED}, {{}}"),
    ("SSIM", "8 x 3 x 256 x 256", f"`ssim_loss`, {_FUSED}, {{}}"),
    ("CTC", "500 x 32 x 32", f"`ctc_loss`, {_FUSED}, T=500, N=32, C=32, S=100"),
    ("RNN-T", "8 x 150 x 41 x 29", f"`rnnt_loss`, {_FUSED}, {{}}"),
    ("CRF", "32 x 128 x 9", f"`crf_loss`, {_FUSED}s, {{}}"),
    ("Activations", "2^20", _ACTIVATIONS | {"gradient": False}),
    ("Activation gradients", "2^20", _ACTIVATIONS | {"gradient": True}),
    ("Max pooling, 3x3/2", "32 x 64 x 112 x 112", f"Max pooling, {_POOLED}"),
    ("Its gradient", "32 x 64 x 112 x 112", f"Max pooling gradient, {_POOLED}"),
]


@dataclass(frozen=True)
class Headline:
    title: str
    size: str
    ratio: float
    result: Result | None  # None for a geometric mean

    @property
    def peer(self) -> str:
        return str(self.result.fastest_peer) if self.result else "the best for each"

    @property
    def ratio_text(self) -> str:
        return f"{self.ratio:.1f}x" if self.ratio >= 1.1 else f"{self.ratio:.2f}x"


def headlines_of(results: list[Result]) -> list[Headline]:
    """Warns of each that has no row with a peer, and leaves it out."""
    found = []
    for title, size, wanted in CHOSEN:
        if isinstance(wanted, str):
            rows = [row for row in results if row.name == wanted.format(size)]
        else:
            rows = [row for row in results if wanted.items() <= row.labels.items()]
        ratios = [row.ratio for row in rows if row.ratio]
        if not ratios:
            print(f"Left out, as no peer was timed: {title}, {size}", file=sys.stderr)
        elif isinstance(wanted, str):
            found.append(Headline(title, size, ratios[0], rows[0]))
        else:
            size = f"{size}, geomean of {len(ratios)}"
            found.append(Headline(title, size, statistics.geometric_mean(ratios), None))
    return found
