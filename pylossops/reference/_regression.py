"""Regression losses."""

from ._common import Float64
from ._pointwise import Terms, pointwise_loss

__all__ = ["mse_loss"]


@pointwise_loss
def mse_loss(prediction: Float64, target: Float64) -> Terms:
    d = prediction - target
    return Terms(d**2, 2 * d, 2.0)
