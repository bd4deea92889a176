"""Linear models by stochastic gradient descent."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from mlrun.core.capabilities import Capabilities
from mlrun.core.rows import Rows
from mlrun.core.task import Task
from mlrun.models.by_class import class_weights_on_rows
from mlrun.models.declaration import MODELS, FitContext, Fitted, Params, Problem, Setting, TargetScaling
from mlrun.models.linear.coefficients import LinearModel, penalties
from mlrun.models.multiclass import MULTICLASS_OPTION
from mlrun.models.stopping import EPOCH_STOPPING_OPTION, best_epoch, epoch_stopping

_PROBABILITY_LINKS = {"log": "sigmoids", "log_loss": "sigmoids", "modified_huber": "modified_huber"}
_SQUARED = ("squared_error", "squared_loss")


@MODELS.declare
class Sgd(LinearModel):
    name = "sgd"
    may_run_long = True
    summary = "A linear model under a choice of losses and penalties, by stochastic gradient descent."
    estimators = {
        "classification": "sklearn.linear_model.SGDClassifier",
        "regression": "sklearn.linear_model.SGDRegressor",
    }
    options = MULTICLASS_OPTION | EPOCH_STOPPING_OPTION
    seeded = True
    extra_params = ("early_stopping",)
    renamed_values = {"loss": {"log": "log_loss", "squared_loss": "squared_error"}, "penalty": {"none": None}}
    default_space = {"alpha": penalties(1e-6, 1, 7), "penalty": ["l2", "elasticnet"]}
    in_units = {"target": ("epsilon", "tol"), "weights": ("alpha", "eta0")}

    def target_scaling(self, setting: Setting) -> TargetScaling | None:
        return "standard"

    def parameters_in_units(self, quantity: str, setting: Setting) -> Collection[str]:
        names = super().parameters_in_units(quantity, setting)
        # Under squared errors and an L2 penalty, the coefficients simply follow the target's units.
        loss, penalty = setting.params.get("loss", "squared_error"), setting.params.get("penalty", "l2")
        return names if loss in _SQUARED and penalty == "l2" else (*names, "alpha", "eta0")

    def capabilities(self, setting: Setting) -> Capabilities:
        takes = super().capabilities(setting)
        return takes if setting.params.get("loss") in _PROBABILITY_LINKS else replace(takes, probabilities=False)

    def defaults(self, given: Setting, problem: Problem) -> Params:
        loss = {"loss": "log_loss"} if problem.task.is_classification else {}
        if problem.text_columns or "learning_rate" in given.params:
            return loss
        # The library's schedules start with steps so long that a few large values can throw the fit off.
        width = len(problem.features) if problem.task.name == "regression" else 1
        return {**loss, "learning_rate": "adaptive", "eta0": min(0.01, float(f"{0.05 / max(width, 1):.1g}"))}

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        epoch_stopping(setting)

    def link(self, estimator: Any, task: Task) -> str:
        return _PROBABILITY_LINKS.get(estimator.loss, super().link(estimator, task))

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        stopping = epoch_stopping(setting)
        if stopping is None:
            return super().fit_one(rows, setting, context)
        rows, setting = class_weights_on_rows(rows, setting, context.task)
        estimator = self.build(setting, context)
        return best_epoch(estimator, lambda: [self.keep(estimator, context.task)], rows, stopping, context)
