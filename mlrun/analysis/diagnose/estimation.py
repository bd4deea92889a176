"""Unpenalised fits of a design by statsmodels, with the covariance of the coefficients."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlrun.analysis.diagnose import standard_errors
from mlrun.analysis.diagnose.choice import CLASSICAL, ChosenErrors, asked_errors, default_errors
from mlrun.analysis.diagnose.design import MOST_TERMS, Design, NoTable
from mlrun.analysis.diagnose.standard_errors import Uncertainty
from mlrun.analysis.diagnose.weighted_fit import WeightedFit, weighted_fit
from mlrun.core.rows import Array
from mlrun.results.diagnosis import Errors, Family, FitStatistics

# Over a term's whole range, a standard error of this many log-odds only comes from a likelihood without a maximum.
_RUNAWAY_ERROR = 300


@dataclass(frozen=True, eq=False)
class Estimation:
    # Of the design's standardised matrix: shape (equations, terms).
    coefficients: Array
    # For each equation.
    uncertainties: list[Uncertainty]
    statistics: FitStatistics
    # Marks the coefficients that grow without bound.
    separated: Array
    # For a single equation: each row's fitted value, weighted (Pearson) residual and leverage.
    fitted: Array | None = None
    residuals: Array | None = None
    leverage: Array | None = None
    errors: ChosenErrors = CLASSICAL

    def without_tests(self) -> "Estimation":
        """With the estimates alone."""
        unknown = [replace(each, covariance=each.covariance * np.nan) for each in self.uncertainties]
        statistics = self.statistics.model_copy(update={"f": None, "f_p": None, "likelihood_ratio_p": None})
        return replace(self, uncertainties=unknown, statistics=statistics)


def estimate(design: Design, family: Family, errors: Errors | None = None) -> Estimation:
    """Without `errors`, chooses those under which the p-values hold. Raises `NoTable`."""
    if not np.ptp(design.rows.y):
        raise NoTable("The target is the same in every row.")
    if family == "least squares":
        classical, fits = _least_squares(design)
    else:
        classical, fits = _multinomial(design) if family == "multinomial logistic" else _generalised(design, family)
    chosen = asked_errors(errors) if errors else default_errors(design, family, fits)
    if chosen.kind == "classical":
        return classical

    uncertainties = [_robust_uncertainty(fit, design, family, chosen) for fit in fits]
    # The likelihood ratio follows its chi-squared distribution only where classical errors hold.
    tests: dict[str, float | None] = {"f": None, "f_p": None, "likelihood_ratio_p": None}
    if len(fits) == 1 and not classical.separated.any():
        tests |= _wald_test(design.to_units @ classical.coefficients[0], uncertainties[0], chosen.corrected)
    statistics = classical.statistics.model_copy(update=tests)
    return replace(classical, uncertainties=uncertainties, statistics=statistics, errors=chosen)


def _robust_uncertainty(fit: WeightedFit, design: Design, family: Family, errors: ChosenErrors) -> Uncertainty:
    clusters = design.clusters if design.clusters is not None and design.clusters.any() else None
    if errors.kind == "hac":
        time = design.numbers if design.rows.time is None else design.rows.time
        if not np.ptp(time):
            raise NoTable("Newey-West errors need at least two times.")
        return standard_errors.corrected_hac(fit, time, clusters)
    if errors.kind == "clustered":
        if clusters is None:
            raise NoTable("Clustered errors need at least two groups.")
        if errors.corrected:
            return standard_errors.corrected_clustered(fit, clusters)
        covariance, freedom = standard_errors.clustered_covariance(fit, clusters), clusters.max()
    elif errors.corrected:
        return standard_errors.corrected_hc3(fit)
    elif family == "multinomial logistic":
        covariance, freedom = standard_errors.clustered_covariance(fit, np.arange(len(design.rows))), math.inf
    else:
        covariance, freedom = standard_errors.hc3_covariance(fit), fit.residual_df
    return Uncertainty(covariance, np.full(len(covariance), freedom if family == "least squares" else math.inf))


def _wald_test(coefficients: Array, uncertainty: Uncertainty, corrected: bool) -> dict[str, float | None]:
    """That all slopes are zero. Empty where there are too few clusters for so many slopes."""
    from scipy.stats import chi2, f

    se = np.sqrt(uncertainty.variances[1:])
    slopes, freedom = len(se), float(uncertainty.degrees_of_freedom[1:].mean())
    if not (se > 0).all() or (corrected and freedom <= slopes - 1):
        return {}
    correlation = uncertainty.covariance[1:, 1:] / np.outer(se, se)
    if np.linalg.matrix_rank(correlation) < slopes:
        return {}
    ratios = coefficients[1:] / se
    statistic = float(ratios @ np.linalg.solve(correlation, ratios)) / slopes
    if corrected:
        # Hotelling's T-squared: inverting a noisy covariance costs a degree of freedom for each further slope.
        statistic *= (freedom - slopes + 1) / freedom
        freedom -= slopes - 1
    p = chi2.sf(statistic * slopes, slopes) if math.isinf(freedom) else f.sf(statistic, slopes, freedom)
    return {"f": statistic, "f_p": float(p)}


def _weights(design: Design) -> Array:
    return np.ones(len(design.rows)) if design.rows.weight is None else design.rows.weight


def _classical(design: Design, covariance: Array, freedom: float = math.inf) -> Uncertainty:
    return Uncertainty(design.to_units @ covariance @ design.to_units.T, np.full(len(covariance), freedom))


def _least_squares(design: Design) -> tuple[Estimation, list[WeightedFit]]:
    from statsmodels.regression.linear_model import WLS

    fit = WLS(design.rows.y, design.matrix, _weights(design), hasconst=True).fit()
    weighted = weighted_fit(fit.model.wexog, fit.wresid, design.to_units)
    statistics = FitStatistics(
        r2=fit.rsquared,
        adjusted_r2=fit.rsquared_adj,
        f=fit.fvalue,
        f_p=fit.f_pvalue,
        residual_sd=math.sqrt(fit.scale),
        aic=fit.aic,
        bic=fit.bic,
        log_likelihood=fit.llf,
        residual_df=int(fit.df_resid),
    )
    estimation = Estimation(
        coefficients=fit.params[None],
        uncertainties=[_classical(design, fit.cov_params(), fit.df_resid)],
        statistics=statistics,
        separated=np.zeros((1, len(fit.params)), dtype=bool),
        fitted=fit.fittedvalues,
        residuals=fit.wresid,
        leverage=weighted.leverage,
    )
    return estimation, [weighted]


def _generalised(design: Design, family: Family) -> tuple[Estimation, list[WeightedFit]]:
    from statsmodels.genmod.families import Binomial, Poisson
    from statsmodels.genmod.generalized_linear_model import GLM

    weights, target = _weights(design), design.rows.y.astype(float)
    distribution = Binomial() if family == "logistic" else Poisson()
    fit = GLM(target, design.matrix, distribution, var_weights=weights).fit(tol=1e-10)
    matrix = design.matrix * np.sqrt(weights * distribution.variance(fit.mu))[:, None]
    weighted = weighted_fit(matrix, fit.resid_pearson, design.to_units)
    inverse = np.linalg.pinv(matrix)
    covariance = inverse @ inverse.T
    null = distribution.loglike(target, np.full(len(target), np.average(target, weights=weights)), weights)
    # A model that gets every row right only gains by growing all its coefficients.
    is_exact = family == "logistic" and np.abs(target - fit.mu).max() < 0.5
    estimation = Estimation(
        coefficients=fit.params[None],
        uncertainties=[_classical(design, covariance)],
        statistics=_likelihood_statistics(fit, null, len(fit.params) - 1),
        separated=_runaway(covariance[None] * weights.mean(), design) | is_exact,
        fitted=fit.mu,
        residuals=fit.resid_pearson,
        leverage=weighted.leverage,
    )
    return estimation, [weighted]


def _multinomial(design: Design) -> tuple[Estimation, list[WeightedFit]]:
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
    equations = [slice(start, start + width) for start in range(0, size, width)]
    covariances = np.array([inverse[equation, equation] for equation in equations])
    probabilities, influence = fit.predict(), model.score_obs(fit.params) @ inverse
    estimation = Estimation(
        coefficients=fit.params.T,
        uncertainties=[_classical(design, covariance) for covariance in covariances],
        statistics=_likelihood_statistics(fit, xlogy(counts, counts / counts.sum()).sum(), size - len(counts) + 1),
        separated=_runaway(covariances, design) | np.array_equal(probabilities.argmax(axis=1), model.endog),
    )
    fits = []
    for label, equation in enumerate(equations, start=1):
        # The influences are the joint fit's. The small-sample correction is that of this class against the first.
        pair = _against_reference(design, model.wendog[:, [0, label]], probabilities[:, [0, label]])
        own_influence = influence[:, equation] @ design.to_units.T
        fits.append(replace(pair, influence=own_influence, residual_df=len(design.rows) - size))
    return estimation, fits


def _against_reference(design: Design, indicators: Array, probabilities: Array) -> WeightedFit:
    """The logistic fit of one class against the reference class. Both arrays have the reference's column first."""
    reference, own = np.maximum(probabilities, np.finfo(float).eps).T
    deviation = np.sqrt(reference * own / (reference + own))
    residuals = (indicators[:, 1] * reference - indicators[:, 0] * own) / (reference + own)
    return weighted_fit(design.matrix * deviation[:, None], residuals / deviation, design.to_units)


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
