"""What scikit-learn's two gradient boosters share: choosing the number of rounds."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from mlrun.core.rows import Rows
from mlrun.core.task import Task
from mlrun.models.declaration import (
    AUTO_ROUNDS,
    FitContext,
    Fitted,
    Params,
    Problem,
    Scouted,
    Setting,
    SubmodelPath,
    TargetScaling,
)
from mlrun.models.early_stopping import EARLY_STOPPING_OPTION, Patience, holdout_rounds, read_early_stopping
from mlrun.models.trees.staged import StagedModel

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


class Boosting(StagedModel):
    options = EARLY_STOPPING_OPTION
    renamed_values = {"loss": _RENAMED_LOSSES}

    def target_scaling(self, setting: Setting) -> TargetScaling | None:
        return "log_link" if setting.params.get("loss") in ("poisson", "gamma") else "precise"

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

    def path(self, setting: Setting, problem: Problem) -> SubmodelPath | None:
        return None if read_early_stopping(setting) else super().path(setting, problem)

    def fit_one(self, rows: Rows, setting: Setting, context: FitContext) -> Fitted:
        if read_early_stopping(setting) or setting.params.get(self.size_parameter) == AUTO_ROUNDS:
            setting = setting.with_params(**{self.size_parameter: holdout_rounds(self, rows, setting, context)})
        return self.keep(self.boost(rows, setting, context, None), context.task)

    def scout(self, rows: Rows, valid: Rows, setting: Setting, context: FitContext) -> Scouted:
        rate = setting.params.get("learning_rate") or 0.1
        has_classes = context.task.is_classification
        patience = Patience(
            setting, self.size_parameter, rate, len(rows), context.settle_by, is_classification=has_classes
        )

        def should_stop(rounds: int, loss: float) -> bool:
            context.check_deadline()
            return patience.is_due(rounds) and patience.record(rounds, loss)

        capped = setting.with_params(**{self.size_parameter: patience.most_rounds})
        estimator = self.boost(rows, capped, context, (valid, should_stop))
        path = self.path_of(self.keep(estimator, context.task), context)
        return Scouted(path, patience.best_round, rounds=len(getattr(estimator, self.per_member[0])))
