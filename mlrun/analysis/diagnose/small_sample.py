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
_MAX_EXACT_CLUSTERS = 200
# The working models: the variance of a cluster's shared effect over a row's own, and its autocorrelation in time.
_VARIANCE_RATIOS = np.logspace(-4, 3, 29)
_AUTOCORRELATIONS = np.tanh(np.linspace(-0.9, 2.7, 13))
# Where residuals show less than this share of a coefficient's variance, they cannot estimate it.
_MIN_VARIANCE_SHARE = 1e-8
_SIGNIFICANCE_LEVEL = 0.05
_CRITICAL_VALUE_RANGE = (0.01, 100)
# The logarithms of the points at which a characteristic function is integrated.
_LOG_FREQUENCIES = np.linspace(-12, 12, 241)


@dataclass(frozen=True, eq=False)
class Correction:
    """For each term, a factor for its variance and its degrees of freedom. NaN where the residuals cannot tell."""

    factor: Array
    degrees_of_freedom: Array


def cluster_correction(fit: WeightedFit, clusters: Array) -> Correction:
    """The correction for independent clusters, numbered from 0. The working model gives each a random effect."""
    count = clusters.max() + 1
    if count > _MAX_EXACT_CLUSTERS:
        return _approximate_correction(fit, clusters)
    shared = _shared_covariance(fit, clusters, np.zeros(1))
    return _exact_correction(fit, clusters, np.eye(count), shared)


def period_correction(fit: WeightedFit, periods: Array, kernel: Array) -> Correction:
    """The correction for periods whose products `kernel` weights. The working model gives them an AR(1) effect."""
    return _exact_correction(fit, periods, kernel, _shared_covariance(fit, periods, _AUTOCORRELATIONS))


def _exact_correction(fit: WeightedFit, clusters: Array, kernel: Array, shared: Array) -> Correction:
    from scipy.special import stdtrit

    exposure = fit.exposure
    basis_sums = summing_matrix(clusters, exposure) @ fit.basis
    root = np.linalg.cholesky(kernel)
    terms = fit.sensitivity.shape[1]
    factors = np.full(terms, np.nan)
    dfs = np.full(terms, np.nan)
    for term, sensitivity in enumerate(fit.sensitivity.T):
        totals = np.bincount(clusters, sensitivity * exposure)
        squares = np.bincount(clusters, np.square(sensitivity))
        true_variance = squares.sum() + totals @ shared @ totals
        # The clusters' influences come from residuals, which lack the part of the errors that the fit absorbed.
        absorbed = summing_matrix(clusters, sensitivity) @ fit.basis
        loadings = np.diag(totals) - absorbed @ basis_sums.T
        # A term that contrasts whole clusters has no error where the fit gives each cluster a level of its own.
        contrasts_clusters = totals @ totals > _MIN_VARIANCE_SHARE * squares.sum()
        if contrasts_clusters and np.square(loadings).sum() < _MIN_VARIANCE_SHARE * (totals @ totals):
            continue
        covariance = np.diag(squares) - absorbed @ absorbed.T + loadings @ shared @ loadings.T
        with_estimate = loadings @ shared @ totals

        eigenvalues, vectors = np.linalg.eigh(root.T @ covariance @ root)
        if not eigenvalues.sum() > _MIN_VARIANCE_SHARE * true_variance:
            continue
        is_kept = eigenvalues > _MIN_VARIANCE_SHARE * eigenvalues.max()
        eigenvalues = eigenvalues[is_kept]
        vectors = vectors[:, is_kept]
        correlations = with_estimate @ root @ vectors / np.sqrt(eigenvalues * true_variance)
        critical = _critical_value(eigenvalues / eigenvalues.sum(), correlations)
        dfs[term] = _matching_df(critical, most=len(kernel) - 1)
        # This is 1 unless the degrees of freedom are at a limit, as when one cluster decides estimate and error alike.
        mismatch = critical / stdtrit(dfs[term], 1 - _SIGNIFICANCE_LEVEL / 2)
        factors[term] = true_variance / eigenvalues.sum() * mismatch**2
    return Correction(factors, dfs)


def _critical_value(shares: Array, correlations: Array) -> float:
    """The size that a t statistic exceeds with a chance of 5%, by Imhof's method.

    The statistic's squared denominator is a sum of independent squared normals, weighted by `shares`. Its numerator
    is a standard normal that has `correlations` with them.
    """
    from scipy.optimize import brentq

    frequencies = np.exp(_LOG_FREQUENCIES)
    step = _LOG_FREQUENCIES[1] - _LOG_FREQUENCIES[0]
    growth = 1 + 2j * np.outer(frequencies, shares)
    log_determinant = np.log(growth).sum(axis=1)
    explained = np.square(correlations)
    numerator = max(1 - explained.sum(), 0) + (explained / growth).sum(axis=1)

    def excess_chance(critical: float) -> float:
        characteristic = np.exp(-(log_determinant + np.log(1 - 2j * frequencies * numerator / critical**2)) / 2)
        return 0.5 + characteristic.imag.sum() * step / np.pi - _SIGNIFICANCE_LEVEL

    return brentq(excess_chance, *_CRITICAL_VALUE_RANGE, xtol=1e-6)


def _matching_df(critical: float, most: int) -> float:
    """The degrees of freedom, from 1 to `most`, of the t distribution with this critical value."""
    from scipy.special import stdtr, stdtridf

    if 2 * stdtr(most, -critical) >= _SIGNIFICANCE_LEVEL:
        return most
    return max(1, stdtridf(1 - _SIGNIFICANCE_LEVEL / 2, critical))


def _approximate_correction(fit: WeightedFit, clusters: Array) -> Correction:
    """With Satterthwaite's degrees of freedom. Among many clusters, one's residuals hardly depend on another's."""
    squares = summing_matrix(clusters) @ np.square(fit.sensitivity)
    expected = squares.copy()
    for term, sensitivity in enumerate(fit.sensitivity.T):
        absorbed = summing_matrix(clusters, sensitivity) @ fit.basis
        expected[:, term] -= np.square(absorbed).sum(axis=1)
    true_variance = squares.sum(axis=0)
    expected[:, expected.sum(axis=0) < _MIN_VARIANCE_SHARE * true_variance] = np.nan
    total = expected.sum(axis=0)
    return Correction(true_variance / total, np.square(total) / np.square(expected).sum(axis=0))


def _shared_covariance(fit: WeightedFit, clusters: Array, autocorrelations: Array) -> Array:
    """The covariance of the clusters' shared effects, in units of the variance of a row's own error.

    It is the mean of the working models, weighted by their restricted (REML) likelihood. The likeliest model alone
    would understate the autocorrelation of a short series.
    """
    from scipy.linalg import toeplitz

    summing = summing_matrix(clusters, fit.exposure)
    sums = summing @ fit.residuals
    basis_sums = summing @ fit.basis
    information = np.diag(np.bincount(clusters, np.square(fit.exposure))) - basis_sums @ basis_sums.T
    lags = np.arange(len(sums))
    correlations = np.array([toeplitz(rho**lags) for rho in autocorrelations])
    total = fit.residuals @ fit.residuals
    df = len(fit.basis) - fit.basis.shape[1]
    if not total:
        return np.zeros_like(information)

    # By autocorrelation and variance ratio.
    own_squares = np.empty((len(correlations), len(_VARIANCE_RATIOS)))
    log_determinants = np.empty_like(own_squares)
    for index, root in enumerate(np.linalg.cholesky(correlations)):
        eigenvalues, vectors = np.linalg.eigh(root.T @ information @ root)
        growth = 1 + np.outer(_VARIANCE_RATIOS, eigenvalues.clip(0))
        explained = _VARIANCE_RATIOS * (np.square(sums @ root @ vectors) / growth).sum(axis=1)
        own_squares[index] = np.maximum(1 - explained / total, np.finfo(float).eps)
        log_determinants[index] = np.log(growth).sum(axis=1)
    log_likelihood = -(log_determinants + df * np.log(own_squares)) / 2
    weights = np.exp(log_likelihood - log_likelihood.max()) * own_squares
    return np.tensordot(weights @ _VARIANCE_RATIOS, correlations, axes=1) / weights.sum()
