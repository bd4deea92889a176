"""Metrics of the predicted class. Each is a function of `ClassCounts`, and is NaN where it is undefined."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.declaration import METRICS, Metric, Undefined
from mlrun.metrics.tables import ClassCounts, class_counts, counts_influence, safe_divide
from mlrun.metrics.weights import Influence

# The numerator and denominator of a rate, for each class.
Rate = Callable[[ClassCounts], tuple[Array, Array]]


def _declare(
    name: str,
    summary: str,
    from_counts: Callable[..., Array],
    undefined_when: str = "",
    bounds: tuple[float, float] = (0, 1),
    higher_is_better: bool | None = True,
    **more: Any,
) -> None:
    def function(predictions: Predictions, **costs: float) -> float:
        value = float(from_counts(class_counts(predictions), **costs))
        if np.isnan(value):
            raise Undefined(undefined_when)
        return value

    def influence(predictions: Predictions, **costs: float) -> Influence:
        span = max(costs.values()) if costs else bounds[1] - bounds[0]
        return counts_influence(predictions, partial(from_counts, **costs), span)

    METRICS.add(
        Metric(
            name,
            summary,
            tasks=("classification",),
            reads="decision",
            higher_is_better=higher_is_better,
            function=function,
            bounds=bounds,
            influence=influence,
            from_counts=from_counts,
            **more,
        )
    )


def _average(rate: Rate, counts: ClassCounts, weights: Array) -> Array:
    return (safe_divide(*rate(counts)) * weights).sum(axis=-1) / weights.sum(axis=-1)


def _macro(rate: Rate, counts: ClassCounts) -> Array:
    """Over the classes that occur or are predicted. One without a rate counts as 0, as in scikit-learn."""
    return _average(rate, counts, (counts.actual + counts.predicted).real > 0)


def _weighted(rate: Rate, counts: ClassCounts) -> Array:
    return _average(rate, counts, counts.actual)


def _positive_or_macro(rate: Rate, counts: ClassCounts) -> Array:
    is_binary = counts.correct.shape[-1] == 2
    if is_binary:
        return safe_divide(*rate(counts), otherwise=np.nan)[..., 1]
    return _macro(rate, counts)


def _declare_rate(name: str, meaning: str, rate: Rate, undefined_when: str) -> None:
    _declare(name, f"{meaning}; {name}_macro for several classes.", partial(_positive_or_macro, rate), undefined_when)
    _declare(f"{name}_macro", f"The mean {name} of the classes.", partial(_macro, rate))
    _declare(f"{name}_weighted", f"The mean {name} of the classes, weighted by their size.", partial(_weighted, rate))


def _recall(counts: ClassCounts) -> tuple[Array, Array]:
    return counts.correct, counts.actual


def _specificity(counts: ClassCounts) -> tuple[Array, Array]:
    negatives = counts.total[..., None] - counts.actual
    false_positives = counts.predicted - counts.correct
    return negatives - false_positives, negatives


def _negative_predictive_value(counts: ClassCounts) -> tuple[Array, Array]:
    predicted_negatives = counts.predicted.sum(axis=-1, keepdims=True) - counts.predicted
    false_negatives = counts.actual - counts.correct
    return predicted_negatives - false_negatives, predicted_negatives


def _matthews(counts: ClassCounts) -> Array:
    def variance(by_class: Array) -> Array:
        return by_class.sum(axis=-1) ** 2 - np.square(by_class).sum(axis=-1)

    covariance = counts.correct.sum(axis=-1) * counts.total - (counts.actual * counts.predicted).sum(axis=-1)
    # Predicting one class throughout scores 0, as guessing does.
    correlation = covariance * np.sqrt(safe_divide(1.0, variance(counts.actual) * variance(counts.predicted)))
    return np.where(variance(counts.actual).real > 0, correlation, np.nan)


def _cost(counts: ClassCounts, fp: float, fn: float) -> Array:
    false_positives = (counts.predicted - counts.correct)[..., 1]
    false_negatives = (counts.actual - counts.correct)[..., 1]
    return (fp * false_positives + fn * false_negatives) / counts.total


_declare(
    "accuracy", "The share of rows predicted correctly.", lambda counts: counts.correct.sum(axis=-1) / counts.total
)
_declare(
    "balanced_accuracy",
    "The mean recall of the classes that occur.",
    lambda counts: _average(_recall, counts, counts.actual.real > 0),
)
_declare_rate(
    "precision",
    "The share of predicted positives that are positive",
    lambda counts: (counts.correct, counts.predicted),
    "no row is predicted positive",
)
_declare_rate("recall", "The share of positives that are found", _recall, "no row is positive")
_declare_rate("specificity", "The share of negatives that are predicted negative", _specificity, "no row is negative")
_declare_rate(
    "npv",
    "The share of predicted negatives that are negative",
    _negative_predictive_value,
    "no row is predicted negative",
)
_declare_rate(
    "f1",
    "The harmonic mean of precision and recall",
    lambda counts: (2 * counts.correct, counts.actual + counts.predicted),
    "no row is positive or predicted positive",
)
_declare(
    "mcc", "Matthews' correlation of predicted and actual.", _matthews, "the rows hold only one class", bounds=(-1, 1)
)
_declare(
    "cost",
    "The mean cost per row, by the config's costs.",
    _cost,
    bounds=(0, np.inf),
    ceiling=lambda fp, fn: max(fp, fn),
    higher_is_better=False,
    needs_costs=True,
    is_binary_only=True,
)
_declare(
    "selection_rate",
    "The share of rows that are predicted positive. It has no better direction, and never chooses the winner.",
    lambda counts: counts.predicted[..., 1] / counts.predicted.sum(axis=-1),
    higher_is_better=None,
    is_binary_only=True,
)
