"""Finds the sets of columns that nearly determine each other, and so can only be shuffled together."""

import numpy as np

from mlrun.core.rows import Array, Rows

# A column is determined by others when they leave less than this share of its variance: a VIF above 50.
_COLLINEAR_TOLERANCE = 0.02
# Every member of a set has a VIF above this within it. Columns that add only a little would join unrelated sets.
_MEMBER_VIF = 10
# Keeps the correlations of exact combinations invertible.
_RIDGE = 1e-8
_MAX_COLUMNS_FOR_SETS = 2000
_MAX_PARTNERS = 30
# With fewer rows for each partner, any column could be fitted by chance.
_ROWS_PER_PARTNER = 5


def collinear_sets(rows: Rows) -> list[list[int]]:
    """Disjoint sets of numeric or date columns that nearly determine each other, such as parts and their total.

    Each set holds the positions of two or more columns.
    """
    from scipy.sparse.csgraph import connected_components

    numeric = np.flatnonzero([feature.type != "categorical" for feature in rows.features])
    if not 1 < len(numeric) <= _MAX_COLUMNS_FOR_SETS:
        return []
    values = _complete_rows(rows.values[:, numeric])
    varies = np.ptp(values, axis=0) > 0
    columns = numeric[varies]
    values = values[:, varies]
    if len(columns) < 2:
        return []

    correlation = np.corrcoef(values, rowvar=False) + _RIDGE * np.eye(len(columns))
    precision = np.linalg.inv(correlation)
    # Partial correlations point to a column's partners, but only where there are rows enough to estimate them.
    is_tall = len(values) > 2 * len(columns)
    closeness = np.abs(precision / np.sqrt(np.diag(precision)) if is_tall else correlation)
    most = min(_MAX_PARTNERS, len(values) // _ROWS_PER_PARTNER)
    links = np.zeros(correlation.shape, dtype=bool)
    for column in np.flatnonzero(np.diag(precision) > 1 / _COLLINEAR_TOLERANCE).tolist():
        nearest = np.argsort(-closeness[column], kind="stable")
        candidates = nearest[nearest != column][:most]
        members = np.append(_partners(correlation, column, candidates), column)
        inflation = np.diag(np.linalg.inv(correlation[np.ix_(members, members)]))
        links[column, members] = inflation.min() > _MEMBER_VIF
    count, labels = connected_components(links, directed=False)
    sets = (columns[labels == label].tolist() for label in range(count))
    return [members for members in sets if len(members) > 1]


def _complete_rows(values: Array) -> Array:
    """The complete rows, as filled-in values would hide a relation. The emptiest columns are blanked to keep enough."""
    is_missing = np.isnan(values)
    enough = min(len(values) / 2, 2 * _ROWS_PER_PARTNER * _MAX_PARTNERS)
    is_complete = np.ones(len(values), dtype=bool)
    kept = np.zeros_like(values)
    for column in np.argsort(is_missing.sum(axis=0), kind="stable"):
        narrowed = is_complete & ~is_missing[:, column]
        if narrowed.sum() >= enough:
            is_complete = narrowed
            kept[:, column] = values[:, column]
    return kept[is_complete]


def _partners(correlation: Array, column: int, candidates: Array) -> Array:
    """The candidates that are needed to determine the column, by backward elimination. Empty if all cannot."""
    while len(candidates):
        inverse = np.linalg.inv(correlation[np.ix_(candidates, candidates)])
        weights = inverse @ correlation[candidates, column]
        unexplained = 1 - weights @ correlation[candidates, column]
        if unexplained >= _COLLINEAR_TOLERANCE:
            return candidates[:0]
        costs = np.square(weights) / np.diag(inverse)
        if unexplained + costs.min() >= _COLLINEAR_TOLERANCE:
            break
        candidates = np.delete(candidates, costs.argmin())
    return candidates
