import re
import runpy

import numpy as np
import pytest

import pylossops
from tests.support import ROOT, peer


@pytest.fixture(scope="module")
def example():
    for name in ("lightgbm", "xgboost", "sklearn"):
        peer(name)
    return runpy.run_path(str(ROOT / "docs/examples/boosting.py"))


@pytest.mark.parametrize("library", ["LightGBM", "XGBoost"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_logistic_objective_is_the_built_in_one(example, library, weighted):
    x, y = example["load_breast_cancer"](return_X_y=True)
    weight = np.random.default_rng(0).uniform(0.5, 3, len(y)) if weighted else None
    train, built_in = example["LIBRARIES"][library]
    ours = example["objective_of"](pylossops.binary_cross_entropy_with_logits)
    got, want = (train(objective, x, y, weight)(x) for objective in (ours, built_in))
    assert want.std() > 1
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-4)


def test_the_focal_loss_trains_and_each_trap_shows(example, capsys):
    example["main"]()
    figures = re.findall(r"^  .* (\S+)$", capsys.readouterr().out, re.MULTILINE)
    for gap, unweighted_gap, auc, *trapped in np.array(figures, float).reshape(2, 5):
        assert gap < 1e-4
        assert unweighted_gap > 0.1
        assert auc > 0.96
        assert max(trapped) < auc - 0.1
