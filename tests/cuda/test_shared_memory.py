"""That no launch asks for more shared memory than it may have, beside its kernel's static part."""

import numpy as np
import pytest

import pylossops
from tests.cuda.plans import along, reaching
from tests.rows.training_checks import FORMS
from tests.support import FLOATS
from tools.accuracy.row_inputs import logits
from tools.cuda_emulator.host_array import HostArray
from tools.cuda_emulator.launches import intercepting
from tools.cuda_emulator.symbols import listed_static_shared, short_name

KIB = 1024
# Each size of shared memory near 48 KiB suits a range of widths that is wider than these steps.
WIDTHS = np.unique(np.geomspace(2, 120_000, 170).astype(int)).tolist()
UNCHECKED = {"validate": False}


@pytest.mark.parametrize("classes", [74, 81, 146, 161, 290, 321, 578, 641, 4610, 5121])
def test_the_kernel_with_the_most_static_memory(gpu_ops, classes):
    """With 40 KiB of dynamic memory it is over 48 KiB, and has to ask for that."""
    with reaching(gpu_ops, along(shared_bytes=40 * KIB)) as ops:
        FORMS["kl"].check(ops, logits((3, classes), "f8"))


def call_each_row_op(x, labels):
    training = {"return_grad": True, "reduction": "none", **UNCHECKED}
    for name in ("softmax", "log_softmax"):
        getattr(pylossops, name)(x)
        getattr(pylossops, f"{name}_grad")(x, x)
    for options in ({"return_hess": True}, {"label_smoothing": 0.1}, {"softcap": 3.0}):
        pylossops.cross_entropy(x, labels, **training, **options)
    pylossops.kl_div_with_logits(x, x, **training)
    pylossops.kl_div_with_logits(x, x, reverse=True, **training)
    pylossops.js_div_with_logits(x, x, **training)
    pylossops.token_log_probs_grad(x, labels, 1.0, **UNCHECKED)
    pylossops.softmax_entropy(x, **training)
    pylossops.softmax_focal_loss(x, labels, **training)
    pylossops.dice_loss(x, x, **training)


@pytest.fixture(params=[48, 99, 227], ids=["sm_60", "sm_86", "sm_90"])
def most_bytes(request, emulator):
    before = emulator.set_most_shared_bytes(request.param * KIB)
    yield request.param * KIB
    emulator.set_most_shared_bytes(before)


def most_in_a_block(launches):
    static = listed_static_shared()
    takers = {(each.name, each.shared_bytes) for each in launches if each.shared_bytes}
    return max(static[short_name(name)] + dynamic for name, dynamic in takers)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_rows_of_any_width_can_be_launched(most_bytes, dtype):
    launches, labels = [], HostArray((9,), "i8")  # fewer rows would be split among blocks
    with intercepting(1, launches.append) as emulator:
        for width in WIDTHS:
            call_each_row_op(HostArray((9, width), dtype), labels)
            emulator.synchronize()
    assert 0.9 * most_bytes < most_in_a_block(launches) <= most_bytes


def test_targets_of_any_length_can_be_launched(most_bytes):
    launches, x = [], HostArray((1400, 1, 2), "f4")  # its second try is in float64
    with intercepting(1, launches.append):
        for length in range(31, 1400, 32):
            pylossops.ctc_loss(x, HostArray((1, length), "i8"), **UNCHECKED)
    assert 32 * KIB < most_in_a_block(launches) <= 48 * KIB
    assert launches[-2].shared_bytes == 0  # the longest target has its states in global memory
