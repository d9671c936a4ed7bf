"""Trains LightGBM and XGBoost, and compares with their own objectives on held-out rows.

Ours start from scores of 0, and theirs from their own first estimate.
"""

import numpy as np
import pytest

import pylossops
from pylossops import reference
from pylossops._declarations import DECLARED
from pylossops.boosting import objective
from tests.support import peer

lightgbm, xgboost, metrics = map(peer, ("lightgbm", "xgboost", "sklearn.metrics"))
both_libraries = pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
SETTINGS = {
    "lightgbm": {"num_threads": 1, "max_bin": 31, "num_leaves": 15, "eta": 0.2, "verbose": -1},
    "xgboost": {"nthread": 1, "max_bin": 31, "max_depth": 4},
}
ROUNDS = {"lightgbm": 50, "xgboost": 35}

rng = np.random.default_rng(0)
TRAIN, HELD = slice(2000), slice(2000, None)
X = rng.uniform(-1, 1, (5000, 3))
SIGNAL = 2 * np.sin(3 * X[:, 0]) + 2 * X[:, 1] * X[:, 2]
WEIGHT = rng.uniform(0.5, 2, len(X))
REAL = SIGNAL + rng.standard_t(4, len(X))
MEAN = np.exp(SIGNAL / 2)
COUNT = rng.poisson(MEAN)
AMOUNT, SPARSE_AMOUNT = rng.gamma(2, MEAN / 2), rng.gamma(2 * COUNT, 0.5)
BINARY = (2 * SIGNAL + rng.logistic(size=len(X)) > 0) * 1
LOGITS = np.outer(SIGNAL, [-2, -1, 0, 1, 2]) - [2, 0, 0, 0, 2]
CLASS = (LOGITS + rng.gumbel(size=LOGITS.shape)).argmax(1)

# A loss's labels, and the built-in objectives of that loss or, failing that, the nearest.
PROBLEMS = {
    "mse_loss": (REAL, "regression", "reg:squarederror"),
    "l1_loss": (REAL, "regression_l1", "reg:absoluteerror"),
    "huber_loss": (REAL, "huber", "reg:pseudohubererror"),
    "smooth_l1_loss": (REAL, "huber", "reg:pseudohubererror"),
    "log_cosh_loss": (REAL, "huber", "reg:pseudohubererror"),
    "pinball_loss": (REAL, "quantile", "reg:quantileerror"),
    "poisson_loss": (COUNT, "poisson", "count:poisson"),
    "gamma_loss": (AMOUNT, "gamma", "reg:gamma"),
    "tweedie_loss": (SPARSE_AMOUNT, "tweedie", "reg:tweedie"),
    "binary_cross_entropy_with_logits": (BINARY, "binary", "binary:logistic"),
    "binary_cross_entropy": (BINARY, "binary", "binary:logistic"),
    "sigmoid_focal_loss": (BINARY, "binary", "binary:logistic"),
    "hinge_loss": (BINARY, "binary", "binary:hinge"),
    "cross_entropy": (CLASS, "multiclass", "multi:softprob"),
}


def train(library, goal, y, weight=WEIGHT, start=None, rounds=None, **more):
    """The held-out raw scores, under a custom objective or the name of a built-in one."""
    settings, rounds = SETTINGS[library] | more, rounds or ROUNDS[library]
    shape = (len(X), more["num_class"]) if "num_class" in more else y.shape
    start = 0 if start is None and callable(goal) else start
    starts = None if start is None else np.full(shape, start, float)
    weight = weight[TRAIN]
    if library == "lightgbm":
        first = None if start is None else starts[TRAIN]
        data = lightgbm.Dataset(X[TRAIN], y[TRAIN], weight=weight, init_score=first)
        model = lightgbm.train(settings | {"objective": goal}, data, rounds)
        return model.predict(X[HELD], raw_score=True, num_threads=1) + (start or 0)
    data = xgboost.DMatrix(X[TRAIN], y[TRAIN], weight=weight, nthread=1)
    held = xgboost.DMatrix(X[HELD], nthread=1)
    if start is not None:
        data.set_base_margin(starts[TRAIN])
        held.set_base_margin(starts[HELD])
    if callable(goal):
        model = xgboost.train(settings, data, rounds, obj=goal)
    else:
        model = xgboost.train(settings | {"objective": goal}, data, rounds)
    return np.float64(model.predict(held, output_margin=True))


def held_out_loss(name, scores, y, **options):
    """For counts and amounts it is the deviance, whose least value is 0, so a ratio has meaning."""
    if power := {"poisson_loss": 1, "tweedie_loss": 1.5, "gamma_loss": 2}.get(name):
        return metrics.mean_tweedie_deviance(
            y[HELD], np.exp(scores), power=power, sample_weight=WEIGHT[HELD]
        )
    if name == "binary_cross_entropy":
        scores = reference.sigmoid(scores)
    return getattr(reference, name)(scores, y[HELD], sample_weight=WEIGHT[HELD], **options)


def ratio(library, name, y=None, **options):
    """Our held-out loss over the built-in objective's."""
    labels, *built_in = PROBLEMS[name]
    y = labels if y is None else y
    shared = {"num_class": 5} if name == "cross_entropy" else {}
    key = "alpha" if library == "lightgbm" else "quantile_alpha"
    theirs = {key: options.get("quantile", 0.5)} if name == "pinball_loss" else {}
    ours = objective(getattr(pylossops, name), **options)
    got = train(library, ours, y, **shared)
    want = train(library, built_in[library == "xgboost"], y, **shared, **theirs)
    fits = [want]
    if name == "sigmoid_focal_loss" or (name, library) == ("hinge_loss", "lightgbm"):
        # Logistic scores are on another scale, so take the best of these.
        fits = [a * want + b for a in (0.3, 0.4, 0.5, 0.7, 1) for b in (-0.5, -0.25, 0)]
    least = min(held_out_loss(name, each, y, **options) for each in fits)
    return held_out_loss(name, got, y, **options) / least


def test_every_loss_that_has_a_hessian_is_trained_here():
    hessians = {n for n, each in DECLARED.items() if each.has_hessian}
    assert hessians == PROBLEMS.keys()


@both_libraries
@pytest.mark.parametrize("name", PROBLEMS)
def test_as_good_as_the_built_in_objective(library, name):
    assert ratio(library, name) < 1.15


@both_libraries
@pytest.mark.parametrize(
    ("name", "y"),
    [
        pytest.param("l1_loss", REAL * 1e-3, id="l1-small"),
        pytest.param("l1_loss", REAL * 1e6, id="l1-large"),
        pytest.param("l1_loss", REAL * 1e3 + 1e6, id="l1-offset"),
        pytest.param("l1_loss", np.maximum(REAL - 1, 0), id="l1-mostly-0"),
        pytest.param("l1_loss", np.r_[1e4, REAL[1:]], id="l1-outlier"),
        pytest.param("poisson_loss", COUNT * 1e6, id="poisson-large"),
        pytest.param("poisson_loss", rng.poisson(MEAN / 20), id="poisson-rare"),
        pytest.param("gamma_loss", AMOUNT * 1e-3, id="gamma-small"),
        pytest.param("gamma_loss", AMOUNT * 1e6, id="gamma-large"),
        pytest.param("tweedie_loss", SPARSE_AMOUNT * 1e-3, id="tweedie-small"),
        pytest.param("tweedie_loss", SPARSE_AMOUNT * 1e6, id="tweedie-large"),
    ],
)
def test_targets_of_any_scale(library, name, y):
    assert ratio(library, name, y) < 1.15


@both_libraries
@pytest.mark.parametrize("name", ["l1_loss", "huber_loss"])
@pytest.mark.parametrize("step", [30, 10])
def test_many_outliers_among_the_training_labels(library, name, step):
    y = REAL.copy()
    y[TRAIN][::step] += 1000
    assert ratio(library, name, y) < 1.15


@both_libraries
@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_other_quantiles(library, quantile):
    assert ratio(library, "pinball_loss", REAL + 10, quantile=quantile) < 1.15


@both_libraries
@pytest.mark.parametrize("name", ["huber_loss", "log_cosh_loss", "l1_loss", "pinball_loss"])
@pytest.mark.parametrize("size", [3, 3e6])
def test_two_groups_neither_stall_nor_diverge(library, name, size):
    x = np.repeat([[-1.0], [1.0]], 2000, 0)
    y, function = size * x[:, 0], objective(getattr(pylossops, name))
    if library == "lightgbm":
        settings = {"objective": function, "num_threads": 1, "verbose": -1}
        scores = lightgbm.train(settings, lightgbm.Dataset(x, y), 40).predict(x, num_threads=1)
    else:
        data = xgboost.DMatrix(x, y, nthread=1)
        scores = xgboost.train({"nthread": 1}, data, 40, obj=function).predict(data)
    np.testing.assert_allclose(scores, y, 0.02)  # LightGBM's rate of 0.1 leaves 0.9**40


@both_libraries
@pytest.mark.parametrize("name", ["sigmoid_focal_loss", "hinge_loss"])
def test_a_start_at_which_every_positive_is_a_confident_mistake(library, name):
    function = objective(getattr(pylossops, name))
    far, near = (train(library, function, BINARY, start=start) for start in (-20, 0))
    assert held_out_loss(name, far, BINARY) < 1.15 * held_out_loss(name, near, BINARY)


@both_libraries
def test_pos_weight_gives_the_built_in_model(library):
    ours = objective(pylossops.binary_cross_entropy_with_logits, pos_weight=4)
    theirs = PROBLEMS["binary_cross_entropy"][1 + (library == "xgboost")]
    want = train(library, theirs, BINARY, start=0, rounds=10, scale_pos_weight=4)
    np.testing.assert_allclose(train(library, ours, BINARY, rounds=10), want, atol=1e-4)


@both_libraries
def test_class_weights_give_the_built_in_model_of_weighted_rows(library):
    by_class = np.array([1, 2, 4, 0.5, 1])
    # A bin for each value, as the rows' weights move XGBoost's bins.
    common = {"start": 0, "rounds": 3, "num_class": 5, "max_bin": len(X)}
    got = train(library, objective(pylossops.cross_entropy, weight=by_class), CLASS, **common)
    theirs = PROBLEMS["cross_entropy"][1 + (library == "xgboost")]
    want = train(library, theirs, CLASS, WEIGHT * by_class[CLASS], **common)
    np.testing.assert_allclose(got, want, atol=1e-4)


def test_label_smoothing_gives_the_built_in_model_of_soft_labels():
    ours = objective(pylossops.binary_cross_entropy_with_logits, label_smoothing=0.25)
    want = train("lightgbm", "cross_entropy", BINARY * 0.75 + 0.125, start=0, rounds=10)
    np.testing.assert_allclose(train("lightgbm", ours, BINARY, rounds=10), want, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "y"),
    [
        ("l1_loss", np.c_[REAL, REAL[::-1] * 1e-3, REAL * 1e6]),
        ("poisson_loss", np.c_[COUNT, COUNT * 1e3]),
        ("binary_cross_entropy_with_logits", np.c_[BINARY, CLASS == 2]),
    ],
)
def test_each_of_xgboosts_outputs_trains_as_it_would_alone(name, y):
    function = objective(getattr(pylossops, name))
    alone = np.transpose([train("xgboost", function, each, rounds=5) for each in y.T])
    error = abs(train("xgboost", function, y, rounds=5) - alone)
    assert (error.max(0) < 1e-4 * alone.std(0)).all()


def test_lightgbm_has_several_outputs_through_get_label():
    y, function = np.c_[REAL, -1e3 * REAL], objective(pylossops.l1_loss)

    class Outputs(lightgbm.Dataset):
        def get_label(self):
            return y[TRAIN]

    data = Outputs(X[TRAIN], np.zeros(len(X))[TRAIN], weight=WEIGHT[TRAIN])
    settings = SETTINGS["lightgbm"] | {"objective": function, "num_class": 2}
    got = lightgbm.train(settings, data, 5).predict(X[HELD], raw_score=True, num_threads=1)
    alone = np.transpose([train("lightgbm", function, each, rounds=5) for each in y.T])
    assert (abs(got - alone).max(0) < 1e-4 * alone.std(0)).all()


def test_lightgbm_turns_nan_labels_into_0_which_gives_a_warning():
    function = objective(pylossops.mse_loss, ignore_index=np.nan)
    with pytest.warns(UserWarning, match="LightGBM turns a NaN label into 0"):
        train("lightgbm", function, np.where(BINARY, REAL, np.nan), rounds=1)


def test_cross_validation():
    function, data = objective(pylossops.l1_loss), xgboost.DMatrix(X, REAL, nthread=1)

    def lightgbm_error(goal):
        settings = SETTINGS["lightgbm"] | {"objective": goal, "metric": "l1"}
        errors = lightgbm.cv(settings, lightgbm.Dataset(X, REAL), 20, nfold=2, stratified=False)
        return errors["valid l1-mean"][-1]

    def xgboost_error(settings, obj=None):
        errors = xgboost.cv(
            SETTINGS["xgboost"] | settings, data, 20, nfold=2, obj=obj, metrics="mae"
        )
        return min(errors["test-mae-mean"])

    assert lightgbm_error(function) < 1.15 * lightgbm_error("regression_l1")
    assert xgboost_error({}, function) < 1.15 * xgboost_error({"objective": "reg:absoluteerror"})


def test_the_scikit_learn_estimators_are_refused():
    for estimator in (lightgbm.LGBMRegressor, xgboost.XGBRegressor):
        with pytest.raises(TypeError, match="the scikit-learn estimators"):
            estimator(objective=objective(pylossops.mse_loss), n_jobs=1).fit(X, REAL)


if __name__ == "__main__":  # the table in docs/boosting.md
    quantiles = [("pinball_loss", {"quantile": each}) for each in (0.01, 0.05, 0.95, 0.99)]
    for name, options in [(name, {}) for name in PROBLEMS] + quantiles:
        print(name, options, *(f"{ratio(library, name, **options):.2f}" for library in SETTINGS))
