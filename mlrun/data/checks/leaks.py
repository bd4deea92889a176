"""Single features that all but give the target away."""

import numpy as np

from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task

POSSIBLE_LEAK = FindingKind(
    "possible-leak",
    "warning",
    "One feature alone predicts the target almost perfectly. It may be made from the target, or recorded after it.",
    "If it would not be known when predicting, add it to data.drop.",
)

_FEWEST_ROWS = 50
# The most error, as a share of the error of guessing, that counts as giving the target away.
_FEW_MISTAKES = 0.1
_LITTLE_VARIANCE = 0.02
_MOST_NAMED = 5


def check_leaks(rows: Rows, task: Task) -> list[Finding]:
    """Each row is predicted by its neighbour in the order of one feature, which fits any shape and learns nothing."""
    if len(rows) < _FEWEST_ROWS or not rows.features:
        return []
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
    names = [rows.features[position].name for position in np.flatnonzero(is_leak)]
    return [POSSIBLE_LEAK(f"'{name}' alone predicts the target almost perfectly.") for name in names[:_MOST_NAMED]]


def _explained_by_line(values: Array, target: Array) -> Array:
    """Squared correlations. They catch a copy of a long-tailed target, whose largest values have no near neighbours."""
    known = ~np.isnan(values)
    filled = np.where(known, values, 0)
    centred = np.where(known, filled - filled.sum(axis=0) / known.sum(axis=0).clip(1), 0)
    deviations = target - target.mean()
    return (deviations @ centred) ** 2 / ((centred**2).sum(axis=0) * (deviations @ deviations))
