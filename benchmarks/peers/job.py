"""What every peer script shares: its job, its data, and how its test error is measured."""

import json
import sys
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn import metrics

JOB: dict[str, Any] = json.loads(Path(sys.argv[1]).read_text())
IS_REGRESSION = JOB["task"] == "regression"
SCORING = {"binary": "roc_auc", "multiclass": "neg_log_loss", "regression": "neg_root_mean_squared_error"}[JOB["task"]]


def read(part: str) -> tuple[pd.DataFrame, pd.Series]:
    """Classes are already the integers from 0, and a binary target's positive class is 1."""
    table = pd.read_csv(JOB[part], keep_default_na=False, na_values=[""])
    return table.drop(columns=["target", "fold"]), table["target"]


def text_columns(features: pd.DataFrame) -> list[str]:
    return list(features.select_dtypes(exclude="number").columns)


def test_error(model: Any, features: pd.DataFrame, target: pd.Series) -> float:
    if IS_REGRESSION:
        return metrics.root_mean_squared_error(target, model.predict(features))
    if not hasattr(model, "predict_proba"):
        return 1 - metrics.roc_auc_score(target, model.decision_function(features))
    probabilities = pd.DataFrame(model.predict_proba(features)).to_numpy()
    if JOB["task"] == "binary":
        return 1 - metrics.roc_auc_score(target, probabilities[:, 1])
    return metrics.log_loss(target, probabilities, labels=range(probabilities.shape[1]))


def booster(name: str, threads: int, **params: Any) -> Any:
    kind = "Regressor" if IS_REGRESSION else "Classifier"
    if name == "lightgbm":
        import lightgbm

        return getattr(lightgbm, f"LGBM{kind}")(n_jobs=threads, verbose=-1, random_state=0, **params)
    if name == "xgboost":
        import xgboost

        return getattr(xgboost, f"XGB{kind}")(n_jobs=threads, enable_categorical=True, random_state=0, **params)
    import catboost

    quiet = {"verbose": False, "allow_writing_files": False}
    return getattr(catboost, f"CatBoost{kind}")(thread_count=threads, random_seed=0, **quiet, **params)


def answer(**result: Any) -> None:
    Path(JOB["answer"]).write_text(json.dumps(result))
