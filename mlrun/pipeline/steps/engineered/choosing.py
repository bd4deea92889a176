"""Chooses the columns, and the pairs of them, that new features are made from."""

import math
from collections.abc import Callable, Iterable
from itertools import combinations, product
from typing import TypeVar

import numpy as np

from mlrun.core.rows import Array, Rows, dense_codes
from mlrun.pipeline.declaration import StepContext
from mlrun.pipeline.statistics import sample_rows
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
        self._cross_fitter = CrossFitter(Outcomes.of_target(rows, context.task), context.splitter.folds(rows, _FOLDS))
        self._levels = [number_values(column) for column in rows.values.T]
        self._n_levels = [int(levels.max()) + 1 for levels in self._levels]
        positions = range(len(rows.features))
        # The cross-fitted target means by level, and by bin.
        self._by_level = {at: self._cross_fitter.means(self._levels[at]) for at in filter(self._is_discrete, positions)}
        self._ranks = {at: self._ranks_of(at, context) for at in filter(self._is_continuous, positions)}
        self._by_bin = {at: self._cross_fitter.means(self._bins(at, _BINS)) for at in self._ranks}
        self._discrete = self._strongest_first(self._by_level)
        self._continuous = self._strongest_first(self._by_bin)[:_MAX_PAIRED_COLUMNS]

    def single_columns(self, count: int) -> list[Columns]:
        """The categorical or often repeated numeric columns whose levels say most about the target."""
        columns = [column for column in self._discrete if self._n_levels[column] >= _MIN_LEVELS]
        return [(column,) for column in columns[:count]]

    def level_pairs(self, count: int) -> list[Columns]:
        """The pairs of such columns whose combinations say most beyond the two columns apart."""

        def gain(pair: Columns) -> float:
            return self._gain([self._levels[column] for column in pair], [self._by_level[column] for column in pair])

        return _best(combinations(sorted(self._discrete[:_MAX_PAIRED_COLUMNS]), 2), gain, count)

    def planes(self, count: int) -> list[Columns]:
        """The pairs of continuous columns whose grid says most beyond the two columns apart."""
        n_bins = math.isqrt(len(self._rows) // _ROWS_PER_GRID_CELL)
        bins = {column: self._bins(column, n_bins) for column in self._continuous}

        def gain(pair: Columns) -> float:
            return self._gain([bins[column] for column in pair], [self._by_bin[column] for column in pair])

        return _best(combinations(sorted(self._continuous), 2), gain, count)

    def groupings(self, count: int) -> list[Columns]:
        """The pairs of a categorical and a continuous column in which the first explains most of the second."""
        categories = [
            column
            for column in self._discrete
            if self._rows.features[column].type == "categorical" and self._n_levels[column] >= _MIN_LEVELS
        ]
        centred = {column: centred_column(self._rows, column)[0] for column in self._continuous}

        def explained_share(pair: Columns) -> float:
            category, column = pair
            outcomes = centred[column]
            levels = self._levels[category]
            means = outcomes.means(levels, self._n_levels[category])[levels]
            return (outcomes.weight @ means**2 / (outcomes.weight @ outcomes.values**2)).item()

        return _best(product(categories[:_MAX_PAIRED_COLUMNS], self._continuous), explained_share, count)

    def _is_discrete(self, column: int) -> bool:
        n_levels = self._n_levels[column]
        is_repeated = n_levels * _MIN_ROWS_PER_VALUE <= len(self._rows)
        return n_levels > 1 and (is_repeated or self._rows.features[column].type == "categorical")

    def _is_continuous(self, column: int) -> bool:
        return self._rows.features[column].type == "numeric" and self._n_levels[column] >= _MIN_CONTINUOUS_VALUES

    def _ranks_of(self, column: int, context: StepContext) -> Array:
        return ranked_points(self._rows, (column,), fit_ranks(self._rows, (column,), context))[:, 0]

    def _bins(self, column: int, n_bins: int) -> Array:
        """About equally filled bins, and one more for missing values."""
        return dense_codes(np.minimum(np.floor(self._ranks[column] * n_bins), n_bins - 1))

    def _strongest_first(self, means: dict[int, Array]) -> list[int]:
        return sorted(means, key=lambda column: -self._explained([means[column]]))

    def _gain(self, cells: list[Array], means_apart: list[Array]) -> float:
        first, second = cells
        means_together = self._cross_fitter.means(dense_codes(first * (second.max() + 1) + second))
        return self._explained([*means_apart, means_together]) - self._explained(means_apart)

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
