"""Nested cross-validation: an estimate of the whole procedure, on rows that took no part in its choices."""

from collections.abc import Sequence

import numpy as np

from mlrun.config.settings import CrossValidation
from mlrun.core.folds import Fold
from mlrun.core.progress import Progress
from mlrun.core.results import FoldScores
from mlrun.engine.session import Session
from mlrun.engine.units import Part
from mlrun.experiment.setup import Setup
from mlrun.experiment.training import Training
from mlrun.search.clock import Clock
from mlrun.splits.plan import cv_folds


def outer_folds(setup: Setup) -> Sequence[Fold]:
    config = setup.config
    if not config.cv.nested or not setup.task.is_supervised:
        return []
    outer = CrossValidation(folds=config.cv.nested, window=config.cv.window)
    return cv_folds(setup.development_rows.without_features(), setup.task, config.model_copy(update={"cv": outer}))


def nested_scores(
    setup: Setup, session: Session, folds: Sequence[Fold], tunes: bool, clock: Clock, progress: Progress
) -> dict[str, FoldScores]:
    rows, given, scores = setup.development_rows, setup.dataset.given_folds, []
    for number, fold in enumerate(folds):
        training_rows = rows.without_features().take(fold.train)
        inner = cv_folds(training_rows, setup.task, setup.config, None if given is None else given[fold.train])
        engine = session.engine(Part(f"outer-{number}", np.asarray(fold.train)), inner, progress)
        training = Training(engine, setup.entries, setup.config.search, tunes)
        progress.stage(f"Outer fold {number + 1} of {len(folds)}", training.expected_trials)
        trained, valid = training.run(clock.share(1 / (len(folds) - number))), rows.take(fold.valid)
        raw = setup.scorer.predictions(valid, trained.learner.output(valid), trained.learner.feature_count)
        scores.append(setup.scorer.scores(trained.finish.applied_to(raw)))
    return setup.scorer.summarise(scores)
