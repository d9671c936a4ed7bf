"""The losses whose items are images: softmax Dice for segmentation, and SSIM for restoration."""

from collections.abc import Sequence
from typing import Any

from . import _lossops
from ._declarations import Arguments, differentiates, each_row, swapped
from ._types import Array, ArrayLike, Reduction

__all__ = ["ms_ssim_loss", "softmax_dice_loss", "ssim_loss"]

SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # Wang, Simoncelli and Bovik, 2003
_OF_TARGET = {"target": swapped("prediction", "target")}


def _each_class(shape: Sequence[Any], options: Arguments) -> Sequence[Any]:
    classes = shape[options["axis"]]
    return [classes] if options["batch"] else [shape[0], classes]


@differentiates("logits", items=_each_class)
def softmax_dice_loss(
    logits: ArrayLike, target: ArrayLike,
    *, smooth: float = 1.0, alpha: float = 0.5, beta: float = 0.5, batch: bool = False,
    weight: ArrayLike | None = None, ignore_index: int | None = -100, axis: int = -1,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """``1 - (2 * TP + smooth) / (2 * TP + 2 * alpha * FP + 2 * beta * FN + smooth)``, by class.

    The true positives, false positives and false negatives are those of ``softmax(logits)``, summed
    over a sample's positions. The defaults give the Dice loss, and others the Tversky loss. The
    unreduced loss is ``(N, C)``. A denominator of 0 gives 0, and a sample without any position is
    ignored. The other keywords are those of `cross_entropy`.

    Args:
        logits: The first axis is the batch. For ``(N, C, H, W)``, pass ``axis=1``.
        target: A class for each position, with or without the class axis of size 1.
        smooth: 0 or more, as are ``alpha`` and ``beta``.
        batch: True sums over the whole batch, so that the unreduced loss is ``(C,)``.
        weight: One for each class, which acts as a ``sample_weight`` does. A 0 leaves it out.
        ignore_index: Positions with this label stay out of the sums, and have a gradient of 0.
        validate: False makes a bad label's sample NaN and, on a GPU, does not wait for a check.

    Raises:
        ValueError: A shape or the axis does not fit, an option is negative, a label is neither a
            class nor ``ignore_index``, or the weights are refused as in `mse_loss`.
        TypeError: An array is not of real numbers.

    >>> softmax_dice_loss([[[0.0, 0.0], [0.0, 0.0]]], [[0, 0]], reduction="none").tolist()
    [[0.25, 0.5]]
    """
    return _lossops.softmax_dice_loss(
        logits, target, smooth, alpha, beta, batch, weight, ignore_index, axis, sample_weight,
        reduction, return_grad, out_grad, validate, out, device,
    )  # fmt: skip


@differentiates("prediction", others=_OF_TARGET, items=each_row)
def ssim_loss(
    prediction: ArrayLike, target: ArrayLike,
    *, data_range: float, window_size: int = 11, sigma: float = 1.5,
    axis: tuple[int, int] = (-2, -1), sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """1 less the structural similarity of each image plane, and its gradient on request.

    That is the mean over the Gaussian windows that lie wholly inside the plane, with population
    variances, ``K1 = 0.01`` and ``K2 = 0.03``. Equal planes give a loss and gradient of exactly 0,
    and an offset costs no digits. The other keywords are those of `cross_entropy`.

    Args:
        target: Has exactly the shape of ``prediction``, and the same units.
        data_range: The span of the possible values: 1 for images in [0, 1], and 255 for bytes.
        window_size: Odd, and at most a plane's height and width.
        sigma: The window's standard deviation, in pixels.
        axis: A plane's two axes, which the unreduced loss lacks. Channels last is ``(-3, -2)``.
        validate: False skips the check of a mean's weights. Any pixels are valid.

    Raises:
        ValueError: A shape or an axis does not fit, a plane is smaller than the window, an option
            is out of range, or the weights are refused as in `mse_loss`.
        TypeError: An array is not of real numbers.

    >>> import numpy as np
    >>> round(float(ssim_loss(np.full((11, 11), 0.25), np.full((11, 11), 0.5), data_range=1)), 4)
    0.1999
    """
    return _lossops.ssim_loss(
        prediction, target, data_range, window_size, sigma, axis, sample_weight, reduction,
        return_grad, out_grad, validate, out, device,
    )  # fmt: skip


@differentiates("prediction", others=_OF_TARGET, items=each_row)
def ms_ssim_loss(
    prediction: ArrayLike, target: ArrayLike,
    *, data_range: float, window_size: int = 11, sigma: float = 1.5,
    scale_weights: Sequence[float] | None = None, axis: tuple[int, int] = (-2, -1),
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    """1 less the multi-scale SSIM of each plane, ``prod(factors ** scale_weights)``.

    Each scale is the 2 x 2 means of the one before, without an odd edge. Its factor is the mean
    contrast-structure term, and at the last scale the mean SSIM. A factor of 0 or less gives a loss
    of 1 and a gradient of 0. The other arguments are those of `ssim_loss`.

    Args:
        scale_weights: A number of 0 or more for each scale, from the finest. A 0 leaves its
            scale out. None means ``(0.0448, 0.2856, 0.3001, 0.2363, 0.1333)``, for planes of
            176 x 176 or more.

    Raises:
        ValueError: The last scale is smaller than the window, or as in `ssim_loss`.
        TypeError: An array is not of real numbers.

    >>> import numpy as np
    >>> dark, light = np.full((176, 176), 0.25), np.full((176, 176), 0.5)
    >>> round(float(ms_ssim_loss(dark, light, data_range=1)), 4)
    0.0293
    """
    return _lossops.ms_ssim_loss(
        SCALE_WEIGHTS if scale_weights is None else scale_weights, prediction, target, data_range,
        window_size, sigma, axis, sample_weight, reduction, return_grad, out_grad, validate, out,
        device,
    )  # fmt: skip
