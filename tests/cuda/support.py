"""The data and the foreign array that the GPU tests share."""

import numpy as np

import pylossops
from pylossops import cuda
from tests import cuda_emulator
from tests.support import f32

loss = pylossops.sigmoid_cross_entropy_with_logits
training_loss = pylossops.binary_cross_entropy_with_logits
X = f32(np.linspace(-8, 8, 3000)).reshape(60, 50)
Z = f32(np.arange(3000) % 3 == 0).reshape(60, 50)


def fresh_emulator(tmp_path):
    """For a fixture whose tests leave the emulated GPUs changed."""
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
