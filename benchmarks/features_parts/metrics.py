"""Every metric's score, beside scikit-learn's function."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.calibration import calibration_curve

from features_parts.bench import LARGE_ROWS, SMALL_ROWS, Bench, Race, print_by_size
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


def _race(bench: Bench, metric: Metric, rows: int) -> Race:
    predictions, arguments = _predictions(metric, rows)
    (measure,) = resolve_measures([Choice(name=metric.name)], predictions.task, Costs(fp=1, fn=5))
    # A fresh copy each time, since predictions keep what was worked out from them.
    ours, _ = bench.call(lambda: measure.score(replace(predictions)), 3)
    return Race(metric.name, rows, ours, bench.call(lambda: PLAIN[metric.name](*arguments), 3)[0])


def run(bench: Bench) -> None:
    pairs = []
    for metric in METRICS:
        if bench.wants(metric.name) and metric.name not in READ_FROM_THE_MODEL:
            large = bench.rows(5000 if metric.name == "silhouette" else LARGE_ROWS)
            pairs.append((_race(bench, metric, SMALL_ROWS), _race(bench, metric, large)))
    print_by_size("metric", pairs)
