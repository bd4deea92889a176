"""A column of the table that travels with predictions, so that they can be scored by its values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from mlrun.core.rows import Array

# The name by which the folds of cross-validation are sliced.
FOLD = "fold"

# The names of columns as the user wrote them, under the config key or the flag that asks for them.
AskedColumns = Mapping[str, Sequence[str]]


@dataclass(frozen=True, eq=False)
class SliceColumn:
    """One value for each row. The levels of an `ordered` column are in their declared order."""

    type: Literal["numeric", "date", "categorical", "ordered"]
    # Numbers, seconds since 1970 or positions in `levels`, with NaN for missing.
    values: Array
    levels: Array

    def take(self, positions: Array | slice) -> Self:
        """The column with only the rows at `positions`."""
        return replace(self, values=self.values[positions])

    def without_unused_levels(self) -> Self:
        """The same column with only the levels that its rows have, in their order."""
        if not len(self.levels):
            return self
        is_known = ~np.isnan(self.values)
        values = self.values.copy()
        used, values[is_known] = np.unique(values[is_known], return_inverse=True)
        return replace(self, values=values, levels=self.levels[used.astype(np.intp)])


def take_columns(columns: Mapping[str, SliceColumn], positions: Array | slice) -> dict[str, SliceColumn]:
    """Each column with only the rows at `positions`."""
    return {name: column.take(positions) for name, column in columns.items()}


def built_in_columns(features: Collection[str]) -> list[str]:
    """The names that slice without being in the table. A feature of the same name comes first."""
    return [] if FOLD in features else [FOLD]
