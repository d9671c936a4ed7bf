"""What `pylossops.boosting.objective` returns and refuses, without either library."""

import functools
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import pylossops
from pylossops import reference
from pylossops.boosting import objective
from tests.support import run_python
from tools.pointwise.table import LOSSES

every_pointwise = pytest.mark.parametrize("loss", LOSSES, ids=lambda each: each.name)


def data_set(label, weight=None):
    return SimpleNamespace(get_label=lambda: np.ravel(label), get_weight=lambda: weight)


def step(loss, scores, label, **options):
    grad, hess = objective(loss, **options)(np.array(scores, float), data_set(label))
    return -grad / hess


@every_pointwise
def test_each_output_has_the_weighted_gradient_up_to_a_factor(loss):
    """As many rows as outputs, so that weights would fit the columns too."""
    scores, target = loss.batch((8, 8), "f8")
    weight = np.arange(8.0)
    target[0] = np.nan  # of weight 0
    grad, hess = objective(getattr(pylossops, loss.name))(scores, data_set(target, weight))
    name = loss.name + "_with_logits" * (loss.name == "binary_cross_entropy")
    want = getattr(reference, name)(
        scores, target, sample_weight=weight[:, None], reduction="sum", return_grad=True
    )[1]
    factor = abs(grad).sum(0) / abs(want).sum(0)
    np.testing.assert_allclose(grad, want * factor, 1e-12, 1e-15)
    assert (factor > 1 - 1e-12).all()
    assert (hess[0] == 0).all()
    assert (hess[1:] > 0).all()


@every_pointwise
@pytest.mark.parametrize("ignored", [np.nan, -999])
def test_ignored_rows_change_nothing(loss, ignored):
    scores, target = loss.batch((40,), "f8")
    function = objective(getattr(pylossops, loss.name), ignore_index=ignored)
    want = objective(getattr(pylossops, loss.name))(scores[10:], data_set(target[10:]))
    target[:10] = ignored
    for got, wanted in zip(function(scores, data_set(target)), want, strict=True):
        np.testing.assert_allclose(got, np.r_[np.zeros(10), wanted], 1e-12)


@every_pointwise
def test_far_scores_give_finite_steps(loss):
    _, target = loss.batch((60,), "f8")
    scores = np.resize([-60, 0, 60], 60)
    grad, hess = objective(getattr(pylossops, loss.name))(scores, data_set(target))
    assert np.isfinite([grad, hess]).all()
    assert (np.float32(hess)[abs(grad) > 1e-20] > 0).all()


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3, 1e6])
def test_a_step_reaches_the_target_at_any_scale(scale):
    target = scale * np.array([2.0, 3.0])
    for name in ("mse", "l1", "huber", "smooth_l1", "log_cosh", "pinball"):
        np.testing.assert_allclose(step(getattr(pylossops, f"{name}_loss"), [0, 0], target), target)
    for loss in (pylossops.gamma_loss, pylossops.tweedie_loss):
        np.testing.assert_allclose(step(loss, [0, 0], target), np.log(target))


@pytest.mark.parametrize("label", [[0, 0, 0], [0, 0, 5]])
@pytest.mark.parametrize("name", ["l1_loss", "huber_loss", "log_cosh_loss", "pinball_loss"])
def test_a_residual_of_0_holds_its_place(name, label):
    np.testing.assert_allclose(step(getattr(pylossops, name), [0, 0, 0], label), label)


def test_a_perfect_fit_does_not_overflow_the_libraries_float32():
    _, hess = objective(pylossops.l1_loss)(np.array([1e-45, 0]), data_set([0, 0]))
    assert 0 < hess.min() <= hess.max() < 1e30


def test_the_weights_of_as_many_rows_as_classes():
    function = objective(pylossops.cross_entropy)
    for label in ([0, 1], np.eye(2)):
        grad, hess = function(np.zeros((2, 2)), data_set(label, np.array([3.0, 1.0])))
        assert grad.tolist() == [[-1.5, 1.5], [0.5, -0.5]]
        assert hess.tolist() == [[1.5, 1.5], [0.5, 0.5]]


@pytest.mark.parametrize(
    ("loss", "options", "error", "message"),
    [
        (pylossops.dice_loss, {}, TypeError, "loss is 'dice_loss', expected a pointwise loss"),
        (functools.partial(pylossops.mse_loss), {}, TypeError, "its options go to objective"),
        (["mse_loss"], {}, TypeError, "expected a pointwise loss"),
        (pylossops.mse_loss, {"reduction": "mean"}, TypeError, "reduction is set by the objective"),
        (pylossops.mse_loss, {"sample_weight": 2}, TypeError, "weights of rows belong in the data"),
        (pylossops.cross_entropy, {"axis": 0}, TypeError, "axis is set by the objective"),
        (pylossops.huber_loss, {"alpha": 1}, TypeError, "alpha is unknown.* huber_loss: delta"),
        (pylossops.huber_loss, {"target": 1}, TypeError, "target is unknown"),
        (pylossops.pinball_loss, {"quantile": 90}, ValueError, "quantile is 90"),
        (pylossops.cross_entropy, {"softcap": 30.0}, ValueError, "softcap"),
        (pylossops.cross_entropy, {"z_loss": 0.1}, ValueError, "z_loss"),
        (pylossops.cross_entropy, {"weight": np.ones((2, 3))}, ValueError, "weight has shape"),
    ],
)
def test_wrong_use_raises_at_once(loss, options, error, message):
    with pytest.raises(error, match=message):
        objective(loss, **options)


def test_scores_that_do_not_fit_the_labels():
    for shape in [(2,), (2, 1)]:
        with pytest.raises(ValueError, match="Set num_class"):
            objective(pylossops.cross_entropy)(np.zeros(shape), data_set([0, 0]))
    with pytest.raises(ValueError, match="has 2 labels, expected one for each score"):
        objective(pylossops.mse_loss)(np.zeros((2, 2)), data_set([0, 1]))


def test_a_pickle_keeps_the_options_and_holds_only_public_names():
    stored = pickle.dumps(objective(pylossops.pinball_loss, quantile=0.75))
    grad, _ = pickle.loads(stored)(np.zeros(2), data_set([-1, 1]))
    assert grad[1] == pytest.approx(-3 * grad[0])
    assert b"._" not in stored
    assert b"_Objective" not in stored


def test_it_imports_neither_library():
    run_python(
        """
        import sys, pylossops
        pylossops.boosting.objective(pylossops.mse_loss)
        assert not {"lightgbm", "xgboost"} & sys.modules.keys()
        """
    )
