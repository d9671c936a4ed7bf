"""What the training losses over rows refuse, with every input left as it was."""

import numpy as np
import pytest

from pylossops import reference
from tests.rows.training_checks import FORMS, every_form, run
from tests.support import assert_same_bits, each_value, inf, nan
from tools.accuracy.hard_rows import DICE, ENTROPY, JS, KL
from tools.accuracy.row_inputs import logits, mask_for


def assert_refused(ops, name, x, target, options, pattern, kind=ValueError):
    """Also when the gradient was to go over the logits, or over a target that could take it."""
    arrays = [each for each in (x, target, *options.values()) if isinstance(each, np.ndarray)]
    before = [each.copy() for each in arrays]
    takers = [each for each in arrays[:2] if (each.shape, each.dtype) == (x.shape, x.dtype)]
    for grad in (None, *takers):
        out = (None, grad, *[None] * bool(options.get("return_hess")))
        with pytest.raises(kind, match=rf"^{name}\(\): .*{pattern}"):
            run(ops, name, x, target, **{"return_grad": True, "out": out} | options)
    for pair in zip(arrays, before, strict=True):
        assert_same_bits(*pair)
    if kind is ValueError and "out" not in options:
        with pytest.raises(ValueError, match=rf"^reference.{name}\(\): "):
            run(reference, name, x, target, **{"return_grad": True} | options)


def assert_form_refused(ops, form, changes, pattern, kind=ValueError):
    x = logits((4, 5))
    target, options = form.arguments(x)
    assert_refused(ops, form.name, x, target, options | changes, pattern, kind)


@each_value
@pytest.mark.parametrize(
    ("form", "option", "values"),
    [
        ("softcap", "softcap", [0, -1, -0.0]),
        ("z_loss", "z_loss", [-1e-3]),
        ("focal", "gamma", [-1e-3]),
        ("kl", "temperature", [0, -2]),
        ("js", "beta", [0, 1, -0.5, 2, 1e-40]),
        ("entropy", "temperature", [0, -2]),
        ("dice", "smooth", [-1e-3]),
    ],
)
def test_options_out_of_range(ops, form, option, values):
    for value in (*values, inf, -inf, nan):
        assert_form_refused(ops, FORMS[form], {option: value}, f"{option} is .*, expected")
    for value in ("1", 1j, True, np.ones(2), *[None] * (option != "softcap")):
        assert_form_refused(ops, FORMS[form], {option: value}, f"{option} .*, expected", TypeError)


@each_value
@pytest.mark.parametrize(("option", "value"), [("softcap", 30), ("z_loss", 1e-4)])
def test_no_hessian_with_a_cap_or_z_loss(ops, option, value):
    assert_form_refused(ops, FORMS["hess"], {option: value}, f"(?=.*return_hess).*{option}")


@each_value
@pytest.mark.parametrize("form", ["nll", "kl", "dice"])
def test_only_cross_entropy_has_a_hessian(ops, form):
    with pytest.raises(TypeError, match="return_hess"):
        FORMS[form].run(ops, logits((4, 5)), return_hess=True)


@each_value
@every_form
def test_bad_keywords(ops, form):
    for changes, pattern in [
        ({"sample_weight": np.ones(5)}, r"sample_weight has shape \(5,\)"),
        ({"sample_weight": np.ones((4, 1))}, r"sample_weight has shape \(4, 1\)"),
        ({"sample_weight": np.ones((4, 5))}, r"sample_weight has shape \(4, 5\)"),
        ({"out_grad": np.ones(5)}, r"out_grad has shape \(5,\)"),
        ({"reduction": "batchmean"}, "reduction is 'batchmean'"),
        ({"axis": 2}, "axis is 2"),
        ({"axis": -3}, "axis is -3"),
    ]:
        assert_form_refused(ops, form, changes, pattern)
    for changes, pattern in [
        ({"sample_weight": np.ones(4, "c8")}, "sample_weight has dtype complex64"),
        ({"axis": 1.0}, "axis has type float"),
        ({"out_grad": True}, "out_grad"),
    ]:
        assert_form_refused(ops, form, changes, pattern, TypeError)


@each_value
@every_form
def test_bad_shapes(ops, form):
    x = logits((4, 5))
    target, options = form.arguments(x)
    argument = "teacher_logits" if form.name in (KL, JS) else "target"
    for wrong in (target[:3], target[:1], target[None]) * (form.name != ENTROPY):
        assert_refused(ops, form.name, x, wrong, options, f"{argument} has shape")
    empty = target if target.ndim == 1 else target[:, :0]
    assert_refused(ops, form.name, x[:, :0], empty, {}, r"has shape \(4, 0\)")
    assert_refused(ops, form.name, np.zeros((), "f4"), np.zeros((), "f4"), {}, r"has shape \(\)")


def test_nll_takes_no_probabilities(ops):
    x = logits((4, 5))
    assert_refused(ops, "nll_loss", x, np.full_like(x, 0.2), {}, r"target has shape \(4, 5\)")


def test_a_bad_out_for_the_hessian(ops):
    grad = np.zeros((4, 5), "f4")
    for out, kind in [
        ((None, grad, grad), ValueError),
        ((None, grad), ValueError),
        ((None, None, grad[:3]), ValueError),
        ((None, None, grad.astype("f8")), TypeError),
    ]:
        assert_form_refused(ops, FORMS["hess"], {"out": out}, "out", kind)


@pytest.mark.parametrize("form", ["sample_weight", "all on labels", "hess", "nll"])
@pytest.mark.parametrize("shape", [(301, 10), (5, 300), (3, 21, 20)], ids=str)
def test_the_first_bad_label_that_counts_is_named(ops, form, shape):
    x = logits(shape)
    labels, options = FORMS[form].arguments(x, 1)
    options["sample_weight"] = np.ones(labels.shape)
    labels.flat[[0, -1]], options["sample_weight"].flat[0] = (-7, shape[1]), 0
    position = ", ".join(str(n - 1) for n in labels.shape)
    pattern = rf"target is {shape[1]} at position \({position},?\), expected"
    assert_refused(ops, FORMS[form].name, x, labels, options, pattern)


@pytest.mark.parametrize("form", ["all on probabilities", "soft hess"])
@pytest.mark.parametrize("classes", [5, 300])
def test_the_first_bad_row_that_counts_is_named(ops, form, classes):
    x = logits((9, classes))
    q, options = FORMS[form].arguments(x)
    assert options["sample_weight"][2] == 0
    q[[2, 8]] *= 2
    assert_refused(
        ops, "cross_entropy", x, q, options, r"position \(8,\) that is not probabilities"
    )


@pytest.mark.parametrize(("bad", "dtype"), [(255, "u1"), (-1, "i8"), (1.5, "f4"), (nan, "f4")])
@pytest.mark.parametrize("axis", [None, 0, (0, 2)], ids=str)
def test_the_first_bad_dice_target_is_named(ops, bad, dtype, axis):
    for shape in [(3, 4, 5), (3, 4, 33_000 if ops.device is None else 300)]:
        x, mask = logits(shape), np.zeros(shape, dtype, "F")
        mask[1, 3, 4] = mask[2, 0, 0] = bad  # the second is earlier in memory
        pattern = rf"target is {bad} at position \(1, 3, 4\), expected"
        assert_refused(ops, DICE, x, mask, {"axis": axis}, pattern)
        with pytest.raises(ValueError, match=pattern):
            ops.dice_loss(x, mask, axis=axis)


def test_dice_with_no_ignore_index_checks_every_target(ops):
    x = logits((4, 5))
    assert_refused(ops, DICE, x, mask_for(x, 1), {"ignore_index": None}, "target is -100")


def test_bad_dice_axes(ops):
    x = logits((2, 3, 4))
    for axis in [(), (1, 1), (2, -1), (0, 3), (-4,)]:
        assert_refused(ops, DICE, x, mask_for(x), {"axis": axis}, "axis")
    for axis in [(1.0, 2), "12", (None,), ((1, 2),)]:
        assert_refused(ops, DICE, x, mask_for(x), {"axis": axis}, "axis", TypeError)
    assert_refused(ops, DICE, x[:, :0], x[:, :0], {}, r"has shape \(2, 0, 4\)")


@each_value
@pytest.mark.parametrize("form", ["softcap", "nll", "kl", "dice"])
def test_out_grad_without_a_gradient_warns(ops, form):
    with pytest.warns(UserWarning, match="out_grad.*has no effect"):
        FORMS[form].run(ops, logits((4, 5)), return_grad=False, out_grad=2.0)


def test_an_end_of_beta_names_the_kl_divergence(ops):
    for beta in (0, 1):
        assert_form_refused(ops, FORMS["js"], {"beta": beta}, "kl_div_with_logits.*reverse=True")
