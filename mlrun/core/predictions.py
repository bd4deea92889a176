"""A model's output beside the truth: all that a metric, an interval or a comparison needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from mlrun.core.rows import Array, Matrix
from mlrun.core.task import Task

# One threshold for all rows, or one per row where it was cross-fitted.
Threshold = float | Array


def decide(task: Task, output: Array, threshold: Threshold = 0.5) -> Array:
    """The predicted class index, value or cluster. A probability above the threshold is a positive."""
    if task.kind == "binary":
        return (output[:, 1] > threshold).astype(np.intp)
    return output.argmax(axis=1) if task.is_classification else output


@dataclass(frozen=True, eq=False)
class Predictions:
    task: Task
    # Class indices or values. For clustering the known classes, with -1 where there is none.
    actual: Array
    output: Array
    weight: Array | None = None
    # Intervals and tests resample whole groups, or blocks of time, when these are given.
    group: Array | None = None
    time: Array | None = None
    threshold: Threshold = 0.5
    # How many inputs the model had.
    feature_count: int = 0
    # Regression: the scale of each row's error below and above its prediction, which sets its prediction interval.
    error_scales: Array | None = None
    # On the test rows of a linear model: the adjusted R² of its fit. `take` drops it, as it describes no subset.
    adjusted_r2: float | None = None
    # Clustering only: the preprocessed features, and the model's own figures such as `aic` and `bic`.
    points: Matrix | None = None
    model_figures: Mapping[str, float] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.output)

    @cached_property
    def predicted(self) -> Array:
        return decide(self.task, self.output, self.threshold)

    def take(self, positions: Array | slice) -> Self:
        per_row = ("actual", "output", "weight", "group", "time", "threshold", "error_scales", "points")
        arrays = {name: getattr(self, name) for name in per_row}
        taken = {name: array[positions] for name, array in arrays.items() if hasattr(array, "__len__")}
        return replace(self, adjusted_r2=None, **taken)
