"""Decides which rows `evaluate` scores, and gets the model's predictions for them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mlrun.core.errors import DataError, UsageError
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.core.wording import counted, listed
from mlrun.evaluation.trained_rows import overlap_with_training
from mlrun.store.stored_run import StoredRun
from mlrun.store.trust import trusted_predictor

TRAINING_ROWS_SCORED = FindingKind(
    "training-rows-scored",
    "warning",
    "Some of the scored rows are rows that the model was trained on, which makes the scores too good.",
    "Leave out --all-rows to score only the new rows.",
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
    # Which of the rows the model learned from, themselves or through their group. None for held-out predictions.
    trained_on: Array | None = None
    findings: list[Finding] = field(default_factory=list)
    is_out_of_fold: bool = False
    # The label of each row whose class training lacked, and "" for the others. None without such rows.
    new_class: Array | None = None
    # In the whole file, scored or not: the training rows, and the other rows of training groups.
    training_rows: int | None = None
    training_group_rows: int | None = None

    @property
    def unseen_rows(self) -> Array:
        """The numbers of the rows that are a fair test of the model."""
        return self.row_numbers if self.trained_on is None else self.row_numbers[~self.trained_on]

    @property
    def of_known_classes(self) -> "Scored":
        return self if self.new_class is None else self.only(self.row_numbers[self.new_class == ""])

    def only(self, rows: Array) -> "Scored":
        """The rows with these numbers, in the file's order."""
        _, positions, _ = np.intersect1d(self.row_numbers, rows, return_indices=True)
        return replace(
            self,
            predictions=self.predictions.take(positions),
            row_numbers=self.row_numbers[positions],
            trained_on=None if self.trained_on is None else self.trained_on[positions],
            new_class=None if self.new_class is None else self.new_class[positions],
        )


def stored_rows(run: StoredRun) -> Scored:
    """The run's own held-out predictions, each made by a model that had not learned from its row."""
    test, out_of_fold = run.held_out.test, run.held_out.out_of_fold
    if len(test.row_numbers):
        return Scored(test.predictions, "the test rows", test.row_numbers, new_class=run.held_out.test_new_class)
    if not len(out_of_fold.row_numbers):
        raise UsageError(f"{run} has neither a test set nor folds.", hint="Give labelled rows with --data.")
    # Repeats score a row several times, and an interval must not count it as several rows.
    _, once = np.unique(out_of_fold.row_numbers, return_index=True)
    scored = Scored(out_of_fold.predictions.take(once), "the out-of-fold rows", out_of_fold.row_numbers[once])
    chosen = run.result.what_folds_chose
    caveat = f" They also chose {chosen}, so these scores are optimistic." if run.result.optimistic else ""
    finding = NO_TEST_SET(f"There is no test set, so out-of-fold predictions were scored.{caveat}")
    return replace(scored, findings=[finding], is_out_of_fold=True)


def rows_of_file(
    run: StoredRun,
    source: Any,
    trust: bool,
    jobs: int | None,
    laid_out_as: StoredRun | None = None,
    *,
    as_tested: bool = False,
) -> Scored:
    """The saved model's predictions for every labelled row, or with `as_tested` those of the model before its refit.

    `laid_out_as` is another run whose sheet, header and skipped lines apply, so that both number the rows alike.
    """
    from mlrun.data.dataset.drift import DriftWatch
    from mlrun.data.dataset.new_rows import read_new_rows
    from mlrun.engine.exec.cores import usable_cores
    from mlrun.predictor.learners import FittedPipeline

    as_tested = as_tested and run.has_tested_model
    predictor = trusted_predictor(run, trust, as_tested=as_tested)
    schema = predictor.schema
    if laid_out_as:
        schema = replace(schema, habits=trusted_predictor(laid_out_as, trust).schema.habits)
    new = read_new_rows(source, schema, predictor.task, labelled=True)
    predictions, learner = predictor.predictions(new.rows, usable_cores(jobs or "auto")), predictor.learner
    if not run.task.is_supervised and isinstance(learner, FittedPipeline):
        points = learner.steps.transform(new.rows)
        predictions = replace(predictions, points=points.values, model_figures=learner.models[0].figures(points))
    overlap = overlap_with_training(run, new, with_test_rows=run.config.refit == "all" and not as_tested)
    watch = DriftWatch(predictor.profile)
    watch.add(new.rows)
    name = source.name if isinstance(source, Path) else "the DataFrame"
    return Scored(
        predictions,
        f"the rows of {name}",
        new.row_numbers,
        trained_on=overlap.is_training_row | overlap.in_training_group,
        findings=new.findings + overlap.findings + watch.findings(),
        new_class=new.new_class,
        training_rows=int(overlap.is_training_row.sum()),
        training_group_rows=int(overlap.in_training_group.sum()) if run.config.split.group else None,
    )


def without_training_rows(run: StoredRun, scored: Scored) -> Scored:
    """Only the rows that are a fair test. A clustering has no target to memorise, so it keeps them all."""
    unseen = scored.unseen_rows
    if not run.task.is_supervised or len(unseen) == len(scored.row_numbers):
        return scored
    if not len(unseen):
        raise DataError(
            f"No new row is left to score among {scored.description}: there are only {_seen_in_words(run, scored)}.",
            hint="Give new rows, or leave out --data for the run's own scores. --all-rows scores these anyway.",
        )
    return replace(scored.only(unseen), description=f"{scored.description} that are new to the model")


def with_training_warning(run: StoredRun, scored: Scored) -> Scored:
    """All the rows, as `--all-rows` asks, with a warning if they flatter the model."""
    if not run.task.is_supervised or len(scored.unseen_rows) == len(scored.row_numbers):
        return scored
    message = f"The {len(scored.row_numbers):,} scored rows include {_seen_in_words(run, scored)}."
    return replace(scored, findings=[*scored.findings, TRAINING_ROWS_SCORED(message)])


def _seen_in_words(run: StoredRun, scored: Scored) -> str:
    parts = []
    if scored.training_rows:
        parts.append(counted(scored.training_rows, "training row"))
    if scored.training_group_rows:
        column = listed([run.config.split.group or ""])
        parts.append(f"{counted(scored.training_group_rows, 'row')} whose {column} was in training")
    return " and ".join(parts)
