"""Unpenalised fits of a design by statsmodels, with the covariance of the coefficients."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mlrun.analysis.diagnose.design import MOST_TERMS, Design, NoTable
from mlrun.core.diagnosis import Errors, FitStatistics
from mlrun.core.rows import Array

Family = Literal["least squares", "logistic", "multinomial logistic", "Poisson"]

# A row with this much leverage has a term to itself, and so a residual of zero.
FULL_LEVERAGE = 1 - 1e-8
# Over a term's whole range, a standard error of this many log-odds only comes from a likelihood without a maximum.
_RUNAWAY_ERROR = 300


@dataclass(frozen=True, eq=False)
class Estimation:
    # Of the design's standardised matrix: shapes (equations, terms) and (equations, terms, terms).
    coefficients: Array
    covariances: Array
    # Of the t distribution that tests use; infinite for the normal one.
    degrees_of_freedom: float
    statistics: FitStatistics
    # Marks the coefficients that grow without bound.
    separated: Array
    # For a single equation: each row's fitted value, weighted (Pearson) residual and leverage.
    fitted: Array | None = None
    residuals: Array | None = None
    leverage: Array | None = None


def estimate(design: Design, family: Family, errors: Errors) -> Estimation:
    if errors == "clustered" and len(np.unique(np.asarray(design.rows.group))) < 2:
        raise NoTable("Clustered errors need at least two groups.")
    if not np.ptp(design.rows.y):
        raise NoTable("The target is the same in every row.")
    if family == "least squares":
        return _least_squares(design, errors)
    return _multinomial(design, errors) if family == "multinomial logistic" else _generalised(design, family, errors)


def _weights(design: Design) -> Array:
    return np.ones(len(design.rows)) if design.rows.weight is None else design.rows.weight


def _least_squares(design: Design, errors: Errors) -> Estimation:
    from scipy.stats import f
    from statsmodels.regression.linear_model import WLS

    fit = WLS(design.rows.y, design.matrix, _weights(design), hasconst=True).fit()
    covariance, leverage = _covariance(fit.model.wexog, fit.wresid, fit.cov_params(), design, errors)
    freedom = len(np.unique(np.asarray(design.rows.group))) - 1 if errors == "clustered" else fit.df_resid
    overall = fit.fvalue if errors == "classical" else _wald(fit.params[1:], covariance[1:, 1:])
    statistics = FitStatistics(
        r2=fit.rsquared,
        adjusted_r2=fit.rsquared_adj,
        f=overall,
        f_p=f.sf(overall, fit.df_model, freedom),
        residual_sd=math.sqrt(fit.scale),
        aic=fit.aic,
        bic=fit.bic,
        log_likelihood=fit.llf,
        residual_df=int(fit.df_resid),
    )
    none_separated = np.zeros((1, len(fit.params)), dtype=bool)
    return Estimation(
        fit.params[None], covariance[None], freedom, statistics, none_separated, fit.fittedvalues, fit.wresid, leverage
    )


def _wald(slopes: Array, covariance: Array) -> float:
    """Undefined with fewer clusters than slopes."""
    if np.linalg.matrix_rank(covariance) < len(slopes):
        return math.nan
    return float(slopes @ np.linalg.solve(covariance, slopes)) / len(slopes)


def _covariance(
    matrix: Array, residuals: Array, classical: Array, design: Design, errors: Errors
) -> tuple[Array, Array]:
    """From the weighted matrix and residuals, with the leverages.

    statsmodels' own HC3 divides zero by zero at full leverage, and for a GLM it gives HC0 under that name.
    """
    from statsmodels.stats.sandwich_covariance import cov_cluster

    inverse = np.linalg.pinv(matrix)
    leverage = np.einsum("ij,ji->i", matrix, inverse)
    if errors == "clustered":
        groups = np.unique(np.asarray(design.rows.group), return_inverse=True)[1]
        return cov_cluster((matrix * residuals[:, None], inverse @ inverse.T), groups), leverage
    if errors == "hc3":
        # A row with a term to itself has no residual to show its noise. Counting that as none would make the term
        # look certain, so the row is taken to be as noisy as the average one.
        typical = np.sqrt(residuals @ residuals / (len(residuals) - matrix.shape[1]))
        influence = inverse * np.where(leverage < FULL_LEVERAGE, left_out_residuals(residuals, leverage), typical)
        return influence @ influence.T, leverage
    return classical, leverage


def left_out_residuals(residuals: Array, leverage: Array) -> Array:
    """What each residual would be had its row not been fitted."""
    return np.divide(residuals, 1 - leverage, out=np.zeros_like(residuals), where=leverage < FULL_LEVERAGE)


def _generalised(design: Design, family: Family, errors: Errors) -> Estimation:
    from statsmodels.genmod.families import Binomial, Poisson
    from statsmodels.genmod.generalized_linear_model import GLM

    weights, target = _weights(design), design.rows.y.astype(float)
    distribution = Binomial() if family == "logistic" else Poisson()
    fit = GLM(target, design.matrix, distribution, var_weights=weights).fit(tol=1e-10)
    matrix = design.matrix * np.sqrt(weights * distribution.variance(fit.mu))[:, None]
    inverse = np.linalg.pinv(matrix)
    classical = inverse @ inverse.T
    covariance, leverage = _covariance(matrix, fit.resid_pearson, classical, design, errors)
    null = distribution.loglike(target, np.full(len(target), np.average(target, weights=weights)), weights)
    # A model that gets every row right only gains by growing all its coefficients.
    is_exact = family == "logistic" and np.abs(target - fit.mu).max() < 0.5
    separated = _runaway(classical[None] * weights.mean(), design) | is_exact
    statistics = _likelihood_statistics(fit, null, len(fit.params) - 1)
    return Estimation(
        fit.params[None], covariance[None], math.inf, statistics, separated, fit.mu, fit.resid_pearson, leverage
    )


def _multinomial(design: Design, errors: Errors) -> Estimation:
    from scipy.special import xlogy

    counts, width = np.unique(design.rows.y, return_counts=True)[1], len(design.terms)
    size = (len(counts) - 1) * width
    if design.rows.weight is not None:
        raise NoTable("statsmodels' multinomial model takes no row weights.")
    if size >= len(design.rows) or size > MOST_TERMS:
        limit = f"the {len(design.rows):,} rows" if size >= len(design.rows) else f"the limit of {MOST_TERMS:,}"
        raise NoTable(f"{len(counts)} classes need {size:,} coefficients, which is too many for {limit}.")
    model = _multinomial_model(design)
    fit = model.fit(method="minimize", min_method="trust-exact", gtol=1e-12, maxiter=200, disp=False, skip_hessian=True)
    inverse = np.linalg.inv(1e-12 * np.eye(size) - model.hessian(fit.params))
    covariance = inverse
    if errors != "classical":
        from statsmodels.stats.sandwich_covariance import cov_cluster

        groups = design.rows.group if errors == "clustered" else np.arange(len(design.rows))
        covariance = cov_cluster(
            (model.score_obs(fit.params), inverse), np.unique(np.asarray(groups), return_inverse=True)[1]
        )

    def blocks(whole: Array) -> Array:
        return np.array([whole[at : at + width, at : at + width] for at in range(0, size, width)])

    statistics = _likelihood_statistics(fit, xlogy(counts, counts / counts.sum()).sum(), size - len(counts) + 1)
    separated = _runaway(blocks(inverse), design) | np.array_equal(fit.predict().argmax(axis=1), model.endog)
    return Estimation(fit.params.T, blocks(covariance), math.inf, statistics, separated)


def _multinomial_model(design: Design) -> Any:
    from scipy.special import softmax, xlogy
    from statsmodels.discrete.discrete_model import MNLogit

    class WithoutOverflow(MNLogit):
        """Under separation the scores grow past what the library's own exponentials can hold."""

        def cdf(self, scores: Array) -> Array:
            return softmax(np.column_stack([np.zeros(len(scores)), scores]), axis=1)

        def loglike(self, params: Array) -> float:
            return xlogy(self.wendog, self.cdf(self.exog @ params.reshape(self.K, -1, order="F"))).sum()

    return WithoutOverflow(design.rows.y, design.matrix)


def _runaway(covariances: Array, design: Design) -> Array:
    variances = np.diagonal(covariances, axis1=1, axis2=2) / np.nan_to_num(design.vif, nan=1)
    marked = ~(np.sqrt(variances) * np.ptp(design.matrix, axis=0) < _RUNAWAY_ERROR)
    # The intercept runs away with them when the separated rows are those of a reference level.
    of_intercept = design.to_units[0] @ covariances @ design.to_units[0]
    marked[:, 0] = marked.any(axis=1) & ~(of_intercept < _RUNAWAY_ERROR**2)
    return marked


def _likelihood_statistics(fit: Any, null: float, slopes: int) -> FitStatistics:
    from scipy.stats import chi2

    rows, size, ratio = int(fit.nobs), fit.params.size, 2 * (fit.llf - null)
    return FitStatistics(
        pseudo_r2=1 - fit.llf / null,
        likelihood_ratio=ratio,
        likelihood_ratio_p=chi2.sf(ratio, slopes),
        aic=2 * size - 2 * fit.llf,
        bic=math.log(rows) * size - 2 * fit.llf,
        log_likelihood=fit.llf,
        residual_df=rows - size,
    )
