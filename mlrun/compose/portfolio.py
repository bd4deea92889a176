"""The models that `auto` tries, best value for time first, and the sizes of data at which each is left out."""

import math
from dataclasses import dataclass, field
from typing import Any

from mlrun.config.settings import ModelEntry
from mlrun.models.declaration import Problem


@dataclass(frozen=True)
class Seat:
    label: str
    classifier: str
    regressor: str
    params: dict[str, Any] = field(default_factory=dict)
    # The largest table, in cells times classes, on which `fit` includes it, and on which `tune` does.
    quick_up_to: float = math.inf
    tuned_up_to: float = math.inf

    def entry(self, problem: Problem) -> ModelEntry:
        name = self.classifier if problem.task.is_classification else self.regressor
        return ModelEntry(name=name, label=self.label or None, params=self.params)


SEATS = (
    Seat("", "lightgbm", "lightgbm"),
    Seat("", "logistic", "ridge"),
    Seat("", "extra_trees", "extra_trees", quick_up_to=2e6, tuned_up_to=2e7),
    Seat("", "mlp", "mlp", quick_up_to=2e6, tuned_up_to=2e7),
    Seat("", "catboost", "catboost", quick_up_to=1e5, tuned_up_to=2e7),
)


def work(problem: Problem) -> float:
    return (
        problem.rows * len(problem.features) * (len(problem.task.classes) if problem.task.kind == "multiclass" else 1)
    )
