"""Operands that are not plain tensors: other libraries' arrays, and meta or fake tensors."""

from functools import partial

import numpy as np
import pytest

import pylossops
from tests.bridged_losses import PROBLEMS, each_problem_of
from tests.support import BFLOAT16, nan, peer
from tests.torch.checks import compiled, loss_and_grad

torch = peer("torch")
ours = peer("pylossops.torch")
theirs, assert_close = torch.nn.functional, torch.testing.assert_close
mse_loss = ours.differentiable(pylossops.mse_loss)

# Arrays

VALUES = np.array([1.0, 0.0, 4.0])
ARRAYS = {
    "reversed": lambda: VALUES[::-1].copy()[::-1],
    "big-endian": lambda: VALUES.astype(">f4"),
    "big-endian integers": lambda: VALUES.astype(">u2"),
    "bfloat16": lambda: VALUES.astype(BFLOAT16),
    "read-only": lambda: np.broadcast_to(VALUES, (3,)),
    "list": lambda: list(VALUES.astype(BFLOAT16)),
    "indexed": lambda: peer("pandas").Series(VALUES, [5, 6, 7]),
    "shuffled index": lambda: peer("pandas").Series(VALUES, [2, 0, 1]),
    "nullable": lambda: peer("pandas").Series(VALUES, [5, 6, 7], "Int64"),
}


@pytest.mark.parametrize("kind", ARRAYS)
@pytest.mark.filterwarnings("error")
def test_a_target_or_weight_of_another_library(kind):
    x, values = torch.randn(3), torch.tensor(VALUES).float()
    got = loss_and_grad(mse_loss, x, ARRAYS[kind](), sample_weight=ARRAYS[kind]())
    assert_close(got, loss_and_grad(lambda x: ((x - values) ** 2 * values).sum() / 5, x))


def test_a_list_of_tensors():
    assert mse_loss(torch.zeros(2, 2), [torch.ones(2), torch.tensor([1, 3])]) == 3


def test_missing_values_of_a_nullable_column():
    column = peer("pandas").Series([3, None], dtype="Int64")
    assert mse_loss(torch.ones(2), column, ignore_index=nan) == 4


def test_ctc_lengths_of_another_library():
    x, targets = torch.randn(5, 2, 3).log_softmax(-1), torch.tensor([[1, 2], [2, 1]])
    got = ours.ctc_loss(x, targets, np.array([4, 5])[::-1], np.array([2, 1], ">i4"))
    assert_close(got, theirs.ctc_loss(x, targets, (5, 4), (2, 1)))


def test_large_labels_are_exact():
    label, nll_loss = 2**24 + 1, ours.differentiable(pylossops.nll_loss)
    x = torch.zeros(1, label + 1, dtype=torch.bfloat16)
    x[0, label] = -3
    assert nll_loss(x, np.array([label], ">i4")) == nll_loss(x, [label]) == 3
    with pytest.raises(ValueError, match="expected a class"):  # float64 would round it to 2**62
        nll_loss(x, np.array([2**62 + 1]), ignore_index=2**62)


def test_an_array_that_changes_before_backward():
    x, target = torch.zeros(3, requires_grad=True), VALUES.copy()
    loss = mse_loss(x, target, reduction="none")
    target[:] = 9
    loss.sum().backward()
    assert x.grad.tolist() == [-2, 0, -8]


def test_arrays_that_the_plain_functions_refuse():
    masked = np.ma.array([1.0, -999.0], mask=[0, 1])
    with pytest.raises(TypeError, match=r"^mse_loss\(\): target is a masked array"):
        mse_loss(torch.zeros(2), masked)
    with pytest.raises(TypeError, match=r"^mse_loss\(\): sample_weight has dtype complex"):
        mse_loss(torch.zeros(2), [1, 2], sample_weight=np.ones(2, complex))


@pytest.mark.filterwarnings("ignore:.*(Dynamo|Graph break|copy construct)")
def test_arrays_in_compiled_code():
    x, rows = torch.zeros(1, 3), VALUES[None]
    assert_close(compiled(mse_loss, "eager")(x, rows).item(), 17 / 3, rtol=1e-6, atol=0)
    assert compiled(mse_loss, "eager")(x, [VALUES], reduction="sum") == 17
    function = torch.compile(partial(mse_loss, reduction="sum"), backend="eager")
    assert function(x, rows[:, ::-1]) == 17
    with pytest.raises(TypeError, match="masked array"):
        function(x, np.ma.array(rows))


# Without memory


def as_fake(function, *arguments, **options):
    with peer("torch._subclasses").FakeTensorMode() as mode:
        return on(mode.from_tensor, function, arguments, options)


def as_meta(function, *arguments, **options):
    return on(lambda each: each.to("meta"), function, arguments, options)


def on(place, function, arguments, options):
    options = {key: place(each) if torch.is_tensor(each) else each for key, each in options.items()}
    return function(*map(place, arguments), **options)


def assert_same_error(function, *arguments, **options):
    with pytest.raises((TypeError, ValueError)) as real:
        function(*arguments, **options)
    for run in (as_meta, as_fake):
        with pytest.raises(real.type) as caught:
            run(function, *arguments, **options)
        assert str(caught.value) == str(real.value)


def test_meta_labels_that_do_not_fit():
    with pytest.raises(ValueError, match=r"target has shape \(7,\)"):
        as_meta(ours.cross_entropy, torch.zeros(6, 5), torch.zeros(7, dtype=torch.int64))


@each_problem_of(PROBLEMS)
def test_meta_and_fake_tensors_are_checked(problem):
    function = partial(ours.differentiable(problem.loss), **problem.options)
    x, target = torch.tensor(problem.x), torch.tensor(problem.target)
    given = problem.with_target(target)
    assert_same_error(function, x, **problem.with_target(target[1:]))
    assert_same_error(function, x, **given | {"sample_weight": torch.ones(7)}, reduction="none")
    assert_same_error(function, x, **given, reduction="max")
    with pytest.raises(TypeError, match="complex64"):
        as_meta(function, x, **problem.with_target(target.cfloat()))


def test_the_options_of_a_meta_or_fake_call_are_checked():
    x, labels = torch.zeros(6, 5), torch.zeros(6, dtype=torch.int64)
    assert_same_error(ours.cross_entropy, x, labels, label_smoothing=2.0)
    assert_same_error(ours.cross_entropy, x, labels, weight=torch.ones(4))
    assert_same_error(ours.differentiable(pylossops.ctc_loss), x, labels[:2] + 1, blank=5)


def test_a_meta_or_fake_linear_loss_is_checked():
    x, matrix, labels = torch.zeros(6, 4), torch.zeros(5, 4), torch.zeros(6, dtype=torch.int64)
    assert as_meta(ours.linear_cross_entropy, x, matrix, labels, reduction="none").shape == (6,)
    assert_same_error(ours.linear_cross_entropy, x, matrix.T, labels)
    assert_same_error(ours.linear_cross_entropy, x, matrix, labels[1:])
    for option in [
        {"linear_bias": torch.ones(4)},
        {"weight": torch.ones(4)},
        {"chunk_size": 0},
        {"label_smoothing": 2.0},
    ]:
        assert_same_error(ours.linear_cross_entropy, x, matrix, labels, **option)


def test_symbolic_sizes_are_checked_and_stay_symbolic():
    class Losses(torch.nn.Module):
        def forward(self, x, labels):
            kept = labels > 0  # their number depends on the data
            return ours.cross_entropy(x, labels), ours.cross_entropy(x[kept], labels[kept])

    rows, classes = torch.export.Dim("rows"), torch.export.Dim("classes")
    shapes = {"x": {0: rows, 1: classes}, "labels": {0: rows}}
    example = torch.randn(6, 5), torch.arange(6) % 5
    program = torch.export.export(Losses(), example, dynamic_shapes=shapes, strict=False)
    x, labels = torch.randn(9, 11), torch.arange(9)
    want = theirs.cross_entropy(x, labels), theirs.cross_entropy(x[1:], labels[1:])
    assert_close(program.module()(x, labels), want)
    make_fx = peer("torch.fx.experimental.proxy_tensor").make_fx
    with pytest.raises(ValueError, match=r"target has shape \(8,\)"):
        make_fx(Losses(), tracing_mode="symbolic")(x, labels[1:])
