"""Classes that are uneven, too small to score, or not classes at all."""

import numpy as np

from mlrun.core.findings import Finding, FindingKind
from mlrun.core.rows import Array
from mlrun.core.task import Task
from mlrun.core.wording import MAX_NAME_LENGTH, counted, first_few, listed, quoted

IMBALANCE = FindingKind(
    "imbalance",
    "info",
    "One class is much smaller than another, so accuracy says little.",
    "Judge by pr, f1 or balanced_accuracy. For two classes, consider setting threshold.",
)
SMALL_CLASS = FindingKind(
    "small-class",
    "info",
    "A class has so few rows that it can hardly be learned, and its own scores are close to chance.",
    "Correct the label if it is a typing mistake, merge the class into another, or collect more rows.",
)
MISSING_AS_CLASS = FindingKind(
    "missing-as-class",
    "warning",
    "A label that often stands for a missing value is being learned as a class.",
    "If it means that the class is not known, add it to data.missing.",
)
LONG_LABEL = FindingKind(
    "long-label",
    "warning",
    f"A class label of over {MAX_NAME_LENGTH:,} characters is shortened, in the predictions too.",
    "Check that this row of the file is whole, and that data.target names the right column.",
)

_FEW_ROWS = 10
# The largest class has this many times the rows of the smallest.
_IMBALANCE_RATIO = 10
_MISSING_VALUE_LABELS = ("NA", "-", "--", ".")


def check_classes(target: Array, task: Task) -> list[Finding]:
    """Report rare classes, imbalance, and labels that may stand for a missing value."""
    counts = dict(zip(task.classes, np.bincount(target, minlength=len(task.classes)).tolist(), strict=True))
    findings = []
    if rare := [label for label, count in counts.items() if count < _FEW_ROWS]:
        sizes = first_few(f"{quoted(label)} has {counted(counts[label], 'row')}" for label in rare)
        findings.append(SMALL_CLASS(f"Rare classes: {sizes}."))

    by_size = sorted((label for label in counts if label not in rare), key=lambda label: (counts[label], label))
    if by_size and counts[by_size[0]] * _IMBALANCE_RATIO <= counts[by_size[-1]]:
        smallest = f"'{by_size[0]}' has {counts[by_size[0]] / len(target):.1%}"
        largest = f"'{by_size[-1]}' has {counts[by_size[-1]] / len(target):.1%}"
        findings.append(IMBALANCE(f"The classes are uneven: {smallest} of the rows, and {largest}."))

    if long_labels := [label for label in counts if len(label) == MAX_NAME_LENGTH]:
        findings.append(LONG_LABEL(f"Shortened to {MAX_NAME_LENGTH:,} characters: {listed(long_labels)}."))

    # Among other upper-case codes, NA is a code too.
    has_words = any(label.upper() != label for label in counts)
    if has_words and (suspects := [label for label in counts if label in _MISSING_VALUE_LABELS]):
        findings.append(MISSING_AS_CLASS(f"{listed(suspects)} is taken for a class, not for a missing label."))
    return findings
