"""Every column of a file beside its target, and the statistics that show whether rows depend on each other."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlrun.core.rows import Array, sample_positions, sample_size
from mlrun.core.task import Task
from mlrun.data.types.cells import Distinct, NearlyUnique
from mlrun.data.types.column import Column

MOST_SAMPLE_ROWS = 10_000
# A correlation is taken to be real once it is this many standard errors above 0.
STANDARD_ERRORS = 3
_FEWEST_SAMPLE_ROWS = 500
_SAMPLE_CELLS = 1_000_000
_MOST_CLASSES = 10
# Bounds on the linear model that gives the residuals, which keep it quick and stop it from overfitting.
_MOST_COVARIATES = 30
_MOST_TERMS = 100
_MOST_LEVELS = 60
_ROWS_PER_TERM = 5
# This penalty only keeps collinear terms solvable.
_RIDGE = 1e-6
# A variance below this is rounding error.
_NO_VARIANCE = 1e-12
# In a crossed design, at most this share of the rows repeats a pair of codes, and this share of what chance would give.
_MOST_REPEATED_PAIRS = 0.05
_MOST_OF_CHANCE_PAIRS = 0.1
# Chance must give this many repeated pairs for the lack of them to mean anything.
_FEWEST_CHANCE_PAIRS = 8


@dataclass(frozen=True, eq=False)
class LabelledTable:
    """The rows of a file that have a target. Every `rows` argument holds positions among them."""

    # All but the target, whether or not they are features.
    columns: Mapping[str, Column]
    # Where the rows are in the columns.
    positions: Array
    target: Array
    task: Task

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def sample(self) -> Array:
        """A fixed sample of the rows, in the file's order."""
        size = sample_size(len(self.columns), _SAMPLE_CELLS, _FEWEST_SAMPLE_ROWS, MOST_SAMPLE_ROWS)
        return sample_positions(len(self), size)

    @cached_property
    def names(self) -> list[str]:
        """The columns that can say something of more than one row."""
        return [name for name, column in self.columns.items() if not isinstance(column.contents, NearlyUnique)]

    @cached_property
    def covariates(self) -> list[str]:
        """The columns that stand for the rest of a row: a sample of them where the table is wide."""
        return [self.names[position] for position in sample_positions(len(self.names), _MOST_COVARIATES)]

    def values(self, name: str, rows: Array | slice) -> Array:
        """A column's numbers, seconds or category codes, with NaN for missing."""
        contents = self.columns[name].contents
        if not isinstance(contents, Distinct):
            numbers = contents[self.positions[rows]]
            return np.where(np.isfinite(numbers), numbers, np.nan)
        codes = contents.codes[self.positions[rows]]
        return np.where(codes < 0, np.nan, codes)

    def sampled_values(self, name: str) -> Array:
        """A column's `values` in the `sample`."""
        return self.values(name, self.sample)

    def is_categorical(self, name: str) -> bool:
        """Whether the column holds categories or text, and not numbers or dates."""
        return isinstance(self.columns[name].contents, Distinct)

    def outcome(self, rows: Array) -> Array:
        """The target as centred columns: ranks, which no outlier can sway, or indicators of the main classes."""
        target = self.target[rows]
        if self.task.is_classification:
            commonest = np.argsort(-np.bincount(target), kind="stable")[:_MOST_CLASSES]
            columns = (target[:, None] == commonest).astype(float)
        else:
            columns = ranks(target)[:, None]
        return columns - columns.mean(axis=0)

    def residuals(self, rows: Array, without: Collection[str]) -> Array:
        """What a linear model of the other columns leaves of the outcome."""
        design = self._design_matrix(rows, without)
        outcome = self.outcome(rows)
        gram = design.T @ design + _RIDGE * np.eye(design.shape[1])
        coefficients = np.linalg.solve(gram, design.T @ outcome)
        return outcome - design @ coefficients

    def _design_matrix(self, rows: Array, without: Collection[str]) -> Array:
        """An intercept and the terms of as many covariates as the rows can support, the narrowest first."""
        blocks = [self._terms(name, rows) for name in self.covariates if name not in without]
        chosen = [np.ones((len(rows), 1))]
        terms_left = min(_MOST_TERMS, len(rows) // _ROWS_PER_TERM)
        for block in sorted(blocks, key=lambda block: block.shape[1]):
            terms_left -= block.shape[1]
            if terms_left >= 0:
                chosen.append(block)
        return np.hstack(chosen)

    def _terms(self, name: str, rows: Array) -> Array:
        """The ranks of a number, or the dummy variables of a categorical. One with too many levels has no terms."""
        values = self.values(name, rows)
        if not self.is_categorical(name):
            return ranks(values)[:, None]
        codes = factorize(values)
        levels = codes.max() + 1
        if levels > _MOST_LEVELS:
            return np.empty((len(rows), 0))
        return (codes[:, None] == np.arange(1, levels)).astype(float)


def factorize(values: Array) -> Array:
    """Codes from 0 in the order of the values. Missing values share the last code."""
    return np.unique(values, return_inverse=True)[1]


def ranks(values: Array) -> Array:
    """Ranks between 0 and 1, with equal values sharing their mean rank."""
    codes = factorize(values)
    counts = np.bincount(codes)
    return (np.cumsum(counts) - counts / 2)[codes] / len(values)


def count_rises_and_falls(values: Array) -> tuple[int, int]:
    """How many values are above the one before them, and how many are below it."""
    steps = np.diff(values)
    return int(np.count_nonzero(steps > 0)), int(np.count_nonzero(steps < 0))


def group_means(values: Array, codes: Array) -> Array:
    """The mean of each column of `values` in each group, with a row for each code."""
    sums = np.column_stack([np.bincount(codes, column) for column in values.T])
    return sums / np.bincount(codes)[:, None]


def intraclass_correlation(values: Array, codes: Array) -> float:
    """The share of the variance that knowing a row's group removes: 0 if groups are arbitrary, 1 if uniform."""
    total = values.var(axis=0, ddof=1).sum()
    degrees_of_freedom = len(codes) - codes.max() - 1
    if total < _NO_VARIANCE or not degrees_of_freedom:
        return 0.0
    within = ((values - group_means(values, codes)[codes]) ** 2).sum() / degrees_of_freedom
    return float(1 - within / total)


def neighbour_correlation(values: Array, earlier: Array, later: Array) -> float:
    """How alike the paired rows are: 0 like any two rows, 1 if equal."""
    total = (values[earlier].var(axis=0) + values[later].var(axis=0)).sum()
    if total < _NO_VARIANCE:
        return 0.0
    mean_squared_difference = ((values[earlier] - values[later]) ** 2).mean(axis=0).sum()
    return float(1 - mean_squared_difference / total)


def are_crossed(first: Array, second: Array) -> bool:
    """Whether each pair of codes occurs once by design, as subjects and visits do: by chance many would recur."""
    observed = _count_repeated_pairs(first, second)
    if observed > _MOST_REPEATED_PAIRS * len(first):
        return False
    by_chance = _count_repeated_pairs(first, np.random.default_rng(0).permutation(second))
    return by_chance >= _FEWEST_CHANCE_PAIRS and observed <= _MOST_OF_CHANCE_PAIRS * by_chance


def _count_repeated_pairs(first: Array, second: Array) -> int:
    pairs = np.sort(first * (int(second.max()) + 1) + second)
    return int(np.count_nonzero(pairs[1:] == pairs[:-1]))
