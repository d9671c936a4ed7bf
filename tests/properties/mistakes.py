"""Wrong arguments, each with the exception that the contract gives it."""

import numpy as np

from .operands import Operand, read, torch

UPSTREAM = ("out_grad", "loss_grad", "grad_out", "grad_x_grad", "y_grad_grad", "grad_out_grad_grad")
UPSTREAM += ("log_prob_grad", "entropy_grad")
OPTIONAL_ARRAYS = (*UPSTREAM, "y", "weight", "weights", "pos_weight", "sample_weight")
OPTIONAL_ARRAYS += ("input_lengths", "target_lengths", "start", "end", "mask")
INTEGRAL = ("axis", "ring_id", "rank", "nranks", "kernel_size", "strides", "pads", "dilation")
INTEGRAL += ("blank", "window_size")


def _for_array(name, values):
    wrong = [
        (np.zeros(values.shape, "c8"), TypeError),
        (np.zeros(values.shape, object), TypeError),
        (np.zeros(values.shape, "m8[s]"), TypeError),
        (np.ma.masked_array(np.zeros(values.shape)), TypeError),
        ("1.0", TypeError),
        ({}, TypeError),
        (1j, TypeError),
        ([[1.0], [1.0, 2.0]], ValueError),
    ]
    if name in UPSTREAM:
        wrong += [(True, TypeError), (np.False_, TypeError)]
    return wrong, torch and (torch.zeros(values.shape, requires_grad=True), TypeError)


def _for_option(name, default):
    if name == "device":
        return [("gpu", ValueError), ("cuda:-1", ValueError), ("", ValueError), (0, TypeError)]
    if name == "wrt":
        return [("tags", ValueError), (1, TypeError)]
    if name == "scale_weights":
        return [(0.5, TypeError), ("1", TypeError), ([1j], TypeError), ([], ValueError)]
    if name == "argmax_type":
        return [(np.float32, TypeError), (np.uint64, TypeError), ("int8", TypeError)]
    if isinstance(default, bool):
        return [("yes", TypeError), (None, TypeError), (np.ones(2), TypeError), (2, ValueError)]
    if isinstance(default, str):
        return [(default.upper(), ValueError), ("", ValueError), (None, TypeError), (1, TypeError)]
    wrong = [("1", TypeError), (1j, TypeError), (True, TypeError), (np.ones(3), TypeError)]
    if name in INTEGRAL:
        wrong += [(1.0, TypeError), (2**70, ValueError), (-99, ValueError)]
    return wrong


def _for_out(draw, results):
    """For one of the results, or for all."""
    index = draw.randrange(len(results))
    shape, dtype = results[index]
    read_only = np.zeros(shape, dtype)
    read_only.flags.writeable = False
    wrong = [
        (np.zeros((*shape, 1), dtype), ValueError),
        (np.zeros(shape, "i2" if dtype == "f4" else "f4"), TypeError),
        (np.zeros(shape, dtype).tolist(), TypeError),
        (np.ma.masked_array(np.zeros(shape, dtype)), TypeError),
        (read_only, ValueError),
    ]
    if read_only.size > 1:
        wrong.append((np.ndarray(shape, dtype, np.zeros(1), strides=[0] * len(shape)), ValueError))
    wrong = [
        (tuple(each if i == index else None for i in range(len(results))), error)
        for each, error in wrong
    ]
    wrong.append(((None,) * (len(results) + 1), ValueError))
    sizes = [int(np.prod(shape)) for shape, _ in results]
    if len(results) > 1 and min(sizes):
        shared = np.zeros(max(sizes))
        wrong.append((tuple(np.ndarray(*each, shared) for each in results), ValueError))
    return wrong


def mistake(draw, parameters, arguments, results):
    """An argument's name, a wrong value for it, and the exception."""
    name = draw.choice(list(parameters))
    given, default = arguments.get(name), parameters[name].default
    if name == "out":
        return name, *draw.choice(_for_out(draw, results))
    if name == "x" and "argmax" in parameters:  # read for its shape alone, whatever it holds
        return name, *draw.one_of((None, TypeError), ((2.0, 2), TypeError), ((-1, 2), ValueError))
    if isinstance(given, Operand) or name in OPTIONAL_ARRAYS:
        wrong, tracked = _for_array(name, read(given.given if isinstance(given, Operand) else 0))
        return name, *(draw.choice([*wrong, tracked]) or wrong[0])
    return name, *draw.choice(_for_option(name, default))


def misshape(draw, values):
    """The values in a shape that is nearly theirs. The reference says whether that is allowed."""
    shape = list(values.shape)
    axis = draw.randrange(len(shape) + 1)
    longer = [n + 1 for n in shape[axis : axis + 1]]
    shape[axis : axis + draw.one_of(0, 1, 1)] = draw.one_of([], [1], [2], [0], longer)
    if values.size == 0 or np.prod(shape) > 2 * values.size + 10:
        return values
    return np.resize(values, shape)
