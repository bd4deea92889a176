"""Leave-one-out folds, made on demand: all of them at once would take memory quadratic in the rows."""

from collections.abc import Sequence
from typing import overload

import numpy as np

from mlrun.core.errors import ConfigError
from mlrun.core.folds import Fold
from mlrun.core.rows import Array
from mlrun.splits.checks import MOST_LEFT_OUT


class LeaveOneOut(Sequence[Fold]):
    def __init__(self, units: Array) -> None:
        self._units = units
        self._count = int(units.max()) + 1
        if self._count > MOST_LEFT_OUT:
            raise ConfigError(
                f"Leave-one-out would fit each candidate {self._count:,} times: the limit is {MOST_LEFT_OUT:,}.",
                hint="Use cv.strategy: kfold; on this much data 10 folds give nearly the same estimate.",
                key="cv.strategy",
            )

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Fold: ...

    @overload
    def __getitem__(self, index: slice) -> list[Fold]: ...

    def __getitem__(self, index: int | slice) -> Fold | list[Fold]:
        if isinstance(index, slice):
            return [self[number] for number in range(self._count)[index]]
        number = range(self._count)[index]
        left_out = self._units == number
        return Fold(np.flatnonzero(~left_out), np.flatnonzero(left_out), number=number)
