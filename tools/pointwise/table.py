"""A row for each pointwise loss. row.py explains the fields."""

from . import classification, counts, regression
from .row import Variant

LOSSES = [*classification.LOSSES, *regression.LOSSES, *counts.LOSSES]
VARIANTS = [Variant(loss, options) for loss in LOSSES for options in ({}, *loss.variants)]
