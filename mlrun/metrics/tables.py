"""Predictions counted against the truth: counts by class, and the confusion, calibration and gains tables."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.curves import binary_ranking
from mlrun.metrics.weights import Influence, drop_zero_weight_rows, effective_sample_size, row_weights
from mlrun.results.run import CalibrationBin, Confusion, GainsBin

_IMAGINARY_STEP = 1e-30

CALIBRATION_BINS = 10
_GAINS_BINS = 10


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """For each class, the weight of its rows that were predicted correctly, of all its rows, and of its predictions.

    Classes lie along the last axis. Any axes before it stack several sets of counts, such as one per threshold.
    """

    correct: Array
    actual: Array
    predicted: Array

    @property
    def total(self) -> Array:
        """The weight of all rows."""
        return self.actual.sum(axis=-1)


def class_counts(predictions: Predictions) -> ClassCounts:
    """Count the decisions by class: all that accuracy, precision, recall and the like need."""
    classes = len(predictions.task.classes)
    weights = row_weights(predictions)
    return ClassCounts(
        correct=np.bincount(predictions.actual, weights * (predictions.actual == predictions.predicted), classes),
        actual=np.bincount(predictions.actual, weights, classes),
        predicted=np.bincount(predictions.predicted, weights, classes),
    )


def selection_rate_and_recall(predictions: Predictions) -> tuple[float, float]:
    """Of two classes: the share of the rows that are flagged, and of the positives that are found (NaN for none)."""
    counts = class_counts(predictions)
    recall = safe_divide(counts.correct, counts.actual, otherwise=np.nan)
    return float(counts.predicted[1] / counts.total), float(recall[1])


def safe_divide(numerator: Array | float, denominator: Array, otherwise: float = 0.0) -> Array:
    """Divide, with `otherwise` where the denominator is 0. It takes the complex counts of `counts_influence` too."""
    is_defined = denominator.real > 0
    return np.where(is_defined, numerator / np.where(is_defined, denominator, 1), otherwise)


def counts_influence(predictions: Predictions, score: Callable[[ClassCounts], Array], span: float) -> Influence:
    """Each row's influence on a score of the counts, by the delta method. The score's range is `span` wide.

    Derivatives are taken by a complex step, which is exact and leaves a count of zero at zero, so no class appears.
    """
    counts = class_counts(predictions)
    weights = row_weights(predictions)
    step = _IMAGINARY_STEP * counts.total
    steps = 1j * step * np.eye(len(counts.correct))

    def gradient(name: str) -> Array:
        moved = replace(counts, **{name: getattr(counts, name) + steps})
        return np.broadcast_to(score(moved).imag / step, counts.correct.shape)

    # What one more row does to the score, by its actual and its predicted class.
    effects = np.diag(gradient("correct")) + gradient("actual")[:, None] + gradient("predicted")
    present = np.flatnonzero(counts.actual + counts.predicted)
    possible_effects = effects if len(present) == 1 else effects[np.ix_(present, present)]
    cost_of_a_mistake = np.ptp(possible_effects)
    smallest_class = counts.actual[counts.actual > 0].min()
    trials = span / cost_of_a_mistake if cost_of_a_mistake else smallest_class
    return Influence(
        weights * effects[predictions.actual, predictions.predicted],
        trials * effective_sample_size(weights) / counts.total,
    )


def confusion(predictions: Predictions) -> Confusion:
    """The confusion matrix of row weights, with a row for each actual class and a column for each predicted one."""
    classes = len(predictions.task.classes)
    cells = predictions.actual * classes + predictions.predicted
    counts = np.bincount(cells, predictions.weight, classes**2).reshape(classes, classes)
    return Confusion(labels=list(predictions.task.classes), counts=counts.astype(float).tolist())


def bin_probabilities(predictions: Predictions, bins: int) -> tuple[Array, Array, Array]:
    """Each row's bin, its probability of the positive (or else the likeliest) class, and whether that is its class."""
    if predictions.task.kind == "binary":
        probability = predictions.output[:, 1]
        outcome = predictions.actual == 1
    else:
        probability = predictions.output.max(axis=1)
        outcome = predictions.actual == predictions.output.argmax(axis=1)
    inner_edges = np.linspace(0, 1, bins + 1)[1:-1]
    return np.searchsorted(inner_edges, probability), probability, outcome


def calibration_bins(predictions: Predictions, bins: int = CALIBRATION_BINS) -> list[CalibrationBin]:
    """The mean probability and the observed rate in bins of equal width. Empty bins are left out."""
    predictions = drop_zero_weight_rows(predictions)
    bin_of_row, probability, outcome = bin_probabilities(predictions, bins)
    weights = row_weights(predictions)
    rows = np.bincount(bin_of_row)
    bin_weights = np.bincount(bin_of_row, weights)
    predicted = np.bincount(bin_of_row, weights * probability)
    observed = np.bincount(bin_of_row, weights * outcome)
    return [
        CalibrationBin(
            low=index / bins,
            high=(index + 1) / bins,
            rows=int(rows[index]),
            predicted=predicted[index] / bin_weights[index],
            observed=observed[index] / bin_weights[index],
        )
        for index in np.flatnonzero(rows)
    ]


def gains_bins(predictions: Predictions) -> list[GainsBin]:
    """The rows of two classes by tenths of their weight, from the highest score down. Empty without a positive.

    Rows that tie across an edge are shared out in proportion, so that their order does not matter.
    """
    predictions = drop_zero_weight_rows(predictions)
    if not predictions.actual.any():
        return []
    ranking = binary_ranking(predictions)
    tops = np.arange(1, _GAINS_BINS + 1) / _GAINS_BINS
    captured = ranking.recall_in_top(tops)
    positives = np.diff(captured, prepend=0) * ranking.true_positives[-1]
    rows = row_weights(predictions).sum() / _GAINS_BINS
    return [
        GainsBin(
            top=top,
            rows=rows,
            positives=found,
            rate=found / rows,
            lift=found / rows / ranking.precision[-1],
            captured=so_far,
            cumulative_lift=so_far / top,
        )
        for top, found, so_far in zip(tops, positives, captured, strict=True)
    ]
