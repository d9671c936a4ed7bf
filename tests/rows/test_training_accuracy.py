"""The training losses over rows against mpmath, on the rows where a plain formula loses digits."""

import functools

import mpmath
import numpy as np
import pytest

from pylossops import reference
from tests.rows.checks import Through, as_tuple, logits
from tests.rows.training_checks import DICE, KL, allowances, every_form
from tests.support import FLOATS, assert_accurate, compute_type, every_float, to_long_double

CE = "cross_entropy"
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


def exact_kl(row, teacher, temperature):
    both = (log_softmax([x / temperature for x in each]) for each in (row, teacher))
    pairs = list(zip(*both, strict=True))
    loss = mpmath.fsum(mpmath.exp(log_q) * (log_q - log_p) for log_p, log_q in pairs)
    grad = [temperature * (mpmath.exp(log_p) - mpmath.exp(log_q)) for log_p, log_q in pairs]
    return mpmath.mpf(temperature) ** 2 * loss, grad


@mpmath.workdps(400)  # the formula as it is written, whose 1 - overlap / size cancels
def exact_dice(row, target, smooth):
    p = [1 / (1 + mpmath.exp(-x)) for x in row]
    overlap, size = 2 * mpmath.fdot(p, target) + smooth, mpmath.fsum(p + target) + smooth
    grad = [
        (overlap - 2 * t * size) / size**2 * v * (1 - v) for v, t in zip(p, target, strict=True)
    ]
    return 1 - overlap / size, grad


EXACT = {CE: exact_cross_entropy, KL: exact_kl, DICE: exact_dice}


def confident(width, dtype):
    """The first class leads by more and more, and is the label of every other row."""
    gaps = np.repeat([3, 12, 20, 45, 75, *[300, 650] * (dtype == "f8")], 2)
    x = logits((len(gaps), width), "f8", deviation=0.5)
    x[:, 0] += gaps
    return x, np.arange(len(x)) % 2


def spread(*deviations, offset=0):
    def rows(width, dtype):
        x = logits((2 * len(deviations), width), "f8", 1) * np.repeat(deviations, 2)[:, None]
        x += offset * (-1) ** np.arange(len(x))[:, None]
        return x, np.where(np.arange(len(x)) % 2, x.argmax(1), 1)

    return rows


def log_probabilities(width, dtype):
    """Their logsumexp is nearly 0."""
    x, labels = spread(0.1, 1, 5)(width, dtype)
    return reference.log_softmax(x), labels


def with_teacher(rows, *distances):
    def pair(width, dtype):
        x = rows(width, dtype)[0]
        noise = np.random.default_rng(1).normal(size=x.shape)
        return x, (x + noise * np.resize(distances, len(x))[:, None]).astype(dtype)

    return pair


def opposed(width, dtype):
    x = confident(width, dtype)[0]
    return x, x[:, ::-1].astype(dtype)


def nearly_perfect(share):
    def rows(width, dtype):
        margins = np.array([3, 10, 18, 40, 70, *[300, 650] * (dtype == "f8")])[:, None]
        mask = np.arange(width) < share * width + np.zeros_like(margins)
        return np.where(mask, margins, -margins) + logits(mask.shape, "f8", 1), mask

    return rows


def soft_masks(width, dtype):
    x = spread(0.01, 3, 20)(width, dtype)[0]
    return x, np.random.default_rng(1).random(x.shape).astype(dtype)


CASES = {
    "hess where p is near 1": (CE, confident, {"return_hess": True}),
    "hess of level and spread rows": (CE, spread(0.01, 1, 10), {"return_hess": True}),
    "z_loss of confident rows": (CE, confident, {"z_loss": 1e-4}),
    "z_loss with an offset": (CE, spread(0.1, 3, offset=1000), {"z_loss": 0.3}),
    "z_loss of log-probabilities": (CE, log_probabilities, {"z_loss": 10}),
    "a cap on confident rows": (CE, confident, {"softcap": 30}),
    "a saturated cap": (CE, spread(3, 10, 25), {"softcap": 0.7}),
    "a cap far above the logits": (CE, spread(1e-3, 1), {"softcap": 50}),
    "a cap with z_loss": (CE, spread(1, 30, 300), {"softcap": 30, "z_loss": 1e-4}),
    "kl of distant rows": (KL, with_teacher(spread(0.1, 3, 10), 1, 5), {"temperature": 1}),
    "kl of nearly equal rows": (KL, with_teacher(spread(0.1, 3), 1e-2, 1e-5), {"temperature": 2}),
    "kl of confident rows": (KL, with_teacher(confident, 1e-3, 1), {"temperature": 1}),
    "kl of opposed rows": (KL, opposed, {"temperature": 1.1}),
    "kl with an offset": (KL, with_teacher(spread(1, 3, offset=1e4), 2), {"temperature": 3}),
    "kl when cold": (KL, with_teacher(spread(0.1, 1, offset=100), 0.1), {"temperature": 0.07}),
    "kl when hot": (KL, with_teacher(spread(1, 30), 3), {"temperature": 1000}),
    "nearly perfect dice": (DICE, nearly_perfect(0.4), {"smooth": 1}),
    "nearly perfect dice, unsmoothed": (DICE, nearly_perfect(0.4), {"smooth": 0}),
    "dice of an empty mask": (DICE, nearly_perfect(0), {"smooth": 1e-5}),
    "dice of a full mask": (DICE, nearly_perfect(1), {"smooth": 1}),
    "dice of soft masks": (DICE, soft_masks, {"smooth": 0.3}),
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
    bounds = allowances(name, x, target, options)
    for order in "CF":  # along the row, and with a lane for each row
        got = getattr(ops, name)(x.copy(order), target.copy(order), **options)
        for result, wanted, (_, *bound) in zip(got, want, bounds[: len(want)], strict=True):
            assert_accurate(result, wanted, *bound)


@every_float
@pytest.mark.parametrize("case", CASES)
def test_against_mpmath(ops, case, dtype):
    for width in {"float32": WIDTHS, "float64": WIDTHS[:2]}.get(dtype.name, WIDTHS[:1]):
        check_exact(ops, case, width, dtype)


@pytest.mark.parametrize("case", CASES)
def test_the_reference_against_mpmath(case):
    for width in WIDTHS[:2]:
        check_exact(reference, case, width, FLOATS[3])


@every_form
def test_an_error_of_256_ulp_in_any_result_is_noticed(form):
    def rounded(wrong, name, *arguments, **options):
        results = enumerate(as_tuple(getattr(reference, name)(*arguments, **options)))
        return tuple(np.float32(each * (1 + 256 * 2**-23 * (i == wrong))) for i, each in results)

    x = logits((9, 5), deviation=1)
    form.check(Through(functools.partial(rounded, None)), x)
    for wrong in range(len(form.run(reference, x))):
        with pytest.raises(pytest.fail.Exception, match="are wrong"):
            form.check(Through(functools.partial(rounded, wrong)), x)
