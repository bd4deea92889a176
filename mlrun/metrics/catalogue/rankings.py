"""Metrics of how well the scores put each class before the rest, whatever the threshold."""

from collections.abc import Callable

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.declaration import METRICS, Influence, Metric
from mlrun.metrics.ranking import Ranking, rankings, steps
from mlrun.metrics.weights import effective_count, mean_influence, row_weights, unshrink

# An AUC varies about as a proportion of this many trials per row of a rare class: 3 at 0.5, nearer 2 close to 1.
_AUC_TRIALS_PER_ROW = 2.5


def _share_above(cumulative: Array) -> Array:
    """The share of one side that outranks each entry, with ties counting half."""
    return cumulative - steps(cumulative) / 2


def _auc(ranking: Ranking) -> float:
    pairs = steps(ranking.false_positives) * _share_above(ranking.true_positives)
    return float(pairs.sum() / (ranking.true_positives[-1] * ranking.false_positives[-1]))


def _auc_influence(ranking: Ranking, is_positive: Array, weights: Array) -> Influence:
    """DeLong's placement values."""
    entries, rows = ranking.by_row(), np.empty(len(weights))
    positives = mean_influence(
        1 - _share_above(ranking.false_positive_rate)[entries[is_positive]], weights[is_positive]
    )
    negatives = mean_influence(_share_above(ranking.recall)[entries[~is_positive]], weights[~is_positive])
    rows[is_positive], rows[~is_positive] = positives.rows, negatives.rows
    return Influence(rows, _AUC_TRIALS_PER_ROW / (1 / positives.trials + 1 / negatives.trials))


def _average_precision(ranking: Ranking) -> float:
    return float((steps(ranking.true_positives) * ranking.precision).sum() / ranking.true_positives[-1])


def _average_precision_influence(ranking: Ranking, is_positive: Array, weights: Array) -> Influence:
    """A row moves the precision of every positive at or below it, and a positive adds a precision of its own."""
    entries, precision = ranking.by_row(), ranking.precision
    pull = steps(ranking.recall) / (ranking.true_positives + ranking.false_positives)
    as_negative = -np.cumsum((pull * precision)[::-1])[::-1]
    own = (precision - _average_precision(ranking)) / ranking.true_positives[-1]
    as_positive = as_negative + np.cumsum(pull[::-1])[::-1] + own
    rows = weights * np.where(is_positive, as_positive[entries], as_negative[entries])
    shares = is_positive * np.minimum(weights / ranking.true_positives[-1], 0.5)
    return Influence(unshrink(rows, shares), effective_count(weights[is_positive]))


def _declare(
    name: str,
    summary: str,
    area: Callable[[Ranking], float],
    influence_on_area: Callable[[Ranking, Array, Array], Influence],
) -> None:
    def function(p: Predictions) -> float:
        areas = [area(ranking) for ranking in rankings(p)]
        return min(sum(areas) / len(areas), 1.0)

    def influence(p: Predictions) -> Influence:
        rows, trials = np.zeros(len(p)), []
        for ranking in rankings(p):
            one = influence_on_area(ranking, p.actual == ranking.label, row_weights(p))
            rows += one.rows
            trials.append(one.trials)
        return Influence(rows / len(trials), min(trials) * len(trials))

    METRICS.add(
        Metric(
            name,
            f"{summary}; for several classes, the mean of each against the rest.",
            tasks=("classification",),
            reads="ranking",
            higher_is_better=True,
            function=function,
            bounds=(0, 1),
            influence=influence,
            is_auc=area is _auc,
        )
    )


_declare("roc", "Area under the ROC curve", _auc, _auc_influence)
_declare("pr", "Average precision", _average_precision, _average_precision_influence)
