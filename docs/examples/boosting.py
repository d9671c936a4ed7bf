"""Gives LightGBM and XGBoost their objectives from `return_hess`, on scikit-learn's data.

It needs both libraries: `pip install lightgbm xgboost`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import xgboost
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import pylossops

Objective = Callable[[Any, Any], tuple[Any, Any]]
ROUNDS = 40


def objective_of(
    loss: Callable[..., Any], reduction: str = "sum", weighted: bool = True, floor: float = 1e-6
) -> Objective:
    """What both libraries call with their raw scores and data set. The defaults avoid three traps.

    - They expect the derivatives of a sum. A mean's are so small that no split is allowed.
    - They leave the data set's weights to a custom objective.
    - They divide by sums of the Hessian, so it must be positive. The focal loss's is negative for
      confident mistakes, and that of the L1, pinball and hinge losses is 0.
    """

    def objective(scores: Any, data: Any) -> tuple[Any, Any]:
        weight = data.get_weight()  # without weights, None in LightGBM and empty in XGBoost
        weight = weight if weighted and weight is not None and len(weight) else None
        _, grad, hess = loss(
            scores, data.get_label(), sample_weight=weight, reduction=reduction, return_hess=True
        )
        return grad, np.maximum(hess, floor)

    return objective


# Each of these trains from a raw score of `start`, and returns a function that scores new rows.
# A string names one of the library's own objectives.


def train_lightgbm(
    objective: Objective | str, x: Any, y: Any, weight: Any, start: float = 0
) -> Any:
    settings = {
        "objective": objective,
        "boost_from_average": False,
        "num_threads": 1,
        "verbose": -1,
    }
    data = lightgbm.Dataset(x, y, weight=weight, init_score=np.full(len(y), start))
    model = lightgbm.train(settings, data, ROUNDS)
    return lambda rows: start + np.asarray(model.predict(rows, raw_score=True))


def train_xgboost(objective: Objective | str, x: Any, y: Any, weight: Any, start: float = 0) -> Any:
    data = xgboost.DMatrix(x, y, weight=weight, base_margin=np.full(len(y), start))
    if isinstance(objective, str):
        model = xgboost.train({"objective": objective, "nthread": 1}, data, ROUNDS)
    else:
        model = xgboost.train({"nthread": 1}, data, ROUNDS, obj=objective)
    return lambda rows: model.predict(
        xgboost.DMatrix(rows, base_margin=np.full(len(rows), start)), output_margin=True
    )


LIBRARIES = {"LightGBM": (train_lightgbm, "binary"), "XGBoost": (train_xgboost, "binary:logistic")}


def main() -> None:
    features, benign = load_breast_cancer(return_X_y=True)
    x, held_x, y, held_y = train_test_split(features, 1 - benign, random_state=0, stratify=benign)
    weight = np.where(y == 1, 3.0, 1.0)  # missing a tumour costs more
    logistic = pylossops.binary_cross_entropy_with_logits
    focal = partial(pylossops.sigmoid_focal_loss, alpha=None)

    for library, (train, built_in) in LIBRARIES.items():
        print(library)
        theirs = train(built_in, x, y, weight)(held_x)
        for name, objective in {
            "our logistic loss": objective_of(logistic, floor=0),
            "trap, the weights are not passed": objective_of(logistic, weighted=False),
        }.items():
            gap = abs(train(objective, x, y, weight)(held_x) - theirs).max()
            print(f"  {name}: scores differ from the built-in loss's by {gap:.2g}")

        # From a score of -4 every tumour is a confident mistake, as under a prior for rare classes.
        for name, objective in {
            "our focal loss": objective_of(focal, floor=0.1),
            "trap, reduction='mean'": objective_of(focal, "mean"),
            "trap, no floor under the Hessian": objective_of(focal, floor=-np.inf),
        }.items():
            auc = roc_auc_score(held_y, train(objective, x, y, weight, -4)(held_x))
            print(f"  {name}: held-out AUC {auc:.3f}")


if __name__ == "__main__":
    main()
