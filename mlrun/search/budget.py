"""Shares a time limit out between the stages of a run."""

import math
import time
from dataclasses import dataclass

from mlrun.engine.cv.cross_validator import Engine
from mlrun.engine.cv.trials import Trial

# A final fit has a quarter more rows than a fold, and few fits grow only linearly.
_REFIT_PER_FOLD = 1.3
# The time to save a model, as a share of its time to predict a fold.
_SAVING_PER_PREDICTION = 0.15


@dataclass(frozen=True)
class Clock:
    end: float = math.inf

    @property
    def is_limited(self) -> bool:
        return math.isfinite(self.end)

    @property
    def seconds_left(self) -> float:
        return self.end - time.time()

    def deadline(self) -> float:
        """For the executor, which takes its deadline as a function."""
        return self.end

    def share(self, fraction: float) -> "Clock":
        """The next `fraction` of the time that is left. What it does not use goes to whatever comes after it."""
        return Clock(time.time() + max(self.seconds_left, 0) * fraction) if self.is_limited else self

    def less(self, seconds: float) -> "Clock":
        return Clock(self.end - seconds)


def wall_seconds(engine: Engine, seconds: float) -> float:
    """How long one candidate takes whose folds add up to `seconds`. The last few folds leave cores idle."""
    folds = max(len(engine.folding), 1)
    return seconds / folds * math.ceil(folds / engine.executor.placement.most_units)


def closing_seconds(engine: Engine, trial: Trial | None, refits: bool) -> float:
    """The time to keep in hand if this trial should win: its final fit, predicting the test rows, and saving."""
    leaves, folding = trial.leaves() if trial else [], engine.folding
    test_rows, fold_rows = len(engine.workspace.rows) - len(folding.rows), len(folding.truth) / max(len(folding), 1)
    predictions = 0.0 if folding.pooled else test_rows / max(fold_rows, 1) + _SAVING_PER_PREDICTION
    one_model = sum(leaf.predict_seconds for leaf in leaves) * predictions
    if refits:
        return sum(leaf.fold_seconds for leaf in leaves) * _REFIT_PER_FOLD + one_model
    return one_model * len(folding)
