"""The rows on which `evaluate --baseline` can score two models fairly."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mlrun.analysis.pairing import as_task
from mlrun.core.errors import DataError, UsageError
from mlrun.core.findings import FindingKind
from mlrun.core.predictions import Predictions
from mlrun.evaluation.scored_rows import Scored, rows_of_file, stored_rows
from mlrun.evaluation.trained_rows import GROUPS_NOT_CHECKED
from mlrun.store.run_data import own_data
from mlrun.store.stored_run import StoredRun

SCORED_BEFORE_REFIT = FindingKind(
    "scored-before-refit",
    "info",
    "A saved model has learned from every row of the file, so the model from before its refit was compared.",
    "To compare the saved models, give rows that are later than the data of both.",
)


def rows_new_to_both(
    run: StoredRun, baseline: StoredRun, source: Any, trust: bool, jobs: int | None
) -> tuple[Scored, Scored]:
    """Both models' predictions for the rows that neither was trained on."""
    if not run.task.is_supervised or _what_it_predicts(run) != _what_it_predicts(baseline):
        raise UsageError(
            f"{run} and {baseline} do not predict the same thing.",
            hint="A baseline needs the same target column, task and classes.",
        )
    for pair in _ways_to_score(run, baseline, source, trust, jobs):
        shared = np.intersect1d(pair[0].unseen_rows, pair[1].unseen_rows)
        if len(shared):
            break
    else:
        raise DataError("Every row was used to train one model or the other.", hint="Give new rows with --data.")
    first, second = (scored.only(shared) for scored in pair)
    second = replace(second, predictions=_on_terms_of(first.predictions, second.predictions), new_class=first.new_class)
    unchecked = [finding for finding in second.findings if finding.code == GROUPS_NOT_CHECKED.code]
    description = f"{first.description} that neither model was trained on"
    return replace(first, description=description, findings=first.findings + unchecked), second


def _ways_to_score(
    run: StoredRun, baseline: StoredRun, source: Any, trust: bool, jobs: int | None
) -> Iterator[tuple[Scored, Scored]]:
    """Both models' predictions, the best way first."""
    if source is not None:
        yield rows_of_file(run, source, trust, jobs), rows_of_file(baseline, source, trust, jobs, run)
        # Refitted models know every row of their own file, but each was tested before it learned the latest ones.
        if run.has_tested_model or baseline.has_tested_model:
            ours = rows_of_file(run, source, trust, jobs, as_tested=True)
            note = SCORED_BEFORE_REFIT("No row is new to both saved models, so they were scored as they were tested.")
            ours = replace(ours, findings=[*ours.findings, note])
            yield ours, _baseline_for(ours, run, baseline, source, trust, jobs)
    elif not len(run.held_out.test.row_numbers):
        raise UsageError(f"{run} has no test rows to score the baseline on.", hint="Give new rows with --data.")
    elif _same_table(run, baseline):
        yield stored_rows(run), stored_rows(baseline)
    else:
        config, _ = own_data(run)
        ours = stored_rows(run)
        yield ours, _baseline_for(ours, run, baseline, config.data.test_path or config.data.path, trust, jobs)


def _baseline_for(
    ours: Scored, run: StoredRun, baseline: StoredRun, source: Any, trust: bool, jobs: int | None
) -> Scored:
    """The baseline's saved model, unless it has learned from the period in which the run is tested.

    It would then win by its fresher rows alone, even on the rows after them. The model before its refit cannot.
    """
    theirs = rows_of_file(baseline, source, trust, jobs, run)
    learned = np.setdiff1d(theirs.row_numbers, theirs.unseen_rows)
    if baseline.has_tested_model and np.isin(learned, ours.unseen_rows).any():
        return rows_of_file(baseline, source, trust, jobs, run, as_tested=True)
    return theirs


def _what_it_predicts(run: StoredRun) -> tuple[str | None, str, set[str]]:
    return run.result.data.target, run.task.name, set(run.task.classes)


def _on_terms_of(ours: Predictions, theirs: Predictions) -> Predictions:
    """Their output with our weights and positive class. Which class is the rarer can change as the data grows."""
    theirs = as_task(theirs, ours.task)
    return replace(ours, output=theirs.output, threshold=theirs.threshold, feature_count=theirs.feature_count)


def _same_table(run: StoredRun, baseline: StoredRun) -> bool:
    """Whether the baseline's stored test predictions can be matched with the run's by row number."""
    ours, theirs = (
        (each.result.data.hash, each.config.data.sheet, each.config.data.header, each.config.data.skip_lines)
        for each in (run, baseline)
    )
    return ours == theirs and len(baseline.held_out.test.row_numbers) > 0
