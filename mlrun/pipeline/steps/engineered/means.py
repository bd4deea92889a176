"""Weighted means for each cell of a table. A cell is a value of one column, or a combination of values of two."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlrun.core.folds import Fold
from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.stored import stored
from mlrun.core.task import Task
from mlrun.pipeline.declaration import StepResult

# The positions of the columns that a new feature is made from.
Columns = tuple[int, ...]

# Each cell also gets this many rows' worth of the overall mean.
_SMOOTHING_ROWS = 5.0
# Every class would multiply the new columns, so only the most frequent classes get any.
MAX_CLASSES = 4


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What is averaged, shape (rows, outputs), with each output's name and each row's weight."""

    values: Array
    weight: Array
    names: tuple[str, ...]

    @classmethod
    def of_target(cls, rows: Rows, task: Task) -> "Outcomes":
        """The value, the positive class, or a 0/1 column for each of the most frequent classes."""
        if task.kind != "multiclass":
            return cls(rows.y[:, np.newaxis].astype(np.float64), rows.relative_weight, ("target",))
        by_frequency = np.argsort(-np.bincount(rows.y, minlength=len(task.classes)), kind="stable")
        classes = np.sort(by_frequency[:MAX_CLASSES])
        names = tuple(f"target={task.classes[index]}" for index in classes)
        return cls((rows.y[:, np.newaxis] == classes).astype(np.float64), rows.relative_weight, names)

    def standardised(self, positions: Array | slice = slice(None)) -> "Outcomes":
        """The outcomes at these positions, centred and scaled by their own mean and spread."""
        weight = self.weight[positions]
        values = self.values[positions]
        deviations = values - weight @ values / weight.sum()
        # Rounding leaves a constant with tiny deviations, which scaling would blow up.
        deviations[:, np.ptp(values, axis=0) == 0] = 0.0
        spread = np.sqrt((weight @ deviations**2).mean() / weight.sum())
        return Outcomes(deviations / (spread or 1.0), weight, self.names)

    def means(self, cells: Array, n_cells: int) -> Array:
        """Each cell's mean, shrunk towards 0, given the cell of each row. Shape (cells, outputs)."""
        sums = np.column_stack([np.bincount(cells, self.weight * output, n_cells) for output in self.values.T])
        return sums / (np.bincount(cells, self.weight, n_cells) + _SMOOTHING_ROWS)[:, np.newaxis]


class CrossFitter:
    """Gives each training row values that come from other folds. Rows that no fold scores get a neutral 0."""

    def __init__(self, target: Outcomes, folds: Sequence[Fold]) -> None:
        self.target = target.standardised()
        # Each fold with the target of its training rows.
        self.folds = [(fold, target.standardised(fold.train)) for fold in folds]

    def means(self, cells: Array) -> Array:
        """Each row's mean target in its cell, given the cells as numbers from 0."""
        n_cells = cells.max() + 1
        means = np.zeros(self.target.values.shape)
        for fold, known in self.folds:
            means[fold.valid] = known.means(cells[fold.train], n_cells)[cells[fold.valid]]
        return means


def _comparable(column: Array) -> Array:
    """Missing values become infinity, which equals itself and so can be looked up."""
    return np.where(np.isnan(column), np.inf, column)


def number_values(column: Array) -> Array:
    """The column's distinct values numbered from 0, with missing as a value of its own."""
    return np.unique(_comparable(column), return_inverse=True)[1]


def _find(known: Array, wanted: Array) -> Array:
    """The position of each wanted value among the sorted known ones, or their count where it is not there."""
    positions = np.searchsorted(known, wanted)
    is_known = known.take(positions, mode="clip") == wanted
    return np.where(is_known, positions, len(known))


def _cell_keys(table: Array, columns: Columns, values: Sequence[Array]) -> Array:
    keys = np.zeros(len(table), dtype=np.int64)
    for column, known in zip(columns, values, strict=True):
        keys = keys * (len(known) + 1) + _find(known, _comparable(table[:, column]))
    return keys


@stored("step.cell_means")
@dataclass(frozen=True, eq=False)
class CellMeans:
    """Looks up each row's cell, and gives that cell's means. A cell that training did not have gives 0."""

    columns: Columns
    # For each column, its distinct training values in order.
    values: tuple[Array, ...]
    # The cells that training had, in order.
    keys: Array
    # Shape (cells + 1, outputs). The last row is for every other cell.
    means: Array

    def apply(self, rows: Rows) -> Array:
        return self.means[_find(self.keys, _cell_keys(rows.values, self.columns, self.values))]


def _fit_cell_means(table: Array, columns: Columns, outcomes: Outcomes) -> tuple[CellMeans, Array]:
    """The means, and the cell of each training row."""
    values = tuple(np.unique(_comparable(table[:, column])) for column in columns)
    keys, cells = np.unique(_cell_keys(table, columns, values), return_inverse=True)
    return CellMeans(columns, values, keys, outcomes.means(cells, len(keys) + 1)), cells


def derived_feature(rows: Rows, columns: Columns, suffix: str) -> Feature:
    """The feature `a.suffix` or `a&b.suffix`."""
    features = [rows.features[column] for column in columns]
    name = "&".join(feature.name for feature in features)
    sources = dict.fromkeys(source for feature in features for source in feature.sources)
    return Feature(f"{name}.{suffix}", derived_from=tuple(sources))


def fit_target_means(rows: Rows, columns: Columns, cross_fitter: CrossFitter) -> StepResult:
    """New columns with the mean target of each cell of `columns`."""
    means, cells = _fit_cell_means(rows.values, columns, cross_fitter.target)
    features = tuple(derived_feature(rows, columns, f"mean({name})") for name in cross_fitter.target.names)
    return StepResult(means, features, cross_fitter.means(cells))


@stored("step.group_deviation")
@dataclass(frozen=True, eq=False)
class GroupDeviation:
    """Gives two columns: a numeric column's mean in the row's category, and the row's difference from that mean."""

    column: int
    overall_mean: float
    # How far each category's mean lies from the overall one.
    offsets: CellMeans

    def apply(self, rows: Rows) -> Array:
        means = self.overall_mean + self.offsets.apply(rows)[:, 0]
        return np.column_stack([means, rows.values[:, self.column] - means])


def centred_column(rows: Rows, column: int) -> tuple[Outcomes, float]:
    """A numeric column less its mean, and that mean. Missing values weigh nothing, and not all may be missing."""
    values = rows.values[:, column]
    is_present = ~np.isnan(values)
    weight = rows.relative_weight * is_present
    mean = float(np.average(values[is_present], weights=weight[is_present]))
    deviations = np.where(is_present, values - mean, 0.0)
    return Outcomes(deviations[:, np.newaxis], weight, (rows.features[column].name,)), mean


def fit_group_deviation(rows: Rows, category: int, column: int) -> StepResult:
    """New columns with the mean of `column` in each level of `category`, and the deviation from it."""
    outcomes, mean = centred_column(rows, column)
    offsets, _ = _fit_cell_means(rows.values, (category,), outcomes)
    group = rows.features[category]
    number = rows.features[column]
    sources = (*group.sources, *number.sources)
    mean_name = f"{group.name}.mean({number.name})"
    features = tuple(Feature(name, derived_from=sources) for name in (mean_name, f"{number.name}-{mean_name}"))
    return StepResult(GroupDeviation(column, mean, offsets), features)
