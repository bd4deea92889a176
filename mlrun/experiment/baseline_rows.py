"""The rows on which `evaluate --baseline` can score two models fairly."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlrun.analysis.pairing import as_task
from mlrun.core.errors import DataError, UsageError
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.experiment.run_data import own_data
from mlrun.experiment.scored_rows import Scored, rows_of_file, stored_rows
from mlrun.store.stored_run import StoredRun


def rows_new_to_both(
    run: StoredRun, baseline: StoredRun, source: Any, trust: bool, jobs: int | None
) -> tuple[Scored, Scored]:
    """Both models' predictions for the rows that neither was trained on."""
    if not run.task.is_supervised or _what_it_predicts(run) != _what_it_predicts(baseline):
        raise UsageError(
            f"{run} and {baseline} do not predict the same thing.",
            hint="A baseline needs the same target column, task and classes.",
        )
    if source is not None:
        pair = rows_of_file(run, source, trust, jobs), rows_of_file(baseline, source, trust, jobs, run)
    elif not len(run.held_out.test.row_numbers):
        raise UsageError(f"{run} has no test rows to score the baseline on.", hint="Give new rows with --data.")
    elif _same_table(run, baseline):
        pair = stored_rows(run), stored_rows(baseline)
    else:
        config, _ = own_data(run)
        tested_file = config.data.test_path or config.data.path
        pair = stored_rows(run), rows_of_file(baseline, tested_file, trust, jobs, run)
    shared = np.intersect1d(_unseen_rows(pair[0]), _unseen_rows(pair[1]))
    if not len(shared):
        raise DataError("Every row was used to train one model or the other.", hint="Give new rows with --data.")
    first, second = (scored.only(shared) for scored in pair)
    second = replace(second, predictions=_on_terms_of(first.predictions, second.predictions))
    return replace(first, description=f"{first.description} that neither model was trained on"), second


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


def _unseen_rows(scored: Scored) -> Array:
    if scored.trained_on is None:
        return scored.row_numbers
    seen, group = scored.trained_on, scored.predictions.group
    if group is not None and scored.predictions.time is None:
        # A new visit of a patient whom the model knows is no fair test either.
        seen = np.isin(group, group[seen])
    return scored.row_numbers[~seen]
