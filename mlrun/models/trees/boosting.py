"""scikit-learn's two gradient boosters."""

import time
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from mlrun.config.settings import Range
from mlrun.core.capabilities import Capabilities
from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array, Matrix, Rows
from mlrun.core.task import Task
from mlrun.models.constraints import check_interactions, interaction_groups
from mlrun.models.declaration import AUTO_ROUNDS, MODELS, FitContext, Fitted, Params, Path, Problem, Scouted, Setting
from mlrun.models.early_stopping import EARLY_STOPPING_OPTION, Patience, holdout_rounds, read_early_stopping
from mlrun.models.scikit import openmp_threads
from mlrun.models.stopping import STOPPING_PARAMS, with_stopping_option
from mlrun.models.trees.staged import StagedModel
from mlrun.models.trees.tree_model import TREE_COMPLEXITY, MonotoneModel

_RENAMED_LOSSES = {
    "deviance": "log_loss",
    "binary_crossentropy": "log_loss",
    "categorical_crossentropy": "log_loss",
    "ls": "squared_error",
    "least_squares": "squared_error",
    "lad": "absolute_error",
    "least_absolute_deviation": "absolute_error",
}
# Takes the number of rounds so far and their validation loss, and says whether to stop.
Watcher = Callable[[int, float], bool]


class _Boosting(StagedModel):
    options = EARLY_STOPPING_OPTION
    renamed_values = {"loss": _RENAMED_LOSSES}

    @abstractmethod
    def boost(self, rows: Rows, setting: Setting, context: FitContext, watched: tuple[Rows, Watcher] | None) -> Any:
        """The fitted estimator. With `watched`, the watcher hears the loss on those rows after every round."""

    def check(self, setting: Setting, problem: Problem) -> None:
        super().check(setting, problem)
        read_early_stopping(self.completed(setting, problem))

    def library_params(self, setting: Setting, task: Task) -> Params:
        params = super().library_params(setting, task)
        if params.get(self.size_parameter) == AUTO_ROUNDS:
            del params[self.size_parameter]
        return params

    def path(self, setting: Setting, problem: Problem) -> Path | None:
        return None if read_early_stopping(setting) else super().path(setting, problem)

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        if read_early_stopping(setting) or setting.params.get(self.size_parameter) == AUTO_ROUNDS:
            setting = setting.with_params(**{self.size_parameter: holdout_rounds(self, rows, setting, context)})
        return self.keep(self.boost(rows, setting, context, None), context.task)

    def scout(self, rows: Rows, valid: Rows, setting: Setting, context: FitContext) -> Scouted:
        patience = Patience(setting, self.size_parameter, setting.params.get("learning_rate") or 0.1, len(rows))

        def should_stop(rounds: int, loss: float) -> bool:
            context.check_deadline()
            out_of_time = time.time() > context.settle_by
            return ((out_of_time or patience.is_due(rounds)) and patience.record(rounds, loss)) or out_of_time

        capped = setting.with_params(**{self.size_parameter: patience.most_rounds})
        estimator = self.boost(rows, capped, context, (valid, should_stop))
        path = self.path_of(self.keep(estimator, context.task), context)
        return Scouted(path, patience.best_round, rounds=len(getattr(estimator, self.per_member[0])))


@MODELS.declare
class GradientBoosting(_Boosting):
    name = "gradient_boosting"
    summary = "Gradient boosting with exact splits. Beyond some 10,000 rows, hist_gradient_boosting is far quicker."
    estimators = {
        "classification": "sklearn.ensemble.GradientBoostingClassifier",
        "regression": "sklearn.ensemble.GradientBoostingRegressor",
    }
    takes = Capabilities(tree=True, sparse=True)
    rounds_parameter = "n_estimators"
    per_member = ("estimators_",)
    watches_deadline = True
    extra_params = ("criterion", "n_iter_no_change")
    complexity = TREE_COMPLEXITY
    default_space = {
        "n_estimators": [25, 50, 100, 200, 400],
        "learning_rate": [0.03, 0.1],
        "max_depth": [2, 3, 5, 7],
        "min_samples_leaf": [1, 5, 20],
    }
    starting_points = [
        {"learning_rate": 0.1, "max_depth": 3, "min_samples_leaf": 5},
        {"learning_rate": 0.1, "max_depth": 7, "min_samples_leaf": 20},
    ]

    def defaults(self, given: Setting, problem: Problem) -> Params:
        wide = bool(problem.text_columns) or len(problem.features) > 200
        depth = 3 if problem.rows < 10_000 else 5
        return {"max_depth": depth, "subsample": 0.8, "max_features": "sqrt" if wide else 0.5}

    def completed(self, setting: Setting, problem: Problem) -> Setting:
        asked = setting.params.get("n_iter_no_change") is not None
        return super().completed(with_stopping_option(setting, asked), problem)

    def boost(self, rows: Rows, setting: Setting, context: FitContext, watched: tuple[Rows, Watcher] | None) -> Any:
        scores: Array | None = None
        values = watched[0].values.astype(np.float32) if watched else None

        def monitor(index: int, estimator: Any, _locals: Any) -> bool:
            nonlocal scores
            context.check_deadline()
            if watched is None:
                return False
            valid, should_stop = watched
            step = np.column_stack([tree.predict(values) for tree in estimator.estimators_[index]])
            scores = (
                estimator._raw_predict_init(values) if scores is None else scores
            ) + estimator.learning_rate * step
            return should_stop(index + 1, estimator._loss(valid.y.astype(np.float64), scores, valid.weight))

        return self.build(setting, context).fit(rows.values, rows.y, rows.weight, monitor=monitor)


@MODELS.declare
class HistGradientBoosting(_Boosting, MonotoneModel):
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
