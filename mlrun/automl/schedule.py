"""`auto`: a portfolio across model families, combined with weights learned on their out-of-fold predictions."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from mlrun.automl.portfolio import FIRST_BOOSTER, PortfolioMember
from mlrun.automl.selection import Lineup
from mlrun.config.settings import ModelEntry
from mlrun.core.findings import Finding, FindingKind
from mlrun.engine.candidates import Candidate
from mlrun.engine.cv.cross_validator import KEPT_PER_ENTRY, Engine
from mlrun.engine.cv.trials import SingleTrial, Trial
from mlrun.ensembles import stacking, voting  # noqa: F401
from mlrun.ensembles.declaration import ENSEMBLES, Ensemble
from mlrun.ensembles.planner import Planner
from mlrun.ensembles.weights import pool_weighting, weighted_ensemble
from mlrun.search.budget import Clock, closing_seconds, wall_seconds
from mlrun.search.entry_plan import EntryPlan, terms_within
from mlrun.search.entry_search import EntrySearch

LEFT_OUT = FindingKind(
    "model-left-out",
    "info",
    "auto did not try some of its models: they would take too long on this data, or the config does not suit them.",
    "`mlrun tune` with a longer search.time_limit tries more. Or name such a model under `model`.",
)
OUT_OF_TIME = FindingKind(
    "no-model-in-time",
    "warning",
    "No model finished within the time limit, so the run holds the baseline, which ignores the features.",
    "Raise search.time_limit, or use cv.strategy: holdout.",
)

# Under a time limit, the shares of the cores' time that a wave may be reckoned to need: the first, whose booster is
# not counted; what that booster leaves for the second; and any later one.
_FIRST_WAVE, _LEFT_FOR_SECOND, _LATER_WAVE = 0.4, 0.5, 0.85
# A family's turn in a round of searching: its least number of trials, and its share of the time that is left.
_TRIALS_A_TURN, _SEARCH_TURN = 4, 0.6
_PROMISING_WEIGHT = 0.2


@ENSEMBLES.declare
class Auto(Ensemble):
    name = "auto"
    summary = "Boosters, a Gaussian process, a forest and more, weighted by their held-out predictions. The default."

    def plan(self, entry: ModelEntry, origin: str, planner: Planner) -> EntryPlan:
        return AutoPlan(entry, origin, planner)


class AutoPlan(EntryPlan):
    turn = 3

    def __init__(self, entry: ModelEntry, origin: str, planner: Planner) -> None:
        self._entry, self._planner, self._engine = entry, planner, planner.engine
        self._lineup = Lineup(entry, origin, planner)
        self._searches = planner.search is not None and not entry.members
        self._refits = not self._engine.folding.fold_models_suffice
        self._seated: list[SingleTrial] = []
        self._searched: dict[str, EntrySearch] = {}
        self._has_only_baseline = False
        self.required = 3 if self._searches else len(self._lineup.seats) + 1
        self.size = math.inf if self._searches else self.required

    @property
    def first_candidates(self) -> Sequence[Candidate]:
        return self._lineup.candidates(self._lineup.seats)

    def run(self, engine: Engine, trials: float, clock: Clock) -> list[Trial]:
        # One trial is the ensemble itself.
        last_trial = len(engine.trials) + trials - 1
        own_terms = engine.terms
        engine.terms = replace(own_terms, keeps_models=not self._refits, warms_up=True)
        if clock.is_limited:
            self._run_waves(clock, last_trial)
        else:
            self._try(self.first_candidates, clock, clock, last_trial)
        while self._searches and self._pool and self._search_round(clock, last_trial):
            pass
        engine.terms = own_terms
        if self._pool:
            engine.confirm(self._pool, clock.deadline)
            return [weighted_ensemble(engine, self._entry, self._pool).scored_by(engine)]
        if any(trial.status != "timeout" for trial in self._seated):
            return [*self._seated]
        self._has_only_baseline = True
        return [*filter(None, engine.evaluate([engine.maker.make(ModelEntry(name="baseline"), "model")]))]

    def findings(self, winner: Trial) -> list[Finding]:
        if self._has_only_baseline:
            return [OUT_OF_TIME("No model finished within the time limit, so this run holds the baseline.")]
        left_out = "; ".join(f"{label} ({reason})" for label, reason in self._lineup.left_out.items())
        return [LEFT_OUT(f"auto left out {left_out}.")] if left_out else []

    @property
    def _pool(self) -> list[SingleTrial]:
        searched = (sorted(search.trials, key=lambda trial: trial.rank) for search in self._searched.values())
        trials = [*self._seated, *(trial for best_first in searched for trial in best_first[:KEPT_PER_ENTRY])]
        return [trial for trial in dict.fromkeys(trials) if trial.status == "complete"]

    def _weights(self) -> dict[SingleTrial, float]:
        pool = self._pool
        weights = pool_weighting(self._engine, [*map(self._engine.out_of_fold, pool)]).weights if pool else []
        return {trial: weight for trial, weight in zip(pool, weights, strict=True) if weight}

    def _until_closing(self, clock: Clock, members: Iterable[SingleTrial]) -> Clock:
        """The time that is left if these members are still to be finished, tested and saved."""
        return clock.less(sum(closing_seconds(self._engine, trial, self._refits) for trial in members))

    def _try(self, batch: Sequence[Candidate], aim: Clock, limit: Clock, last_trial: float) -> None:
        """Boosters choose their rounds to be done by `aim`, and whatever still runs at `limit` is stopped."""
        batch = batch[: int(min(len(batch), max(0, last_trial - len(self._engine.trials))))]
        terms = terms_within(self._engine, aim, self._refits)
        # Two scouts side by side each have a part of the cores, so their folds take little longer than they do.
        sharing = max(1, 0.7 * sum(candidate.chooses_rounds for candidate in batch))
        terms = replace(terms, scout_seconds=terms.scout_seconds / sharing)
        self._seated += filter(None, self._engine.evaluate(batch, terms, limit.deadline))

    def _run_waves(self, clock: Clock, last_trial: float) -> None:
        cores, lineup = 1 / wall_seconds(self._engine, 1.0), self._lineup
        first, *later = lineup.waves
        seconds = clock.seconds_left * cores
        second = lineup.within(later[0], seconds * _LEFT_FOR_SECOND) if later else []
        aim = clock.less(sum(seat.seconds for seat in second) / cores)
        self._try(lineup.take(first, seconds * _FIRST_WAVE), aim, clock, last_trial)
        for trial in self._seated:
            if trial.label == FIRST_BOOSTER and trial.status == "complete" and not trial.cut_short:
                lineup.time_boosters_by(trial)
        # A seat that had no room is offered again with each later wave.
        offered = list(first)
        for wave in lineup.waves[1:]:
            offered += wave
            self._run_wave(offered, clock, last_trial, waits_for_kin=True)
        self._run_wave(offered, clock, last_trial, waits_for_kin=False)

    def _run_wave(self, seats: list[PortfolioMember], clock: Clock, last_trial: float, waits_for_kin: bool) -> None:
        weights = self._weights()
        weak = {trial.label for trial in self._seated if weights.get(trial, 0) < _PROMISING_WEIGHT}
        left = self._until_closing(clock, weights)
        seconds = left.seconds_left * _LATER_WAVE / wall_seconds(self._engine, 1.0)
        ready = [seat for seat in seats if not (waits_for_kin and seat.kin in weak)]
        self._try(self._lineup.take(ready, seconds), left, left, last_trial)

    def _search_round(self, clock: Clock, last_trial: float) -> bool:
        """Give each family that has weight some trials, more for more weight. False once none could be given."""
        engine, weights, before = self._engine, self._weights(), len(self._engine.trials)
        left = self._until_closing(clock, weights)
        seats = {seat.label: seat for seat in self._lineup.seats}
        # The first booster is searched even without weight: it has the most to gain from other settings.
        shares = defaultdict(float, {FIRST_BOOSTER: 0.0})
        for trial, weight in weights.items():
            shares[seats[trial.label].family or trial.label] += weight
        seconds = {trial.label: trial.seconds for trial in self._seated if trial.status == "complete"}
        for family, share in sorted(shares.items(), key=lambda item: -item[1]):
            # One more trial is kept for polishing.
            count = min(_TRIALS_A_TURN * math.ceil(2 * share + 0.5), last_trial - len(engine.trials) - 1)
            turn = left.share(_SEARCH_TURN)
            if count > 0 and wall_seconds(engine, seconds.get(family, math.inf)) < turn.seconds_left:
                search = self._search_of(seats[family])
                search.search(engine, len(search.trials) + count, turn.deadline)
                search.polish(engine, 1, left, left.deadline, self._refits)
        return any(trial.status != "timeout" for trial in engine.trials[before:])

    def _search_of(self, seat: PortfolioMember) -> EntrySearch:
        if seat.label not in self._searched:
            entry, origin = self._lineup.entry_of(seat), self._lineup.origin_of(seat)
            self._searched[seat.label] = self._planner.searched(entry, f"{origin}.searched")
        return self._searched[seat.label]
