"""Steps that the builder adds by itself, which have no name in the catalogue."""

from dataclasses import dataclass

import numpy as np

from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.stored import stored
from mlrun.pipeline.dates import Calendar
from mlrun.pipeline.declaration import Learned, StepContext
from mlrun.pipeline.stages import dense


@stored("step.gap_flags")
@dataclass(frozen=True)
class GapFlags:
    def apply(self, rows: Rows) -> Array:
        return np.isnan(rows.values).astype(np.float64)


@stored("step.densify")
@dataclass(frozen=True)
class Densify:
    def apply(self, rows: Rows) -> Array:
        return dense(rows.values)


def flag_name(column: str) -> str:
    return f"missing({column})"


def flag_gaps(rows: Rows, context: StepContext) -> Learned:
    flags = tuple(Feature(flag_name(feature.name), derived_from=feature.sources) for feature in rows.features)
    return Learned(GapFlags(), flags)


def expand_date(rows: Rows, context: StepContext, parts: tuple[str, ...]) -> Learned:
    (date,) = rows.features
    return Learned(Calendar(parts), tuple(Feature(f"{date.name}.{part}", derived_from=date.sources) for part in parts))


def densify(rows: Rows, context: StepContext) -> Learned:
    return Learned(Densify())
