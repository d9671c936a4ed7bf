"""The rules for arrays, on a small call of every function."""

import inspect

import numpy as np
import pytest

import pylossops
from tests.oracle import assert_right, check_call
from tests.stress.every_call import bits, fits, other_calls, outputs_like, row_calls, stretched
from tests.support import each_value, every_float, every_layout, for_each


def for_each_call(check, rows=3, width=19, dtype="f4"):
    for_each([*row_calls(rows, width, dtype, -1), *other_calls(rows, width, dtype)], check)


@each_value
@every_float
@every_layout
def test_layouts(ops, layout, dtype):
    def check(each):
        moved = each.with_arrays(layout)
        out = tuple(layout(a) if a.ndim else None for a in outputs_like(each()))
        results = moved(out=out, device=ops.device)
        assert all(to is None or to is result for to, result in zip(out, results, strict=True))
        results = tuple(result.astype(result.dtype.name) for result in results)
        assert_right(results, each.name, *each.arguments, **each.options)
        assert bits(moved.arrays) == bits(map(layout, each.arrays))

    for_each_call(check, dtype=dtype)


def test_the_other_arrays_may_be_wider(ops):
    def check(each):
        main = each.main_operand
        wide = each.with_arrays(lambda a: np.float64(a) if a.dtype == "f4" and a is not main else a)
        check_call(ops, each.name, *wide.arguments, **wide.options)

    for_each_call(check)


@each_value
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8"])
def test_whole_numbers_count_as_float64(ops, dtype):
    """But for pooling, which keeps them."""

    def check(each):
        main = each.main_operand
        whole = each.with_arrays(lambda a: (25 * a).astype(int).astype(dtype) if a is main else a)
        if "pool" not in each.name and each.name != "binary_cross_entropy":  # it wants [0, 1]
            check_call(ops, each.name, *whole.arguments, **whole.options)

    for_each_call(check, dtype="f8")


def test_no_rows(ops):
    def check(each):
        empty = each.with_arrays(lambda array: stretched(array, 0))
        # These have rows that may be frames, or part of an image.
        if each.name not in ("dice_loss", "ctc_loss", "rnnt_loss", "ssim_loss", "ms_ssim_loss"):
            check_call(ops, each.name, *empty.arguments, **empty.options)

    for_each_call(check)


def test_a_bad_array_or_out_is_named_and_changes_nothing():
    def check(each):
        results, before = each(), bits(each.arrays)
        out = tuple(next((a for a in each.arrays if fits(r, a)), None) for r in results[:1])
        out += (None,) * (len(results) - 1)
        function = getattr(pylossops, each.name)
        name, named = (
            function.__name__,
            inspect.signature(function).bind_partial(*each.arguments).arguments,
        )
        named |= each.options
        for bad in each.arrays[each.name.startswith("max_pool_grad") :]:  # that reads no x
            culprits = "|".join(key for key, value in named.items() if value is bad)
            with pytest.raises(TypeError, match=rf"^{name}\(\): ({culprits}) has dtype complex64"):
                each.with_arrays(lambda a, bad=bad: a.astype("c8") if a is bad else a)(out=out)
        with pytest.raises(ValueError, match=rf"^{name}\(\): out.* has shape \(99,\), expected"):
            each(out=(*out[:-1], np.ones(99, results[-1].dtype)))
        assert bits(each.arrays) == before

    for_each_call(check)
