"""The uncertainty of a score that declares no influence, from leaving out one block of rows at a time."""

from collections.abc import Callable

import numpy as np

from mlrun.core.rows import Array
from mlrun.metrics.dependence import Units, merged_units

_BLOCKS = 30


def jackknife_totals(
    score_of: Callable[[Array], float], rows: int, dependent: list[Units], rng: np.random.Generator
) -> Array:
    """Each block's influence, scaled so that the squares sum to the variance. NaN where a score is undefined.

    Of groups and blocks of time, those that give the larger variance.
    """
    candidates = []
    for codes in [units.codes for units in dependent] or [np.arange(rows)]:
        blocks = merged_units(codes, _BLOCKS, rng)
        scores = np.array([score_of(np.flatnonzero(blocks != block)) for block in range(blocks.max() + 1)])
        changes = scores[0] - scores
        candidates.append((changes - changes.mean()) * np.sqrt(1 - 1 / len(scores)))
    return max(candidates, key=lambda totals: totals @ totals)
