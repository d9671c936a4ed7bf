"""`linear_cross_entropy`, against the unfused reference and PyTorch's autograd."""

import itertools
import re
import tracemalloc

import numpy as np
import pytest

import pylossops
from pylossops import linear_cross_entropy, reference
from pylossops._interop.products import NumPyLibrary
from pylossops._rows.linear_checks import LAYER
from pylossops.reference._common import as_float64
from pylossops.testing import assert_matches
from tests.oracle import assert_expected, expected_of
from tests.peers import assert_agree
from tests.rows.linear_problems import converted, problem, tensor
from tests.support import (
    BFLOAT16,
    FLOATS,
    INTEGERS,
    REDUCTIONS,
    assert_all_same_bits,
    assert_printed,
    assert_same_bits,
    both_precisions,
    compute_type,
    each_value,
    every_float,
    every_layout,
    every_reduction,
    f32,
    inf,
    nan,
    peer,
)
from tools.accuracy.row_inputs import logits, some_labels


def every_option(batch=(3, 7), classes=11):
    rng = np.random.default_rng(1)
    return {
        "weight": f32(rng.uniform(0.5, 2, classes)),
        "sample_weight": f32(rng.uniform(0.5, 2, batch) * (rng.random(batch) < 0.8)),
        "label_smoothing": 0.125,
        "softcap": 2.0,
        "z_loss": 0.25,
    }


def results(function=linear_cross_entropy, **arguments):
    loss, grads = function(**arguments, return_grad=True)
    return loss, *grads


def dtype_of(array):
    return str(array.dtype).removeprefix("torch.")


def check(**arguments):
    got = results(**arguments)
    expected = expected_of("linear_cross_entropy", return_grad=True, **arguments)
    for pair in zip((each for each in got if each is not None), expected, strict=True):
        assert_expected(*pair)
    arguments.pop("out_grad", None)
    assert_expected(linear_cross_entropy(**arguments), expected[0])
    return got


# Values


@both_precisions
@pytest.mark.parametrize("options", [{}, every_option((21,))], ids=["plain", "every option"])
def test_exact_products_leave_the_bound_of_a_row(place, dtype, options):
    """A product with an identity matrix does not round, so all error is that of the loss."""
    x = logits((21, 11), dtype) * np.resize([0.01, 1, 10], (21, 1)).astype(dtype)
    labels = some_labels(x, -1)
    loss, grad = expected_of("cross_entropy", x, labels, return_grad=True, **options)

    def run(hidden, linear_weight):
        given = {"hidden": hidden, "linear_weight": linear_weight, "target": labels} | options
        got = results(**place(given), chunk_size=8)
        assert_expected(got[0], loss)
        return got

    assert_expected(run(x, np.eye(11, dtype=dtype))[1], grad)
    assert_expected(run(np.eye(21, dtype=dtype), x.T)[2].T, grad)


@pytest.mark.parametrize("function", [linear_cross_entropy, reference.linear_cross_entropy])
@pytest.mark.parametrize(
    "ignoring", [{"target": [0, -100]}, {"target": [0, 7], "sample_weight": [1, 0]}]
)
def test_an_ignored_row_may_hold_nan(function, ignoring):
    arrays = {"hidden": f32([[1], [nan]]), "linear_weight": f32([[0], [0]])}
    loss, hidden_grad, weight_grad, bias_grad = results(function, **arrays, **ignoring)
    assert_printed(f32(loss), 0.693147181)
    assert (hidden_grad.tolist(), weight_grad.tolist()) == ([[0], [0]], [[-0.5], [0.5]])
    assert bias_grad is None


def by_autograd(
    hidden, linear_weight, target, reduction, out_grad, linear_bias=None, weight=None,
    sample_weight=1.0, label_smoothing=0.0, softcap=None, z_loss=0.0,
):  # fmt: skip
    torch = peer("torch")
    operands = [hidden, linear_weight] + [linear_bias] * (linear_bias is not None)
    leaves = [each.clone().requires_grad_() for each in operands]
    logits = torch.nn.functional.linear(*leaves)
    logits = softcap * torch.tanh(logits / softcap) if softcap else logits
    weight = torch.ones(len(linear_weight)).double() if weight is None else weight.double()
    loss = torch.nn.functional.cross_entropy(
        logits.movedim(-1, 1), target, weight, reduction="none", label_smoothing=label_smoothing
    )
    kept = target != -100
    loss = sample_weight * (loss + kept * z_loss * logits.logsumexp(-1) ** 2)
    denominator = (weight[target * kept] * sample_weight * kept).sum()
    loss = {"none": loss, "sum": loss.sum(), "mean": loss.sum() / denominator}[reduction]
    return (loss.detach(), *torch.autograd.grad((loss * out_grad).sum(), leaves), None)[:4]


@every_reduction
def test_every_combination_of_options_against_autograd(reduction):
    arrays = problem(dtype="f8")
    options = every_option() | {"linear_bias": arrays.pop("linear_bias")}
    out_grad = np.linspace(-1, 2, 7) if reduction == "none" else -1.5
    for chosen in itertools.product([False, True], repeat=len(options)):
        arguments = arrays | dict(itertools.compress(options.items(), chosen))
        arguments |= {"reduction": reduction, "out_grad": out_grad}
        tensors = converted(arguments, tensor)
        loss, *grads = (each if each is None else each.numpy() for each in by_autograd(**tensors))
        check(**arguments, chunk_size=4)
        check(**tensors, chunk_size=4)
        count = 4 if "linear_bias" in arguments else 3
        got = results(reference.linear_cross_entropy, **arguments)
        assert_agree(got[:count], [loss, *grads][:count], 32)


@each_value
@every_reduction
@pytest.mark.parametrize("chunk_size", [None, 1, 2, np.int8(5), 20, 21, 2**70])
def test_chunk_sizes(place, reduction, chunk_size):
    arguments = problem(ignored=0) | every_option()
    check(**place(arguments), reduction=reduction, chunk_size=chunk_size)


def test_the_weight_gradient_in_several_blocks(place):
    check(**place(problem((9,), width=300, classes=2000)), chunk_size=4)


@every_float
def test_dtypes(place, dtype):
    arguments = place(problem(dtype=dtype) | every_option())
    loss, *grads = check(**arguments, chunk_size=4)
    assert dtype_of(loss) == compute_type(dtype).name
    assert {(type(each), dtype_of(each)) for each in grads} == {
        (type(arguments["hidden"]), dtype.name)
    }


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_chunks_are_summed_in_float32(place, dtype):
    """The first row gives 2048, to which 16 bits could not add the others' halves."""
    arguments = {"hidden": np.ones((33, 1), dtype), "linear_weight": np.zeros((2, 1), dtype)}
    arguments |= {"linear_bias": np.zeros(2, dtype), "target": np.zeros(33, int)}
    arguments |= {"sample_weight": [4096] + [1] * 32, "reduction": "sum", "chunk_size": 1}
    *_, weight_grad, bias_grad = results(**place(arguments))
    assert weight_grad[:, 0].tolist() == bias_grad.tolist() == [-2064, 2064]


@pytest.mark.parametrize(
    ("hidden", "others", "wanted"),
    [("i2", "f4", "f8"), ("?", "f2", "f8"), ("f4", "f8", "f4"), ("f2", "i2", "f2")],
)
def test_hidden_alone_sets_the_dtype(place, hidden, others, wanted):
    arguments = problem(dtype=others)
    arguments["hidden"] = arguments["hidden"].astype(hidden)
    assert {dtype_of(each) for each in check(**place(arguments))[1:]} == {np.dtype(wanted).name}


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_float32_parameters_keep_their_range_beside_16_bit_features(place, dtype):
    arguments = {"hidden": np.full((8, 1), 4, dtype), "linear_weight": np.zeros((2, 1), "f4")}
    arguments |= {"linear_bias": np.zeros(2, "f4"), "target": np.zeros(8, int)}
    _, grads = pylossops.linear_cross_entropy(**place(arguments), return_grad=True, out_grad=2**17)
    assert [dtype_of(each) for each in grads] == [dtype.name, "float32", "float32"]
    assert grads[1].tolist() == [[-(2**18)], [2**18]]
    assert grads[2].tolist() == [-(2**16), 2**16]


@each_value
@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, np.dtype(bool)], ids=str)
def test_labels_of_any_dtype(place, dtype):
    arguments = problem(classes=2 if dtype.kind == "b" else 11, ignored=0) | {"ignore_index": 1}
    labels = {"target": arguments["target"].astype(dtype)[..., None]}
    assert_all_same_bits(check(**place(arguments | labels)), check(**place(arguments)))


@each_value
@every_reduction
@pytest.mark.parametrize(
    ("batch", "width", "classes"),
    [((), 3, 4), ((2, 1, 3, 2), 3, 4), ((0,), 3, 4), ((2, 0), 3, 4), ((5,), 0, 4), ((5,), 1, 1)],
)
def test_shapes(place, reduction, batch, width, classes):
    arguments = problem(batch, width, classes, ignored=0)
    arguments["target"] = f32(arguments["target"][..., None])
    loss = check(**place(arguments), reduction=reduction, chunk_size=2)[0]
    unfused = pylossops.cross_entropy(
        **place({"logits": np.zeros((*batch, 2)), "target": np.zeros(batch, int)}),
        reduction=reduction,
    )
    assert isinstance(loss, np.generic if isinstance(unfused, np.generic) else type(unfused))


@every_layout
def test_layouts_and_read_only_inputs(layout):
    arguments = problem() | every_option() | {"out_grad": f32(np.arange(7))}
    arguments = converted(arguments, layout)
    converted(arguments, lambda array: array.setflags(write=False))
    check(**arguments, reduction="none", chunk_size=4)
    hidden = tensor(problem()["hidden"])
    check(**arguments | {"hidden": hidden}, reduction="none", chunk_size=4)


def test_tensors_with_strides_or_under_autocast():
    torch = peer("torch")
    arguments = converted(problem(), tensor)
    arguments["hidden"] = arguments["hidden"].transpose(0, 2).contiguous().transpose(0, 2)
    matrix = arguments.pop("linear_weight")
    for view in (matrix.T.contiguous().T, matrix.repeat(1, 2)[:, ::2], matrix._neg_view()):
        with torch.autocast("cpu", torch.bfloat16):
            check(**arguments, linear_weight=view, chunk_size=4)


@pytest.mark.parametrize("library", ["torch", "jax.numpy", "list"])
def test_other_operands_are_converted_to_the_library_of_hidden(library):
    change = np.ndarray.tolist if library == "list" else peer(library).asarray
    arguments = problem() | every_option()
    others = converted(arguments, change)
    assert type(check(**others | {"hidden": arguments["hidden"]})[2]) is np.ndarray
    assert (
        type(check(**others | {"hidden": tensor(arguments["hidden"])})[2]) is peer("torch").Tensor
    )
    if library == "jax.numpy":
        assert type(check(**others)[2]) is np.ndarray


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_on_the_hardware(library, dtype):
    if not pylossops.cuda.is_available():
        pytest.skip("needs a GPU")
    module = pytest.importorskip(library)
    if library == "torch" and not module.cuda.is_available():
        pytest.skip("needs a PyTorch that is built with CUDA")
    change = module.asarray if library == "cupy" else lambda array: tensor(array).cuda()
    arguments = converted(problem(dtype=dtype) | every_option(), change)
    for reduction in REDUCTIONS:
        got = check(**arguments, reduction=reduction, chunk_size=4)
        assert all(each.device == arguments["hidden"].device for each in got)
    with pytest.raises(TypeError, match="hidden has type DeviceArray and is on a GPU"):
        linear_cross_entropy(pylossops.cuda.to_device([[1.0]]), [[1.0]], [0])


# Special values


@pytest.mark.parametrize(
    "nothing", [{"target": np.full((3, 7), -100)}, {"sample_weight": 0}, {"weight": np.zeros(11)}]
)
def test_a_mean_of_nothing_is_zero(place, nothing):
    arguments = problem() | nothing
    arguments["hidden"][0] = arguments["linear_weight"][0] = nan
    assert not any(each.any() for each in check(**place(arguments), z_loss=0.5))


def test_ignored_rows_are_zero_whatever_the_rest_holds(place):
    arguments = problem() | {"out_grad": np.full((3, 7), inf), "reduction": "none"}
    arguments["linear_weight"][0] = nan
    ignored = arguments["target"] == -100
    loss, hidden_grad = map(as_float64, check(**place(arguments))[:2])
    assert np.array_equal(loss, np.where(ignored, 0, nan), equal_nan=True)
    assert not hidden_grad[ignored].any()


@pytest.mark.parametrize("softcap", [None, 2.0])
def test_a_bias_masks_a_class(place, softcap):
    arguments = problem()
    arguments["target"][arguments["target"] == 3] = 4
    arguments["linear_bias"][3] = -inf
    loss, _, weight_grad, bias_grad = check(**place(arguments), softcap=softcap)
    assert np.isfinite(float(loss))
    assert not weight_grad[3].any()
    assert bias_grad[3] == 0


def test_overflow_gives_no_warning():
    with np.errstate(all="raise"):
        loss, *_ = results(hidden=f32([[1e30]]), linear_weight=f32([[1e30], [1e30]]), target=[0])
    assert np.isnan(loss)


def test_a_mean_does_not_overflow_on_the_way():
    assert linear_cross_entropy(np.full((4, 1), 1e308), [[0], [1]], [0] * 4) == 1e308


@each_value
@every_reduction
@pytest.mark.parametrize("label", [11, -1, 0.5, nan])
def test_an_unchecked_bad_label_spoils_its_own_row(reduction, label):
    arguments = problem() | every_option() | {"validate": False, "reduction": reduction}
    arguments["target"] = f32(arguments["target"])
    arguments["target"][2, 3], arguments["sample_weight"][2, 3] = label, 3
    hidden_grad = check(**arguments, chunk_size=4)[1]
    assert np.argwhere(np.isnan(hidden_grad).any(-1)).tolist() == [[2, 3]]


# Work and memory


@pytest.fixture
def products(monkeypatch):
    """The shape of each product that is taken."""
    shapes, real = [], NumPyLibrary.product

    def product(self, left, right, out):
        shapes.append(tuple(out.shape))
        return real(self, left, right, out)

    monkeypatch.setattr(NumPyLibrary, "product", product)
    return shapes


def test_no_product_for_an_ignored_row(products):
    arguments = problem() | every_option()
    kept = np.sum((arguments["target"] != -100) & (arguments["sample_weight"] != 0))
    linear_cross_entropy(**arguments, chunk_size=5)
    assert 10 < kept < 15
    assert products == [(5, 11), (5, 11), (kept - 10, 11)]


@pytest.mark.parametrize(
    ("rows", "classes", "wanted"),
    [(256, 8, [256]), (513, 8, [257, 256]), (2100, 50257, [1024, 1024, 52])],
)
def test_the_default_chunks(products, rows, classes, wanted):
    linear_cross_entropy(**problem((rows,), 1, classes, ignored=0))
    assert [shape[0] for shape in products] == wanted


@pytest.mark.parametrize(
    ("wrt", "shapes"),
    [
        ("hidden", [(21, 5)]),
        (["linear_bias", "linear_weight"], [(11, 5), (11, 1)]),
        (("linear_bias",), [(11, 1)]),
        ((), []),
    ],
)
def test_only_the_wanted_gradients_are_computed(products, wrt, shapes):
    arguments = problem(ignored=0)
    loss, *grads = results(**arguments, wrt=wrt)
    assert products == [(21, 11), *shapes]
    assert_same_bits(loss, linear_cross_entropy(**arguments))
    for name, got, want in zip(LAYER, grads, results(**arguments)[1:], strict=True):
        assert_same_bits(got, want) if name in wrt else np.testing.assert_equal(got, None)
    assert_matches(
        (loss, tuple(grads)), linear_cross_entropy, **arguments, return_grad=True, wrt=wrt
    )


def peak_beyond_results(**arguments):
    tracemalloc.start()
    try:
        size = sum(each.nbytes for each in results(**arguments) if each is not None)
        return tracemalloc.get_traced_memory()[1] - size
    finally:
        tracemalloc.stop()


def test_memory_is_one_chunk_of_logits():
    """A second chunk takes 4 MB, a copy of the weight 8 MB, and a copy of hidden 1 MB."""
    classes, chunk = 16384, 64
    few, many = (problem((2, rows), 128, classes) for rows in (128, 1024))
    many["hidden"] = many["hidden"].copy("F")
    peaks = [peak_beyond_results(**each, chunk_size=chunk) for each in (few, many)]
    assert 4 * chunk * classes < peaks[0] < 1.5 * 4 * chunk * classes
    assert peaks[1] - peaks[0] < 64 * 2048  # a few numbers for each row
    assert peak_beyond_results(**few, chunk_size=chunk, wrt="hidden") < 1.5 * 4 * chunk * classes


# Errors


def with_label(value, dtype="i8"):
    labels = np.zeros((3, 7), dtype)
    labels[2, 5] = value
    return labels


@pytest.mark.parametrize(
    ("name", "value", "error", "text"),
    [
        ("hidden", 1.0, ValueError, "has shape ()"),
        ("hidden", None, TypeError, "is None"),
        ("hidden", np.zeros((3, 7, 5), complex), TypeError, "has dtype complex128"),
        ("hidden", np.ma.zeros((3, 7, 5)), TypeError, "is a masked array"),
        ("linear_weight", np.zeros((5, 11)), ValueError, "has shape (5, 11), expected (C, 5)"),
        ("linear_weight", np.zeros(5), ValueError, "has shape (5,)"),
        ("linear_weight", 1.0, ValueError, "has shape ()"),
        ("linear_weight", np.zeros((0, 5)), ValueError, "has shape (0, 5)"),
        ("linear_bias", np.zeros(1), ValueError, "has shape (1,), expected (11,)"),
        ("linear_bias", "none", TypeError, "has dtype"),
        ("target", np.zeros(7, int), ValueError, "has shape (7,), expected (3, 7)"),
        ("target", np.full((3, 7, 11), 1 / 11), ValueError, "has shape (3, 7, 11)"),
        ("target", with_label(11), ValueError, "is 11 at position (2, 5), expected a class from"),
        ("target", with_label(0.5, "f4"), ValueError, "is 0.5 at position (2, 5)"),
        ("target", with_label(2**64 - 100, "u8"), ValueError, f"is {2**64 - 100} at position"),
        ("chunk_size", 0, ValueError, "is 0, expected 1 or more"),
        ("chunk_size", 2.0, TypeError, "has type float"),
        ("chunk_size", True, TypeError, "is True"),
        ("weight", np.ones(5), ValueError, "has shape (5,), expected (11,)"),
        ("sample_weight", np.ones(3), ValueError, "has shape (3,)"),
        ("ignore_index", 0.5, TypeError, "has type float"),
        ("label_smoothing", 1.5, ValueError, "is 1.5"),
        ("softcap", 0, ValueError, "is 0"),
        ("z_loss", -1, ValueError, "is -1"),
        ("reduction", "average", ValueError, "is 'average'"),
        ("return_grad", "yes", TypeError, "has type str"),
        ("out_grad", np.ones((3, 7)), ValueError, "has shape (3, 7)"),
        ("out_grad", True, TypeError, "is True"),
        ("wrt", "target", ValueError, "has 'target', expected some of the names 'hidden', "),
        ("wrt", [0], TypeError, "has type list, expected some of the names"),
        ("wrt", 1, TypeError, "has type int"),
        ("validate", None, TypeError, "is None"),
    ],
)
def test_bad_input_is_refused_before_any_product(products, name, value, error, text):
    arguments = problem() | {"chunk_size": 2, "return_grad": True, name: value}
    before = converted(arguments, np.copy)
    with pytest.raises(error, match=re.escape(f"linear_cross_entropy(): {name} {text}")) as caught:
        linear_cross_entropy(**arguments)
    assert not re.search(r"logits|log_probs|nll_loss", str(caught.value))
    assert not products
    for key in problem().keys() - {name}:
        assert_same_bits(arguments[key], before[key])


def test_a_label_that_may_be_rounded_is_refused():
    with pytest.raises(ValueError, match=r"^linear_cross_entropy\(\): target is 256 .* integers"):
        linear_cross_entropy([[1.0]], np.zeros((300, 1)), np.array([256], BFLOAT16))


@pytest.mark.parametrize("name", ["hidden", "linear_weight", "linear_bias", "sample_weight"])
def test_a_tensor_that_requires_grad_is_refused(name):
    arguments = converted(problem() | every_option(), tensor)
    arguments[name].requires_grad_()
    with pytest.raises(TypeError, match=rf"^linear_cross_entropy\(\): {name} requires grad"):
        linear_cross_entropy(**arguments)


@pytest.mark.parametrize(("name", "value"), [("out_grad", 2.0), ("wrt", "hidden")])
def test_an_unused_option_warns_once_at_the_caller(name, value):
    with pytest.warns(UserWarning, match=rf"^linear_cross_entropy\(\): {name} has no") as caught:
        linear_cross_entropy(**problem(), **{name: value}, chunk_size=4)
    assert [each.filename for each in caught] == [__file__]
