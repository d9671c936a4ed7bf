"""Values as a caller might hold them: any layout, as a list, a tensor or on a GPU."""

import contextlib
import math

import numpy as np

import pylossops
from tests.support import BFLOAT16

torch = None
with contextlib.suppress(ImportError):
    import torch


def read(array):
    """A dense copy in native byte order."""
    if isinstance(array, pylossops.cuda.DeviceArray):
        return array.numpy()
    if torch and isinstance(array, torch.Tensor):
        is_bfloat16 = array.dtype == torch.bfloat16
        array = array.view(torch.int16).numpy().view(BFLOAT16) if is_bfloat16 else array.numpy()
    array = np.asarray(array)
    return array.astype(array.dtype if array.dtype.isnative else array.dtype.newbyteorder(), "C")


class Operand:
    """`given` goes to the function. `view` shows the same elements, where they are on the host."""

    def __init__(self, given, view=None, writable=False):
        self.given, self.view, self.writable = given, view, writable

    def __repr__(self):
        values = read(self.given)
        layout = "" if self.view is None else f" {self.view.dtype.str} strides={self.view.strides}"
        shown = f" {values.tolist()}" if 0 < values.size <= 12 else ""
        return f"<{type(self.given).__name__} {values.dtype}{values.shape}{layout}{shown}>"


class Memory:
    """Holds every operand of a case, with the gaps between elements, to notice a stray write."""

    def __init__(self, draw, on_gpu):
        self.draw, self.on_gpu, self.buffers = draw, on_gpu, []
        self.plain = draw.chance(0.3)  # the fast paths need every operand dense

    def _buffer(self, size):
        self.buffers.append(np.full(size, 0x7F, np.uint8))
        return self.buffers[-1]

    def _layout(self, shape, dtype):
        """Strides, the first element's offset, and the bytes in all."""
        draw, order = self.draw, list(range(len(shape)))
        dense = self.plain or draw.chance(0.4)
        if not dense and draw.chance(0.5):
            draw.shuffle(order)
        strides, offset, reach = [0] * len(shape), 0, dtype.itemsize
        if not dense and draw.chance(0.05):
            reach += 1  # a field of packed records
        for axis in reversed(order):
            step = 1 if dense else draw.one_of(1, 1, 1, 1, -1, 2, -2)
            strides[axis] = step * reach
            offset += (step < 0) * max(shape[axis] - 1, 0) * -strides[axis]
            reach *= abs(step) * max(shape[axis], 1) + (not dense and draw.chance(0.15))
        start = draw.one_of(0, 0, 1, 3) * dtype.itemsize + (not self.plain and draw.chance(0.07))
        return strides, start + offset, start + reach + 64

    def empty(self, shape, dtype, buffer=None):
        if dtype != BFLOAT16 and not self.plain and self.draw.chance(0.07):
            dtype = dtype.newbyteorder()
        strides, offset, size = self._layout(shape, dtype)
        if buffer is None or buffer.size < size:
            buffer = self._buffer(size + self.draw.one_of(0, size))
        return np.ndarray(shape, dtype, buffer, offset, strides)

    def _present(self, view, writable, may_move=True):
        kind = self.draw.choices(["numpy", "torch", "gpu"], [70, 15, 15])[0]
        shareable = view.dtype.isnative and view.flags.aligned and view.size
        shareable = shareable and all(s >= 0 and s % view.itemsize == 0 for s in view.strides)
        if kind == "torch" and torch and shareable:
            if view.dtype == BFLOAT16:
                return Operand(
                    torch.from_numpy(view.view("i2")).view(torch.bfloat16), view, writable
                )
            return Operand(torch.from_numpy(view), view, writable)
        if kind == "gpu" and self.on_gpu and may_move:
            return Operand(pylossops.cuda.to_device(view), None, writable)
        given = view.view()
        given.flags.writeable = writable
        return Operand(given, view, writable)

    def input(self, values, writable=False):
        draw = self.draw
        if not writable and 0 < values.size < 200 and draw.chance(0.08 if values.ndim else 0.5):
            return Operand(draw.one_of(values.tolist(), values if values.ndim else values[()]))
        view = self.empty(values.shape, values.dtype)
        view[...] = values
        if not writable and not self.plain and view.ndim and draw.chance(0.06):
            strides = [draw.one_of(0, stride) for stride in view.strides]
            return self._present(np.lib.stride_tricks.as_strided(view, strides=strides), False)
        return self._present(view, writable or draw.chance(0.85))

    def output(self, shape, dtype, inputs):
        """Separate, one of the inputs, or across one. Each input is used once."""
        kind = self.draw.one_of("separate", "input", "input", "across")
        for name, each in self.draw.sample(list(inputs.items()), len(inputs)):
            values = read(each.given)
            if kind == "input" and each.writable and (values.shape, values.dtype) == (shape, dtype):
                return inputs.pop(name), True
            if kind == "across" and each.writable and each.view is not None and math.prod(shape):
                view = self.empty(shape, dtype, each.view.base)
                if view.base is each.view.base:
                    del inputs[name]
                    return self._present(view, True, may_move=False), True
        return self._present(self.empty(shape, dtype), True), False
