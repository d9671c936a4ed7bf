"""The module names under which the public functions are reported and pickled."""

import sys
import types

# Pickles from before functions reported their public module name these private ones.
_FORMER_MODULES = {
    "pylossops": [
        "_activations", "_activations.higher_orders", "_activations.hyperbolic",
        "_activations.logarithms", "_activations.piecewise", "_activations.smooth",
        "_activations.trigonometric", "_class_parallel", "_pooling", "_runtime", "_sigmoid_loss",
        "_softmax_loss",
    ],
    "pylossops.cuda": ["_device_array"],
    "pylossops.reference": [
        "reference._activations", "reference._class_parallel", "reference._higher_orders",
        "reference._pooling", "reference._sigmoid_loss", "reference._softmax_loss",
    ],
}  # fmt: skip


def publish(*modules: str) -> None:
    """Makes each the `__module__` of its functions, and the stand-in for former ones that moved.

    A module without an `__all__` gets one, so that a name is listed only beside its `def`. Call
    this once they are imported, so that a private module that still exists keeps its name.
    """
    for name in modules:
        module = sys.modules[name]
        vars(module).setdefault("__all__", [each for each in dir(module) if each[0] != "_"])
        for function in map(vars(module).get, module.__all__):
            if isinstance(function, types.FunctionType) and function.__module__ != name:
                function.__module__ = name
        for former in _FORMER_MODULES.get(name, ()):
            sys.modules.setdefault(f"pylossops.{former}", module)
