"""What the ranks of a call must agree on, as short texts that an error can quote."""

import operator
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _lossops
from .._interop import is_instance, numpy_dtype
from .._types import ArrayLike
from ._headers import Header

SEPARATOR = "\n"
LONGEST_SHAPE = 36  # characters; with this, any call's fields fit a header
CHECKSUM = "#"  # starts such a field, as the word would not fit
FLOATS = ("float16", "bfloat16", "float32", "float64")


def _number(value: Any) -> float | None:
    return None if value is None else float(value) + 0.0  # so that -0.0 agrees with 0.0


# Each gives the value that the kernels read, so that 1 and True agree.
_OPTIONS: dict[str, Callable[[Any], object]] = {
    "ignore_index": lambda value: None if value is None else operator.index(value),
    "label_smoothing": _number,
    "softcap": _number,
    "z_loss": _number,
    "reduction": str.__repr__,
    "return_grad": bool,
    "sum_multi_label_loss": bool,
    "validate": bool,
}


class Shard(NamedTuple):
    width: int
    compute_type: str
    statistics: int  # how many it sends
    on_gpu: bool
    fields: dict[str, object]

    def text(self) -> str:
        return SEPARATOR.join(map(str, self.fields.values()))


def _shape_text(shape: tuple[int, ...]) -> str:
    text = str(shape)
    if len(text) <= LONGEST_SHAPE:
        return text
    return f"{text[: LONGEST_SHAPE - 12]}...#{zlib.crc32(text.encode()):08x}"


def _checksum(function: str, name: str, array: ArrayLike, as_type: str) -> str:
    """Of the values, whatever their dtype, layout or device."""
    _, dtype, shape = _lossops.describe_array(array, function, name)
    if not isinstance(array, np.ndarray):
        if dtype == "bfloat16" and is_instance(array, "torch", "Tensor"):  # spares ml_dtypes
            array, dtype = array.float(), "float32"
        array = _lossops.numpy(array, np.empty(shape, numpy_dtype(dtype)), None)
    values = np.empty(shape, as_type)
    if array.dtype.kind in "biu":
        values[...] = array
    else:
        with np.errstate(all="ignore"):
            values[...] = array
            values += 0.0  # -0.0 becomes 0.0
    return f"{CHECKSUM}{zlib.crc32(values.data):08x}"


def describe(
    function: str,
    ring_id: int | None,
    arguments: dict[str, Any],
    device: str | None,
    statistics: int,
) -> Shard:
    """For arguments that the kernel has already accepted."""
    device_number, dtype, shape = _lossops.describe_array(arguments["logits"], function, "logits")
    dtype = dtype if dtype in FLOATS else "float64"
    compute_type = "float64" if dtype == "float64" else "float32"
    on_gpu = device_number >= 0 if device is None else device != "cpu"
    fields: dict[str, object] = {
        "the function": function,
        "ring_id": ring_id,
        "the batch shape of logits": _shape_text(shape[:-1]),
        "the dtype of logits": dtype,
        "the kind of device": "cuda" if on_gpu else "cpu",
    }
    for name, value in arguments.items():
        if name in _OPTIONS:
            fields[name] = _OPTIONS[name](value)

    shared = {"label": "float64"}  # the arrays that all ranks hold, and the type to compare in
    if "smooth_weight" in arguments:
        labels_in_a_row = _lossops.describe_array(arguments["label"], function, "label")[2][-1]
        fields["the number of labels in a row"] = labels_in_a_row
        shared["smooth_weight"] = compute_type
    elif "target" in arguments:
        _, its_dtype, its_shape = _lossops.describe_array(arguments["target"], function, "target")
        sharded = its_dtype in FLOATS and its_shape == shape
        fields["the kind of target"] = "probabilities" if sharded else "class labels"
        shared = dict.fromkeys(["weight", "sample_weight"], compute_type)
        shared |= {} if sharded else {"target": "float64"}
    for name, as_type in shared.items():
        array = arguments[name]
        if array is not None and fields["validate"]:
            fields[name] = _checksum(function, name, array, as_type)
        else:
            fields[name] = None if array is None else "an array"

    return Shard(shape[-1], compute_type, statistics, on_gpu, fields)


def _quoted(field: str) -> str:
    return f"checksum {field[1:]}" if field.startswith(CHECKSUM) else field


def require_consistent(function: str, shard: Shard, headers: list[Header]) -> None:
    if all(header.text == headers[0].text for header in headers):
        return
    # Field by field, since those after the first difference need not line up.
    by_field = zip(*(str(header).split(SEPARATOR) for header in headers), strict=False)
    for name, values in zip(shard.fields, by_field, strict=False):
        for rank, value in enumerate(values):
            if value != values[0]:
                raise ValueError(
                    f"{function}(): the ranks disagree on {name}: rank 0 has {_quoted(values[0])}"
                    f" and rank {rank} has {_quoted(value)}, expected the same on every rank"
                )
