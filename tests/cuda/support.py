"""The data and the foreign array that the GPU tests share."""

import numpy as np

import pylossops
from pylossops import cuda
from tests.support import assert_same_bits, f32
from tools import cuda_emulator
from tools.cuda_emulator.host_array import data_in, gpu_capsule

loss = pylossops.sigmoid_cross_entropy_with_logits
training_loss = pylossops.binary_cross_entropy_with_logits
X = f32(np.linspace(-8, 8, 3000)).reshape(60, 50)
Z = f32(np.arange(3000) % 3 == 0).reshape(60, 50)


def fresh_emulator(tmp_path):
    """For tests that change the emulated GPUs, or leave memory on them, which slows each launch."""
    with cuda_emulator.in_place_of_the_gpu(cuda_emulator.fresh_library(tmp_path)) as controls:
        yield controls


class Foreign:
    """Some other library's GPU array."""

    def __init__(self, values, versioned):
        self.array, self.versioned, self.streams = cuda.to_device(values), versioned, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None, **newer):
        if newer and not self.versioned:
            raise TypeError("unexpected keyword")
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream, **newer)


class View(cuda.DeviceArray):
    """A GPU array that starts `offset` elements into its memory. Rows have `gap` between them."""

    def __init__(self, values, offset, gap=0):
        self._shape, self._dtype_name = values.shape, values.dtype.name
        self.offset, self.gap = offset, gap
        self.before = np.full(offset + (values.size + gap * len(values)), 7, values.dtype)
        self._part_of(self.before)[...] = values
        self.memory = cuda.to_device(self.before)
        self._device = self.memory.__dlpack_device__()[1]

    def _part_of(self, flat):
        rows = flat[self.offset :].reshape(self.shape[0], -1)
        return rows[:, : rows.shape[1] - self.gap].reshape(self.shape)

    def __dlpack__(self, stream=None):
        own = self.memory.__dlpack__()
        moved_by = data_in(own).value - self.before.ctypes.data
        return gpu_capsule(self._part_of(self.before), moved_by, self.__dlpack_device__())

    def numpy(self):
        """Also checks that nothing around the view has changed."""
        now, around = self.memory.numpy(), self.before.copy()
        self._part_of(around)[...] = self._part_of(now)
        assert_same_bits(now, around)
        return self._part_of(now)
