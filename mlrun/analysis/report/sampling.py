"""The samples that keep a report small and quick whatever the size of the data."""

import numpy as np

from mlrun.core.rows import Array
from mlrun.results.charts import Histogram, Points

MOST_POINTS = 2_000
# As many as can be told apart by colour.
MOST_SERIES = 10
_MOST_BINS = 30


def sample(count: int, most: int = MOST_POINTS) -> Array:
    """Ascending positions, the same each time."""
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def sample_remark(shown: int, count: int) -> str:
    return "" if shown == count else f" Drawn from a sample of {shown:,} of the {count:,} rows."


def histogram(values: Array) -> Histogram:
    low, high = values.min(), values.max()
    bins = min(_MOST_BINS, int(np.sqrt(len(values))) + 8)
    if np.array_equal(values, values.round()) and max(-low, high) < 2**50:
        # A whole width, or some bins would cover more whole numbers than others and stand out for no reason.
        width = np.ceil((high - low + 1) / bins)
        edges = np.arange(low - 0.5, high + width, width)
    elif high - low <= 1e-12 * abs(high):
        edges = low + np.array([-0.01, 0.01]) * abs(low)
    else:
        edges = np.linspace(low, high, bins + 1)
    return Histogram(*np.histogram(values, edges))


def coloured_points(x: Array, y: Array, groups: Array, names: dict[int, str]) -> list[Points]:
    """A colour for each of the named groups, and grey for the rest."""
    rest = ~np.isin(groups, list(names))
    named = [Points(x[groups == group], y[groups == group], name, group) for group, name in names.items()]
    return [Points(x[rest], y[rest], "other", None), *named] if rest.any() else named
