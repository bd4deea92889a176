"""One fit as a task, and its result. A result depends only on the data and the task's own fields."""

import hashlib
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from mlrun.core.library_warnings import RecordedWarning
from mlrun.core.rows import Array
from mlrun.engine.candidates import Candidate
from mlrun.models.declaration import Fitted, FittedPath
from mlrun.pipeline.recipe import FittedSteps
from mlrun.predictor.learners import FittedPipeline

TIME_LIMIT_ERROR = "The time limit was reached."
TRIAL_TIMEOUT_ERROR = "It ran past search.trial_timeout."


@dataclass(frozen=True, eq=False)
class DataSplit:
    """Positions in the experiment's rows to train on and, if any, to score. `name` stands for them in journal keys."""

    name: str
    train: Array | slice
    valid: Array | slice | None = None
    # Whether `valid` picks among the training rows, as out-of-bag scores do, rather than holding other rows.
    scores_training_rows: bool = False


@dataclass(frozen=True, eq=False)
class FitTask:
    """One fit, scored at each of the `values` of some `parameters`, as in a `FitGroup`. Without any, the plain fit."""

    candidate: Candidate
    split: DataSplit
    parameters: tuple[str, ...] = ()
    values: tuple[Any, ...] = (None,)
    # Stop boosting early on the validation rows, and score round counts around the best in place of `values`.
    stops_early: bool = False
    # Also score blocks of the validation rows, for racing.
    scores_blocks: bool = False
    keeps_model: bool = False
    # Run even if the journal has the scores, because the model or the predictions are needed.
    reruns: bool = False
    # Take no scores from an earlier run, because there would be no time to fit the model later.
    needs_model: bool = False
    timeout: float = math.inf
    # A soft deadline: early stopping makes do with the rounds that it has reached by then.
    early_stopping_seconds: float = math.inf

    @cached_property
    def key(self) -> str:
        """The task's name in the journal. Stored searches depend on it, so it must never change."""
        candidate_key = self.candidate.key_without(self.parameters)
        identity = (candidate_key, self.split.name, self.values, self.stops_early, self.scores_blocks)
        aliases = tuple(name for name in self.parameters if name == self.candidate.model.path_alias)
        return hashlib.sha256(repr(identity + aliases).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class FittedModels:
    """What a task fitted: the steps, and a model or a path of sub-models for each training set that they made."""

    steps: FittedSteps
    fits: tuple[Fitted | FittedPath, ...]

    def pipeline_at(self, value: Any) -> FittedPipeline:
        """Return the pipeline at one value of the sub-model path. A plain fit ignores the value."""
        models = tuple(fit.at(value) if isinstance(fit, FittedPath) else fit for fit in self.fits)
        return FittedPipeline(self.steps, models)

    def equals_plain_fit(self, value: Any) -> bool:
        """Return whether these are paths of which each is known to equal the plain fit at this value."""
        return all(isinstance(fit, FittedPath) and fit.equals_plain_fit(value) for fit in self.fits)


@dataclass
class FitResult:
    """What came of a task. `scores`, `block_losses` and `outputs` have an item for each of `values`."""

    # The journal stores these fields under these names.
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
    # The positions among `values` at which a path that is not exact is known to equal the plain fit.
    plain_positions: list[int] = field(default_factory=list)

    # The journal stores outputs apart, and the other two not at all.
    outputs: list[Array] = field(default_factory=list)
    models: FittedModels | None = None
    warnings: list[RecordedWarning] = field(default_factory=list)

    @property
    def hit_time_limit(self) -> bool:
        """Whether `search.time_limit` stopped it, as opposed to its own timeout."""
        return self.status == "timeout" and not self.repeatable


def out_of_time(seconds: float = 0.0) -> FitResult:
    """Return the result of a task that the time limit stopped after `seconds`."""
    return FitResult("timeout", TIME_LIMIT_ERROR, repeatable=False, seconds=seconds)
