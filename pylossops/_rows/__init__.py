"""Ops and losses over a row of classes. Each module lists its own public names."""
