"""Fits a run's winner again on other rows, through the engine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlrun.config.settings import Config
from mlrun.core.folds import Fold, Splitter
from mlrun.core.progress import Progress
from mlrun.core.rows import Array, Rows
from mlrun.engine.candidates import CandidateMaker, Point
from mlrun.engine.cv.final_fit import FinalFits
from mlrun.engine.cv.trials import SingleTrial, Trial
from mlrun.engine.exec.executor import Course
from mlrun.engine.exec.tasks import Part
from mlrun.engine.scoring import Scorer
from mlrun.engine.session import open_session
from mlrun.ensembles.planner import Planner
from mlrun.predictor.learners import Learner
from mlrun.predictor.predictor import Predictor
from mlrun.search.budget import Clock
from mlrun.search.entry_plan import run_plans

_MOST_FOLDS = 10
_WHOLE = Part("development", slice(None))


@dataclass(frozen=True)
class Refits:
    """`rows` are the development rows, and the winner is the only model of `config`."""

    rows: Rows
    config: Config
    scorer: Scorer
    splitter: Splitter
    run_folds: Sequence[Fold]
    # Lends its calibration and threshold to every refitted model.
    saved: Predictor
    progress: Progress

    @cached_property
    def folds(self) -> Sequence[Fold]:
        """The run's own, or five by the same rules where it has none or too many to fit again."""
        if 0 < len(self.run_folds) <= _MOST_FOLDS and self.config.cv.strategy != "loo":
            return self.run_folds
        return self.splitter.folds(self.rows.without_features())

    @cached_property
    def winner(self) -> Trial:
        if not self.config.model[0].members:
            return self.winner_at({})
        # An ensemble learns how to combine its members from their out-of-fold predictions.
        with open_session(self.rows, self.scorer, self.splitter, self.config) as session:
            engine = session.engine(_WHOLE, self.run_folds)
            [trials] = run_plans(Planner(engine, None).plans(self.config.model), engine, 0, Clock())
        return trials[-1]

    def winner_at(self, point: Point) -> Trial:
        maker = CandidateMaker(self.rows, self.scorer.task, self.config)
        return SingleTrial(candidate=maker.make(self.config.model[0], "model.0", point))

    def fit(self, trainings: Sequence[Array], trial: Trial | None = None, rows: Rows | None = None) -> list[Predictor]:
        """A model for each set of positions. `rows` stand in for the development rows, with the same columns."""
        trial = trial or self.winner
        parts = [Part(f"refit-{number}", np.asarray(train)) for number, train in enumerate(trainings)]
        with open_session(self.rows if rows is None else rows, self.scorer, self.splitter, self.config) as session:
            fits = FinalFits(session.engine(_WHOLE, []))
            courses: list[Course] = [fits.course(leaf.candidate, part) for part in parts for leaf in trial.leaves()]
            session.executor.run(courses)
            learners: list[Learner] = [fits.learner(trial, part) for part in parts]
        self.progress.advance()
        return [replace(self.saved, learner=learner) for learner in learners]

    def score(self, predictor: Predictor, rows: Rows) -> float:
        return self.scorer.primary.score(predictor.predictions(rows))


def mean_and_spread(scores: Sequence[float] | Array) -> tuple[float | None, float | None]:
    """Of the scores that are defined."""
    defined = np.array(scores, dtype=float).ravel()
    defined = defined[np.isfinite(defined)]
    return float(defined.mean()) if len(defined) else None, float(defined.std(ddof=1)) if len(defined) > 1 else None
