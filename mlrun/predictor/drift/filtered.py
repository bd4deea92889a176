"""Measures drift without the rows that `data.where` would have kept out of training, since those differ by design."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlrun.core.findings import FindingKind
from mlrun.core.rows import Array
from mlrun.core.task import Task
from mlrun.core.wording import counted
from mlrun.data.dataset.new_rows import NewRows
from mlrun.data.dataset.schema import Schema
from mlrun.predictor.drift.monitor import DriftMonitor, DriftReport
from mlrun.predictor.drift.profile import FeatureProfile

OUTSIDE_FILTER = FindingKind(
    "outside-filter",
    "info",
    "Some predicted rows do not meet data.where. The model was neither trained nor scored on such rows.",
    "Trust their predictions less. To pick them out, derive the condition as a column and name it in --keep.",
)


class FilteredMonitor:
    """A `DriftMonitor` of the rows that meet the filter. If most do not, that is itself drift, and all rows count."""

    def __init__(self, profile: FeatureProfile, schema: Schema, task: Task) -> None:
        self._all = DriftMonitor(profile, schema, task)
        self._inside = DriftMonitor(profile, schema, task) if schema.plan.where else None
        self._rows = 0
        self._outside_rows = 0

    def add(self, batch: NewRows, predicted: Mapping[str, Array]) -> None:
        """Count one batch of new rows, with their columns of `predict`."""
        self._all.add(batch.rows, predicted)
        self._rows += len(batch.rows)
        if self._inside is None or batch.outside_filter is None:
            return
        inside = np.flatnonzero(~batch.outside_filter)
        self._outside_rows += len(batch.rows) - len(inside)
        if len(inside):
            self._inside.add(batch.rows.take(inside), {name: values[inside] for name, values in predicted.items()})

    def report(self) -> DriftReport:
        """The drift, and how many rows do not meet the filter."""
        if self._inside is None or not self._outside_rows:
            return self._all.report()
        are_few = 2 * self._outside_rows < self._rows
        report = (self._inside if are_few else self._all).report()
        message = (
            f"data.where would leave out {self._outside_rows:,} of {counted(self._rows, 'row')}. "
            f"They were predicted, but training had none like them.{' Drift is of the others.' if are_few else ''}"
        )
        return replace(report, findings=[*report.findings, OUTSIDE_FILTER(message)])
