"""The focal loss of a softmax."""

from typing import Any

import numpy as np

from .._types import Array, ArrayLike, Reduction
from ._bounds import TRAINING_RESULTS, ULPS, Bound, Call, bound_of, finite
from ._common import as_float64, reference_op, require, weighted, write_out
from ._labels import class_weights, read_labels
from ._row_losses import row_bounds, row_shares, training_results
from ._softmax import SoftmaxBounds, classes_last, softmax_and_log, weighted_nll

__all__ = ["softmax_focal_loss"]


def _factors(log_p: Any, gamma: float) -> tuple[Any, Any]:
    """Those of the cross-entropy and of its gradient, from the label's log-probability."""
    rest = -np.expm1(log_p)
    focus = np.maximum(rest, 1e-320) ** gamma
    return focus, focus * (
        1 + gamma * np.where(rest == 0, 1, weighted(np.exp(log_p), -log_p) / rest)
    )


@reference_op
def softmax_focal_loss(
    logits: ArrayLike, target: ArrayLike,
    *, gamma: float = 2.0, weight: ArrayLike | None = None, ignore_index: int | None = -100,
    axis: int = -1, sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, out: Array | None = None,
    device: str | None = None, validate: bool = True,
) -> Array:  # fmt: skip
    require(0 <= gamma < np.inf, f"gamma is {gamma}, expected a finite number of at least 0")
    x = as_float64(logits)
    last = classes_last(x, axis)
    (p, log_p), share = softmax_and_log(last), row_shares(sample_weight, last)
    rows = read_labels("target", target, x, axis, ignore_index, validate, share)
    w = rows.gather(class_weights("weight", weight, x.shape[axis]))
    focus, factor = _factors(rows.gather(log_p), gamma)
    losses = focus * weighted_nll(w, rows.gather(log_p), rows.gather(last), last)
    slope = w * factor * np.where(rows.one_hot, np.expm1(log_p), p)
    results = training_results(
        rows,
        share,
        w + rows.bad,
        losses,
        [slope] * return_grad,
        axis,
        reduction,
        out_grad,
        validate,
    )
    return write_out(results, out)


@bound_of(softmax_focal_loss, *TRAINING_RESULTS)
def _focal_bounds(call: Call, want: Any) -> list[Bound]:
    """The power multiplies the relative error of ``1 - p`` by gamma."""
    x, gamma = call.array("logits"), call.gamma
    last = classes_last(x, call.axis)
    softmax, share = SoftmaxBounds(last), row_shares(call.sample_weight, last)
    rows = read_labels("target", call.target, x, call.axis, call.ignore_index, False, share)
    w = rows.gather(call.array("weight"))
    of_rest, of_log_p, of_p = (
        each.map(rows.gather) for each in (softmax.of_rest, softmax.of_log_p, softmax.of_p)
    )
    focus, factor = _factors(-of_log_p.size, gamma)
    more = gamma * of_rest.ulps / 2
    # The usual 1 - p is off by a rounding of 1, which for a small gamma the power magnifies.
    usual_rest = 4 * np.finfo(call.real).eps * (1 + of_rest.textbook)
    usual_focus = np.fmin(of_rest.size + usual_rest, 1) ** gamma
    usual = 1 + finite(gamma * (1 + of_rest.textbook) / np.fmax(of_rest.size, usual_rest))
    loss = Bound(
        focus * of_log_p.size, of_log_p.ulps + more,
        usual_focus * (of_log_p.textbook + usual * finite(of_log_p.size)),
    )  # fmt: skip
    slope = softmax.of_rest * rows.one_hot + softmax.of_p * ~rows.one_hot
    of_factor = more + finite(1 - focus / factor) * (
        of_p.ulps + of_log_p.ulps + of_rest.ulps - 2 * ULPS
    )
    textbook = (slope.textbook + rows.one_hot + usual * slope.size) * usual_focus * (1 + gamma)
    grad = Bound(slope.size * factor, slope.ulps + of_factor, textbook, 1 + gamma)
    return row_bounds(call, rows, share, w + rows.bad, loss * w, [grad * w])
