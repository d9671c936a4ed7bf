"""The table of pointwise losses, which the tests, `tools.accuracy` and the benchmarks all read.

Nothing here imports pylossops, so the table is independent of what it checks.
"""
