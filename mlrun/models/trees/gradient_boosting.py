"""Gradient boosting with exact splits."""

from typing import Any

import numpy as np

from mlrun.core.capabilities import Capabilities
from mlrun.core.rows import Array, Rows
from mlrun.models.declaration import MODELS, FitContext, Params, Problem, Setting
from mlrun.models.stopping import with_stopping_option
from mlrun.models.trees.boosting import Boosting, Watcher
from mlrun.models.trees.tree_model import TREE_COMPLEXITY, TREE_UNITS


@MODELS.declare
class GradientBoosting(Boosting):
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
    in_units = TREE_UNITS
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
            if scores is None:
                scores = estimator._raw_predict_init(values)
            scores = scores + estimator.learning_rate * step
            return should_stop(index + 1, estimator._loss(valid.y.astype(np.float64), scores, valid.weight))

        return self.build(setting, context).fit(rows.values, rows.y, rows.weight, monitor=monitor)
