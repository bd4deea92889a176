"""Every column of a file beside its target, and the statistics that show whether rows depend on each other."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlrun.core.rows import Array
from mlrun.core.task import Task
from mlrun.data.arrays import spread
from mlrun.data.types.column import Column
from mlrun.data.types.distinct import Distinct, NearlyUnique

SAMPLE_ROWS = 10_000
_MOST_CELLS = 1_000_000
_FEWEST_SAMPLE_ROWS = 500
_MOST_CLASSES = 10
_MOST_COVARIATES = 30
_MOST_TERMS = 100
_MOST_LEVELS = 60
_ROWS_PER_TERM = 5


@dataclass(frozen=True, eq=False)
class Survey:
    """The rows that have a target. Every `rows` argument holds positions among them."""

    columns: Mapping[str, Column]
    # Where those rows are in the columns.
    positions: Array
    target: Array
    task: Task

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def sample(self) -> Array:
        """A fixed sample of the rows, in the file's order."""
        affordable = max(_MOST_CELLS // max(len(self.columns), 1), _FEWEST_SAMPLE_ROWS)
        return spread(len(self), min(SAMPLE_ROWS, affordable))

    @cached_property
    def names(self) -> list[str]:
        """The columns that can say something of more than one row."""
        return [name for name, column in self.columns.items() if not isinstance(column.contents, NearlyUnique)]

    @cached_property
    def covariates(self) -> list[str]:
        """The columns that stand for the rest of a row: an even selection where the table is wide."""
        return [self.names[position] for position in spread(len(self.names), _MOST_COVARIATES)]

    def values(self, name: str, rows: Array | slice) -> Array:
        """Numbers, seconds or the codes of words, with NaN for missing."""
        contents = self.columns[name].contents
        if not isinstance(contents, Distinct):
            numbers = contents[self.positions[rows]]
            return np.where(np.isfinite(numbers), numbers, np.nan)
        codes = contents.codes[self.positions[rows]]
        return np.where(codes < 0, np.nan, codes)

    def is_words(self, name: str) -> bool:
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
        terms = [np.ones((len(rows), 1))]
        room = min(_MOST_TERMS, len(rows) // _ROWS_PER_TERM)
        blocks = [self._terms(name, rows) for name in self.covariates if name not in without]
        for block in sorted(blocks, key=lambda block: block.shape[1]):
            room -= block.shape[1]
            if room >= 0:
                terms.append(block)
        design, outcome = np.hstack(terms), self.outcome(rows)
        # The small penalty only keeps collinear terms solvable.
        gram = design.T @ design + 1e-6 * np.eye(design.shape[1])
        return outcome - design @ np.linalg.solve(gram, design.T @ outcome)

    def _terms(self, name: str, rows: Array) -> Array:
        values = self.values(name, rows)
        if not self.is_words(name):
            return ranks(values)[:, None]
        codes = codes_of(values)
        levels = codes.max() + 1
        return (codes[:, None] == np.arange(1, levels if levels <= _MOST_LEVELS else 1)).astype(float)


def codes_of(values: Array) -> Array:
    """From 0 in the order of the values. Missing values share the last code."""
    return np.unique(values, return_inverse=True)[1]


def ranks(values: Array) -> Array:
    """Between 0 and 1, with equal values sharing their mean rank."""
    codes = codes_of(values)
    counts = np.bincount(codes)
    return (np.cumsum(counts) - counts / 2)[codes] / len(values)


def group_means(values: Array, codes: Array) -> Array:
    """A row for each code, of the means of each column of `values`."""
    sums = np.column_stack([np.bincount(codes, column) for column in values.T])
    return sums / np.bincount(codes)[:, None]


def intraclass_correlation(values: Array, codes: Array) -> float:
    """The share of the variance that knowing a row's group removes: 0 if groups are arbitrary, 1 if uniform."""
    total = values.var(axis=0, ddof=1).sum()
    freedom = len(codes) - codes.max() - 1
    if total < 1e-12 or not freedom:
        return 0.0
    within = ((values - group_means(values, codes)[codes]) ** 2).sum() / freedom
    return float(1 - within / total)


def neighbour_correlation(values: Array, earlier: Array, later: Array) -> float:
    """How alike the paired rows are: 0 like any two rows, 1 if equal."""
    total = (values[earlier].var(axis=0) + values[later].var(axis=0)).sum()
    if total < 1e-12:
        return 0.0
    return float(1 - ((values[earlier] - values[later]) ** 2).mean(axis=0).sum() / total)


def are_crossed(first: Array, second: Array) -> bool:
    """Whether each pair of codes occurs once by design, as subjects and visits do: by chance many would recur."""

    def repeats(partner: Array) -> int:
        pairs = np.sort(first * (int(second.max()) + 1) + partner)
        return int(np.count_nonzero(pairs[1:] == pairs[:-1]))

    observed = repeats(second)
    if observed > 0.05 * len(first):
        return False
    by_chance = repeats(np.random.default_rng(0).permutation(second))
    return by_chance >= 8 and observed <= 0.1 * by_chance
