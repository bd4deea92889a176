"""Every metric, alone and through `evaluate`, beside scikit-learn's function."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.calibration import calibration_curve

import mlrun
from features_parts.bench import (
    LARGE_ROWS,
    SMALL_ROWS,
    Bench,
    BothWays,
    Comparison,
    Race,
    print_comparisons,
    print_races,
)
from features_parts.experiments import numeric_table, write_csv
from mlrun.config.settings import Choice, Costs
from mlrun.core.predictions import Predictions
from mlrun.core.task import Task
from mlrun.metrics.declaration import METRICS, Metric
from mlrun.metrics.measures import resolve_measures

PLAIN: dict[str, Callable[..., Any]] = {
    **{
        f"{name}{suffix}": partial(function, average=suffix[1:] or "binary")
        for name, function in [
            ("precision", metrics.precision_score),
            ("recall", metrics.recall_score),
            ("specificity", partial(metrics.recall_score, pos_label=0)),
            ("f1", metrics.f1_score),
        ]
        for suffix in ("", "_macro", "_weighted")
    },
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "mcc": metrics.matthews_corrcoef,
    "cost": metrics.confusion_matrix,
    "log_loss": metrics.log_loss,
    "brier": metrics.brier_score_loss,
    "ece": partial(calibration_curve, n_bins=10),
    "roc": metrics.roc_auc_score,
    "pr": metrics.average_precision_score,
    "mse": metrics.mean_squared_error,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "mape": metrics.mean_absolute_percentage_error,
    "rmsle": metrics.root_mean_squared_log_error,
    "r2": metrics.r2_score,
    "adjusted_r2": metrics.r2_score,
    "pinball": metrics.mean_pinball_loss,
    "poisson_deviance": metrics.mean_poisson_deviance,
    "silhouette": metrics.silhouette_score,
    "inertia": lambda points, labels: sum(
        points[labels == label].var(axis=0).sum() * (labels == label).sum() for label in np.unique(labels)
    ),
    "calinski_harabasz": metrics.calinski_harabasz_score,
    "davies_bouldin": metrics.davies_bouldin_score,
    "adjusted_rand": metrics.adjusted_rand_score,
}
# A mixture gives these itself, so there is nothing to time.
READ_FROM_THE_MODEL = ("aic", "bic")
_COSTS = {"fp": 1, "fn": 5}


def _predictions(metric: Metric, rows: int) -> tuple[Predictions, tuple[Any, Any]]:
    """The same rows as mlrun takes them, and as the plain function does."""
    random, task = np.random.default_rng(3), metric.tasks[0]
    if task == "classification":
        chance = random.random(rows)
        actual = (random.random(rows) < chance).astype(np.intp)
        output = (chance > 0.5).astype(np.intp) if metric.reads == "decision" else chance
        return Predictions(Task(task, ("0", "1")), actual, np.column_stack([1 - chance, chance])), (actual, output)
    if task == "regression":
        actual, output = random.lognormal(size=(2, rows))
        return Predictions(Task(task), actual, output, feature_count=10), (actual, output)
    (actual, output), points = random.integers(4, size=(2, rows)), random.normal(size=(rows, 10))
    first = actual if metric.name == "adjusted_rand" else points
    return Predictions(Task(task), actual, output, points=points), (first, output)


def _score(bench: Bench, metric: Metric, rows: int) -> Race:
    predictions, arguments = _predictions(metric, rows)
    (measure,) = resolve_measures([Choice(name=metric.name)], predictions.task, Costs(**_COSTS))
    # A fresh copy each time, since predictions keep what was worked out from them.
    ours, _ = bench.call(lambda: measure.score(replace(predictions)), 2)
    return Race(metric.name, rows, ours, bench.call(lambda: PLAIN[metric.name](*arguments), 2)[0])


@cache
def _stored_run(task: str, rows: int) -> str:
    """A run that holds predictions for this many rows: a test set, or the clustered rows."""
    if task == "clustering":
        table = numeric_table(task, rows).assign(y=np.arange(rows) % 4)
        config = {"model": "kmeans", "metrics": ["inertia"], "data": {"label": "y"}}
    else:
        table = numeric_table(task, 2 * rows)
        config = {"model": "ridge", "data": {"target": "y"}, "split": {"test_size": 0.5}, "cv": {"strategy": "none"}}
    if task == "classification":
        config |= {"model": "logistic", "costs": _COSTS}
    path = f"{task}-{rows}.csv"
    write_csv(table, path)
    return mlrun.fit({"task": task, **config}, data=path).run


def _evaluation(bench: Bench, metric: Metric, score: Race) -> BothWays:
    run = _stored_run(metric.tasks[0], score.rows)
    plain = score.plain + _reading(bench, metric.tasks[0], score.rows)
    python, _ = bench.call(lambda: mlrun.evaluate(run, metrics=[metric.name], jobs=1), 1 + (score.rows == SMALL_ROWS))
    command = bench.command("evaluate", run, "--metrics", metric.name, "--jobs", "1")
    return BothWays(replace(score, ours=python, plain=plain), replace(score, ours=command, plain=plain))


@cache
def _reading(bench: Bench, task: str, rows: int) -> float:
    """The seconds to read the stored predictions, and for a clustering its rows as well."""
    files = [Path(_stored_run(task, rows), "predictions.csv"), *([f"{task}-{rows}.csv"] * (task == "clustering"))]
    return bench.call(lambda: [*map(pd.read_csv, files)], 2)[0]


def run(bench: Bench) -> None:
    scores, comparisons = [], []
    for metric in METRICS:
        if bench.wants(metric.name) and metric.name not in READ_FROM_THE_MODEL:
            rows = bench.rows(5000 if metric.name == "silhouette" else LARGE_ROWS)
            small, large = _score(bench, metric, SMALL_ROWS), _score(bench, metric, rows)
            scores.append(large)
            comparisons.append(Comparison(_evaluation(bench, metric, small), _evaluation(bench, metric, large)))
    print("\nThe score alone, as a search computes it.")
    print_races("metric", scores)
    print("\n`evaluate` of a stored run, beside read_csv and the function. Only mlrun gives a confidence interval.")
    print("`fit` has already worked out inertia and adjusted_rand, so those are only looked up.")
    print_comparisons("metric", comparisons)
