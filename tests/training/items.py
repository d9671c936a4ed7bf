"""A call of each training loss with items of any shape."""

from typing import NamedTuple

import numpy as np

from tools.accuracy.hard_rows import operands
from tools.pointwise.table import LOSSES


class Items(NamedTuple):
    name: str
    x: np.ndarray  # with the items on its first axes
    target: np.ndarray
    options: dict

    def run(self, ops, **options):
        """With the gradient laid out as `x`."""
        x, options = self.x, {"return_grad": True} | self.options | options
        if self.name != "ctc_loss":
            return getattr(ops, self.name)(*operands(self.name, x, self.target), **options)
        if "out" in options:
            options["out"] = None, options["out"][1].swapaxes(0, 1)
        loss, grad = ops.ctc_loss(x.swapaxes(0, 1), self.target, **options)
        return loss, grad.swapaxes(0, 1)


def _pointwise(loss):
    return lambda shape, dtype, classes=0: Items(loss.name, *loss.batch(shape, dtype), {})


def _over_rows(name, kind, **options):
    def make(shape, dtype, classes=3):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(*shape, classes)).astype(dtype)
        labels = rng.integers(0, classes, shape)
        target = labels if kind == "labels" else (rng.random(x.shape) / classes).astype(dtype)
        return Items(name, x, target, options)

    return make


def _sequences(shape, dtype, classes=3):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(*shape, 4, classes)).astype(dtype)
    return Items("ctc_loss", x, rng.integers(1, classes, (*shape, 2)), {})


def _lattices(shape, dtype):
    x = np.random.default_rng(0).normal(size=(*shape, 3, 2, 3)).astype(dtype)
    return Items("rnnt_loss", x, np.ones((*shape, 1), int), {})


def _planes(name, **options):
    def make(shape, dtype):
        x, noise = np.random.default_rng(0).random((2, *shape, 6, 7))
        return Items(
            name, x.astype(dtype), x + noise / 4, {"data_range": 1, "window_size": 3} | options
        )

    return make


POINTWISE = {loss.name: _pointwise(loss) for loss in LOSSES}
OVER_ROWS = {
    "labels": _over_rows("cross_entropy", "labels"),
    "smoothed": _over_rows("cross_entropy", "labels", label_smoothing=0.125),
    "capped": _over_rows("cross_entropy", "labels", softcap=2.0, z_loss=0.25),
    "probabilities": _over_rows("cross_entropy", "dense", return_hess=True),
    "nll_loss": _over_rows("nll_loss", "labels"),
    "softmax_focal_loss": _over_rows("softmax_focal_loss", "labels"),
    "kl_div_with_logits": _over_rows("kl_div_with_logits", "dense"),
    "js_div_with_logits": _over_rows("js_div_with_logits", "dense"),
    "softmax_entropy": _over_rows("softmax_entropy", "dense"),
    "dice_loss": _over_rows("dice_loss", "dense", axis=-1),
}
EVERY = POINTWISE | OVER_ROWS | {"ctc_loss": _sequences, "ssim_loss": _planes("ssim_loss")}
EVERY["rnnt_loss"] = _lattices
EVERY["ms_ssim_loss"] = _planes("ms_ssim_loss", scale_weights=(0.5, 0.5))
