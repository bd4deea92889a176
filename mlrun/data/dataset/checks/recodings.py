"""Features that can only have been made from the target: a recoding of it, or a value that one class alone has.

An honest measurement may separate the classes, but it does not repeat them. Each test also asks that chance could not
give the same pattern in any of the table's columns, so that small and wide tables pass.
"""

from itertools import product
from math import lgamma

import numpy as np

from mlrun.core.rows import Array, Rows
from mlrun.core.task import Task
from mlrun.data.dataset.identifiers import names_a_time, names_an_entity

# The largest probability, over all the columns together, that chance alone gives such a pattern.
_CHANCE = 1e-6
# The share of rows that may break a pattern, as typing mistakes would.
_STRAYS = 0.01
# In fewer rows, two honest trends or two distinct groups can keep the order of the target.
_FEWEST_ROWS = 50
_MOST_BANDS = 30
_LARGEST_BAND = 0.9
_MANY_VALUES = 20
# The squared correlation of a straight line, less what rounding takes.
_STRAIGHT = 0.9999


def recoded_targets(rows: Rows, task: Task) -> list[str]:
    """The features that are the target in other labels, units or bands, or its logarithm or a power of it."""
    positions = _recoded_classes(rows) if task.is_classification else _recoded_values(rows)
    return [rows.features[position].name for position in positions]


def filled_for_one_class(rows: Rows) -> dict[str, tuple[int, float]]:
    """For each column that only one class has values in: that class, and the share of its rows that have one."""
    is_known = np.column_stack([~np.isnan(rows.values), *(text != "" for text in rows.text.values())])
    names, sizes = [*rows.names, *rows.text], np.bincount(rows.y)
    found = {}
    for position in np.flatnonzero(~is_known.all(axis=0) & is_known.any(axis=0)):
        filled = np.bincount(rows.y[is_known[:, position]], minlength=len(sizes))
        label = int(filled.argmax())
        if filled[label] < (1 - _STRAYS) * filled.sum():
            continue
        # The hypergeometric probability of drawing the filled rows from that class.
        strays = filled.sum() - filled[label]
        ways = _log_choices(sizes[label], filled[label]) + _log_choices(len(rows) - sizes[label], strays)
        if _is_beyond_chance(ways - _log_choices(len(rows), filled.sum()), len(names) * len(sizes)):
            found[names[position]] = label, float(filled[label] / sizes[label])
    return found


def _recoded_classes(rows: Rows) -> list[int]:
    sizes = np.bincount(rows.y)
    order = np.argsort(rows.values.T, axis=1)
    ordered = np.take_along_axis(rows.values.T, order, axis=1)
    is_tie = ordered[:, 1:] == ordered[:, :-1]
    known = np.count_nonzero(~np.isnan(ordered), axis=1)
    levels = known - is_tie.sum(axis=1)
    disagreements = (is_tie & (np.diff(rows.y[order]) != 0)).sum(axis=1)
    by_guessing = known * (1 - ((sizes / len(rows)) ** 2).sum())
    # Many values for each class are subjects with one label each, which is a matter for the split.
    has_few_levels = levels <= 2 * np.count_nonzero(sizes) + 1
    is_recoding = has_few_levels & (known >= len(rows) / 2) & (disagreements <= _STRAYS * by_guessing)
    if np.count_nonzero(sizes) == 2:
        is_recoding |= _one_value_marks_a_class(rows)

    found = []
    for position in np.flatnonzero(is_recoding):
        is_known = ~np.isnan(rows.values[:, position])
        labellings = min(levels[position], 2 * len(sizes) + 1) * np.log(len(sizes))
        is_certain = _is_beyond_chance(labellings - _log_orderings(rows.y[is_known]), len(rows.features))
        is_subject = levels[position] > len(sizes) and names_an_entity(rows.features[position].name)
        if is_certain and not is_subject:
            found.append(int(position))
    return found


def _one_value_marks_a_class(rows: Rows) -> Array:
    """Such as a refund that is 0 for everyone who stayed, and for nobody who left."""
    marks = np.zeros(len(rows.features), bool)
    for label in np.unique(rows.y):
        inside, outside = rows.values[rows.y == label], rows.values[rows.y != label]
        usual = np.sort(inside, axis=0)[len(inside) // 2]
        strays = (inside != usual).sum(axis=0) + (outside == usual).sum(axis=0)
        marks |= strays <= _STRAYS * min(len(inside), len(outside))
    return marks


def _recoded_values(rows: Rows) -> list[int]:
    # A lone feature that gives the target is a curve to be fitted.
    if len(rows.features) + len(rows.text) < 2 or len(rows) < _FEWEST_ROWS:
        return []
    rows = rows.take(np.argsort(rows.y))
    # Where the target rises, a recoding only ever rises, or only falls, or passes through a few categories.
    steps = np.diff(rows.values, axis=0)[np.diff(rows.y) > 0]
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    is_category = np.array([feature.type == "categorical" for feature in rows.features], bool)
    is_possible = np.where(is_category, rises + falls < _MOST_BANDS, np.minimum(rises, falls) == 0)

    found = []
    for position in np.flatnonzero(is_possible):
        is_known = ~np.isnan(rows.values[:, position])
        values, target = rows.values[is_known, position], rows.y[is_known]
        if len(values) < len(rows) / 2 or not _follows_target(values, target, is_category[position]):
            continue
        if _is_beyond_chance(-min(_log_orderings(values), _log_orderings(target)), len(rows.features)):
            found.append(int(position))
    # A total that only grows, such as a population, is in step with the date and with every other such total.
    features = [rows.features[position] for position in found]
    has_date = any(feature.type == "date" for feature in features)
    return [] if has_date or _is_steady_trend(rows, found) else found


def _is_steady_trend(rows: Rows, recodings: list[int]) -> bool:
    """Whether one of the recodings is a clock: named for a time, and evenly spaced."""
    for position in recodings:
        if names_a_time(rows.features[position].name):
            values = rows.values[:, position]
            steps = np.diff(np.sort(values[~np.isnan(values)]))
            if steps.max() <= 2 * np.median(steps):
                return True
    return False


def _follows_target(values: Array, ascending_target: Array, is_category: bool) -> bool:
    """Whether each value belongs to one stretch of the target, and numbers keep its order or reverse it."""
    counts = np.unique(values, return_counts=True)[1]
    if counts.max() > _LARGEST_BAND * len(values):
        return False
    gaps = np.diff(ascending_target)
    is_change = np.diff(values) != 0
    if len(counts) > _MOST_BANDS or (is_change & (gaps == 0)).any():
        # Ties in the target are allowed here: it may be the feature, rounded.
        if is_category or np.count_nonzero(gaps) < _MANY_VALUES:
            return False
        return _is_monotonic(values, ascending_target) and _is_simple_formula(values, ascending_target)
    if np.count_nonzero(is_change) != len(counts) - 1:
        return False
    # Bands that were cut from the target touch. Groups that really differ have room between them.
    inner_gaps = gaps[~is_change & (gaps > 0)]
    return not len(inner_gaps) or bool(np.median(gaps[is_change]) <= np.quantile(inner_gaps, 0.99))


def _is_monotonic(values: Array, target: Array) -> bool:
    return any((np.diff(signed[np.lexsort((signed, target))]) >= 0).all() for signed in (values, -values))


def _is_simple_formula(values: Array, target: Array) -> bool:
    """Other units, a logarithm or a power. Any other steady curve may be an honest law, such as a sensor's."""
    for first, second in product(_on_each_scale(values), _on_each_scale(target)):
        is_finite = np.isfinite(first) & np.isfinite(second)
        if is_finite.sum() >= _MANY_VALUES and np.corrcoef(first[is_finite], second[is_finite])[0, 1] ** 2 >= _STRAIGHT:
            return True
    return False


def _on_each_scale(numbers: Array) -> list[Array]:
    return [numbers, np.log(np.abs(numbers)), np.log1p(np.abs(numbers))]


def _is_beyond_chance(log_probability: float, tries: int) -> bool:
    return bool(log_probability + np.log(tries) < np.log(_CHANCE))


def _log_choices(count: int, chosen: int) -> float:
    return lgamma(count + 1) - lgamma(chosen + 1) - lgamma(count - chosen + 1)


def _log_orderings(values: Array) -> float:
    """The log of the number of different sequences that these values can be put in."""
    counts = np.unique(values, return_counts=True)[1]
    return lgamma(len(values) + 1) - sum(lgamma(count + 1) for count in counts[counts > 1].tolist())
