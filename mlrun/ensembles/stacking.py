"""Stacking: a final model learns to combine the members from their out-of-fold predictions."""

from dataclasses import replace

import numpy as np

from mlrun.config.settings import Compute, Config, ModelEntry, Search
from mlrun.core.folds import Fold
from mlrun.core.rows import Array, Rows
from mlrun.engine.candidates import CandidateMaker
from mlrun.engine.cv.cross_validator import Engine
from mlrun.engine.cv.final_fit import FinalFits
from mlrun.engine.cv.trials import Trial
from mlrun.engine.exec.tasks import Part
from mlrun.engine.session import open_session
from mlrun.ensembles.declaration import ENSEMBLES, Ensemble, EnsembleTrial, out_of_fold
from mlrun.ensembles.members import MembersPlan
from mlrun.ensembles.planner import Planner
from mlrun.predictor.learners import Stack, stacked_rows, weighted_mean
from mlrun.predictor.postprocessing import PostprocessorFitter
from mlrun.search.budget import Clock
from mlrun.search.entry_plan import EntryPlan, singles

_FINAL_TRIALS = 30


@ENSEMBLES.declare
class Stacking(Ensemble):
    name = "stacking"
    summary = "A `final` model (logistic or ridge by default) on the held-out predictions of its `members`."
    options = {"variant": "kfold trains the final model on every fold's predictions (the default); blending on one's."}

    def plan(self, entry: ModelEntry, origin: str, planner: Planner) -> EntryPlan:
        blends = self.variant_of(entry, origin, ("kfold", "blending")) == "blending"
        engine = planner.engine
        task, truth = engine.scorer.task, engine.folding.rows.without_features()
        final = entry.final or ModelEntry(name="logistic" if task.is_classification else "ridge")
        stack = _Stacker(entry, final, f"{origin}.final", blends, planner.search if final.space else None)
        # The final model's settings are checked now, on a stand-in for the members' predictions.
        stand_in = np.zeros((len(truth), len(task.classes)) if task.is_classification else len(truth))
        CandidateMaker(stacked_rows(truth, [stand_in], ["member"], task), task, _plain(engine)).make(
            final, stack.origin
        )
        return MembersPlan(entry, origin, planner, stack.combine)


def _plain(engine: Engine) -> Config:
    """The final model sees probabilities or values, to which the experiment's own steps do not apply."""
    config = engine.maker.config
    return Config(seed=config.seed, compute=Compute(jobs=config.compute.jobs))


class _Stacker:
    def __init__(self, entry: ModelEntry, final: ModelEntry, origin: str, blends: bool, search: Search | None) -> None:
        self._entry = entry
        self._final = final
        self.origin = origin
        self._blends = blends
        # The final model is searched only where it has a space of its own.
        self._search = search

    def combine(self, engine: Engine, members: list[Trial]) -> EnsembleTrial:
        task, labels = engine.scorer.task, tuple(member.label for member in members)
        truth, outputs, folds = self._training_set(engine, members)
        rows = stacked_rows(truth, outputs, labels, task)
        scored = len(engine.folding.truth)
        # The plain mean is left only where the rows are too few to train the final model on.
        output = weighted_mean(outputs)
        scorer = replace(engine.scorer, finisher=PostprocessorFitter())
        with open_session(rows, scorer, engine.workspace.splitter, _plain(engine)) as session:
            upper = session.engine(Part("stack", slice(None)), folds)
            plan = Planner(upper, self._search).plan(self._final, self.origin)
            tried = plan.run(upper, max(plan.required, _FINAL_TRIALS), Clock())
            trial = min(singles(tried), key=lambda each: each.rank)
            upper.confirm([trial])
            if trial.status != "complete":
                return EnsembleTrial(
                    written=self._entry, status="failed", error=f"The final model failed. {trial.error}"
                )
            if folds:
                output[upper.folding.positions] = upper.out_of_fold(trial)
            final = FinalFits(upper).learner(trial, Part("final", self._learned_from(engine, np.arange(scored))))
        written = self._entry.model_copy(update={"final": trial.entry}) if self._search else self._entry
        return EnsembleTrial(
            written=written,
            parts=members,
            output=output[:scored],
            combine=lambda fitted: Stack(fitted, labels, final, task),
            combined_kind=trial.output_kind,
            combine_warm_up=lambda _: output[scored:],
            chose_rounds_on_folds=trial.chose_rounds_on_folds,
        )

    def _training_set(self, engine: Engine, members: list[Trial]) -> tuple[Rows, list[Array], list[Fold]]:
        """The final model's rows, each member's output for them, and its folds. Any warm-up rows come last."""
        folding = engine.folding
        outputs = [out_of_fold(engine, member) for member in members]
        folds = [Fold(self._learned_from(engine, learn), apply) for learn, apply in folding.cross_fits()]
        warm_up = folding.warm_up
        if warm_up is None:
            return folding.truth, outputs, folds
        outputs = [
            np.concatenate([output, engine.warm_up_output(member)])
            for output, member in zip(outputs, members, strict=True)
        ]
        # The stack's own warm-up output is never scored, so it is cross-fitted in any order, which covers every row.
        halves = folding.splitter.folds(replace(warm_up.truth, time=None), 2)
        warm_folds = [Fold(warm_up.own[half.train], warm_up.own[half.valid]) for half in halves]
        return warm_up.joint_truth, outputs, [*warm_folds, Fold(warm_up.own, warm_up.serves), *folds]

    def _learned_from(self, engine: Engine, usable: Array) -> Array:
        """Blending learns from a single holdout: the last fold among the predictions that may be used."""
        if not self._blends or not engine.folding.has_fold_curve:
            return usable
        return usable[usable >= max(span.start for span in engine.folding.spans if span.start <= usable[-1])]
