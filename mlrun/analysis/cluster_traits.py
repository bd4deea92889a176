"""Finds the means and shares in which a cluster differs from the other rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from mlrun.analysis.readable import iso_date, level_name
from mlrun.core.rows import Array, Feature, Rows
from mlrun.results.run import Trait

# The least difference from the other rows, in standard deviations of the column.
_LEAST_EFFECT = 0.3
# The chance that a column which has nothing to do with the clusters stands out in any of them.
_CHANCE_LEVEL = 0.01
_FEWEST_EXCESS_ROWS = 5
_MOST_TRAITS = 50


@dataclass(frozen=True, eq=False)
class _Contrast:
    """One mean, or one level's share, across the clusters."""

    feature: Feature
    level: str | None
    means: Array
    overall: float
    stands_out: Array
    # The share of its variance that lies between the clusters.
    strength: float

    def trait(self, cluster: int) -> Trait:
        mean = self.means[cluster]
        written = iso_date if self.feature.type == "date" else float
        return Trait(
            column=self.feature.name,
            level=self.level,
            value=None if np.isnan(mean) else written(mean),
            overall=written(self.overall),
            stands_out=bool(self.stands_out[cluster]),
        )


def cluster_traits(rows: Rows, clusters: Array) -> list[list[Trait]]:
    """For each cluster, numbered from 0, its values of whatever stands out in any cluster. Strongest first."""
    count = int(clusters.max()) + 1
    contrasts = [
        contrast
        for feature, column in zip(rows.features, rows.values.T, strict=True)
        for contrast in _contrasts(feature, column, clusters, count)
        if contrast.stands_out.any()
    ]
    contrasts.sort(key=lambda contrast: -contrast.strength)
    return [[contrast.trait(cluster) for contrast in contrasts[:_MOST_TRAITS]] for cluster in range(count)]


def _contrasts(feature: Feature, column: Array, clusters: Array, count: int) -> Iterator[_Contrast]:
    """A number's mean, or the share of each level that is the most over-represented one in some cluster."""
    is_present = ~np.isnan(column)
    values, clusters = column[is_present].astype(np.float64), clusters[is_present]
    if not len(values) or values.min() == values.max():
        return
    sizes = np.bincount(clusters, minlength=count)
    if feature.type != "categorical":
        yield _contrast(feature, None, values, clusters, sizes, tests=count)
        return
    levels, codes = np.unique(values, return_inverse=True)
    # Of two levels, one says it all.
    candidates = [1] if len(levels) == 2 else _leading_levels(codes, clusters, sizes)
    for code in candidates:
        has_level = (codes == code).astype(np.float64)
        name = level_name(int(levels[code]), feature)
        yield _contrast(feature, name, has_level, clusters, sizes, tests=count * len(levels))


def _leading_levels(codes: Array, clusters: Array, sizes: Array) -> list[int]:
    overall = np.bincount(codes) / len(codes)
    by_cluster = np.split(codes[np.argsort(clusters, kind="stable")], np.cumsum(sizes)[:-1])
    excesses = (np.bincount(own, minlength=len(overall)) / len(own) - overall for own in by_cluster if len(own))
    return sorted({int(excess.argmax()) for excess in excesses})


def _contrast(
    feature: Feature, level: str | None, values: Array, clusters: Array, sizes: Array, tests: int
) -> _Contrast:
    """`tests` is how many means or shares of this column could have stood out."""
    overall, total = float(values.mean()), len(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        means = np.bincount(clusters, values, minlength=len(sizes)) / sizes
        offsets = (means - overall) / values.std()
        # Against the other rows, since a cluster that holds most rows cannot be far from the mean of all.
        effects = np.abs(offsets) * total / (total - sizes)
        errors = np.sqrt(1 / sizes + 1 / (total - sizes))
        is_beyond_chance = effects / errors > NormalDist().inv_cdf(1 - _CHANCE_LEVEL / (2 * tests))
    stands_out = is_beyond_chance & (effects >= _LEAST_EFFECT)
    if level is not None:
        # A handful of rows with a rare level is no trait, however unlikely the normal approximation finds them.
        stands_out &= np.abs(means - overall) * sizes >= _FEWEST_EXCESS_ROWS
    strength = float(np.nansum(sizes * offsets**2) / total)
    return _Contrast(feature, level, means, overall, stands_out, strength)
