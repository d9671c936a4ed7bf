"""Warnings from the extension, which point at the caller's own line."""

import inspect
import warnings


def warn(function: str, text: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("pylossops.", "torch.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(f"{function}(): {text}", UserWarning, stacklevel=level)
