"""Ordinary least squares and ridge. On dense rows they are a few lines of numpy, which spares importing the library."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlrun.core.capabilities import Capabilities
from mlrun.core.rows import Array, Rows
from mlrun.models import multiclass
from mlrun.models.declaration import MODELS, FitContext, Fitted, FittedPath, Problem, Setting, SubmodelPath
from mlrun.models.linear.centred import Centred, centred
from mlrun.models.linear.coefficients import CoefficientPath, Coefficients, LinearModel, penalties
from mlrun.models.scikit import is_flag, number_from

# scikit-learn drops the directions whose singular value is below this share of the largest.
_LIBRARY_CUTOFF = 1e-6
# A penalty below this share of the Gram matrix's trace is lost in the rounding of an eigendecomposition.
_RESOLVED_PENALTY = 1e-10


@MODELS.declare
class Linear(LinearModel):
    name = "linear"
    summary = "Ordinary least squares; weighted least squares when the rows have weights."
    estimators = {"regression": "sklearn.linear_model.LinearRegression"}
    takes = Capabilities(sparse=True, needs_full_rank=True)
    default_params = {"tol": 1e-10}
    simple_params = {"fit_intercept": is_flag, "tol": number_from(0)}
    complexity = {}
    reads_weight_units = False

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        if not (self.is_simple(setting) and isinstance(rows.values, np.ndarray)):
            return super().fit_one(rows, setting, context)
        problem = centred(rows, setting, context)
        design = problem.design()
        cutoff = setting.params.get("tol", _LIBRARY_CUTOFF)
        lengths = np.ones(design.shape[1])
        if cutoff < _LIBRARY_CUTOFF:
            # With columns of equal length, only true aliasing is cut off, and never a column in small units.
            # Nor do units decide which of a wide table's many solutions is the shortest.
            lengths = np.sqrt(np.einsum("ij,ij->j", design, design))
            # Centring leaves only rounding errors of a constant column, and scaling must not blow them up.
            centred_away = (np.ptp(rows.values, axis=0) == 0) & (problem.value_means != 0)
            lengths[(lengths == 0) | centred_away] = np.inf
            design /= lengths
        return problem.model(np.linalg.lstsq(design, problem.response, rcond=cutoff)[0] / lengths[:, None])


def _ridge_solutions(problem: Centred, alphas: Sequence[float]) -> list[Array]:
    if not problem.is_wide:
        return _solve_shifted(*problem.normal_equations, alphas)
    design = problem.design()
    return [design.T @ dual for dual in _solve_shifted(design @ design.T, problem.response, alphas)]


def _solve_shifted(gram: Array, right: Array, alphas: Sequence[float]) -> list[Array]:
    """Solve (gram + alpha I) x = right for each alpha. One decomposition costs about as much as six solves."""
    resolved = [alpha for alpha in alphas if alpha > _RESOLVED_PENALTY * np.trace(gram)]
    solutions = {}
    if len(resolved) > 6:
        eigenvalues, vectors = np.linalg.eigh(gram)
        rotated = vectors.T @ right
        solutions = {alpha: vectors @ (rotated / (eigenvalues + alpha)[:, None]) for alpha in resolved}
    for alpha in set(alphas) - set(solutions):
        solutions[alpha] = np.linalg.solve(gram + alpha * np.eye(len(gram)), right)
    return [solutions[alpha] for alpha in alphas]


@MODELS.declare
class Ridge(LinearModel):
    name = "ridge"
    summary = "Least squares with an L2 penalty."
    estimators = {"classification": "sklearn.linear_model.RidgeClassifier", "regression": "sklearn.linear_model.Ridge"}
    options = multiclass.MULTICLASS_OPTION
    takes = replace(LinearModel.takes, probabilities=False)
    default_space = {"alpha": penalties(1e-3, 1e5)}
    # Without a penalty the system may be singular, which is left to the library.
    simple_params = {"alpha": number_from(1e-8), "fit_intercept": is_flag}

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        if not self.is_simple(setting):
            return super().fit_one(rows, setting, context)
        return self._models(rows, setting, [setting.params.get("alpha", 1.0)], context)[0]

    def path(self, setting: Setting, problem: Problem) -> SubmodelPath | None:
        return (
            SubmodelPath("alpha") if self.is_simple(setting) and not multiclass.applies(setting, problem.task) else None
        )

    def fit_path(self, rows: Rows, setting: Setting, values: Sequence[Any], context: FitContext) -> FittedPath:
        return CoefficientPath(dict(zip(values, self._models(rows, setting, values, context), strict=True)))

    def _models(self, rows: Rows, setting: Setting, alphas: Sequence[float], context: FitContext) -> list[Coefficients]:
        if isinstance(rows.values, np.ndarray):
            problem, link = centred(rows, setting, context), self.link(None, context.task)
            return [problem.model(solution, link) for solution in _ridge_solutions(problem, alphas)]
        estimators = (self.build(setting.with_params(alpha=alpha), context) for alpha in alphas)
        return [self.keep(self.fit_estimator(estimator, rows, setting), context.task) for estimator in estimators]
