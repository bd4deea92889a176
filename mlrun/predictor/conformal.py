"""Prediction intervals from the sizes of out-of-fold errors."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mlrun.core.errors import UsageError
from mlrun.core.predictions import Predictions
from mlrun.core.rows import Array
from mlrun.core.stored import stored

_MOST_KEPT = 9_999


@stored("error_sizes")
@dataclass(frozen=True)
class ErrorSizes:
    """Absolute errors in ascending order: all of them, or evenly spaced quantiles of very many."""

    ascending: Array

    @classmethod
    def of(cls, held_out: Predictions) -> Self:
        sizes = np.sort(np.abs(held_out.actual - held_out.output))
        if len(sizes) > _MOST_KEPT:
            ranks = np.ceil(np.arange(1, _MOST_KEPT + 1) / (_MOST_KEPT + 1) * (len(sizes) + 1))
            sizes = sizes[ranks.astype(np.intp) - 1]
        return cls(sizes)

    def margin(self, level: float) -> float:
        """The half-width that covers a new row with probability `level`."""
        if not 0 < level < 1:
            raise UsageError(f"An interval of {level:g} is not a probability.", hint="Use --interval 0.9 for 90%.")
        count = len(self.ascending)
        rank = math.ceil(round((count + 1) * level, 9))
        if rank > count:
            raise UsageError(
                f"{count:,} held-out errors are too few for a {level:g} interval.",
                hint=f"Ask for {math.floor(count / (count + 1) * 1e4) / 1e4:g} or less.",
            )
        return float(self.ascending[rank - 1])


def interval_margin(errors: ErrorSizes | None, level: float) -> float:
    if errors is None:
        raise UsageError(
            "This run cannot give prediction intervals.",
            hint="They need a regression model that was cross-validated (any cv.strategy but none).",
        )
    return errors.margin(level)
