"""Linear regression under other losses than the squared error."""

from typing import Any

from mlrun.core.errors import DataError
from mlrun.core.rows import Rows
from mlrun.core.task import Task
from mlrun.models.declaration import MODELS, FitContext, Fitted, Params, Problem, Setting, TargetScaling
from mlrun.models.linear.coefficients import LinearModel, penalties
from mlrun.models.linear.quantile import quantile_regression
from mlrun.models.scikit import number_from


@MODELS.declare
class Huber(LinearModel):
    name = "huber"
    may_run_long = True
    summary = "Linear regression that outliers in the target pull on less."
    estimators = {"regression": "sklearn.linear_model.HuberRegressor"}
    default_params = {"max_iter": 1000}
    default_space = {"epsilon": [1.1, 1.35, 2.0, 3.0], "alpha": penalties(1e-6, 100, 5)}
    in_units = {"target": ("alpha",), "weights": ("alpha",)}

    def target_scaling(self, setting: Setting) -> TargetScaling | None:
        return "standard"


@MODELS.declare
class Poisson(LinearModel):
    name = "poisson"
    summary = "Regression with a log link, for counts and other targets that are never negative."
    estimators = {"regression": "sklearn.linear_model.PoissonRegressor"}
    default_space = {"alpha": penalties(1e-6, 100, 9)}
    reads_weight_units = False
    in_units = {"target": ("alpha",)}

    def target_scaling(self, setting: Setting) -> TargetScaling | None:
        return "log_link"

    def defaults(self, given: Setting, problem: Problem) -> Params:
        # Newton's method takes few steps, but needs a square matrix over the features.
        width = sum(len(feature.levels) or 1 for feature in problem.features)
        narrow = width < min(500, problem.rows) and not problem.text_columns
        return {"alpha": 1e-4, "max_iter": 1000, "solver": "newton-cholesky" if narrow else "lbfgs"}

    def fit_estimator(self, estimator: Any, rows: Rows, setting: Setting) -> Any:
        if rows.y.min() < 0:
            raise DataError("poisson cannot fit a target that has negative values.", hint="Use linear or huber.")
        return super().fit_estimator(estimator, rows, setting)

    def link(self, estimator: Any, task: Task) -> str:
        return "exp"


@MODELS.declare
class Quantile(LinearModel):
    name = "quantile"
    may_run_long = True
    summary = "Linear regression for a quantile of the target, by default the median."
    estimators = {"regression": "sklearn.linear_model.QuantileRegressor"}
    # The library's penalty of 1 zeroes every coefficient of scaled features.
    default_params = {"alpha": 1e-4, "solver": "highs-ipm"}
    default_space = {"alpha": penalties(1e-5, 0.1, 5)}
    reads_weight_units = False
    simple_params = {
        "quantile": lambda value: isinstance(value, float) and 0 < value < 1,
        "alpha": number_from(0),
        "solver": lambda value: value in ("highs", "highs-ds", "highs-ipm"),
    }

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        if not self.is_simple(setting):
            return super().fit_one(rows, setting, context)
        given = setting.params.get
        return quantile_regression(rows, given("quantile", 0.5), given("alpha", 1.0), given("solver", "highs"))
