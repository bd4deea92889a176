"""Choosing the decision threshold of a binary classifier, among all those that give different predictions."""

from dataclasses import dataclass, replace

import numpy as np

from mlrun.config.settings import PrecisionFloor
from mlrun.core.errors import ConfigError
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.curves import binary_ranking, positions_to_plot
from mlrun.metrics.measures import Measure
from mlrun.metrics.tables import ClassCounts, confusion, safe_divide
from mlrun.metrics.weights import drop_zero_weight_rows

PRECISION_OUT_OF_REACH = FindingKind(
    "precision-out-of-reach",
    "warning",
    "No threshold gives the precision that was asked for, so the most precise one is used.",
    "Lower threshold.precision, or improve the model.",
)
RARE_CLASS_MISSED = FindingKind(
    "rare-class-missed",
    "warning",
    "At the threshold in use, the model finds almost none of the rows of the rare class.",
    "Set threshold: f1, threshold: cost with costs, or a number. The probabilities and the ranking are not affected.",
)

_DEFAULT_THRESHOLD = 0.5
# A class is rare below this share of the rows, and missed when less than this share of it is found.
_RARE_SHARE = 0.25
_LOW_RECALL = 0.2
_ROUNDING = 1e-12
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


def check_goal(goal: Measure | PrecisionFloor) -> None:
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


def best_threshold(predictions: Predictions, goal: Measure | PrecisionFloor) -> float:
    """The threshold that best serves `goal`. It is 0.5 for rows of one class.

    It lies midway between two scores. Of equally good thresholds it is the nearest to 0.5.
    """
    check_goal(goal)
    if predictions.task.kind != "binary":
        raise ConfigError("A threshold needs two classes.", hint="Remove it.", key="threshold")
    predictions = drop_zero_weight_rows(predictions)
    if not len(predictions) or predictions.actual.min() == predictions.actual.max():
        return _DEFAULT_THRESHOLD
    thresholds, counts = _counts_by_threshold(predictions)
    if isinstance(goal, PrecisionFloor):
        objective = _objective_at_precision(counts, goal)
    else:
        objective = _objective(predictions, thresholds, counts, goal)
    if np.isnan(objective).all():
        return _DEFAULT_THRESHOLD
    best = np.nanmax(objective)
    tied = thresholds[objective >= best - _ROUNDING * abs(best)]
    return float(tied[np.abs(tied - _DEFAULT_THRESHOLD).argmin()])


def threshold_findings(predictions: Predictions, goal: Measure | PrecisionFloor) -> list[Finding]:
    """Warn if no threshold reaches the precision that was asked for."""
    if not isinstance(goal, PrecisionFloor):
        return []
    best = binary_ranking(drop_zero_weight_rows(predictions)).precision.max()
    if best >= goal.precision - _ROUNDING:
        return []
    return [PRECISION_OUT_OF_REACH(f"The best precision at any threshold is {best:.3f}, below {goal.precision:g}.")]


def missed_class_findings(predictions: Predictions, goal: float | Measure | PrecisionFloor) -> list[Finding]:
    """Warn if the model finds almost none of a rare class.

    A threshold other than 0.5 was chosen on purpose, so it is questioned only where it finds nothing.
    """
    if predictions.task.kind != "binary" or not isinstance(goal, float):
        return []
    counts = np.array(confusion(predictions).counts)
    sizes = counts.sum(axis=1)
    rare = int(sizes.argmin())
    if not 0 < sizes[rare] < _RARE_SHARE * sizes.sum():
        return []
    share = sizes[rare] / sizes.sum()
    recall = counts[rare, rare] / sizes[rare]
    if recall >= _LOW_RECALL or (recall > 0 and goal != _DEFAULT_THRESHOLD):
        return []
    label = predictions.task.classes[rare]
    found = f"At threshold {predictions.threshold:.3g} the model finds {recall:.0%} of the held-out '{label}' rows"
    return [RARE_CLASS_MISSED(f"{found}, which are {share:.1%} of all.")]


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
        thresholds[-1] = -_ROUNDING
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


def _objective_at_precision(counts: ClassCounts, floor: PrecisionFloor) -> Array:
    """The precision of the thresholds that find the most positives among those precise enough. NaN for the others.

    Where none is precise enough, the most precise ones stand in.
    """
    precision = _precision(counts)
    is_allowed = precision >= min(floor.precision, np.nanmax(precision)) - _ROUNDING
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
