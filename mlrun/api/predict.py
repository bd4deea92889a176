"""`predict` and `load`."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from mlrun.core.data_argument import path_of
from mlrun.core.errors import UsageError
from mlrun.core.findings import Finding, distinct
from mlrun.core.library_warnings import quiet_libraries
from mlrun.core.progress import SILENT, Progress
from mlrun.data.dataset.drift import DriftWatch
from mlrun.data.dataset.new_rows import NewRows, stream_new_rows
from mlrun.data.io.writing import TableWriter, labelled
from mlrun.engine.exec.cores import usable_cores
from mlrun.predictor.predictor import Predictor
from mlrun.results.run import PredictionSummary
from mlrun.store.finding import RunReference, find_run
from mlrun.store.trust import trusted_predictor

_BATCHES_UNDER_WAY = 2


def load(run: RunReference = None, *, trust: bool = False) -> Predictor:
    """A run's model. `trust` allows one that holds a user's own class, whose code then runs."""
    return trusted_predictor(find_run(run), trust)


def predict(
    run: RunReference = None,
    *,
    data: Any,
    output: str | os.PathLike[str] | None = None,
    keep: Sequence[str] = (),
    interval: float | None = None,
    jobs: int | None = None,
    trust: bool = False,
    progress: Progress = SILENT,
) -> PredictionSummary:
    """Write one row for each row of `data`, in order and in bounded memory: to a file, or as CSV to stdout."""
    stored, path = find_run(run, progress), None if output is None else Path(output)
    source = path_of(data)
    if path and source and path.is_file() and source.is_file() and path.samefile(source):
        raise UsageError(f"The output would replace the data, {source}.", hint="Choose another --output.")
    predictor, threads = trusted_predictor(stored, trust), usable_cores(jobs or "auto")
    watch, count = DriftWatch(predictor.profile), 0
    findings: list[Finding] = []
    output_columns = partial(_output_columns, predictor, interval, threads)
    progress.stage("Predicting")
    # A pipe may block for good, and only the main thread can be interrupted.
    overlaps = threads > 1 and path is not None and (path.is_file() or not path.exists())
    with TableWriter(path) as table, quiet_libraries(), _predicting(output_columns, table, overlaps) as send:
        for batch in stream_new_rows(data, predictor.schema, predictor.task, keep=keep):
            send(batch)
            watch.add(batch.rows)
            findings += batch.findings
            count += len(batch.rows)
    findings = distinct(findings + watch.findings())
    return PredictionSummary(run=str(stored), rows=count, output=None if path is None else str(path), findings=findings)


def _output_columns(predictor: Predictor, interval: float | None, threads: int, batch: NewRows) -> dict[str, Any]:
    columns: dict[str, Any] = predictor.columns(batch.rows, interval, threads)
    if clash := columns.keys() & batch.kept.keys():
        raise UsageError(f"The kept column '{min(clash)}' has the name of an output column.", hint="Rename it.")
    if predictor.task.is_classification:
        columns["prediction"] = labelled(columns["prediction"], predictor.task.classes)
    return {**batch.kept, **columns}


@contextmanager
def _predicting(
    output_columns: Callable[[NewRows], dict[str, Any]], table: TableWriter, overlaps: bool
) -> Iterator[Callable[[NewRows], None]]:
    """With `overlaps`, one batch is predicted while the one before is written and the one after is read."""
    if not overlaps:
        yield lambda batch: table.write(output_columns(batch))
        return
    under_way: deque[Future[None]] = deque()

    def send(batch: NewRows) -> None:
        predicted = predicting.submit(output_columns, batch)
        under_way.append(writing.submit(lambda: table.write(predicted.result())))
        if len(under_way) > _BATCHES_UNDER_WAY:
            under_way.popleft().result()

    with ThreadPoolExecutor(1) as predicting, ThreadPoolExecutor(1) as writing:
        yield send
        for written in under_way:
            written.result()
