"""pylossops' losses as custom objectives for LightGBM and XGBoost. See docs/boosting.md."""

import functools as _functools
import inspect as _inspect
from collections.abc import Callable as _Callable
from dataclasses import dataclass as _dataclass
from typing import Any as _Any

import numpy as _np

from ._pointwise import classification as _classification
from ._pointwise import counts as _counts
from ._pointwise import regression as _regression
from ._pointwise.sigmoid_loss import binary_cross_entropy_with_logits as _binary_loss
from ._rows.training import cross_entropy as _cross_entropy
from ._warnings import warn as _warn

__all__ = ["objective"]

_Loss = _Callable[..., _Any]
_Array = _np.ndarray[_Any, _Any]
_Derivatives = tuple[_Array, _Array]

# The libraries want a sum's derivatives in new host arrays, and their data sets hold the weights.
_RESERVED = (
    "reduction", "sample_weight", "axis", "return_grad", "return_hess", "out_grad", "out", "device"
)  # fmt: skip
_NO_NAN = (
    "ignore_index is NaN, but no label is. LightGBM turns a NaN label into 0, so mark missing"
    " labels with a number, or give their rows a weight of 0"
)


def objective(loss: _Loss, **options: _Any) -> _Callable[[_Any, _Any], _Derivatives]:
    """A custom objective ``(scores, data) -> (grad, hess)`` for LightGBM and XGBoost.

    ``loss`` is a pointwise loss or `pylossops.cross_entropy`, and ``options`` are its own. Pass
    the result to ``lightgbm.train`` as the parameter ``"objective"``, or to ``xgboost.train`` as
    ``obj``. It sums the loss, and applies the data set's weights to rows. Where the true Hessian
    is no step size, ``hess`` is a stand-in, and both results may be scaled by one positive factor.

    The model's raw scores are the loss's first argument. For `pylossops.binary_cross_entropy`
    they are the logits of that argument, as a sum of trees does not stay within [0, 1].

    Raises:
        TypeError: ``loss`` has no Hessian, or an option is unknown or is the objective's to set.
        ValueError: An option is out of range, or leaves the loss without a Hessian.

    >>> import numpy as np, pylossops
    >>> class Data:  # as lightgbm.Dataset or xgboost.DMatrix
    ...     def get_label(self): return np.array([-30.0, 30.0])
    ...     def get_weight(self): return None
    >>> grad, hess = objective(pylossops.huber_loss, delta=2.0)(np.zeros(2), Data())
    >>> (-grad / hess).round(6).tolist()  # the step reaches the target, though the true hess is 0
    [-30.0, 30.0]
    """
    if not any(loss is each for each in _STEPS):
        raise TypeError(
            f"objective(): loss is {getattr(loss, '__name__', loss)!r}, expected a pointwise loss"
            " or cross_entropy itself, as only they have a Hessian; its options go to objective()"
        )
    parameters = _inspect.signature(loss).parameters.values()
    own = [p.name for p in parameters if p.kind == p.KEYWORD_ONLY and p.name not in _RESERVED]
    for name in options:
        if name not in own:
            why = "is set by the objective" if name in _RESERVED else "is unknown"
            hint = ". The weights of rows belong in the data set" if "weight" in name else ""
            raise TypeError(
                f"objective(): {name} {why}, expected an option of {loss.__name__}:"
                f" {', '.join(own)}{hint}"
            )
    # A trial call, so that a bad option raises here and not in the first round.
    shape = _np.broadcast_shapes((1, 1), *map(_np.shape, options.values()))
    target = _np.zeros(shape[:-1]) if loss is _cross_entropy else _np.ones(shape)
    loss(_np.zeros(shape), target, **options, return_hess=True)
    return _Objective(loss, options)


@_dataclass(frozen=True, eq=False)
class _Objective:
    loss: _Loss
    options: dict[str, _Any]

    def __call__(self, scores: _Any, data: _Any) -> _Derivatives:
        if not hasattr(data, "get_label"):
            raise TypeError(
                f"objective(): data has type {type(data).__name__}, expected a lightgbm.Dataset or"
                " xgboost.DMatrix. Use train() or cv(), as the scikit-learn estimators pass an"
                " objective other arguments"
            )
        loss, options = self.loss, self.options
        if loss is _classification.binary_cross_entropy:
            loss, options = _binary_loss, {"ignore_index": None} | options
        scores = _np.asarray(scores, _np.float64)
        target, weight = _target(loss, scores, data), _weight(loss, scores, data)
        ignored = options.get("ignore_index")
        if ignored is not None and _np.isnan(ignored) and not _np.isnan(target).any():
            _warn("objective", _NO_NAN)
        is_xgboost = hasattr(data, "get_base_margin")
        grad, hess = _STEPS[loss](_Round(loss, options, scores, target, weight, is_xgboost))
        return grad, _np.maximum(hess, 1e-16 * abs(grad))  # it may have underflowed

    def __reduce__(self) -> tuple[_Any, ...]:  # so that a pickle holds only public names
        return _functools.partial(objective, **self.options), (self.loss,)


def _target(loss: _Loss, scores: _Array, data: _Any) -> _Array:
    label = _np.asarray(data.get_label(), _np.float64)
    if loss is _cross_entropy:
        if scores.ndim != 2 or scores.shape[1] < 2:
            raise ValueError(
                "objective(): the model has one score for a row, expected one for each class."
                " Set num_class, or use binary_cross_entropy_with_logits"
            )
        if label.size == len(scores):
            return label.ravel()
    if label.size != scores.size:
        raise ValueError(
            f"objective(): the data set has {label.size} labels, expected one for each score, of"
            f" shape {scores.shape}. For class labels, use cross_entropy"
        )
    return label.reshape(scores.shape)  # XGBoost flattens them


def _weight(loss: _Loss, scores: _Array, data: _Any) -> _Array:
    weight = data.get_weight()  # without weights, None in LightGBM and empty in XGBoost
    if weight is None or len(weight) == 0:
        return _np.ones(())
    rows = _np.asarray(weight, _np.float64)
    return rows[:, None] if scores.ndim == 2 and loss is not _cross_entropy else rows


@_dataclass(frozen=True)
class _Round:
    """What one round of boosting asks about."""

    loss: _Loss
    options: dict[str, _Any]
    scores: _Array
    target: _Array
    weight: _Array
    is_xgboost: bool

    def derivatives(self, scores: _Array) -> _Derivatives:
        _, grad, hess = self.loss(
            scores, self.target, **self.options, sample_weight=self.weight, reduction="sum",
            return_hess=True,
        )  # fmt: skip
        return grad, hess


# A leaf's value is -sum(grad) / sum(hess), so each function below chooses a step. Most take the
# secant: the slope over the distance to the row's own minimum, whose step lands on that minimum.


def _newton(at: _Round) -> _Derivatives:
    return at.derivatives(at.scores)


def _softmax(at: _Round) -> _Derivatives:
    """The classes move at once, so each library's own objective shortens the step, as here."""
    grad, hess = _newton(at)
    classes = grad.shape[1]
    return grad, hess * (2 if at.is_xgboost else classes / (classes - 1))


def _focal(at: _Round) -> _Derivatives:
    """A confident mistake, whose Hessian is near or below 0, steps to just past the boundary."""
    grad, hess = _newton(at)
    # LightGBM finds no split, and stops, if every row that has a Hessian asks for the same step.
    slope = _np.maximum(abs(grad), 1e-4 * abs(at.derivatives(_np.zeros_like(grad))[0]))
    hess = _np.maximum(hess, slope / (2 + abs(at.scores)))
    return _scaled(grad, hess, _shortfall(hess, abs(grad) / 2))


def _hinge(at: _Round) -> _Derivatives:
    """The secant to the margin. Rows beyond it resist a little, for the reason in `_focal`."""
    grad, _ = _newton(at)
    inside, _ = at.derivatives(_np.zeros_like(grad))  # the slope inside the margin
    distance = _np.maximum(abs(at.scores + _np.sign(inside)), 0.5)
    hess = _np.maximum(abs(grad), 1e-3 * abs(inside)) / distance
    return _scaled(grad, hess, _shortfall(hess, abs(grad) / 2))


def _residual(at: _Round) -> _Derivatives:
    """Iteratively reweighted least squares, for a loss of the residual that has a bounded slope."""
    grad, _ = _newton(at)
    residual = _np.nan_to_num(at.scores - at.target)  # an ignored target may be NaN
    # The secant is infinite at a residual of 0, and would hold its leaf still. So a residual
    # counts as at least half of a typical one; for a quantile, as the typical pinball loss.
    quantile = at.options.get("quantile", 0.5)
    losses = abs(residual) * _np.where(residual > 0, 1 - quantile, quantile)
    # An outer quantile's losses are skewed by design, so fewer of them count as outliers.
    least = _typical(losses, grad != 0, medians=2 / max(min(quantile, 1 - quantile), 1e-3))
    least = _np.maximum(least, 1e-20)  # the libraries hold the Hessian in float32
    residual = _np.copysign(_np.maximum(abs(residual), least), residual)
    hess = at.derivatives(at.target + residual)[0] / residual
    return _scaled(grad, hess, _shortfall(hess, at.weight))


def _log_link(at: _Round) -> _Derivatives:
    """For a score that is the log of a mean, where Newton's step is far too long or too short."""
    grad, hess = _newton(at)
    counted = hess > 0
    target = _np.where(counted, at.target, 0)
    mean = target.sum(0) / _np.maximum(counted.sum(0), 1)
    best, log_mean = (_np.log(_np.where(each > 0, each, 1)) for each in (target, mean))
    # A target of 0 has no minimum. It steps down by 1, or as far as the mean of all targets.
    distance = _np.where(target > 0, at.scores - best, _np.maximum(at.scores - log_mean, 1))
    _np.divide(grad, distance, out=hess, where=abs(distance) > 1e-3)  # nearer, the two agree
    if at.loss is _counts.poisson_loss:  # both libraries halve this step, which overfits less
        hess *= 1 + 4 / (4 + distance**2)  # but far from the minimum that would only be slow
    at_best = _np.where(target > 0, at.derivatives(best)[1], 0)
    return _scaled(grad, hess, _shortfall(at_best, at.weight))


def _scaled(grad: _Array, hess: _Array, factor: _Array) -> _Derivatives:
    """The same steps, but with Hessians that are large enough for the libraries' defaults.

    Their least Hessian of a leaf and their L2 penalty are absolute, and stop training below that.
    """
    return grad * factor, hess * factor


def _shortfall(hess: _Array, wanted: _Array) -> _Array:
    """For each output, the factor of 1 or more that lifts the positive Hessians' sum to wanted."""
    total = _np.where(hess > 0, wanted, 0).sum(0)
    return _np.asarray(_np.maximum(total / _np.where(total > 0, hess.sum(0), 1), 1))


def _typical(values: _Array, chosen: _Array, medians: float) -> _Array:
    """For each output, a mean of the chosen values, each cut to so many medians, or else 1."""

    def mean(column: _Array) -> float:
        if not column.size:
            return 0
        median, high = _np.quantile(column, [0.5, 0.95])
        return float(_np.minimum(column, min(high, medians * median)).mean())

    columns = zip(_np.atleast_2d(values.T), _np.atleast_2d(chosen.T), strict=True)
    return _np.array([mean(column[rows]) or 1 for column, rows in columns])


_STEPS: dict[_Loss, _Callable[[_Round], _Derivatives]] = {
    _regression.mse_loss: _newton,
    _regression.l1_loss: _residual,
    _regression.huber_loss: _residual,
    _regression.smooth_l1_loss: _residual,
    _regression.log_cosh_loss: _residual,
    _regression.pinball_loss: _residual,
    _counts.poisson_loss: _log_link,
    _counts.gamma_loss: _log_link,
    _counts.tweedie_loss: _log_link,
    _binary_loss: _newton,
    _classification.binary_cross_entropy: _newton,
    _classification.sigmoid_focal_loss: _focal,
    _classification.hinge_loss: _hinge,
    _cross_entropy: _softmax,
}
