"""Sandwich estimates of the coefficients' covariance: by row, by cluster and over time."""

import math
from dataclasses import dataclass

import numpy as np

from mlrun.analysis.diagnose.small_sample import cluster_correction, period_correction
from mlrun.analysis.diagnose.weighted_fit import FULL_LEVERAGE, WeightedFit, left_out_residuals, summing_matrix
from mlrun.core.rows import Array

# Longer series are summed within this many runs of consecutive times.
_MOST_PERIODS = 100
# Newey-West's bandwidth is this times the root of the number of times, which is longer than the usual rule for
# estimating a variance because that one leaves tests too liberal.
_BANDWIDTH_FACTOR = 1.3


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Of one equation's coefficients, in the data's own units."""

    covariance: Array
    # Of each term's t distribution; infinite for the normal one.
    degrees_of_freedom: Array

    @property
    def variances(self) -> Array:
        return np.diag(self.covariance)


def hc3_covariance(fit: WeightedFit) -> Array:
    """statsmodels' own HC3 divides zero by zero at full leverage, and for a GLM it gives HC0 under that name."""
    # A row with a term to itself has no residual to show its noise. Counting that as none would make the term
    # look certain, so the row is taken to be as noisy as the average one.
    typical = math.sqrt(fit.residuals @ fit.residuals / fit.residual_df)
    sizes = np.where(fit.leverage < FULL_LEVERAGE, left_out_residuals(fit.residuals, fit.leverage), typical)
    influence = fit.sensitivity * sizes[:, None]
    return influence.T @ influence


def corrected_hc3(fit: WeightedFit) -> Uncertainty:
    """HC3, with fewer degrees of freedom for a term that rests on few rows."""
    parts = np.square(fit.sensitivity)
    # The noise that stands in for a row with a term to itself is estimated from all the rows.
    is_alone = fit.leverage >= FULL_LEVERAGE
    pooled = np.square(parts[is_alone].sum(axis=0)) / fit.residual_df
    freedom = np.square(parts.sum(axis=0)) / (np.square(parts[~is_alone]).sum(axis=0) + pooled)
    return Uncertainty(hc3_covariance(fit), np.minimum(freedom, fit.residual_df))


def clustered_covariance(fit: WeightedFit, clusters: Array) -> Array:
    """The textbook estimate (CR1), for clusters numbered from 0."""
    sums = summing_matrix(clusters) @ fit.influence
    return sums.T @ sums * len(sums) / (len(sums) - 1) * (len(clusters) - 1) / fit.residual_df


def corrected_clustered(fit: WeightedFit, clusters: Array) -> Uncertainty:
    """Clustered errors that hold with few or unequal clusters."""
    sums, correction = summing_matrix(clusters) @ fit.influence, cluster_correction(fit, clusters)
    return Uncertainty(_inflated(sums.T @ sums, correction.factor), correction.degrees_of_freedom)


def periods_of(time: Array) -> Array:
    """Each row's period, numbered from 0 in time order. Rows of one time share a period."""
    times, ranks = np.unique(time, return_inverse=True)
    return ranks * min(len(times), _MOST_PERIODS) // len(times)


def corrected_hac(fit: WeightedFit, time: Array, clusters: Array | None = None) -> Uncertainty:
    """Newey-West errors of the periods' sums (Driscoll-Kraay). With `clusters`, they are clustered by those too."""
    periods = periods_of(time)
    kernel = _bartlett_kernel(periods.max() + 1, len(np.unique(time)))
    sums, correction = summing_matrix(periods) @ fit.influence, period_correction(fit, periods, kernel)
    over_time = Uncertainty(_inflated(sums.T @ kernel @ sums, correction.factor), correction.degrees_of_freedom)
    if clusters is None:
        return over_time
    overlap = _within_clusters(fit, clusters, periods, kernel)
    return _two_way(corrected_clustered(fit, clusters), over_time, overlap)


def _bartlett_kernel(periods: int, times: int) -> Array:
    bandwidth = _BANDWIDTH_FACTOR * math.sqrt(times) * periods / times
    lags = np.abs(np.subtract.outer(np.arange(periods), np.arange(periods)))
    return np.maximum(1 - lags / bandwidth, 0)


def _within_clusters(fit: WeightedFit, clusters: Array, periods: Array, kernel: Array) -> Array:
    """The part of each Newey-West variance that comes from pairs of rows in one cluster."""
    from scipy.sparse import csr_array

    cells = (csr_array((influence, (clusters, periods))) for influence in fit.influence.T)
    return np.array([np.sum((each.T @ each).toarray() * kernel) for each in cells])


def _two_way(by_cluster: Uncertainty, over_time: Uncertainty, overlap: Array) -> Uncertainty:
    """Adds to the clustered variances what time brings beyond the `overlap`, which both of them count."""
    added = np.maximum(over_time.variances - overlap, 0)
    variances = by_cluster.variances + added
    spread = np.square(by_cluster.variances) / by_cluster.degrees_of_freedom
    spread += np.square(added) / over_time.degrees_of_freedom
    both = by_cluster.covariance + over_time.covariance
    return Uncertainty(_inflated(both, variances / np.diag(both)), np.square(variances) / spread)


def _inflated(covariance: Array, factors: Array) -> Array:
    """With each variance multiplied by its factor, and the same correlations."""
    return covariance * np.sqrt(np.outer(factors, factors))
