"""Limits and special values of the divergences and the entropy."""

import itertools

import numpy as np
import pytest

from pylossops import reference
from tests.rows.checks import special_rows
from tests.rows.training_checks import WIDTHS, check
from tests.support import (
    FLOATS,
    assert_accurate,
    both_precisions,
    each_value,
    every_float,
    f32,
    for_each,
    inf,
    nan,
)
from tools.accuracy.hard_rows import JS, KL
from tools.accuracy.row_inputs import logits, teacher_for

# The divergences


DIVERGENCES = {"kl": (KL, {}), "reverse kl": (KL, {"reverse": True}), "js": (JS, {"beta": 0.3})}
every_divergence = pytest.mark.parametrize(("name", "own"), DIVERGENCES.values(), ids=DIVERGENCES)


def by_row(ops, x, teacher, name=KL, **options):
    return getattr(ops, name)(x, teacher, reduction="none", return_grad=True, **options)


@every_divergence
@every_float
def test_equal_rows_give_exactly_zero(ops, dtype, name, own):
    for shape in [(19, 5), (9, 70), (3, 1001), (1, 33_000), (1, 600, 9)]:
        x = logits(shape, dtype, deviation=10)
        x.flat[::7] = -inf
        for teacher, temperature in [(x, 1), (x.astype("f8", order="F"), 0.7)]:
            loss, grad = by_row(ops, x, teacher, temperature=temperature, axis=1, name=name, **own)
            assert not loss.any()
            assert not grad.astype("f8").any()


@every_divergence
@both_precisions
def test_a_divergence_is_never_negative(ops, dtype, name, own):
    for width in (2, *WIDTHS):
        x = logits((100, width), dtype)
        for teacher in (np.nextafter(x, teacher_for(x)), x + dtype.type(0.1)):
            assert (by_row(ops, x, teacher, name, temperature=1.3, **own)[0] >= 0).all()
            check(ops, name, x, teacher, reduction="none", **own)


@each_value
@every_float
def test_kl_converts_its_teacher(ops, dtype):
    for width in WIDTHS:
        x = logits((9, width), dtype)
        for other in (*FLOATS, "i1", ">f4"):
            check(ops, KL, x, teacher_for(x, other), reduction="none")


@both_precisions
@pytest.mark.parametrize("width", WIDTHS)
def test_kl_does_not_overflow_on_the_way(ops, dtype, width):
    """In the first row x - max is too large, and in the second its sum over the classes."""
    big = 2.0 ** (np.finfo(dtype).maxexp - 1)
    x = np.full((2, width), -big, dtype)
    x[0], x[0, 0], x[1, 0] = 1.5 * big, -1.5 * big, 0
    want = big * np.array([3 / width, (width - 1) / width])
    for library in (ops, reference):
        assert_accurate(by_row(library, x, 0 * x)[0], want)
        assert_accurate(by_row(library, 0 * x, x, reverse=True)[0], want)
    check(ops, KL, 0 * x, x, reduction="none", reverse=True)


@every_divergence
@pytest.mark.parametrize("width", WIDTHS)
def test_special_rows_in_either_array(ops, width, name, own):
    special = special_rows(width, "f4")
    ordinary = logits(special.shape)
    for x, teacher in [(special, ordinary), (ordinary, special), (special, special)]:
        check(ops, name, x, teacher, reduction="none", temperature=2, **own)


def test_kl_of_a_teachers_probability_near_the_least_normal_number(ops):
    """A huge gap of the student's brings all its digits into the loss."""
    teacher = np.stack([-np.linspace(70, 86, 200), np.zeros(200)], 1).astype("f4")
    check(ops, KL, np.tile(f32([-1e36, 0]), (200, 1)), teacher, reduction="none")


def test_kl_limits(ops):
    def check_limit(case):
        (student, teacher, want), width, library = case
        x, t = np.full((2, 1, width), -inf, "f4")
        x[0, [0, -1]], t[0, [0, -1]] = student, teacher
        loss, grad = by_row(library, x, t)
        assert_accurate(loss, np.array([want], "f8"))
        assert np.isnan(grad).all() if np.isnan(want) else np.isfinite(grad).all()
        loss, grad = by_row(library, t, x, reverse=True)
        assert_accurate(loss, np.array([want], "f8"))
        assert (np.isnan(grad) == np.isnan(want)).all()
        assert np.isinf(grad).any() == np.isinf(want)

    limits = [
        ([0, 0], [0, -inf], np.log(2)), ([0, 0], [inf, 0], np.log(2)), ([inf, 0], [inf, 5], 0),
        ([0, -inf], [0, 0], inf), ([inf, 0], [0, 0], inf), ([0, nan], [0, -inf], nan),
        ([0, -inf], [0, -1000], 0),  # the teacher's probability underflows
        *((a, b, nan) for v in (inf, -inf) for a, b in itertools.permutations([[0, 0], [v, v]])),
    ]  # fmt: skip
    for_each(list(itertools.product(limits, WIDTHS, (ops, reference))), check_limit)


@pytest.mark.parametrize("width", [*WIDTHS, 32_000])
def test_js_of_a_student_close_to_its_teacher_keeps_two_digits(ops, width):
    x = logits((4, width), deviation=1)
    teacher = x + 1e-4 * np.random.default_rng(1).standard_normal(x.shape, "f4")
    want = by_row(reference, x, teacher, JS)[0]
    assert want.max() < 1e-8
    np.testing.assert_allclose(by_row(ops, x, teacher, JS)[0], want, 0.01)


@both_precisions
def test_js_with_beta_near_an_end_tends_to_a_kl_divergence(ops, dtype):
    x = logits((9, 40), dtype, deviation=1)
    for beta, reverse in [(1e-12, False), (1 - 2.0**-40, True)]:
        check(ops, JS, x, teacher_for(x), beta=beta, reduction="none")
        got = by_row(ops, x, x[::-1], JS, beta=beta)[0] / min(beta, 1 - beta)
        np.testing.assert_allclose(got, by_row(reference, x, x[::-1], reverse=reverse)[0], 1e-5)


# softmax_entropy


def entropy_rows(ops, x, **options):
    return ops.softmax_entropy(x, reduction="none", return_grad=True, **options)


@both_precisions
def test_entropy_limits(ops, dtype):
    """The last three rows have all their probability in one class."""
    largest = np.finfo(dtype).max
    for width, library in itertools.product(WIDTHS, (ops, reference)):
        x = np.full((5, width), -inf, dtype)
        x[0], x[1, -2:], x[2, 3], x[3, :2], x[4, :2] = 7, -largest, 0, (inf, 0), (largest, -largest)
        entropy, grad = entropy_rows(library, x, temperature=0.5)
        assert_accurate(entropy, np.log([width, 2, 1, 1, 1]))
        assert not np.signbit(entropy).any()
        assert not grad.any()
