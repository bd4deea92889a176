"""Searches one model entry: asks a strategy for batches, has the engine score them, and tells it the losses."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mlrun.config.settings import Search
from mlrun.core.errors import ConfigError
from mlrun.core.findings import Finding, FindingKind
from mlrun.engine.candidates import Candidate, Point
from mlrun.engine.cv.cross_validator import Engine
from mlrun.engine.cv.trials import SingleTrial, Trial
from mlrun.engine.exec.executor import Deadline
from mlrun.models.protocols import submodel_path
from mlrun.search.budget import Clock, wall_seconds
from mlrun.search.edges import edge_findings
from mlrun.search.entry_plan import EntryPlan, deadline_leaving_final_fit, terms_within, turn_of
from mlrun.search.entry_space import EntrySpace
from mlrun.search.polishing import polish_count, polish_reserve, polish_seconds, trial_slowdown
from mlrun.search.racing import is_behind, is_hopeless, lag
from mlrun.search.strategies.base import GridSearch, RandomSearch, Strategy
from mlrun.search.strategies.coarse_to_fine import CoarseToFine
from mlrun.search.strategies.gaussian_process import GaussianProcessSearch
from mlrun.search.strategies.optuna_samplers import OptunaSearch

DEFAULT_TRIALS = 50
LARGEST_GRID = 20_000
# A wrong choice either way costs little, so the probe's paired test is a loose one.
_TRIALS_WORTH_A_PROBE, _PROBE_LEVEL = 6, 0.3

GRID_CUT = FindingKind(
    "grid-cut",
    "warning",
    "search.trials is smaller than the grid, so only a random part of the grid was tried.",
    "Remove search.trials to try every point.",
)


class EntrySearch(EntryPlan):
    def __init__(self, space: EntrySpace, settings: Search, seed: int) -> None:
        self._space = space
        self._settings = settings
        self._seed = seed
        # A first result gives the others a leader to race against, and a time limit something to end with.
        self._first_batch = 1 if settings.time_limit else 2
        self._is_grid = settings.strategy == "grid"
        self._grid = self._grid_points() if self._is_grid else []
        self._example = space.checked()
        self.size = len(self._grid) if self._is_grid else space.space.size
        self.required = len(self._grid) if settings.trials is None and self._is_grid else 1
        self.turn = turn_of(self._example)
        self.trials: list[SingleTrial] = []
        self._strategy: Strategy | None = None
        self._portfolio = iter(space.portfolio)
        self._polished: list[SingleTrial] = []

    @property
    def first_candidates(self) -> Sequence[Candidate]:
        return [self._example]

    @property
    def _best_first(self) -> list[SingleTrial]:
        """Polished trials are left out: no quick trial could keep up with one in a race."""
        scored = (trial for trial in self.trials if math.isfinite(trial.loss) and trial not in self._polished)
        return sorted(scored, key=lambda trial: trial.rank)

    @property
    def leader(self) -> SingleTrial | None:
        return next(iter(self._best_first), None)

    def run(self, engine: Engine, trials: float, clock: Clock) -> list[Trial]:
        polished = 0 if self._is_grid or not self._space.polished(self._example) else polish_count(trials)
        leaving_final_fit, budget = deadline_leaving_final_fit(engine, clock), clock.seconds_left

        def leaving_polish() -> float:
            return leaving_final_fit() - polish_reserve(engine, self._space, self._best_first[:polished], budget)

        self._strategy = self._new_strategy(trials - polished)
        if polished:
            self.search(engine, self._first_batch, leaving_final_fit)
            if min(trials, self._room(engine, clock)) >= _TRIALS_WORTH_A_PROBE:
                self._probe_ratios(engine, leaving_final_fit)
            if math.isinf(trials):
                # Past a few dozen trials, finer ones are worth more than further ones.
                self._space = self._space.slowed(trial_slowdown(self._room(engine, clock)))
        self.search(engine, trials - polished, leaving_polish)
        self.polish(engine, polished, clock, leaving_final_fit)
        if clock.is_limited:
            self.search(engine, trials, leaving_final_fit)
        return list(dict.fromkeys(self.trials))

    def search(self, engine: Engine, trials: float, deadline: Deadline) -> None:
        """Go on until this entry has had `trials` in all, its space is used up, or no further trial would finish."""
        while len(self.trials) < trials and (room := self._room(engine, Clock(deadline()))) >= 1:
            points = self._next_points(engine, trials, room)
            if not points or (math.isinf(trials) and len(self.trials) >= DEFAULT_TRIALS and not self.leader):
                # With no cap on trials, a model that always fails would otherwise be tried until the time limit.
                return
            self._try(engine, points, deadline)

    def polish(self, engine: Engine, count: int, clock: Clock, deadline: Deadline, refits: bool = True) -> None:
        """Try the best few trials again in their slower, better form, as far as there is time."""
        for trial in self._best_first[:count]:
            candidate = self._space.polished(trial.candidate)
            # With less time it would get too few rounds to catch up with the quick trial.
            has_time = Clock(deadline()).seconds_left > 0.6 * polish_seconds(engine, self._space, trial)
            if candidate and has_time and not engine.has_tried(candidate):
                found = engine.evaluate([candidate], terms_within(engine, clock, refits), deadline)
                self._polished += filter(None, found)
                self.trials += filter(None, found)

    def _probe_ratios(self, engine: Engine, deadline: Deadline) -> None:
        """Try the leader on ratios of the columns too, and keep them for all later trials if the folds favour them."""
        leader, widened = self.leader, self._space.with_ratios()
        if not (leader and widened and engine.folding.has_fold_curve):
            return
        terms = replace(terms_within(engine, Clock(deadline())), racing=self._races(engine))
        for probe in filter(None, engine.evaluate([widened.candidate(leader.searched)], terms, deadline)):
            self.trials.append(probe)
            if probe.status == "complete" and is_behind(leader.evidence, probe.evidence, _PROBE_LEVEL):
                self._space = widened

    def _room(self, engine: Engine, clock: Clock) -> float:
        """About how many more trials would finish in time."""
        if clock.seconds_left <= 0:
            return 0
        leader = self.leader
        return clock.seconds_left / max(wall_seconds(engine, leader.seconds), 1e-3) if leader else math.inf

    def findings(self, winner: Trial) -> list[Finding]:
        found = edge_findings(winner.searched, self._space) if winner in self.trials else []
        if self._is_grid and self._settings.trials and not self.is_exhaustive:
            found.append(GRID_CUT(f"{len(self.trials):,} of the grid's {len(self._grid):,} points were tried."))
        return found

    def _grid_points(self) -> list[Point]:
        space = self._space.space
        if self._space.is_built_in:
            return list(space.grid_within(min(self._settings.trials or DEFAULT_TRIALS, LARGEST_GRID)))
        if space.grid_size > LARGEST_GRID:
            raise ConfigError(
                f"This grid has {space.grid_size:,} points, and the limit is {LARGEST_GRID:,}.",
                key=f"{self._space.origin}.space",
                hint="Use search.strategy: bayesian or random, which try only search.trials of them.",
            )
        return list(space.grid())

    def _new_strategy(self, trials: float) -> Strategy:
        space, seed, settings = self._space.space, self._seed, self._settings
        self.is_exhaustive = self.size <= min(trials, LARGEST_GRID if self._is_grid else 4 * DEFAULT_TRIALS)
        if self.is_exhaustive:
            # Trying every point needs no model of the space, and one batch lets the engine share the most.
            self._portfolio = iter(())
            return GridSearch(space, seed, self._grid or space.grid_within(int(self.size)))
        if self._is_grid:
            self._portfolio = iter(())
            order = np.random.default_rng(seed).permutation(len(self._grid))
            return GridSearch(space, seed, (self._grid[index] for index in order))
        if settings.strategy == "random":
            return RandomSearch(space, seed)
        if settings.strategy == "coarse_to_fine":
            return CoarseToFine(space, seed, None if math.isinf(trials) else int(trials))
        if settings.strategy == "bayesian" and settings.surrogate == "gp":
            return GaussianProcessSearch(space, seed)
        return OptunaSearch(space, seed, "tpe" if settings.strategy == "bayesian" else "evolutionary")

    def _races(self, engine: Engine) -> bool:
        wanted = self._settings.racing
        if wanted == "auto":
            # one_se needs the scores of candidates that are a little behind, which are the ones that racing drops.
            wanted = not self._is_grid and self._settings.select == "best"
        return wanted and engine.folding.has_fold_curve

    def _next_points(self, engine: Engine, trials: float, room: float) -> list[Point]:
        self._strategy = strategy = self._strategy or self._new_strategy(trials)
        count = int(min(self._batch_size(engine, strategy, trials), trials - len(self.trials), room))
        points = list(itertools.islice(filter(strategy.claim, self._portfolio), count))
        return points + strategy.ask(count - len(points))

    def _batch_size(self, engine: Engine, strategy: Strategy, trials: float) -> float:
        """Points that do not depend on earlier scores go in one batch, where the engine can share the most."""
        example = self._example
        has_path = not example.chooses_rounds and submodel_path(
            self._space.model, example.setting, engine.maker.problem
        )
        are_known = isinstance(strategy, GridSearch | RandomSearch) and math.isfinite(min(trials, self.size))
        gains_from_racing = self._races(engine) and not (has_path and self.is_exhaustive)
        if are_known and not gains_from_racing:
            return self.size
        return strategy.batch_size if self.trials or self.is_exhaustive else self._first_batch

    def _try(self, engine: Engine, points: list[Point], deadline: Deadline) -> None:
        assert self._strategy is not None
        leader, terms = self.leader, terms_within(engine, Clock(deadline()))
        if self._races(engine):
            terms = replace(terms, racing=True, race=partial(is_hopeless, leader=leader.evidence) if leader else None)
        made = [(point, self._candidate_or_refusal(engine, point)) for point in points]
        scored = iter(engine.evaluate([each for _, each in made if isinstance(each, Candidate)], terms, deadline))
        known = set(self.trials)
        for point, each in made:
            trial = next(scored) if isinstance(each, Candidate) else each
            if trial is None:
                continue
            if trial not in known:
                known.add(trial)
                self.trials.append(trial)
            if leader and trial.status == "pruned":
                self._strategy.tell(point, leader.loss + lag(trial.evidence, leader.evidence))
            else:
                self._strategy.tell(point, trial.loss)

    def _candidate_or_refusal(self, engine: Engine, point: Point) -> Candidate | SingleTrial:
        try:
            return self._space.candidate(point)
        except ConfigError as error:
            trial = SingleTrial(candidate=self._example.as_if_at(point), status="failed", error=error.problem)
            engine.add(trial)
            return trial
