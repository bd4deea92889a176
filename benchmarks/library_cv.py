"""`mlrun.tune` beside the libraries' own cross-validated paths, in one process, from DataFrame to final model."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from grids import GRIDS
from harness import DataSet, print_header, print_row
from sklearn.linear_model import LassoCV, LogisticRegressionCV
from sklearn.preprocessing import StandardScaler

import mlrun

ROUNDS = [100, 200, 300, 400, 500]
Folds = list[tuple[np.ndarray, np.ndarray]]


def _scaled(features: pd.DataFrame) -> np.ndarray:
    encoded = pd.get_dummies(features.fillna(features.median(numeric_only=True)), dtype=float)
    numbers = list(features.select_dtypes("number"))
    encoded[numbers] = StandardScaler().fit_transform(encoded[numbers])
    return encoded.to_numpy()


def _native(features: pd.DataFrame) -> pd.DataFrame:
    return features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))


def _lasso(features: pd.DataFrame, target: pd.Series, folds: Folds) -> None:
    LassoCV(alphas=GRIDS["lasso"][1]["alpha"], cv=folds, n_jobs=-1).fit(_scaled(features), target)


def _logistic(features: pd.DataFrame, target: pd.Series, folds: Folds) -> None:
    search = LogisticRegressionCV(Cs=GRIDS["logistic"][1]["C"], cv=folds, scoring="roc_auc", max_iter=1000, n_jobs=-1)
    search.fit(_scaled(features), target)


def _lightgbm(features: pd.DataFrame, target: pd.Series, folds: Folds) -> None:
    params, data = (
        {"objective": "binary", "metric": "auc", "verbosity": -1},
        lightgbm.Dataset(_native(features), target),
    )
    curve = lightgbm.cv(params, data, ROUNDS[-1], folds=folds)["valid auc-mean"]
    lightgbm.train(params, data, max(ROUNDS, key=lambda rounds: curve[rounds - 1]))


def _xgboost(features: pd.DataFrame, target: pd.Series, folds: Folds) -> None:
    data = xgboost.DMatrix(_native(features), target, enable_categorical=True)
    curve = xgboost.cv({}, data, ROUNDS[-1], folds=folds)["test-rmse-mean"]
    xgboost.train({}, data, min(ROUNDS, key=lambda rounds: curve[rounds - 1]))


CASES: list[tuple[str, str, Callable[..., None], str, tuple[dict[str, Any], dict[str, Any]]]] = [
    ("LassoCV", "lasso", _lasso, "ames", GRIDS["lasso"]),
    ("LassoCV", "lasso", _lasso, "diamonds", GRIDS["lasso"]),
    ("LogisticRegressionCV", "logistic", _logistic, "adult", GRIDS["logistic"]),
    ("LogisticRegressionCV", "logistic", _logistic, "caravan", GRIDS["logistic"]),
    ("lightgbm.cv", "lightgbm", _lightgbm, "adult", ({}, {"n_estimators": ROUNDS})),
    ("lightgbm.cv", "lightgbm", _lightgbm, "caravan", ({}, {"n_estimators": ROUNDS})),
    ("xgboost.cv", "xgboost", _xgboost, "california_housing", ({}, {"n_estimators": ROUNDS})),
    ("xgboost.cv", "xgboost", _xgboost, "diamonds", ({}, {"n_estimators": ROUNDS})),
]


def _seconds(work: Callable[..., Any], *arguments: Any) -> float:
    """The quicker of two runs, since the first pays for imports and worker processes."""
    times = []
    for _ in range(2):
        started = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - started)
    return min(times)


def _tune(data: DataSet, table: pd.DataFrame, model: dict[str, Any]) -> None:
    config = {
        "data": {"target": "target", "duplicates": "keep"},
        "split": {"test_size": 0},
        "cv": {"fold_column": "fold"},
        "model": model,
        "search": {"strategy": "grid"},
        "metrics": ["roc" if data.task == "binary" else "rmse"],
    }
    mlrun.tune(config, data=table, out=data.train.with_name(f"run-{time.time_ns()}"), no_cache=True)


def compare_library_cv(data_set: Callable[[str], DataSet], only: list[str]) -> None:
    warnings.simplefilter("ignore")
    print_header("peer", "data", "peer, s", "mlrun, s", "time ratio")
    for peer, name, work, data_name, (params, grid) in CASES:
        if only and not {name, data_name} & set(only):
            continue
        data = data_set(data_name)
        table = pd.read_csv(data.train, keep_default_na=False, na_values=[""])
        folds = [(np.flatnonzero(table["fold"] != fold), np.flatnonzero(table["fold"] == fold)) for fold in range(5)]
        theirs = _seconds(work, table.drop(columns=["target", "fold"]), table["target"], folds)
        ours = _seconds(_tune, data, table, {"name": name, "defaults": "library", "params": params, "space": grid})
        print_row(peer, data_name, theirs, ours, ours / theirs)
