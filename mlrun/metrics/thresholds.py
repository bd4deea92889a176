"""Choosing the decision threshold of a binary classifier, among all those that give different predictions."""

from dataclasses import dataclass, replace

import numpy as np

from mlrun.config.settings import Choice, Config
from mlrun.config.threshold_settings import ThresholdTarget
from mlrun.core.errors import ConfigError
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.core.task import Task
from mlrun.metrics.curves import binary_ranking, positions_to_plot
from mlrun.metrics.measures import Measure, resolve_measures
from mlrun.metrics.tables import ClassCounts, safe_divide
from mlrun.metrics.weights import drop_zero_weight_rows

# A fixed threshold, a metric to optimise, or a target to deliver.
ThresholdGoal = float | Measure | ThresholdTarget

DEFAULT_THRESHOLD = 0.5
ROUNDING = 1e-12
# A user's own metric is called once per threshold, so it is tried at no more than this many.
_MAX_CALLS = 200


@dataclass(frozen=True, eq=False)
class ThresholdSweep:
    """Scores by ascending threshold, at few enough thresholds for a plot."""

    thresholds: Array
    precision: Array
    recall: Array
    specificity: Array
    f1: Array


def threshold_goal(config: Config, task: Task) -> ThresholdGoal:
    """The config's `threshold`, checked against the task."""
    if config.threshold is None or config.threshold == DEFAULT_THRESHOLD:
        return DEFAULT_THRESHOLD
    require_two_classes(task)
    if isinstance(config.threshold, ThresholdTarget):
        return config.threshold
    if isinstance(config.threshold, float):
        return float(config.threshold)
    try:
        measures = resolve_measures([Choice(name=config.threshold)], task, config.costs)
    except ConfigError as error:
        error.key = "threshold"
        raise
    if not measures:
        raise ConfigError(f"'{config.threshold}' is a table, and not a score to optimise.", key="threshold")
    _check_goal(measures[0])
    return measures[0]


def require_two_classes(task: Task) -> None:
    """Raise `ConfigError` for a task that has no threshold."""
    if task.kind != "binary":
        problem = f"A threshold needs two classes, and this is {task.kind}."
        raise ConfigError(problem, key="threshold", hint="Remove it.")


def _check_goal(goal: ThresholdGoal) -> None:
    """Raise `ConfigError` if no threshold can change the metric that it is meant to optimise."""
    if isinstance(goal, Measure) and goal.reads != "decision":
        raise ConfigError(
            f"No threshold changes '{goal.name}'.",
            hint="Use a metric of the predicted class, such as f1, balanced_accuracy, mcc or cost.",
            key="threshold",
        )
    if isinstance(goal, Measure) and goal.higher_is_better is None:
        raise ConfigError(
            f"'{goal.name}' is neither better high nor better low, so it cannot be optimised.",
            hint="To flag a share of the rows, write {top: 5%}.",
            key="threshold",
        )


def choosing_rows(predictions: Predictions, goal: ThresholdGoal) -> Predictions:
    """The predictions that choose the threshold. For a share or a recall under a time split, the later half.

    Such a threshold is a quantile of the scores. The earliest come from models of few rows, and from before any drift.
    """
    predictions = drop_zero_weight_rows(predictions)
    is_quantile = isinstance(goal, ThresholdTarget) and goal.precision is None
    if not is_quantile or predictions.time is None or not len(predictions):
        return predictions
    later = predictions.take(predictions.time >= np.median(predictions.time))
    return later if np.ptp(later.actual) else predictions


def best_threshold(predictions: Predictions, goal: ThresholdGoal) -> float:
    """The threshold that best serves `goal`. It is 0.5 where the rows cannot tell, as with one class.

    It lies midway between two scores. Of equally good thresholds it is the nearest to 0.5.
    """
    if isinstance(goal, float):
        return goal
    _check_goal(goal)
    require_two_classes(predictions.task)
    predictions = choosing_rows(predictions, goal)
    needs_both_classes = not (isinstance(goal, ThresholdTarget) and goal.top)
    if not len(predictions) or (needs_both_classes and predictions.actual.min() == predictions.actual.max()):
        return DEFAULT_THRESHOLD
    thresholds, counts = _counts_by_threshold(predictions)
    if isinstance(goal, ThresholdTarget):
        objective = _objective_for_target(counts, goal)
    else:
        objective = _objective(predictions, thresholds, counts, goal)
    if np.isnan(objective).all():
        return DEFAULT_THRESHOLD
    best = np.nanmax(objective)
    tied = thresholds[objective >= best - ROUNDING * abs(best)]
    return float(tied[np.abs(tied - DEFAULT_THRESHOLD).argmin()])


def threshold_sweep(predictions: Predictions) -> ThresholdSweep:
    """Precision, recall, specificity and F1 along the thresholds."""
    thresholds, counts = _counts_by_threshold(drop_zero_weight_rows(predictions))
    specificity, recall = safe_divide(counts.correct, counts.actual).T
    f1 = safe_divide(2 * counts.correct, counts.actual + counts.predicted)[:, 1]
    # Ascending, and without the highest threshold, where nothing is predicted positive and precision has no value.
    series = [each[:0:-1] for each in (thresholds, _precision(counts), recall, specificity, f1)]
    kept = positions_to_plot(*series)
    return ThresholdSweep(*(each[kept] for each in series))


def _counts_by_threshold(predictions: Predictions) -> tuple[Array, ClassCounts]:
    """Every threshold, from the one above all scores down to the one below them all, and the counts at each."""
    ranking = binary_ranking(predictions)
    above = np.append(1.0, ranking.scores)
    below = np.append(ranking.scores, 0.0)
    midpoints = (above + below) / 2
    # Between neighbouring floats the midpoint can round up, and nothing lies between 0 and a score of 0.
    thresholds = np.where(midpoints < above, midpoints, below)
    if above[-1] <= 0:
        thresholds[-1] = -ROUNDING
    tp = np.append(0, ranking.true_positives)
    fp = np.append(0, ranking.false_positives)
    positives = tp[-1]
    negatives = fp[-1]
    tn = negatives - fp
    fn = positives - tp
    return thresholds, ClassCounts(
        correct=np.array([tn, tp]).T,
        actual=np.broadcast_to([negatives, positives], (len(tp), 2)),
        predicted=np.array([tn + fn, tp + fp]).T,
    )


def _precision(counts: ClassCounts) -> Array:
    return safe_divide(counts.correct[:, 1], counts.predicted[:, 1], otherwise=np.nan)


def _objective_for_target(counts: ClassCounts, target: ThresholdTarget) -> Array:
    """How well each threshold delivers the target. NaN where it falls short of a least recall or precision."""
    flagged = counts.predicted[:, 1] / counts.total
    if target.top is not None:
        return -np.abs(flagged - target.top)
    if target.recall is not None:
        recall = counts.correct[:, 1] / counts.actual[:, 1]
        return np.where(recall >= target.recall - ROUNDING, -flagged, np.nan)
    assert target.precision is not None
    return _objective_at_precision(counts, target.precision)


def _objective_at_precision(counts: ClassCounts, floor: float) -> Array:
    """The precision of the thresholds that find the most positives among those precise enough. NaN for the others.

    Where none is precise enough, the most precise ones stand in.
    """
    precision = _precision(counts)
    is_allowed = precision >= min(floor, np.nanmax(precision)) - ROUNDING
    found = counts.correct[:, 1]
    finds_most = found == found[is_allowed].max()
    return np.where(is_allowed & finds_most, precision, np.nan)


def _objective(predictions: Predictions, thresholds: Array, counts: ClassCounts, goal: Measure) -> Array:
    """The goal's score at each threshold, negated if it is a loss. NaN where it is undefined or was not tried."""
    from_counts = goal.metric.from_counts
    if from_counts is not None:
        scores = from_counts(counts, **goal.options)
    else:
        scores = np.full(len(thresholds), np.nan)
        evenly_spaced = np.linspace(0, len(thresholds) - 1, _MAX_CALLS).round().astype(int)
        for index in np.unique(evenly_spaced):
            scores[index] = goal.score(replace(predictions, threshold=thresholds[index]))
    return scores if goal.higher_is_better else -scores
