"""What each loss of the table refuses. An error leaves the inputs intact, even as `out`."""

import itertools
import re

import numpy as np
import pytest

from pylossops import reference
from tests.pointwise.checks import all_three, every_loss
from tests.support import REDUCTIONS, assert_all_same_bits, each_value, every_float
from tools.pointwise.table import LOSSES


def assert_refused(ops, loss, x, t, message, **options):
    before = x.copy(), t.copy()
    for out in (None, (None, x, t if t.shape == x.shape else None)):
        with pytest.raises(ValueError, match=rf"^{loss}\(\): {re.escape(message)}"):
            all_three(ops, loss, x, t, out=out, **options)
        assert_all_same_bits((x, t), before)
    with pytest.raises(ValueError, match=rf"^reference\.{loss}\(\): "):
        all_three(reference, loss, x, t, **options)


@each_value
@every_loss
def test_bad_shapes(ops, loss):
    x, t = loss.batch((2, 1), "f4")
    assert_refused(ops, loss, x, t[:, 0], "target has shape (2,), expected (2, 1)")
    assert_refused(ops, loss, x, t[:1], "target has shape (1, 1), expected (2, 1)")
    for name in ("sample_weight", "out_grad", *loss.arrays):
        message = f"{name} has shape (2,), expected one that broadcasts to (2, 1)"
        assert_refused(ops, loss, x, t, message, reduction="none", **{name: [1, 1]})
    message = "out_grad has shape (2, 1), expected one that broadcasts to ()"
    assert_refused(ops, loss, x, t, message, out_grad=x)


@each_value
@every_loss
def test_bad_options(ops, loss):
    for options in ({"reduction": "average"}, *loss.refused):
        (name,) = options
        assert_refused(ops, loss, *loss.batch((3,), "f4"), f"{name} is ", **options)


@every_float
@pytest.mark.parametrize(
    ("loss", "name"),
    [(loss, "target") for loss in LOSSES if loss.targets.bad]
    + [(loss, loss.first) for loss in LOSSES if loss.predictions.bad],
    ids=str,
)
def test_the_first_bad_value_is_named(ops, loss, name, dtype):
    domain = loss.targets if name == "target" else loss.predictions
    for bad, reduction in zip(domain.bad * 2, itertools.cycle(REDUCTIONS)):
        x, t = (each.T for each in loss.batch((37, 5), dtype))
        spoiled = t if name == "target" else x
        spoiled[2, 30] = spoiled[3, 1] = bad  # the second is earlier in memory
        message = f"{name} is {bad} at position (2, 30), expected"
        assert_refused(ops, loss, x, t, message, reduction=reduction)
        spoiled[1, 4] = bad
        weight = np.arange(37) != 4
        for key in {"sample_weight", *loss.arrays} - {"pos_weight"}:
            assert_refused(ops, loss, x, t, message, reduction=reduction, **{key: weight})


@pytest.mark.parametrize("over", ["weight", "out_grad"])
def test_a_refused_call_stores_no_reduced_loss_over_an_input(ops, over):
    scalar, loss = np.array(2.0), ops.binary_cross_entropy_with_logits
    with pytest.raises(ValueError, match="target is 5 at position"):
        loss(np.ones(3), [0, 1, 5.0], return_grad=True, out=(scalar, None), **{over: scalar})
    assert scalar == 2


def test_an_option_out_of_range_names_its_remedy(ops):
    with pytest.raises(ValueError, match=r"alpha is -1, expected a value in \[0, 1\], or None"):
        ops.sigmoid_focal_loss([0.0], [1], alpha=-1)
    with pytest.raises(ValueError, match="softcap is 0, expected a value above 0, or None"):
        ops.cross_entropy([0.0, 0.0], 1, softcap=0)
    for power in (1, 2):
        with pytest.raises(ValueError, match="for 1 see poisson_loss, and for 2 gamma_loss"):
            ops.tweedie_loss([0.0], [1], power=power)
