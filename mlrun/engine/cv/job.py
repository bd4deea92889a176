"""The one CV loop: takes a group of candidates through the folds, in stages where it stops early or is raced."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlrun.engine.candidates import Candidate, FitGroup
from mlrun.engine.cv.resampling import Resampling
from mlrun.engine.cv.trials import FoldLosses, SingleTrial
from mlrun.engine.exec.executor import Job
from mlrun.engine.exec.journal import OutputKey
from mlrun.engine.exec.tasks import TRIAL_TIMEOUT_ERROR, FitResult, FitTask
from mlrun.engine.scoring import Scorer
from mlrun.models.protocols import rounds_parameter

# A finished trial, with its scores on each fold before any calibration or tuned threshold.
TrialWithScores = tuple[SingleTrial, list[dict[str, float]]]

# Bounds the folds held in memory under leave-one-out.
_MAX_FOLDS_PER_STAGE = 128
# Racing looks after the first fold, whose blocks it can pair, and then after each fold from this one on.
_MIN_FOLDS_TO_PAIR = 3


@dataclass(frozen=True)
class CVOptions:
    """How a batch of candidates is run."""

    # Score blocks of the first fold, so that these trials can be raced, or be raced against.
    scores_blocks: bool = False
    # Given a candidate's losses so far, says whether to prune it.
    should_prune: Callable[[FoldLosses], bool] | None = None
    keeps_models: bool = False
    # Fit even where the journal has the scores.
    reruns: bool = False
    # Take no scores from an earlier run, because there would be no time to fit the models later.
    needs_models: bool = False
    # Also fit the warm-up fold, if there is one, because the predictions are going to be combined.
    warms_up: bool = False
    trial_timeout: float = math.inf
    early_stopping_seconds: float = math.inf


class FitFailed(Exception):
    """A task of a job failed or timed out."""

    def __init__(self, result: FitResult) -> None:
        self.result = result


@dataclass(frozen=True)
class _FinishedFold:
    task_key: str
    result: FitResult


class CVJob:
    """Cross-validates one group of candidates, with one fit on each fold."""

    def __init__(self, group: FitGroup, resampling: Resampling, scorer: Scorer, options: CVOptions) -> None:
        self._group = group
        self._resampling = resampling
        self._scorer = scorer
        self._options = options
        # What is fitted on each fold, and the sub-models that are scored. Early stopping changes these.
        self._candidate = group.candidates[0]
        self._parameters = group.parameters
        self._values = group.values
        # By fold index, in running order.
        self._finished: dict[int, _FinishedFold] = {}
        self._lacked_time = False
        self.seconds = 0.0

    def run(self) -> Job[list[TrialWithScores]]:
        """Run the folds and return a trial for each candidate. Raises `FitFailed` at the first fit that fails."""
        if self._candidate.chooses_rounds:
            yield from self._stop_early()
            self._lacked_time = self.seconds >= self._options.early_stopping_seconds
        for folds in self._stages():
            if self._should_prune():
                return self._pruned_trials()
            yield from self._run_folds(folds, [self._task(fold) for fold in folds])
        return [self._complete_trial(candidate, position) for candidate, position in self._sub_models()]

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        """The group's candidates, with their rounds where those were chosen on a holdout."""
        return self._group.candidates

    @property
    def output_keys(self) -> set[OutputKey]:
        """Every output that it has written to the journal, whether or not a trial uses it."""
        return {
            (fold.task_key, position) for fold in self._finished.values() for position in range(len(fold.result.values))
        }

    @property
    def _first_fold(self) -> int:
        return 0 if self._resampling.rows.time is None else len(self._resampling) - 1

    def _stages(self) -> Iterator[list[int]]:
        order = self._resampling.running_order
        while (n_done := len(self._finished)) < len(order):
            if self._options.should_prune is None:
                end = n_done + _MAX_FOLDS_PER_STAGE
            elif n_done == 0:
                end = 1
            else:
                end = max(_MIN_FOLDS_TO_PAIR, n_done + 1)
            yield order[n_done:end]

    def _task(self, fold: int) -> FitTask:
        options = self._options
        return FitTask(
            self._candidate,
            self._resampling.split(fold),
            self._parameters,
            self._values,
            scores_blocks=options.scores_blocks and fold == self._first_fold,
            keeps_model=options.keeps_models,
            reruns=options.reruns,
            needs_model=options.needs_models,
            timeout=options.trial_timeout - self.seconds,
        )

    def _run_tasks(self, tasks: list[FitTask]) -> Job[list[FitResult]]:
        if self.seconds >= self._options.trial_timeout:
            raise FitFailed(FitResult("timeout", TRIAL_TIMEOUT_ERROR))
        results = yield tasks
        self.seconds += sum(result.seconds for result in results)
        if results[0].status != "complete":
            raise FitFailed(results[0])
        return results

    def _run_folds(self, folds: list[int], tasks: list[FitTask]) -> Job[list[FitResult]]:
        results = yield from self._run_tasks(tasks)
        for fold, task, result in zip(folds, tasks, results, strict=True):
            self._finished[fold] = _FinishedFold(task.key, result)
        return results

    def _stop_early(self) -> Job[None]:
        """Find the range of useful rounds with one fit. The mean over all folds then chooses a count from that."""
        rounds = rounds_parameter(self._candidate.model)
        assert rounds is not None
        early_stopping: dict[str, Any] = {
            "parameters": (rounds,),
            "stops_early": True,
            "early_stopping_seconds": self._options.early_stopping_seconds,
        }
        if self._resampling.has_fold_scores:
            task = replace(self._task(self._first_fold), **early_stopping)
            [result] = yield from self._run_folds([self._first_fold], [task])
            self._parameters = (rounds,)
            self._values = tuple(result.values)
            return
        # A single fold would choose the rounds on the rows that score them, so an inner holdout chooses.
        split = self._resampling.early_stopping_split
        task = FitTask(self._candidate, split, timeout=self._options.trial_timeout, **early_stopping)
        [result] = yield from self._run_tasks([task])
        self._candidate = self._candidate.with_params(**{rounds: result.best_round})
        self._group = FitGroup((self._candidate,))

    def _fold_losses(self, position: int) -> FoldLosses:
        results = [fold.result for fold in self._finished.values()]
        losses = [self._scorer.stopping_loss(result.scores[position]) for result in results]
        return FoldLosses(losses, results[0].block_losses[position] if results else [])

    def _sub_models(self) -> list[tuple[Candidate, int]]:
        """Return each candidate with its position among the values. An early-stopped booster takes its best."""
        if not self._candidate.chooses_rounds:
            return [(candidate, position) for position, candidate in enumerate(self._group.candidates)]
        best = self._best_checkpoint()
        [rounds] = self._parameters
        return [(self._candidate.with_params(**{rounds: self._values[best]}), best)]

    def _best_checkpoint(self) -> int:
        # Shape (checkpoints, folds).
        losses = np.array([self._fold_losses(position).folds for position in range(len(self._values))])
        is_fold_defined = np.isfinite(losses).any(axis=0)
        if not is_fold_defined.any():
            # The metric says nothing here, so the booster's own loss decides.
            return self._values.index(self._finished[self._first_fold].result.best_round)
        totals = losses[:, is_fold_defined].sum(axis=1)
        # Unlike argmin, sorting puts NaN last.
        return int(totals.argsort(kind="stable")[0])

    def _should_prune(self) -> bool:
        should_prune = self._options.should_prune
        if should_prune is None or not self._finished:
            return False
        return all(should_prune(self._fold_losses(position)) for _, position in self._sub_models())

    def _trial(self, candidate: Candidate, position: int) -> SingleTrial:
        seconds = self.seconds / len(self._group.candidates)
        return SingleTrial(candidate=candidate, seconds=seconds, fold_losses=self._fold_losses(position))

    def _pruned_trials(self) -> list[TrialWithScores]:
        trials = [self._trial(candidate, position) for candidate, position in self._sub_models()]
        return [(replace(trial, status="pruned"), []) for trial in trials]

    def _complete_trial(self, candidate: Candidate, position: int) -> TrialWithScores:
        folds = [self._finished[index] for index in sorted(self._finished)]
        results = [fold.result for fold in folds]
        trial = self._trial(candidate, position)
        is_plain = all(position in result.plain_positions for result in results)
        trial.approximate = self._group.is_approximate and not is_plain
        trial.chose_rounds_on_folds = self._candidate.chooses_rounds
        trial.converged = all(result.converged for result in results)
        trial.cut_short = any(result.best_round == result.values[-1] for result in results if result.best_round)
        trial.lacked_time = self._lacked_time
        trial.feature_count = max((result.feature_count for result in results), default=0)
        trial.fold_seconds = max((result.seconds for result in results), default=0)
        trial.predict_seconds = max((result.predict_seconds for result in results), default=0)
        trial.output_keys = [(fold.task_key, position) for fold in folds]
        # A fold that came from the journal has no model, and the others are of no use without it.
        models = [result.models for result in results if result.models]
        if len(models) == len(folds):
            trial.fold_models = [(each, self._values[position]) for each in models]
        return trial, [result.scores[position] for result in results]
