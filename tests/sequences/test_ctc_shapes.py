"""Sizes on both sides of each limit, long sequences, layouts and working memory."""

import functools

import numpy as np
import pytest

from pylossops import reference
from tests.cuda.plans import is_emulated, reaching
from tests.sequences.checks import (
    EACH,
    Problem,
    both_inputs,
    joined,
    labels,
    logits,
    long_problem,
    random_problem,
)
from tests.support import (
    FLOATS,
    INTEGERS,
    LAYOUTS,
    assert_all_same_bits,
    assert_same_bits,
    both_precisions,
    each_value,
    every_float,
    f32,
    linux_only,
    run_python,
)
from tools.accuracy.hard_rows import LONG_KINDS


@functools.cache
def of_sizes(sizes, dtype, spare_frames=6):
    """A sequence for each target length, with a few more frames than its repeats need."""
    targets = labels((len(sizes), max(sizes)), 9)
    repeats = [np.sum(np.diff(row[:size]) == 0) for row, size in zip(targets, sizes, strict=True)]
    frames = np.add(sizes, repeats) + spare_frames
    x = logits((frames.max(), len(sizes), 9)).astype(dtype)
    return Problem(x, targets, input_lengths=frames, target_lengths=sizes)


@both_precisions
@pytest.mark.parametrize("spare_frames", [0, 9])
def test_target_lengths_beside_each_vector_width(ops, dtype, spare_frames):
    sizes = (0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 48, 63, 64, 65)
    loss, _ = of_sizes(sizes, dtype, spare_frames).check(ops)
    assert np.isfinite(loss).all()


@both_precisions
def test_target_lengths_beside_each_block_size(ops, dtype):
    of_sizes((255, 256, 257, 511, 512, 513), dtype).check(ops)


@functools.cache
def of_classes(classes, dtype):
    targets = labels((2, 3), classes, -1)
    targets[0, 1] = classes - 2
    return Problem(logits((6, 2, classes), dtype), targets, blank=-1)


@every_float
def test_class_counts_beside_each_limit(ops, dtype):
    for classes in (2, 7, 8, 9, 15, 16, 17, 33, 128, 129, 1025, 5003):
        of_classes(classes, dtype).check(ops, loss_alone=False)


def test_only_a_blank(ops):
    loss, grad = Problem(logits((4, 2, 1)), np.zeros((2, 0), int)).check(ops)
    assert not loss.any()
    assert not grad.any()


@functools.cache
def checkpointed(dtype, use_softmax):
    """Lengths on both sides of a CPU's limit for a whole table, and of a square."""
    frames = [1025, 1024, 1023, 650, 550]
    x = logits((max(frames), len(frames), 7), dtype)
    sizes = [100, 70, 129, 110, 100]
    options = {"input_lengths": frames, "target_lengths": sizes, "use_softmax": use_softmax}
    return Problem(x, labels((len(frames), 129), 7), **options)


@pytest.mark.parametrize(("dtype", "use_softmax"), [("f2", True), ("f4", False), ("f8", True)])
def test_checkpointed_sequences(ops, dtype, use_softmax):
    problem = checkpointed(dtype, use_softmax)
    _, want = problem.check(ops)
    x = problem.x.copy()  # the recomputed frames must not have been overwritten
    assert_same_bits(problem.but(x=x).run(ops, out=(None, x))[1], want)


def test_a_checkpointed_sequence_on_a_gpu(gpu_ops):
    problem = Problem(logits((1500, 5)), labels(740, 5))
    x = problem.x.copy()
    with reaching(gpu_ops, {"kernel": "run_sequences", "threads": 512}) as ops:
        problem.compare(problem.but(x=x).run(ops, out=(None, x)))


@each_value
@pytest.mark.parametrize("kind", LONG_KINDS)
def test_20000_frames(ops, kind):
    long_problem(kind).check(ops)


@pytest.mark.parametrize("frames", [4096, 20_000])
def test_two_far_places_for_a_label_and_a_trickle_between(cpu_ops, frames):
    """Each frame between adds less than float32 can hold beside what the first place gave."""
    x = np.zeros((frames, 2), "f4")
    x[:, 1], x[[0, -1], 1] = -16.7, 0
    Problem(x, [1]).check(cpu_ops)


def test_20000_frames_in_float64(ops):
    problem = long_problem("random", "f8")
    problem.want = long_problem("random").want
    problem.check(ops)


@both_inputs
def test_losses_on_both_sides_of_the_limit_of_float32_exponents(ops, use_softmax):
    costs = np.array([1e4, 3e5, 6e5, 7e5, 7.3e5, 8e5, 1.5e6, 3e6, 1e7])
    x = logits((12, len(costs), 4), "f8")
    x[..., 1:3] -= costs[:, None] / 4
    targets = [[1, 2, 2, 1]] * len(costs)
    problem = Problem(x.astype("f4"), targets, use_softmax=use_softmax)
    _, want = problem.check(ops)
    x = problem.x.copy()
    assert_same_bits(problem.but(x=x).run(ops, out=(None, x))[1], want)


@each_value
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("shape", [(0, 2, 3), (4, 0, 3), (0, 0, 3), (0, 3)], ids=str)
def test_empty_batches(ops, shape, reduction):
    for width in (0, 2):
        targets = np.full((*shape[1:-1], width), -1)
        loss, _ = Problem(np.zeros(shape, "f4"), targets, reduction=reduction).check(ops)
        assert not loss.any()


def test_one_sequence(ops):
    x, target = logits((9, 4)), np.array([1, 3, 3, 0])
    want = ops.ctc_loss(x[:, None], target[None], [8], [3], **EACH)
    for library in (ops, reference):
        for lengths in [(8, 3), ([8], [3])]:
            loss, grad = library.ctc_loss(x, target, *lengths, **EACH)
            np.testing.assert_allclose(loss, want[0][0], 1e-6)
            np.testing.assert_allclose(grad, want[1][:, 0], atol=1e-4)
            assert (loss.shape, grad.shape) == ((), x.shape)


def test_one_length_for_all(ops):
    x, targets = logits((9, 3, 4)), labels((3, 4), 4)
    want = Problem(x, targets, input_lengths=[8] * 3, target_lengths=[2] * 3).check(ops)
    for given in (targets, joined(targets, [2] * 3)):
        got = Problem(x, given, input_lengths=8, target_lengths=2).check(ops)
        assert_all_same_bits(got, want)


def test_labels_and_lengths_of_any_dtype(ops):
    problem = random_problem(1)
    want = problem.run(ops)
    for dtype in (*INTEGERS, *FLOATS, ">i4"):
        lengths = {k: v.astype(dtype) for k, v in problem.options.items() if "lengths" in k}
        got = problem.but(targets=problem.targets.astype(dtype), **lengths).run(ops)
        assert_all_same_bits(got, want)
    Problem(logits((4, 2)), [True, True], target_lengths=True).check(ops)


def batch_first(array):
    return array.swapaxes(0, 1).copy().swapaxes(0, 1) if array.ndim == 3 else array.copy()


@functools.cache
def with_every_array(dtype, classes):
    return Problem(
        logits((9, 3, classes), dtype), labels((3, 4), classes),
        input_lengths=np.array([9, 2, 7]), target_lengths=np.array([4, 3, 2]),
        sample_weight=np.array([1, 2, 0.5]), out_grad=np.array([3, 1, -2.0]),
    )  # fmt: skip


@each_value
@pytest.mark.parametrize("dtype", FLOATS[::2], ids=str)
@pytest.mark.parametrize("layout", [*LAYOUTS.values(), batch_first], ids=[*LAYOUTS, "batch first"])
def test_layouts(ops, layout, dtype):
    for classes in (5, 150):
        problem = with_every_array(dtype, classes)
        arrays = {k: layout(v) for k, v in problem.options.items() if isinstance(v, np.ndarray)}
        moved = problem.but(x=layout(problem.x), targets=layout(problem.targets), **arrays)
        problem.compare(moved.run(ops))
        targets = layout(joined(problem.targets, problem.options["target_lengths"]))
        problem.compare(problem.but(targets=targets).run(ops))
        for source, grad in [(problem, layout(np.full_like(problem.x, 7))), (moved, moved.x)]:
            out = layout(np.full(3, 7, "f4")), grad
            results = source.run(ops, out=out)
            assert all(result is given for result, given in zip(results, out, strict=True))
            problem.compare([each.astype(each.dtype.name) for each in out])


@both_inputs
def test_results_may_overwrite_the_logits_backwards_and_the_lengths(ops, use_softmax):
    problem = random_problem(0, "f4", use_softmax)
    x, lengths = problem.x.copy(), f32(problem.options["input_lengths"])
    problem.compare(problem.but(x=x).run(ops, input_lengths=lengths, out=(lengths, np.flip(x))))


def test_sequences_may_share_their_logits(ops):
    """As when several transcripts are scored."""
    Problem(np.broadcast_to(logits((12, 1, 5)), (12, 4, 5)), labels((4, 3), 5)).check(ops)


def test_many_short_sequences(ops):
    few = with_every_array(FLOATS[2], 5)
    copies = 30 if is_emulated() else 3000  # more than a real GPU has blocks
    arrays = {k: np.tile(v, copies) for k, v in few.options.items() if isinstance(v, np.ndarray)}
    many = few.but(x=np.tile(few.x, (copies, 1)), targets=np.tile(few.targets, (copies, 1)))
    loss, grad = few.check(ops)
    got = many.run(ops, **arrays)
    assert_same_bits(got[0], np.tile(loss, copies))
    assert_same_bits(got[1], np.tile(grad, (copies, 1)))


def test_a_gpu_repeats_its_bits(gpu_ops):
    """Many states add to each class."""
    problem = Problem(logits((90, 2, 3)), labels((2, 40), 3), reduction="mean")
    assert_all_same_bits(problem.check(gpu_ops, loss_alone=False), problem.run(gpu_ops))


@pytest.mark.measures_memory
@linux_only
def test_working_memory():
    run_python(
        """
        import numpy as np
        from tests.stress.every_call import call
        from tests.stress.limit_scenarios import MIB, memory_error, only_room_for

        # A whole table would take 320 MB.
        x, target = np.zeros((20_000, 4), "f4"), np.arange(2000) % 3 + 1
        with only_room_for(4 * MIB):
            assert memory_error(call("ctc_loss", x, target)) is None
        each = call("ctc_loss", x, target, return_grad=True, out=(None, x))
        with only_room_for(0):
            assert memory_error(each).startswith("ctc_loss(): ")
        assert not x.any()
        with only_room_for(64 * 10**6):
            assert memory_error(each) is None
        assert x.any()

        # No copy of 80 MB of logits, nor of their softmax.
        x = np.zeros((2000, 10_000), "f4")
        each = call("ctc_loss", x, target[:9], return_grad=True, out=(None, x))
        with only_room_for(64 * 10**6):
            assert memory_error(each) is None
        """,
        PYLOSSOPS_NUM_THREADS="1",
    )
