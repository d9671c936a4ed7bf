"""Trains LightGBM and XGBoost on two of our losses, with scikit-learn's data.

It needs both libraries: `pip install lightgbm xgboost`.
"""

import lightgbm
import numpy as np
import xgboost
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import pylossops
from pylossops.boosting import objective


def classify_with_the_focal_loss() -> None:
    features, benign = load_breast_cancer(return_X_y=True)
    x, held_x, y, held_y = train_test_split(features, 1 - benign, random_state=0, stratify=benign)
    data = lightgbm.Dataset(x, y, weight=np.where(y == 1, 3, 1))  # missing a tumour costs more
    focal = objective(pylossops.sigmoid_focal_loss, alpha=None)
    model = lightgbm.train({"objective": focal, "num_threads": 1, "verbose": -1}, data, 40)
    logits = model.predict(held_x)
    print(f"LightGBM, focal loss: held-out AUC {roc_auc_score(held_y, logits):.3f}")


def regress_with_the_log_cosh_loss() -> None:
    x, held_x, y, held_y = train_test_split(*load_diabetes(return_X_y=True), random_state=0)
    y[::20] *= 100  # mistakes in the training labels
    settings = {"base_score": np.median(y), "max_depth": 2, "nthread": 1}
    for loss in (pylossops.log_cosh_loss, pylossops.mse_loss):
        model = xgboost.train(settings, xgboost.DMatrix(x, y), 20, obj=objective(loss))
        error = pylossops.l1_loss(model.predict(xgboost.DMatrix(held_x)), held_y)
        print(f"XGBoost, {loss.__name__}: held-out absolute error {error:.1f}")


if __name__ == "__main__":
    classify_with_the_focal_loss()
    regress_with_the_log_cosh_loss()
