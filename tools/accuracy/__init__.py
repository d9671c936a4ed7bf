"""Measures the error of the activations. docs/accuracy.md gives the bound and the results."""
