"""Infers the task from the target column, and encodes targets for it."""

import math
import re

import numpy as np
import pyarrow as pa

from mlrun.core.errors import ConfigError, DataError, suggest
from mlrun.core.rows import Array, spread
from mlrun.core.task import Task, TaskName
from mlrun.core.wording import listed
from mlrun.data.dataset.identifiers import name_words
from mlrun.data.types.cells import Distinct, is_among
from mlrun.data.types.column import Column
from mlrun.data.types.levels import level_key, level_positions, merge_spellings, variant_spellings
from mlrun.data.types.missing import as_number

MOST_INTEGER_CLASSES = 10
MOST_CLASSES = 1000
# Under a name such as `class`, this many need not be numbered one after the other.
_MOST_NAMED_CLASSES = 50
_FEWEST_ROWS_A_CLASS = 3
_CLASS_NAME = re.compile(
    r"(.* )?(class|classes|label|labels|category|type|kind|group|cluster|segment|species|digit|letter|code|id)"
    r"( (no|nr|num|number|idx|index))?"
)
_COUNT_NAME = re.compile(r"(n|nb|num|number|no of|count|total) .+|(.* )?(count|cnt|total|quantity|qty|children)")
# A plural names things that are counted. These endings are no plurals: class, status, diagnosis, diabetes.
_PLURAL_NAME = re.compile(r"(.* )?(?!(targets|outputs|results|outcomes|series|diabetes)$)\w{2,}[^aiosu]s")
_FEWEST_COUNT_VALUES = 5
# Negative, then positive.
_PAIRS = (
    ("0", "1"),
    ("-1", "1"),
    ("-1", "+1"),
    ("false", "true"),
    ("no", "yes"),
    ("n", "y"),
    ("f", "t"),
    ("negative", "positive"),
    ("neg", "pos"),
)


def infer_task(target: Column, given: TaskName | None, positive: str | None, is_declared: bool) -> tuple[Task, str]:
    """The task, and a sentence on how it was arrived at."""
    name = target.name
    if target.type == "date":
        hint = "Predict a number of days instead, or set its type to categorical under data.types."
        raise DataError(f"The target '{name}' holds dates.", hint=hint, key="data.target")
    if _has_no_value(target).all():
        raise DataError(f"The target '{name}' has no values.", hint="Name another column.", key="data.target")
    if given == "regression" and target.type != "numeric":
        raise ConfigError(f"The target '{name}' is not numeric.", hint="Set task: classification.", key="task")

    is_numeric = target.type == "numeric" and given != "classification" and (positive is None or given == "regression")
    are_classes, evidence = _guess_kind(target) if is_numeric and not (given or is_declared) else (False, "")
    if is_numeric and not are_classes:
        if positive is not None:
            raise ConfigError("Regression has no positive class.", hint="Remove this key.", key="data.positive")
        known = target.values[np.isfinite(target.values)]
        if known.min() == known.max():
            raise _single_value(name, f"{known[0]:g}")
        evidence = evidence or "is a quantity"
        guessed = "" if given else f", because '{name}' {evidence} (set task: classification if it holds classes)"
        return Task("regression"), f"regression{guessed}"

    cells = label_cells(target)
    classes = class_names(target, cells)
    _check_classes(name, cells, classes)
    said = f"classification into {len(classes)} classes"
    if len(classes) == 2:
        chosen, reason = _positive_class(cells, classes, positive)
        classes = (classes[1], classes[0]) if classes[0] == chosen else classes
        said = f"binary classification; the positive class is '{chosen}'{reason}"
    elif positive is not None:
        problem = f"'{name}' has {len(classes)} classes, not two: {listed(classes)}."
        raise ConfigError(problem, hint="Remove this key, or correct the labels.", key="data.positive")
    elif target.type == "numeric" and not given:
        said += f", because '{name}' {evidence} (set task: regression if they are quantities)"
    return Task("classification", classes), said


def encode_target(target: Column, classes: tuple[str, ...]) -> Array:
    """Floats with NaN for no target: values, or class positions with `len(classes)` for an unknown label."""
    return np.where(_has_no_value(target), np.nan, target.codes_in(classes) if classes else target.values)


def label_cells(target: Column) -> Distinct:
    """The labels as they were written, with one spelling for each."""
    cells = target.cells
    cells = Distinct(cells.values, np.where(_has_no_value(target), np.int32(-1), cells.codes))
    cells = cells.without(cells.counts == 0)
    if target.type == "numeric":
        return merge_spellings(cells, variant_spellings(cells))
    is_gap = is_among(cells.values, ["NA"])
    others = sorted(level_key(value) for value in cells.values[:4].to_pylist() if value != "NA")
    return cells.without(is_gap) if tuple(others) in _PAIRS else cells


def class_names(target: Column, cells: Distinct) -> tuple[str, ...]:
    if levels := target.form.ordered_levels:
        return tuple(levels[int(at)] for at in np.unique(level_positions(cells.values, levels)) if at < len(levels))
    return tuple(sorted(cells.values.to_pylist(), key=_natural))


def _natural(label: str) -> tuple[float, list[str]]:
    """Numbers by value, then words, with `stage 2` before `stage 10`."""
    number = as_number(label.replace(",", "."))
    parts = [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", label)]
    return math.inf if number is None or math.isnan(number) else number, parts


def _has_no_value(target: Column) -> Array:
    return ~np.isfinite(target.values) if target.type == "numeric" else target.is_missing


def _guess_kind(target: Column) -> tuple[bool, str]:
    """Whether a numeric target holds classes, and why. It goes by the target alone, so features change no split."""
    words, values = name_words(target.name), target.values
    is_named_count = _COUNT_NAME.fullmatch(words) is not None
    is_named_class = not is_named_count and _CLASS_NAME.fullmatch(words) is not None
    if not (is_named_class or are_few_whole_numbers(values)):
        return False, ""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(distinct) > MOST_INTEGER_CLASSES:
        return (True, "is named like a class") if _may_be_class_codes(distinct, counts) else (False, "")
    if (distinct != np.round(distinct)).any():
        return False, ""
    if len(distinct) > 2 and distinct[0] >= 0 and not is_named_class:
        if is_named_count or (distinct[0] == 0 and _PLURAL_NAME.fullmatch(words)):
            return False, "is named like a count"
        if _is_shaped_like_counts(distinct, counts):
            return False, "runs from 0 and thins out like a count"
    return True, "holds few whole numbers"


def _may_be_class_codes(distinct: Array, counts: Array) -> bool:
    if (distinct != np.round(distinct)).any() or np.median(counts) < _FEWEST_ROWS_A_CLASS:
        return False
    is_consecutive = np.ptp(distinct) + 1 == len(distinct)
    return len(distinct) <= (MOST_CLASSES if is_consecutive else _MOST_NAMED_CLASSES)


def _is_shaped_like_counts(distinct: Array, counts: Array) -> bool:
    """Counts start 0, 1, 2 and thin out from one peak. The sizes of classes have nothing to do with their numbers."""
    if len(distinct) < _FEWEST_COUNT_VALUES or distinct[:3].tolist() != [0, 1, 2]:
        return False
    if len(distinct) == _FEWEST_COUNT_VALUES and counts[-1] > 0.01 * counts.sum():
        # So few classes may well be numbered from the commonest to the rarest.
        return False
    # A long run may have extra zeros, and a cap that collects the tail.
    inner = counts[1:-1] if len(distinct) >= 8 else counts
    # The square root of a frequency has a standard error of 1/2, so a step of 2 is beyond chance.
    roots = np.sqrt(inner)
    peak = int(roots.argmax())
    steps = np.diff(roots)
    has_one_peak = (steps[:peak] > -2).all() and (steps[peak:] < 2).all()
    thins_out = inner[-1] <= inner[peak] / 2 and roots[peak] - roots[-1] > 2
    return bool(has_one_peak and thins_out)


def are_few_whole_numbers(values: Array) -> bool:
    """Whether the numbers could be the codes of a few classes."""

    def few(numbers: Array) -> bool:
        distinct = np.unique(numbers[np.isfinite(numbers)])
        return len(distinct) <= MOST_INTEGER_CLASSES and bool((distinct == np.round(distinct)).all())

    return few(values[spread(len(values), 1000)]) and few(values)


def _single_value(name: str, value: str) -> DataError:
    problem = f"The target '{name}' is '{value}' in every row, so there is nothing to learn."
    return DataError(problem, hint="Name another column, or add rows with other values.", key="data.target")


def _check_classes(name: str, cells: Distinct, classes: tuple[str, ...]) -> None:
    if len(classes) < 2:
        raise _single_value(name, "".join(classes))
    if len(classes) > MOST_CLASSES or len(classes) > max(20, cells.counts.sum() / 2):
        raise DataError(
            f"The target '{name}' has {len(classes):,} different values in {cells.counts.sum():,} rows, "
            f"such as {listed(classes[:3])}: too many to be classes.",
            hint=f"If it is a quantity, set task: regression. The limit is {MOST_CLASSES:,} classes.",
            key="data.target",
        )


def _positive_class(cells: Distinct, classes: tuple[str, ...], given: str | None) -> tuple[str, str]:
    if given is not None:
        position = level_positions(pa.array([given.strip()]), classes)[0]
        if not position < len(classes):
            raise ConfigError(f"There is no class '{given}'.", hint=suggest(given, classes), key="data.positive")
        return classes[int(position)], ""
    by_key = {level_key(label): label for label in classes}
    for pair in _PAIRS:
        if set(pair) == set(by_key):
            return by_key[pair[1]], ""
    positions = cells.per_row(level_positions(cells.values, classes))
    known = positions[positions < 2].astype(int)
    counts = np.bincount(known, minlength=2)
    # A tie goes by the rows and not by the labels, so that renaming the classes changes nothing.
    rarer = 1 - known[0] if counts[0] == counts[1] else counts.argmin()
    return classes[rarer], f", the {'second' if counts[0] == counts[1] else 'rarer'} one (data.positive changes it)"
