"""Gradient boosting on binned features."""

from typing import Any

import numpy as np

from mlrun.config.settings import Range
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.core.rows import Matrix, Rows
from mlrun.models.constraints import check_interactions, interaction_groups
from mlrun.models.declaration import AUTO_ROUNDS, MODELS, FitContext, Params, Problem, Setting
from mlrun.models.scikit import openmp_threads
from mlrun.models.stopping import STOPPING_PARAMS, with_stopping_option
from mlrun.models.trees.boosting import Boosting, Watcher
from mlrun.models.trees.tree_model import TREE_COMPLEXITY, MonotoneModel


@MODELS.declare
class HistGradientBoosting(Boosting, MonotoneModel):
    name = "hist_gradient_boosting"
    summary = "scikit-learn's quick gradient boosting on binned features, with native categories and gaps."
    estimators = {
        "classification": "sklearn.ensemble.HistGradientBoostingClassifier",
        "regression": "sklearn.ensemble.HistGradientBoostingRegressor",
    }
    size_parameter = rounds_parameter = "max_iter"
    per_member = ("_predictors",)
    extra_params = ("monotonic_cst", "interaction_cst", "categorical_features", "scoring", *STOPPING_PARAMS)
    complexity = TREE_COMPLEXITY | {"max_iter": 1, "l2_regularization": -1}
    in_units = {"weights": ("l2_regularization",)}
    default_space = {
        "max_leaf_nodes": Range(low=4, high=128, log=True),
        "min_samples_leaf": Range(low=2, high=100, log=True),
        "l2_regularization": Range(low=0.01, high=30.0, log=True),
        "max_features": Range(low=0.2, high=1.0),
    }
    starting_points = [
        {"max_leaf_nodes": 6, "min_samples_leaf": 10, "l2_regularization": 3.0, "max_features": 0.3},
        {"max_leaf_nodes": 31, "min_samples_leaf": 20, "l2_regularization": 1.0, "max_features": 0.5},
        {"max_leaf_nodes": 96, "min_samples_leaf": 5, "l2_regularization": 1.0, "max_features": 0.7},
    ]

    def capabilities(self, setting: Setting) -> Capabilities:
        return Capabilities(missing=True, tree=True, category_levels=setting.params.get("max_bins", 255))

    def defaults(self, given: Setting, problem: Problem) -> Params:
        return {
            "max_iter": AUTO_ROUNDS,
            # Every round grows a tree for each class.
            "learning_rate": 0.2 if problem.rows * len(problem.task.classes) > 300_000 else 0.1,
            "max_leaf_nodes": 8 if problem.rows < 3000 else 31,
            "min_samples_leaf": int(np.clip(problem.rows // 30, 2, 20)),
            "l2_regularization": 1.0,
            "max_features": 0.5,
        }

    def completed(self, setting: Setting, problem: Problem) -> Setting:
        asked = setting.params.get("early_stopping", False)
        setting = with_stopping_option(setting, problem.rows > 10_000 if asked == "auto" else asked)
        groups = setting.params.get("interaction_cst")
        if groups not in (None, "pairwise", "no_interactions"):
            setting = setting.with_params(interaction_cst=check_interactions(groups, problem, "params.interaction_cst"))
        return super().completed(setting.with_params(early_stopping=False), problem)

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        params = setting.params
        if params.get("early_stopping", False) not in (True, False, "auto"):
            raise ConfigError("early_stopping must be true, false or auto.", key="params.early_stopping")
        if params.get("scoring", "loss") != "loss":
            raise ConfigError("Early stopping follows the loss.", hint="Remove this parameter.", key="params.scoring")
        if params.get("categorical_features", "from_dtype") != "from_dtype":
            hint = "Set the columns' types under data.types, and preprocessing.encode."
            raise ConfigError("Categories are passed on by themselves.", hint=hint, key="params.categorical_features")
        if params.get("loss") == "quantile" and params.get("quantile") is None:
            raise ConfigError("This loss needs params.quantile, such as 0.9.", key="params.loss")

    def build(self, setting: Setting, context: FitContext) -> Any:
        return super().build(setting, context).set_params(early_stopping=False)

    def boost(self, rows: Rows, setting: Setting, context: FitContext, watched: tuple[Rows, Watcher] | None) -> Any:
        groups = setting.params.get("interaction_cst")
        estimator = self.build_for(rows, setting, context).set_params(
            categorical_features=[feature.type == "categorical" for feature in rows.features],
            interaction_cst=interaction_groups(groups, rows.features) if isinstance(groups, list) else groups,
        )
        validation = {}
        if watched:
            valid, should_stop = watched
            validation = {"X_val": valid.values, "y_val": valid.y, "sample_weight_val": valid.weight}
            # The estimator takes no callback. Its scores are negated losses, the first from before any round.
            estimator._should_stop = lambda scores: len(scores) > 1 and should_stop(len(scores) - 1, -scores[-1])
            estimator.set_params(early_stopping=True)
        with openmp_threads(context.threads):
            estimator.fit(_without_empty_columns(rows.values), rows.y, rows.weight, **validation)
        vars(estimator).pop("_should_stop", None)
        if estimator._preprocessor is not None:
            # Beside categories, it passes numbers through a function that checks them and that is not safe to load.
            estimator._preprocessor.set_params(numerical__func=None).named_transformers_["numerical"].func = None
        return estimator


def _without_empty_columns(values: Matrix) -> Matrix:
    """scikit-learn 1.9 cannot bin a column that has no value at all. A constant is just as useless to it."""
    empty = np.isnan(values).all(axis=0)
    return np.where(empty, 0.0, values) if empty.any() else values
