"""Makes the plan for any entry of `model`: a single model, fixed or searched, or an ensemble of such."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlrun.config.settings import ModelEntry, Search
from mlrun.core.errors import ConfigError, suggest, under_key
from mlrun.core.user_code import is_user_name
from mlrun.engine.cv.cross_validator import Engine
from mlrun.ensembles.declaration import ENSEMBLES, Ensemble
from mlrun.models.declaration import MODELS
from mlrun.search.cluster_count import AutoCountPlan, leaves_count_open, searches_count, without_count
from mlrun.search.entry_plan import EntryPlan, FixedEntry
from mlrun.search.entry_search import EntrySearch
from mlrun.search.entry_space import entry_space


def find_ensemble(name: str) -> Ensemble | None:
    return next((ensemble for ensemble in ENSEMBLES if ensemble.name == name.strip().casefold()), None)


def check_names(entries: Sequence[ModelEntry], origin: str = "model") -> None:
    """Needs no data, so that a misspelt model is reported before a large file is read."""
    for index, entry in enumerate(entries):
        if find_ensemble(entry.name):
            check_names(entry.members, f"{origin}.{index}.members")
        elif not is_user_name(entry.name):
            with under_key(f"{origin}.{index}.name"):
                try:
                    MODELS.get(entry.name)
                except ConfigError as error:
                    error.hint = suggest(entry.name, [each.name for each in (*MODELS, *ENSEMBLES)], most_listed=50)
                    raise


@dataclass(frozen=True)
class Planner:
    engine: Engine
    # None for `fit`, which takes each model as it is configured.
    search: Search | None

    def plans(self, entries: Sequence[ModelEntry], origin: str = "model") -> list[EntryPlan]:
        return [self.plan(entry, f"{origin}.{index}") for index, entry in enumerate(entries)]

    def plan(self, entry: ModelEntry, origin: str) -> EntryPlan:
        if ensemble := find_ensemble(entry.name):
            self._check_can_combine(ensemble, entry, origin)
            return ensemble.plan(entry.model_copy(update={"name": ensemble.name}), origin, self)
        if entry.members or entry.final:
            key = f"{origin}.{'members' if entry.members else 'final'}"
            raise ConfigError(f"{entry.name} is not made of other models.", key=key, hint="Use stacking or voting.")
        maker = self.engine.maker
        if leaves_count_open(maker, entry, origin):
            entry = without_count(maker, entry, origin)
            if not (self.search and searches_count(maker, entry, origin)):
                return AutoCountPlan(maker, entry, origin, self._single)
        return self._single(entry, origin)

    def _single(self, entry: ModelEntry, origin: str) -> EntryPlan:
        return self.searched(entry, origin) if self.search else FixedEntry(self.engine.maker.make(entry, origin))

    def searched(self, entry: ModelEntry, origin: str) -> EntrySearch:
        assert self.search is not None
        maker = self.engine.maker
        return EntrySearch(entry_space(maker, self.engine.workspace, entry, origin), self.search, maker.problem.seed)

    def member(self, member: ModelEntry, of: ModelEntry) -> ModelEntry:
        """A member takes the steps of its ensemble's entry, unless it has its own."""
        return member.model_copy(update={"preprocessing": of.preprocessing.overridden_by(member.preprocessing)})

    def _check_can_combine(self, ensemble: Ensemble, entry: ModelEntry, origin: str) -> None:
        if not self.engine.scorer.task.is_supervised:
            problem = f"{ensemble.name} needs a target, and this is clustering."
            raise ConfigError(problem, key=f"{origin}.name", hint="Name a clustering method, such as kmeans.")
        if entry.space:
            hint = "Give the space to a member, or name a single model."
            raise ConfigError(f"{ensemble.name} has no parameters to search.", key=f"{origin}.space", hint=hint)
        ensemble.settings_of(entry, origin)
