"""Every function against Paddle itself, and the inputs on which Paddle is wrong."""

import functools

import numpy as np

from tests.c_ops.table import OVERWRITTEN, calls, run
from tests.peers import assert_agree
from tests.support import as_tuple, both_precisions, f32, for_each, inf, nan, peer

ONLY_FLOAT32 = ("log_loss", "hinge_loss")


def by_paddle(name, *arguments):
    paddle = peer("paddle")
    tensors = [paddle.to_tensor(a) if isinstance(a, np.ndarray) else a for a in arguments]
    results = as_tuple(getattr(paddle._C_ops, name)(*tensors))
    return [each.numpy() if each._is_initialized() else None for each in results]


@functools.cache
def paddles_results(call, suffix):
    return by_paddle(call.name + suffix, *call.arguments)


@both_precisions
def test_the_same_results(ops, dtype):
    def check(call):
        for suffix in ("", "_")[: 1 + (call.name in OVERWRITTEN)]:
            copies = [a.copy() if isinstance(a, np.ndarray) else a for a in call.arguments]
            got = as_tuple(run(ops, call.name + suffix, *copies))
            want = paddles_results(call, suffix)
            assert [getattr(a, "dtype", None) for a in got] == [
                getattr(a, "dtype", None) for a in want
            ]
            assert_agree(*([a for a in each if a is not None] for each in (got, want)), least=1)

    for_each(
        [c for c in calls(dtype) if dtype == "f4" or not c.name.startswith(ONLY_FLOAT32)], check
    )


ONE, ZERO, LABEL = f32([1]), f32([0]), np.array([0])
# The table in docs/c_ops.md: the call, and what we and Paddle give first.
DIFFERENCES = [
    (("sigmoid_cross_entropy_with_logits_grad", ZERO, ZERO, None, ONE, False, -100), 0.5, -0.5),
    (("sigmoid_cross_entropy_with_logits", ZERO, f32([0.3]), None, False, 0), 0.6931, 0),
    (("sigmoid_cross_entropy_with_logits", ZERO, ZERO, None, True, 0), 0, nan),
    (("log_softmax", f32([0, 500]), -1), -500, -64),
    (("cross_entropy_with_softmax_grad", f32([[2, 5]]), f32([[0.5, 0.5]]), f32([[1]]), True, True,
      True, -100, -1), 1.5, -1.5),
    (("nll_loss_grad", f32([[0]]), LABEL, ZERO, f32(0), f32(1), -100, "mean"), 0, nan),
    (("kldiv_loss", ZERO, f32([-inf]), "none", True), 0, nan),
    (("log_loss", f32([[0]]), f32([[0]]), 0.0), 0, nan),
    (("huber_loss_grad", f32([nan]), ONE, 1.0), nan, 1),
    (("silu_grad", f32([-800]), ZERO, ONE), 0, nan),
    (("swish", f32([-inf])), 0, nan),
    (("mish", f32([-40]), 20.0), -1.699e-16, 0),
    (("selu", f32([-1e-20]), 1.0, 1.0), -1e-20, 0),
    (("bce_loss", f32([1e-20]), ZERO), 1e-20, 0),
]  # fmt: skip


def test_the_documented_differences(ops):
    def check(case):
        call, *wanted = case
        got = [each[0].flat[0] for each in (as_tuple(run(ops, *call)), by_paddle(*call))]
        np.testing.assert_allclose(got, wanted, 1e-3, atol=1e-35)

    for_each(DIFFERENCES, check)
