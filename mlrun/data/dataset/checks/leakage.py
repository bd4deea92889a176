"""Target leakage: features that give the target away. A certain leak stops the run, and a likely one is a warning."""

import numpy as np

from mlrun.config.data_settings import Data
from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.core.wording import first_few, listed
from mlrun.data.dataset.checks.recodings import find_filled_for_one_class, find_recoded_targets
from mlrun.data.names import Names

POSSIBLE_LEAK = FindingKind(
    "possible-leak",
    "warning",
    "One feature, or the sum of two, all but gives the target. It may be made from the target, or recorded after it. "
    "A recoding of the target, or a column that is filled in for one class only, stops `fit` and `tune`.",
    "If it would not be known when predicting, add it to data.drop.",
)

_FEWEST_ROWS = 50
_MOST_WARNINGS = 5
# The most error, as a share of the error of guessing, that counts as giving the target away.
_MOST_CLASS_ERROR = 0.1
_MOST_UNEXPLAINED_VARIANCE = 0.02
# In few rows an honest feature can come close by luck, so the bound for classes falls by this / sqrt(rows).
_LUCK = 0.7
# Guessing must make this many mistakes for the lack of them to mean anything.
_FEWEST_MISTAKES_BY_GUESSING = 15
# A column that one class alone has is a certain leak once it is filled in for this share of that class.
_MOSTLY_FILLED = 0.5
# How far a sum may be off through rounding, as a share of the target's usual distance from its median.
_ROUNDING = 1e-3
_MOST_PAIRED_FEATURES = 500
_ROWS_SUMMED = 200
# A missing term refutes no sum, so a feature that often lacks a value would be a term of many.
_MOST_MISSING_IN_TERM = 0.25


def check_leaks(rows: Rows, task: Task, settings: Data) -> list[Finding]:
    """One finding that stops the run for all the certain leaks, and a warning for each weaker sign."""
    # Shuffled, or ties would be in the order of the file, which is often sorted by the target.
    rows = rows.take(np.random.default_rng(0).permutation(len(rows)))
    certain = find_recoded_targets(rows, task)
    evidence = dict.fromkeys(certain, "is a recoding of the target")
    if task.is_classification:
        for name, (label, share) in find_filled_for_one_class(rows).items():
            evidence[name] = f"is filled in only where the target is '{task.classes[label]}'"
            if share >= _MOSTLY_FILLED and name not in certain:
                certain.append(name)
    if len(rows) >= _FEWEST_ROWS and rows.features:
        predicts_target = _predicts_classes(rows) if task.is_classification else _predicts_values(rows)
        for position in np.flatnonzero(predicts_target):
            evidence.setdefault(rows.features[position].name, "alone predicts the target almost perfectly")
        if not evidence and not task.is_classification:
            formulas = _find_sums_of_two(rows)[:_MOST_WARNINGS]
            return [POSSIBLE_LEAK(f"The target equals {formula}.") for formula in formulas]
    return _report_leaks(evidence, stopping=_without_allowed(certain, rows, settings))


def _report_leaks(evidence: dict[str, str], stopping: list[str]) -> list[Finding]:
    weaker = [name for name in evidence if name not in stopping][:_MOST_WARNINGS]
    warnings = [POSSIBLE_LEAK(f"'{name}' {evidence[name]}.", columns=[name]) for name in weaker]
    if not stopping:
        return warnings
    message = first_few(f"'{name}' {evidence[name]}" for name in stopping) + "."
    advice = (
        f"A model would only read the answer from there. Add {listed(stopping, 20)} to data.drop. "
        "To keep a column that is known when predicting, list it in data.features, or set data.leaks: warn."
    )
    return [POSSIBLE_LEAK(message, columns=stopping, advice=advice, stops=True), *warnings]


def _without_allowed(leaks: list[str], rows: Rows, settings: Data) -> list[str]:
    """The leaks less those that the config allows, by naming them or by `data.leaks: warn`."""
    if settings.leaks == "warn" or not leaks:
        return []
    named = Names([*rows.names, *rows.text]).split([*(settings.features or []), *settings.types])
    return [name for name in leaks if name not in named]


def _targets_in_feature_order(rows: Rows) -> Array:
    """For each feature, the target sorted by it.

    Predicting each row by its neighbour in that order fits any shape of relation, and needs no training.
    """
    return rows.y[np.argsort(rows.values.T, axis=1)]


def _predicts_classes(rows: Rows) -> Array:
    """A mask of the features that alone predict the class almost perfectly."""
    shares = np.bincount(rows.y) / len(rows)
    guessing_error = 1 - (shares**2).sum()
    if guessing_error * len(rows) < _FEWEST_MISTAKES_BY_GUESSING:
        return np.zeros(len(rows.features), bool)
    class_changes = np.count_nonzero(np.diff(_targets_in_feature_order(rows)), axis=1)
    # Perfect separation still has one change of class at each boundary.
    boundaries = np.count_nonzero(shares) - 1
    errors = (class_changes - boundaries) / len(rows)
    return errors <= (_MOST_CLASS_ERROR - _LUCK / np.sqrt(len(rows))) * guessing_error


def _predicts_values(rows: Rows) -> Array:
    """A mask of the features that alone predict the value almost perfectly. A lone feature is a curve to be fitted."""
    guessing_error = 2 * rows.y.var()
    if not (guessing_error > 0 and len(rows.features) > 1):
        return np.zeros(len(rows.features), bool)
    errors = (np.diff(_targets_in_feature_order(rows)) ** 2).mean(axis=1)
    by_neighbours = errors <= _MOST_UNEXPLAINED_VARIANCE * guessing_error
    # A line catches a copy of a long-tailed target, whose largest values have no near neighbours.
    by_line = _squared_correlations(rows.values, rows.y) >= 1 - _MOST_UNEXPLAINED_VARIANCE
    return by_neighbours | by_line


def _squared_correlations(values: Array, target: Array) -> Array:
    """Of each column with the target. A missing value counts as its column's mean."""
    is_known = ~np.isnan(values)
    filled = np.where(is_known, values, 0)
    means = filled.sum(axis=0) / is_known.sum(axis=0).clip(1)
    centred = np.where(is_known, filled - means, 0)
    deviations = target - target.mean()
    return (deviations @ centred) ** 2 / ((centred**2).sum(axis=0) * (deviations @ deviations))


def _find_sums_of_two(rows: Rows) -> list[str]:
    """Sums and differences, such as `'sales' - 'cost'`, that equal the target wherever both terms are known."""
    # The most unusual targets come first, since they rule out the most pairs.
    distances = np.abs(rows.y - np.median(rows.y))
    unusual = np.argsort(-distances)[:_ROWS_SUMMED]
    tried = rows.take(unusual)
    tolerance = _ROUNDING * np.median(distances[unusual])

    is_numeric = np.array([feature.type == "numeric" for feature in rows.features])
    is_mostly_known = np.isnan(tried.values).mean(axis=0) < _MOST_MISSING_IN_TERM
    usable = np.flatnonzero(is_numeric & is_mostly_known)[:_MOST_PAIRED_FEATURES]
    terms = np.hstack([tried.values[:, usable], -tried.values[:, usable]])
    labels = [f"{sign} '{rows.features[position].name}'" for sign in "+-" for position in usable]

    first, second = np.triu_indices(len(labels), 1)
    for row, target in zip(terms, tried.y, strict=True):
        is_refuted = np.abs(row[first] + row[second] - target) >= tolerance
        first = first[~is_refuted]
        second = second[~is_refuted]
    return [f"{labels[one]} {labels[other]}".removeprefix("+ ") for one, other in zip(first, second, strict=True)]
