"""A 95% interval for a score, from each row's influence on it. The methods are in docs/statistics.md."""

import math
from dataclasses import replace

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.metrics.between_folds import next_score_bounds
from mlrun.metrics.bounds import Z, loss_factors, t_quantile, tail_freedom, wilson
from mlrun.metrics.declaration import Influence, Metric
from mlrun.metrics.dependence import FEWEST_UNITS, Units, dependent_units, has_enough_units, spread_of
from mlrun.metrics.jackknife import jackknife_totals
from mlrun.metrics.measures import Measure
from mlrun.metrics.tails import lacks_a_mean, pooled_if_long_tailed
from mlrun.metrics.weights import row_weights, weighed_rows
from mlrun.results.run import Estimate

# Mistakes imagined beside those seen, which steady a variance that rests on very few.
_IMAGINED_MISTAKES = 2.0
_IMAGINED_DEPENDENT_MISTAKES = 0.5
# DeLong's symmetric interval holds from about this many trials' worth of misordered pairs on.
_AMPLE_MISTAKES = 20
# No mistake in n rows leaves room for a rate of 3 / n. Each is charged the loss of a 1-in-4 event.
_UNSEEN_LOG_LOSS = 3 * math.log(4)
# A relative standard error this small is no variation at all.
_ROUNDING = 1e-12


def estimate(
    measure: Measure, predictions: Predictions, seed: int = 0, out_of_fold: Predictions | None = None
) -> Estimate:
    """The score with its bounds, which are None for clustering, for too few rows and for a loss that never varies.

    `out_of_fold` are predictions for other rows, each once. They widen the interval by what the scored rows cannot
    show: a long tail, a drift, or how groups differ. `high` alone is None where the tail allows no upper bound.
    """
    p = weighed_rows(predictions)
    value = measure.score(p)
    if math.isnan(value):
        return Estimate(value=None)
    # A figure of the fit does not rest on the scored rows.
    is_of_fit = p.adjusted_r2 is not None and value != measure.score(replace(p, adjusted_r2=None))
    if is_of_fit or not p.task.is_supervised or len(p) < FEWEST_UNITS:
        return Estimate(value=value)
    least, most = _range(measure, p)
    found, has_upper_bound = [_sampling_bounds(measure, p, value, seed)], True
    if out_of_fold is not None and len(others := weighed_rows(out_of_fold)):
        found.append(next_score_bounds(measure, p, others, (least, most)))
        pooled = pooled_if_long_tailed(p, others)
        if pooled is not None and math.isfinite(pooled_value := measure.score(pooled)):
            found.append(_sampling_bounds(measure, pooled, pooled_value, seed))
            has_upper_bound = not _never_settles(measure, pooled, pooled_value)
    usable = [ends for ends in found if ends and ends[0] < ends[1] and math.isfinite(ends[1] - ends[0])]
    if not usable:
        return Estimate(value=value)
    low = min(max(np.min(usable), least), value)
    high = max(min(np.max(usable), most), value)
    return Estimate(value=value, low=low, high=high if has_upper_bound else None)


def _sampling_bounds(measure: Measure, p: Predictions, value: float, seed: int) -> tuple[float, float] | None:
    """What these rows alone say about the score on more rows like them."""
    dependent, metric = dependent_units(p), measure.metric
    if not has_enough_units(p, dependent):
        return None
    if metric.influence is None:
        return _jackknifed(value, measure, p, dependent, seed)
    least, most = _range(measure, p)
    influence = metric.influence(p, **measure.options)
    if math.isfinite(most - least):
        return _bounded(value, (least, most), metric, influence, p, dependent)
    return _unbounded(value, metric, influence, p, dependent)


def _never_settles(measure: Measure, p: Predictions, value: float) -> bool:
    """Whether the score is a mean loss with so long a tail that one more row can multiply it."""
    metric = measure.metric
    if metric.influence is None or metric.higher_is_better or not value:
        return False
    power = 2 if metric.is_root else 1
    shares_of_loss = power * metric.influence(p, **measure.options).rows / value + row_weights(p) / row_weights(p).sum()
    return lacks_a_mean(shares_of_loss)


def _range(measure: Measure, p: Predictions) -> tuple[float, float]:
    metric = measure.metric
    if metric.needs_costs:
        return 0, max(measure.options.values())
    # Two classes are scored by one probability, so no error in it is above 1.
    if metric.reads == "probability" and p.task.kind == "binary" and math.isfinite(metric.bounds[1]):
        return 0, 1
    return metric.bounds


def _bounded(
    value: float,
    limits: tuple[float, float],
    metric: Metric,
    influence: Influence,
    p: Predictions,
    dependent: list[Units],
) -> tuple[float, float]:
    """Wilson's interval, for the number of trials at which a proportion would vary as much as this score does."""
    least, span = limits[0], limits[1] - limits[0]
    share, mistake = min((value - least) / span, 1), 1 / influence.trials
    spread = spread_of(influence.rows / span, p, dependent, _IMAGINED_DEPENDENT_MISTAKES * mistake**2)
    quantile = t_quantile(spread.degrees_of_freedom)
    if metric.is_auc and min(share, 1 - share) * influence.trials / spread.design_effect >= _AMPLE_MISTAKES:
        margin = quantile * spread.standard_error
        if margin:
            return value - margin, value + margin
    imagined = _IMAGINED_MISTAKES * mistake
    trials = (share * (1 - share) + imagined) / (spread.row_variance + imagined * mistake)
    low, high = wilson(share, trials / spread.design_effect * (Z / quantile) ** 2)
    return least + span * low - influence.bias * math.sqrt(spread.design_effect), least + span * high


def _unbounded(
    value: float, metric: Metric, influence: Influence, p: Predictions, dependent: list[Units]
) -> tuple[float, float]:
    """Works on the distance from a perfect score, which is a positive mean with a long upper tail."""
    best, sign = (metric.bounds[1], -1) if metric.higher_is_better else (metric.bounds[0], 1)
    power = 2 if metric.is_root else 1
    distance = sign * (value - best)
    low = high = distance
    if distance > 0:
        # Relative to the loss, so that the target's units can neither overflow nor vanish.
        below, above = _mean_factors(sign * power * influence.rows / distance, influence.trials, p, dependent)
        if influence.explained is not None:
            # A skewed target's rare large values are missing from the variance that divides the loss, too.
            below = min(below, 1 / _mean_factors(influence.explained, influence.trials, p, dependent)[1])
        low, high = distance * below ** (1 / power), distance * above ** (1 / power)
    if metric.reads == "probability":
        high = max(high, distance + _UNSEEN_LOG_LOSS / influence.trials)
    return (best + low, best + high) if sign > 0 else (best - high, best - low)


def _mean_factors(rows: Array, trials: float, p: Predictions, dependent: list[Units]) -> tuple[float, float]:
    """The bounds of a positive mean as multiples of it, from each row's influence as a share of it."""
    spread = spread_of(rows, p, dependent)
    if spread.standard_error <= _ROUNDING:
        return 1.0, 1.0
    parts = [rows, *(units.totals(rows) for units in dependent)]
    skewness = max((part * part * part).sum() / (np.square(part).sum() ** 1.5 or 1) for part in parts)
    # Squared normal errors have a variance of twice their squared mean. Log loss has an allowance of its own.
    heaviness = 0.0 if p.task.is_classification else spread.row_variance * trials / 2
    freedom = min(spread.degrees_of_freedom, *map(tail_freedom, parts))
    return loss_factors(spread.standard_error, skewness, heaviness, t_quantile(freedom))


def _jackknifed(
    value: float, measure: Measure, p: Predictions, dependent: list[Units], seed: int
) -> tuple[float, float]:
    rng = np.random.default_rng(seed % 2**64)
    totals = jackknife_totals(lambda rows: measure.score(p.take(rows)), len(p), dependent, rng)
    margin = t_quantile(len(totals) - 1) * math.sqrt(totals @ totals)
    return value - margin, value + margin
