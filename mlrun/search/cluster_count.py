"""`n_clusters: auto`, the default: chooses the number of clusters on a sample, before the one fit on all rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mlrun.config.settings import Compute, ModelEntry
from mlrun.core.findings import Finding
from mlrun.engine.candidates import Candidate, CandidateMaker, parameters_of
from mlrun.engine.cv.cross_validator import Engine
from mlrun.engine.cv.trials import SingleTrial, Trial
from mlrun.engine.exec.tasks import Part
from mlrun.engine.session import open_session
from mlrun.models.clustering.method import Clustering
from mlrun.models.protocols import count_parameter
from mlrun.search.budget import Clock
from mlrun.search.entry_plan import EntryPlan
from mlrun.search.separation import best_separated, separation_measures

AUTO_COUNT = "auto"

_SAMPLE_ROWS = 2_000
# The larger counts are tried only if the best of the smaller ones is among their last two.
_USUAL_MOST, _MOST = 10, 20
_SHARE_OF_TIME_LIMIT = 0.5
# Inertia always favours the largest count, and known classes must not shape the clusters.
_CANNOT_CHOOSE = ("inertia", "adjusted_rand")


def leaves_count_open(maker: CandidateMaker, entry: ModelEntry, origin: str) -> bool:
    """Whether the entry is a method that needs a number of clusters, and asks for `auto` or says nothing."""
    model, given = maker.model(entry, origin), maker.given(entry, origin)
    if not isinstance(model, Clustering) or not model.has_count(given):
        return False
    default = AUTO_COUNT if entry.defaults == "mlrun" else None
    return given.params.get(str(model.count_parameter), default) == AUTO_COUNT


def searches_count(maker: CandidateMaker, entry: ModelEntry, origin: str) -> bool:
    """Whether the entry's space holds the count, as every built-in space does."""
    model = maker.model(entry, origin)
    if entry.space is None:
        return True
    return any(model.canonical_name(name) == count_parameter(model) for name in parameters_of(entry.space))


def without_count(maker: CandidateMaker, entry: ModelEntry, origin: str) -> ModelEntry:
    """The entry without the count, under any of its names."""
    model = maker.model(entry, origin)
    params = {key: value for key, value in entry.params.items() if model.canonical_name(key) != count_parameter(model)}
    return entry.model_copy(update={"params": params})


class AutoCountPlan(EntryPlan):
    """Chooses the count, and then runs the plan that `plan_of` makes for the entry with that count."""

    def __init__(
        self, maker: CandidateMaker, entry: ModelEntry, origin: str, plan_of: Callable[[ModelEntry, str], EntryPlan]
    ) -> None:
        self._entry = entry
        self._origin = origin
        self._plan_of = plan_of
        self._parameter = str(count_parameter(maker.model(entry, origin)))
        self._line: str | None = None
        # Until the count is known, this checks the entry and stands for it.
        self._plan = plan_of(entry, origin)
        self.size, self.required, self.turn = self._plan.size, self._plan.required, self._plan.turn

    @property
    def first_candidates(self) -> Sequence[Candidate]:
        return self._plan.first_candidates

    def run(self, engine: Engine, trials: float, clock: Clock) -> list[Trial]:
        count, reason = self._choose(engine, clock.share(_SHARE_OF_TIME_LIMIT))
        if count is None:
            count = self.first_candidates[0].setting.params.get(self._parameter)
        else:
            self._plan = self._plan_of(self._with_count(count), self._origin)
        label = self._entry.label or self._entry.name
        key = f"model: {{name: {self._entry.name}, params: {{n_clusters: N}}}}"
        self._line = f"{count or 'the default'} for {label}, {reason} (for another, set {key})"
        found = self._plan.run(engine, trials, clock)
        self.is_exhaustive = self._plan.is_exhaustive
        return found

    def findings(self, winner: Trial) -> list[Finding]:
        return self._plan.findings(winner)

    def chosen_cluster_count(self) -> str | None:
        return self._line

    def _with_count(self, count: int) -> ModelEntry:
        return self._entry.model_copy(update={"params": {**self._entry.params, self._parameter: count}})

    def _choose(self, engine: Engine, clock: Clock) -> tuple[int | None, str]:
        """The count, or None if none has a score, and how it was chosen."""
        config, scorer, rows = engine.maker.config, engine.scorer, engine.folding.rows
        is_sampled = len(rows) > _SAMPLE_ROWS
        if is_sampled:
            rng = np.random.default_rng(config.seed % 2**64)
            rows = rows.take(np.sort(rng.choice(len(rows), _SAMPLE_ROWS, replace=False)))
        obeys_metric = bool(config.metrics) and scorer.primary.name not in _CANNOT_CHOOSE
        measures = (scorer.primary,) if obeys_metric else separation_measures(scorer.task)
        scorer = replace(scorer, measures=measures, guide=measures[0])
        local = config.model_copy(update={"compute": Compute(jobs=config.compute.jobs)})
        with open_session(rows, scorer, engine.workspace.splitter, local) as session:
            sample = session.engine(Part("sample", slice(None)), [])
            for most in (_USUAL_MOST, _MOST):
                scored = self._scored(sample, range(2, min(most, len(rows) - 1) + 1), clock)
                if not scored:
                    return None, "as no count could be scored"
                if obeys_metric:
                    best, criterion = min(scored, key=lambda count: scored[count].loss), measures[0].name
                else:
                    best, criterion = best_separated(sample, scored)
                if best < most - 1:
                    break
        where = f" in {len(rows):,} sampled rows" if is_sampled else ""
        return best, f"the best of {min(scored)} to {max(scored)} by {criterion}{where}"

    def _scored(self, sample: Engine, counts: range, clock: Clock) -> dict[int, SingleTrial]:
        trials = sample.evaluate([self._candidate(sample, count) for count in counts], deadline=clock.deadline)
        return {count: trial for count, trial in zip(counts, trials, strict=True) if trial and np.isfinite(trial.loss)}

    def _candidate(self, sample: Engine, count: int) -> Candidate:
        # An origin for each count, because the engine keeps only a few trials' clusters for each origin.
        return replace(sample.maker.make(self._with_count(count), self._origin), origin=f"{self._origin}.{count}")
