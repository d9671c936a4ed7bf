"""Names, signatures, the forms in place, every dtype, and errors."""

import inspect
import pickle
import re

import numpy as np
import pytest

import pylossops
from pylossops import c_ops
from tests.c_ops.table import OVERWRITTEN, PARAMETERS, calls, placed, run
from tests.support import (
    FLOATS,
    ROOT,
    as_tuple,
    assert_all_same_bits,
    assert_same_bits,
    each_value,
    every_float,
    f32,
    for_each,
    nan,
    to_host,
)

SEQUENCES = {  # tests/sequences/ calls these
    "warpctc": ["logits", "label", "logits_length", "labels_length", "blank", "norm_by_times"],
    "warprnnt": ["input", "label", "input_lengths", "label_lengths", "blank", "fastemit_lambda"],
    "viterbi_decode": ["potentials", "transition_params", "lengths", "include_bos_eos_tag"],
}
HAVE_DEFAULTS = {"gelu", "softplus"}  # as they have in Paddle


def test_names_and_signatures():
    wanted = PARAMETERS | SEQUENCES | {f"{name}_": PARAMETERS[name] for name in OVERWRITTEN}
    assert sorted(c_ops.__all__) == sorted(wanted)
    for name, names in wanted.items():
        function = getattr(c_ops, name)
        parameters = inspect.signature(function).parameters
        assert list(parameters) == names
        assert any(p.default is not p.empty for p in parameters.values()) == (name in HAVE_DEFAULTS)
        assert function.__doc__
        assert pickle.loads(pickle.dumps(function)) is function


def test_the_manual_names_every_op():
    page = set(re.findall(r"\w+", (ROOT / "docs/c_ops.md").read_text("utf-8")))
    assert {name.removesuffix("_grad") for name in PARAMETERS | SEQUENCES} <= page


def test_the_table_calls_every_op():
    called = {call.name for call in calls(FLOATS[2])}
    assert called == {name for name in PARAMETERS if not name.startswith("c_softmax")}


@each_value
@every_float
def test_in_place(ops, dtype):
    def check(call):
        arguments = [placed(ops, np.copy(a) if np.ndim(a) else a) for a in call.arguments]
        over = arguments[PARAMETERS[call.name].index(OVERWRITTEN[call.name])]
        got = as_tuple(getattr(c_ops, f"{call.name}_")(*arguments))
        assert got[0] is over
        assert_all_same_bits(got, as_tuple(run(ops, call.name, *call.arguments)))
        for now, before in zip(arguments, call.arguments, strict=True):
            assert now is over or np.array_equal(to_host(now), before)

    for_each([call for call in calls(dtype) if call.name in OVERWRITTEN], check)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_16_bit_results_are_float32s_rounded(ops, dtype):
    def check(call):
        wide = [f32(a) if getattr(a, "dtype", None) is dtype else a for a in call.arguments]
        results = (as_tuple(run(ops, call.name, *each)) for each in (call.arguments, wide))
        dtypes = dtype, "f4" if call.name == "nll_loss" else dtype
        for got, want, wanted_type in zip(*results, dtypes, strict=False):
            if want is not None:
                np.testing.assert_array_equal(got, want.astype(wanted_type), strict=True)

    for_each(calls(dtype), check)


def test_the_class_parallel_ops_are_the_top_level_ones(ops):
    x, label, weight = f32([[0, 1, 3], [2, 1, 0]]), np.array([[2], [0]]), f32([[0.5], [2]])
    multi = "c_softmax_with_multi_label_cross_entropy"
    for name, *arguments in [
        ("c_softmax_with_cross_entropy", x, label, 0, 0, 0, 1),
        ("c_softmax_with_cross_entropy_grad", x, label, weight, 0, 0, 0, 1),
        (multi, x, label, weight, 0, False, 0, 0, 1),
        (f"{multi}_grad", x, label, weight, weight, 0, True, 0, 0, 1),
    ]:
        got, want = run(ops, name, *arguments), getattr(ops, name)(*arguments)
        assert_all_same_bits(as_tuple(got), as_tuple(want))


def test_any_array_of_a_wrong_shape_is_refused(ops):
    def check(call):
        arrays = [i for i, a in enumerate(call.arguments) if isinstance(a, np.ndarray)]
        for index in arrays[1:]:
            if (call.name, index) != ("silu_grad", 1):  # which is not read
                arguments = list(call.arguments)
                arguments[index] = np.zeros((5, 1, 3, 3, 3), arguments[index].dtype)
                with pytest.raises(ValueError, match=r"^\w+\(\): \w+ has shape"):
                    run(ops, call.name, *arguments)

    for_each(calls(FLOATS[2]), check)


X, LABELS = f32([[0.5, 0.25], [0.75, 0.125]]), np.array([0, 1])


@each_value
@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("bce_loss_", (4 * X, X), r"input is 2 at position \(0, 0\), expected a probability"),
        ("bce_loss_", (X, 255 * X), r"label is 127.5 at position \(0, 0\)"),
        ("log_loss", (X, X, -1.0), "epsilon is -1"),
        ("huber_loss", (X, X, 0.0), "delta is 0"),
        ("huber_loss_grad", (X, X, nan), "delta is nan"),
        ("kldiv_loss", (X, X, "average", False), "reduction is 'average'"),
        ("nll_loss", (X, LABELS + 1, None, -100, "mean"), r"label is 2 at position \(1,\)"),
        ("nll_loss", (X, LABELS, None, -100, "batchmean"), "reduction is 'batchmean'"),
        ("nll_loss", (X[0], LABELS, None, -100, "sum"), r"input has shape \(2,\)"),
        ("nll_loss_grad", (X, -LABELS, None, 2.0, 1.0, -100, "mean"), "label is -1"),
        ("label_smooth", (X, None, 1.5), "epsilon is 1.5"),
        ("label_smooth", (f32(1), None, 0.5), r"label has shape \(\)"),
        ("selu_grad", (X, X, 1.0, -1.0), "alpha is -1"),
        ("hardtanh_", (X, 1.0, 0.0), "t_min is 1"),
        ("sin_grad_", (X, X[0]), r"out_grad has shape \(2,\)"),
        ("cross_entropy_with_softmax_", (X, LABELS + 1, False, True, True, -100, -1), "label is 2"),
    ],
)
def test_an_error_leaves_the_inputs_intact(ops, name, arguments, message):
    given = [placed(ops, np.copy(a) if np.ndim(a) else a) for a in arguments]
    with pytest.raises(ValueError, match=rf"^{name}\(\): {message}"):
        getattr(c_ops, name)(*given)
    assert all(
        str(to_host(now)) == str(before) for now, before in zip(given, arguments, strict=True)
    )


def test_what_cannot_be_written_over():
    for x, error in (
        [[1.0], TypeError],
        [LABELS, TypeError],
        [np.broadcast_to(X, X.shape), ValueError],
    ):
        with pytest.raises(error, match=r"^relu_\(\): x "):
            c_ops.relu_(x)
    with pytest.raises(TypeError, match=r"^gelu\(\): approximate"):
        c_ops.gelu(X, "sigmoid")
    assert_same_bits(c_ops.gelu(X, "none"), pylossops.gelu(X))
