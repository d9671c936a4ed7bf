"""`crf_loss`, `crf_marginals` and `crf_decode`."""

import itertools

import mpmath
import numpy as np
import pytest

import pylossops
from pylossops import reference
from pylossops.testing._expected import flattened
from tests.oracle import assert_exact, check_call, checked
from tests.sequences.checks import EACH, logits
from tests.support import (
    BFLOAT16,
    assert_all_same_bits,
    assert_printed,
    assert_same_at_any_thread_count,
    both_precisions,
    cases_of,
    each_value,
    every_float,
    every_layout,
    every_reduction,
    f32,
    inf,
    nan,
    to_long_double,
)

LOSS = "crf_loss"


def field(shape, dtype="f4", deviation=2):
    """The emissions, the tags, the transitions, and the keywords for the two ends."""
    tags = shape[-1]
    transitions, start, end = (
        logits(s, dtype, deviation, i) for i, s in enumerate([(tags, tags), tags, tags], 1)
    )
    labels = np.random.default_rng(0).integers(0, tags, shape[:-1])
    return logits(shape, dtype, deviation), labels, transitions, {"start": start, "end": end}


def check_all_three(ops, x, tags, transitions, options):
    check_call(ops, "crf_marginals", x, transitions, **options)
    check_call(ops, "crf_decode", x, transitions, **options)
    return checked(ops, LOSS, x, tags, transitions, **options, **EACH)


def test_known_values(ops):
    zeros, only_stays = np.zeros((2, 2), "f4"), [[0, -inf], [-inf, 0]]
    for each in (ops, reference):
        loss, grads = each.crf_loss(zeros, [0, 1], [[0, 1], [0, 0]], return_grad=True)
        assert_printed(f32([loss, grads[1][0, 1]]), [0.743668381, -0.524633114])
        loss, grads = each.crf_loss(zeros, [0, 0], [[0, -inf], [0, 0]], return_grad=True)
        assert_printed(f32([loss, *grads[1].flat]), [1.09861229, -2 / 3, 0, 1 / 3, 1 / 3])
        assert grads[2:] == (None, None)
        for scale in (1, 10):  # the best path starts unlikely, even for float64
            late = scale * f32([[200, 0], [0, 300]])
            assert each.crf_loss(late, [0, 0], only_stays) == 100 * scale
            assert each.crf_decode(late, only_stays)[0].tolist() == [1, 1]


def test_long_and_confident(ops):
    tags = np.random.default_rng(0).integers(0, 9, 4096)
    assert_printed(
        ops.crf_loss(10 * np.eye(9, dtype="f4")[tags], tags, np.zeros((9, 9))), 1.48739480
    )


def test_a_hole(ops):
    x, _, transitions, ends = field((3, 4))
    x[1] = nan
    loss, grads = ops.crf_loss(x[::2], [0, 1], transitions, **ends, **EACH)
    for tags, mask in [([0, -100, 1], None), ([0, 77, 1], [1, 0, 1])]:
        got, (of_steps, *others) = ops.crf_loss(x, tags, transitions, mask=mask, **ends, **EACH)
        assert_all_same_bits([got, of_steps[::2], *others], [loss, *grads])
        assert not of_steps[1].any()


def over_every_path(x, tags, transitions, start, end):
    arrays = [each.astype("f8") for each in (x, transitions, start, end)]

    def places(path):
        return [(range(len(path)), path), (path[:-1], path[1:]), path[:1], path[-1:]]

    def score(path):
        return mpmath.fsum(
            v for a, at in zip(arrays, places(path), strict=True) for v in a[at].tolist()
        )

    paths = [np.array(each) for each in itertools.product(range(x.shape[1]), repeat=len(x))]
    total = mpmath.fsum(mpmath.exp(score(path)) for path in paths)
    counts = [np.zeros(each.shape, object) for each in arrays]
    for path in paths:
        for count, at in zip(counts, places(path), strict=True):
            np.add.at(count, at, mpmath.exp(score(path)) / total)
    marginals = counts[0].astype("f8")
    for count, at in zip(counts, places(tags), strict=True):
        np.subtract.at(count, at, 1)
    loss = np.array(to_long_double(mpmath.log(total) - score(tags)))
    best = max(paths, key=lambda path: (score(path), (-path[::-1]).tolist()))
    return (loss, tuple(each.astype("f8") for each in counts)), marginals, best


@both_precisions
@pytest.mark.parametrize("deviation", [0.5, 3, 900], ids=["ties", "usual", "in logarithms"])
def test_against_every_path(ops, dtype, deviation):
    for steps in (1, 2, 4):
        x, tags, transitions, ends = field((steps, 3), dtype, deviation)
        x, transitions, ends["start"], ends["end"] = map(np.round, (x, transitions, *ends.values()))
        transitions[0, 0] = -inf if steps < 4 else -1e4
        tags = np.maximum(tags, 1)
        want, marginals, best = over_every_path(x, tags, transitions, **ends)
        for each in (ops, reference):
            got = each.crf_loss(x, tags, transitions, **ends, **EACH)
            assert_exact(got, want, LOSS, x, tags, transitions, **ends, **EACH)
            got = each.crf_marginals(x, transitions, **ends)
            assert_exact(got, marginals, "crf_marginals", x, transitions, **ends)
            assert each.crf_decode(x, transitions, **ends)[0].tolist() == best.tolist()


@every_float
@each_value
@pytest.mark.parametrize(
    "shape", [(0, 3, 2), (2, 0, 2), (3, 30, 1), (2, 27, 5), (2, 4, 41), (300, 2, 3)], ids=str
)
def test_sizes(ops, dtype, shape):
    x, tags, transitions, ends = field(shape, dtype)
    check_all_three(ops, x, tags, transitions, ends | {"mask": logits(shape[:2]) > -1})


def test_a_tag_that_only_a_forbidden_one_leads_to(ops):
    """Its entering probability underflows at every step, but its emissions make up for that."""
    x, tags, transitions, ends = field((2, 9, 6), "f8")
    transitions[:, 0] = transitions[1:, 1] = -1e4
    x[:, 4, 1] += 1e4
    check_all_three(ops, x, tags, transitions, ends)


@every_reduction
@each_value
def test_weights_and_sequences_without_a_loss(ops, reduction):
    x, tags, transitions, ends = field((5, 4, 3))
    tags[1], tags[2], x[2] = -100, 9, nan
    options = {
        "sample_weight": [1, 5, 0, 2, 3],
        "reduction": reduction,
        "return_grad": True,
        **ends,
    }
    loss, grads = checked(ops, LOSS, x, tags, transitions, **options, out_grad=-2)
    assert all(np.isfinite(each).all() for each in (loss, *grads))
    x[3, 1, tags[3, 1]] = -inf
    loss, grads = checked(ops, LOSS, x, tags, transitions, **options)
    assert np.isinf(loss).any()
    assert not grads[0][1:4].any()


def test_special_values(ops):
    x, tags, transitions, ends = field((5, 3, 3))
    x[1, 1], x[2, 0, 0], x[3, 2, 1] = -inf, nan, inf
    options = ends | {"mask": np.arange(5)[:, None] + np.zeros(3) < 4}
    loss, _ = check_all_three(ops, x, tags, transitions, options)
    np.testing.assert_equal(loss[1:], [inf, nan, nan, 0])
    best, scores = ops.crf_decode(x, transitions, **options)
    np.testing.assert_equal(scores[1:], [-inf, nan, nan, 0])
    assert (best[1:] == -100).all()
    grads = checked(ops, LOSS, x, tags, transitions, **options, **EACH, out_grad=[1, 1, 0, 0, 1])[1]
    assert all(np.isfinite(each).all() for each in grads)
    transitions[0, 1] = nan
    assert np.isnan(check_all_three(ops, x, tags, transitions, options)[0][:4]).all()


def test_a_nan_weight_reaches_every_gradient(ops):
    """Also that of the transitions, which sequences of one step do not use."""
    x, tags, transitions, ends = field((2, 1, 3))
    grads = checked(ops, LOSS, x, tags, transitions, **ends, **EACH, sample_weight=[1, nan])[1]
    assert all(np.isnan(each).all() for each in grads[1:])


def test_wrt(ops):
    x, tags, transitions, ends = field((2, 5, 3))
    names, options = ("emissions", "transitions", "start", "end"), ends | EACH
    _, every = ops.crf_loss(x, tags, transitions, **options)
    for wrt in (*names, [], ["end", "emissions"]):
        _, grads = ops.crf_loss(x, tags, transitions, wrt=wrt, **options)
        is_wanted = [name in np.ravel(wrt) for name in names]
        assert [each is not None for each in grads] == is_wanted
        assert_all_same_bits(*(itertools.compress(each, is_wanted) for each in (grads, every)))
    with pytest.warns(UserWarning, match="wrt has no effect"):
        ops.crf_loss(x, tags, transitions, wrt="start")


def test_wide_parameters_beside_narrow_emissions(ops):
    x, tags, transitions, ends = field((2, 5, 3))
    ends["end"] = ends["end"].astype(BFLOAT16)
    grads = ops.crf_loss(x.astype(BFLOAT16), tags, transitions, **ends, **EACH)[1]
    assert [each.dtype for each in grads] == [BFLOAT16, "f4", "f4", BFLOAT16]
    grads = ops.crf_loss(x.astype("f2"), tags, transitions, **ends, **EACH)[1]
    assert [each.dtype for each in grads] == ["f2", "f4", "f4", "f4"]


@every_layout
@each_value
def test_layouts(ops, layout):
    x, tags, transitions, ends = field((3, 6, 5))
    ends["mask"] = np.uint8(tags > 0)
    moved = {name: layout(each) for name, each in ends.items()}
    got = ops.crf_loss(*map(layout, (x, tags, transitions)), **moved, **EACH)
    assert_all_same_bits(
        flattened(got), flattened(ops.crf_loss(x, tags, transitions, **ends, **EACH))
    )


def test_a_sequence_has_the_same_bits_in_any_batch(cpu_ops):
    x, tags, transitions, ends = field((300, 9, 7))

    def run(at):
        return list(flattened(cpu_ops.crf_loss(x[at], tags[at], transitions, **ends, **EACH)))

    assert_same_at_any_thread_count(lambda: run(slice(None)))
    assert_all_same_bits(run(slice(280, 281))[:2], [each[280:281] for each in run(slice(None))[:2]])


REFUSED = {
    "a bad tag": (
        {"tags": [[0, 3]]},
        r"tags is 3 at position \(0, 1\), expected a tag from 0 to 2",
    ),
    "tags with the steps first": (
        {"tags": [[0], [1]]},
        r"tags has shape \(2, 1\), expected \(1, 2\)",
    ),
    "an additive mask": (
        {"mask": [[0, -inf]]},
        "mask is -inf .* expected 1 for a step that counts",
    ),
    "transitions with the ends": ({"transitions": np.zeros((5, 5))}, r"expected \(3, 3\)"),
    "start": ({"start": [0]}, r"start has shape \(1,\), expected \(3,\)"),
    "one axis": ({"emissions": [0.0]}, r"expected \(N, T, K\) or \(T, K\)"),
    "wrt": ({"wrt": "tags"}, "wrt has 'tags'"),
    "a negative weight": ({"sample_weight": [-1]}, "sample_weight holds -1"),
}


@cases_of(("options", "message"), REFUSED)
@each_value
def test_bad_arguments(ops, options, message):
    sound = {"emissions": np.zeros((1, 2, 3)), "tags": [[0, 1]], "transitions": np.zeros((3, 3))}
    with pytest.raises(ValueError, match=rf"^crf_loss\(\): .*{message}"):
        ops.crf_loss(**sound | options, return_grad=True)


def test_a_bad_mask_without_a_check(gpu_ops):
    x, transitions, mask = np.zeros((2, 3)), np.zeros((3, 3)), [0, -inf]
    assert np.isnan(gpu_ops.crf_decode(x, transitions, mask=mask)[1])
    with pytest.raises(ValueError, match="mask is -inf"):
        pylossops.crf_marginals(x, transitions, mask=mask)
