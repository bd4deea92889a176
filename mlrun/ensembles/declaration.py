"""What an ensemble declares, and the trial that it results in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mlrun.config.settings import ModelEntry
from mlrun.core.errors import ConfigError, suggest
from mlrun.core.predictions import OutputKind, mixed_kind
from mlrun.core.registry import Registry
from mlrun.core.rows import Array
from mlrun.core.task import TaskName
from mlrun.engine.cv.cross_validator import Engine
from mlrun.engine.cv.trials import SingleTrial, Trial
from mlrun.predictor.learners import Learner
from mlrun.results.run import Member
from mlrun.search.entry_plan import EntryPlan

if TYPE_CHECKING:
    from mlrun.ensembles.planner import Planner


@dataclass(eq=False, kw_only=True)
class EnsembleTrial(Trial):
    written: ModelEntry
    parts: Sequence[Trial] = ()
    weights: Sequence[float] | None = None
    # Cross-fitted, so that nothing that combined a row's predictions was learned from that row.
    output: Array | None = None
    # Makes the final model from those of the parts that have any weight.
    combine: Callable[[tuple[Learner, ...]], Learner] | None = None
    # Where combining makes a new kind of output, as votes and a final model do. A mean has its members' biases.
    combined_kind: OutputKind | None = None
    # Combines the parts' outputs for the rows of the warm-up fold.
    combine_warm_up: Callable[[Sequence[Array]], Array] | None = None

    @property
    def entry(self) -> ModelEntry:
        return self.written.model_copy(update={"members": [part.entry for part in self.parts]})

    @property
    def label(self) -> str:
        return self.written.label or self.written.name

    @property
    def members(self) -> list[Member]:
        return [Member(id=part.id, label=part.label, weight=weight) for part, weight in self._used]

    @property
    def output_kind(self) -> OutputKind:
        return self.combined_kind or mixed_kind([part.output_kind for part, _ in self._used])

    @property
    def _used(self) -> list[tuple[Trial, float | None]]:
        weights = [None] * len(self.parts) if self.weights is None else self.weights
        return [(part, weight) for part, weight in zip(self.parts, weights, strict=True) if weight != 0]

    def leaves(self) -> list[SingleTrial]:
        return list(dict.fromkeys(leaf for part, _ in self._used for leaf in part.leaves()))

    def assemble(self, learner_of: Callable[[SingleTrial], Learner]) -> Learner:
        assert self.combine is not None
        return self.combine(tuple(part.assemble(learner_of) for part, _ in self._used))

    def warm_up_output(self, output_of: Callable[[SingleTrial], Array]) -> Array:
        assert self.combine_warm_up is not None
        return self.combine_warm_up([part.warm_up_output(output_of) for part in self.parts])

    def scored_by(self, engine: Engine) -> "EnsembleTrial":
        if self.output is not None:
            self.feature_count = max(part.feature_count for part in self.parts)
            self.seconds = sum(part.seconds for part in self.parts)
            self.chose_rounds_on_folds |= any(part.chose_rounds_on_folds for part in self.parts)
            finished = engine.finished(engine.held_out(self.output, self.feature_count), self)
            engine.set_scores(self, engine.fold_scores(finished))
        engine.add(self)
        return self


def out_of_fold(engine: Engine, trial: Trial) -> Array:
    if isinstance(trial, SingleTrial):
        return engine.out_of_fold(trial)
    assert isinstance(trial, EnsembleTrial) and trial.output is not None
    return trial.output


class Ensemble(ABC):
    name: str
    summary: str
    tasks: tuple[TaskName, ...] = ("classification", "regression")
    options: dict[str, str] = {}

    @abstractmethod
    def plan(self, entry: ModelEntry, origin: str, planner: "Planner") -> EntryPlan: ...

    def settings_of(self, entry: ModelEntry, origin: str) -> dict[str, Any]:
        """No library stands behind an ensemble, so `params` and `options` mean the same."""
        for section, given in (("params", entry.params), ("options", entry.options)):
            for name in given.keys() - self.options.keys():
                problem = f"{self.name} has no option '{name}'."
                raise ConfigError(problem, key=f"{origin}.{section}.{name}", hint=suggest(name, self.options))
        return {**entry.params, **entry.options}

    def variant_of(self, entry: ModelEntry, origin: str, variants: Sequence[str]) -> str:
        """The first of `variants` is the default."""
        variant = str(self.settings_of(entry, origin).get("variant", variants[0])).casefold()
        if variant not in variants:
            problem = f"{self.name} has no variant '{variant}'."
            raise ConfigError(problem, key=f"{origin}.options.variant", hint=suggest(variant, variants))
        return variant


ENSEMBLES: Registry[Ensemble] = Registry("ensemble", "mlrun.automl")
