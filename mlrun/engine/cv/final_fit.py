"""Fits a trial's model on all the rows that it may learn from."""

from mlrun.core.errors import RunError
from mlrun.engine.budget import UNLIMITED, Budget, final_fit_timeout
from mlrun.engine.candidates import Candidate
from mlrun.engine.cv.trials import SingleTrial, Trial
from mlrun.engine.evaluator import Evaluator
from mlrun.engine.exec.executor import Job
from mlrun.engine.exec.tasks import DataSplit, FitResult, FitTask
from mlrun.predictor.learners import Average, Learner


class FinalFits:
    """Makes final models, and fits no candidate twice on the same rows."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._resampling = evaluator.resampling
        self._timeout = final_fit_timeout(evaluator.default_options.trial_timeout)
        # By the candidate's key and the name of the rows.
        self._results: dict[tuple[str, str], FitResult] = {}
        # Set when a limit cut a final fit short, and the folds' models stand in for it.
        self.fell_back = False

    def job(self, candidate: Candidate, split: DataSplit | None = None) -> Job[None]:
        """Return the final fit as a job, which can run beside the folds when the winner is already known."""
        split = split or self._resampling.whole
        if (candidate.key, split.name) in self._results:
            return
        training = DataSplit(split.name, split.train)
        [result] = yield [FitTask(candidate, training, keeps_model=True, reruns=True, timeout=self._timeout)]
        self._results[candidate.key, split.name] = result

    def fit(self, trial: Trial, split: DataSplit | None = None, budget: Budget = UNLIMITED) -> Learner:
        """Return the trial's model, fitted on `split`: by default all the rows that it was scored on.

        If a limit cuts a fit short, the average of its folds' models stands in for it.
        """
        leaves = trial.leaves()
        if split is None and not self._evaluator.needs_final_fit(averages_folds=trial.averages_folds):
            self._evaluator.restore_fold_models(leaves)
            return trial.assemble(self._average_of_folds)
        rows = split or self._resampling.whole
        without_fallback = [leaf.fold_seconds for leaf in leaves if not leaf.fold_models]
        self._fit_leaves(trial, rows, budget.for_final_fit(without_fallback))
        return trial.assemble(lambda leaf: self._fitted_or_fallback(leaf, rows))

    def refit(self, trial: Trial, split: DataSplit, budget: Budget) -> Learner | None:
        """Return the trial's model fitted on `split`, or None if a limit cuts that short. Nothing stands in."""
        self._fit_leaves(trial, split, budget.for_refit())
        if any(self._result_in_time(leaf, split) is None for leaf in trial.leaves()):
            return None
        return trial.assemble(lambda leaf: self._fitted_or_fallback(leaf, split))

    def _fit_leaves(self, trial: Trial, split: DataSplit, budget: Budget) -> None:
        distinct = {leaf.candidate.key: leaf.candidate for leaf in trial.leaves()}
        self._evaluator.run_jobs([self.job(candidate, split) for candidate in distinct.values()], budget)

    def _result_in_time(self, leaf: SingleTrial, split: DataSplit) -> FitResult | None:
        result = self._results.get((leaf.candidate.key, split.name))
        return None if result is None or result.status == "timeout" else result

    def _fitted_or_fallback(self, leaf: SingleTrial, split: DataSplit) -> Learner:
        result = self._result_in_time(leaf, split)
        if result is None:
            return self._fall_back(leaf)
        if result.models is None:
            raise RunError(f"The final fit of {leaf.label} failed. {result.error}")
        return result.models.pipeline_at(None)

    def _fall_back(self, leaf: SingleTrial) -> Learner:
        if not self._resampling.pooled:
            self._evaluator.restore_fold_models([leaf])
        if not leaf.fold_models:
            hint = "Raise search.time_limit or search.trial_timeout."
            raise RunError(f"The final fit of {leaf.label} ran out of time.", hint=hint)
        self.fell_back = True
        return self._average_of_folds(leaf)

    def _average_of_folds(self, leaf: SingleTrial) -> Learner:
        if not leaf.fold_models:
            raise RunError(f"{leaf.label} was cross-validated once, but failed when its models were needed again.")
        # Under a time split, the earlier folds' models know only the distant past.
        folds = leaf.fold_models if self._resampling.rows.time is None else leaf.fold_models[-1:]
        pipelines = tuple(models.pipeline_at(value) for models, value in folds)
        return pipelines[0] if len(pipelines) == 1 else Average(pipelines)
