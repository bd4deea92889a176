"""Nested cross-validation: an estimate of the whole procedure, on rows that took no part in its choices."""

from collections.abc import Sequence

import numpy as np

from mlrun.config.settings import CrossValidation
from mlrun.core.folds import Fold
from mlrun.core.progress import Progress
from mlrun.core.rows import Array
from mlrun.engine.exec.tasks import Part
from mlrun.engine.session import Session
from mlrun.results.run import FoldScores
from mlrun.run.setup import Setup
from mlrun.run.training import Training
from mlrun.search.budget import Clock
from mlrun.splits.plan import cv_folds


def outer_folds(setup: Setup) -> Sequence[Fold]:
    config = setup.config
    if not config.cv.nested or not setup.task.is_supervised:
        return []
    outer = CrossValidation(folds=config.cv.nested, window=config.cv.window, fold_column=config.cv.fold_column)
    rows, given = setup.development_rows.without_features(), setup.dataset.given_folds
    # Given folds may keep related rows together, so each goes whole into an outer fold. Under time the order does that.
    merged = None if given is None or rows.time is not None else _merged(given[: len(rows)], config.cv.nested)
    return cv_folds(rows, setup.task, config.model_copy(update={"cv": outer}), merged)


def _merged(labels: Array, count: int) -> Array:
    """Three folds are left as they are, since the search inside needs two. A negative label is never scored."""
    distinct = np.unique(labels[labels >= 0])
    return labels if len(distinct) <= 3 else np.where(labels < 0, -1, np.searchsorted(distinct, labels) % count)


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
        scores.append(setup.scorer.scores(trained.finish.applied_to(raw, valid)))
    return setup.scorer.summarise(scores)
