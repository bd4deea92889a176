"""Chooses the columns, and the pairs of them, that new features are made from."""

import math
from collections.abc import Callable, Iterable
from itertools import combinations, product
from typing import TypeVar

import numpy as np

from mlrun.core.rows import Array, Rows, dense_codes
from mlrun.pipeline.declaration import StepContext
from mlrun.pipeline.statistics import sample_rows
from mlrun.pipeline.steps.encode import is_target_mean
from mlrun.pipeline.steps.engineered.means import Columns, CrossFitter, Outcomes, centred_column, number_values
from mlrun.pipeline.steps.engineered.neighbours import fit_ranks, ranked_points

T = TypeVar("T")

_SAMPLE_ROWS = 8000
_FOLDS = 3
# Of each kind of column, only this many of the strongest are paired.
_MAX_PAIRED_COLUMNS = 14
# A numeric column's values count as levels if they have this many rows each, on average.
_MIN_ROWS_PER_VALUE = 20
# A tree sorts out fewer levels than this by itself.
_MIN_LEVELS = 4
_MIN_CONTINUOUS_VALUES = 20
# A continuous column is judged by this many bins, and a pair by a grid with about this many rows in a cell.
_BINS = 32
_ROWS_PER_GRID_CELL = 12


class Chooser:
    """Ranks candidates on a sample of the training rows, by how well their cross-fitted means predict the target."""

    def __init__(self, rows: Rows, context: StepContext) -> None:
        self._rows = rows = sample_rows(rows, _SAMPLE_ROWS, context.seed)
        self._context = context
        self._cross_fitter = CrossFitter(Outcomes.of_target(rows, context.task), context.splitter.folds(rows, _FOLDS))
        # A target-encoded column has other values in the training rows than in any later row.
        positions = [at for at, feature in enumerate(rows.features) if not is_target_mean(feature)]
        self._n_levels = {at: int(self._levels(at).max()) + 1 for at in positions}
        # Only each column's strength is kept, since its levels and means would take several times the table's memory.
        self._discrete = self._strongest_first(filter(self._is_discrete, positions), self._levels)
        continuous = self._strongest_first(filter(self._is_continuous, positions), self._bins)
        self._continuous = continuous[:_MAX_PAIRED_COLUMNS]

    def single_columns(self, count: int) -> list[Columns]:
        """The categorical or often repeated numeric columns whose levels say most about the target."""
        columns = [column for column in self._discrete if self._n_levels[column] >= _MIN_LEVELS]
        return [(column,) for column in columns[:count]]

    def level_pairs(self, count: int) -> list[Columns]:
        """The pairs of such columns whose combinations say most beyond the two columns apart."""
        levels = {column: self._levels(column) for column in self._discrete[:_MAX_PAIRED_COLUMNS]}
        return self._best_pairs(levels, levels, count)

    def planes(self, count: int) -> list[Columns]:
        """The pairs of continuous columns whose grid says most beyond the two columns apart."""
        n_bins = math.isqrt(len(self._rows) // _ROWS_PER_GRID_CELL)
        grid = {column: self._bins(column, n_bins) for column in self._continuous}
        return self._best_pairs(grid, {column: self._bins(column) for column in self._continuous}, count)

    def groupings(self, count: int) -> list[Columns]:
        """The pairs of a categorical and a continuous column in which the first explains most of the second."""
        categories = [
            column
            for column in self._discrete
            if self._rows.features[column].type == "categorical" and self._n_levels[column] >= _MIN_LEVELS
        ]
        levels_of = {column: self._levels(column) for column in categories[:_MAX_PAIRED_COLUMNS]}
        centred = {column: centred_column(self._rows, column)[0] for column in self._continuous}

        def explained_share(pair: Columns) -> float:
            category, column = pair
            outcomes = centred[column]
            levels = levels_of[category]
            means = outcomes.means(levels, self._n_levels[category])[levels]
            return (outcomes.weight @ means**2 / (outcomes.weight @ outcomes.values**2)).item()

        return _best(product(levels_of, self._continuous), explained_share, count)

    def _is_discrete(self, column: int) -> bool:
        n_levels = self._n_levels[column]
        is_repeated = n_levels * _MIN_ROWS_PER_VALUE <= len(self._rows)
        return n_levels > 1 and (is_repeated or self._rows.features[column].type == "categorical")

    def _is_continuous(self, column: int) -> bool:
        return self._rows.features[column].type == "numeric" and self._n_levels[column] >= _MIN_CONTINUOUS_VALUES

    def _levels(self, column: int) -> Array:
        return number_values(self._rows.values[:, column])

    def _bins(self, column: int, n_bins: int = _BINS) -> Array:
        """About equally filled bins, and one more for missing values."""
        ranks = ranked_points(self._rows, (column,), fit_ranks(self._rows, (column,), self._context))[:, 0]
        return dense_codes(np.minimum(np.floor(ranks * n_bins), n_bins - 1))

    def _strongest_first(self, columns: Iterable[int], cells_of: Callable[[int], Array]) -> list[int]:
        return sorted(columns, key=lambda column: -self._explained([self._cross_fitter.means(cells_of(column))]))

    def _best_pairs(self, cells_in_pair: dict[int, Array], cells_alone: dict[int, Array], count: int) -> list[Columns]:
        """The pairs whose combined cells say most beyond the two columns apart. The cells are given by column."""
        means_alone = {column: self._cross_fitter.means(cells) for column, cells in cells_alone.items()}

        def gain(pair: Columns) -> float:
            first, second = (cells_in_pair[column] for column in pair)
            apart = [means_alone[column] for column in pair]
            together = self._cross_fitter.means(dense_codes(first * (second.max() + 1) + second))
            return self._explained([*apart, together]) - self._explained(apart)

        return _best(combinations(sorted(cells_in_pair), 2), gain, count)

    def _explained(self, means: list[Array]) -> float:
        """The sum of squares that a regression on these means explains, or 0 if the last one's slope is negative."""
        target = self._cross_fitter.target
        design = np.array([each.ravel() for each in means])
        weighted = design * np.repeat(target.weight, len(target.names))
        moments = weighted @ target.values.ravel()
        slopes = np.linalg.lstsq(weighted @ design.T, moments, rcond=None)[0]
        return float(slopes @ moments) if slopes[-1] > 0 else 0.0


def _best(candidates: Iterable[T], merit: Callable[[T], float], count: int) -> list[T]:
    """At most `count` candidates of positive merit, best first."""
    merits = {candidate: merit(candidate) for candidate in candidates} if count else {}
    useful = [candidate for candidate in merits if merits[candidate] > 0]
    return sorted(useful, key=lambda candidate: -merits[candidate])[:count]
