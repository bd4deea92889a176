"""The work that one entry of `model` stands for, checked before anything is fitted."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from mlrun.core.findings import Finding
from mlrun.engine.candidates import Candidate
from mlrun.engine.cv.cross_validator import Engine
from mlrun.engine.cv.job import CVOptions
from mlrun.engine.cv.trials import SingleTrial, Trial
from mlrun.engine.exec.executor import Deadline
from mlrun.search.budget import Clock, closing_seconds

# A fold that shares the cores takes about this much longer than a scout that had them all.
_SHARED_SLOWDOWN = 1.6
# After every `Model.complexity_rank`: the turn of a model that may not end by itself.
_LAST_TURN = 4


class EntryPlan(ABC):
    # The most candidates that it could use, and the number that it takes whatever the cap on trials.
    size: float = 1
    required: int = 1
    # Under a time limit, entries run in this order, so that a slow one cannot leave a quick one without time.
    turn: int = 0
    # Set once it has gone through a whole space, with no need of a strategy.
    is_exhaustive: bool = False

    @property
    @abstractmethod
    def first_candidates(self) -> Sequence[Candidate]:
        """Candidates that stand for the entry in a description of the plan."""

    def known_candidates(self) -> Sequence[Candidate]:
        """Those that are sure to be cross-validated in full, and can share one batch with other entries'."""
        return []

    @abstractmethod
    def run(self, engine: Engine, trials: float, clock: Clock) -> list[Trial]:
        """Cross-validate, and return the trials that may win."""

    def findings(self, winner: Trial) -> list[Finding]:
        return []

    def chosen_cluster_count(self) -> str | None:
        """One line on the number of clusters that it chose by itself, if it did."""
        return None


class FixedEntry(EntryPlan):
    """One model as it is configured."""

    def __init__(self, candidate: Candidate) -> None:
        self._candidate = candidate
        self.turn = turn_of(candidate)

    @property
    def first_candidates(self) -> Sequence[Candidate]:
        return [self._candidate]

    def known_candidates(self) -> Sequence[Candidate]:
        return [self._candidate]

    def run(self, engine: Engine, trials: float, clock: Clock) -> list[Trial]:
        return [*filter(None, engine.evaluate([self._candidate], terms_within(engine, clock), clock.deadline))]


def turn_of(candidate: Candidate) -> int:
    model = candidate.model
    return model.complexity_rank if model.ends_soon(candidate.setting) else _LAST_TURN


def terms_within(engine: Engine, clock: Clock, refits: bool = True) -> CVOptions:
    """Under a time limit, folds' models are kept to fall back on, and a booster takes only the rounds that fit in."""
    if not clock.is_limited:
        return engine.terms
    waves = math.ceil((len(engine.folding) - 1) / engine.executor.placement.most_units)
    fits = 1 + _SHARED_SLOWDOWN * waves + (1.5 if refits else 0.8)
    keeps = engine.terms.keeps_models or not engine.folding.pooled
    return replace(engine.terms, keeps_models=keeps, scout_seconds=max(clock.seconds_left, 0) / fits)


def deadline_leaving_final_fit(engine: Engine, clock: Clock) -> Deadline:
    return lambda: clock.end - closing_seconds(engine, engine.leader, refits=True)


def run_plans(plans: Sequence[EntryPlan], engine: Engine, trials: float, clock: Clock) -> list[list[Trial]]:
    """Each plan's contenders. Trials and time are shared evenly, and what one plan leaves goes to the others."""
    if not clock.is_limited:
        engine.evaluate([candidate for plan in plans for candidate in plan.known_candidates()])
    allowed = dict(zip(plans, share_trials(plans, trials), strict=True))
    order = (
        sorted(plans, key=lambda plan: (plan.turn == _LAST_TURN, plan.size, plan.turn)) if clock.is_limited else plans
    )
    found = {plan: plan.run(engine, allowed[plan], clock.share(1 / (len(plans) - at))) for at, plan in enumerate(order)}
    return [found[plan] for plan in plans]


def share_trials(plans: Sequence[EntryPlan], trials: float) -> list[float]:
    shares: dict[EntryPlan, float] = {}
    for done, plan in enumerate(sorted(plans, key=lambda plan: plan.size)):
        even = trials if math.isinf(trials) else (trials - sum(shares.values())) // (len(plans) - done)
        shares[plan] = max(plan.required, min(plan.size, even))
    return [shares[plan] for plan in plans]


def singles(trials: Sequence[Trial]) -> list[SingleTrial]:
    return [trial for trial in trials if isinstance(trial, SingleTrial)]
