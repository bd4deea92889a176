"""Turns the predictions of a model that was fitted on a transformed target into means.

Undoing the transform gives about the median, which on a skewed target is far below the mean. The bias is measured on
held-out predictions, since training residuals can be much too small, and along their range, since the spread varies.
Where it also varies with the features, those get factors.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.metrics.weights import drop_zero_weight_rows, effective_sample_size, mean, row_weights
from mlrun.pipeline.recipe import Invertible, target_column
from mlrun.predictor.error_scale import Bins, ErrorScale, boost_factors

# The metrics that are best for a prediction of the mean.
METRICS_OF_THE_MEAN = frozenset({"mse", "rmse", "r2", "adjusted_r2", "poisson_deviance"})

# The noise in a bin's mean adds about 1 / rows to the relative squared error.
_ROWS_PER_BIN = 200
_MAX_BINS = 10
_ROWS_PER_PERIOD = 50
_MAX_PERIODS = 10
_MAX_ROWS_FOR_FACTORS = 20_000


@stored("mean_curve")
@dataclass(frozen=True, eq=False)
class MeanCurve:
    """An increasing line through the points (`medians`, `means`), continued straight beyond both ends."""

    medians: Array
    means: Array
    slope_below: float
    slope_above: float

    def __call__(self, output: Array) -> Array:
        below = np.minimum(output - self.medians[0], 0)
        above = np.maximum(output - self.medians[-1], 0)
        return np.interp(output, self.medians, self.means) + self.slope_below * below + self.slope_above * above


@stored("mean_by_features")
@dataclass(frozen=True, eq=False)
class MeanByFeatures:
    """A mean curve, times factors for the features with which the spread varies."""

    curve: MeanCurve
    bins: Bins
    factors: ErrorScale

    def __call__(self, output: Array, rows: Rows) -> Array:
        means = self.curve(output)
        return means * self.factors(means, self.bins.codes(rows, means))


def fit_mean(held_out: Predictions, rows: Rows) -> MeanCurve | MeanByFeatures:
    """Fit the map from predicted medians to means: a curve, with factors for features that clearly add to it.

    `rows` hold the features of each held-out prediction.
    """
    curve = fit_mean_curve(held_out)
    if held_out.actual.min() < 0:
        return curve
    corrected = replace(held_out, output=curve(_capped_output(held_out)))
    usable = np.flatnonzero((corrected.output > 0) & (row_weights(corrected) > 0))
    positions = np.sort(np.random.default_rng(0).permutation(usable)[:_MAX_ROWS_FOR_FACTORS])
    if not corrected.actual[positions].any():
        return curve
    sample = corrected.take(positions)
    sample_rows = rows.take(positions)
    bins = Bins.fit(sample_rows, sample.output)
    codes = bins.codes(sample_rows, sample.output)
    # A chance factor adds to the error, so the evidence must hold for all the columns tried.
    log_odds = 1 + math.log(len(codes))
    factors = boost_factors(ErrorScale(1.0), sample.actual / sample.output, sample, codes, bins, log_odds)
    # Column 0 is the prediction, which the curve already allows for.
    if all(column == 0 for column in factors.columns):
        return curve
    mean_predicted = mean(sample.output * factors(sample.output, codes), sample)
    size = factors.size * mean(sample.actual, sample) / mean_predicted
    return MeanByFeatures(curve, bins, replace(factors, size=size))


def _capped_output(held_out: Predictions) -> Array:
    """One wild feature can carry a prediction anywhere once the transform is undone, and it must not set the fit."""
    return np.minimum(held_out.output, held_out.actual.max())


def fit_mean_curve(held_out: Predictions) -> MeanCurve:
    """Fit a curve through each bin's mean prediction and mean target, scaled so that the held-out totals agree.

    With one bin and a positive target, every prediction is multiplied by the ratio of the totals.
    """
    held_out = drop_zero_weight_rows(held_out)
    actual = held_out.actual.astype(np.float64)
    output = _capped_output(held_out)
    medians, means = _increasing_bin_means(output, actual, row_weights(held_out))
    # The curve starts at 0 unless values go below that, so a target that is never negative stays so.
    origin = min(float(actual.min()), 0.0)
    start = min(float(output.min()), origin)
    if medians[0] > start:
        medians = np.append(start, medians)
        means = np.append(origin, means)
    slope_below = 1.0 if origin < 0 else 0.0
    slope_above = float((means[-1] - origin) / (medians[-1] - start)) if medians[-1] > start else 1.0
    curve = MeanCurve(medians, means, slope_below, slope_above)

    mean_predicted = mean(curve(output), held_out) - origin
    mean_actual = mean(actual, held_out) - origin
    factor = mean_actual / mean_predicted if mean_predicted > 0 else 1.0
    return replace(curve, means=origin + factor * (means - origin), slope_above=factor * slope_above)


def remove_drift(held_out: Predictions, transform: Invertible) -> Predictions:
    """Move forecasts so that each period's errors average 0 on the transformed scale.

    A missed boom or slump says little about the next one, so only the skew of the errors is left to learn from.
    """
    assert held_out.time is not None
    actual = transform.apply(target_column(held_out.actual))[:, 0]
    output = transform.apply(target_column(held_out.output))[:, 0]
    n_periods = int(np.clip(len(held_out) // _ROWS_PER_PERIOD, 1, _MAX_PERIODS))
    _, periods = np.unique(_equal_bins(np.asarray(held_out.time), n_periods), return_inverse=True)
    weight = row_weights(held_out)
    totals = np.bincount(periods, weight)
    drift = np.bincount(periods, weight * (actual - output)) / np.where(totals > 0, totals, 1)
    moved = output + drift[periods]
    return replace(held_out, output=transform.invert(moved[:, None])[:, 0])


def _equal_bins(values: Array, count: int) -> Array:
    """Each value's bin among `count` of about equal size. Equal values share a bin."""
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)


def _increasing_bin_means(output: Array, actual: Array, weight: Array) -> tuple[Array, Array]:
    """The mean prediction and the mean target in bins of equal counts.

    A bin whose mean target is no higher than that of the bin before it joins that bin (pool adjacent violators).
    """

    def mean_target(sums: Array) -> float:
        total_weight, _, total_target = sums
        return total_target / total_weight

    n_bins = int(np.clip(effective_sample_size(weight) // _ROWS_PER_BIN, 1, _MAX_BINS))
    bins = _equal_bins(output, n_bins)
    bin_sums = np.column_stack([np.bincount(bins, values) for values in (weight, weight * output, weight * actual)])
    has_weight = bin_sums[:, 0] > 0
    pooled: list[Array] = []
    for sums in bin_sums[has_weight]:
        while pooled and mean_target(sums) <= mean_target(pooled[-1]):
            sums = sums + pooled.pop()
        pooled.append(sums)
    weights, outputs, actuals = np.transpose(pooled)
    return outputs / weights, actuals / weights
