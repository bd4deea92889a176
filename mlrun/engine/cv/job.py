"""The one CV loop: takes a family through the folds, in stages where rounds must be chosen or it may be pruned."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlrun.engine.candidates import Candidate
from mlrun.engine.cv.fit_groups import Family
from mlrun.engine.cv.resampling import Resampling
from mlrun.engine.cv.trials import FoldLosses, SingleTrial
from mlrun.engine.exec.tasks import FitResult, FitTask
from mlrun.engine.scoring import Scorer
from mlrun.models.protocols import rounds_parameter

# Says whether a candidate with this evidence is hopeless.
Race = Callable[[FoldLosses], bool]
# A finished trial, with its scores on each fold before any calibration or tuned threshold.
Scored = tuple[SingleTrial, list[dict[str, float]]]

# Bounds the folds held in memory under leave-one-out.
_MOST_UNITS_A_STAGE = 128


@dataclass(frozen=True)
class CVOptions:
    """How a batch of candidates is run."""

    # Gather evidence for racing, and prune by `race` once there is a trial to race against.
    racing: bool = False
    race: Race | None = None
    keeps_models: bool = False
    reruns: bool = False
    # Also fit the warm-up fold, if there is one, because the predictions are going to be combined.
    warms_up: bool = False
    trial_timeout: float = math.inf
    scout_seconds: float = math.inf


class _Stopped(Exception):
    def __init__(self, outcome: FitResult) -> None:
        self.outcome = outcome


class FamilyCourse:
    def __init__(self, family: Family, folding: Resampling, scorer: Scorer, terms: CVOptions) -> None:
        self._family = family
        self._folding = folding
        self._scorer = scorer
        self._terms = terms
        self._lead = family.members[0]
        self._parameter = family.path.parameter if family.path else None
        self._values: tuple[Any, ...] = tuple(
            member.setting.params.get(self._parameter or "") for member in family.members
        )
        # By fold, in running order.
        self._done: dict[int, tuple[str, FitResult]] = {}
        self._seconds = 0.0

    def run(self) -> Generator[list[FitTask], list[FitResult], list[Scored]]:
        try:
            if self._lead.chooses_rounds:
                yield from self._scout()
            for stage in self._stages():
                if self._is_hopeless():
                    return self._pruned()
                yield from self._run_folds(stage)
        except _Stopped as stopped:
            return (yield from self._stopped(stopped.outcome))
        return self._complete()

    def _stages(self) -> Iterator[list[int]]:
        order = self._folding.order
        while (done := len(self._done)) < len(order):
            # Racing looks after the first fold if that has blocks to pair, and after each from the third on.
            next_race = 1 if done == 0 else max(3, done + 1)
            end = next_race if self._terms.race else done + _MOST_UNITS_A_STAGE
            yield order[done:end]

    def _unit(self, fold: int) -> FitTask:
        terms = self._terms
        return FitTask(
            self._lead,
            self._folding.part(fold),
            self._parameter,
            self._values,
            scores_blocks=terms.racing and fold == self._first_fold,
            keeps_model=terms.keeps_models,
            reruns=terms.reruns,
            seconds_allowed=terms.trial_timeout - self._seconds,
        )

    @property
    def _first_fold(self) -> int:
        return 0 if self._folding.rows.time is None else len(self._folding) - 1

    def _outcomes(self, units: list[FitTask]) -> Generator[list[FitTask], list[FitResult], list[FitResult]]:
        if self._seconds >= self._terms.trial_timeout:
            raise _Stopped(FitResult("timeout", "It ran past search.trial_timeout."))
        outcomes = yield units
        self._seconds += sum(outcome.seconds for outcome in outcomes)
        if outcomes[0].status != "complete":
            raise _Stopped(outcomes[0])
        return outcomes

    def _run_folds(self, folds: list[int]) -> Generator[list[FitTask], list[FitResult], None]:
        units = [self._unit(fold) for fold in folds]
        outcomes = yield from self._outcomes(units)
        self._done.update(zip(folds, zip((unit.key for unit in units), outcomes, strict=True), strict=True))

    def _scout(self) -> Generator[list[FitTask], list[FitResult], None]:
        """One fit finds the range of useful rounds. The mean over all folds then chooses one count from that range."""
        rounds = rounds_parameter(self._lead.model)
        assert rounds is not None
        scouting: dict[str, Any] = {"parameter": rounds, "scouts": True, "scout_seconds": self._terms.scout_seconds}
        if self._folding.has_fold_curve:
            unit = replace(self._unit(self._first_fold), **scouting)
            [outcome] = yield from self._outcomes([unit])
            self._done[self._first_fold] = (unit.key, outcome)
            self._parameter, self._values = rounds, tuple(outcome.values)
        else:
            unit = FitTask(
                self._lead, self._folding.scouting_part, seconds_allowed=self._terms.trial_timeout, **scouting
            )
            [outcome] = yield from self._outcomes([unit])
            self._lead = self._lead.with_params(**{rounds: outcome.best_round})
            self._family = Family((self._lead,))

    def _evidence(self, position: int) -> FoldLosses:
        outcomes = [outcome for _, outcome in self._done.values()]
        losses = [self._scorer.guide_loss(outcome.scores[position]) for outcome in outcomes]
        return FoldLosses(losses, outcomes[0].block_losses[position] if outcomes else [])

    def _read_outs(self) -> list[tuple[Candidate, int]]:
        """Each member with its position among the values; a scouted booster takes the best of its checkpoints."""
        if not self._lead.chooses_rounds:
            return [(member, position) for position, member in enumerate(self._family.members)]
        losses = np.array([self._evidence(position).folds for position in range(len(self._values))])
        is_defined = np.isfinite(losses).any(axis=0)
        totals = losses[:, is_defined].sum(axis=1)
        # Unlike argmin, sorting puts NaN last.
        best = int(totals.argsort(kind="stable")[0])
        if not np.isfinite(losses).any():
            # The metric says nothing here, so the booster's own loss decides.
            best = self._values.index(self._done[self._first_fold][1].best_round)
        return [(self._lead.with_params(**{str(self._parameter): self._values[best]}), best)]

    def _is_hopeless(self) -> bool:
        race = self._terms.race
        return bool(race and self._done and all(race(self._evidence(position)) for _, position in self._read_outs()))

    def _trial(self, candidate: Candidate, **result: Any) -> SingleTrial:
        return SingleTrial(candidate=candidate, seconds=self._seconds / len(self._family.members), **result)

    def _pruned(self) -> list[Scored]:
        return [
            (self._trial(candidate, status="pruned", evidence=self._evidence(position)), [])
            for candidate, position in self._read_outs()
        ]

    def _stopped(self, outcome: FitResult) -> Generator[list[FitTask], list[FitResult], list[Scored]]:
        members = self._family.members
        if len(members) == 1 or (outcome.status == "timeout" and not outcome.repeatable):
            return [(self._trial(member, status=outcome.status, error=outcome.error), []) for member in members]
        # One bad value must not take its whole family down.
        scored = []
        for member in members:
            scored += yield from FamilyCourse(Family((member,)), self._folding, self._scorer, self._terms).run()
        return scored

    def _complete(self) -> list[Scored]:
        folds = [self._done[fold] for fold in sorted(self._done)]
        outcomes = [outcome for _, outcome in folds]
        models = [outcome.models for outcome in outcomes if outcome.models]
        return [
            (
                self._trial(
                    candidate,
                    evidence=self._evidence(position),
                    approximate=bool(self._family.path and self._family.path.tolerance),
                    chose_rounds_on_folds=self._lead.chooses_rounds,
                    converged=all(outcome.converged for outcome in outcomes),
                    cut_short=any(each.best_round == each.values[-1] for each in outcomes if each.best_round),
                    feature_count=max((outcome.feature_count for outcome in outcomes), default=0),
                    fold_seconds=max((outcome.seconds for outcome in outcomes), default=0),
                    predict_seconds=max((outcome.predict_seconds for outcome in outcomes), default=0),
                    output_keys=[(key, position) for key, _ in folds],
                    fold_models=[(each, self._values[position]) for each in models]
                    if len(models) == len(folds)
                    else [],
                ),
                [outcome.scores[position] for outcome in outcomes],
            )
            for candidate, position in self._read_outs()
        ]

    @property
    def all_output_keys(self) -> set[tuple[str, int]]:
        return {(key, position) for key, outcome in self._done.values() for position in range(len(outcome.values))}
