"""The image losses in MONAI and pytorch-msssim, and their formulas for the compilers."""

from functools import partial
from typing import Any

import jax
import monai.losses
import numpy as np
import pytorch_msssim
import torch

from pylossops._images import SCALE_WEIGHTS

from ..harness import Work
from .libraries import by_autograd, jax_peer, torch_peers


def dice_peers(x: Any, labels: Any) -> dict[str, Work]:
    dice = monai.losses.DiceLoss(to_onehot_y=True, softmax=True, smooth_nr=1, smooth_dr=1)
    return {"MONAI": by_autograd(dice, True, x, labels[:, None])}


def eager_ssim_peers(x: Any, y: Any, is_multi_scale: bool) -> dict[str, Work]:
    """pytorch-msssim pads an odd edge, so it is given our formula's pooling if there is one."""
    if is_multi_scale and any(size % 16 for size in x.shape[-2:]):
        return {"PyTorch": by_autograd(partial(_loss, _Torch, True), True, x, y)}
    similarity = pytorch_msssim.ms_ssim if is_multi_scale else pytorch_msssim.ssim
    peers = {
        "PyTorch": by_autograd(partial(_loss, _Torch, is_multi_scale), True, x, y),
        "pytorch-msssim": by_autograd(lambda *xy: 1 - similarity(*xy, data_range=1), True, x, y),
    }
    if not is_multi_scale:
        peers["MONAI"] = by_autograd(monai.losses.SSIMLoss(2), True, x, y)
    return peers


_BELL = np.exp(-0.5 * (np.arange(-5, 6) / 1.5) ** 2)
_TAPS = (_BELL / _BELL.sum()).astype("float32")
_TORCH_TAPS = torch.from_numpy(_TAPS)


class _Torch:
    @staticmethod
    def blur(x: Any) -> Any:
        for shape in ((1, -1), (-1, 1)):
            taps = _TORCH_TAPS.view(shape).repeat(x.shape[1], 1, 1, 1)
            x = torch.nn.functional.conv2d(x, taps, groups=x.shape[1])
        return x

    @staticmethod
    def halve(x: Any) -> Any:
        return torch.nn.functional.avg_pool2d(x, 2)


class _Jax:
    @staticmethod
    def blur(x: Any) -> Any:
        for shape in ((1, -1), (-1, 1)):
            taps = np.tile(_TAPS.reshape(shape), (x.shape[1], 1, 1, 1))
            x = jax.lax.conv_general_dilated(
                x, taps, (1, 1), "VALID", feature_group_count=len(taps)
            )
        return x

    @staticmethod
    def halve(x: Any) -> Any:
        return jax.lax.reduce_window(x, 0.0, jax.lax.add, (1, 1, 2, 2), (1, 1, 2, 2), "VALID") / 4


def _loss(ops: Any, is_multi_scale: bool, x: Any, y: Any) -> Any:
    """With four filters and not the usual five, as only the sum of the two variances is needed."""
    weights, similarity = SCALE_WEIGHTS if is_multi_scale else (1,), 1
    for left, weight in zip(range(len(weights), 0, -1), weights, strict=True):
        mean_x, mean_y = ops.blur(x), ops.blur(y)
        product, squares = 2 * mean_x * mean_y, mean_x**2 + mean_y**2
        term = (2 * ops.blur(x * y) - product + 9e-4) / (ops.blur(x * x + y * y) - squares + 9e-4)
        if left > 1:
            x, y = ops.halve(x), ops.halve(y)
        else:
            term = term * (product + 1e-4) / (squares + 1e-4)
        similarity = similarity * term.mean((-2, -1)) ** weight
    return (1 - similarity).mean()  # type: ignore[attr-defined]


def compiled_ssim_peers(x: Any, y: Any, is_multi_scale: bool) -> dict[str, Work]:
    return {
        **torch_peers(lambda *xy: _loss(_Torch, is_multi_scale, *xy), True, x, y),
        **jax_peer(partial(_loss, _Jax, is_multi_scale), True, x, y),
    }
