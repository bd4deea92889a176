"""Corrects a sandwich variance for few clusters or periods: a factor for its bias, and its degrees of freedom.

The variance is a quadratic form in the errors, so its distribution is known under a working model of them. The factor
makes it unbiased under that model, as in Bell and McCaffrey's method, and the degrees of freedom are those that give
a test its 5% level there. The working model only sets the correction: the variance itself stays robust.
"""

from dataclasses import dataclass

import numpy as np

from mlrun.analysis.diagnose.weighted_fit import WeightedFit, summing_matrix
from mlrun.core.rows import Array

# The exact correction takes the cube of this many steps for each term.
_MOST_EXACT_CLUSTERS = 200
# The working models: the variance of a cluster's shared effect over a row's own, and its autocorrelation in time.
_VARIANCE_RATIOS = np.logspace(-4, 3, 29)
_AUTOCORRELATIONS = np.tanh(np.linspace(-0.9, 2.7, 13))
# Where residuals show less than this share of a coefficient's variance, they cannot estimate it.
_LEAST_VISIBLE = 1e-8
_LEVEL = 0.05
# The logarithms of the points at which a characteristic function is integrated.
_LOG_FREQUENCIES = np.linspace(-12, 12, 241)


@dataclass(frozen=True, eq=False)
class Correction:
    """For each term. The factor is NaN where the residuals say nothing of the term's variance."""

    factor: Array
    degrees_of_freedom: Array


def cluster_correction(fit: WeightedFit, clusters: Array) -> Correction:
    """For independent clusters, numbered from 0. The working model gives each a random effect."""
    count = clusters.max() + 1
    if count > _MOST_EXACT_CLUSTERS:
        return _approximate_correction(fit, clusters)
    shared = _shared_covariance(fit, clusters, np.zeros(1))
    return _exact_correction(fit, clusters, np.eye(count), shared)


def period_correction(fit: WeightedFit, periods: Array, kernel: Array) -> Correction:
    """For periods whose products are weighted by `kernel`. The working model gives them an AR(1) effect."""
    return _exact_correction(fit, periods, kernel, _shared_covariance(fit, periods, _AUTOCORRELATIONS))


def _exact_correction(fit: WeightedFit, clusters: Array, kernel: Array, shared: Array) -> Correction:
    from scipy.special import stdtrit

    exposure = fit.exposure
    basis_sums, root = summing_matrix(clusters, exposure) @ fit.basis, np.linalg.cholesky(kernel)
    factors, freedoms = np.full((2, fit.sensitivity.shape[1]), np.nan)
    for term, sensitivity in enumerate(fit.sensitivity.T):
        totals = np.bincount(clusters, sensitivity * exposure)
        squares = np.bincount(clusters, np.square(sensitivity))
        true_variance = squares.sum() + totals @ shared @ totals
        # The clusters' influences come from residuals, which lack the part of the errors that the fit absorbed.
        absorbed = summing_matrix(clusters, sensitivity) @ fit.basis
        loadings = np.diag(totals) - absorbed @ basis_sums.T
        # A term that contrasts whole clusters has no error where the fit gives each cluster a level of its own.
        contrasts_clusters = totals @ totals > _LEAST_VISIBLE * squares.sum()
        if contrasts_clusters and np.square(loadings).sum() < _LEAST_VISIBLE * (totals @ totals):
            continue
        covariance = np.diag(squares) - absorbed @ absorbed.T + loadings @ shared @ loadings.T
        with_estimate = loadings @ shared @ totals

        eigenvalues, vectors = np.linalg.eigh(root.T @ covariance @ root)
        if not eigenvalues.sum() > _LEAST_VISIBLE * true_variance:
            continue
        is_kept = eigenvalues > _LEAST_VISIBLE * eigenvalues.max()
        eigenvalues, vectors = eigenvalues[is_kept], vectors[:, is_kept]
        correlations = with_estimate @ root @ vectors / np.sqrt(eigenvalues * true_variance)
        critical = _critical_value(eigenvalues / eigenvalues.sum(), correlations)
        freedoms[term] = _matching_freedom(critical, most=len(kernel) - 1)
        # This is 1 unless the degrees of freedom are at a limit, as when one cluster decides estimate and error alike.
        mismatch = critical / stdtrit(freedoms[term], 1 - _LEVEL / 2)
        factors[term] = true_variance / eigenvalues.sum() * mismatch**2
    return Correction(factors, freedoms)


def _critical_value(shares: Array, correlations: Array) -> float:
    """The size that a t statistic exceeds with a chance of 5%, by Imhof's method.

    The statistic's squared denominator is a sum of independent squared normals, weighted by `shares`. Its numerator
    is a standard normal that has `correlations` with them.
    """
    from scipy.optimize import brentq

    frequencies, step = np.exp(_LOG_FREQUENCIES), _LOG_FREQUENCIES[1] - _LOG_FREQUENCIES[0]
    growth = 1 + 2j * np.outer(frequencies, shares)
    log_determinant, explained = np.log(growth).sum(axis=1), np.square(correlations)
    numerator = max(1 - explained.sum(), 0) + (explained / growth).sum(axis=1)

    def excess_chance(critical: float) -> float:
        characteristic = np.exp(-(log_determinant + np.log(1 - 2j * frequencies * numerator / critical**2)) / 2)
        return 0.5 + characteristic.imag.sum() * step / np.pi - _LEVEL

    return brentq(excess_chance, 0.01, 100, xtol=1e-6)


def _matching_freedom(critical: float, most: int) -> float:
    """The degrees of freedom, from 1 to `most`, of the t distribution with this critical value."""
    from scipy.special import stdtr, stdtridf

    if 2 * stdtr(most, -critical) >= _LEVEL:
        return most
    return max(1, stdtridf(1 - _LEVEL / 2, critical))


def _approximate_correction(fit: WeightedFit, clusters: Array) -> Correction:
    """With Satterthwaite's degrees of freedom. Among many clusters, one's residuals hardly depend on another's."""
    squares = summing_matrix(clusters) @ np.square(fit.sensitivity)
    expected = squares.copy()
    for term, sensitivity in enumerate(fit.sensitivity.T):
        absorbed = summing_matrix(clusters, sensitivity) @ fit.basis
        expected[:, term] -= np.square(absorbed).sum(axis=1)
    true = squares.sum(axis=0)
    expected[:, expected.sum(axis=0) < _LEAST_VISIBLE * true] = np.nan
    total = expected.sum(axis=0)
    return Correction(true / total, np.square(total) / np.square(expected).sum(axis=0))


def _shared_covariance(fit: WeightedFit, clusters: Array, autocorrelations: Array) -> Array:
    """The covariance of the clusters' shared effects, in units of the variance of a row's own error.

    It is the mean of the working models, weighted by their restricted (REML) likelihood. The likeliest model alone
    would understate the autocorrelation of a short series.
    """
    summing = summing_matrix(clusters, fit.exposure)
    sums, basis_sums = summing @ fit.residuals, summing @ fit.basis
    information = np.diag(np.bincount(clusters, np.square(fit.exposure))) - basis_sums @ basis_sums.T
    lags = np.abs(np.subtract.outer(np.arange(len(sums)), np.arange(len(sums))))
    correlations = np.array([(rho ** np.arange(len(sums)))[lags] for rho in autocorrelations])
    total, freedom = fit.residuals @ fit.residuals, len(fit.basis) - fit.basis.shape[1]
    if not total:
        return np.zeros_like(information)

    # By autocorrelation and variance ratio.
    own_squares, log_determinants = np.empty((2, len(correlations), len(_VARIANCE_RATIOS)))
    for at, root in enumerate(np.linalg.cholesky(correlations)):
        eigenvalues, vectors = np.linalg.eigh(root.T @ information @ root)
        growth = 1 + np.outer(_VARIANCE_RATIOS, eigenvalues.clip(0))
        explained = _VARIANCE_RATIOS * (np.square(sums @ root @ vectors) / growth).sum(axis=1)
        own_squares[at] = np.maximum(1 - explained / total, np.finfo(float).eps)
        log_determinants[at] = np.log(growth).sum(axis=1)
    log_likelihood = -(log_determinants + freedom * np.log(own_squares)) / 2
    weights = np.exp(log_likelihood - log_likelihood.max()) * own_squares
    return np.tensordot(weights @ _VARIANCE_RATIOS, correlations, axes=1) / weights.sum()
