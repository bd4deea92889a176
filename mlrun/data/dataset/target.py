"""Infers the task from the target column, and encodes targets for it."""

import math
import re

import numpy as np
import pyarrow as pa

from mlrun.core.errors import ConfigError, DataError, suggest
from mlrun.core.rows import Array, sample_positions
from mlrun.core.task import Task, TaskName
from mlrun.core.wording import bounded, listed
from mlrun.data.dataset.identifiers import are_whole_numbers
from mlrun.data.names import name_words
from mlrun.data.types.cells import Distinct, look_up
from mlrun.data.types.column import Column
from mlrun.data.types.levels import level_key, level_positions, merge_spellings, variant_spellings
from mlrun.data.types.missing import as_number

MOST_CLASSES = 1000
# Up to this many different whole numbers may be classes, whatever the target's name.
_MOST_INTEGER_CLASSES = 10
# Beyond this many labels, classes must have two rows each on average.
_MOST_SPARSE_CLASSES = 20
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
# With the fewest values, the largest count must be in less than this share of the rows.
_THIN_TAIL = 0.01
# From this many values on, counts may have extra zeros and a cap that collects the tail.
_FEWEST_VALUES_WITH_CAP = 8
# The square root of a frequency has a standard error of 1/2, so a step of 2 is beyond chance.
_SIGNIFICANT_STEP = 2
# A sample of this size rules out nearly every quantity without sorting all of it.
_SAMPLE_ROWS = 1000
# Numbers within labels are padded to this many digits, to sort by value.
_SORT_DIGITS = 20
# Negative, then positive.
_BINARY_LABELS = (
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
    """The task, and a sentence on how it was arrived at.

    `given` and `positive` are the config's `task` and `data.positive`. `is_declared` says that `data.types` has the
    target, so that its type is to be believed.
    """
    _check_target(target, given)
    # Naming a positive class asks for classification.
    if target.type != "numeric" or given == "classification" or (positive is not None and given != "regression"):
        return _classification_task(target, given, positive, evidence="")
    if given or is_declared:
        return _regression_task(target, given, positive, evidence="")
    are_classes, evidence = _guess_if_classes(target)
    if are_classes:
        return _classification_task(target, given, positive, evidence)
    return _regression_task(target, given, positive, evidence)


def encode_target(target: Column, classes: tuple[str, ...]) -> Array:
    """The target as floats, with NaN for missing: values, or class positions and `len(classes)` for a new label."""
    if classes:
        values = look_up(label_positions(target.cells.values, classes), target.cells.codes, np.nan)
    else:
        values = target.values
    return np.where(_is_missing(target), np.nan, values)


def label_positions(labels: pa.Array, classes: tuple[str, ...]) -> Array:
    """Like `level_positions`, but a label that is no class also matches the one that differs only by a final dot."""
    positions = level_positions(labels, classes)
    unmatched = np.flatnonzero(positions == len(classes))
    if len(unmatched):
        written = labels.take(unmatched).to_pylist()
        respelled = [label[:-1].rstrip() if label.endswith(".") else f"{label}." for label in written]
        # A label that respelling makes a missing word is still a new class.
        found = level_positions(pa.array(respelled), classes)
        positions[unmatched] = np.nan_to_num(found, nan=len(classes))
    return positions


def label_cells(target: Column) -> Distinct:
    """The labels as they were written, with one spelling for each."""
    cells = target.cells
    cells = Distinct(cells.values, np.where(_is_missing(target), np.int32(-1), cells.codes))
    cells = cells.without(cells.counts == 0)
    if target.type == "numeric":
        return merge_spellings(cells, variant_spellings(cells))
    # Beside a pair such as yes and no, NA is a missing label and no third class. A fourth label rules that out.
    first_labels = cells.values[:4].to_pylist()
    other_labels = sorted(level_key(label) for label in first_labels if label != "NA")
    if tuple(other_labels) in _BINARY_LABELS:
        return cells.without(np.array([label == "NA" for label in first_labels]))
    return cells


def class_names(target: Column, cells: Distinct) -> tuple[str, ...]:
    """The labels in `cells`, in their declared order or else in natural order."""
    if levels := target.format.ordered_levels:
        positions = np.unique(level_positions(cells.values, levels))
        return tuple(levels[int(position)] for position in positions if position < len(levels))
    return tuple(sorted(map(bounded, cells.values.to_pylist()), key=_natural_order))


def are_few_whole_numbers(values: Array) -> bool:
    """Whether the numbers could be the codes of a few classes."""

    def are_few(numbers: Array) -> bool:
        distinct = np.unique(numbers[np.isfinite(numbers)])
        return len(distinct) <= _MOST_INTEGER_CLASSES and are_whole_numbers(distinct)

    return are_few(values[sample_positions(len(values), _SAMPLE_ROWS)]) and are_few(values)


def _check_target(target: Column, given: TaskName | None) -> None:
    name = target.name
    if target.type == "date":
        hint = "Predict a number of days instead, or set its type to categorical under data.types."
        raise DataError(f"The target '{name}' holds dates.", hint=hint, key="data.target")
    if _is_missing(target).all():
        raise DataError(f"The target '{name}' has no values.", hint="Name another column.", key="data.target")
    if given == "regression" and target.type != "numeric":
        raise ConfigError(f"The target '{name}' is not numeric.", hint="Set task: classification.", key="task")


def _regression_task(target: Column, given: TaskName | None, positive: str | None, evidence: str) -> tuple[Task, str]:
    if positive is not None:
        raise ConfigError("Regression has no positive class.", hint="Remove this key.", key="data.positive")
    known = target.values[np.isfinite(target.values)]
    if known.min() == known.max():
        raise _single_value_error(target.name, f"{known[0]:g}")
    description = "regression"
    if not given:
        reason = evidence if evidence else "is a quantity"
        description += f", because '{target.name}' {reason} (set task: classification if it holds classes)"
    return Task("regression"), description


def _classification_task(
    target: Column, given: TaskName | None, positive: str | None, evidence: str
) -> tuple[Task, str]:
    cells = label_cells(target)
    classes = class_names(target, cells)
    _check_class_count(target.name, cells, classes)
    if len(classes) == 2:
        chosen, reason = _positive_class(cells, classes, positive)
        if classes[0] == chosen:
            classes = classes[::-1]
        return Task("classification", classes), f"binary classification; the positive class is '{chosen}'{reason}"
    if positive is not None:
        problem = f"'{target.name}' has {len(classes)} classes, not two: {listed(classes)}."
        raise ConfigError(problem, hint="Remove this key, or correct the labels.", key="data.positive")
    description = f"classification into {len(classes)} classes"
    if target.type == "numeric" and not given:
        description += f", because '{target.name}' {evidence} (set task: regression if they are quantities)"
    return Task("classification", classes), description


def _natural_order(label: str) -> tuple[float, list[str]]:
    """A sort key: numbers by value, then words, with `stage 2` before `stage 10`."""
    number = as_number(label.replace(",", "."))
    if number is None or math.isnan(number):
        number = math.inf
    pieces = [piece.zfill(_SORT_DIGITS) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", label)]
    return number, pieces


def _is_missing(target: Column) -> Array:
    """An infinite target counts as missing too."""
    return ~np.isfinite(target.values) if target.type == "numeric" else target.is_missing


def _guess_if_classes(target: Column) -> tuple[bool, str]:
    """Whether a numeric target holds classes, and why. It goes by the target alone, so features change no split."""
    words = name_words(target.name)
    values = target.values
    has_count_name = _COUNT_NAME.fullmatch(words) is not None
    has_class_name = not has_count_name and _CLASS_NAME.fullmatch(words) is not None
    if not (has_class_name or are_few_whole_numbers(values)):
        return False, ""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if not are_whole_numbers(distinct):
        return False, ""
    if len(distinct) > _MOST_INTEGER_CLASSES:
        return (True, "is named like a class") if _may_be_class_codes(distinct, counts) else (False, "")
    if len(distinct) > 2 and distinct[0] >= 0 and not has_class_name:
        if has_count_name or (distinct[0] == 0 and _PLURAL_NAME.fullmatch(words)):
            return False, "is named like a count"
        if _is_shaped_like_counts(distinct, counts):
            return False, "runs from 0 and thins out like a count"
    return True, "holds few whole numbers"


def _may_be_class_codes(distinct: Array, counts: Array) -> bool:
    if np.median(counts) < _FEWEST_ROWS_A_CLASS:
        return False
    is_consecutive = np.ptp(distinct) + 1 == len(distinct)
    return len(distinct) <= (MOST_CLASSES if is_consecutive else _MOST_NAMED_CLASSES)


def _is_shaped_like_counts(distinct: Array, frequencies: Array) -> bool:
    """Counts start 0, 1, 2 and thin out from one peak. The sizes of classes have nothing to do with their numbers."""
    if len(distinct) < _FEWEST_COUNT_VALUES or distinct[:3].tolist() != [0, 1, 2]:
        return False
    if len(distinct) == _FEWEST_COUNT_VALUES and frequencies[-1] > _THIN_TAIL * frequencies.sum():
        # So few classes may well be numbered from the commonest to the rarest.
        return False
    if len(distinct) >= _FEWEST_VALUES_WITH_CAP:
        frequencies = frequencies[1:-1]
    roots = np.sqrt(frequencies)
    peak = int(roots.argmax())
    steps = np.diff(roots)
    has_one_peak = (steps[:peak] > -_SIGNIFICANT_STEP).all() and (steps[peak:] < _SIGNIFICANT_STEP).all()
    thins_out = frequencies[-1] <= frequencies[peak] / 2 and roots[peak] - roots[-1] > _SIGNIFICANT_STEP
    return bool(has_one_peak and thins_out)


def _single_value_error(name: str, value: str) -> DataError:
    problem = f"The target '{name}' is '{value}' in every row, so there is nothing to learn."
    return DataError(problem, hint="Name another column, or add rows with other values.", key="data.target")


def _check_class_count(name: str, cells: Distinct, classes: tuple[str, ...]) -> None:
    if len(classes) < 2:
        raise _single_value_error(name, "".join(classes))
    rows = cells.counts.sum()
    if len(classes) > MOST_CLASSES or len(classes) > max(_MOST_SPARSE_CLASSES, rows / 2):
        raise DataError(
            f"The target '{name}' has {len(classes):,} different values in {rows:,} rows, "
            f"such as {listed(classes[:3])}: too many to be classes.",
            hint=f"If it is a quantity, set task: regression. The limit is {MOST_CLASSES:,} classes.",
            key="data.target",
        )


def _positive_class(cells: Distinct, classes: tuple[str, ...], given: str | None) -> tuple[str, str]:
    """The positive one of two classes, and a clause that explains the choice where it is not obvious."""
    if given is not None:
        position = level_positions(pa.array([given.strip()]), classes)[0]
        if not position < len(classes):
            raise ConfigError(f"There is no class '{given}'.", hint=suggest(given, classes), key="data.positive")
        return classes[int(position)], ""
    by_key = {level_key(label): label for label in classes}
    for negative, positive in _BINARY_LABELS:
        if set(by_key) == {negative, positive}:
            return by_key[positive], ""
    positions = cells.per_row(level_positions(cells.values, classes))
    known = positions[positions < 2].astype(int)
    counts = np.bincount(known, minlength=2)
    if counts[0] == counts[1]:
        # A tie goes by the rows and not by the labels, so that renaming the classes changes nothing.
        return classes[1 - known[0]], ", the second one (data.positive changes it)"
    return classes[counts.argmin()], ", the rarer one (data.positive changes it)"
