"""Cross-validates batches of candidates on one set of folds. `fit`, `tune`, ensembles and nested CV all use this."""

import hashlib
import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import fields, replace

import numpy as np

from mlrun.config.settings import Config
from mlrun.core.errors import RunError
from mlrun.core.predictions import Predictions
from mlrun.core.progress import SILENT, Progress
from mlrun.core.rows import Array
from mlrun.engine.candidates import Candidate, CandidateMaker
from mlrun.engine.cv.baseline import baseline_output
from mlrun.engine.cv.fit_groups import Family, plan_families
from mlrun.engine.cv.job import CVOptions, FamilyCourse
from mlrun.engine.cv.resampling import Resampling
from mlrun.engine.cv.trials import SingleTrial, Trial
from mlrun.engine.exec.executor import Course, Deadline, Executor, no_deadline
from mlrun.engine.exec.journal import OutputKey
from mlrun.engine.exec.runner import FitRunner
from mlrun.engine.exec.tasks import FitResult, FitTask, Part
from mlrun.engine.scoring import as_loss
from mlrun.predictor.postprocessing import PostprocessorFitter
from mlrun.results.run import FoldScores

# For each model entry, this many of the best trials keep their predictions. Others' are computed again if asked for.
KEPT_PER_ENTRY = 3
_WARM_UP_FAILED = "The warm-up fit, on half of the first fold's training rows, failed. Use fewer cv.folds."


class Engine:
    def __init__(
        self,
        executor: Executor,
        workspace: FitRunner,
        folding: Resampling,
        maker: CandidateMaker,
        config: Config,
        progress: Progress = SILENT,
    ) -> None:
        self.executor = executor
        self.workspace = workspace
        self.scorer = workspace.scorer
        self.folding = folding
        self.maker = maker
        self.progress = progress
        self.terms = CVOptions(trial_timeout=config.search.trial_timeout or math.inf)
        # In the order that they were asked for.
        self.trials: list[Trial] = []
        self.leader: Trial | None = None
        self._known: dict[str, SingleTrial] = {}
        self._kept: dict[str, list[SingleTrial]] = {}

    def evaluate(
        self,
        candidates: Sequence[Candidate],
        terms: CVOptions | None = None,
        deadline: Deadline = no_deadline,
        alongside: Sequence[Course] = (),
    ) -> list[SingleTrial | None]:
        """A trial for each candidate, or None where the deadline came before it began. None is evaluated twice."""
        fresh = {candidate.key: candidate for candidate in reversed(candidates) if candidate.key not in self._known}
        families = plan_families(list(reversed(fresh.values())), self.maker.problem)

        def course(family: Family) -> Course:
            trials = yield from self._cross_validate(family, terms or self.terms)
            for member, trial in zip(family.members, trials, strict=True):
                self._known[member.key] = trial
                self._keep_if_among_best(trial)
                self._announce(trial)

        self.executor.run([*alongside, *map(course, families)], deadline)
        trials = [self._known.get(candidate.key) for candidate in candidates]
        for trial in trials:
            if trial and trial.id < 0:
                self._number(trial)
        return trials

    def has_tried(self, candidate: Candidate) -> bool:
        return candidate.key in self._known

    def add(self, trial: Trial) -> None:
        """Enter a trial that was not cross-validated here: an ensemble of others, or a candidate that was refused."""
        self._number(trial)
        self._announce(trial)

    def confirm(
        self, trials: Sequence[SingleTrial], deadline: Deadline = no_deadline, alongside: Sequence[Course] = ()
    ) -> None:
        """Rescore plainly the trials that came from an approximate path, so that `fit` would give the same scores."""
        if approximate := [trial for trial in trials if trial.approximate]:
            self.repeat(approximate, deadline=deadline, reruns=False, alongside=alongside)

    def repeat(
        self,
        trials: Sequence[SingleTrial],
        *,
        keeps_models: bool = False,
        reruns: bool = True,
        deadline: Deadline = no_deadline,
        alongside: Sequence[Course] = (),
    ) -> None:
        """Cross-validate finished trials again by plain fits, and update them in place where that completes."""

        def course(trial: SingleTrial) -> Course:
            keeps = keeps_models or bool(trial.fold_models)
            [again] = yield from self._cross_validate(
                Family((trial.candidate,)), CVOptions(keeps_models=keeps, reruns=reruns)
            )
            if again.status == "complete":
                for field in fields(SingleTrial):
                    if field.name not in ("id", "evidence", "chose_rounds_on_folds"):
                        setattr(trial, field.name, getattr(again, field.name))

        self.executor.run([*alongside, *map(course, trials)], deadline)

    def out_of_fold(self, trial: SingleTrial) -> Array:
        outputs = self._stored_outputs(trial)
        if outputs is None:
            self.repeat([trial])
            outputs = self._stored_outputs(trial)
        if outputs is None:
            raise RunError(
                f"{trial.label} was cross-validated once, but failed when its predictions were needed again."
            )
        return outputs

    def warm_up_output(self, trial: Trial) -> Array:
        """The trial's output for the rows of `Folding.warm_up`."""
        return trial.warm_up_output(self._single_warm_up_output)

    def held_out(self, output: Array, feature_count: int = 0) -> Predictions:
        """Out-of-fold output beside the truth, before calibration and a tuned threshold."""
        return self.scorer.predictions(self.folding.truth, output, feature_count)

    def finished(self, raw: Predictions, trial: Trial) -> Predictions:
        """The trial's out-of-fold predictions, each calibrated and thresholded by what was learned without its row."""
        return self._finished(raw, self.workspace.finisher_for(trial), lambda: self.warm_up_output(trial))

    def _finished(
        self, raw: Predictions, finisher: PostprocessorFitter, warm_up_output: Callable[[], Array]
    ) -> Predictions:
        if not finisher.learns:
            return raw
        scored, cross_fits = slice(len(raw)), list(self.folding.cross_fits())
        positions = self.folding.positions
        if warm_up := self.folding.warm_up:
            joint_output = np.concatenate([raw.output, warm_up_output()])
            raw = self.scorer.predictions(warm_up.joint_truth, joint_output, raw.feature_count)
            cross_fits.append((warm_up.own, warm_up.serves))
            positions = warm_up.joint_positions
        rows = self.workspace.rows.take(positions) if finisher.reads_features else None
        return finisher.cross_fit(raw, cross_fits, rows).take(scored)

    def fold_scores(self, predictions: Predictions) -> list[dict[str, float]]:
        spans = [slice(None)] if self.folding.pooled else self.folding.spans
        return [self.scorer.scores(predictions.take(span)) for span in spans]

    def set_scores(self, trial: Trial, folds: list[dict[str, float]]) -> None:
        trial.cv = self.scorer.summarise(folds, self.folding.pooled) if folds else {}
        primary = trial.cv.get(self.scorer.primary.name)
        if primary and primary.mean is not None:
            trial.loss = as_loss(self.scorer.primary, primary.mean)
        trial.undefined_folds = sum(not math.isfinite(scores[self.scorer.primary.name]) for scores in folds)

    def baseline(self) -> dict[str, FoldScores]:
        """The cross-validated scores of a model that ignores the features."""
        return self.scorer.summarise(self.fold_scores(self.baseline_predictions()), self.folding.pooled)

    def baseline_predictions(self) -> Predictions:
        """The finished out-of-fold predictions of a model that ignores the features."""
        folding, truth, context = self.folding, self.workspace.rows.without_features(), self.workspace.context()

        def output(part: Part, count: int) -> Array:
            return baseline_output(truth.take(part.train), count, context)

        def warm_up_output() -> Array:
            assert folding.warm_up is not None
            return output(folding.warm_up.part, len(folding.warm_up.truth))

        outputs = [output(folding.part(fold), span.stop - span.start) for fold, span in enumerate(folding.spans)]
        return self._finished(self.held_out(np.concatenate(outputs)), self.scorer.finisher, warm_up_output)

    def _cross_validate(
        self, family: Family, terms: CVOptions
    ) -> Generator[list[FitTask], list[FitResult], list[SingleTrial]]:
        finisher = self.scorer.finisher.for_output(family.members[0].output_kind)
        if finisher.correction_changes(self.scorer.guide):
            # Racing sees the model's own output, by which a good candidate could look hopeless.
            terms = replace(terms, race=None)
        course = FamilyCourse(family, self.folding, self.scorer, terms)
        scored = yield from course.run()
        if terms.warms_up or finisher.learns:
            yield from self._warm_up([trial for trial, _ in scored if trial.status == "complete"], terms)
        for trial, folds in scored:
            if trial.status != "complete":
                folds = []
            elif folds and (self.folding.strategy == "loo" or finisher.learns):
                folds = self._scores_over_all_folds(trial)
            self.set_scores(trial, folds)
        wanted = {key for trial, _ in scored for key in trial.output_keys}
        self.executor.journal.drop_outputs(course.all_output_keys - wanted)
        return [trial for trial, _ in scored]

    def _scores_over_all_folds(self, trial: SingleTrial) -> list[dict[str, float]]:
        """Scores that no single fold can give. They are journalled, as the predictions behind them may be dropped."""
        sources = [*trial.output_keys, *self._warm_up_keys(trial)]

        def scores() -> list[dict[str, float]]:
            raw = self.held_out(self.out_of_fold(trial), trial.feature_count)
            return self.fold_scores(self.finished(raw, trial))

        return self.executor.journal.remembered(hashlib.sha256(repr(sources).encode()).hexdigest(), scores)

    def _warm_up(self, trials: Sequence[SingleTrial], terms: CVOptions) -> Course:
        """Fit each trial on the warm-up fold. One that cannot be fitted there cannot be scored like the others."""
        if not self.folding.warm_up:
            return
        for trial in trials:
            unit = FitTask(trial.candidate, self.folding.warm_up.part, seconds_allowed=terms.trial_timeout)
            [outcome] = yield [unit]
            trial.seconds += outcome.seconds
            if outcome.status != "complete":
                trial.status = outcome.status
                trial.error = outcome.error if outcome.status == "timeout" else f"{_WARM_UP_FAILED} {outcome.error}"

    def _warm_up_keys(self, trial: SingleTrial) -> list[OutputKey]:
        return [(FitTask(trial.candidate, self.folding.warm_up.part).key, 0)] if self.folding.warm_up else []

    def _single_warm_up_output(self, trial: SingleTrial) -> Array:
        assert self.folding.warm_up is not None
        unit = FitTask(trial.candidate, self.folding.warm_up.part, reruns=True)

        def course() -> Course:
            [outcome] = yield [unit]
            if outcome.status != "complete":
                raise RunError(f"{trial.label}: {_WARM_UP_FAILED} {outcome.error}")

        if self.executor.journal.output((unit.key, 0)) is None:
            self.executor.run([course()])
        output = self.executor.journal.output((unit.key, 0))
        assert output is not None
        return output

    def _stored_outputs(self, trial: SingleTrial) -> Array | None:
        outputs = [output for key in trial.output_keys if (output := self.executor.journal.output(key)) is not None]
        return np.concatenate(outputs) if len(outputs) == len(trial.output_keys) else None

    def _keep_if_among_best(self, trial: SingleTrial) -> None:
        kept = self._kept.setdefault(trial.candidate.origin, [])
        kept.append(trial)
        kept.sort(key=lambda each: each.rank)
        for dropped in kept[KEPT_PER_ENTRY:]:
            self.executor.journal.drop_outputs([*dropped.output_keys, *self._warm_up_keys(dropped)])
            dropped.fold_models = []
        del kept[KEPT_PER_ENTRY:]

    def _number(self, trial: Trial) -> None:
        trial.id = len(self.trials)
        self.trials.append(trial)

    def _announce(self, trial: Trial) -> None:
        self.progress.advance()
        if math.isfinite(trial.loss) and (self.leader is None or trial.rank < self.leader.rank):
            self.leader = trial
            self.progress.best(self.describe(trial))

    def describe(self, trial: Trial) -> str:
        name = self.scorer.primary.name
        return f"{trial.label}, {name} {trial.cv[name].mean:.4g}"
