"""How numeric columns move together: correlations and variance inflation factors."""

from collections.abc import Iterable, Sequence

import numpy as np

from mlrun.core.rows import Array
from mlrun.results.description import Correlation, Inflation

_MAX_PAIRS = 500
_MIN_SHARED_ROWS = 3
# Past this, a factor measures rounding and not the data.
_MAX_VIF = 1e10
_MIN_EIGENVALUE = 1e-15


@np.errstate(all="ignore")
def correlations_between(left: Array, right: Array) -> Array:
    """Pearson's r of each left column with each right one, on the rows that have both. NaN where it is undefined."""
    return np.clip(_correlations(left, right)[0], -1, 1)


def correlation_matrix(values: Array) -> Array:
    """`correlations_between` the columns of one table."""
    return correlations_between(values, values)


def strongest_pairs(values: Array, names: Sequence[str]) -> list[Correlation]:
    """The most strongly correlated pairs of columns, strongest first."""
    r, shared = _correlations(values, values)
    r[np.tri(len(names), dtype=bool)] = np.nan
    return _strongest(r, shared, names, names)


def strongest_with(target: Array, name: str, blocks: Iterable[Array], names: Sequence[str]) -> list[Correlation]:
    """The columns most strongly correlated with `target`, strongest first. They come in blocks, to bound the memory."""
    r, shared = zip(*(_correlations(target[:, np.newaxis], block) for block in blocks), strict=True)
    return _strongest(np.hstack(r), np.hstack(shared), [name], names)


def inflation_factors(complete: Array, names: Sequence[str]) -> list[Inflation]:
    """Each column's variance inflation factor, largest first.

    `complete` has no missing values, and more rows than columns.
    """
    scaled = _standardised(complete)
    eigenvalues, eigenvectors = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    # The diagonal of the inverse, in a form that leaves the other columns' factors right when some are aliased.
    factors = eigenvectors**2 @ (1 / np.maximum(eigenvalues, _MIN_EIGENVALUE))
    return [
        Inflation(name=names[index], vif=factors[index] if factors[index] < _MAX_VIF else None)
        for index in np.argsort(-factors, kind="stable")
    ]


def _standardised(values: Array) -> Array:
    """Z-scores, with 0 for a missing value and throughout a constant column."""
    known = np.isfinite(values)
    counts = known.sum(axis=0)
    centred = np.where(known, values - values.sum(axis=0, where=known) / counts, 0)
    return np.nan_to_num(centred / np.sqrt((centred**2).sum(axis=0) / counts), copy=False)


def _correlations(left: Array, right: Array) -> tuple[Array, Array]:
    """Pearson's r of each left column with each right one over the rows that both have, and how many those are."""
    x = _standardised(left)
    y = _standardised(right)
    has_x = np.isfinite(left)
    has_y = np.isfinite(right)
    if has_x.all() and has_y.all():
        r = x.T @ y / len(x)
        # A constant column has no correlation.
        r[~x.any(axis=0)] = np.nan
        r[:, ~y.any(axis=0)] = np.nan
        return r, np.broadcast_to(len(x), r.shape)
    shared = has_x.T.astype(float) @ has_y
    mean_x = x.T @ has_y / shared
    mean_y = has_x.T @ y / shared
    variance_x = (x**2).T @ has_y / shared - mean_x**2
    variance_y = has_x.T @ y**2 / shared - mean_y**2
    r = (x.T @ y / shared - mean_x * mean_y) / np.sqrt(variance_x * variance_y)
    r[np.minimum(variance_x, variance_y) < 1 / _MAX_VIF] = np.nan
    return r, shared


def _strongest(r: Array, shared: Array, firsts: Sequence[str], seconds: Sequence[str]) -> list[Correlation]:
    defined = np.flatnonzero(np.isfinite(r) & (shared >= _MIN_SHARED_ROWS))
    strength = np.abs(r.ravel()[defined])
    count = min(_MAX_PAIRS, len(defined))
    top = np.sort(np.argpartition(-strength, count - 1)[:count])
    strongest_first = top[np.argsort(-strength[top], kind="stable")]
    places = np.unravel_index(defined[strongest_first], r.shape)
    return [
        Correlation(first=firsts[i], second=seconds[j], r=min(max(r[i, j], -1), 1), rows=int(shared[i, j]))
        for i, j in zip(*places, strict=True)
    ]
