"""The model that ignores the features: what any other must beat."""

from dataclasses import dataclass

import numpy as np

from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.core.task import Task
from mlrun.models.by_class import find_label
from mlrun.models.declaration import MODELS, FitContext, Fitted, Params, Problem, Runtime, Setting
from mlrun.models.scikit import ScikitModel


@stored("constant")
@dataclass(frozen=True)
class Constant(Fitted):
    """A model that gives every row the same output."""

    # The output for one row.
    output: Array

    def predict(self, rows: Rows, threads: int = 1) -> Array:
        return np.repeat(self.output, len(rows), axis=0)


@MODELS.declare
class Baseline(ScikitModel):
    """scikit-learn's dummy estimators. The default strategy is computed here, without importing them."""

    name = "baseline"
    summary = "Ignores the features: the shares of the classes, or the mean."
    estimators = {"classification": "sklearn.dummy.DummyClassifier", "regression": "sklearn.dummy.DummyRegressor"}
    default_capabilities = Capabilities(missing=True, category_levels=2**31, tree=True, sparse=True)
    fast_path_params = {}
    complexity_rank = 0
    runtime = Runtime(quick=True)
    reads_weight_units = False
    reads_feature_units = False

    def check_params(self, setting: Setting, problem: Problem) -> None:
        super().check_params(setting, problem)
        strategy = setting.params.get("strategy")
        if strategy == "stratified":
            reason = "Random guesses would give a row another prediction each time."
            raise ConfigError(reason, hint="Use prior, which gives their average.", key="params.strategy")
        if strategy in ("constant", "quantile") and setting.params.get(strategy) is None:
            raise ConfigError(f"This strategy needs params.{strategy}.", key="params.strategy")

    def library_params(self, setting: Setting, task: Task) -> Params:
        params = super().library_params(setting, task)
        if task.is_classification and params.get("constant") is not None:
            params["constant"] = task.classes.index(find_label(params["constant"], task, "params.constant"))
        return params

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        if not self.has_fast_path(setting):
            dummy = super().fit_one(rows, setting, context)
            return Constant(dummy.predict(rows.take(slice(1))))
        if context.task.is_classification:
            counts = np.bincount(rows.y, rows.weight)
            return Constant(counts[None] / counts.sum())
        return Constant(np.array([np.average(rows.y, weights=rows.weight)]))
