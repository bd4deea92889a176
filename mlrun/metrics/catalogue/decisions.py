"""Metrics of the predicted class. Each is a function of a `Tally`, and is NaN where it is undefined."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.declaration import METRICS, Influence, Metric, Undefined
from mlrun.metrics.tally import Tally, ratio, tally, tally_influence

# The top and bottom of a rate, for each class.
Rate = Callable[[Tally], tuple[Array, Array]]


def _declare(
    name: str,
    summary: str,
    of_tally: Callable[..., Array],
    undefined_when: str = "",
    bounds: tuple[float, float] = (0, 1),
    is_cost: bool = False,
) -> None:
    def function(p: Predictions, **costs: float) -> float:
        value = float(of_tally(tally(p), **costs))
        if np.isnan(value):
            raise Undefined(undefined_when)
        return value

    def influence(p: Predictions, **costs: float) -> Influence:
        return tally_influence(p, partial(of_tally, **costs), max(costs.values()) if costs else bounds[1] - bounds[0])

    METRICS.add(
        Metric(
            name,
            summary,
            tasks=("classification",),
            reads="decision",
            higher_is_better=not is_cost,
            function=function,
            bounds=bounds,
            influence=influence,
            of_tally=of_tally,
            needs_costs=is_cost,
        )
    )


def _average(rate: Rate, t: Tally, weights: Array) -> Array:
    return (ratio(*rate(t)) * weights).sum(axis=-1) / weights.sum(axis=-1)


def _macro(rate: Rate, t: Tally) -> Array:
    """Over the classes that occur or are predicted. One without a rate counts as 0, as in scikit-learn."""
    return _average(rate, t, (t.actual + t.predicted).real > 0)


def _weighted(rate: Rate, t: Tally) -> Array:
    return _average(rate, t, t.actual)


def _positive_or_macro(rate: Rate, t: Tally) -> Array:
    return ratio(*rate(t), otherwise=np.nan)[..., 1] if t.hits.shape[-1] == 2 else _macro(rate, t)


def _declare_rate(name: str, meaning: str, rate: Rate, undefined_when: str) -> None:
    _declare(name, f"{meaning}; {name}_macro for several classes.", partial(_positive_or_macro, rate), undefined_when)
    _declare(f"{name}_macro", f"The mean {name} of the classes.", partial(_macro, rate))
    _declare(f"{name}_weighted", f"The mean {name} of the classes, weighted by their size.", partial(_weighted, rate))


def _recall(t: Tally) -> tuple[Array, Array]:
    return t.hits, t.actual


def _specificity(t: Tally) -> tuple[Array, Array]:
    others = t.total[..., None] - t.actual
    return others - (t.predicted - t.hits), others


def _matthews(t: Tally) -> Array:
    def variety(counts: Array) -> Array:
        return counts.sum(axis=-1) ** 2 - np.square(counts).sum(axis=-1)

    agreement = t.hits.sum(axis=-1) * t.total - (t.actual * t.predicted).sum(axis=-1)
    # Predicting one class throughout scores 0, as guessing does.
    correlation = agreement * np.sqrt(ratio(1.0, variety(t.actual) * variety(t.predicted)))
    return np.where(variety(t.actual).real > 0, correlation, np.nan)


def _cost(t: Tally, fp: float, fn: float) -> Array:
    return (fp * (t.predicted - t.hits)[..., 1] + fn * (t.actual - t.hits)[..., 1]) / t.total


_declare("accuracy", "The share of rows predicted correctly.", lambda t: t.hits.sum(axis=-1) / t.total)
_declare(
    "balanced_accuracy",
    "The mean recall of the classes that occur.",
    lambda t: _average(_recall, t, t.actual.real > 0),
)
_declare_rate(
    "precision",
    "The share of predicted positives that are positive",
    lambda t: (t.hits, t.predicted),
    "no row is predicted positive",
)
_declare_rate("recall", "The share of positives that are found", _recall, "no row is positive")
_declare_rate("specificity", "The share of negatives that are predicted negative", _specificity, "no row is negative")
_declare_rate(
    "f1",
    "The harmonic mean of precision and recall",
    lambda t: (2 * t.hits, t.actual + t.predicted),
    "no row is positive or predicted positive",
)
_declare("mcc", "Matthews' correlation of predicted and actual.", _matthews, "the rows hold only one class", (-1, 1))
_declare("cost", "The mean cost per row, by the config's costs.", _cost, bounds=(0, np.inf), is_cost=True)
