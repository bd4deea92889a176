"""The unit of work, and what comes of it. A unit is a pure function of the data and its own fields."""

import hashlib
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from mlrun.core.rows import Array
from mlrun.engine.candidates import Candidate
from mlrun.models.declaration import Fitted, FittedPath
from mlrun.pipeline.recipe import FittedSteps
from mlrun.predictor.learners import FittedPipeline

TIME_LIMIT_ERROR = "The time limit was reached."


@dataclass(frozen=True, eq=False)
class Part:
    """Positions in the experiment's rows to train on and, if any, to score. `name` stands for them in keys."""

    name: str
    train: Array | slice
    valid: Array | slice | None = None
    # `out_of_bag` and `clusters` score the training rows themselves; `valid` then picks among those.
    scoring: Literal["held_out", "out_of_bag", "clusters"] = "held_out"


@dataclass(frozen=True, eq=False)
class FitTask:
    """One fit, read out at each of `values` of `parameter`. With no parameter it is the plain fit."""

    candidate: Candidate
    part: Part
    parameter: str | None = None
    values: tuple[Any, ...] = (None,)
    # Find the useful range of boosting rounds on this part, and read out along it in place of `values`.
    scouts: bool = False
    # Also score blocks of the rows, as evidence for racing.
    scores_blocks: bool = False
    keeps_model: bool = False
    # Run it even if the journal has its scores, for the sake of its model or its predictions.
    reruns: bool = False
    seconds_allowed: float = math.inf
    # A scout settles for the rounds that it has reached by then.
    scout_seconds: float = math.inf

    @cached_property
    def key(self) -> str:
        identity = (self.candidate.key_without(self.parameter), self.part.name, self.values, self.scouts)
        return hashlib.sha256(repr((*identity, self.scores_blocks)).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class UnitModels:
    """What a unit fitted: a model, or a path of models, for each training set of the recipe."""

    steps: FittedSteps
    fits: tuple[Fitted | FittedPath, ...]

    def at(self, value: Any) -> FittedPipeline:
        return FittedPipeline(
            self.steps, tuple(fit.at(value) if isinstance(fit, FittedPath) else fit for fit in self.fits)
        )


@dataclass
class FitResult:
    """The lists run along the unit's read-outs. All but `outputs` and `models` is plain data."""

    status: Literal["complete", "failed", "timeout"] = "complete"
    error: str | None = None
    # A failure that a second try might not meet (a killed worker, the end of the time limit) is not journalled.
    repeatable: bool = True
    seconds: float = 0.0
    predict_seconds: float = 0.0
    values: list[Any] = field(default_factory=list)
    scores: list[dict[str, float]] = field(default_factory=list)
    block_losses: list[list[float]] = field(default_factory=list)
    best_round: int | None = None
    feature_count: int = 0
    converged: bool = True
    outputs: list[Array] = field(default_factory=list)
    models: UnitModels | None = None


def out_of_time(seconds: float = 0.0) -> FitResult:
    return FitResult("timeout", TIME_LIMIT_ERROR, repeatable=False, seconds=seconds)
