"""What a search asks for scores: `CrossValidator` where there is a target, and `ClusterEvaluator` where not."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cached_property, partial

import numpy as np

from mlrun.core.errors import RunError
from mlrun.core.predictions import Predictions
from mlrun.core.progress import SILENT, Progress
from mlrun.core.rows import Array, Rows
from mlrun.engine.budget import UNLIMITED, Budget, CostModel
from mlrun.engine.candidates import Candidate, CandidateMaker, FitGroup, group_by_shared_fit
from mlrun.engine.cv.job import CVOptions
from mlrun.engine.cv.resampling import Resampling
from mlrun.engine.cv.trials import SingleTrial, Trial, TrialHistory
from mlrun.engine.exec.executor import Executor, Job
from mlrun.engine.exec.journal import Journal, OutputKey
from mlrun.engine.exec.runner import FitRunner
from mlrun.engine.exec.tasks import FitResult
from mlrun.engine.scoring import as_loss
from mlrun.predictor.postprocessing import PostprocessorFitter
from mlrun.results.run import FoldScores

# What a trial keeps from its search when it is scored again by a plain fit.
_KEPT_WHEN_REPEATED = ("id", "fold_losses", "chose_rounds_on_folds")


class Evaluator(ABC):
    """Scores batches of candidates on one set of rows. No candidate is scored twice, and sub-models share a fit."""

    def __init__(
        self,
        executor: Executor,
        journal: Journal,
        runner: FitRunner,
        resampling: Resampling,
        maker: CandidateMaker,
        progress: Progress = SILENT,
    ) -> None:
        self.runner = runner
        self.scorer = runner.scorer
        self.resampling = resampling
        self.maker = maker
        self.config = maker.config
        self.progress = progress
        self.history = TrialHistory(self.scorer.primary.name, progress)
        assert executor.fit_cache is not None
        self._fit_cache = executor.fit_cache
        self.cache = executor.fit_cache.cache
        self._executor = executor
        self._journal = journal

    @property
    def default_options(self) -> CVOptions:
        """The options that follow from the config alone."""
        return CVOptions(trial_timeout=self.config.search.trial_timeout or math.inf)

    @cached_property
    def costs(self) -> CostModel:
        """Estimates of how long work takes on these rows, for the budget."""
        resampling = self.resampling
        test_size_in_folds = None
        if not resampling.pooled:
            n_test_rows = len(self.runner.rows) - len(resampling.rows)
            n_fold_rows = len(resampling.truth) / max(len(resampling), 1)
            test_size_in_folds = n_test_rows / max(n_fold_rows, 1)
        return CostModel(len(resampling), self._executor.parallel_fits, test_size_in_folds, resampling.sampled_share)

    def evaluate(
        self,
        candidates: Sequence[Candidate],
        options: CVOptions | None = None,
        budget: Budget = UNLIMITED,
        alongside: Sequence[Job[None]] = (),
    ) -> list[SingleTrial | None]:
        """Return a trial for each candidate, or None where the deadline came before it began.

        `alongside` are other jobs that can use the cores meanwhile.
        """
        # Of equal candidates the first is fitted, in the place of the last.
        new = {each.key: each for each in reversed(candidates) if self.history.find(each) is None}
        groups = group_by_shared_fit(list(reversed(new.values())), self.maker.problem, exact=self.config.search.exact)
        if budget.is_limited and self.history.best is None and groups and groups[0].is_approximate:
            # A shared fit takes as long as its slowest candidate or longer, and the time must not end with no result.
            first, *others = groups[0].candidates
            groups[:1] = [FitGroup((first,)), *group_by_shared_fit(others, self.maker.problem)]
        jobs = [self._score_and_record(group, options or self.default_options) for group in groups]
        self._executor.run([*alongside, *jobs], budget)
        trials = [self.history.find(candidate) for candidate in candidates]
        for trial in filter(None, trials):
            self.history.number(trial)
        return trials

    def run_jobs(self, jobs: Sequence[Job[None]], budget: Budget = UNLIMITED) -> None:
        """Run jobs that are not trials, such as final fits, on the same workers."""
        self._executor.run(jobs, budget)

    def rescore_approximate(
        self, trials: Sequence[SingleTrial], budget: Budget = UNLIMITED, alongside: Sequence[Job[None]] = ()
    ) -> None:
        """Score by plain fits the trials that were approximate sub-models, so that `fit` gives the same scores."""
        if jobs := [self._repeat(trial, CVOptions()) for trial in trials if trial.approximate]:
            self._executor.run([*alongside, *jobs], budget)

    def restore_fold_models(self, trials: Sequence[SingleTrial]) -> None:
        """Give the trials their folds' models: those that they kept, those of an earlier run, or new fits."""
        not_cached = [trial for trial in trials if trial.fold_models or not self._fit_cache.load_fold_models(trial)]
        self._executor.run([self._refit_fold_models(trial) for trial in not_cached if not trial.fold_models])
        for trial in not_cached:
            self._fit_cache.save_fold_models(trial)

    def out_of_fold(self, trial: SingleTrial) -> Array:
        """Return the trial's output for `resampling.truth`, fitting it again if that was dropped."""
        output = self._journalled_output(trial)
        if output is None:
            self._executor.run([self._repeat(trial, CVOptions(reruns=True))])
            output = self._journalled_output(trial)
        if output is None:
            raise RunError(
                f"{trial.label} was cross-validated once, but failed when its predictions were needed again."
            )
        return output

    def rows_at(self, positions: Array | slice) -> Rows:
        """Return some of the experiment's rows, such as those of a `DataSplit` or at `resampling.positions`."""
        return self.runner.rows.take(positions)

    def raw_predictions(self, output: Array, feature_count: int = 0) -> Predictions:
        """Return out-of-fold output beside the truth, before calibration and a tuned threshold."""
        return self.scorer.predictions(self.resampling.truth, output, feature_count)

    def postprocessor_fitter(self, trial: Trial) -> PostprocessorFitter:
        """Return what learns the trial's calibration and threshold."""
        fitter = self.scorer.postprocessor_fitter.for_output(trial.output_kind)
        recipes = [leaf.candidate.recipe for leaf in trial.leaves() if leaf.output_kind == "median"]
        if not recipes:
            return fitter
        return replace(fitter, fit_target=partial(recipes[0].fit_target, context=self.runner.step_context()))

    def set_scores(self, trial: Trial, fold_scores: list[dict[str, float]]) -> None:
        """Fill in a trial's summary and loss from its scores on each fold."""
        primary = self.scorer.primary
        trial.cv = self.scorer.summarise(fold_scores, self.resampling.pooled) if fold_scores else {}
        summary = trial.cv.get(primary.name)
        if summary and summary.mean is not None:
            trial.loss = as_loss(primary, summary.mean)
        trial.undefined_folds = sum(not math.isfinite(scores[primary.name]) for scores in fold_scores)

    @abstractmethod
    def postprocess(self, raw: Predictions, trial: Trial) -> Predictions:
        """Calibrate and threshold each out-of-fold prediction by what was learned without its row."""

    @abstractmethod
    def baseline_scores(self) -> dict[str, FoldScores]:
        """Return the scores of a model that ignores the features, if there can be one."""

    @abstractmethod
    def needs_final_fit(self) -> bool:
        """Return whether a winner is fitted again, rather than made of the models that were scored."""

    @abstractmethod
    def _score(self, group: FitGroup, options: CVOptions) -> Job[list[SingleTrial]]:
        """Return the job that gives a trial for each candidate of the group."""

    def _output_keys(self, trial: SingleTrial) -> list[OutputKey]:
        """Return everything that the journal holds for a trial."""
        return trial.output_keys

    def _after_failure(
        self, candidates: Sequence[Candidate], failure: FitResult, seconds: float, options: CVOptions
    ) -> Job[list[SingleTrial]]:
        """Give the trials of a group whose fit failed. One bad value must not take the others down with it."""
        if len(candidates) == 1 or failure.hit_time_limit:
            seconds_each = seconds / len(candidates)
            return [
                SingleTrial(
                    candidate=candidate,
                    status=failure.status,
                    error=failure.error,
                    hit_time_limit=failure.hit_time_limit,
                    seconds=seconds_each,
                )
                for candidate in candidates
            ]
        trials = []
        for candidate in candidates:
            trials += yield from self._score(FitGroup((candidate,)), options)
        return trials

    def _score_and_record(self, group: FitGroup, options: CVOptions) -> Job[None]:
        trials = yield from self._score(group, options)
        unneeded: list[OutputKey] = []
        for candidate, trial in zip(group.candidates, trials, strict=True):
            if displaced := self.history.keep_if_among_best(trial):
                unneeded += self._output_keys(displaced)
                displaced.fold_models = []
            self.history.record(candidate, trial)
        self._journal.drop_outputs(unneeded)

    def _repeat(self, trial: SingleTrial, options: CVOptions) -> Job[None]:
        """Score a finished trial again by plain fits, and update it in place if that completes."""
        if trial.fold_models:
            options = replace(options, keeps_models=True)
        [repeated] = yield from self._score(FitGroup((trial.candidate,)), options)
        if repeated.status != "complete":
            return
        for field in fields(SingleTrial):
            if field.name not in _KEPT_WHEN_REPEATED:
                setattr(trial, field.name, getattr(repeated, field.name))

    def _refit_fold_models(self, trial: SingleTrial) -> Job[None]:
        """An exact trial keeps its scores, from which those of plain fits can differ in the last digit."""
        options = CVOptions(keeps_models=True, reruns=True)
        if trial.approximate:
            yield from self._repeat(trial, options)
            return
        [repeated] = yield from self._score(FitGroup((trial.candidate,)), options)
        trial.fold_models = repeated.fold_models

    def _journalled_output(self, trial: SingleTrial) -> Array | None:
        outputs = [output for key in trial.output_keys if (output := self._journal.output(key)) is not None]
        return np.concatenate(outputs) if len(outputs) == len(trial.output_keys) else None
