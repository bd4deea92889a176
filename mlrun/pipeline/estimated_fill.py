"""What the imputers that read a row's other columns share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import StepContext
from mlrun.pipeline.statistics import extremes, sampled
from mlrun.pipeline.steps.scale import Rescale, standardiser

# Rows whose gaps are estimated at a time, which bounds the memory.
BATCH = 1000


@stored("step.estimated_fill")
@dataclass(frozen=True, eq=False)
class EstimatedFill:
    """Lets `estimator.complete` work on standardised rows, and keeps its answers within the training range."""

    estimator: Any
    standard: Rescale
    low: Array
    high: Array
    # Columns that training had no value for stay 0.
    empty: Array

    def apply(self, rows: Rows) -> Array:
        values = rows.values.copy()
        values[:, self.empty] = 0.0
        incomplete = np.flatnonzero(np.isnan(values).any(axis=1))
        for start in range(0, len(incomplete), BATCH):
            positions = incomplete[start : start + BATCH]
            batch = values[positions]
            completed = self.estimator.complete(self.standard.apply(Rows(batch, ())))
            estimates = np.clip(self.standard.invert(completed), self.low, self.high)
            values[positions] = np.where(np.isnan(batch), estimates, batch)
        return values


def prepare_fill(rows: Rows, context: StepContext, most_rows: int) -> tuple[EstimatedFill, Array]:
    """The fill, still without its estimator, and the standardised rows to learn that from."""
    low, high = extremes(rows.values)
    fill = EstimatedFill(None, standardiser(rows.values), np.nan_to_num(low), np.nan_to_num(high), np.isnan(low))
    table = fill.standard.apply(sampled(rows, most_rows, context.seed))
    table[:, np.isnan(table).all(axis=0)] = 0.0
    return fill, table
