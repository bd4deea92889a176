"""Paired tests of whether two models score differently. A difference is the second minus the first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.bounds import tail_freedom
from mlrun.metrics.dependence import Units, dependent_units, has_enough_units, merged_units, spread_of
from mlrun.metrics.jackknife import jackknife_totals
from mlrun.metrics.measures import Measure
from mlrun.metrics.weights import weighed_rows

_RESAMPLES = 2_000
# More units than this are merged at random first, which keeps their total and its variance.
_MOST_RESAMPLED_UNITS = 500
# About 8 rows of the rarer class. With fewer, DeLong's z raises too many false alarms and is read as a t.
_FEWEST_DELONG_TRIALS = 20
# Scores that agree to this share are equal: a test would find even rounding errors significant.
_ROUNDING = 1e-12
_CORRECTED_T = "corrected resampled t-test"


@dataclass(frozen=True)
class Difference:
    """With its 95% interval and two-sided p-value. None where the rows cannot tell."""

    difference: float | None
    low: float | None
    high: float | None
    p: float | None
    method: str


def compare_rows(measure: Measure, first: Predictions, second: Predictions, seed: int = 0) -> Difference:
    """Both hold the same rows in the same order. The weights, groups and times are those of `first`."""
    # Only what the rows show can be tested, so a figure of the fit gives way to its held-out form.
    first, second = (weighed_rows(replace(p, weight=first.weight, adjusted_r2=None)) for p in (first, second))
    metric, rng = measure.metric, np.random.default_rng(seed % 2**64)
    method = "DeLong" if metric.is_auc else "paired bootstrap"
    reference = measure.score(first)
    difference = measure.score(second) - reference
    if math.isnan(difference):
        return Difference(None, None, None, None, method)
    if not first.task.is_supervised or not has_enough_units(first, dependent := dependent_units(first)):
        return Difference(difference, None, None, None, method)
    if metric.influence is None:
        totals = jackknife_totals(
            lambda rows: measure.score(second.take(rows)) - measure.score(first.take(rows)), len(first), dependent, rng
        )
        error, freedom, trials = math.sqrt(totals @ totals), len(totals) - 1.0, float(len(totals))
    else:
        before, after = (metric.influence(p, **measure.options) for p in (first, second))
        spread = spread_of(after.rows - before.rows, first, dependent)
        error, freedom, trials = spread.standard_error, spread.degrees_of_freedom, min(before.trials, after.trials)
        totals = _unit_totals(after.rows - before.rows, dependent, rng)
        if not metric.is_auc or trials < _FEWEST_DELONG_TRIALS:
            freedom = min(freedom, tail_freedom(after.rows - before.rows))
    if math.isnan(error):
        return Difference(difference, None, None, None, method)
    if max(error, abs(difference)) <= _ROUNDING * abs(reference):
        return _t_test(0.0, 0.0, freedom, method)
    if error <= _ROUNDING * abs(difference):
        # Every row tells the same story, so the evidence is that of a sign test.
        return _t_test(difference, abs(difference) / math.sqrt(min(trials, freedom + 1)), freedom, method)
    t_test = _t_test(difference, error, freedom, method)
    return t_test if metric.is_auc else _bootstrap_test(t_test, error, totals, rng)


def compare_folds(
    first: Sequence[float | None], second: Sequence[float | None], valid_to_train_ratio: float
) -> Difference:
    """Nadeau and Bengio's t-test, which allows for the folds' shared training rows. Undefined folds are left out."""
    before, after = np.array(first, dtype=float), np.array(second, dtype=float)
    differences = np.where(np.isclose(after, before, rtol=_ROUNDING, atol=0), 0, after - before)
    differences = differences[~np.isnan(differences)]
    count = len(differences)
    if count < 2:
        return Difference(float(differences[0]) if count else None, None, None, None, _CORRECTED_T)
    error = math.sqrt(differences.var(ddof=1) * (1 / count + valid_to_train_ratio))
    return _t_test(float(differences.mean()), error, count - 1, _CORRECTED_T)


def holm(ps: Sequence[float | None]) -> list[float | None]:
    """Holm's adjustment, in the order given. None stays None and counts as no test."""
    ranked = sorted((p, position) for position, p in enumerate(ps) if p is not None)
    adjusted: list[float | None] = [None] * len(ps)
    highest = 0.0
    for rank, (p, position) in enumerate(ranked):
        adjusted[position] = highest = min(max(highest, p * (len(ranked) - rank)), 1.0)
    return adjusted


def _t_test(difference: float, error: float, freedom: float, method: str) -> Difference:
    """With infinite degrees of freedom, the z-test."""
    from scipy.special import stdtr, stdtrit

    if error == 0:
        return Difference(difference, difference, difference, float(difference == 0), method)
    freedom = max(freedom, 1)
    margin, p = float(stdtrit(freedom, 0.975) * error), float(2 * stdtr(freedom, -abs(difference) / error))
    return Difference(difference, difference - margin, difference + margin, p, method)


def _unit_totals(influence: Array, dependent: list[Units], rng: np.random.Generator) -> Array:
    totals = max((units.totals(influence) for units in dependent), key=lambda each: each @ each, default=influence)
    return np.bincount(merged_units(np.arange(len(totals)), _MOST_RESAMPLED_UNITS, rng), totals)


def _bootstrap_test(t_test: Difference, error: float, totals: Array, rng: np.random.Generator) -> Difference:
    """The symmetric bootstrap-t over the units' influence on the difference, never bolder than the t-test.

    For a mean, resampling the influence is resampling the rows; for other scores it is so to first order.
    """
    totals = totals - totals.mean()
    if not totals.any() or t_test.difference is None or t_test.high is None or t_test.p is None:
        return t_test
    drawn = totals[rng.integers(len(totals), size=(_RESAMPLES, len(totals)))]
    # A resample that misses the few rows where the models differ would have no variance at all.
    variances = np.maximum(drawn.var(axis=1), totals.var() / 4)
    statistics = np.abs(drawn.mean(axis=1)) / np.sqrt(variances / (len(totals) - 1))
    difference = t_test.difference
    margin = max(t_test.high - difference, float(np.quantile(statistics, 0.95, method="higher")) * error)
    p = max(t_test.p, float(np.mean(statistics >= abs(difference) / error)))
    return replace(t_test, low=difference - margin, high=difference + margin, p=p)
