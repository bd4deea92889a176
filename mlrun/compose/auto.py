"""`auto`: a portfolio across model families, combined with weights learned on their out-of-fold predictions."""

import math
from collections.abc import Sequence
from dataclasses import replace

from mlrun.compose.declaration import ENSEMBLES, Ensemble
from mlrun.compose.planner import Planner
from mlrun.compose.portfolio import Seat, portfolio
from mlrun.compose.weights import learned_weights, weighted_ensemble
from mlrun.config.settings import ModelEntry
from mlrun.core.errors import ConfigError
from mlrun.core.findings import Finding, FindingKind
from mlrun.engine.candidates import Candidate
from mlrun.engine.engine import KEPT_PER_ENTRY, Engine
from mlrun.engine.trials import SingleTrial, Trial
from mlrun.search.clock import Clock, closing_seconds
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

# The most that one seat may be reckoned to cost, in seconds on one core.
_QUICK_SECONDS = 6
_TUNED_SECONDS = 150


@ENSEMBLES.declare
class Auto(Ensemble):
    name = "auto"
    summary = "Boosters, a linear model, a forest and a network, weighted by their held-out predictions. The default."

    def plan(self, entry: ModelEntry, origin: str, planner: Planner) -> EntryPlan:
        return AutoPlan(entry, origin, planner)


class AutoPlan(EntryPlan):
    """With `members`, as in a best.yaml, it combines exactly those."""

    turn = 3

    def __init__(self, entry: ModelEntry, origin: str, planner: Planner) -> None:
        self._entry, self._origin, self._planner = entry, origin, planner
        self._searches = planner.search is not None and not entry.members
        self._left_out: list[str] = []
        self._seats: dict[Candidate, Seat] = {}
        self._portfolio: list[SingleTrial] = []
        self._searched: dict[str, EntrySearch] = {}
        self._has_only_baseline = False
        self._waves = self._checked_waves(planner.engine)
        self.required = len(self._seats) + 1 if not self._searches else 2
        self.size = math.inf if self._searches else self.required

    @property
    def first_candidates(self) -> Sequence[Candidate]:
        return list(self._seats)

    def _checked_waves(self, engine: Engine) -> list[list[Candidate]]:
        waves = [[Seat(member, 0) for member in self._entry.members]] if self._entry.members else None
        most, refusals = _TUNED_SECONDS if self._searches else _QUICK_SECONDS, []
        made: list[list[Candidate]] = []
        for wave in waves or portfolio(engine.maker.problem):
            made.append([])
            for seat in wave:
                seat = replace(seat, seconds=seat.seconds * len(engine.folding) / 5)
                label = seat.entry.label or seat.entry.name
                if seat.seconds > most:
                    self._left_out += [label] * seat.is_searched
                    continue
                origin = f"{self._origin}.members.{len(self._seats)}"
                try:
                    made[-1].append(engine.maker.make(self._planner.member(seat.entry, self._entry), origin))
                except ConfigError as error:
                    if waves or error.key.startswith(("compute", "cv")):
                        raise
                    refusals.append(error)
                    self._left_out += [f"{label} ({error.problem.rstrip('.')})"] * seat.is_searched
                else:
                    self._seats[made[-1][-1]] = seat
        if not self._seats:
            raise refusals[0]
        return made

    def run(self, engine: Engine, trials: float, clock: Clock) -> list[Trial]:
        own_terms, last_trial = engine.terms, len(engine.trials) + trials - 1
        engine.terms = replace(own_terms, keeps_models=engine.folding.fold_models_suffice)
        if clock.is_limited:
            self._run_waves(engine, clock, last_trial)
        else:
            self._try(engine, list(self._seats)[: int(min(trials - 1, len(self._seats)))], clock, clock)
        while self._searches and self._pool and self._search_round(engine, clock, last_trial):
            pass
        engine.terms = own_terms
        if not self._pool and all(trial.status == "timeout" for trial in self._portfolio):
            self._has_only_baseline = True
            return [*filter(None, engine.evaluate([engine.maker.make(ModelEntry(name="baseline"), self._origin)]))]
        engine.confirm(self._pool, clock.deadline)
        return (
            [weighted_ensemble(engine, self._entry, self._pool).scored_by(engine)] if self._pool else [*self._portfolio]
        )

    @property
    def _pool(self) -> list[SingleTrial]:
        searched = (sorted(search.trials, key=lambda trial: trial.rank) for search in self._searched.values())
        trials = [*self._portfolio, *(trial for best_first in searched for trial in best_first[:KEPT_PER_ENTRY])]
        return [trial for trial in dict.fromkeys(trials) if trial.status == "complete"]

    def _weights(self, engine: Engine) -> dict[SingleTrial, float]:
        pool = self._pool
        weights = learned_weights(engine, [engine.out_of_fold(trial) for trial in pool]).tolist() if pool else []
        return {trial: weight for trial, weight in zip(pool, weights, strict=True) if weight}

    def _until_closing(self, engine: Engine, clock: Clock, weights: dict[SingleTrial, float]) -> Clock:
        """The time that is left once the members so far can still be finished, tested and saved."""
        refits = not engine.folding.fold_models_suffice
        return clock.less(sum(closing_seconds(trial, len(engine.folding), refits) for trial in weights))

    def _try(self, engine: Engine, batch: list[Candidate], aim: Clock, limit: Clock) -> None:
        """Boosters choose their rounds to be done by `aim`, and whatever still runs at `limit` is stopped."""
        terms = terms_within(engine, aim, refits=not engine.folding.fold_models_suffice)
        boosters = sum(candidate.chooses_rounds for candidate in batch)
        # Two scouts side by side each have a part of the cores, so their folds take little longer than they do.
        terms = replace(terms, scout_seconds=terms.scout_seconds / max(1, 0.7 * boosters))
        self._portfolio += filter(None, engine.evaluate(batch, terms, limit.deadline))

    def _run_waves(self, engine: Engine, clock: Clock, last_trial: float) -> None:
        cores = engine.executor.placement.most_units
        for number, wave in enumerate(self._waves):
            left = self._until_closing(engine, clock, self._weights(engine))
            batch = self._affordable(wave, left.seconds_left * cores * (0.25 if number == 0 else 0.8))
            self._left_out += [each.model.name for each in wave if each not in batch and self._seats[each].is_searched]
            # The first booster leaves up to half of the time to the other families, if they can use it.
            others = (
                self._affordable(self._waves[1], left.seconds_left * cores / 2)
                if number == 0 and self._waves[1:]
                else []
            )
            aim = left.less(sum(self._seats[each].seconds for each in others) / cores)
            self._try(engine, batch[: int(min(len(batch), max(0, last_trial - len(engine.trials))))], aim, left)

    def _affordable(self, wave: list[Candidate], seconds: float) -> list[Candidate]:
        """A booster can make do with fewer rounds, and so with a part of its usual time."""
        batch = []
        for candidate in wave:
            cost = self._seats[candidate].seconds * (0.3 if candidate.chooses_rounds else 1)
            if cost <= seconds:
                batch.append(candidate)
                seconds -= cost
        return batch

    def _search_round(self, engine: Engine, clock: Clock, last_trial: float) -> bool:
        """Give each family that has weight some trials, more for more weight. False once none could be given."""
        weights, before = self._weights(engine), len(engine.trials)
        left = self._until_closing(engine, clock, weights)
        seats = {seat.entry.name: seat for seat in self._seats.values() if seat.is_searched}
        shares = {name: sum(w for trial, w in weights.items() if trial.candidate.model.name == name) for name in seats}
        for name in sorted(seats, key=lambda name: -shares[name]):
            count = min(math.ceil(shares[name] * 2 + 0.5) * 4, last_trial - len(engine.trials) - 1)
            if (shares[name] or name == "lightgbm") and count > 0 and left.seconds_left > 0:
                if name not in self._searched:
                    entry = self._planner.member(seats[name].entry, self._entry)
                    self._searched[name] = self._planner.searched(entry, f"{self._origin}.{name}")
                search, turn = self._searched[name], left.share(0.6)
                search.search(engine, len(search.trials) + count, turn.deadline)
                search.polish(engine, left, left.deadline, refits=not engine.folding.fold_models_suffice)
        return any(trial.status != "timeout" for trial in engine.trials[before:])

    def findings(self, winner: Trial) -> list[Finding]:
        if self._has_only_baseline:
            return [OUT_OF_TIME("No model finished within the time limit, so this run holds the baseline.")]
        return [LEFT_OUT(f"auto left out: {'; '.join(self._left_out)}.")] if self._left_out else []
