"""Features that all but give the target away, alone or as a sum of two."""

import numpy as np

from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task

POSSIBLE_LEAK = FindingKind(
    "possible-leak",
    "warning",
    "One feature, or the sum of two, all but gives the target. It may be made from the target, or recorded after it.",
    "If it would not be known when predicting, add it to data.drop.",
)

_FEWEST_ROWS = 50
# The most error, as a share of the error of guessing, that counts as giving the target away.
_FEW_MISTAKES = 0.1
_LITTLE_VARIANCE = 0.02
_MOST_NAMED = 5
# How far a sum may be off through rounding, as a share of the target's usual distance from its median.
_ROUNDING = 1e-3
_MOST_PAIRED_FEATURES = 500
_ROWS_SUMMED = 200


def check_leaks(rows: Rows, task: Task) -> list[Finding]:
    if len(rows) < _FEWEST_ROWS or not rows.features:
        return []
    messages = [f"'{name}' alone predicts the target almost perfectly." for name in _telling_features(rows, task)]
    if not messages and not task.is_classification:
        messages = [f"The target equals {formula}." for formula in _sums_of_two(rows)]
    return [POSSIBLE_LEAK(message) for message in messages[:_MOST_NAMED]]


def _telling_features(rows: Rows, task: Task) -> list[str]:
    """Each row is predicted by its neighbour in the order of one feature, which fits any shape and learns nothing."""
    # Shuffled, or ties would be in the order of the file, which is often sorted by the target.
    shuffled = rows.take(np.random.default_rng(0).permutation(len(rows)))
    by_feature = shuffled.y[np.argsort(shuffled.values.T, axis=1)]
    if task.is_classification:
        shares = np.bincount(shuffled.y) / len(rows)
        guessing = 1 - (shares**2).sum()
        # Perfect separation still has one change of class at each boundary.
        changes = np.count_nonzero(np.diff(by_feature), axis=1) - (np.count_nonzero(shares) - 1)
        errors = changes / len(rows)
        is_telling = guessing * len(rows) >= 15
        # In few rows an honest feature can come this close by luck.
        nearly_none = _FEW_MISTAKES - 0.7 / np.sqrt(len(rows))
    else:
        guessing = 2 * shuffled.y.var()
        errors = (np.diff(by_feature) ** 2).mean(axis=1)
        is_telling = guessing > 0 and len(rows.features) > 1
        nearly_none = _LITTLE_VARIANCE
    if not is_telling:
        return []
    is_leak = errors <= nearly_none * guessing
    if not task.is_classification:
        is_leak |= _explained_by_line(rows.values, rows.y) >= 1 - _LITTLE_VARIANCE
    return [rows.features[position].name for position in np.flatnonzero(is_leak)]


def _sums_of_two(rows: Rows) -> list[str]:
    """Such as `'sales' - 'cost'`: sums and differences that equal the target wherever both terms are known."""
    # The most unusual targets come first, since they rule out the most pairs.
    distances = np.abs(rows.y - np.median(rows.y))
    unusual = np.argsort(-distances)[:_ROWS_SUMMED]
    tried, tolerance = rows.take(unusual), _ROUNDING * np.median(distances[unusual])
    is_numeric = np.array([feature.type == "numeric" for feature in rows.features])
    usable = np.flatnonzero(is_numeric & (np.isnan(tried.values).mean(axis=0) < 0.25))[:_MOST_PAIRED_FEATURES]
    terms = np.hstack([tried.values[:, usable], -tried.values[:, usable]])
    labels = [f"{sign} '{rows.features[position].name}'" for sign in "+-" for position in usable]
    first, second = np.triu_indices(len(labels), 1)
    for row, target in zip(terms, tried.y, strict=True):
        is_off = np.abs(row[first] + row[second] - target) >= tolerance
        first, second = first[~is_off], second[~is_off]
    return [f"{labels[one]} {labels[other]}".removeprefix("+ ") for one, other in zip(first, second, strict=True)]


def _explained_by_line(values: Array, target: Array) -> Array:
    """Squared correlations. They catch a copy of a long-tailed target, whose largest values have no near neighbours."""
    known = ~np.isnan(values)
    filled = np.where(known, values, 0)
    centred = np.where(known, filled - filled.sum(axis=0) / known.sum(axis=0).clip(1), 0)
    deviations = target - target.mean()
    return (deviations @ centred) ** 2 / ((centred**2).sum(axis=0) * (deviations @ deviations))
