"""Fits a trial's model on all the rows that it may learn from."""

import time

from mlrun.core.errors import RunError
from mlrun.engine.candidates import Candidate
from mlrun.engine.cv.cross_validator import Engine
from mlrun.engine.cv.trials import SingleTrial, Trial
from mlrun.engine.exec.executor import Course, Deadline, no_deadline
from mlrun.engine.exec.tasks import FitResult, FitTask, Part
from mlrun.predictor.learners import Average, Learner

# A final fit has more rows than a fold, so it gets this many times `search.trial_timeout`.
_TIMEOUTS_FOR_FINAL_FIT = 2
# With no folds' models to fall back on, a result a little late is better than none.
_GRACE_SECONDS = 5.0
_GRACE_IN_FOLDS = 3


class FinalFits:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._outcomes: dict[tuple[str, str], FitResult] = {}
        # Set when a limit cut a final fit short, and the folds' models stand in for it.
        self.fell_back = False

    def course(self, candidate: Candidate, part: Part | None = None) -> Course:
        """The final fit as a course of its own, which can run beside the folds when the winner is already known."""
        part = part or self._engine.folding.whole
        if (candidate.key, part.name) not in self._outcomes:
            allowed = _TIMEOUTS_FOR_FINAL_FIT * self._engine.terms.trial_timeout
            training = Part(part.name, part.train)
            [outcome] = yield [FitTask(candidate, training, keeps_model=True, reruns=True, seconds_allowed=allowed)]
            self._outcomes[candidate.key, part.name] = outcome

    def learner(self, trial: Trial, part: Part | None = None, deadline: Deadline = no_deadline) -> Learner:
        """The trial's model, fitted on `part`: by default the rows that it was cross-validated on."""
        engine, leaves = self._engine, trial.leaves()
        is_the_one_fit = engine.folding.strategy == "clusters"
        if part is None and (is_the_one_fit or (trial.averages_folds and engine.folding.fold_models_suffice)):
            engine.repeat([leaf for leaf in leaves if not leaf.fold_models], keeps_models=True)
            return trial.assemble(self._from_folds)
        part = part or engine.folding.whole
        distinct = {leaf.candidate.key: leaf.candidate for leaf in leaves}
        needed = [leaf.fold_seconds for leaf in leaves if not leaf.fold_models]
        earliest = time.time() + _GRACE_SECONDS + _GRACE_IN_FOLDS * sum(needed) if needed else 0
        engine.executor.run([self.course(each, part) for each in distinct.values()], lambda: max(deadline(), earliest))
        return trial.assemble(lambda leaf: self._refitted(leaf, part))

    def refitted_in_time(self, trial: Trial, part: Part, deadline: Deadline) -> Learner | None:
        """The trial's model fitted on `part`, or None if a limit cuts that short. No fold's model stands in."""
        distinct = {leaf.candidate.key: leaf.candidate for leaf in trial.leaves()}
        earliest = time.time() + _GRACE_SECONDS
        courses = [self.course(each, part) for each in distinct.values()]
        self._engine.executor.run(courses, lambda: max(deadline(), earliest))
        outcomes = [self._outcomes.get((key, part.name)) for key in distinct]
        if any(outcome is None or outcome.status == "timeout" for outcome in outcomes):
            return None
        return trial.assemble(lambda leaf: self._refitted(leaf, part))

    def _refitted(self, leaf: SingleTrial, part: Part) -> Learner:
        outcome = self._outcomes.get((leaf.candidate.key, part.name))
        if outcome is None or outcome.status == "timeout":
            if not leaf.fold_models and not self._engine.folding.pooled:
                self._engine.repeat([leaf], keeps_models=True)
            if not leaf.fold_models:
                hint = "Raise search.time_limit or search.trial_timeout."
                raise RunError(f"The final fit of {leaf.label} ran out of time.", hint=hint)
            self.fell_back = True
            return self._from_folds(leaf)
        if outcome.models is None:
            raise RunError(f"The final fit of {leaf.label} failed. {outcome.error}")
        return outcome.models.at(None)

    def _from_folds(self, leaf: SingleTrial) -> Learner:
        if not leaf.fold_models:
            raise RunError(f"{leaf.label} was cross-validated once, but failed when its models were needed again.")
        # Under time, the earlier folds' models know only the distant past.
        folds = leaf.fold_models if self._engine.folding.rows.time is None else leaf.fold_models[-1:]
        pipelines = tuple(models.at(value) for models, value in folds)
        return pipelines[0] if len(pipelines) == 1 else Average(pipelines)
