"""What the declarations of a single tree and of forests share."""

from dataclasses import replace
from typing import Any

from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.core.rows import Rows
from mlrun.core.task import Task
from mlrun.models.constraints import check_monotone, monotone_directions
from mlrun.models.declaration import FitContext, Params, Problem, Setting, TargetScaling
from mlrun.models.scikit import ScikitModel

TREE_COMPLEXITY = {
    "n_estimators": 1,
    "max_depth": 1,
    "max_leaf_nodes": 1,
    "max_features": 1,
    "learning_rate": 1,
    "min_samples_leaf": -1,
    "min_samples_split": -1,
    "ccp_alpha": -1,
}
TREE_UNITS: dict[str, tuple[str, ...]] = {"target": ("ccp_alpha", "min_impurity_decrease")}
_MONOTONE = "params.monotonic_cst"


class MonotoneModel(ScikitModel):
    """Takes `monotonic_cst` by column name."""

    seeded = True
    complexity = TREE_COMPLEXITY
    extra_params: tuple[str, ...] = ("monotonic_cst",)

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        if self.completed(setting, problem).params.get("monotonic_cst") and problem.task.kind == "multiclass":
            raise ConfigError("Monotone constraints need two classes or a numeric target.", key=_MONOTONE)

    def completed(self, setting: Setting, problem: Problem) -> Setting:
        if (written := setting.params.get("monotonic_cst")) is not None:
            setting = setting.with_params(monotonic_cst=check_monotone(written, problem, _MONOTONE))
        return super().completed(setting, problem)

    def build_for(self, rows: Rows, setting: Setting, context: FitContext) -> Any:
        """The unfitted estimator, with what depends on the preprocessed features."""
        estimator = self.build(setting, context)
        if directions := setting.params.get("monotonic_cst"):
            estimator.set_params(monotonic_cst=monotone_directions(directions, rows.features, _MONOTONE))
        return estimator


class TreeModel(MonotoneModel):
    takes = Capabilities(missing=True, tree=True, sparse=True)
    renamed_values = {"criterion": {"mse": "squared_error", "friedman_mse": "squared_error", "mae": "absolute_error"}}
    in_units = TREE_UNITS

    def target_scaling(self, setting: Setting) -> TargetScaling | None:
        return "log_link" if setting.params.get("criterion") == "poisson" else "precise"

    def capabilities(self, setting: Setting) -> Capabilities:
        splits_by_median = setting.params.get("criterion") in ("absolute_error", "mae")
        refuses_gaps = splits_by_median or setting.params.get("monotonic_cst")
        return replace(self.takes, missing=not refuses_gaps)

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        # scikit-learn 1.10 can split on sets of levels, which `TreeArrays` does not hold.
        if setting.params.get("categorical_features") is not None:
            hint = "Use preprocessing.encode, or hist_gradient_boosting."
            raise ConfigError("These trees take categories as numbers.", hint=hint, key="params.categorical_features")

    def library_params(self, setting: Setting, task: Task) -> Params:
        params = super().library_params(setting, task)
        if params.get("max_features") == "auto":
            params["max_features"] = "sqrt" if task.is_classification else 1.0
        return params
