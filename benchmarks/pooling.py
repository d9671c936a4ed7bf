"""The rows for max pooling, against PyTorch in both of its memory layouts."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import pylossops

from .floor import floors
from .harness import Case, Contest, Work, numpy_dtype


@dataclass(frozen=True)
class Pooling:
    kernel: int
    stride: int
    pad: int = 0
    dilation: int = 1
    ceil_mode: bool = False
    shape: tuple[int, ...] = (32, 64, 112, 112)
    dtype: str = "float32"
    channels_last: bool = False

    @property
    def geometry(self) -> tuple[Any, Any, Any, Any, bool]:
        sizes = self.kernel, self.stride, self.pad, self.dilation
        kernel, stride, pad, dilation = ((size, size) for size in sizes)
        if self.shape[-1] == 1:
            kernel = (self.kernel, 1)
        return kernel, stride, pad, dilation, self.ceil_mode

    def name(self, work: str) -> str:
        notes = {
            f"padding {self.pad}": self.pad > 0,
            f"dilation {self.dilation}": self.dilation > 1,
            "ceil_mode": self.ceil_mode,
            self.dtype: self.dtype != "float32",
            "channels last": self.channels_last,
        }
        parts = [
            work,
            " x ".join(map(str, self.shape)),
            "{}x{}".format(*self.geometry[0]) + f"/{self.stride}",
        ]
        return ", ".join(parts + [note for note, applies in notes.items() if applies])

    def random(self, shape: tuple[int, ...], seed: int) -> Any:
        rng, dtype = np.random.default_rng(seed), numpy_dtype(self.dtype)
        if dtype.kind in "iu":
            return self.laid_out(rng.integers(0, 256, shape, dtype))
        return self.laid_out(rng.standard_normal(shape, np.float32).astype(dtype))

    def laid_out(self, array: Any) -> Any:
        if self.channels_last:
            return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)
        return np.ascontiguousarray(array)


def floors_for(*arrays: Any) -> dict[str, Work]:
    """A copy that moves as many bytes as these arrays hold, reading half and writing half."""
    half = sum(array.nbytes for array in arrays) // 2
    return floors(np.ones(half, np.uint8), np.ones(half, np.uint8))


def pytorch_peers(op: str, *arguments: Any) -> dict[str, Work]:
    """One of ATen's ops, with its arrays converted to each layout beforehand."""
    import torch

    from .peers.libraries import tensor

    layouts = {"PyTorch": torch.contiguous_format}
    if arguments[0].itemsize > 1:  # its channels-last kernel counts positions in the data's width
        layouts["PyTorch channels last"] = torch.channels_last

    def placed(argument: Any, layout: Any) -> Any:
        is_array = isinstance(argument, np.ndarray)
        return tensor(argument).contiguous(memory_format=layout) if is_array else argument

    return {
        name: partial(getattr(torch.ops.aten, op), *(placed(a, layout) for a in arguments))
        for name, layout in layouts.items()
    }


def forward_contest(pooling: Pooling) -> Contest:
    x = pooling.random(pooling.shape, 0)
    ours = partial(pylossops.max_pool_with_argmax_v2, x, *pooling.geometry)
    out = ours()
    peers = partial(pytorch_peers, "max_pool2d_with_indices", x, *pooling.geometry)
    return Contest(ours, peers, partial(ours, out=out), floors_for(x, *out), tolerance=0)


def gradient_contest(pooling: Pooling) -> Contest:
    x, geometry = pooling.random(pooling.shape, 0), pooling.geometry
    argmax = pooling.laid_out(pylossops.max_pool_with_argmax_v2(x, *geometry)[1])
    grad = pooling.random(argmax.shape, 1)
    ours = partial(pylossops.max_pool_grad_with_argmax_v2, x, grad, argmax, *geometry)
    out = ours()
    peers = partial(pytorch_peers, "max_pool2d_with_indices_backward", grad, x, *geometry, argmax)
    tolerance = 1e-6 if x.itemsize > 2 else 0.02  # PyTorch rounds 16-bit sums at every term
    return Contest(ours, peers, partial(ours, out=out), floors_for(grad, argmax, out), tolerance)


def cases_of(pooling: Pooling, target: float) -> list[Case]:
    contests = {"Max pooling": forward_contest}
    if "float" in pooling.dtype:  # PyTorch has no integer gradient
        contests["Max pooling gradient"] = gradient_contest
    converted = "PyTorch" if pooling.channels_last else "PyTorch channels last"
    return [
        Case(pooling.name(work), target, partial(contest, pooling), helped=(converted,))
        for work, contest in contests.items()
    ]


COMMON = [Pooling(2, 2), Pooling(3, 2, 1)]
QUARTER = (8, 64, 112, 112)  # for geometry with more work for each input
OTHERS = [
    Pooling(3, 1, 1, shape=QUARTER),
    Pooling(3, 2, ceil_mode=True),
    Pooling(3, 2, 1, dilation=2),
    Pooling(5, 3, 2),
    Pooling(2, 2, shape=(64, 1, 4096, 1)),
    Pooling(51, 1, shape=(1, 1, 512, 512)),
    Pooling(46, 46, shape=(32, 64, 46, 46)),
    *(replace(each, shape=(256, 512, 7, 7)) for each in (*COMMON, Pooling(7, 7))),
    *(replace(each, channels_last=True) for each in COMMON),
    *(
        replace(each, dtype=dtype)
        for dtype in ("float64", "float16", "bfloat16", "uint8", "int32")
        for each in COMMON
    ),
]

# A row holds up to a gigabyte, so only an op and its gradient share a batch.
BATCHES = [*(cases_of(each, 3) for each in COMMON), *(cases_of(each, 1) for each in OTHERS)]
CASES = [case for batch in BATCHES for case in batch]
