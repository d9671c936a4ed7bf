"""Every activation and gradient against the reference, and what they share as array functions."""

import inspect

import numpy as np
import pytest

import pylossops
from pylossops import reference
from pylossops.testing import gradcheck
from tests.activations.table import DEFAULT_OPS, GRADIENTS, OPS, ordinary, whole_range
from tests.support import (
    assert_accurate,
    assert_all_same_bits,
    assert_same_bits,
    each_value,
    every_float,
    f32,
    for_each,
    nan,
)

ALIASES = {
    "brelu": "hardtanh",
    "soft_shrink": "softshrink",
    "hard_shrink": "hardshrink",
    "hard_sigmoid": "hardsigmoid",
}
DEFAULT_GRADIENTS = [op for op in GRADIENTS if not op.given]


def as_out(arrays):
    return tuple(arrays) if len(arrays) > 1 else arrays[0]


# Names


def test_the_table_has_every_activation():
    functions = filter(inspect.isfunction, vars(pylossops).values())
    public = {f.__name__ for f in functions if "._activations." in f.__globals__["__name__"]}
    assert public == {op.name for op in OPS}
    assert public <= set(reference.__all__)


@pytest.mark.parametrize("module", [pylossops, reference])
def test_older_names_are_aliases(module):
    for old, new in ALIASES.items():
        for suffix in ("", "_grad"):
            assert getattr(module, old + suffix) is getattr(module, new + suffix)
            assert old + suffix in module.__all__


# Values


@every_float
def test_whole_range(ops, dtype):
    for_each(OPS, lambda op: op.check(ops, *op.operands(whole_range(op, dtype))))


def test_gradients_are_the_derivatives(ops):
    def check(op):
        lower = op.at_order(op.order - 1)
        x = np.array([-3.6, -1.3, -0.2, 0.15, 0.8, 2.2])  # clear of every kink in the table
        x = x[(x > op.row.domain[0]) & (x < op.row.domain[1])]
        arrays = lower.operands(x)
        saved = [op.main_operand(x), *arrays[1:]] if op.results == len(arrays) else arrays[:1]
        for result, varied in enumerate(range(len(arrays) - op.results, len(arrays))):
            gradcheck(
                lambda a, i=varied: np.stack(lower(ops, *arrays[:i], a, *arrays[i + 1 :])),
                lambda _, upstream, i=result: op(ops, *saved, *upstream)[i],
                arrays[varied],
            )

    for_each(GRADIENTS, check)


def test_none_counts_as_zero_in_a_triple_gradient(ops):
    def check(op):
        y, d, v, p, q = op.operands(ordinary(op, "f4", 37))
        for last in [(p, None), (None, q), (None, None)]:
            zeros = [np.zeros_like(y) if a is None else a for a in last]
            np.testing.assert_array_equal(op(ops, y, d, v, *last), op(ops, y, d, v, *zeros))

    for_each([op for op in OPS if op.order == 3], check)


def test_elu_grad_does_not_read_y(ops):
    x, out_grad = f32([-2, 0, 3]), f32([1, 2, 3])
    assert_same_bits(ops.elu_grad(x, f32([nan] * 3), out_grad), ops.elu_grad(x, None, out_grad))


# Arrays


def canonical(array):
    """The sign and payload of a NaN are not promised."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(array), array.dtype.type(nan), array)


@every_float
def test_results_do_not_depend_on_position(ops, dtype):
    # Sorting gathers the rare lanes, and shuffling puts each beside ordinary ones.
    def check(op):
        arrays = op.operands(whole_range(op, dtype))
        whole = op(ops, *arrays)
        ascending = np.argsort(arrays[0].astype("f8"))
        for order in (ascending, np.random.default_rng(3).permutation(ascending)):
            moved = op(ops, *(a[order] for a in arrays))
            assert_all_same_bits(map(canonical, moved), (canonical(a[order]) for a in whole))

    for_each(DEFAULT_OPS, check)


def check_lengths(ops, dtype, lengths):
    def check(op):
        arrays = op.operands(ordinary(op, dtype, 1100))
        whole = np.stack(op(ops, *arrays))
        for length in lengths:
            part = slice(length % 5, length % 5 + length)
            got, want = np.full((2, op.results, length + 2), 7, dtype)
            want[:, 1:-1] = whole[:, part]
            op(ops, *(a[part] for a in arrays), out=as_out(got[:, 1:-1]))
            assert got.tobytes() == want.tobytes(), f"length {length}"

    for_each(DEFAULT_OPS, check)


@every_float
def test_every_tail_length_on_a_cpu(cpu_ops, dtype):
    check_lengths(cpu_ops, dtype, [*range(66), 255, 256, 257, 511, 512, 513, 1023, 1024, 1025])


@every_float
def test_every_tail_length_on_a_gpu(gpu_ops, dtype):
    check_lengths(gpu_ops, dtype, [*range(16 // dtype.itemsize + 2), 1025])  # it loads 16 bytes


@each_value
@every_float
def test_upstream_gradients_broadcast(ops, dtype):
    picks = [np.s_[0, 0, 0], np.s_[0, 0], np.s_[0, :, :1], np.s_[:, :1]]

    def check(op):
        main, *upstream = op.operands(ordinary(op, dtype, (2, 3, 19)))
        cases = [[a[picks[(i + j) % 4]] for j, a in enumerate(upstream)] for i in range(4)]
        for small in [*cases, [-1.5] * len(upstream)]:
            full = [np.full(main.shape, a, dtype) for a in small]
            assert_all_same_bits(op(ops, main, *small), op(ops, main, *full))

    for_each([op for op in DEFAULT_GRADIENTS if op.name != "elu_grad"], check)


def test_scalars_and_lists(ops):
    def check(op):
        for main in (0.75, [1, 2]):
            op.check(ops, main, *[np.ones(np.shape(main))] * (len(op.arrays) - 1))

    for_each(DEFAULT_OPS, check)


# Errors


def assert_refused(error, op, argument, arrays, **options):
    """It names the function and the argument, and spares an input that is given as out."""
    before = arrays[0].copy()
    options.setdefault("out", as_out([arrays[0], *[None] * (op.results - 1)]))
    with pytest.raises(error, match=rf"^{op.name}\(\): (?=.*\b{argument}\b).*expected"):
        op(pylossops, *arrays, **options)
    assert_same_bits(arrays[0], before)


def test_bad_attributes():
    def check(op):
        arrays = op.operands(ordinary(op, "f4", 3))
        numbers = [name for name, value in op.attributes().items() if isinstance(value, float)]
        for bad in [*op.row.refused, *({name: nan} for name in numbers)]:
            assert_refused(ValueError, op, *bad, arrays, **bad)
            with pytest.raises(ValueError, match=rf"^reference.{op.name}\(\): "):
                op(reference, *arrays, **bad)
        for name in op.attributes():
            for bad in ("tanh", None, 1j, f32([1, 2])):
                assert_refused(TypeError, op, name, arrays, **{name: bad})

    for_each([op for op in DEFAULT_OPS if op.attributes()], check)


def test_a_beta_that_is_zero_in_the_compute_type():
    with pytest.raises(ValueError, match=r"softplus\(\): .*beta"):
        pylossops.softplus(f32([1]), beta=1e-60)
    assert_accurate(pylossops.softplus([1.0], beta=1e-60), [np.log(2) * 1e60])


def test_bad_upstream_gradients():
    def check(op):
        arrays = op.operands(ordinary(op, "f4", 3))
        for i, name in enumerate(op.arrays[1:], 1):
            bad = [(ValueError, np.ones(2)), (ValueError, np.ones((2, 3)))]
            bad += [(TypeError, True), (TypeError, np.ones(3, complex))]
            bad += [] if name.endswith("_grad_grad") else [(TypeError, None)]
            for error, value in bad:
                assert_refused(error, op, name, [*arrays[:i], value, *arrays[i + 1 :]])

    for_each(DEFAULT_GRADIENTS, check)


@pytest.mark.parametrize("module", [pylossops, reference])
def test_elu_grad_notices_a_missing_or_misshapen_y(module):
    x, out_grad, alpha = f32([-1, 2]), f32([1, 1]), 1.5
    with pytest.raises(ValueError, match=r"elu_grad\(\): .*out_grad has shape \(\), expected"):
        module.elu_grad(x, out_grad, alpha)
    with pytest.raises(ValueError, match=r"elu_grad\(\): .*y has shape \(1,\), expected"):
        module.elu_grad(x, x[:1], out_grad)
