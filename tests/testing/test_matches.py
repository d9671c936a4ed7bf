"""`assert_matches` passes careful kernels and fails the mistakes that kernel authors make."""

import numpy as np
import pytest

import pylossops
from pylossops import cross_entropy, reference
from pylossops.testing import assert_matches
from tests.support import BFLOAT16, both_precisions, every_float, f32, inf, nan, run_python
from tools.accuracy.row_inputs import labels_for, logits


def textbook(x, labels, label_smoothing=0.0, mistake=None):
    """The mean cross-entropy and its gradient, in the dtype of `x`."""
    classes, kept = x.shape[1], (labels != -100)[:, None]
    shifted = x - x.max(1, keepdims=True)
    summed = shifted[:, :-1] if mistake == "the last class left out" else shifted
    log_p = shifted - np.log(np.exp(summed).sum(1, keepdims=True))
    at_label = labels[:, None] == np.arange(classes)
    spread = ~at_label / (classes - 1) if mistake == "smoothing over C - 1" else 1 / classes
    q = ((1 - label_smoothing) * at_label + label_smoothing * spread).astype(x.dtype)
    count = len(x) if mistake == "ignored rows counted" else int(kept.sum())
    return -(kept * q * log_p).sum(1).sum() / count, kept * (np.exp(log_p) - q) / count


X = logits((64, 1000))
LABELS = labels_for(X, ignored=0.1)
SMOOTHED = {"label_smoothing": 0.1, "return_grad": True}


@both_precisions
def test_a_textbook_kernel_passes(dtype):
    x = X.astype(dtype)
    assert_matches(textbook(x, LABELS, 0.1), cross_entropy, x, LABELS, **SMOOTHED)


@pytest.mark.parametrize(
    "mistake", ["smoothing over C - 1", "ignored rows counted", "the last class left out"]
)
def test_a_mistake_fails_in_the_loss_and_in_the_gradient(mistake):
    loss, grad = textbook(X, LABELS, 0.1, mistake)
    for got, result in [((loss, None), "the loss"), ((None, grad), "the gradient")]:
        with pytest.raises(AssertionError, match=f"elements of {result} are wrong"):
            assert_matches(got, cross_entropy, X, LABELS, **SMOOTHED)


@every_float
def test_a_gradient_of_zeros_fails_for_a_large_vocabulary(dtype):
    x = logits((4, 50_000), dtype)
    labels = labels_for(x)
    grad = cross_entropy(x, labels, return_grad=True)[1]
    assert_matches((None, grad), cross_entropy, x, labels, return_grad=True)
    only_at_labels = np.where(labels[:, None] == np.arange(50_000), grad, grad * 0)
    for wrong in (grad * 0, only_at_labels):
        with pytest.raises(AssertionError, match="the gradient are wrong"):
            assert_matches((None, wrong), cross_entropy, x, labels, return_grad=True)


def test_a_bfloat16_gradient_may_be_one_unit_off_but_not_more():
    x = X.astype(BFLOAT16)
    grad = reference.cross_entropy(x, LABELS, **SMOOTHED)[1]
    truncated = (f32(grad).view("u4") >> 16).astype("u2").view(BFLOAT16)
    assert_matches((None, truncated), cross_entropy, x, LABELS, **SMOOTHED)
    with pytest.raises(AssertionError, match="the gradient are wrong"):
        assert_matches(
            (None, (1.025 * grad).astype(BFLOAT16)), cross_entropy, x, LABELS, **SMOOTHED
        )


def test_only_the_strict_bound_keeps_the_digits_of_a_tiny_loss():
    x = f32([[30, 0]])
    assert_matches(f32(0), cross_entropy, x, [0])
    assert_matches(f32(9.357623e-14), cross_entropy, x, [0], strict=True)
    with pytest.raises(AssertionError, match=r"got 0\.0, want 9\.357"):
        assert_matches(f32(0), cross_entropy, x, [0], strict=True)


@pytest.mark.parametrize("strict", [False, True])
def test_a_mask_does_not_loosen_its_row(strict):
    x = f32([[0, 1, -1e9]])
    wrong = f32(reference.softmax(x) * (1 + 40 * 2**-23))
    with pytest.raises(AssertionError, match="2 of 3 elements"):
        assert_matches(wrong, pylossops.softmax, x, strict=strict)


def test_a_padding_row_does_not_loosen_a_mean():
    x = f32([[1, 2, 3], [np.finfo("f4").min] * 3])
    with pytest.raises(AssertionError, match="the loss are wrong"):
        assert_matches(1.01 * cross_entropy(x, [0, 1]), cross_entropy, x, [0, 1])


@pytest.mark.parametrize("width", [64, 4096])
def test_the_linear_loss_is_checked_at_any_width_and_beside_a_mask(width):
    op, rng = pylossops.linear_cross_entropy, np.random.default_rng(0)
    args = f32(rng.normal(size=(16, width))), f32(rng.normal(0, 3 / width**0.5, (50, width)))
    options = {"linear_bias": f32([-1e9] + [0] * 49), "return_grad": True}
    args += (rng.integers(1, 50, 16),)
    loss, grads = op(*args, **options)
    assert_matches((loss, grads), op, *args, **options, strict=True)
    with pytest.raises(AssertionError, match=r"(?s)the loss.*hidden.*linear_weight.*linear_bias"):
        assert_matches((1.01 * loss, tuple(1.025 * each for each in grads)), op, *args, **options)


def test_an_overflow_excuses_only_the_infinity_of_its_own_sign():
    arrays = f32([1, 2, 3e19]), f32([0, 0, 0])  # the mean would fit
    assert_matches(f32(inf), pylossops.mse_loss, *arrays)
    for wrong in (-inf, nan, 0):
        with pytest.raises(AssertionError):
            assert_matches(f32(wrong), pylossops.mse_loss, *arrays)


def test_a_huge_upstream_gradient_excuses_only_a_slope_that_underflows():
    assert_matches(f32([0]), pylossops.logsigmoid_grad, f32([90]), f32([1e30]), strict=True)
    for op, x in [(pylossops.relu_grad, 0), (pylossops.logsigmoid_grad, 120)]:
        with pytest.raises(AssertionError):
            assert_matches(f32([1e-6]), op, f32([x]), f32([1e30]), strict=True)


@both_precisions
def test_slack_multiplies_the_bound_and_float64_allows_for_the_reference(dtype):
    x, ulps = np.ones(1, dtype), 16 if dtype == "f8" else 8

    def check(error, **options):
        got = x + dtype.type(error * np.finfo(dtype).eps)
        assert_matches(got, pylossops.relu, x, strict=True, **options)

    check(ulps)
    check(3 * ulps, slack=3)
    for error, slack in [(ulps + 1, 1), (3 * ulps + 1, 3), (ulps, 0.5)]:
        with pytest.raises(AssertionError):
            check(error, slack=slack)


def test_the_message():
    x = f32([[1, 2], [4, 8]])
    message = (
        r"^relu: 2 of 4 elements of the result are wrong\. The worst is \(1, 0\): got 5\.0, want"
        r" 4\.0, an error of 2\.62e\+05 times its bound of 3\.81e-06$"
    )
    with pytest.raises(AssertionError, match=message):
        assert_matches(f32([[1.125, 2], [5, 8]]), pylossops.relu, x)
    with pytest.raises(AssertionError, match=r"asks for float64's precision, but .* is float32"):
        assert_matches(f32([np.sin(1)]), pylossops.sin, [1.0])


@pytest.mark.parametrize(
    ("x", "wrong"), [(-1, 0), (0, nan), (0, inf), (0, -3e38), (2, nan), (2, inf)]
)
def test_special_values_must_match(x, wrong):
    assert_matches(f32([nan, -inf, inf]), pylossops.log, f32([-1, 0, inf]))
    with pytest.raises(AssertionError, match="1 of 1 elements"):
        assert_matches(f32([wrong]), pylossops.log, f32([x]))


def test_indices_and_copies_must_be_equal():
    pool, x = pylossops.max_pool_with_argmax_v2, logits((1, 4, 4), "f2")
    y, argmax = pool(x, 2)
    assert_matches((y, argmax.astype("i4")), pool, x, 2)
    for got, name in [((np.nextafter(y, inf), None), "y"), ((None, argmax + 1), "argmax")]:
        with pytest.raises(AssertionError, match=f"4 of 4 elements of {name} are wrong"):
            assert_matches(got, pool, x, 2, slack=100)


def test_an_op_in_place_leaves_its_input_alone():
    x, target = f32([1, 2]), f32([0, 1])
    got = pylossops.sigmoid_cross_entropy_with_logits(x, target)
    assert_matches(got, pylossops.sigmoid_cross_entropy_with_logits_, x, target)
    assert_matches(pylossops.relu(-x), pylossops.relu, -x, out=x, device="cuda")
    assert x.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("got", "options", "error", "message"),
    [
        (f32([0]), {}, AssertionError, r"the loss has shape \(1,\), expected \(\)"),
        (
            (0.0, 0.0),
            {},
            AssertionError,
            "a tuple of 2 where it returns one array. Pass return_grad",
        ),
        (0.0, {"return_grad": True}, AssertionError, "one array where it returns a tuple of 2"),
        ((None, None), {"return_grad": True}, ValueError, "got holds only None"),
        (None, {}, ValueError, "got holds only None"),
        (0.0, {"slack": 0}, ValueError, "slack is 0"),
        (0.0, {"slack": nan}, ValueError, "slack is nan"),
        (0.0, {"reduction": "avg"}, ValueError, "reduction is 'avg'"),
        (0.0, {"rtol": 1}, TypeError, r"mse_loss\(\): .*rtol"),
        ([0.0, [0.0]], {}, AssertionError, "a tuple of 2 where it returns one array"),
    ],
)
def test_wrong_arguments(got, options, error, message):
    with pytest.raises(error, match=message):
        assert_matches(got, pylossops.mse_loss, f32([1]), f32([1]), **options)


def test_it_runs_none_of_our_kernels():
    run_python("""
        import pylossops
        from pylossops import _lossops, reference, testing

        for name in dir(_lossops):
            if callable(getattr(_lossops, name)) and not name.startswith("__"):
                setattr(_lossops, name, None)
        for name in reference.__all__:
            case = testing.cases(getattr(pylossops, name), options=[])[0]
            got = getattr(reference, name.removesuffix("_"))(*case.args, **case.kwargs)
            op = getattr(pylossops, name)
            testing.assert_matches(got, op, *case.args, **case.kwargs, strict=True)
    """)


def test_a_result_that_overflows_only_in_the_reference():
    x, labels = np.full((4, 1), -np.finfo("f8").max), np.zeros(4, int)
    assert_matches(np.finfo("f8").max, pylossops.nll_loss, x, labels)
    with pytest.raises(AssertionError, match="the loss"):
        assert_matches(np.float64(1), pylossops.nll_loss, x, labels)
