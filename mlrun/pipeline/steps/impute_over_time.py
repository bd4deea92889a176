"""Fills a gap from the past."""

from dataclasses import dataclass, replace

import numpy as np

from mlrun.core.errors import ConfigError
from mlrun.core.rows import Array, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.declaration import Learned, PlanContext, StepContext, step
from mlrun.pipeline.options import Options
from mlrun.pipeline.steps.impute import Fill, median_fill


@stored("step.carry_forward")
@dataclass(frozen=True, eq=False)
class CarryForward:
    # The distinct training times, ascending.
    times: Array
    # Row i holds each column's last value before times[i]; one more row holds the last of all.
    known: Array
    # For gaps that nothing precedes.
    otherwise: Fill

    def apply(self, rows: Rows) -> Array:
        # Rows that come without a time are taken to be later than training.
        moments = -1 if rows.time is None else np.searchsorted(self.times, rows.time)
        carried = np.where(np.isnan(rows.values), self.known[moments], rows.values)
        return self.otherwise.apply(replace(rows, values=carried))


def _plan_interpolate(options: Options, site: PlanContext) -> Options:
    if not site.outline.has_time:
        raise ConfigError("interpolate needs the rows' order in time.", hint="Set split.time, or use impute: median.")
    return options


@step(
    "impute",
    "interpolate",
    "The column's latest value among the earlier training rows, by split.time.",
    plan=_plan_interpolate,
)
def interpolate(rows: Rows, context: StepContext) -> Learned:
    assert rows.time is not None
    order = np.argsort(rows.time, kind="stable")
    times, starts = np.unique(rows.time[order], return_index=True)
    history = np.vstack([np.full(len(rows.features), np.nan), rows.values[order]])
    latest = np.maximum.accumulate(np.where(np.isnan(history), 0, np.arange(len(history))[:, np.newaxis]), axis=0)
    known = np.take_along_axis(history, latest[[*starts, len(rows)]], axis=0)
    return Learned(CarryForward(times, known, median_fill(rows.values)))
