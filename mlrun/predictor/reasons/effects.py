"""Each column's effect by itself: its partial dependence over the background rows, tabulated once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from mlrun.core.rows import Array, Rows, column_names, column_values

# From rows to scores of shape (rows, outputs).
Scorer: TypeAlias = Callable[[Rows], Array]

CELLS_AT_ONCE = 8_000_000
# What tabulating may cost. Within it, every value is tried in every background row.
_MOST_PREDICTED_ROWS = 80_000
_MOST_PREDICTED_CELLS = 60_000_000


def swapped(rows: Rows, donors: Rows, columns: Array, donor_rows: Array) -> Rows:
    """Overwrite one cell in each of the rows, which must be a copy: that of its column, with its donor's."""
    width = len(rows.features)
    at = np.flatnonzero(columns < width)
    rows.values[at, columns[at]] = donors.values[donor_rows[at], columns[at]]
    for column, name in enumerate(rows.text, start=width):
        at = np.flatnonzero(columns == column)
        rows.text[name][at] = donors.text[name][donor_rows[at]]
    return rows


@dataclass(frozen=True, eq=False)
class MainEffect:
    """How far a column's value alone moves the scores, and how much that varies with the rest of the row."""

    # Ascending, with any missing value last.
    knots: Array
    # Both of shape (knots, outputs).
    effects: Array
    variations: Array
    # Whether a value between two knots has an effect between theirs.
    is_numeric: bool

    def at(self, cells: Array, outputs: Array) -> tuple[Array, Array, Array]:
        """For each cell and its output: the effect, its variation, and whether the table covers that value."""
        upper = np.searchsorted(self.knots, cells)
        is_knot = np.searchsorted(self.knots, cells, side="right") > upper
        upper = upper.clip(max=len(self.knots) - 1)
        lower = (upper - 1).clip(min=0)
        is_between = np.zeros(len(cells), dtype=bool)
        nearness = np.zeros(len(cells))
        if self.is_numeric:
            low, high = self.knots[lower], self.knots[upper]
            is_between = (low < cells) & (cells < high)
            np.divide(high - cells, high - low, out=nearness, where=is_between)
        is_covered = is_knot | is_between

        def read(table: Array) -> Array:
            return is_covered * (nearness * table[lower, outputs] + (1 - nearness) * table[upper, outputs])

        return read(self.effects), read(self.variations), is_covered

    def at_each_output(self, cells: Array) -> Array:
        """The effects of these cells, with shape (cells, outputs)."""
        count = self.effects.shape[1]
        return self.at(cells.repeat(count), np.tile(np.arange(count), len(cells)))[0].reshape(-1, count)


def tabulate_effects(score: Scorer, background: Rows, quantiles: Array) -> list[MainEffect]:
    """Try each column's typical values in the background rows."""
    donors = replace(background, values=np.vstack([background.values, quantiles]))
    columns = range(len(column_names(background)))
    knot_rows = [_knot_rows(donors, column, len(background)) for column in columns]
    counts = [len(each) for each in knot_rows]
    knot_columns = np.repeat(columns, counts)
    knot_donors = np.concatenate(knot_rows)

    affordable = min(_MOST_PREDICTED_ROWS, _MOST_PREDICTED_CELLS // len(columns)) // len(knot_donors)
    contexts = background.take(slice(max(affordable, 1)))
    plain = score(contexts)
    step = max(CELLS_AT_ONCE // (len(contexts) * len(columns)), 1)
    changes = []
    for start in range(0, len(knot_donors), step):
        knots = np.arange(start, min(start + step, len(knot_donors))).repeat(len(contexts))
        copies = contexts.take(np.arange(len(knots)) % len(contexts))
        scores = score(swapped(copies, donors, knot_columns[knots], knot_donors[knots]))
        changes.append(scores.reshape(-1, *plain.shape) - plain)
    by_column = np.split(np.concatenate(changes), np.cumsum(counts)[:-1])
    return [
        _main_effect(
            column_values(donors, column)[knot_rows[column]],
            by_column[column],
            column_values(background, column),
            _is_numeric(background, column),
        )
        for column in columns
    ]


def _is_numeric(rows: Rows, column: int) -> bool:
    """A date does not count: its weekday and month change from one value to the next."""
    return column < len(rows.features) and rows.features[column].type == "numeric"


def _knot_rows(donors: Rows, column: int, background_count: int) -> Array:
    """The donors with the values to try, in ascending order. Of a number, the background adds only a missing value."""
    cells = column_values(donors, column)
    candidates = np.arange(len(cells))
    if _is_numeric(donors, column):
        candidates = candidates[(candidates >= background_count) | np.isnan(cells)]
    return candidates[np.unique(cells[candidates], return_index=True)[1]]


def _main_effect(knots: Array, changes: Array, background_cells: Array, is_numeric: bool) -> MainEffect:
    """`changes` has shape (knots, contexts, outputs), and the contexts are the first background rows."""
    means = changes.mean(axis=1)
    typical = MainEffect(knots, means, means, is_numeric).at_each_output(background_cells)
    replaced = typical[: changes.shape[1]]
    return MainEffect(knots, means - typical.mean(axis=0), (changes + replaced).std(axis=1), is_numeric)
