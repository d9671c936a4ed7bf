"""Estimates, without a GPU, whether each kernel could keep up with memory."""
