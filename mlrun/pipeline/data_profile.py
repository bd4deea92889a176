"""The development rows in outline: enough to choose and refuse steps, and nothing that a step could learn from."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from mlrun.core.rows import Array, Feature, Rows
from mlrun.pipeline.dates import varying_parts
from mlrun.pipeline.levels import level_slots


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    type: str
    # In `Rows.values`; -1 for text.
    position: int = -1
    gaps: int = 0
    # A lower bound on its values, which the builder carries through the steps.
    lowest: float = 0.0
    # Of a categorical: how many levels occur, the missing one included.
    levels: int = 0
    ordered: bool = False
    # Of a date: the calendar parts that vary.
    parts: tuple[str, ...] = ()


@dataclass(frozen=True)
class DataProfile:
    rows: int
    columns: tuple[ColumnProfile, ...]
    has_time: bool
    lowest_target: float
    # Rows of each class that occurs; empty unless the target holds classes.
    class_sizes: tuple[int, ...]

    def of_type(self, *types: str) -> list[ColumnProfile]:
        return [column for column in self.columns if column.type in types]


# A search builds a recipe for each candidate from the same rows.
_OUTLINES: WeakKeyDictionary[Rows, DataProfile] = WeakKeyDictionary()


def outline_of(rows: Rows) -> DataProfile:
    if rows not in _OUTLINES:
        _OUTLINES[rows] = _read_outline(rows)
    return _OUTLINES[rows]


def _read_outline(rows: Rows) -> DataProfile:
    gaps = np.isnan(rows.values).sum(axis=0)
    lowest = np.fmin.reduce(rows.values, axis=0, initial=np.inf)
    columns = [
        _read_column(feature, rows.values[:, position], position, int(gaps[position]), float(lowest[position]))
        for position, feature in enumerate(rows.features)
    ]
    has_classes = rows.target is not None and rows.y.dtype.kind in "iu"
    return DataProfile(
        rows=len(rows),
        columns=(*columns, *(ColumnProfile(name, "text") for name in rows.text)),
        has_time=rows.time is not None,
        lowest_target=0.0 if rows.target is None else float(rows.y.min()),
        class_sizes=tuple(np.unique_counts(rows.y).counts.tolist()) if has_classes else (),
    )


def _read_column(feature: Feature, values: Array, position: int, gaps: int, lowest: float) -> ColumnProfile:
    levels = 0
    parts: tuple[str, ...] = ()
    if feature.type == "categorical":
        levels = int(np.count_nonzero(np.bincount(level_slots(values, len(feature.levels)))))
    elif feature.type == "date":
        parts = varying_parts(values)
    return ColumnProfile(feature.name, feature.type, position, gaps, lowest, levels, feature.ordered, parts)
