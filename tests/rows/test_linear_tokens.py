"""`linear_token_log_probs` and its gradient. test_linear.py has what all linear functions share."""

import tracemalloc

import numpy as np
import pytest

import pylossops
from pylossops import linear_token_log_probs, linear_token_log_probs_grad, reference
from pylossops._interop.products import NumPyLibrary
from pylossops._rows.linear_checks import LAYER
from tests.oracle import assert_expected, expected_of
from tests.rows.linear_problems import problem
from tests.rows.test_tokens import every_option, upstreams_for
from tests.support import assert_same_bits, each_value, every_float, inf, nan, peer


def with_upstreams(arguments):
    first, second = upstreams_for(np.asarray(arguments["target"]), np.dtype("f4"))
    return arguments | {"log_prob_grad": first, "entropy_grad": second}


def check(place, arguments, **options):
    for name, given in [
        ("linear_token_log_probs", arguments),
        ("linear_token_log_probs_grad", with_upstreams(arguments)),
    ]:
        given = place(given) | options
        got = [each for each in getattr(pylossops, name)(**given) if each is not None]
        for pair in zip(got, expected_of(name, **given), strict=True):
            assert_expected(*pair)


@every_float
@every_option
def test_dtypes_options_and_chunks(place, dtype, options):
    for chunk_size in (None, 1, 4):
        check(place, problem(dtype=dtype), chunk_size=chunk_size, **options)


@each_value
@pytest.mark.parametrize("sizes", [((), 5, 3), ((0,), 5, 3), ((4,), 0, 3), ((2, 3, 2), 3, 1)])
def test_shapes(place, sizes):
    check(place, problem(*sizes))


def test_an_ignored_or_unused_row_may_hold_nan():
    hidden, matrix, labels = [[1.0], [nan], [nan]], [[0.0], [0.0]], [1, -100, 0]
    for library in (pylossops, reference):
        log_prob, entropy = library.linear_token_log_probs(hidden, matrix, labels)
        np.testing.assert_allclose([-log_prob, entropy], [[np.log(2), 0, nan]] * 2)
        grads = library.linear_token_log_probs_grad(hidden, matrix, labels, [2, 1, 0], [1, inf, 0])
        assert [each.tolist() for each in grads[:2]] == [[[0.0]] * 3, [[-1.0], [1.0]]]


@pytest.mark.parametrize(("wrt", "products"), [("hidden", 2), (LAYER[:2], 3), ((), 0)])
def test_only_the_wanted_gradients_are_computed(monkeypatch, wrt, products):
    arguments = with_upstreams(problem())
    every = linear_token_log_probs_grad(**arguments)
    taken, product = [], NumPyLibrary.product
    monkeypatch.setattr(
        NumPyLibrary, "product", lambda *a, **k: taken.append(1) or product(*a, **k)
    )
    got = linear_token_log_probs_grad(**arguments, wrt=wrt)
    assert len(taken) == products
    for name, grad, want in zip(LAYER, got, every, strict=True):
        assert np.array_equal(grad, want) if name in wrt else grad is None


def test_float16_products_need_no_loss_scale():
    torch = peer("torch")
    arrays = torch.ones(8192, 1).half(), torch.tensor([[0], [-9]]).half(), np.zeros(8192, int)
    for upstreams in [(1 / 8192, None), (None, 1 / 8192), (4.0, -4.0)]:
        got, want = (
            library.linear_token_log_probs_grad(*arrays, *upstreams)[1]
            for library in (pylossops, reference)
        )
        np.testing.assert_allclose(got, want, 4 * 2**-11)


@pytest.mark.measures_memory
def test_memory_is_one_chunk_of_logits():
    arguments = problem((1000,), 8, 20_000, ignored=0) | {"chunk_size": 50}
    for function, given in [
        (linear_token_log_probs, arguments),
        (linear_token_log_probs_grad, with_upstreams(arguments)),
    ]:
        tracemalloc.start()
        function(**given)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert 4_000_000 < peak < 7_000_000


@each_value
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("target", np.full((3, 7), 11)), ("target", [0]), ("linear_weight", np.ones((11, 4))),
        ("linear_bias", [0]), ("chunk_size", 0), ("temperature", 0), ("softcap", nan),
        ("log_prob_grad", np.ones(3)), ("entropy_grad", np.ones(3)), ("wrt", "target"),
    ],
)  # fmt: skip
def test_bad_arguments(name, value):
    arguments = problem()
    for function, given in [
        (linear_token_log_probs_grad, with_upstreams(arguments)),
        (linear_token_log_probs, arguments),
    ][: 1 if "grad" in name or name == "wrt" else 2]:
        with pytest.raises(ValueError, match=rf"^{function.__name__}\(\): {name} (is|has)"):
            function(**given | {name: value})
    assert_same_bits(arguments["hidden"], problem()["hidden"])
