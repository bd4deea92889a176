"""How numeric columns move together: correlations and variance inflation factors."""

from collections.abc import Sequence

import numpy as np

from mlrun.core.rows import Array
from mlrun.results.description import Correlation, Inflation

_MOST_PAIRS = 500
_FEWEST_SHARED_ROWS = 3
# Past this, a factor measures rounding and not the data.
_EXACT = 1e10


@np.errstate(all="ignore")
def correlation_matrix(values: Array) -> Array:
    """Between columns, each pair on the rows that have both. NaN where there is none."""
    return np.clip(_correlations(values, values)[0], -1, 1)


def strongest_pairs(values: Array, names: Sequence[str]) -> list[Correlation]:
    r, shared = _correlations(values, values)
    r[np.tri(len(names), dtype=bool)] = np.nan
    return _strongest(r, shared, names, names)


def strongest_with(target: Array, name: str, values: Array, names: Sequence[str]) -> list[Correlation]:
    return _strongest(*_correlations(target[:, np.newaxis], values), [name], names)


def inflation_factors(complete: Array, names: Sequence[str]) -> list[Inflation]:
    """`complete` has no gaps, and more rows than columns."""
    scaled = _standardised(complete)
    sizes, directions = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    # The diagonal of the inverse, in a form that leaves the other columns' factors right when some are aliased.
    factors = directions**2 @ (1 / np.maximum(sizes, 1e-15))
    return [
        Inflation(name=names[at], vif=factors[at] if factors[at] < _EXACT else None)
        for at in np.argsort(-factors, kind="stable")
    ]


def _standardised(values: Array) -> Array:
    """With 0 for a gap, and throughout a constant column."""
    known = np.isfinite(values)
    counts = known.sum(axis=0)
    centred = np.where(known, values - values.sum(axis=0, where=known) / counts, 0)
    return np.nan_to_num(centred / np.sqrt((centred**2).sum(axis=0) / counts), copy=False)


def _correlations(left: Array, right: Array) -> tuple[Array, Array]:
    """Pearson's r of each left column with each right one over the rows that both have, and how many those are."""
    x, y = _standardised(left), _standardised(right)
    has_x, has_y = np.isfinite(left), np.isfinite(right)
    if has_x.all() and has_y.all():
        r = x.T @ y / len(x)
        r[~x.any(axis=0)] = r[:, ~y.any(axis=0)] = np.nan
        return r, np.broadcast_to(len(x), r.shape)
    shared = has_x.T.astype(float) @ has_y
    mean_x, mean_y = x.T @ has_y / shared, has_x.T @ y / shared
    variance_x, variance_y = (x**2).T @ has_y / shared - mean_x**2, has_x.T @ y**2 / shared - mean_y**2
    r = (x.T @ y / shared - mean_x * mean_y) / np.sqrt(variance_x * variance_y)
    r[np.minimum(variance_x, variance_y) < 1 / _EXACT] = np.nan
    return r, shared


def _strongest(r: Array, shared: Array, firsts: Sequence[str], seconds: Sequence[str]) -> list[Correlation]:
    defined = np.flatnonzero(np.isfinite(r) & (shared >= _FEWEST_SHARED_ROWS))
    strength = np.abs(r.ravel()[defined])
    top = np.sort(np.argpartition(-strength, min(_MOST_PAIRS, len(defined)) - 1)[:_MOST_PAIRS])
    places = np.unravel_index(defined[top[np.argsort(-strength[top], kind="stable")]], r.shape)
    return [
        Correlation(first=firsts[i], second=seconds[j], r=min(max(r[i, j], -1), 1), rows=int(shared[i, j]))
        for i, j in zip(*places, strict=True)
    ]
