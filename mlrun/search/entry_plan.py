"""Plans: the work that one entry of `model` stands for, checked before anything is fitted."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

from mlrun.core.findings import Finding
from mlrun.engine.budget import Budget
from mlrun.engine.candidates import Candidate
from mlrun.engine.cv.job import CVOptions
from mlrun.engine.cv.trials import SingleTrial, Trial
from mlrun.engine.evaluator import Evaluator

# Values of `EntryPlan.slowness`. A single model that is sure to end soon has its `complexity_rank`, from 0 to 3.
ENSEMBLE_SLOWNESS = 3
_MAY_NOT_END = 4


class EntryPlan(ABC):
    """What is tried for one entry: a fixed model, a search, or an ensemble."""

    # The most trials that it could use, and the number that it takes whatever the cap on trials.
    max_trials: float = 1
    min_trials: int = 1
    # Under a time limit, quick entries run first, so that a slow one cannot leave them without time.
    slowness: int = 0
    # Set once it has gone through a whole space, with no need of a strategy.
    is_exhaustive: bool = False

    @property
    @abstractmethod
    def first_candidates(self) -> Sequence[Candidate]:
        """Candidates that stand for the entry in a description of the plan."""

    @property
    def opening_candidates(self) -> Sequence[Candidate]:
        """The candidates that it runs first, and needs time for."""
        return self.first_candidates

    @property
    def fixed_candidates(self) -> Sequence[Candidate]:
        """The candidates that are sure to be scored in full, and so can share one batch with other entries'."""
        return []

    @property
    def never_begun(self) -> list[str]:
        """After `run`, the labels of the models that the time limit left no time to begin."""
        return []

    @abstractmethod
    def run(self, n_trials: float, budget: Budget) -> list[Trial]:
        """Score up to `n_trials` candidates, and return the trials that may win."""

    def findings(self, winner: Trial) -> list[Finding]:
        """Return what the user should know about this entry, given the run's winner."""
        return []

    def chosen_cluster_count(self) -> str | None:
        """Return one line on the number of clusters that it chose by itself, if it did."""
        return None


@dataclass(frozen=True)
class Batch:
    """Candidates to score together."""

    candidates: Sequence[Candidate]
    options: CVOptions
    budget: Budget


# Ask and tell as a generator: it yields a batch, and is sent a trial for each candidate (None if it never began).
Batches = Generator[Batch, list[SingleTrial | None], None]


class SingleModelPlan(EntryPlan):
    """The plan for one model. A subclass only decides what to try, in `batches`; this class has it scored."""

    def __init__(self, evaluator: Evaluator, example: Candidate) -> None:
        self.trials: list[SingleTrial] = []
        self.slowness = example.model.complexity_rank if example.model.ends_soon(example.setting) else _MAY_NOT_END
        self._evaluator = evaluator
        self._example = example

    @property
    def first_candidates(self) -> Sequence[Candidate]:
        return [self._example]

    @property
    def never_begun(self) -> list[str]:
        return [] if self.trials else [self._example.entry.label or self._example.model.name]

    @abstractmethod
    def batches(self, n_trials: float, budget: Budget) -> Batches:
        """Yield the batches of the whole plan, and add their trials to `trials`."""

    def run(self, n_trials: float, budget: Budget) -> list[Trial]:
        self.run_batches(self.batches(n_trials, budget))
        return list(dict.fromkeys(self.trials))

    def run_batches(self, batches: Batches) -> None:
        """Score each batch, and tell the generator its trials."""
        batch = next(batches, None)
        while batch:
            trials = self._evaluator.evaluate(batch.candidates, batch.options, batch.budget)
            try:
                batch = batches.send(trials)
            except StopIteration:
                return


class FixedPlan(SingleModelPlan):
    """One model as it is configured."""

    @property
    def fixed_candidates(self) -> Sequence[Candidate]:
        return [self._example]

    def batches(self, n_trials: float, budget: Budget) -> Batches:
        options = options_within(budget, self._evaluator, self._evaluator.default_options)
        trials = yield Batch([self._example], options, budget)
        self.trials += filter(None, trials)


def options_within(
    budget: Budget, evaluator: Evaluator, options: CVOptions, *, has_final_fit: bool = True, n_boosters: int = 1
) -> CVOptions:
    """Adapt options to a time limit: keep the folds' models to fall back on, and boost only for as long as fits in."""
    if not budget.is_limited:
        return options
    seconds = budget.early_stopping_seconds(evaluator.costs, has_final_fit=has_final_fit, n_boosters=n_boosters)
    keeps_models = options.keeps_models or not evaluator.resampling.pooled
    return replace(
        options, keeps_models=keeps_models, needs_models=options.keeps_models, early_stopping_seconds=seconds
    )


def run_plans(plans: Sequence[EntryPlan], evaluator: Evaluator, n_trials: float, budget: Budget) -> list[list[Trial]]:
    """Return each plan's trials that may win. Trials and time are shared evenly; what one leaves goes to the others."""
    order = list(plans)
    if budget.is_limited:
        order.sort(key=lambda plan: (plan.slowness == _MAY_NOT_END, plan.max_trials, plan.slowness))
    else:
        evaluator.evaluate([candidate for plan in plans for candidate in plan.fixed_candidates])
    allowed_trials = share_trials(plans, n_trials)
    results = {}
    for n_done, plan in enumerate(order):
        results[plan] = plan.run(allowed_trials[plan], budget.for_next_of(len(plans) - n_done))
    return [results[plan] for plan in plans]


def pacing_candidate(plans: Sequence[EntryPlan]) -> Candidate | None:
    """Return the candidate for which the folds must be cheap enough: a booster, or else the slowest that can stop."""

    def claim(candidate: Candidate) -> tuple[bool, bool, int]:
        return candidate.chooses_rounds, candidate.model.ends_soon(candidate.setting), candidate.model.complexity_rank

    return max((candidate for plan in plans for candidate in plan.opening_candidates), key=claim, default=None)


def share_trials(plans: Sequence[EntryPlan], n_trials: float) -> dict[EntryPlan, float]:
    """Share trials evenly. What a plan with a small space cannot use goes to the larger ones."""
    shares: dict[EntryPlan, float] = {}
    for plan in sorted(plans, key=lambda plan: plan.max_trials):
        even_share = n_trials
        if math.isfinite(n_trials):
            even_share = (n_trials - sum(shares.values())) // (len(plans) - len(shares))
        shares[plan] = max(plan.min_trials, min(plan.max_trials, even_share))
    return shares
