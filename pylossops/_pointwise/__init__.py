"""Losses with one term for each element. Each module lists its own public names."""
