"""A trial is a candidate with its cross-validated result."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mlrun.config.settings import ModelEntry
from mlrun.core.predictions import OutputKind
from mlrun.core.rows import Array
from mlrun.engine.candidates import Candidate, Point
from mlrun.engine.exec.journal import OutputKey
from mlrun.engine.exec.tasks import UnitModels
from mlrun.predictor.learners import Learner
from mlrun.results.run import FoldScores, Member, Status


@dataclass(frozen=True)
class FoldLosses:
    """The guide metric's losses so far: for each fold in running order, and for blocks of the first."""

    folds: list[float] = field(default_factory=list)
    blocks: list[float] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Trial(ABC):
    id: int = -1
    status: Status = "complete"
    error: str | None = None
    cv: dict[str, FoldScores] = field(default_factory=dict)
    # The first metric, signed so that lower is better, and the number of folds on which it was undefined.
    loss: float = math.inf
    undefined_folds: int = 0
    seconds: float = 0.0
    feature_count: int = 0
    # Whether the final model is the average of the folds' models, where they can stand in for a final fit.
    averages_folds: bool = False
    # Whether a count of boosting rounds, its own or a member's, was chosen on the folds that give its score.
    chose_rounds_on_folds: bool = False

    @property
    def rank(self) -> tuple[bool, int, float]:
        """Lower is better. A candidate cannot get ahead by having no score on its hard folds."""
        return self.status != "complete", self.undefined_folds, self.loss

    @property
    def label(self) -> str:
        return self.entry.label or self.entry.name

    @property
    def searched(self) -> Point:
        return {}

    @property
    def members(self) -> list[Member]:
        return []

    @property
    @abstractmethod
    def entry(self) -> ModelEntry:
        """The config entry that gives this result without a search."""

    @property
    @abstractmethod
    def output_kind(self) -> OutputKind: ...

    @abstractmethod
    def leaves(self) -> list["SingleTrial"]:
        """The single models that the final model is made of."""

    @abstractmethod
    def assemble(self, learner_of: Callable[["SingleTrial"], Learner]) -> Learner: ...

    @abstractmethod
    def warm_up_output(self, output_of: Callable[["SingleTrial"], Array]) -> Array:
        """Its output for the rows of `Folding.warm_up`, given that of any single model."""


@dataclass(eq=False, kw_only=True)
class SingleTrial(Trial):
    candidate: Candidate
    evidence: FoldLosses = field(default_factory=FoldLosses)
    # Scored along a path that is only close to the plain fit.
    approximate: bool = False
    converged: bool = True
    # A booster whose loss was still falling when its time or its rounds ran out.
    cut_short: bool = False
    # The slowest fold, and the part of that spent on predicting: what the final fit's time is reckoned from.
    fold_seconds: float = 0.0
    predict_seconds: float = 0.0
    output_keys: list[OutputKey] = field(default_factory=list)
    # For each fold, where they were kept: what was fitted, and the value to read it out at.
    fold_models: list[tuple[UnitModels, Any]] = field(default_factory=list)

    @property
    def entry(self) -> ModelEntry:
        return self.candidate.pinned_entry()

    @property
    def label(self) -> str:
        return self.candidate.entry.label or self.candidate.model.name

    @property
    def searched(self) -> Point:
        return self.candidate.searched

    @property
    def output_kind(self) -> OutputKind:
        return self.candidate.output_kind

    def leaves(self) -> list["SingleTrial"]:
        return [self]

    def assemble(self, learner_of: Callable[["SingleTrial"], Learner]) -> Learner:
        return learner_of(self)

    def warm_up_output(self, output_of: Callable[["SingleTrial"], Array]) -> Array:
        return output_of(self)
