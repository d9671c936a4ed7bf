"""SSIM and MS-SSIM. The arrays here have a plane on their last two axes."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._images import SCALE_WEIGHTS
from .._types import Array, ArrayLike, Reduction
from ._bounds import TRAINING_RESULTS, ULPS, Bound, Call, Exemption, bound_of, finite
from ._common import (
    Float64,
    as_float64,
    reference_op,
    require,
    sample_weights,
    with_shape,
    write_out,
)
from ._items import item_bounds, reduced_items, scaled_by, times_factor

__all__ = ["ms_ssim_loss", "ssim_loss"]

_PLANE = (-2, -1)


class _Pair(NamedTuple):
    """Two planes, less a pixel of each so that an offset costs no digits, and their difference."""

    x: Any
    y: Any
    d: Any
    x_offset: Float64
    y_offset: Float64

    def halved(self) -> "_Pair":
        height, width = (n // 2 * 2 for n in self.x.shape[-2:])
        x, y, d = (
            sum(each[..., i:height:2, j:width:2] for i in (0, 1) for j in (0, 1)) / 4
            for each in self[:3]
        )
        return _Pair(x, y, d, self.x_offset, self.y_offset)


class _Scale:
    """The windows of a pair, with `u` and `v` for 1 less the luminance and the other term."""

    def __init__(self, pair: _Pair, taps: Float64, data_range: float, has_luminance: bool) -> None:
        self.pair, self.taps = pair, taps
        self.rows, self.columns = (n - len(taps) + 1 for n in pair.x.shape[-2:])
        self.means, self.variances = zip(*map(self._moments, pair[:3]), strict=True)
        var_x, var_y, var_d = self.variances
        self.spread = var_x + var_y + (0.03 * data_range) ** 2
        self.v = var_d / self.spread
        x, y, self.d = self.means[0] + pair.x_offset, self.means[1] + pair.y_offset, self.means[2]
        self.d = self.d + (pair.x_offset - pair.y_offset)
        total = (self.means[0] + self.means[1]) + (pair.x_offset + pair.y_offset)
        c1 = (0.01 * data_range) ** 2
        self.size = x * x + y * y + c1 if has_luminance else np.inf
        self.luminance = (2 * x * y + c1) / self.size if has_luminance else 1.0
        self.u_slope = 2 * (self.d / self.size) * ((y * total + c1) / self.size)
        self.dissimilarity = self.mean(self.d * (self.d / self.size) + self.luminance * self.v)

    def _moments(self, values: Any) -> tuple[Any, Any]:
        """Along rows and then down columns, by the law of total variance."""
        mean, variance = values, np.zeros(values.shape)
        for axis in (-1, -2):
            means, variances = (
                sliding_window_view(each, len(self.taps), axis) for each in (mean, variance)
            )
            mean = means @ self.taps
            variance = (variances + (means - mean[..., None]) ** 2) @ self.taps
        return mean, variance

    def mean(self, of_windows: Any) -> Any:
        return np.mean(of_windows, _PLANE, keepdims=True)

    def at_pixels(self, of_windows: Any) -> Any:
        """Shares each window's value among its pixels, as the slope of a mean does."""
        size = len(self.taps)
        total = np.pad(of_windows, [(0, 0)] * (of_windows.ndim - 2) + [(size - 1, size - 1)] * 2)
        for axis in _PLANE:
            total = sliding_window_view(total, size, axis) @ self.taps
        return total / (self.rows * self.columns)

    @functools.cached_property
    def gradient(self) -> Any:
        """Of the dissimilarity. It takes each pixel from each window's mean, so nothing cancels."""
        (mean_x, _, mean_d), (x, _, d, *_) = self.means, self.pair
        constant, scale = (1 - self.v) * self.u_slope, 2 * self.luminance / self.spread
        total = np.zeros(x.shape)
        for (i, j), tap in np.ndenumerate(np.outer(self.taps, self.taps)):
            at = np.s_[..., i : i + self.rows, j : j + self.columns]
            total[at] += tap * (constant + scale * (d[at] - mean_d - self.v * (x[at] - mean_x)))
        return total / (self.rows * self.columns)


class _Comparison:
    """Each plane's loss, and its slope in each scale's dissimilarity. None is the plain SSIM."""

    def __init__(
        self, prediction: ArrayLike, target: ArrayLike, data_range: float, window_size: int,
        sigma: float, axis: tuple[int, int], powers: Sequence[float] | None,
    ) -> None:  # fmt: skip
        for name, value in {"data_range": data_range, "sigma": sigma}.items():
            require(0 < value < np.inf, f"{name} is {value}, expected a finite number above 0")
        require(window_size > 0 and window_size % 2, f"window_size is {window_size}, expected odd")
        self.powers = [1.0] if powers is None else [float(each) for each in powers]
        fits = self.powers and all(0 <= each < np.inf for each in self.powers)
        require(bool(fits), f"scale_weights is {powers}, expected numbers of 0 or more")
        x, y = as_float64(prediction), with_shape("target", target, as_float64(prediction).shape)
        self.unit = 2.0 ** -math.frexp(data_range)[1]  # exact, and keeps the squares in range
        x, y = (np.moveaxis(each, axis, _PLANE) * self.unit for each in (x, y))
        least = window_size << len(self.powers) - 1
        require(min(x.shape[-2:]) >= least, f"prediction has planes smaller than {least} x {least}")
        self.items, self.range = x.shape[:-2], data_range * self.unit
        middle = np.s_[..., x.shape[-2] // 2, x.shape[-1] // 2, None, None]
        x0, y0 = finite(x[middle]), finite(y[middle])
        d = np.where(abs(x0 - y0) < self.range, (x - y) - (x0 - y0), (x - x0) - (y - y0))
        pair = _Pair(x - x0, y - y0, d, x0, y0)
        self.scales: list[_Scale] = []
        taps = np.exp(-0.5 * ((np.arange(window_size) - window_size // 2) / sigma) ** 2)
        for left in reversed(range(len(self.powers))):
            self.scales.append(_Scale(pair, taps / taps.sum(), self.range, left == 0))
            pair = pair.halved()
        means = [scale.dissimilarity for scale in self.scales]
        self.slopes: list[Any]
        self.losses, self.slopes = (means[0], [1.0]) if powers is None else self._product(means)

    def _product(self, means: list[Any]) -> tuple[Any, list[Any]]:
        pairs = list(zip(self.powers, means, strict=True))
        log = sum(
            np.where(mean >= 1, -np.inf, power * np.log1p(-mean)) if power else 0 * mean
            for power, mean in pairs
        )
        slopes = [np.exp(log) * power / np.where(mean < 1, 1 - mean, 1) for power, mean in pairs]
        return 0 - np.expm1(log), slopes

    def through_scales(self, slopes: list[Any]) -> Float64:
        """From slopes in each scale's pixels to that in the prediction."""
        total = slopes[-1]
        for own in reversed(slopes[:-1]):
            spread = total.repeat(2, -2).repeat(2, -1) / 4
            total = own.copy()
            total[..., : spread.shape[-2], : spread.shape[-1]] += spread
        return as_float64(total * self.unit)


def _results(
    found: _Comparison, axis: tuple[int, int], sample_weight: ArrayLike | None, reduction: str,
    return_grad: bool, out_grad: ArrayLike | None, validate: bool,
) -> Any:  # fmt: skip
    share = sample_weights(sample_weight, found.items)
    loss, factor = reduced_items(found.losses[..., 0, 0], share, reduction, out_grad, validate)
    if not return_grad:
        return loss
    factors = [times_factor(factor[..., None, None], slope) for slope in found.slopes]
    pairs = zip(factors, found.scales, strict=True)
    grad = found.through_scales([times_factor(own, scale.gradient) for own, scale in pairs])
    return loss, np.moveaxis(grad, _PLANE, axis)


@reference_op
def ssim_loss(
    prediction: ArrayLike, target: ArrayLike,
    *, data_range: float, window_size: int = 11, sigma: float = 1.5,
    axis: tuple[int, int] = (-2, -1), sample_weight: ArrayLike | None = None,
    reduction: Reduction = "mean", return_grad: bool = False, out_grad: ArrayLike | None = None,
    out: Array | None = None, device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    found = _Comparison(prediction, target, data_range, window_size, sigma, axis, None)
    results = _results(found, axis, sample_weight, reduction, return_grad, out_grad, validate)
    return write_out(results, out)


@reference_op
def ms_ssim_loss(
    prediction: ArrayLike, target: ArrayLike,
    *, data_range: float, window_size: int = 11, sigma: float = 1.5,
    scale_weights: Sequence[float] | None = None, axis: tuple[int, int] = (-2, -1),
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    powers = SCALE_WEIGHTS if scale_weights is None else scale_weights
    found = _Comparison(prediction, target, data_range, window_size, sigma, axis, powers)
    results = _results(found, axis, sample_weight, reduction, return_grad, out_grad, validate)
    return write_out(results, out)


def _largest(values: Any) -> Any:
    return abs(finite(values)).max(_PLANE, keepdims=True)


def _term_sizes(scale: _Scale, span: Any, d_span: Any, squares: Any) -> tuple[Any, Float64]:
    """Of the dissimilarity and its gradient, to first order.

    Roundings move a pixel by epsilons of `span`, and the difference by those of `d_span`. A
    variance moves by its root times that, and in the usual formula by epsilons of `squares` too.
    """
    var_x, var_y, var_d = scale.variances
    of_luminance = abs(scale.luminance) + span / np.sqrt(scale.size)
    of_u = (abs(scale.d) * (1 + span / np.sqrt(scale.size)) + d_span) / scale.size
    of_v = (
        d_span * np.sqrt(var_d) + scale.v * span * np.sqrt(var_x + var_y) + squares
    ) / scale.spread
    mean = scale.mean(abs(scale.d) * of_u + of_luminance * scale.v + abs(scale.luminance) * of_v)
    of_spread = (d_span + scale.v * span + squares / np.sqrt(scale.spread)) / scale.spread
    slope = 2 * (of_luminance * of_spread + (1 + scale.v + of_v) * of_u)
    return finite(mean), scale.at_pixels(finite(slope))


def _plane_sizes(found: _Comparison, is_product: bool, is_usual: bool) -> tuple[Any, Any, Any]:
    """Of the losses and gradients, and the largest relative one of a factor of MS-SSIM."""
    x, y, d, x0, y0 = found.scales[0].pair
    span, gap = _largest(x) + _largest(y), _largest(d + (x0 - y0))
    d_span = np.where(gap < found.range, 2 * gap, span + 2 * found.range)
    if is_usual:  # which is allowed an offset of one data_range
        span = d_span = span + 2 * found.range
    means, grads = zip(
        *(_term_sizes(scale, span, d_span, is_usual * span**2) for scale in found.scales),
        strict=True,
    )
    loss = finite(sum(slope * mean for slope, mean in zip(found.slopes, means, strict=True)))
    relative = [
        finite(is_product * mean / np.fmax(abs(1 - scale.dissimilarity), 1e-300)) * (power > 0)
        for mean, scale, power in zip(means, found.scales, found.powers, strict=True)
    ]
    of_product = sum(power * each for power, each in zip(found.powers, relative, strict=True))
    slopes = [
        finite(slope * (grad + (abs(scale.gradient) * (of_product + own) if is_product else 0)))
        for slope, grad, scale, own in zip(found.slopes, grads, found.scales, relative, strict=True)
    ]
    return loss + is_usual, found.through_scales(slopes), np.max(relative, 0)


@bound_of(ssim_loss, *TRAINING_RESULTS)
@bound_of(ms_ssim_loss, *TRAINING_RESULTS)
def _ssim_bounds(call: Call, want: Any) -> list[Bound]:
    powers = call.given.get("scale_weights", None)
    is_product = "scale_weights" in call.given
    x, y, axis = call.array("prediction"), call.array("target"), call.given["axis"]
    found = _Comparison(
        x, y, call.data_range, call.window_size, call.sigma, axis,
        SCALE_WEIGHTS if is_product and powers is None else powers,
    )  # fmt: skip
    (loss, grad, relative), usual = (
        _plane_sizes(found, is_product, each) for each in (False, True)
    )
    info, largest = (
        np.finfo(call.real),
        _largest(np.moveaxis(np.fmax(abs(finite(x)), abs(finite(y))), axis, _PLANE)),
    )
    overflows = largest * found.unit > np.sqrt(info.max) / 8
    exempt = {Exemption.NO_PROMISE: overflows | (relative * ULPS * info.eps > 0.1)}
    share = sample_weights(call.sample_weight, found.items)
    of_planes = Bound(loss + finite(found.losses), ULPS, usual[0], exempt=exempt)
    of_loss, factor = item_bounds(call, share, of_planes.map(lambda a: a[..., 0, 0]))
    of_taps = min(call.window_size // 2 / call.sigma, 40) ** 2  # their exponents are rounded
    slope = Bound(
        grad,
        ULPS + of_taps * (call.real == "float64"),
        usual[1],
        max(found.unit, 1) / found.range**2 * 1e4,
        exempt=exempt,
    )
    of_grad = scaled_by(factor.map(lambda a: a[..., None, None]), slope)
    return [of_loss, of_grad.map(lambda a: np.moveaxis(a, _PLANE, axis))]
