"""Measures the activations and losses. docs/accuracy.md gives the bound and results."""
