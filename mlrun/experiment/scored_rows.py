"""Decides which rows `evaluate` scores, and gets the model's predictions for them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mlrun.analysis.pairing import earlier_copies
from mlrun.core.errors import UsageError
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.experiment.trust import trusted_predictor
from mlrun.store.stored_run import StoredRun

TRAINING_ROWS_SCORED = FindingKind(
    "training-rows-scored",
    "warning",
    "Some of the scored rows are rows that the model was trained on, which makes the scores too good.",
    "Evaluate on new rows, or leave out --data to use the run's test set.",
)
NO_TEST_SET = FindingKind(
    "no-test-set",
    "info",
    "The run has no test set, so its out-of-fold predictions are scored together. Gates read the run's own headline.",
    "After a search these scores are optimistic: keep a test set, set cv.nested, or give new rows with --data.",
)


@dataclass(frozen=True)
class Scored:
    predictions: Predictions
    description: str
    row_numbers: Array
    # Which of the rows the model learned from; None for held-out predictions.
    trained_on: Array | None = None
    findings: list[Finding] = field(default_factory=list)

    def only(self, rows: Array) -> "Scored":
        """The rows with these numbers, in the file's order."""
        _, positions, _ = np.intersect1d(self.row_numbers, rows, return_indices=True)
        return replace(self, predictions=self.predictions.take(positions), row_numbers=self.row_numbers[positions])


def stored_rows(run: StoredRun) -> Scored:
    test, out_of_fold = run.held_out.test, run.held_out.out_of_fold
    if len(test.row_numbers):
        return Scored(test.predictions, "the test rows", test.row_numbers)
    if not len(out_of_fold.row_numbers):
        raise UsageError(f"{run} has neither a test set nor folds.", hint="Give labelled rows with --data.")
    # Repeats score a row several times, and an interval must not count it as several rows.
    _, once = np.unique(out_of_fold.row_numbers, return_index=True)
    scored = Scored(out_of_fold.predictions.take(once), "the out-of-fold rows", out_of_fold.row_numbers[once])
    chosen = run.result.what_folds_chose
    caveat = f" They also chose {chosen}, so these scores are optimistic." if run.result.optimistic else ""
    finding = NO_TEST_SET(f"There is no test set, so out-of-fold predictions were scored.{caveat}")
    return replace(scored, findings=[finding])


def rows_of_file(
    run: StoredRun, source: Any, trust: bool, jobs: int | None, laid_out_as: StoredRun | None = None
) -> Scored:
    """`laid_out_as` is another run whose sheet, header and skipped lines apply, so that both number the rows alike."""
    from mlrun.data.drift import DriftWatch
    from mlrun.data.hashing import hash_rows
    from mlrun.data.new_rows import read_new_rows
    from mlrun.engine.cores import usable_cores
    from mlrun.predictor.learners import FittedPipeline

    predictor = trusted_predictor(run, trust)
    schema = predictor.schema
    if laid_out_as:
        schema = replace(schema, habits=trusted_predictor(laid_out_as, trust).schema.habits)
    new = read_new_rows(source, schema, predictor.task, labelled=True)
    predictions, learner = predictor.predictions(new.rows, usable_cores(jobs or "auto")), predictor.learner
    if not run.task.is_supervised and isinstance(learner, FittedPipeline):
        points = learner.steps.transform(new.rows)
        predictions = replace(predictions, points=points.values, model_figures=learner.models[0].figures(points))
    trained_on = _trained_on(run, hash_rows(new.rows, run.task.classes))
    watch = DriftWatch(predictor.profile)
    watch.add(new.rows)
    name = source.name if isinstance(source, Path) else "the DataFrame"
    return Scored(predictions, f"the rows of {name}", new.row_numbers, trained_on, new.findings + watch.findings())


def _trained_on(run: StoredRun, hashes: Array) -> Array:
    """Which rows are the run's training rows, by content."""
    development, test = run.held_out.development_hashes, run.held_out.test.hashes
    training = np.concatenate([development, test]) if run.config.refit == "all" else development
    known, counts = np.unique(training, return_counts=True)
    at = np.minimum(np.searchsorted(known, hashes), len(known) - 1)
    matches = known[at] == hashes
    if not np.isin(test, development).any():
        return matches
    # The split let equal rows fall on both sides, so here equal rows are separate observations, and only as many of
    # them are training rows as training had.
    return matches & (earlier_copies(hashes) < counts[at])


def with_training_count(scored: Scored) -> Scored:
    count = 0 if scored.trained_on is None else int(scored.trained_on.sum())
    if not count or not scored.predictions.task.is_supervised:
        return scored
    message = f"{count:,} of the {len(scored.row_numbers):,} scored rows were training rows."
    return replace(scored, findings=[*scored.findings, TRAINING_ROWS_SCORED(message)])
