"""Features that give the target away. A certain leak stops the run, and a likely one is a warning."""

import numpy as np

from mlrun.config.data_settings import Data
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.core.wording import first_few, listed
from mlrun.data.dataset.checks.recodings import filled_for_one_class, recoded_targets
from mlrun.data.names import Names

POSSIBLE_LEAK = FindingKind(
    "possible-leak",
    "warning",
    "One feature, or the sum of two, all but gives the target. It may be made from the target, or recorded after it. "
    "A recoding of the target, or a column that is filled in for one class only, stops `fit` and `tune`.",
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
# A column that one class alone has is a certain leak once it is filled in for this share of that class.
_MOSTLY_FILLED = 0.5


def check_leaks(rows: Rows, task: Task, settings: Data) -> list[Finding]:
    """One finding that stops the run for all the certain leaks, and a warning for each weaker sign."""
    # Shuffled, or ties would be in the order of the file, which is often sorted by the target.
    rows = rows.take(np.random.default_rng(0).permutation(len(rows)))
    signs = dict.fromkeys(recoded_targets(rows, task), "is a recoding of the target")
    certain = list(signs)
    for name, (label, share) in (filled_for_one_class(rows) if task.is_classification else {}).items():
        signs[name] = f"is filled in only where the target is '{task.classes[label]}'"
        if share >= _MOSTLY_FILLED and name not in certain:
            certain.append(name)
    has_enough = len(rows) >= _FEWEST_ROWS and bool(rows.features)
    for name in _telling_features(rows, task) if has_enough else []:
        signs.setdefault(name, "alone predicts the target almost perfectly")
    if has_enough and not signs and not task.is_classification:
        return [POSSIBLE_LEAK(f"The target equals {formula}.") for formula in _sums_of_two(rows)[:_MOST_NAMED]]

    stopping = _not_asked_for(certain, rows, settings)
    weaker = [name for name in signs if name not in stopping][:_MOST_NAMED]
    findings = [POSSIBLE_LEAK(f"'{name}' {signs[name]}.", columns=[name]) for name in weaker]
    if not stopping:
        return findings
    message = first_few(f"'{name}' {signs[name]}" for name in stopping) + "."
    advice = (
        f"A model would only read the answer from there. Add {listed(stopping, 20)} to data.drop. "
        "To keep a column that is known when predicting, list it in data.features, or set data.leaks: warn."
    )
    return [POSSIBLE_LEAK(message, columns=stopping, advice=advice, stops=True), *findings]


def _not_asked_for(leaks: list[str], rows: Rows, settings: Data) -> list[str]:
    if settings.leaks == "warn" or not leaks:
        return []
    asked_for = Names([*rows.names, *rows.text]).split([*(settings.features or []), *settings.types])
    return [name for name in leaks if name not in asked_for]


def _telling_features(rows: Rows, task: Task) -> list[str]:
    """Each row is predicted by its neighbour in the order of one feature, which fits any shape and learns nothing."""
    by_feature = rows.y[np.argsort(rows.values.T, axis=1)]
    if task.is_classification:
        shares = np.bincount(rows.y) / len(rows)
        guessing = 1 - (shares**2).sum()
        # Perfect separation still has one change of class at each boundary.
        changes = np.count_nonzero(np.diff(by_feature), axis=1) - (np.count_nonzero(shares) - 1)
        errors = changes / len(rows)
        is_telling = guessing * len(rows) >= 15
        # In few rows an honest feature can come this close by luck.
        nearly_none = _FEW_MISTAKES - 0.7 / np.sqrt(len(rows))
    else:
        guessing = 2 * rows.y.var()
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
