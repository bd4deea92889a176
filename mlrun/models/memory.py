"""The size of a fit, from which each model estimates its memory: see `Model.peak_bytes`."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mlrun.core.capabilities import Capabilities
from mlrun.core.rows import Feature, Rows
from mlrun.core.task import Task

FLOAT_BYTES = 8
# The rows and columns that are looked at to count distinct values.
_SAMPLE_ROWS = 512
_SAMPLE_COLUMNS = 16
# Guesses at what the default preprocessing makes: the widest one-hot column, a text's terms, and those in one row.
_MAX_ONE_HOT = 100
_TEXT_TERMS = 10_000
_TERMS_PER_ROW = 50
# A tree this deep has more leaves than any table has rows.
_BOTTOMLESS_DEPTH = 40


@dataclass(frozen=True)
class FitShape:
    """The table that a model is fitted on."""

    rows: int
    columns: int
    # The values that are stored: fewer than rows times columns in a sparse matrix.
    cells: int
    # The number of classes; 1 for a task without any.
    classes: int
    # The mean number of distinct values in a column.
    distinct: float

    @classmethod
    def of(cls, rows: Rows, task: Task) -> Self:
        """Measure the values of some rows. Their free text is left out."""
        n_rows, n_columns = rows.values.shape
        cells = rows.values.size
        distinct = cells / max(n_columns, 1)
        if isinstance(rows.values, np.ndarray) and cells:
            sample = np.sort(rows.values[:: n_rows // _SAMPLE_ROWS + 1, :: n_columns // _SAMPLE_COLUMNS + 1], axis=0)
            counts = 1 + (sample[1:] > sample[:-1]).sum(axis=0)
            # A column whose values seldom repeat in the sample has more of them in the other rows.
            distinct = float(np.where(counts > len(sample) / 2, counts * n_rows / len(sample), counts).mean())
        return cls(n_rows, n_columns, cells, len(task.classes) or 1, distinct)

    def encoded(self, features: tuple[Feature, ...], n_texts: int, capabilities: Capabilities) -> Self:
        """Guess this table's shape after the default preprocessing for a model."""
        one_hot = 0
        if not capabilities.category_levels:
            one_hot = sum(min(len(feature.levels), _MAX_ONE_HOT) for feature in features if feature.levels)
        terms = n_texts * (_TEXT_TERMS if capabilities.sparse else _TERMS_PER_ROW)
        cells = self.cells + self.rows * (one_hot + n_texts * _TERMS_PER_ROW)
        return replace(self, columns=self.columns + one_hot + terms, cells=cells)

    @property
    def outputs(self) -> int:
        """The scores that a model computes for each row. Two classes need only one."""
        return self.classes if self.classes > 2 else 1

    def bins(self, max_bins: int) -> float:
        """The bins of all columns together, in one of a booster's histograms."""
        return min(self.columns * min(max_bins, self.distinct), self.cells + self.columns)


def full_tree_leaves(max_depth: int | None) -> int:
    """Return the most leaves that a tree of this depth has. None and 0 are no limit."""
    return 2 ** min(max_depth or _BOTTOMLESS_DEPTH, _BOTTOMLESS_DEPTH)
