"""Shapes, layouts and thread counts that reach each schedule of the training losses over rows."""

import itertools
import sys

import numpy as np
import pytest

import pylossops
from tests.cuda.plans import reaching
from tests.oracle import Through
from tests.rows.checks import special_rows
from tests.rows.placements import PLACEMENTS
from tests.rows.training_checks import FORMS, every_form
from tests.support import (
    FLOATS,
    LAYOUTS,
    assert_same_bits,
    both_precisions,
    every_float,
    run_python,
)
from tools.accuracy.row_inputs import logits

# One for each formula and kind of target, where the arrays are large.
MAIN_FORMS = ["all on labels", "all on probabilities", "hess", "nll", "kl", "dice"]
main_forms = pytest.mark.parametrize("form", [FORMS[name] for name in MAIN_FORMS], ids=MAIN_FORMS)


@every_form
@every_float
def test_class_counts_beside_each_limit(cpu_ops, form, dtype):
    for classes in (1, 2, 3, 15, 16, 17, 63, 64, 128, 129, 257) if dtype == "f4" else (3, 17, 129):
        form.check(cpu_ops, logits((35, classes), dtype))


@every_form
@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_row_sizes_beside_each_limit_of_a_gpu(gpu_ops, form, dtype):
    limits = [8, 16, 32, 40, 248, 256, 264, 1024, 1040, 8192, 8208]
    for row_bytes in limits if dtype == "f4" else (16, 40, 256, 264, 784):
        x = logits((19 if row_bytes < 300 else 3, row_bytes // dtype.itemsize), dtype)
        with reaching(gpu_ops) as ops:
            form.check(ops, x)


@main_forms
def test_several_tiles_and_rows_that_are_split_on_a_gpu(gpu_ops, form):
    with reaching(gpu_ops, {"parts": 4}) as ops:
        for shape in [(2200, 2), (300, 16), (1, 2, 700), (2, 131, 45), (1, 57_352)]:
            form.check(ops, logits(shape), 1)


@main_forms
@every_float
def test_few_long_rows(cpu_ops, form, dtype):
    """From 128 KB on they are split among threads, in segments of 64 KB."""
    counts = {"float32": [16_384, 32_767, 32_768, 49_153], "float64": [16_383, 16_385]}
    for classes in counts.get(dtype.name, [32_769]):
        form.check(cpu_ops, logits((1, classes), dtype))


def repeated(ops, times):
    """Gives each row's results from among that many copies, which must have the same bits."""

    def call(name, x, target, weight=None, **options):
        def tiled(value):
            return np.concatenate([value] * times) if isinstance(value, np.ndarray) else value

        options = {key: tiled(value) for key, value in options.items()}
        options |= {} if weight is None else {"weight": weight}
        results = getattr(ops, name)(tiled(x), tiled(target), **options)
        assert all((each[len(x) :] == each[: -len(x)]).all() for each in results)
        return tuple(each[: len(x)] for each in results)

    return Through(call)


@main_forms
@pytest.mark.parametrize(("dtype", "classes"), [("f4", 61_440), ("f4", 65_537), ("f8", 32_769)])
def test_many_long_rows(cpu_ops, form, dtype, classes):
    """32 rows are not split among threads, but one of over 256 KB has several segments."""
    form.check(repeated(cpu_ops, 32), logits((1, classes), dtype), reduction="none")


@every_form
@every_float
def test_class_axis_not_last(ops, form, dtype):
    for shape in [(3, 2, 100), (3, 21, 16), (2, 131, 3), *[(1, 600, 65)] * (ops.device is None)]:
        if dtype == "f4" or shape[1] < 200:
            form.check(ops, logits(shape, dtype), 1)


@every_form
def test_every_axis(ops, form):
    for shape in [(7,), (4, 5), (2, 1, 3, 2, 5)]:
        for axis in range(-1, len(shape)):
            form.check(ops, logits(shape), axis)


@every_form
def test_transposed_and_broadcast_logits(ops, form):
    x = logits((4, 5, 6, 7))
    for view in (x.transpose(2, 0, 3, 1), np.broadcast_to(x[:1, :, :1], x.shape)):
        for axis in (0, 1, 3):
            form.check(ops, view, axis)


@main_forms
def test_sorted_rows(cpu_ops, form):
    # On the way up, the maximum so far changes at every step.
    for shape, axis in [((1, 33_000), 1), ((2100, 5), 0)]:
        form.check(cpu_ops, np.sort(logits(shape, deviation=12), axis), axis)


@main_forms
def test_special_values_in_a_row_that_is_split(cpu_ops, form):
    x = special_rows(32_769, "f4")[[0, 7, 14, 9, 4, 5]]
    form.check(cpu_ops, x, reduction="none", sample_weight=None)


@every_form
@pytest.mark.parametrize("place", PLACEMENTS.values(), ids=PLACEMENTS)
def test_layouts(ops, form, place):
    cases = [((19, 10), "f4"), ((3, 140), "f2"), ((2, 5, 19), "f8")]
    for turn, layout in enumerate(LAYOUTS.values()):
        for shape, dtype in cases[turn % 3 :][:2]:
            form.check(place(layout, ops), logits(shape, dtype), 1)


@every_form
@both_precisions
def test_each_result_over_each_input(ops, form, dtype):
    long_rows = [(2, 33_000)] * (ops.device is None)
    for shape in [(35, 10), (5, 70), (3, 300), (2, 21, 19), *long_rows]:
        x = logits(shape, dtype)
        target, options = form.arguments(x, 1)
        given = {"x": x, "target": target.astype(dtype), **options, "reduction": "none"}

        def call(x, target, **options):
            return getattr(ops, form.name)(x, target, **options)

        want = call(**given)
        arrays = {name: each for name, each in given.items() if isinstance(each, np.ndarray)}
        for index, name in itertools.product(range(len(want)), arrays):
            if arrays[name].shape == want[index].shape:
                own = pylossops.cuda.to_device(arrays[name]) if ops.device else arrays[name].copy()
                out = tuple(own if i == index else None for i in range(len(want)))
                results = call(**given | {name: own}, out=out)
                assert results[index] is own
                for got, wanted in zip(results, want, strict=True):
                    assert_same_bits(got.numpy() if hasattr(got, "numpy") else got, wanted)


@every_form
def test_special_rows_change_no_bit_of_their_neighbours(ops, form):
    for classes in (3, 31, 140):
        x = logits((36, classes))
        target, options = form.arguments(x)
        function, options = getattr(ops, form.name), options | {"reduction": "none"}
        want = function(x, target, **options)
        x[1::2] = special_rows(classes, "f4")
        for got, wanted in zip(function(x, target, **options), want, strict=True):
            assert_same_bits(got[::2], wanted[::2])


@pytest.mark.usefixtures("restore_threads")
@every_form
def test_same_bits_at_any_thread_count(cpu_ops, form):
    for shape in [(9001, 10), (101, 1000), (2, 70_001), (2, 21, 2001), (1, 1500, 70)]:
        x = logits(shape)
        target, options = form.arguments(x, 1)
        options |= {"reduction": "mean", "out_grad": None}
        results = []
        for threads in (1, 3):
            pylossops.set_num_threads(threads)
            results.append(getattr(cpu_ops, form.name)(x, target, **options))
        for pair in zip(*results, strict=True):
            assert_same_bits(*pair)


@pytest.mark.measures_memory
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_full_size_temporary():
    run_python(
        """
        import numpy as np
        from tests.rows.training_checks import DICE, FORMS
        from tests.stress.every_call import call
        from tests.stress.limit_scenarios import MIB, memory_error, only_room_for

        for shape in [(2048, 2048), (32, 131_072), (8, 512, 1024)]:
            row = np.ones((1, *shape[1:]), "f4")
            for x in (np.ones(shape, "f4"), np.ones(shape[::-1], "f2").T):
                hess = np.empty_like(x)
                for form in FORMS.values():
                    target, options = form.arguments(row, 1)
                    target = np.broadcast_to(target, (len(x), *target.shape[1:]))
                    each = call(form.name, x, target, **options)
                    more = [hess] * ("return_hess" in options)
                    with only_room_for(4 * MIB):  # a byte for each logit
                        assert memory_error(each, out=(None, x[::-1], *more))  # needs a copy
                        assert memory_error(each, out=(None, x, *more)) is None, str(each)
                        if more:
                            assert memory_error(each, out=(None, hess, x)) is None, str(each)
        x, mask = np.ones((8, 4, 256, 512), "f4"), np.ones((8, 256, 512, 4), bool)
        each = call(DICE, x, np.moveaxis(mask, -1, 1), return_grad=True, out=(None, x))
        with only_room_for(4 * MIB):
            for axis in (None, (0, 2, 3), (2, 3), (1, 3)):
                assert memory_error(each, axis=axis) is None, axis
        """,
        PYLOSSOPS_NUM_THREADS="1",
    )
