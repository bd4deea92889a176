"""Fitted things that turn rows, as they were read, into the task's output."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.stored import stored
from mlrun.core.task import Task
from mlrun.models.declaration import Fitted
from mlrun.pipeline.recipe import FittedSteps


class Learner(ABC):
    @abstractmethod
    def output(self, rows: Rows, threads: int = 1) -> Array: ...

    @property
    @abstractmethod
    def feature_count(self) -> int:
        """How many inputs the model has after preprocessing."""


def weighted_mean(outputs: Sequence[Array], weights: Sequence[float] | Array | None = None) -> Array:
    if len(outputs) == 1:
        return outputs[0]
    shares = np.ones(len(outputs)) if weights is None else np.asarray(weights, dtype=float)
    total = np.zeros_like(outputs[0])
    for output, share in zip(outputs, shares / shares.sum(), strict=True):
        total += share * output
    return total


@stored("pipeline")
@dataclass(frozen=True)
class FittedPipeline(Learner):
    """Steps and the model behind them. `balance: ensemble` has a model for each chunk of the large class."""

    steps: FittedSteps
    models: tuple[Fitted, ...]

    def output(self, rows: Rows, threads: int = 1) -> Array:
        prepared = self.steps.transform(replace(rows, target=None))
        return self.steps.restore(weighted_mean([model.predict(prepared, threads) for model in self.models]))

    @property
    def feature_count(self) -> int:
        return len(self.steps.features)


@stored("average")
@dataclass(frozen=True)
class Average(Learner):
    members: tuple[Learner, ...]
    weights: tuple[float, ...] | None = None

    def output(self, rows: Rows, threads: int = 1) -> Array:
        return weighted_mean([member.output(rows, threads) for member in self.members], self.weights)

    @property
    def feature_count(self) -> int:
        return max(member.feature_count for member in self.members)


def as_vote(output: Array) -> Array:
    return np.eye(output.shape[1])[output.argmax(axis=1)]


@stored("vote")
@dataclass(frozen=True)
class Vote(Learner):
    """Puts all of a classifier's probability on the class that it predicts."""

    member: Learner

    def output(self, rows: Rows, threads: int = 1) -> Array:
        return as_vote(self.member.output(rows, threads))

    @property
    def feature_count(self) -> int:
        return self.member.feature_count


def stacked_rows(rows: Rows, outputs: Sequence[Array], labels: Sequence[str], task: Task) -> Rows:
    """The members' outputs as the features of a stack's final model."""
    if task.kind == "multiclass":
        names = [f"{label} {column}" for label in labels for column in task.probability_columns]
    else:
        names = list(labels)
    columns = [output[:, 1] if task.kind == "binary" else output for output in outputs]
    return replace(rows, values=np.column_stack(columns), features=tuple(map(Feature, names)), text={})


@stored("stack")
@dataclass(frozen=True)
class Stack(Learner):
    members: tuple[Learner, ...]
    labels: tuple[str, ...]
    final: Learner
    task: Task

    def output(self, rows: Rows, threads: int = 1) -> Array:
        outputs = [member.output(rows, threads) for member in self.members]
        return self.final.output(stacked_rows(rows, outputs, self.labels, self.task), threads)

    @property
    def feature_count(self) -> int:
        return max(member.feature_count for member in self.members)
