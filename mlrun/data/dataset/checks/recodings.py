"""Features that can only have been made from the target: a recoding of it, or a value that one class alone has.

An honest measurement may separate the classes, but it does not repeat them. Each test also asks that chance could not
give the same pattern in any of the table's columns, so that small and wide tables pass.
"""

from itertools import product
from math import lgamma

import numpy as np

from mlrun.core.rows import Array, Feature, Rows
from mlrun.core.task import Task
from mlrun.data.dataset.identifiers import names_a_time, names_an_entity

# The largest probability, over all the columns together, that chance alone gives such a pattern.
_CHANCE = 1e-6
# The share of rows that may break a pattern, as typing mistakes would.
_STRAYS = 0.01
# In fewer rows, two honest trends or two distinct groups can keep the order of the target.
_FEWEST_ROWS = 50
# A recoding is known in at least this share of the rows.
_LEAST_KNOWN = 0.5
# A target that was cut into bands has at most so many, and none holds more than this share of the rows.
_MOST_BANDS = 30
_LARGEST_BAND = 0.9
# Two bands touch if the step between them is within this quantile of the steps inside the bands.
_TOUCHING_QUANTILE = 0.99
# With fewer rows to a band, the steps inside are so long that groups with room between them seem to touch.
_FEWEST_ROWS_A_BAND = 20
# A formula is only recognised from this many different values.
_FEWEST_FORMULA_VALUES = 20
# The squared correlation of a straight line, less what rounding takes.
_STRAIGHT = 0.9999
# No step of an evenly spaced column is more than this many times the usual one.
_LONGEST_EVEN_STEP = 2


def find_recoded_targets(rows: Rows, task: Task) -> list[str]:
    """The features that are the target in other labels, units or bands, or its logarithm or a power of it."""
    positions = _recoded_classes(rows) if task.is_classification else _recoded_values(rows)
    return [rows.features[position].name for position in positions]


def find_filled_for_one_class(rows: Rows) -> dict[str, tuple[int, float]]:
    """For each column that only one class has values in: that class, and the share of its rows that have one."""
    is_known = np.column_stack([~np.isnan(rows.values), *(text != "" for text in rows.text.values())])
    is_partly_known = is_known.any(axis=0) & ~is_known.all(axis=0)
    names = [*rows.names, *rows.text]
    class_sizes = np.bincount(rows.y)
    found = {}
    for position in np.flatnonzero(is_partly_known):
        filled = np.bincount(rows.y[is_known[:, position]], minlength=len(class_sizes))
        label = int(filled.argmax())
        if filled[label] < (1 - _STRAYS) * filled.sum():
            continue
        # The hypergeometric probability of drawing the filled rows from that class.
        ways_inside = _log_choices(class_sizes[label], filled[label])
        ways_outside = _log_choices(len(rows) - class_sizes[label], filled.sum() - filled[label])
        log_probability = ways_inside + ways_outside - _log_choices(len(rows), filled.sum())
        if _is_beyond_chance(log_probability, tries=len(names) * len(class_sizes)):
            found[names[position]] = (label, float(filled[label] / class_sizes[label]))
    return found


def _recoded_classes(rows: Rows) -> list[int]:
    """The positions of the features whose values each belong to one class."""
    class_sizes = np.bincount(rows.y)
    order = np.argsort(rows.values.T, axis=1)
    ordered = np.take_along_axis(rows.values.T, order, axis=1)
    is_tie = ordered[:, 1:] == ordered[:, :-1]
    known = np.count_nonzero(~np.isnan(ordered), axis=1)
    levels = known - is_tie.sum(axis=1)
    # Neighbours in a feature's order that have the same value but different classes.
    disagreements = (is_tie & (np.diff(rows.y[order]) != 0)).sum(axis=1)
    chance_disagreements = known * (1 - ((class_sizes / len(rows)) ** 2).sum())

    # Many values for each class are subjects with one label each, which is a matter for the split.
    has_few_levels = levels <= _most_levels(np.count_nonzero(class_sizes))
    is_mostly_known = known >= _LEAST_KNOWN * len(rows)
    is_recoding = has_few_levels & is_mostly_known & (disagreements <= _STRAYS * chance_disagreements)
    if np.count_nonzero(class_sizes) == 2:
        is_recoding |= _one_value_marks_a_class(rows)

    found = []
    for position in np.flatnonzero(is_recoding):
        is_known = ~np.isnan(rows.values[:, position])
        # Of all the orders of the labels, those agree with the feature that give one class to each of its levels.
        log_labellings = min(levels[position], _most_levels(len(class_sizes))) * np.log(len(class_sizes))
        log_probability = log_labellings - _log_orderings(rows.y[is_known])
        is_subject = levels[position] > len(class_sizes) and names_an_entity(rows.features[position].name)
        if _is_beyond_chance(log_probability, tries=len(rows.features)) and not is_subject:
            found.append(int(position))
    return found


def _most_levels(classes: int | np.integer) -> int:
    """A recoding may have two spellings of each class, and one value more."""
    return 2 * int(classes) + 1


def _one_value_marks_a_class(rows: Rows) -> Array:
    """A mask of features such as a refund that is 0 for everyone who stayed, and for nobody who left."""
    marks_a_class = np.zeros(len(rows.features), bool)
    for label in np.unique(rows.y):
        inside = rows.values[rows.y == label]
        outside = rows.values[rows.y != label]
        median = np.sort(inside, axis=0)[len(inside) // 2]
        strays = (inside != median).sum(axis=0) + (outside == median).sum(axis=0)
        marks_a_class |= strays <= _STRAYS * min(len(inside), len(outside))
    return marks_a_class


def _recoded_values(rows: Rows) -> list[int]:
    """The positions of the features that are bands or a simple formula of a numeric target."""
    # A lone feature that gives the target is a curve to be fitted.
    if len(rows.features) + len(rows.text) < 2 or len(rows) < _FEWEST_ROWS:
        return []
    rows = rows.take(np.argsort(rows.y))
    # Where the target rises, a recoding only ever rises, or only falls, or passes through a few categories.
    steps = np.diff(rows.values, axis=0)[np.diff(rows.y) > 0]
    rises = (steps > 0).sum(axis=0)
    falls = (steps < 0).sum(axis=0)
    is_categorical = np.array([feature.type == "categorical" for feature in rows.features], bool)
    is_possible = np.where(is_categorical, rises + falls < _MOST_BANDS, np.minimum(rises, falls) == 0)

    found = []
    for position in np.flatnonzero(is_possible):
        is_known = ~np.isnan(rows.values[:, position])
        values = rows.values[is_known, position]
        target = rows.y[is_known]
        if len(values) < _LEAST_KNOWN * len(rows) or not _follows_target(values, target, is_categorical[position]):
            continue
        log_probability = -min(_log_orderings(values), _log_orderings(target))
        if _is_beyond_chance(log_probability, tries=len(rows.features)):
            found.append(int(position))
    # A total that only grows, such as a population, is in step with the date and with every other such total.
    if any(_is_clock(rows.features[position], rows.values[:, position]) for position in found):
        return []
    return found


def _is_clock(feature: Feature, values: Array) -> bool:
    """Whether the feature is a date, or is named for a time and evenly spaced."""
    if feature.type == "date":
        return True
    if not names_a_time(feature.name):
        return False
    steps = np.diff(np.sort(values[~np.isnan(values)]))
    return bool(steps.max() <= _LONGEST_EVEN_STEP * np.median(steps))


def _follows_target(values: Array, ascending_target: Array, is_categorical: bool) -> bool:
    """Whether each value belongs to one stretch of the target, and numbers keep its order or reverse it."""
    counts = np.unique(values, return_counts=True)[1]
    if counts.max() > _LARGEST_BAND * len(values):
        return False
    target_steps = np.diff(ascending_target)
    is_change = np.diff(values) != 0
    may_be_bands = len(counts) <= _MOST_BANDS and not (is_change & (target_steps == 0)).any()
    if may_be_bands:
        is_one_stretch_each = np.count_nonzero(is_change) == len(counts) - 1
        return bool(is_one_stretch_each and _bands_touch(target_steps, is_change))
    # Ties in the target are allowed here: it may be the feature, rounded.
    if is_categorical or np.count_nonzero(target_steps) < _FEWEST_FORMULA_VALUES:
        return False
    return _is_monotonic(values, ascending_target) and _is_simple_formula(values, ascending_target)


def _bands_touch(target_steps: Array, is_band_edge: Array) -> bool:
    """Bands that were cut from the target touch. Groups that really differ have room between them."""
    inner_steps = target_steps[~is_band_edge & (target_steps > 0)]
    if not len(inner_steps):
        return True
    n_bands = np.count_nonzero(is_band_edge) + 1
    if len(target_steps) + 1 < _FEWEST_ROWS_A_BAND * n_bands:
        return False
    return bool(np.median(target_steps[is_band_edge]) <= np.quantile(inner_steps, _TOUCHING_QUANTILE))


def _is_monotonic(values: Array, target: Array) -> bool:
    for signed in (values, -values):
        in_target_order = signed[np.lexsort((signed, target))]
        if (np.diff(in_target_order) >= 0).all():
            return True
    return False


def _is_simple_formula(values: Array, target: Array) -> bool:
    """Other units, a logarithm or a power. Any other steady curve may be an honest law, such as a sensor's."""
    for first, second in product(_plain_and_logarithms(values), _plain_and_logarithms(target)):
        is_finite = np.isfinite(first) & np.isfinite(second)
        if is_finite.sum() < _FEWEST_FORMULA_VALUES:
            continue
        if np.corrcoef(first[is_finite], second[is_finite])[0, 1] ** 2 >= _STRAIGHT:
            return True
    return False


def _plain_and_logarithms(numbers: Array) -> list[Array]:
    return [numbers, np.log(np.abs(numbers)), np.log1p(np.abs(numbers))]


def _is_beyond_chance(log_probability: float, tries: int) -> bool:
    """A Bonferroni test, over all the `tries` in which the pattern could have turned up."""
    return bool(log_probability + np.log(tries) < np.log(_CHANCE))


def _log_choices(count: int, chosen: int) -> float:
    """The log of the binomial coefficient."""
    return lgamma(count + 1) - lgamma(chosen + 1) - lgamma(count - chosen + 1)


def _log_orderings(values: Array) -> float:
    """The log of the number of different sequences that these values can be put in."""
    counts = np.unique(values, return_counts=True)[1]
    return lgamma(len(values) + 1) - sum(lgamma(count + 1) for count in counts[counts > 1].tolist())
