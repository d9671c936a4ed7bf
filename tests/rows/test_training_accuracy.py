"""The training losses over rows against mpmath, on the rows where a plain formula loses digits."""

import functools
import itertools
from dataclasses import replace

import mpmath
import numpy as np
import pytest

from pylossops import reference
from tests.oracle import assert_expected, expected_of
from tests.support import FLOATS, compute_type, every_float, for_each, to_long_double
from tools.accuracy.hard_rows import CASES, CE, DICE, ENTROPY, FOCAL, JS, KL, operands

WIDTHS = (3, 17, 130)  # one for each kind of kernel along the last axis


def log_softmax(row):
    """With the largest term apart, so that a confident row needs no more digits."""
    *others, top = sorted(row)
    log_sum = mpmath.log1p(mpmath.fsum(mpmath.exp(x - top) for x in others))
    return [x - top - log_sum for x in row]


def exact_cross_entropy(row, label, softcap=None, z_loss=0, return_hess=False):
    slopes = [mpmath.sech(x / softcap) ** 2 if softcap else 1 for x in row]
    row = [softcap * mpmath.tanh(x / softcap) if softcap else x for x in row]
    log_p, label = log_softmax(row), int(label)
    log_sum = row[label] - log_p[label]
    grad = [
        slope
        * ((mpmath.expm1 if i == label else mpmath.exp)(v) + 2 * z_loss * log_sum * mpmath.exp(v))
        for i, (v, slope) in enumerate(zip(log_p, slopes, strict=True))
    ]
    hess = [[-mpmath.exp(v) * mpmath.expm1(v) for v in log_p]] if return_hess else []
    return z_loss * log_sum**2 - log_p[label], grad, *hess


def exact_focal(row, label, gamma):
    loss, grad = exact_cross_entropy(row, label)
    rest = -mpmath.expm1(-loss)
    slope = rest**gamma + gamma * rest ** (gamma - 1) * mpmath.exp(-loss) * loss
    return rest**gamma * loss, [slope * each for each in grad]


def exact_kl(row, teacher, temperature, reverse=False):
    both = (log_softmax([x / temperature for x in each]) for each in (row, teacher))
    pairs = list(zip(*both, strict=True))
    if reverse:
        loss = mpmath.fsum(mpmath.exp(log_p) * (log_p - log_q) for log_p, log_q in pairs)
        grad = [mpmath.exp(log_p) * (log_p - log_q - loss) for log_p, log_q in pairs]
    else:
        loss = mpmath.fsum(mpmath.exp(log_q) * (log_q - log_p) for log_p, log_q in pairs)
        grad = [mpmath.exp(log_p) - mpmath.exp(log_q) for log_p, log_q in pairs]
    return mpmath.mpf(temperature) ** 2 * loss, [temperature * each for each in grad]


@mpmath.workdps(400)  # the two divergences cancel
def exact_js(row, teacher, temperature, beta):
    p, q = (
        [*map(mpmath.exp, log_softmax([x / temperature for x in each]))] for each in (row, teacher)
    )
    mixture = [beta * b + (1 - mpmath.mpf(beta)) * a for a, b in zip(p, q, strict=True)]
    of_p, of_q = (
        [mpmath.log(a / m) for a, m in zip(each, mixture, strict=True)] for each in (p, q)
    )
    mean = mpmath.fdot(p, of_p)
    loss = mpmath.mpf(temperature) ** 2 * (beta * mpmath.fdot(q, of_q) + (1 - beta) * mean)
    return loss, [
        a * (log - mean) * temperature * (1 - beta) for a, log in zip(p, of_p, strict=True)
    ]


@mpmath.workdps(400)  # log p + entropy cancels
def exact_entropy(row, target, temperature):
    log_p = log_softmax([x / temperature for x in row])
    entropy = -mpmath.fsum(mpmath.exp(v) * v for v in log_p)
    return entropy, [-mpmath.exp(v) * (v + entropy) / temperature for v in log_p]


@mpmath.workdps(400)  # the formula as it is written, whose 1 - overlap / size cancels
def exact_dice(row, target, smooth):
    p = [1 / (1 + mpmath.exp(-x)) for x in row]
    overlap, size = 2 * mpmath.fdot(p, target) + smooth, mpmath.fsum(p + target) + smooth
    grad = [
        (overlap - 2 * t * size) / size**2 * v * (1 - v) for v, t in zip(p, target, strict=True)
    ]
    return 1 - overlap / size, grad


EXACT = {
    CE: exact_cross_entropy,
    FOCAL: exact_focal,
    KL: exact_kl,
    JS: exact_js,
    ENTROPY: exact_entropy,
    DICE: exact_dice,
}


@functools.cache
def solved(case, width, dtype):
    """The logits, the target, the options as the compute type has them, and the exact results."""
    name, rows, options = CASES[case]
    x, target = rows(width, dtype)
    x, real = x.astype(dtype), compute_type(dtype).type
    options = {key: v if v is True else float(real(v)) for key, v in options.items()}
    given = (np.frompyfunc(mpmath.mpf, 1, 1)(each.astype("f8")).tolist() for each in (x, target))
    results = zip(
        *(EXACT[name](*pair, **options) for pair in zip(*given, strict=True)), strict=True
    )
    narrow = np.vectorize(to_long_double, [np.longdouble])
    return x, target, options, [narrow(np.array(each, object)) for each in results]


def check_exact(ops, case, width, dtype):
    x, target, options, want = solved(case, width, dtype)
    name = CASES[case][0]
    options = options | {"reduction": "none", "return_grad": True}
    arrays = operands(name, x, target)
    expected = expected_of(name, *arrays, exact=tuple(want), **options)
    for order in "CF":  # along the row, and with a lane for each row
        got = getattr(ops, name)(*(each.copy(order) for each in arrays), **options)
        for pair in zip(got, expected, strict=True):
            assert_expected(*pair)


@every_float
def test_against_mpmath(ops, dtype):
    widths = {"float32": WIDTHS, "float64": WIDTHS[:2]}.get(dtype.name, WIDTHS[:1])
    for_each(list(itertools.product(CASES, widths)), lambda case: check_exact(ops, *case, dtype))


def test_the_reference_against_mpmath():
    for case, width in itertools.product(CASES, WIDTHS[:2]):
        check_exact(reference, case, width, FLOATS[3])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_hessian_of_nearly_equal_logits(cpu_ops, dtype):
    """Their spread adds nothing to the bound, and the softmax's sum is squared."""
    rng = np.random.default_rng(1)
    classes, spread = rng.choice([130, 258, 260, 514, 1026]), rng.choice([0.005, 0.01, 0.02])
    x = rng.normal(0, spread, (1153, classes)).astype(dtype)
    target = rng.random(x.shape) ** 2
    target = (target / target.sum(1, keepdims=True)).astype(dtype)
    hess = cpu_ops.cross_entropy(x, target, reduction="none", return_hess=True)[2]
    p = np.exp(x.astype(np.longdouble))
    p /= p.sum(1, keepdims=True)
    want = target.astype(np.longdouble).sum(1, keepdims=True) * p * (1 - p)
    options = {"reduction": "none", "return_hess": True}
    expected = expected_of("cross_entropy", x, target, **options)[2]
    assert_expected(hess, replace(expected, want=want))
