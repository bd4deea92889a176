"""Linear and quadratic discriminant analysis."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlrun.config.settings import Space
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError, DataError
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.models.by_class import for_class_indices
from mlrun.models.declaration import MODELS, FitContext, Fitted, Params, Problem, Setting
from mlrun.models.fitting import fit_model
from mlrun.models.gaussians import GaussianClasses, shrunk_gaussian
from mlrun.models.linear.coefficients import coefficients_of
from mlrun.models.scikit import ScikitModel, number_from

_LIBRARY_TOLERANCE = 1e-4


def _with_weighted_moments(values: Array, weight: Array) -> Array:
    """As many rows, whose plain mean is the weighted mean of these, and whose scatter is their weighted scatter."""
    # Measured from the first row, a constant column stays exactly constant.
    offsets = values - values[0]
    mean = np.average(offsets, axis=0, weights=weight)
    deviations = np.sqrt(weight)[:, None] * (offsets - mean)
    # Their sum is 0 only when weighted by the roots. A reflection keeps their scatter and makes the plain sum 0.
    roots, even = np.sqrt(weight / weight.sum()), len(weight) ** -0.5
    deviations -= np.outer(roots + even, even * deviations.sum(axis=0) / (1 + even * roots.sum()))
    return values[0] + mean + deviations


class _Discriminant(ScikitModel):
    """The library takes no row weights. It reads only each class's share, mean and covariance, so these carry them."""

    takes = Capabilities(needs_scaling=True)
    instead = "Use linear or ridge for numbers."
    complexity = {"shrinkage": -1, "reg_param": -1}
    reads_weight_units = False
    # The default solver, svd, cannot shrink.
    shrinking_solver: str

    def space(self, given: Setting, problem: Problem) -> Space:
        return {} if given.params.get("solver") == "svd" else super().space(given, problem)

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        if setting.params.get("shrinkage") is not None and setting.params.get("solver") == "svd":
            raise ConfigError("The solver svd takes no shrinkage.", hint="Leave the solver out.", key="params.solver")

    def library_params(self, setting: Setting, task: Task) -> Params:
        solver = {} if setting.params.get("shrinkage") is None else {"solver": self.shrinking_solver}
        return solver | super().library_params(setting, task)

    def pools_by_rows(self, setting: Setting) -> bool:
        """Whether the classes' deviations go into one covariance as they are, and not class by class."""
        return False

    def fit(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        if rows.weight is None:
            return super().fit(rows, setting, context)
        if not rows.weight.all():
            return fit_model(self, rows.take(np.flatnonzero(rows.weight)), setting, context)
        values = np.empty_like(rows.values)
        for index in range(len(context.task.classes)):
            members = rows.y == index
            unit = rows.weight.mean() if self.pools_by_rows(setting) else rows.weight[members].mean()
            values[members] = _with_weighted_moments(rows.values[members], rows.weight[members] / unit)
        if setting.params.get("priors") is None:
            shares = np.bincount(rows.y, rows.weight) / rows.weight.sum()
            setting = setting.with_params(priors=dict(zip(context.task.classes, shares.tolist(), strict=True)))
        return super().fit(replace(rows, values=values, weight=None), setting, context)


@MODELS.declare
class Lda(_Discriminant):
    name = "lda"
    summary = "Linear discriminant analysis: Gaussian classes that share one covariance."
    estimators = {"classification": "sklearn.discriminant_analysis.LinearDiscriminantAnalysis"}
    shrinking_solver = "lsqr"
    default_space = {"shrinkage": [None, 0.01, 0.1, 0.3, 0.6, 0.9]}
    complexity_rank = 1

    def defaults(self, given: Setting, problem: Problem) -> Params:
        # Few rows make the covariance singular. Shrinking it takes time with the cube of the features.
        scarce = problem.rows / 2 < len(problem.features) <= 3000
        return {"shrinkage": "auto"} if scarce and "solver" not in given.params else {}

    def pools_by_rows(self, setting: Setting) -> bool:
        return setting.params.get("shrinkage") is None and setting.params.get("solver", "svd") == "svd"

    def keep(self, estimator: Any, task: Task) -> Fitted:
        return coefficients_of(estimator, "softmax")


@MODELS.declare
class Qda(_Discriminant):
    name = "qda"
    summary = "Quadratic discriminant analysis: Gaussian classes, each with its own covariance."
    estimators = {"classification": "sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis"}
    shrinking_solver = "eigen"
    default_space = {"shrinkage": [0.001, 0.01, 0.05, 0.1, 0.3, 0.6, 0.9]}
    simple_params = {
        "shrinkage": lambda value: number_from(0)(value) and value <= 1,
        "tol": number_from(0),
        "priors": lambda shares: isinstance(shares, dict),
    }

    def defaults(self, given: Setting, problem: Problem) -> Params:
        if "reg_param" in given.params or given.params.get("solver") == "svd":
            return {}
        # The fewer rows there are for each feature, the less a class's own covariance can be trusted.
        scarcity = len(problem.features) * len(problem.task.classes) / problem.rows
        return {"shrinkage": round(float(np.clip(scarcity, 0.02, 0.9)), 2), "tol": 1e-12}

    def space(self, given: Setting, problem: Problem) -> Space:
        return {} if "reg_param" in given.params else super().space(given, problem)

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        classes = range(len(context.task.classes))
        varied = [index for index in classes if np.ptp(rows.values[rows.y == index], axis=0).any()]
        if not varied:
            raise DataError("qda needs classes whose rows differ from each other.", hint="Use another model.")
        if len(varied) < len(classes):
            # A class with a single distinct row has no covariance, and is treated like one that the fold lacks.
            return fit_model(self, rows.take(np.flatnonzero(np.isin(rows.y, varied))), setting, context)
        if self.is_simple(setting) and (shrinkage := setting.params.get("shrinkage")):
            gaussians = tuple(shrunk_gaussian(rows.values[rows.y == index], shrinkage) for index in classes)
            # Below its tolerance, the library decides whether a covariance can be inverted.
            if all(each.floor > setting.params.get("tol", _LIBRARY_TOLERANCE) for each in gaussians):
                priors = for_class_indices(setting.params, context.task).get("priors", np.bincount(rows.y) / len(rows))
                return GaussianClasses(gaussians, np.array(priors))
        try:
            return super().fit_one(rows, setting, context)
        except np.linalg.LinAlgError as error:
            raise DataError(
                "qda cannot invert the covariance of a class: it has too few rows, or features that repeat others.",
                hint="Set params.shrinkage (such as 0.1) in place of reg_param, select fewer features, or use lda.",
            ) from error
