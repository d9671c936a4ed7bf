"""Measures the activations and pointwise losses. docs/accuracy.md gives the bound and results."""
