"""scikit-learn's two gradient boosters: with exact splits, and on binned features."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from mlrun.config.settings import Range
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.core.rows import Matrix, Rows
from mlrun.core.task import Task
from mlrun.core.threads import limit_threads
from mlrun.models import private_api
from mlrun.models.constraints import check_interactions, interaction_groups
from mlrun.models.declaration import AUTO_ROUNDS, MODELS, FitContext, Fitted, Params, Problem, Runtime, Setting
from mlrun.models.early_stopping import (
    EARLY_STOPPING_OPTION,
    STOPPING_PARAMS,
    EarlyStopper,
    Validation,
    move_stopping_to_options,
    prepare_holdout,
    read_early_stopping,
)
from mlrun.models.memory import FitShape, full_tree_leaves
from mlrun.models.protocols import EarlyStoppedFit, EarlyStoppingModel, SubmodelPath, TargetScaling
from mlrun.models.scikit import FittedEstimator
from mlrun.models.trees.boosted import read_boosted_trees
from mlrun.models.trees.decision_tree import TREE_COMPLEXITY, TREE_UNITS, MonotoneModel
from mlrun.models.trees.growing import single_precision
from mlrun.models.trees.staged import StagedModel

# A gradient, a hessian and a count.
_BIN_BYTES = 20
_RENAMED_LOSSES = {
    "deviance": "log_loss",
    "binary_crossentropy": "log_loss",
    "categorical_crossentropy": "log_loss",
    "ls": "squared_error",
    "least_squares": "squared_error",
    "lad": "absolute_error",
    "least_absolute_deviation": "absolute_error",
}


class ScikitBooster(StagedModel, EarlyStoppingModel):
    """What the two share: their number of rounds can be chosen by early stopping."""

    library_rate = 0.1
    options = EARLY_STOPPING_OPTION
    renamed_values = {"loss": _RENAMED_LOSSES}

    def target_scaling(self, setting: Setting) -> TargetScaling | None:
        return "log_link" if setting.params.get("loss") in ("poisson", "gamma") else "precise"

    @abstractmethod
    def boost(self, rows: Rows, setting: Setting, context: FitContext, validation: Validation | None) -> Any:
        """Fit the estimator and return it. With `validation`, it stops once that says so."""

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        read_early_stopping(self.completed(setting, problem))

    def library_params(self, setting: Setting, task: Task) -> Params:
        params = super().library_params(setting, task)
        if params.get(self.size_parameter) == AUTO_ROUNDS:
            del params[self.size_parameter]
        return params

    def path(self, setting: Setting, problem: Problem) -> SubmodelPath | None:
        return None if read_early_stopping(setting) else super().path(setting, problem)

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        if holdout := prepare_holdout(self, rows, setting, context):
            fit, valid = holdout
            rounds = fit.model.fit_with_early_stopping(fit.rows, valid, fit.setting, fit.context).best_round
            setting = setting.with_params(**{self.rounds_parameter: rounds})
        return self.to_fitted(self.boost(rows, setting, context, None), context.task)

    def fit_with_early_stopping(
        self, rows: Rows, valid: Rows, setting: Setting, context: FitContext
    ) -> EarlyStoppedFit:
        stopper = EarlyStopper.for_fit(self, rows, setting, context)
        capped = setting.with_params(**{self.rounds_parameter: stopper.max_rounds})
        estimator = self.boost(rows, capped, context, Validation(valid, stopper))
        path = self.to_path(self.to_fitted(estimator, context.task), context)
        members = getattr(estimator, self.member_attributes[0])
        return EarlyStoppedFit(path, stopper.best_round, rounds=len(members))


@MODELS.declare
class GradientBoosting(ScikitBooster):
    """scikit-learn's GradientBoosting estimators."""

    name = "gradient_boosting"
    summary = "Gradient boosting with exact splits. Beyond some 10,000 rows, hist_gradient_boosting is far quicker."
    estimators = {
        "classification": "sklearn.ensemble.GradientBoostingClassifier",
        "regression": "sklearn.ensemble.GradientBoostingRegressor",
    }
    default_capabilities = Capabilities(tree=True, sparse=True)
    rounds_parameter = "n_estimators"
    member_attributes = ("estimators_",)
    runtime = Runtime(watches_deadline=True)
    extra_params = ("criterion", "n_iter_no_change")
    complexity = TREE_COMPLEXITY
    in_units = TREE_UNITS
    default_space = {
        "n_estimators": [25, 50, 100, 200, 400],
        "learning_rate": [0.03, 0.1],
        "max_depth": [2, 3, 5, 7],
        "min_samples_leaf": [1, 5, 20],
    }
    default_starting_points = [
        {"learning_rate": 0.1, "max_depth": 3, "min_samples_leaf": 5},
        {"learning_rate": 0.1, "max_depth": 7, "min_samples_leaf": 20},
    ]

    def defaults(self, given: Setting, problem: Problem) -> Params:
        wide = bool(problem.text_columns) or len(problem.features) > 200
        depth = 3 if problem.rows < 10_000 else 5
        return {"max_depth": depth, "subsample": 0.8, "max_features": "sqrt" if wide else 0.5}

    def completed(self, setting: Setting, problem: Problem) -> Setting:
        asked = setting.params.get("n_iter_no_change") is not None
        return super().completed(move_stopping_to_options(setting, asked), problem)

    @staticmethod
    def stored_form(whole: FittedEstimator) -> Fitted:
        # An estimator under `init` gives each row a start of its own.
        return read_boosted_trees(whole.estimator) if whole.estimator.init in (None, "zero") else whole

    def boost(self, rows: Rows, setting: Setting, context: FitContext, validation: Validation | None) -> Any:
        from sklearn import config_context

        estimator = self.build(setting, context)
        if validation:
            valid = validation.rows
            target = valid.y.astype(np.float64)
            staged = estimator.staged_decision_function if context.task.is_classification else estimator.staged_predict
            # This generator reads each round's trees only when it is advanced, so it can follow the fit.
            staged_scores = staged(valid.values)

        def monitor(index: int, _estimator: Any, _locals: Any) -> bool:
            context.check_deadline()
            if validation is None:
                return False
            scores = next(staged_scores)
            return validation.should_stop(
                index + 1, lambda: private_api.gradient_boosting_loss(estimator, target, scores, valid.weight)
            )

        # `check` has seen the parameters, which the library would check again for every tree.
        with config_context(skip_parameter_validation=True):
            return estimator.fit(single_precision(rows, context), rows.y, rows.weight, monitor=monitor)


@MODELS.declare
class HistGradientBoosting(ScikitBooster, MonotoneModel):
    """scikit-learn's HistGradientBoosting estimators, which are never left to split off their own holdout."""

    name = "hist_gradient_boosting"
    summary = "scikit-learn's quick gradient boosting on binned features, with native categories and missing values."
    estimators = {
        "classification": "sklearn.ensemble.HistGradientBoostingClassifier",
        "regression": "sklearn.ensemble.HistGradientBoostingRegressor",
    }
    runtime = Runtime(threads_in_lockstep=True)
    size_parameter = rounds_parameter = "max_iter"
    member_attributes = (private_api.HIST_BOOSTING_ROUNDS,)
    extra_params = ("monotonic_cst", "interaction_cst", "categorical_features", "scoring", *STOPPING_PARAMS)
    complexity = TREE_COMPLEXITY | {"max_iter": 1, "l2_regularization": -1}
    in_units = {"weights": ("l2_regularization",)}
    default_space = {
        "max_leaf_nodes": Range(low=4, high=128, log=True),
        "min_samples_leaf": Range(low=2, high=100, log=True),
        "l2_regularization": Range(low=0.01, high=30.0, log=True),
        "max_features": Range(low=0.2, high=1.0),
    }
    default_starting_points = [
        {"max_leaf_nodes": 6, "min_samples_leaf": 10, "l2_regularization": 3.0, "max_features": 0.3},
        {"max_leaf_nodes": 31, "min_samples_leaf": 20, "l2_regularization": 1.0, "max_features": 0.5},
        {"max_leaf_nodes": 96, "min_samples_leaf": 5, "l2_regularization": 1.0, "max_features": 0.7},
    ]

    def working_bytes(self, setting: Setting, shape: FitShape) -> float:
        params = setting.params
        leaves = min(params.get("max_leaf_nodes", 31) or shape.rows, full_tree_leaves(params.get("max_depth")))
        # Only a leaf that can still be split keeps its histogram, which has every bin for every column.
        histograms = 1 + min(leaves, shape.rows / (2 * params.get("min_samples_leaf", 20)))
        return _BIN_BYTES * histograms * shape.columns * (params.get("max_bins", 255) + 1)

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
        if asked == "auto":
            # This is the library's own rule.
            asked = problem.rows > 10_000
        setting = move_stopping_to_options(setting, asked)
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

    def boost(self, rows: Rows, setting: Setting, context: FitContext, validation: Validation | None) -> Any:
        groups = setting.params.get("interaction_cst")
        estimator = self.build_for(rows, setting, context).set_params(
            categorical_features=[feature.type == "categorical" for feature in rows.features],
            interaction_cst=interaction_groups(groups, rows.features) if isinstance(groups, list) else groups,
        )
        values = _fill_empty_columns(rows.values)
        with limit_threads(context.threads):
            if validation is None:
                estimator.fit(values, rows.y, rows.weight)
            else:
                _fit_hist_with_validation(estimator, replace(rows, values=values), validation, context)
        private_api.make_hist_boosting_storable(estimator)
        return estimator


def _fit_hist_with_validation(estimator: Any, rows: Rows, validation: Validation, context: FitContext) -> None:
    def should_stop(rounds: int, loss: float) -> bool:
        context.check_deadline()
        return validation.should_stop(rounds, lambda: loss)

    valid = validation.rows
    estimator.set_params(early_stopping=True)
    with private_api.hist_boosting_stopping_rule(estimator, should_stop):
        estimator.fit(
            rows.values, rows.y, rows.weight, X_val=valid.values, y_val=valid.y, sample_weight_val=valid.weight
        )


def _fill_empty_columns(values: Matrix) -> Matrix:
    """scikit-learn 1.9 cannot bin a column that has no value at all. A constant is just as useless to it."""
    empty = np.isnan(values).all(axis=0)
    return np.where(empty, 0.0, values) if empty.any() else values
