"""One experiment on a generated table, by `mlrun.fit`, by `mlrun fit` and by hand, each on one thread."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import pyarrow.csv
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from threadpoolctl import threadpool_limits

import mlrun
from features_parts.bench import SMALL_ROWS, Bench, BothWays, Comparison, Race
from mlrun.results.run import RunResult

NUMBERS = [f"x{at}" for at in range(10)]


@cache
def numeric_table(task: str, rows: int) -> pd.DataFrame:
    """Positive, skewed features. The target `y` is positive too, or a class that a quarter of the rows have."""
    random = np.random.default_rng(2)
    normal = random.normal(size=(rows, len(NUMBERS)))
    normal[:, :3] += 2 * random.integers(3, size=(rows, 1)) * (task == "clustering")
    signal = normal[:, 0] - normal[:, 1] + normal[:, 2] * normal[:, 3] + random.normal(size=rows)
    table = pd.DataFrame(np.exp(normal / 3), columns=NUMBERS)
    if task == "clustering":
        return table
    return table.assign(y=signal + 30 if task == "regression" else (signal > 1.3).astype(int))


def by_hand(estimator: Any, table: pd.DataFrame, task: str, folds: int) -> None:
    """What `fit` does: cross-validate, refit, score a test set, and save the model and the predictions."""
    if task == "clustering":
        labels = estimator.fit_predict(table)
        if len(set(labels)) > 1:
            metrics.calinski_harabasz_score(estimator[:-1].transform(table), labels)
        saved = pd.DataFrame({"prediction": labels})
    else:
        inputs, target = table.drop(columns="y"), table["y"].to_numpy()
        classes = None if task == "regression" else target
        development, test = train_test_split(np.arange(len(table)), test_size=0.2, stratify=classes, random_state=0)
        splitter = (KFold if classes is None else StratifiedKFold)(folds)
        splits = [(development[a], development[b]) for a, b in splitter.split(development, target[development])]
        output = np.empty(len(table))
        methods = ("predict_proba", "decision_function", "predict")
        for train, valid in [*splits, (development, test)]:
            estimator = clone(estimator).fit(inputs.iloc[train], target[train])
            method = next(getattr(estimator, name) for name in methods if hasattr(estimator, name))
            output[valid] = method(inputs.iloc[valid]).reshape(len(valid), -1)[:, -1]
            score = metrics.root_mean_squared_error if classes is None else metrics.roc_auc_score
            score(target[valid], output[valid])
        saved = pd.DataFrame({"actual": target, "prediction": output})
    saved.to_csv("predictions.csv")
    joblib.dump(estimator, "model.joblib")


def write_csv(table: pd.DataFrame, path: str) -> None:
    pyarrow.csv.write_csv(pyarrow.Table.from_pandas(table, preserve_index=False), path)


def compare(
    bench: Bench,
    name: str,
    task: str,
    size: tuple[int, int],
    settings: dict[str, Any],
    table_of: Callable[[str, int], pd.DataFrame],
    estimator_of: Callable[[RunResult], Any],
) -> Comparison:
    """`size` is the large input's rows and folds. `estimator_of` gets mlrun's result, for the parameters it used."""
    rows, folds = size
    metric = {"classification": "roc", "regression": "rmse", "clustering": "calinski_harabasz"}[task]
    config = {"task": task, "metrics": [metric], **settings}
    if task != "clustering":
        config |= {"data": {"target": "y", **settings.get("data", {})}, "cv": {"folds": folds}}
    Path("config.yaml").write_text(json.dumps(config))

    def race(table: pd.DataFrame, repeats: int) -> BothWays:
        ours, result = bench.call(lambda: mlrun.fit(config, data=table, jobs=1), repeats)
        estimator = estimator_of(result)
        with threadpool_limits(1):
            plain, _ = bench.call(lambda: by_hand(estimator, table, task, folds), repeats)
        write_csv(table, "data.csv")
        command = bench.command("fit", "config.yaml", "--set", "data.path=data.csv", "--jobs", "1")
        reading, _ = bench.call(lambda: pd.read_csv("data.csv"))
        return BothWays(Race(name, len(table), ours, plain), Race(name, len(table), command, reading + plain))

    # The small input's first turn pays for the imports.
    small = race(table_of(task, SMALL_ROWS), 2)
    # A clustering is a single fit, and the side that first touches its fresh memory would pay for both.
    return Comparison(small, race(table_of(task, bench.rows(rows)), 2 if task == "clustering" else 1))
